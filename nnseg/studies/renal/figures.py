"""The renal paper's figures: the filter, glyphs, spider plots and layer activations; and one of the leakage."""

from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from skimage.util import montage

from nnseg.datasets.squares import Squares
from nnseg.reports.charts import COLOURS, as_picture, chart
from nnseg.reports.page import Picture
from nnseg.studies.classes.report import show_square
from nnseg.studies.renal.classifiers import METRICS
from nnseg.studies.renal.threshold import without_artefacts

Figures = Mapping[str, float]  # By each of METRICS.
Grid = Mapping[str, Mapping[str, Mapping[str, Figures]]]  # By row, then column, then line.

_SPOKES: Final = ("ACC", "PRE", "SEN", "SPE", "F1", "MCC")
_ANGLES: Final = np.linspace(0, 2 * np.pi, len(METRICS) + 1)


def filter_figure(examples: Mapping[str, Squares], counts: NDArray[np.int_], threshold: int) -> Picture:
    """`examples` has one (channel, row, column) picture for each title."""
    with chart(9.5, 2.2 * len(examples)) as figure:
        grid = figure.add_gridspec(len(examples), 4, width_ratios=(1, 1, 1, 1.6))
        for row, (name, square) in enumerate(examples.items()):
            kept = without_artefacts(square[None], threshold)[0]
            for column, (title, pixels) in enumerate(
                {name: square, "Filtered": kept, "Artefact": square - kept}.items()
            ):
                show_square(figure.add_subplot(grid[row, column]), pixels, title)
        axes, levels = figure.add_subplot(grid[:, 3], yscale="log"), np.arange(len(counts))
        axes.fill_between(levels, counts, where=levels <= threshold, color=COLOURS[2], alpha=0.6, label="filtered")
        axes.fill_between(levels, counts, where=levels >= threshold, color=COLOURS[0], alpha=0.6, label="artefact")
        axes.plot(levels, counts, color=COLOURS[1], linewidth=1, label="raw")
        axes.set(xlabel="Grey level", ylabel="Pixels", title=f"Threshold {threshold}")
        axes.legend(loc="best")
        caption = "The threshold filter on one picture of each class, and the histogram of the pictures."
        return as_picture(figure, caption, "threshold_filter")


def glyph_figure(grid: Mapping[str, Mapping[str, Figures]], caption: str) -> Picture:
    stars = {row: {column: {"": each} for column, each in cells.items()} for row, cells in grid.items()}
    return _stars(stars, 2.0, f"{caption} The larger the glyph, the better.", "glyphs", is_filled=True)


def spider_figure(grid: Grid, caption: str) -> Picture:
    return _stars(grid, 3.0, caption, "spiders", is_filled=False)


def activation_figure(stages: Sequence[NDArray[np.float32]], caption: str) -> Picture:
    """Each stage has (channel, row, column) maps."""
    with chart(2.1 * len(stages), 2.3) as figure:
        for number, maps in enumerate(stages, start=1):
            low, span = maps.min(axis=(1, 2), keepdims=True), np.ptp(maps, axis=(1, 2), keepdims=True)
            tiles = montage((maps - low) / np.where(span > 0, span, 1), padding_width=1, fill=1)
            title = f"Stage {number}, {maps.shape[1]} × {maps.shape[2]}"
            show_square(figure.add_subplot(1, len(stages), number), tiles[None], title, white=1)
        return as_picture(figure, caption, "activations")


def leakage_figure(accuracies: Mapping[str, tuple[float, float]], chance: float) -> Picture:
    """Each row has its accuracy on random folds and on grouped ones."""
    random, grouped = zip(*accuracies.values(), strict=True)
    with chart(6.5, 1.2 + 0.28 * len(accuracies)) as figure:
        axes, places = figure.subplots(), range(len(accuracies))
        axes.hlines(places, grouped, random, color="grey", linewidth=1)
        axes.plot(grouped, places, "o", color=COLOURS[0], label="grouped folds")
        axes.plot(random, places, "s", color=COLOURS[1], label="random folds")
        axes.axvline(chance, linestyle=":", color="grey", label="always the commonest class")
        axes.set(xlabel="Accuracy over all held-out pictures", ylim=(len(places) - 0.5, -0.5))
        axes.set_yticks(places, list(accuracies))
        figure.legend(loc="outside upper center", ncols=3)
        return as_picture(figure, "Each line is the accuracy that leakage adds.", "leakage")


def _stars(grid: Grid, side_in: float, caption: str, name: str, *, is_filled: bool) -> Picture:
    across = max(map(len, grid.values()))
    with chart(side_in * across, (side_in + 0.3) * len(grid) + 0.3) as figure:
        figure.set_layout_engine(None)  # It leaves no room for the labels of polar axes.
        margins = {"left": 0.05, "right": 0.95, "bottom": 0.05, "top": 0.87, "wspace": 0.35, "hspace": 0.4}
        panels = figure.subplots(len(grid), across, squeeze=False, subplot_kw={"polar": True}, gridspec_kw=margins)
        for row_colour, line, (row, cells) in zip(COLOURS, panels, grid.items(), strict=False):
            for axes, (column, lines) in zip(line, cells.items(), strict=True):
                for colour, (label, figures) in zip(COLOURS, lines.items(), strict=False):
                    radii = [max(0, np.nan_to_num(figures[metric])) for metric in (*METRICS, METRICS[0])]
                    axes.plot(_ANGLES, radii, color=row_colour if is_filled else colour, linewidth=1.2, label=label)
                    if is_filled:
                        axes.fill(_ANGLES, radii, color=row_colour, alpha=0.3)
                _as_web(axes, f"{column}, {row}")
        if not is_filled:
            figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="upper center", ncols=6)
        return as_picture(figure, f"{caption} Each spoke runs from 0 to 1; a negative MCC is drawn as 0.", name)


def _as_web(axes: Axes, title: str) -> None:
    axes.set(ylim=(0, 1.02), theta_offset=np.pi / 2, theta_direction=-1)
    axes.set_title(title, fontsize=9)
    axes.set_xticks(_ANGLES[:-1], _SPOKES, fontsize=8)
    axes.set_yticks([0.25, 0.5, 0.75, 1], [])
    axes.tick_params(pad=-2)
    axes.grid(linewidth=0.4)
    axes.spines[:].set_visible(False)
