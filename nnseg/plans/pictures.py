"""Whether a data set is one of pictures, and whether those are grey or in colour."""

from collections.abc import Sequence
from dataclasses import replace

from nnseg.datasets.case import Found
from nnseg.datasets.cohorts import is_test
from nnseg.datasets.colouring import palette_of
from nnseg.imaging.palette import Palette
from nnseg.plans.plan import Pictures
from nnseg.plans.survey import Survey
from nnseg.runtime.errors import NnsegError, list_some


def describe_pictures(surveys: Sequence[Survey], found: Found) -> Pictures | None:
    """Return None for scans. One training picture in colour makes all so, since that loses nothing."""
    pictures, scans = ([survey.name for survey in surveys if survey.is_picture is kind] for kind in (True, False))
    if pictures and scans:
        raise NnsegError(
            f"It mixes pictures, which have no spacing ({list_some(pictures, 3)}), with scans "
            f"({list_some(scans, 3)}). Plan each kind on its own."
        )
    is_colour = any(survey.is_colour for survey in surveys if not is_test(survey.case.cohort))
    return Pictures(is_colour=is_colour, palette=palette_of(found) or Palette()) if pictures else None


def channel_names(surveys: Sequence[Survey], pictures: Pictures, declared: tuple[str, ...]) -> tuple[str, ...]:
    """A data set may name the three channels of pictures that are all grey, or give a colour picture one name."""
    if any(len(survey.case.channels) > 1 for survey in surveys) or len(declared) not in (1, 3):
        return declared
    return (declared * 3)[: 3 if pictures.is_colour else 1]


def with_channels(survey: Survey, count: int) -> Survey:
    """Return the survey of one grey or colour picture as that of `count` channels, and any other as it is."""
    if not survey.is_picture or len(survey.case.channels) > 1 or len(survey.spreads) != (3 if survey.is_colour else 1):
        return survey
    return replace(survey, spreads=(survey.spreads * 3)[:count], foreground=(survey.foreground * 3)[:count])
