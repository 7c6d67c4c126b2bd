"""What a whole run's measurements show to be wrong, or worth a note."""

from collections.abc import Sequence
from typing import Final

from nnseg.radiomics.matching import Matching
from nnseg.radiomics.measuring import Measurement
from nnseg.radiomics.parameters import Parameters
from nnseg.runtime.errors import NnsegError

_FEWEST_LEVELS: Final = 4


def require_enough_levels(measurements: Sequence[Measurement]) -> None:
    levels = [each.features.default_levels for each in measurements if each.features.default_levels]
    if (coarse := sum(count < _FEWEST_LEVELS for count in levels)) > len(levels) / 2:
        raise NnsegError(
            f"The default bin width of 25 leaves {coarse} of {len(levels)} regions with fewer than {_FEWEST_LEVELS} "
            "grey levels, as it does on PET and on normalised images, so their texture would mean nothing. "
            "Give --bin-width (such as 0.25 for SUV) or --bin-count (such as 32)."
        )


def general_notes(matching: Matching, measurements: Sequence[Measurement], parameters: Parameters) -> list[str]:
    names = {each.case for each in measurements}
    negative = sum(case.is_negative and case.name not in names for case in matching.cases)
    blank = sum(bool(each.features.undefined) for each in measurements)
    coarse = sum((each.features.default_levels or _FEWEST_LEVELS) < _FEWEST_LEVELS for each in measurements)
    patients = [case.scan.patient or case.name for case in matching.cases if case.name in names]
    notes = {
        f"Negative cases, with nothing to measure: {negative:,}.": negative,
        f"Regions with blank features: {blank:,}. The last column of features.csv gives the reasons.": blank,
        f"Regions that the default bin width leaves with fewer than {_FEWEST_LEVELS} grey levels: {coarse:,}. "
        "Their texture means little; --bin-width or --bin-count cures it.": coarse,
        f"The {len(patients):,} cases come from {len(set(patients)):,} patients. ICC intervals take cases as "
        "independent, so they are somewhat too narrow.": len(set(patients)) < len(patients),
        "As in PyRadiomics, shape features cover only the part of an outline that lies in the box around its "
        "resegmented voxels.": parameters.setting.resegment_range and not parameters.setting.resegment_shape,
        "additionalInfo: the settings are in parameters.json, not in diagnostics columns.": (
            parameters.setting.additional_info
        ),
    }
    return [note for note, applies in notes.items() if applies]
