"""Overlays of an evaluation's worst cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final

from nnseg.datasets.pairing import Pair
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import CaseScore, select
from nnseg.imaging.image import Image, Mask
from nnseg.reports.overlays import overlay
from nnseg.reports.page import Picture, format_cell
from nnseg.runtime.errors import Failure
from nnseg.runtime.parallel import attempt, run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress

_MOST_POSITIVES: Final = 8
_MOST_NEGATIVES: Final = 4


@dataclass(frozen=True, slots=True)
class _View:
    name: str
    labels: tuple[int, ...]
    caption: str


def draw_worst_cases(
    results: Results,
    pairs: Mapping[str, Pair],
    process: Callable[[Mask], Mask],
    *,
    on_progress: OnProgress = ignore_progress,
) -> tuple[list[Picture], list[Failure]]:
    """Read those few cases again. One whose image cannot be used is drawn without it, and is also a failure."""

    def draw(view: _View, image: Image | None) -> Picture:
        _, prediction, reference = pairs[view.name].read_processed(process, image.grid if image else None)
        return overlay(image, select(reference, view.labels), select(prediction, view.labels), caption=view.caption)

    def best_drawing(view: _View) -> list[Picture | Failure]:
        channels = pairs[view.name].case.channels
        if not channels:
            return [draw(view, None)]
        outcome = attempt(view.name, lambda: draw(view, channels[0].read_image()))
        return [outcome] if isinstance(outcome, Picture) else [outcome, draw(view, None)]

    drawn, failures = run_cases(best_drawing, _views(results), stage="Drawing the worst cases", on_progress=on_progress)
    outcomes = [outcome for each in drawn for outcome in each]
    pictures = [outcome for outcome in outcomes if isinstance(outcome, Picture)]
    return pictures, failures + [outcome for outcome in outcomes if isinstance(outcome, Failure)]


def _views(results: Results) -> list[_View]:
    usable = [score for score in results.scores if score.is_outlined and not score.problem]
    lowest = sorted((*_worst_label(score), position) for position, score in enumerate(usable) if score.has())
    views = []
    for dice, _, label, position in lowest[:_MOST_POSITIVES]:
        score = usable[position]
        hd95 = f"HD95 {format_cell(score.of(label).surfaces.hd95_mm)} mm" if score.call(label) else "missed"
        named = f", label {results.title_of(label)}" if len(results.names) > 1 else ""
        if dice < 1:
            views.append(
                _View(
                    score.case.name, (label,), f"{score.case.name}{named}: Dice {dice:.3f}, {results.units.say(hd95)}."
                )
            )
    wrong = sorted((each for each in usable if each.call() and not each.has()), key=lambda each: -each.volume_mm3())
    for score in wrong[:_MOST_NEGATIVES]:
        caption = score.case.name + results.units.say(
            f": negative, but {format_cell(score.volume_mm3())} mm³ predicted."
        )
        views.append(_View(score.case.name, tuple(label for label in results.names if score.call(label)), caption))
    return views


def _worst_label(score: CaseScore) -> tuple[float, float, int]:
    """Among equal Dice, as among misses, the largest structure is the worst."""
    labels = [label for label in score.structures if isinstance(label, int) and score.has(label)]
    overlaps = {label: score.of(label).processed.overlap for label in labels}
    return min((each.dice, -each.reference * score.voxel_mm3, label) for label, each in overlaps.items())
