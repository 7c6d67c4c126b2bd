"""From an opened data set to everything that a project holds, before any of it is written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nnseg.datasets.cohorts import TRAIN, is_test
from nnseg.datasets.folds import Member, Split, make_folds
from nnseg.datasets.grouping import Patients, group_patients, require_no_leak
from nnseg.datasets.labels import Label
from nnseg.datasets.layouts import TABLE_LAYOUT, Dataset
from nnseg.imaging.units import Units
from nnseg.plans.audit import Finding, audit
from nnseg.plans.consistency import choose_labels, set_aside_misfits
from nnseg.plans.fingerprint import Fingerprint, quantiles_per_case, take_fingerprint
from nnseg.plans.modality import Modality, choose_modalities
from nnseg.plans.pictures import channel_names, describe_pictures, with_channels
from nnseg.plans.plan import Pictures
from nnseg.plans.splits import Folds, cohort_split
from nnseg.plans.survey import Survey, survey_case
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True, kw_only=True)
class Examined:
    """A data set that can be trained on. `surveys` holds every usable case, test cases too."""

    dataset: Dataset
    surveys: tuple[Survey, ...]
    failures: tuple[Failure, ...]
    patients: Patients
    modalities: tuple[Modality, ...]
    labels: tuple[Label, ...]
    fingerprint: Fingerprint
    findings: tuple[Finding, ...]
    pictures: Pictures | None

    @property
    def units(self) -> Units:
        return Units(in_pixels=self.pictures is not None)

    @property
    def training(self) -> list[Survey]:
        """The training and validation cases."""
        return [survey for survey in self.surveys if not is_test(survey.case.cohort)]


def examine(opened: Dataset, *, modalities: Sequence[str], on_progress: OnProgress) -> Examined:
    """Read every case once. If the data set as a whole cannot be used, one error lists all its problems."""
    dataset, cases = opened, opened.found.cases
    quantile_count = quantiles_per_case(sum(not is_test(case.cohort) for case in cases))
    work = partial(survey_case, quantile_count=quantile_count, ignore_label=dataset.ignore_label)
    read, unreadable = run_cases(work, cases, stage="Reading cases", on_progress=on_progress)
    pictures = describe_pictures(read, dataset.found)
    if pictures:
        read = [with_channels(survey, 3 if pictures.is_colour else 1) for survey in read]
        dataset = replace(dataset, channel_names=channel_names(read, pictures, dataset.channel_names))
    surveys, misfits = set_aside_misfits(read, dataset)
    failures = tuple(sorted([*dataset.found.failures, *unreadable, *misfits], key=lambda failure: failure.case))
    training = [survey for survey in surveys if not is_test(survey.case.cohort)]
    if not any(survey.case.cohort == TRAIN for survey in training):
        cure = "Correct the cases below." if failures else "Give some cases the cohort 'train', or hold out fewer."
        raise refusal(dataset, [f"No case is left to train on. {cure}"], failures)
    problems: list[str] = []

    def checked(step: Callable[[], Result]) -> Result | None:
        try:
            return step()
        except NnsegError as error:
            problems.append(str(error))
            return None

    usable = [survey.case for survey in surveys]
    patients = group_patients(usable, {survey.name: survey.voxel_hash for survey in surveys})
    checked(lambda: require_no_leak(usable, patients))
    labels = checked(lambda: choose_labels(training, dataset.labels))
    fingerprint = checked(lambda: take_fingerprint(training)) if labels else None
    names, names_bind = dataset.channel_names, dataset.layout != TABLE_LAYOUT
    chosen = checked(lambda: choose_modalities(training, given=modalities, names=names, names_bind=names_bind))
    if problems or not (labels and fingerprint and chosen):
        raise refusal(dataset, problems, failures)
    return Examined(
        dataset=opened,
        surveys=tuple(surveys),
        failures=failures,
        patients=patients,
        modalities=chosen,
        labels=labels,
        fingerprint=fingerprint,
        findings=audit(training, modalities=chosen, labels=labels, patients=patients),
        pictures=pictures,
    )


def refusal(dataset: Dataset, problems: Sequence[str], failures: Sequence[Failure]) -> NnsegError:
    lines = [*problems, *(f"{each.case}: {each.message.removeprefix(f'{each.case}: ')}" for each in failures)]
    return NnsegError("\n- ".join([f"{dataset.path}: it cannot be planned.", *lines]))


def choose_folds(examined: Examined, *, count: int, seed: int) -> Folds:
    if split := cohort_split([survey.case for survey in examined.training]):
        return Folds((split,), "There is one split, as the table's cohort column gives it.")
    numbers = examined.patients.numbers
    members = [
        Member(name=each.name, patient=numbers[each.name], labels=tuple(each.label_voxels), site=each.case.site)
        for each in examined.training
    ]
    splits = make_folds(members, count, seed=seed)
    if not splits:
        caveat = "Only one patient has a label, so there can be no validation score. Train with --fold all."
        if len(members) > 1 and examined.patients.links:
            caveat += f" Cases were joined by {' and '.join(examined.patients.links)}."
        return Folds((), "There are no folds.", (caveat,))
    fewer = f"Only {len(splits)} patients have a label, so there are {len(splits)} folds instead of {count}."
    how = f"The {len(splits)} folds keep each patient on one side, and are balanced for positives, labels and sites."
    return Folds(splits, how, (fewer,) if len(splits) < count else ())


def fold_caveats(examined: Examined, splits: Sequence[Split]) -> Iterator[str]:
    negatives = {survey.name for survey in examined.training if not survey.is_positive}
    patient_count = len({examined.patients.numbers[name] for name in negatives})
    without = [fold for fold, split in enumerate(splits) if negatives.isdisjoint(split.val)]
    if negatives and without:
        yield (
            f"The {len(negatives)} negative case(s) come from {patient_count} patient(s), so some folds validate on "
            f"none ({list_some(without)}). Specificity measured on them says little."
        )
    if overruled := examined.patients.overruled:
        yield f"{list_some(overruled)} share DICOM patient tags, but the table names several patients. It is believed."
    blank = [survey.name for survey in examined.surveys if not survey.case.patient]
    if 0 < len(blank) < len(examined.surveys):
        yield f"The table gives no patient for {list_some(blank)}. Fill it in, or their other scans may cross folds."
