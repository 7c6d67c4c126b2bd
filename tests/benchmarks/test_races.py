import json
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import Cost, run_measured
from benchmarks.races import all_races
from benchmarks.racing import Lap
from benchmarks.table import Table
from nnseg.cli.app import COMMANDS


def test_every_command_has_a_race_with_a_name_of_its_own():
    races = all_races("cpu")
    assert set(COMMANDS) <= {race.command for race in races}
    assert len({race.name for race in races}) == len(races)


def test_runs_in_pieces_add_up_to_one_table_whose_gain_is_over_the_fastest_peer(tmp_path):
    race = all_races("cpu")[0]
    for who, cost in {"slow": Cost(30, 1, is_stopped=True), "nnseg": Cost(2, 0.5), "fast": Cost(5, 2)}.items():
        Table(tmp_path).add(race, Lap(who, "whole", cost))
    row = Table(tmp_path).write([race]).splitlines()[-1]
    assert "| 2.0 s, 0.50 GB |  | fast 5.0 s, 2.0 GB; slow over 30 s, 1.0 GB | 2.5× |" in row


def test_a_command_is_stopped_when_patience_runs_out():
    assert run_measured([sys.executable, "-c", "import time; time.sleep(600)"], patience_s=0.1).is_stopped


def test_a_race_makes_its_inputs_and_times_its_command(tmp_path):
    words = ["postprocess-small", "--runners", "command", "--output", str(tmp_path)]
    subprocess.run([sys.executable, "-m", "benchmarks", *words], cwd=Path(__file__).parents[2], check=True)
    seconds, peak_gb, _ = json.loads((tmp_path / "results.json").read_text())["postprocess-small"]["whole"]["nnseg"]
    assert seconds > 0 and peak_gb > 0
