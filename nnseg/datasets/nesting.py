"""Pairing masks with DICOM series that lie deeper in their folders than the masks' names say."""

from bisect import bisect_left
from collections import Counter
from dataclasses import replace

from nnseg.datasets.case import Case, Found
from nnseg.imaging.dicom.masks import DicomMask
from nnseg.imaging.dicom.series import DicomSeries
from nnseg.runtime.parallel import attempt


def named_after_series(masks: Found, images: Found) -> Found:
    """Give the mask `p1` the name of the series `p1_study_ct`, if that is the one series below `p1`.

    A SEG or RTSTRUCT that no name pairs takes that of the series that it refers to.
    """
    taken = {case.name for case in masks.cases}
    known = {case.name for case in images.cases} | {failure.case for failure in images.failures}
    firsts = ((case.name, case.channels[0]) for case in images.cases if case.name not in taken)
    free = {name: source for name, source in firsts if isinstance(source, DicomSeries)}
    if not free:
        return masks
    ordered = sorted(known)
    names = {series: name for name, series in free.items()}

    def new_name(case: Case) -> str:
        if isinstance(mask := case.mask, DicomMask):
            series = attempt(case.name, lambda: mask.nearest_series(list(names)))
            if isinstance(series, DicomSeries) and series.uid:
                return names[series]
        prefix = f"{case.name}_"
        start = bisect_left(ordered, prefix)
        below = [name for name in ordered[start : start + 2] if name.startswith(prefix)]
        return below[0] if len(below) == 1 and below[0] in free else case.name

    wanted = [case.name if case.name in known else new_name(case) for case in masks.cases]
    uses = Counter(wanted)
    cases = (
        replace(case, name=name) if uses[name] == 1 else case for case, name in zip(masks.cases, wanted, strict=True)
    )
    return replace(masks, cases=tuple(cases))
