"""The parts of a page that both classification studies show."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Final

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from nnseg.reports.charts import COLOURS, as_picture, chart
from nnseg.reports.page import Picture, Section, Table, Text
from nnseg.runtime.durations import spell_duration
from nnseg.studies.classes.backbones import Backbone, backbone_title, substitutions
from nnseg.studies.classes.pictures import PARTS, TEST, Pictures
from nnseg.studies.classes.tuning import Tuned
from nnseg.studies.page import joined, spanned

_PART_TITLES: Final = dict(zip(PARTS, ("Training", "Validation", "Test"), strict=True))
_FEW_GROUPS: Final = 10


def data_section(pictures: Pictures, backbones: Mapping[str, Backbone]) -> Section:
    rows = []
    for part, title in _PART_TITLES.items():
        members = pictures.part(part)
        counts = np.bincount(pictures.truth[members], minlength=len(pictures.classes)).tolist()
        leaked = None if part == PARTS[0] else int(pictures.leaked(members, pictures.part(PARTS[0])).sum())
        rows.append(
            {"Set": title, "Pictures": len(members), "Groups": len(set(pictures.groups[members]))}
            | {f"Class {name}": count for name, count in zip(pictures.classes, counts, strict=True)}
            | {"Pictures whose group is trained on": leaked}
        )
    used = [
        {"Asked for": backbone_title(name), "Used": each.title, "Starts from": "ImageNet" if each.weights else "random"}
        for name, each in backbones.items()
    ]
    drawn = "by whole groups" if pictures.is_grouped else "picture by picture"
    return Section(
        "Pictures and networks",
        [
            Text(f"{pictures.examined.grouping} A group stands for one patient."),
            Table(f"The split for fine-tuning. Sets that the data does not name are drawn {drawn}.", rows, "splits"),
            Table("The networks.", used, "backbones"),
        ],
    )


def convergence_figure(panels: Mapping[str, Sequence[Tuned]]) -> Picture:
    """Draw a line of two panels for each key."""
    with chart(8, 0.4 + 2.6 * len(panels)) as figure:
        grid = figure.subplots(len(panels), 2, squeeze=False)
        for (accuracy, loss), (title, runs) in zip(grid, panels.items(), strict=True):
            for colour, run in zip(COLOURS, runs, strict=False):
                scored = [point for point in run.curve if point.score is not None]
                epochs, style = [point.step * run.epochs / run.steps for point in scored], {"color": colour}
                accuracy.plot(epochs, [point.score for point in scored], ".-", label=run.backbone.title, **style)
                accuracy.plot(epochs, [point.training_score for point in scored], "--", linewidth=0.9, **style)
                loss.plot(epochs, [point.validation_loss for point in scored], ".-", **style)
                loss.plot(epochs, [point.loss for point in scored], "--", linewidth=0.9, **style)
            accuracy.set(title=title, xlabel="Epoch", ylabel="Accuracy", xlim=(0, None), ylim=(-0.02, 1.02))
            loss.set(title=title, xlabel="Epoch", ylabel="Loss", xlim=(0, None))
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
        caption = "Convergence. Solid lines are the validation set, and dashed ones the training set."
        return as_picture(figure, caption, "convergence")


def show_square(axes: Axes, square: NDArray, title: str, white: float = 255) -> None:
    """Draw (channel, row, column) pixels."""
    axes.imshow(np.moveaxis(square, 0, -1).squeeze(), cmap="gray", vmin=0, vmax=white, interpolation="none")
    axes.set_title(title)
    axes.set_axis_off()


def length_cells(run: Tuned) -> dict[str, object]:
    return {"Steps": run.steps, "Epochs": f"{run.epochs:.1f}", "Time": spell_duration(run.seconds)}


def caveats(pictures: Pictures, backbones: Mapping[str, Backbone], runs: Sequence[Tuned]) -> Iterator[str]:
    yield from substitutions(backbones)
    epochs, full = [run.epochs for run in runs], runs[0].recipe.epochs
    if full and min(epochs) < 0.99 * full:
        yield (
            f"Fine-tuning was short: {spanned(epochs, decimals=1)} epochs, where the recipe has {full}. Its figures do "
            "not show what a network can reach."
        )
    tested = pictures.part(TEST)
    if (groups := len(set(pictures.groups[tested]))) < _FEW_GROUPS:
        yield f"Fine-tuning is tested on {groups} group(s), which is too few for trustworthy figures."
    if absent := [name for at, name in enumerate(pictures.classes) if at not in pictures.truth[tested]]:
        yield f"The test set has no picture of {joined(absent)}."
    yield from pictures.examined.notes


def describe_pictures(pictures: Pictures) -> str:
    side, counts = pictures.examined.look.size_px, (len(pictures.part(part)) for part in PARTS)
    return (
        f"The study used {len(pictures.cases)} pictures of {len(pictures.classes)} classes, resized to {side} × {side} "
        f"pixels, and was run with nnseg {version('nnseg')}. For fine-tuning they were split into {joined(counts)} for "
        f"training, validation and test, {'by group' if pictures.is_grouped else 'at random'} and within each class."
    )
