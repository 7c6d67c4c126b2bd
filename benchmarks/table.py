"""The figures of all races, kept in one file so that runs in pieces add up to one table."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path

from benchmarks.measuring import Cost
from benchmarks.racing import Lap, Race
from nnseg.runtime.files import write_json, write_text

_HEADINGS = ("race", "work", "command", "first run", "peer's script", "gain", "function", "peer's function", "gain")


class Table:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "results.json"
        self._races = json.loads(self._path.read_text(encoding="utf-8")) if self._path.exists() else {}

    def add(self, race: Race, lap: Lap) -> None:
        self._races.setdefault(race.name, {}).setdefault(lap.kind, {})[lap.who] = astuple(lap.cost)
        write_json(self._path, self._races)

    def add_agreement(self, race: Race, text: str) -> None:
        self._races.setdefault(race.name, {})["agreement"] = text
        write_json(self._path, self._races)

    def write(self, races: Iterable[Race]) -> str:
        rows = [_HEADINGS, ["---"] * len(_HEADINGS), *(self._row(race) for race in races if race.name in self._races)]
        text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        write_text(self._path.with_suffix(".md"), text)
        return text

    def _row(self, race: Race) -> Sequence[str]:
        found = self._races[race.name]
        whole, first, function = (
            {who: Cost(*cost) for who, cost in found.get(kind, {}).items()} for kind in ("whole", "first", "function")
        )
        work = ". ".join(filter(None, [race.work, found.get("agreement")]))
        command, *beside = _beside_peers(whole)
        return [f"`{race.name}`", work, command, str(first.get("nnseg", "")), *beside, *_beside_peers(function)]


def _beside_peers(costs: dict[str, Cost]) -> list[str]:
    """Return our cost, the peers' with the fastest first, and the gain over that one."""
    ours = costs.pop("nnseg", None)
    peers = sorted(costs.items(), key=lambda peer: (peer[1].is_stopped, peer[1].seconds))
    gain = ""
    if ours and peers:
        fastest = peers[0][1]
        gain = f"{'over ' * fastest.is_stopped}{float(f'{fastest.seconds / ours.seconds:.2g}'):g}×"
    return [str(ours or ""), "; ".join(f"{name} {cost}" for name, cost in peers), gain]
