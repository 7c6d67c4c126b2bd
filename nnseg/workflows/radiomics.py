"""Radiomic features of masks and, over several mask sets, their reproducibility."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Final

from nnseg.datasets.case_table import listed_cases
from nnseg.datasets.inputs import open_references, open_scans
from nnseg.datasets.nesting import named_after_series
from nnseg.datasets.table import is_table, read_table
from nnseg.evaluation.lesions import measure_lesions
from nnseg.imaging.image import Mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.postprocessing.slices import slice_axis
from nnseg.radiomics.checking import general_notes, require_enough_levels
from nnseg.radiomics.delegation import require_pyradiomics
from nnseg.radiomics.icc import DEFAULT_FORM, form_named
from nnseg.radiomics.matching import Matching, Outlined, as_one_case, match_masks, name_mask_sets
from nnseg.radiomics.measuring import Measurement, Protocol, measure_case, set_names
from nnseg.radiomics.options import DEFAULT_FEATURES, FeatureOptions
from nnseg.radiomics.parameters import Parameters
from nnseg.radiomics.reproducibility import tabulate
from nnseg.reports.page import Section, write_page
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder, require_inputs_spared, write_json
from nnseg.runtime.kernels import expect_cases
from nnseg.runtime.outputs import supersede
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.tables import Row, write_csv

if TYPE_CHECKING:
    from nnseg.reports.radiomics import Reproducibility

logger = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path] | Mapping[str, str | Path]

_RESULTS: Final = ("features.csv", "icc.csv", "stable_features.csv", "failures.csv", "report.html")
_PARAMETERS: Final = "parameters.json"
_ICC_COLUMNS: Final = ("feature", "label", "form", "n", "icc", "ci_low", "ci_high")
_MOST_LOGGED_NOTES: Final = 10
_SMALL_BYTES: Final = 200_000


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
    # A run's own parameter file may be given again. It then stays as it is, so no option may change it.
    is_repeat = _is_repeat(options, output, parameters)
    written = [output / each for each in (*_RESULTS, *[_PARAMETERS] * (not is_repeat))]
    require_inputs_spared(written, [images, *sets.values(), *([Path(options.params)] if options.params else [])])
    with exclusive_folder(output):
        protocol = Protocol(parameters=parameters, perturb_mm=perturb_mm, lesion_sizes=_sizes, slice_axis=slice_axis)
        measurements, result = _measure(matching, protocol, on_progress)
        _remove_earlier_results(output, name)
        if not is_repeat:
            write_json(output / _PARAMETERS, parameters.as_file())
        _write_features(output, result)
        names = [each for set_name in sets for each in set_names(set_name, is_perturbed=perturb_mm is not None)]
        if len(names) < 2 or not measurements:
            return result
        from nnseg.reports.radiomics import Reproducibility  # Matplotlib is slow to import.

        labels = tabulate(measurements, names)
        found = Reproducibility(labels=labels, sets=names, form=form, threshold=threshold, thin_mm=thin_mm, name=name)
        return _reported(result, found, _settings(engine, protocol, reading), output)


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
    if is_table(images):  # Scans come without their status, which tells an empty mask from a lost one.
        statuses = {case.name: case.status for case in listed_cases(read_table(images))}
        scans = replace(scans, cases=tuple(replace(case, status=statuses[case.name]) for case in scans.cases))
    found = {}
    for name, path in sets.items():
        masks = named_after_series(open_references(path, reading, skipped=[output]), scans)
        is_lone = path.is_file() and not is_table(path) and not is_table(images)
        found[name] = as_one_case(scans, masks) if is_lone else masks
    return match_masks(scans, found, only=None if cases is None else frozenset(cases))


def _is_repeat(options: FeatureOptions, output: Path, parameters: Parameters) -> bool:
    own = output / _PARAMETERS
    is_own = options.params is not None and own.exists() and own.samefile(options.params)
    return is_own and FeatureOptions(params=own).parameters().as_file() == parameters.as_file()


def _sizes(mask: Mask) -> tuple[float, float, float]:
    largest = measure_lesions(mask)[0]
    return largest.length_mm, largest.width_mm, largest.height_mm


def _measure(matching: Matching, protocol: Protocol, on_progress: OnProgress) -> tuple[list[Measurement], Radiomics]:
    work = partial(measure_case, protocol=protocol)
    workers = 1 if sum(map(_is_small, matching.cases)) > 0.9 * len(matching.cases) else None
    expect_cases(len(matching.cases))
    measured, failed = run_cases(work, matching.cases, stage="Features", on_progress=on_progress, workers=workers)
    measurements = [each for case in measured for each in case.measurements]
    require_enough_levels(measurements)
    failures = (*matching.failures, *failed, *(each for case in measured for each in case.failures))
    notes = [*matching.notes, *general_notes(matching, measurements, protocol.parameters)]
    notes += dict.fromkeys(note for case in measured for note in case.notes)
    for note in notes[:_MOST_LOGGED_NOTES]:
        logger.info("%s", note)
    rows = tuple(each.row() for each in measurements)
    return measurements, Radiomics(features=rows, failures=failures, notes=tuple(notes))


def _is_small(case: Outlined) -> bool:
    """Small crops are mostly Python's own work, which threads only slow down."""
    return sum(path.stat().st_size for path in case.scan.image_files if path.exists()) < _SMALL_BYTES


def _remove_earlier_results(output: Path, name: str) -> None:
    """This run may write less than the last. Files that other commands also write go only if that run made them."""
    stale = [output / "features.csv"]  # First to go and last to come, so that it never stands with another's settings.
    if (output / _PARAMETERS).exists():
        stale += [output / "failures.csv"]
    if (output / "icc.csv").exists():
        beside = (path for folder in ("tables", "figures") for path in (output / folder).glob("*"))
        stale += [path for path in beside if path.name.startswith(f"{name}-")]
        stale += [output / each for each in ("report.html", "stable_features.csv", "icc.csv")]
    for path in stale:
        path.unlink(missing_ok=True)


def _write_features(output: Path, result: Radiomics) -> None:
    if result.failures:
        write_csv(output / "failures.csv", map(asdict, result.failures))
    columns = dict.fromkeys(column for row in result.features for column in row if column != "undefined")
    write_csv(output / "features.csv", result.features, ["case", "masks", "label", *columns, "undefined"])


def _settings(engine: str, protocol: Protocol, reading: ReadOptions) -> dict[str, object]:
    settings: dict[str, object] = {"Engine": engine}
    if protocol.perturb_mm is not None:
        settings["Perturbed by"] = (
            f"{protocol.perturb_mm:g} mm, and at least " * bool(protocol.perturb_mm) + "one pixel"
        )
    return settings | {key: value for key, value in asdict(reading).items() if value} | protocol.parameters.in_effect()


def _reported(result: Radiomics, found: "Reproducibility", settings: Mapping[str, object], output: Path) -> Radiomics:
    sections, report = tuple(found.sections(settings, result.notes, result.failures)), output / "report.html"
    supersede(output, [report], because="radiomics did not write it")
    write_csv(output / "icc.csv", found.rows, _ICC_COLUMNS)
    write_csv(output / "stable_features.csv", found.stable_rows, _ICC_COLUMNS)
    write_page(report, "Reproducibility of radiomic features", sections)
    icc, summary = tuple(found.rows), tuple(found.summary)
    return replace(result, icc=icc, headline=found.headline(), summary=summary, sections=sections, report=report)
