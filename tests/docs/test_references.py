"""All that the manual names exists."""

import inspect
import pkgutil
import re
import tomllib

import pytest
from ruamel.yaml import YAML

from nnseg.cli.app import COMMANDS, build_app
from tests.docs.manual import HELP_PAGES, NAMED, PAGES, ROOT, commands_in, parse, read_page

CURRENT = [page for page in PAGES if page.name != "CHANGELOG.md"]


@pytest.fixture(scope="module")
def options():
    app = build_app()
    collections = {name: app[name].assemble_argument_collection() for name in COMMANDS}
    return {name: {flag for argument in each for flag in argument.names} for name, each in collections.items()}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_and_anchors_resolve(page):
    for link in (link for link in page.links if "://" not in link):
        file, _, anchor = link.partition("#")
        path = ((ROOT / page.name).parent / file).resolve() if file else ROOT / page.name
        assert path.exists(), link
        assert not anchor or anchor in read_page(path).anchors, link


@pytest.mark.parametrize("page", [*CURRENT, *HELP_PAGES], ids=str)
def test_each_whole_command_parses(page):
    fenced = [words for language, text in page.blocks if language != "python" for words in commands_in(text)]
    inline = [words for code in page.inline_code for words in commands_in(code)]
    # In a sentence, `nnseg predict --raw` only names an option, and `nnseg predict project/ ...` leaves some out.
    whole = [words for words in inline if words[1:] and not re.search(r"^\S+ --|\.\.\.|\[", " ".join(words))]
    for words in fenced + whole:
        parse(words)
    assert {words[0] for words in fenced + inline if not words[0].startswith("-")} <= set(COMMANDS)


@pytest.mark.parametrize("page", [*CURRENT, *HELP_PAGES], ids=str)
def test_each_option_exists(page, options):
    paths = [*ROOT.glob("benchmarks/**/*.py"), *ROOT.glob("tests/**/conftest.py")]
    scripts = "".join(path.read_text(encoding="utf-8") for path in paths)
    anywhere = {"--help", "--verbose", "--version", "--install-completion"}
    of_others = {"--disable_tta", "--save_probabilities", *re.findall(r'"(--[\w-]+)"', scripts)}
    for code in page.inline_code:
        first, second, *_ = (*code.split(), "", "")
        if first.startswith("--"):
            known = anywhere.union(of_others, *options.values())
        elif command := next((word for word in (first, second if first == "nnseg" else "") if word in COMMANDS), None):
            known = anywhere | options[command]
        else:
            continue
        assert set(re.findall(r"(?<!\S)--[\w-]+", code)) <= known, code


@pytest.mark.parametrize("page", CURRENT, ids=str)
def test_each_python_name_and_file_of_the_repository_exists(page):
    for code in page.inline_code:
        if "NAME" in code:
            continue
        if name := re.match(r"nnseg(\.\w+)+", code):
            assert pkgutil.resolve_name(name[0])
        elif module := re.match(r"python -m (benchmarks[\w.]*)", code):
            path = ROOT / module[1].replace(".", "/")
            assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), code
        elif re.fullmatch(r"(nnseg|tests|benchmarks|docs)/[\w./-]*", code):
            assert (ROOT / code).exists(), code


def test_the_readme_lists_every_page():
    assert {name for name in NAMED if name != "README.md"} <= {link.split("#")[0] for link in NAMED["README.md"].links}


def result_class(function):
    """The first class in the annotation, which its module may import only for type checkers."""
    name, module = re.search(r'\) -> "?(\w+)', inspect.getsource(function))[1], inspect.getmodule(function)
    imported = re.search(rf"from (\S+) import .*\b{name}\b", inspect.getsource(module))
    return pkgutil.resolve_name(f"{imported[1] if imported else module.__name__}:{name}")


def test_each_command_has_a_function_whose_result_has_what_the_manual_says():
    rows = re.findall(r"^\| `(nnseg\.[\w.]+)`(.*)\| (.*) \|$", NAMED["docs/python.md"].text, re.MULTILINE)
    assert all(f".{command}.{command}" in "".join(map("".join, rows)) for command in COMMANDS)
    for function, _, names in rows:
        result = result_class(pkgutil.resolve_name(function))
        assert {"failures", *re.findall(r"`(\w+)`", names)} <= {*dir(result), *result.__annotations__}, function


def test_the_package_the_changelog_and_the_citation_have_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert YAML(typ="safe").load(ROOT / "CITATION.cff")["version"] == version
    assert re.search(r"^## (\S+)", NAMED["CHANGELOG.md"].text, re.MULTILINE)[1] == version
