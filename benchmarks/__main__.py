"""Time every command and its Python function beside the fastest peers, on synthetic inputs, into one table."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import racing
from benchmarks.races import all_races
from benchmarks.racing import RUNNERS, SIZES, Race
from benchmarks.table import Table


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("races", nargs="*", help="commands, or names from the table; by default all")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--runners", nargs="*", choices=RUNNERS, default=RUNNERS, help="with none, only make inputs")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="the folder of the table")
    parser.add_argument("--work", type=Path, help="keep the inputs in this folder, and use those that are there")
    parser.add_argument("--patience", type=float, default=600, help="stop a peer after this many seconds")
    parser.add_argument("--device", default="cpu")
    return parser.parse_args()


def measure(race: Race, folder: Path, table: Table, given: argparse.Namespace) -> bool:
    """Return whether every runner finished. One that fails does not stop the others."""
    racing.prepare(race, folder)
    is_whole = True
    for runner in given.runners:
        try:
            for lap in racing.run(race, runner, folder, given.patience):
                table.add(race, lap)
                print(f"{race.name}, {lap.who}, {lap.kind}: {lap.cost}", flush=True)
        except subprocess.CalledProcessError:
            is_whole = False
            print(f"{race.name}, {runner}: failed.\n{(folder / racing.LOG).read_text()[-1500:]}", flush=True)
    if is_whole and race.agreement and all((folder / side).exists() for side in (racing.OURS, racing.THEIRS)):
        table.add_agreement(race, race.agreement(folder))
    return is_whole


def main() -> int:
    given = parse()
    races, table, outcomes = all_races(given.device), Table(given.output), []
    if unknown := set(given.races) - {name for race in races for name in (race.name, race.command)}:
        sys.exit(f"There is no race {', '.join(unknown)}. Choose among {', '.join(race.name for race in races)}.")
    for race in races:
        if race.size in given.sizes and (not given.races or {race.name, race.command} & set(given.races)):
            with tempfile.TemporaryDirectory() as scratch:
                outcomes.append(measure(race, (given.work or Path(scratch)).resolve() / race.name, table, given))
    print(table.write(races))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
