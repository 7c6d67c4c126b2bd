import shutil
import subprocess
import sys

import pytest

from nnseg.cli.app import COMMANDS, run


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(command, capsys):
    assert run([command, "--help"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert f"nnseg {command}" in text.partition("Example")[2]


def test_a_wrong_command_line_exits_with_2():
    assert run(["segment"]) == run(["plan"]) == 2


def test_help_loads_no_numerical_library_and_the_commands_for_masks_never_load_torch():
    script = f"""
import importlib, sys
from nnseg.cli.app import run
for command in {list(COMMANDS)}:
    run([command, "--help"])
assert "numpy" not in sys.modules
for command in ("evaluate", "compare", "tune", "postprocess", "convert", "radiomics", "plan"):
    importlib.import_module(f"nnseg.workflows.{{command}}")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pre", "predict"), ("train project --bu", "--budget"), ("predict model scans --format rt", "rtstruct")],
)
def test_bash_completes_commands_options_and_choices(typed, offered, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run(["--install-completion", "--shell", "bash"]) == 0
    press_tab = f"""
        . ~/.bashrc
        COMP_LINE="nnseg {typed}" COMP_WORDS=(nnseg {typed}) COMP_CWORD={len(typed.split())}
        $(complete -p nnseg | sed -E 's/.*-F ([^ ]+).*/\\1/')
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.run(["bash", "-c", press_tab], capture_output=True, text=True).stdout.split() == [offered]
