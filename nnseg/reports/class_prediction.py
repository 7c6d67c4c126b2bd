"""The page that `predict` writes for a classifier: the calls, the least sure of them, and what failed."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

from nnseg.reports.page import Block, Gallery, Items, Picture, Section, Table, Text, write_page
from nnseg.runtime.tables import Row

_HEAT_MAPS_SHOWN: Final = 12


def write_class_prediction_page(
    path: Path, rows: Sequence[Row], classes: Sequence[str], facts: Sequence[str], heat_folder: Path | None
) -> None:
    calls: list[dict[str, Any]] = [
        {name: row[name] for name in ("case", "predicted")}
        | {"probability": row[f"probability_{row['predicted']}"], "note": row["message"]}
        for row in rows
        if row["status"] == "ok"
    ]
    calls.sort(key=lambda call: call["probability"])
    counts = Counter(call["predicted"] for call in calls)
    summary: list[Block] = [
        Items(facts),
        Table("Calls", [{"class": name, "pictures": counts[name]} for name in classes]),
    ]
    if failed := [{"case": row["case"], "why": row["message"]} for row in rows if row["status"] != "ok"]:
        summary += [Text(f"{len(failed)} picture(s) failed.", is_caveat=True), Table("Failed", failed)]
    sections = [Section("Summary", summary)]
    if calls:
        sections.append(Section("Pictures", [Table("The least sure calls. results.csv has all.", calls, most_rows=25)]))
    if calls and heat_folder:
        meaning = "Yellow marks the strongest evidence for the class called. A map is coarse, and outlines no lesion."
        spread = calls[:: -max(1, len(calls) // _HEAT_MAPS_SHOWN)][:_HEAT_MAPS_SHOWN]
        sections.append(
            Section("Heat maps", [Text(meaning), Gallery([_heat_map(heat_folder, each) for each in spread])])
        )
    write_page(path, "Classification", sections)


def _heat_map(folder: Path, call: dict[str, Any]) -> Picture:
    caption = f"{call['case']}: {call['predicted']}, {call['probability']:.2f}"
    return Picture(caption, (folder / f"{call['case']}.png").read_bytes(), "png")
