"""The page for looking through a batch of predictions."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Final

from nnseg.imaging.units import Units
from nnseg.reports.overlays import OUTLINES
from nnseg.reports.page import Block, Gallery, Items, Picture, Section, Table, Text, format_cell, write_page
from nnseg.runtime.tables import Row

_MOST_PICTURES: Final = 300
_COLUMNS: Final = {
    "case": "Case",
    "call": "Call",
    "volume_mm3": "Volume (mm³)",
    "lesions": "Lesions",
    "message": "Note",
}


def write_prediction_page(
    path: Path,
    rows: Sequence[Row],
    *,
    facts: Sequence[str],
    names: Mapping[int, str],
    units: Units,
    preview: Callable[[str], Path],
) -> None:
    """`rows` are those of `results.csv`, and `preview` gives the JPEG of a case."""
    done = [row for row in rows if row["status"] == "ok"]
    failed = [f"{row['case']}: {row['message']}" for row in rows if row["status"] != "ok"]
    positive = sum(row["call"] == "positive" for row in done)
    summary = f"Cases: {len(rows)}. Positive: {positive}. Negative: {len(done) - positive}. Failed: {len(failed)}."
    sections = [Section("Summary", [Text(summary), Items(facts)])]
    if failed:
        sections.append(
            Section("Failed cases", [Text("These have no mask and no call.", is_caveat=True), Items(failed)])
        )
    if done:
        shown = [{units.say(title): row[units.column(column)] for column, title in _COLUMNS.items()} for row in done]
        sections.append(Section("Masks", _pictures(done, names, units, preview)))
        sections.append(Section("Cases", [Table(units.say("results.csv also has the volume of each label."), shown)]))
    write_page(path, "Predictions", sections)


def _pictures(
    rows: Sequence[Row], names: Mapping[int, str], units: Units, preview: Callable[[str], Path]
) -> list[Block]:
    chosen = sorted(rows, key=lambda row: not row["message"])[:_MOST_PICTURES]
    view = "enlarged around its mask" if units.in_pixels else "the slice that holds most of the mask"
    text = f"Each picture is {view}. Cases with a note come first."
    if len(names) <= len(OUTLINES):
        colours = list(OUTLINES)
        titles = {value: name if name == f"label {value}" else f"{name} ({value})" for value, name in names.items()}
        legend = (f"{title} in {colours[(value - 1) % len(colours)]}" for value, title in titles.items())
        text += f" Outlines: {', '.join(legend)}."
    if len(chosen) < len(rows):
        text += f" This page shows {len(chosen)} of {len(rows)} cases; --overlays saves a picture of each."
    pictures = [Picture(_caption(row, units), preview(str(row["case"])).read_bytes(), "jpeg") for row in chosen]
    return [Text(text), Gallery(pictures)]


def _caption(row: Row, units: Units) -> str:
    size = units.say(f"{format_cell(row[units.column('volume_mm3')])} mm³")
    return f"{row['case']}: {row['call']}, {size}. {row['message']}".strip()
