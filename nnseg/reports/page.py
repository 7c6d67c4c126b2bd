"""One offline HTML page, built from plain values. All text is escaped."""

import base64
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral, Real
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, Template

from nnseg.reports.layout import Piece, lay_out
from nnseg.runtime.files import write_bytes, write_text
from nnseg.runtime.tables import Row, column_names, write_csv


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    is_caveat: bool = False


@dataclass(frozen=True, slots=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True, slots=True)
class Table:
    """With a `name`, the whole table is also saved as `tables/NAME.csv`. The page shows its first `most_rows`."""

    caption: str
    rows: Sequence[Row]
    name: str = ""
    most_rows: int = 200

    @property
    def pieces(self) -> list[Piece]:
        names, shown = column_names(self.rows), self.rows[: self.most_rows]
        return lay_out(list(map(str, names)), [[format_cell(row.get(name)) for name in names] for row in shown])


@dataclass(frozen=True, slots=True)
class Picture:
    """With a `name`, it is also saved as `figures/NAME.FORMAT`."""

    caption: str
    content: bytes
    format: Literal["svg", "png", "jpeg"]
    name: str = ""

    @property
    def address(self) -> str:
        kind = "svg+xml" if self.format == "svg" else self.format
        return f"data:image/{kind};base64,{base64.b64encode(self.content).decode()}"

    @property
    def width_px(self) -> int:
        """The width that a chart was drawn for. 0 for a bitmap, which may shrink freely."""
        width_pt = re.search(rb'<svg[^>]* width="([\d.]+)pt"', self.content) if self.format == "svg" else None
        return round(float(width_pt[1]) * 96 / 72) if width_pt else 0


@dataclass(frozen=True, slots=True)
class Gallery:
    pictures: Sequence[Picture]


Block = Text | Items | Table | Picture | Gallery


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    blocks: Sequence[Block]


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    for section in sections:
        for block in section.blocks:
            _save_beside(block, path.parent)
    write_text(path, _template().render(title=title, sections=sections))


def format_cell(value: object) -> str:
    """Show a number to the precision that a paper would.

    >>> [format_cell(value) for value in (0.88512, 12.345, 12345.6, 1e-5, math.inf, math.nan, 7, True)]
    ['0.885', '12.3', '12,346', '1.0e-05', '∞', '–', '7', 'yes']
    """
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    number = float(value)
    if math.isinf(number):
        return "∞" if number > 0 else "-∞"
    size = abs(number)
    return format(number, ",.0f" if size >= 1000 else ".1f" if size >= 10 else ".1e" if 0 < size < 0.001 else ".3f")


@functools.cache
def _template() -> Template:
    environment = Environment(loader=PackageLoader("nnseg.reports"), autoescape=True, trim_blocks=True)
    environment.filters.update(kind=lambda block: type(block).__name__)
    return environment.get_template("page.html", globals={"version": version("nnseg")})


def _save_beside(block: Block, folder: Path) -> None:
    if isinstance(block, Gallery):
        for picture in block.pictures:
            _save_beside(picture, folder)
    elif isinstance(block, Table) and block.name:
        write_csv(folder / "tables" / f"{block.name}.csv", block.rows)
    elif isinstance(block, Picture) and block.name:
        write_bytes(folder / "figures" / f"{block.name}.{block.format}", block.content)
