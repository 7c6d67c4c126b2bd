"""Whether each channel is CT, which decides how it is normalised."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Final

from nnseg.plans.survey import Spread, Survey
from nnseg.runtime.errors import NnsegError, list_some

# nnU-Net takes a channel's name as its way to normalise. Every other name means a z-score.
_NNUNET_SCHEMES: Final = ("nonorm", "zscore", "rescale_to_0_1", "rgb_to_0_1")
_COLOURS: Final = ("red", "green", "blue")
_MODALITIES: Final = ("ct", "mr", "mri", "pet", "pt", "spect", "us", "cbct", "other", *_NNUNET_SCHEMES)


@dataclass(frozen=True, slots=True)
class Modality:
    """`kind` is what the planner is told. `reason` completes "because ..."."""

    channel: str
    kind: str
    reason: str

    @property
    def is_ct(self) -> bool:
        return self.kind.casefold() == "ct"


def parse_modalities(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """
    >>> parse_modalities("ct, PET")
    ('CT', 'PET')
    """
    texts = [given] if isinstance(given, str) else given or ()
    names = [name.strip() for text in texts for name in text.split(",")]
    for name in names:
        if name.casefold() not in _MODALITIES:
            closest = get_close_matches(name.casefold(), _MODALITIES, n=1)
            hint = f" Did you mean {closest[0].upper()}?" if closest else ""
            raise NnsegError(f"--modality: '{name}' is unknown. Give CT, MR, PET or other, for each channel.{hint}")
    return tuple(name.upper() for name in names)


def choose_modalities(
    surveys: Sequence[Survey], *, given: Sequence[str], names: Sequence[str], names_bind: bool
) -> tuple[Modality, ...]:
    """If `names_bind`, the channels' names are modalities, as in dataset.json. Otherwise only "CT" is one."""
    count = len(surveys[0].spreads)
    if len(given) not in (0, 1, count):
        raise NnsegError(f"--modality names {len(given)} channels, but the scans have {count}. Give one, or one each.")
    modalities = []
    for index in range(count):
        name = names[index] if names else ""
        if given:
            kind, reason = given[index % len(given)], "--modality says so"
        elif name and (names_bind or name.casefold() == "ct"):
            kind, reason = name, f"the data set names this channel '{name}'"
        elif surveys[0].is_picture:
            kind, reason = "a picture", "the files are pictures"
            name = name or (
                _COLOURS[index] if count == 3 and any(each.is_colour for each in surveys) else "grey" * (count == 1)
            )
        else:
            kind, reason = _from_tags(surveys, index) or _from_intensities([each.spreads[index] for each in surveys])
        if surveys[0].is_picture and kind.casefold() == "ct":
            kind, reason = "a picture", "a picture of a CT slice holds no Hounsfield units"
        modalities.append(Modality(name or (kind if count == 1 else f"{kind} {index}"), kind, reason))
    return tuple(modalities)


def shows_hounsfield(spread: Spread) -> bool:
    """Whether a scan has air or fat below zero, and the rest where tissue lies."""
    has_air = spread.low <= -500 and spread.median < 500 and -1000 < spread.high <= 3100
    has_fat = spread.low <= -30 and -200 < spread.median < 250 and spread.high <= 2000
    return has_air or has_fat


def rules_out_hounsfield(spread: Spread) -> bool:
    """A crop inside an organ may have neither air nor fat, and is no evidence either way."""
    starts_at_zero = spread.low == 0 and (spread.median < 10 or spread.high >= 250)  # As MR and 8-bit windows do.
    return not shows_hounsfield(spread) and (starts_at_zero or spread.median > 400 or spread.high > 600)


def _from_tags(surveys: Sequence[Survey], index: int) -> tuple[str, str] | None:
    sources = [each.case.channels[index] for each in surveys if len(each.case.channels) == len(each.spreads)]
    tags = Counter(source.modality for source in sources if source.modality)
    if len(tags) > 1:
        return "mixed", f"the DICOM files name several modalities: {list_some(sorted(tags))}"
    return (next(iter(tags)), "the DICOM files say so") if tags else None


def _from_intensities(spreads: Sequence[Spread]) -> tuple[str, str]:
    count = len(spreads)
    showing, against = sum(map(shows_hounsfield, spreads)), sum(map(rules_out_hounsfield, spreads))
    evidence = f"{showing} of {count} scans show air or fat at their Hounsfield values"
    if showing >= count / 4 and against < showing and against <= max(1, count / 10):
        return "CT", evidence
    contrary = f", and {against} cannot be in Hounsfield units" if showing and against else ""
    return "not CT", f"{evidence}{contrary} (if these are CT, pass --modality CT)"
