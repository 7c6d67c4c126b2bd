"""Radiomic features of masks and, over several mask sets, their reproducibility."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Final

from nnseg.datasets.inputs import open_references, open_scans
from nnseg.datasets.table import is_table
from nnseg.evaluation.lesions import measure_lesions
from nnseg.imaging.image import Mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.postprocessing.slices import slice_axis
from nnseg.radiomics.delegation import require_pyradiomics
from nnseg.radiomics.icc import DEFAULT_FORM, form_named
from nnseg.radiomics.matching import Matching, as_one_case, match_masks, name_mask_sets
from nnseg.radiomics.measuring import Measurement, Protocol, measure_case, set_names
from nnseg.radiomics.options import DEFAULT_FEATURES, FeatureOptions
from nnseg.radiomics.parameters import Parameters
from nnseg.radiomics.reproducibility import tabulate
from nnseg.reports.page import Section, write_page
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder, require_inputs_spared, write_json
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.tables import Row, write_csv

logger = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path] | Mapping[str, str | Path]

_RESULTS: Final = ("features.csv", "icc.csv", "stable_features.csv", "failures.csv", "report.html")
_PARAMETERS: Final = "parameters.json"
_ICC_COLUMNS: Final = ("feature", "label", "form", "n", "icc", "ci_low", "ci_high")
_FEWEST_LEVELS: Final = 4
_MOST_LOGGED_NOTES: Final = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Radiomics:
    """`features` and `icc` are the rows of the two tables. All from `icc` on is empty with a single mask set."""

    features: tuple[Row, ...]
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]
    icc: tuple[Row, ...] = ()
    headline: str = ""
    summary: tuple[Row, ...] = ()  # One row for each label.
    sections: tuple[Section, ...] = ()  # Overview, groups, sizes, volume, and then cases and settings.
    report: Path | None = None


def radiomics(
    images: str | Path,
    masks: Paths,
    output: str | Path,
    *,
    cases: Collection[str] | None = None,
    options: FeatureOptions = DEFAULT_FEATURES,
    icc_form: str = DEFAULT_FORM,
    threshold: float = 0.7,
    thin_mm: float = 2.0,
    perturb: bool = False,
    perturb_mm: float | None = None,
    name: str = "radiomics",
    reading: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Radiomics:
    """Write `features.csv` and, with two or more mask sets, `icc.csv`, `stable_features.csv` and `report.html`.

    `masks` lists the mask sets, or maps names to them. `cases` keeps only those named. `perturb` compares one set with
    its copies grown, shrunk and shifted by `perturb_mm`, or by one pixel. `name` starts the names of the report's
    tables and figures.
    """
    images, output, sets, form = Path(images), Path(output), _named(masks), form_named(icc_form)
    perturb_mm = 0.0 if perturb and perturb_mm is None else perturb_mm
    _require_sensible(sets, threshold, thin_mm, perturb_mm)
    parameters = options.parameters()
    engine = _engine(parameters, options.params)
    matching = _match(images, sets, output, cases, reading)
    _require_spared(output, [images, *sets.values()], options.params, parameters)
    with exclusive_folder(output):
        protocol = Protocol(parameters=parameters, perturb_mm=perturb_mm, lesion_sizes=_sizes, slice_axis=slice_axis)
        measurements, result = _measure(matching, protocol, on_progress)
        _replace_results(output, name, result, parameters)
        names = [each for set_name in sets for each in set_names(set_name, is_perturbed=perturb_mm is not None)]
        if len(names) < 2 or not measurements:
            return result
        from nnseg.reports.radiomics import Reproducibility, method_section

        labels = tabulate(measurements, names)
        found = Reproducibility(labels=labels, sets=names, form=form, threshold=threshold, thin_mm=thin_mm, name=name)
        settings = {"Engine": engine, "ICC": form, "Stable above": threshold, "Thin slices up to (mm)": thin_mm}
        settings |= {"Perturbed by": "one pixel" if perturb_mm == 0 else perturb_mm and f"{perturb_mm:g} mm"}
        settings |= {key: value for key, value in asdict(reading).items() if value} | parameters.in_effect()
        sections = (*found.sections(), method_section(settings, result.notes, result.failures))
        write_csv(output / "icc.csv", found.rows, _ICC_COLUMNS)
        write_csv(output / "stable_features.csv", found.stable_rows, _ICC_COLUMNS)
        write_page(output / "report.html", "Reproducibility of radiomic features", sections)
    result = replace(result, icc=tuple(found.rows), headline=found.headline(), summary=tuple(found.summary))
    return replace(result, sections=sections, report=output / "report.html")


def _named(masks: Paths) -> dict[str, Path]:
    if isinstance(masks, Mapping):
        return {name: Path(path) for name, path in masks.items()}
    return name_mask_sets([Path(masks)] if isinstance(masks, str | Path) else [Path(path) for path in masks])


def _require_sensible(sets: Mapping[str, Path], threshold: float, thin_mm: float, perturb_mm: float | None) -> None:
    if not sets:
        raise NnsegError("No masks were given. Name at least one folder of masks after the images.")
    if perturb_mm is not None and len(sets) > 1:
        raise NnsegError("--perturb compares one mask set with copies of itself. Give one set, or leave it out.")
    if not 0 < threshold < 1:
        raise NnsegError(f"--threshold is {threshold:g}, but it is an ICC. Give a number between 0 and 1, such as 0.7.")
    for option, value in (("--thin-mm", thin_mm), ("--perturb-mm", perturb_mm or 0)):
        if not 0 <= value < math.inf:
            raise NnsegError(f"{option} is {value:g}, but it is a distance. Give a positive number.")


def _engine(parameters: Parameters, source: object) -> str:
    if not (lacking := parameters.beyond_engine()):
        return "nnseg"
    engine = f"PyRadiomics {require_pyradiomics(parameters, source)}, for {list_some(lacking)}"
    logger.info("The features come from %s.", engine)
    return engine


def _match(
    images: Path, sets: Mapping[str, Path], output: Path, cases: Collection[str] | None, reading: ReadOptions
) -> Matching:
    beside = [path for path in (output, *sets.values()) if path.resolve() != images.resolve()]
    scans = open_scans(images, reading, skipped=beside)
    found = {name: open_references(path, reading, skipped=[output]) for name, path in sets.items()}
    for name, path in sets.items():
        if path.is_file() and not is_table(path) and not is_table(images):
            found[name] = as_one_case(scans, found[name])
    return match_masks(scans, found, only=None if cases is None else frozenset(cases))


def _require_spared(output: Path, inputs: list[Path], params: str | Path | None, parameters: Parameters) -> None:
    require_inputs_spared([output / name for name in _RESULTS], inputs)
    # A run's own parameter file may be given again, as long as it comes out the same.
    if params and FeatureOptions(params=params).parameters().as_file() != parameters.as_file():
        require_inputs_spared([output / _PARAMETERS], [Path(params)])


def _sizes(mask: Mask) -> dict[str, float]:
    largest = measure_lesions(mask)[0]
    return {"Length (mm)": largest.length_mm, "Width (mm)": largest.width_mm, "Height (mm)": largest.height_mm}


def _measure(matching: Matching, protocol: Protocol, on_progress: OnProgress) -> tuple[list[Measurement], Radiomics]:
    work = partial(measure_case, protocol=protocol)
    measured, failed = run_cases(work, matching.cases, stage="Extracting features", on_progress=on_progress)
    measurements = [each for case in measured for each in case.measurements]
    _require_enough_levels(measurements)
    failures = (*matching.failures, *failed, *(each for case in measured for each in case.failures))
    notes = [*matching.notes, *_general_notes(matching, measurements, protocol.parameters)]
    notes += dict.fromkeys(note for case in measured for note in case.notes)
    for note in notes[:_MOST_LOGGED_NOTES]:
        logger.info("%s", note)
    rows = tuple(each.row() for each in measurements)
    return measurements, Radiomics(features=rows, failures=failures, notes=tuple(notes))


def _require_enough_levels(measurements: Sequence[Measurement]) -> None:
    levels = [each.features.default_levels for each in measurements if each.features.default_levels]
    if (coarse := sum(count < _FEWEST_LEVELS for count in levels)) > len(levels) / 2:
        raise NnsegError(
            f"The default bin width of 25 leaves {coarse} of {len(levels)} regions with fewer than {_FEWEST_LEVELS} "
            "grey levels, as it does on PET and on normalised images, so their texture would mean nothing. "
            "Give --bin-width (such as 0.25 for SUV) or --bin-count (such as 32)."
        )


def _general_notes(matching: Matching, measurements: Sequence[Measurement], parameters: Parameters) -> list[str]:
    names = {each.case for each in measurements}
    negative = sum(case.is_negative and case.name not in names for case in matching.cases)
    blank = sum(bool(each.features.undefined) for each in measurements)
    patients = [case.scan.patient or case.name for case in matching.cases if case.name in names]
    notes = {
        f"Negative cases, with nothing to measure: {negative:,}.": negative,
        f"Regions with blank features: {blank:,}. The last column of features.csv gives the reasons.": blank,
        f"The {len(patients):,} cases come from {len(set(patients)):,} patients. ICC intervals take cases as "
        "independent, so they are somewhat too narrow.": len(set(patients)) < len(patients),
        "As in PyRadiomics, shape features cover only the part of an outline that lies in the box around its "
        "resegmented voxels.": parameters.setting.resegment_range and not parameters.setting.resegment_shape,
        "additionalInfo: the settings are in parameters.json, not in diagnostics columns.": (
            parameters.setting.additional_info
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _replace_results(output: Path, name: str, result: Radiomics, parameters: Parameters) -> None:
    """Remove all that an earlier run wrote, since this one may write less, and write the features."""
    beside = [path for folder in ("tables", "figures") for path in (output / folder).glob("*")]
    for path in [*(output / each for each in _RESULTS), *(path for path in beside if path.name.startswith(f"{name}-"))]:
        path.unlink(missing_ok=True)
    columns = dict.fromkeys(column for row in result.features for column in row if column != "undefined")
    write_csv(output / "features.csv", result.features, ["case", "masks", "label", *columns, "undefined"])
    write_json(output / _PARAMETERS, parameters.as_file())
    if result.failures:
        write_csv(output / "failures.csv", map(asdict, result.failures))
