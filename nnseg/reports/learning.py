"""Learning curves."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from nnseg.reports.charts import as_picture, chart
from nnseg.reports.page import Picture


class CurvePoint(Protocol):
    @property
    def step(self) -> int: ...
    @property
    def loss(self) -> float: ...
    @property
    def score(self) -> float | None: ...


def learning_curves(curves: Mapping[str, Sequence[CurvePoint]], score: str = "Dice of validation patches") -> Picture:
    is_scored = any(point.score is not None for curve in curves.values() for point in curve)
    with chart(8 if is_scored else 5, 3) as figure:
        panels = figure.subplots(1, 1 + is_scored, squeeze=False, sharex=True)[0]
        for name, curve in curves.items():
            marker = "." if len(curve) < 20 else ""
            panels[0].plot([point.step for point in curve], [point.loss for point in curve], marker=marker, label=name)
            if is_scored:
                scored = [point for point in curve if point.score is not None]
                panels[1].plot([point.step for point in scored], [point.score for point in scored], marker=".")
        for panel, title in zip(panels, ("Training loss", score), strict=False):
            panel.set(xlabel="Step", ylabel=title)
        panels[0].legend()
        return as_picture(figure, "The learning curve of each fold.", "learning_curve")
