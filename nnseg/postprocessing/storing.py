"""The file of steps that `tune` writes, and that a user may write by hand."""

from pathlib import Path
from typing import ClassVar

from pydantic import ValidationError

from nnseg.postprocessing.steps import Steps
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.stored import Stored, Value, describe_invalid, read_json


class Scores(Value):
    """A score is None where no case defines it."""

    sensitivity: float | None = None
    specificity: float | None = None
    youden_j: float | None = None
    mean_dice: float | None = None


class StepsFile(Stored, Steps):
    """The steps, and beside them the record of how they were chosen, which changes no result."""

    CURE: ClassVar[str] = (
        'Make a file of steps with `nnseg tune`, or write one such as {"min_volume_mm3": 500, "per": "lesion", '
        '"keep_largest": false, "fill_holes": [1, 2], "convex_hull": true}.'
    )

    notes: tuple[str, ...] = ()
    positive_cases: int | None = None
    negative_cases: int | None = None
    failed_cases: tuple[str, ...] = ()
    before: Scores | None = None
    after: Scores | None = None


def read_steps(path: Path) -> Steps:
    """Read the steps of a file from `tune`, of one written by hand with no version, or of a model's `model.json`."""
    content = read_json(path, cure=StepsFile.CURE)
    if isinstance(content, dict) and "postprocessing" in content:
        content = content["postprocessing"]
    elif isinstance(content, dict) and "format_version" in content:
        content = StepsFile.load(path).model_dump()
    try:
        stored = StepsFile.model_validate(content)
    except ValidationError as error:
        raise NnsegError(f"{path}: {describe_invalid(error)}. {StepsFile.CURE}") from None
    return Steps(**stored.model_dump(include=set(Steps.model_fields)))
