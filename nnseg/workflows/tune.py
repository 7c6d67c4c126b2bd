"""From predicted and reference masks to a file of post-processing steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnseg.datasets.case import Found
from nnseg.datasets.cohorts import TRAIN, VALIDATION, CohortRule, assign_cohorts, cohort_name
from nnseg.datasets.finding import find_masks
from nnseg.datasets.pairing import Pair, pair_masks
from nnseg.datasets.references import gather_references, restricted
from nnseg.datasets.table import is_table, read_table
from nnseg.evaluation.lesions import Per
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.postprocessing.tuning import Tuning, tune_steps
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import require_inputs_spared
from nnseg.runtime.kernels import expect_cases
from nnseg.runtime.progress import OnProgress, ignore_progress


def tune(
    predictions: str | Path,
    references: str | Path,
    output: str | Path,
    *,
    per: Per = "case",
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Tuning:
    """Choose the steps that gain, and write them to the JSON file `output`, unless every case fails.

    `predictions` are masks that are not yet processed, of cases that the model was not trained on. `references` is a
    folder of masks, a data set or a case table. Of a table with cohorts, only the validation cohort is used, or the
    training cohort where it has none.
    """
    predictions, references, output = Path(predictions), Path(references), Path(output)
    if output.suffix.lower() != ".json" or output.is_dir():
        raise NnsegError(f"{output}: the steps go into one JSON file. Give a name such as -o steps.json.")
    require_inputs_spared([output], [references, *(folder / "dataset.json" for folder in (predictions, references))])
    predicted, gathered = find_masks(predictions, options), gather_references(references, options)
    pairing = pair_masks(predicted, _tuning_cohort(gathered.found, references), ignore_label=gathered.ignore_label)
    # A table says which cases there are. Beside a folder, these may be negatives whose empty masks were never saved.
    cure = "it has a prediction but no reference. Add one, or list it as negative in a case table."
    strays = () if gathered.is_listed else tuple(Failure(name, cure) for name in pairing.unreferenced)
    expect_cases(len(pairing.pairs))
    tuning = tune_steps(pairing.pairs, per=per, on_progress=on_progress)
    notes = (*pairing.notes, *tuning.notes, *_note_patients(pairing.pairs, tuning))
    tuning = replace(tuning, notes=notes, failures=(*pairing.failures, *strays, *tuning.failures))
    if tuning.done:
        tuning.as_file().save(output)
    return tuning


def _tuning_cohort(found: Found, path: Path) -> Found:
    table = read_table(path, needed=["case"]) if is_table(path) else None
    if table is None or not table.find("cohort"):
        return found
    # From the table and not from the cases, since a row whose file is missing has a cohort too.
    cohorts = dict(zip(table.texts("case"), map(cohort_name, table.texts("cohort")), strict=True))
    used = (VALIDATION,) if VALIDATION in cohorts.values() else (TRAIN, "")
    others = Counter(cohort or "no cohort" for cohort in cohorts.values() if cohort not in used)
    left_out = list_some(f"{cohort} ({count})" for cohort, count in others.items())
    if others.total() == len(cohorts):
        raise NnsegError(
            f"{path}: it has only test cohorts, {left_out}, and those are never tuned on. "
            f"Give the cohort '{VALIDATION}' to the cases that are meant for tuning."
        )
    found = restricted(assign_cohorts(found, CohortRule()), {name for name in cohorts if cohorts[name] in used})
    note = f"Only the {used[0]} cohort is used. These cases are left out: {left_out}."
    return replace(found, notes=(*found.notes, note)) if others else found


def _note_patients(pairs: Sequence[Pair], tuning: Tuning) -> list[str]:
    patients = {pair.case.patient for pair in pairs if pair.name in tuning.negative_names}
    if tuning.steps.min_volume_mm3 is None or tuning.negatives < 2 or len(patients) > 1 or None in patients:
        return []
    return [f"All {tuning.negatives} negative cases come from one patient, so the cut may not hold for others."]
