"""From a model and scans to masks, calls, lesions and a page to look through, or to classes."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from nnseg.datasets.case import Found
from nnseg.datasets.class_folders import HEAT_MAPS
from nnseg.datasets.classes import open_pictures
from nnseg.datasets.inputs import open_scans
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.inference.batch.folder import OutputFolder, Receipt
from nnseg.inference.batch.running import Batch, Done, MaskFormat, Settings
from nnseg.inference.batch.tables import LESION_COLUMNS, RESULT_COLUMNS, lesion_rows, result_rows
from nnseg.inference.card import Fold, is_classifier
from nnseg.inference.classes.loading import open_classifier
from nnseg.inference.classes.running import Classifying
from nnseg.inference.loading import locate_model, open_model
from nnseg.inference.model import Model
from nnseg.inference.stored_model import StoredModel
from nnseg.networks.compute import Precision, choose_compute
from nnseg.networks.team import Team, joined_team
from nnseg.plans.plan import DataPlan
from nnseg.postprocessing.steps import Steps
from nnseg.reports.prediction import write_prediction_page
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder, require_inputs_spared
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.tables import Row, write_csv
from nnseg.workflows.classifying import classify_into
from nnseg.workflows.options import refuse_options
from nnseg.workflows.predicted import Predicted

logger = logging.getLogger(__name__)


def predict(
    model: str | Path,
    inputs: str | Path,
    output: str | Path,
    *,
    scans: Found | None = None,
    mirror: bool | None = None,
    raw: bool = False,
    folds: Sequence[Fold] | None = None,
    format: MaskFormat = "nifti",
    probabilities: bool = False,
    overlays: bool = False,
    heat_maps: bool = False,
    check_intensities: bool = True,
    checkpoint: str | None = None,
    trust_trainer: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Predicted:
    """Segment or classify each scan of `inputs`, a file, a folder tree or a case table, into the folder `output`.

    `model` is a project, one model's folder, or an nnU-Net results folder or zip. A mask is kept only where its
    input, the model, the settings and the written files all have the hashes of an earlier run. `scans` are the
    cases of `inputs` to take, where the caller has already opened and chosen them.
    """
    inputs, folder = Path(inputs), OutputFolder(Path(output))
    compute = choose_compute(device, precision)
    _require_own_folder(inputs, folder)
    located = locate_model(Path(model), folds, checkpoint)
    if is_classifier(located.path):
        unused = {"--format": format != "nifti", "--overlays": overlays, "--checkpoint": checkpoint}
        unused |= {"--trust-trainer": trust_trainer, "--no-check-intensities": not check_intensities}
        refuse_options(f"{located.path}: it is a classifier", unused)
        classifier = open_classifier(located.path, folds=located.folds)
        job = Classifying(
            stored=classifier,
            compute=compute,
            mirror_axes=classifier.card.averaged_axes(mirror),
            temperature=1 if raw else classifier.card.temperature,
            heat_folder=folder.path / HEAT_MAPS if heat_maps else None,
        )
        pictures = scans or open_pictures(inputs, options, skipped=[folder.path])
        return classify_into(folder, job, inputs, pictures, on_progress)
    refuse_options(f"{located.path}: it is a model that segments", {"--heat-maps": heat_maps})
    stored = open_model(located.path, folds=located.folds, checkpoint=located.checkpoint, trust_trainer=trust_trainer)
    found = _find_scans(inputs, scans, folder, options, stored.card.data)
    loaded = Model.of(stored, compute)
    settings = Settings(
        mirror=loaded.mirrors(mirror),
        steps=Steps() if raw else stored.card.postprocessing,
        format=format,
        probabilities=probabilities,
        overlays=overlays,
        check_intensities=check_intensities,
    )
    batch = Batch(
        model=loaded,
        settings=settings,
        folder=folder,
        settings_hash=hash_text(stored.content_hash(), repr(settings), repr(options), precision, version("nnseg")),
        batch_hash=hash_text(str(inputs.resolve())),
    )
    facts = [*_describe(stored, batch, raw), *found.notes]
    del stored  # The networks hold their own copy of the weights.
    with joined_team() as team, ExitStack() as held:
        if team.leads:
            held.enter_context(exclusive_folder(folder.path))
            for fact in facts:
                logger.info("%s", fact)
        return _run(batch, found, team, facts, on_progress)


def _require_own_folder(inputs: Path, folder: OutputFolder) -> None:
    if folder.path.is_file() or folder.path.name.lower().endswith((".nii", ".nii.gz", ".png")):
        raise NnsegError(f"{folder.path}: the output is a folder, with a mask for each case. Give one with -o.")
    if inputs.resolve() == folder.path.resolve():
        raise NnsegError(f"{inputs}: the masks would lie among the scans. Choose another output with -o.")


def _find_scans(inputs: Path, scans: Found | None, folder: OutputFolder, options: ReadOptions, data: DataPlan) -> Found:
    # Where one picture holds all the channels, frame_0000 and frame_0001 are two cases.
    channels = not (data.pictures and (data.pictures.is_colour or len(data.channels) == 1))
    found = scans or open_scans(inputs, options, channels=channels, pictures=bool(data.pictures), skipped=[folder.path])
    outputs = [*folder.summaries, *folder.files({*_names(found), *folder.receipted_cases()})]
    require_inputs_spared(outputs, [inputs, *(path for case in found.cases for path in case.files)])
    return found


def _names(found: Found) -> list[str]:
    return [*(case.name for case in found.cases), *(failure.case for failure in found.failures)]


def _describe(stored: StoredModel, batch: Batch, raw: bool) -> list[str]:
    card, axes = stored.card, len(stored.card.mirror_axes) * batch.settings.mirror
    mirroring = f"mirrored along {axes} {'axis' if axes == 1 else 'axes'}" if axes else "not mirrored"
    steps = card.data.units.say("; ".join(card.postprocessing.describe())) or "none"
    facts = [
        f"Model: {stored.source} ({card.network}, {card.configuration_name}, fold {list_some(stored.folds)}), "
        f"{mirroring}, on {batch.model.compute}.",
        f"Post-processing{', skipped on request' if raw else ''}: {steps}.",
    ]
    if partner := stored.partner:
        facts.append(f"Its probabilities are averaged with {partner.card.network}, {partner.card.configuration_name}.")
    if not batch.settings.steps.min_volume_mm3:
        facts.append(card.data.units.say("With no volume cut, any labelled voxel makes a case positive."))
    if card.data.pictures:
        facts.append("Pictures must have the magnification of those that the model was trained on.")
    elif card.data.orientation == "stored":
        facts.append("This model takes each scan's axes as they are stored, so they must run as in its training scans.")
    return facts


def _run(batch: Batch, found: Found, team: Team, facts: Sequence[str], on_progress: OnProgress) -> Predicted:
    folder, names = batch.folder, [case.name for case in found.cases]
    if len(set(team.gather(hash_text(batch.settings_hash, *names)))) > 1:
        raise NnsegError("The processes of this batch see different scans or models. Give all the same folders.")
    earlier = team.by_leader(lambda: _start(batch, found))
    own = batch.run(team.share_of(found.cases), earlier, on_progress if team.leads else ignore_progress)
    outcomes = [outcome for share in team.gather(own) for outcome in share]
    done = [outcome for outcome in outcomes if isinstance(outcome, Done)]
    failures = (*found.failures, *(outcome for outcome in outcomes if isinstance(outcome, Failure)))
    others = {name: earlier[name] for name in earlier.keys() - set(names)}
    receipts = others | {each.case: each.receipt for each in done}
    rows = result_rows(receipts, failures, found.cases, batch.model.card.data.units)
    team.by_leader(lambda: _write_summaries(batch, receipts, rows, facts))
    return Predicted(
        masks={each.case: folder.file(each.case, batch.mask_kind) for each in done},
        cases=tuple(rows),
        reused=sum(not each.is_new for each in done),
        failures=failures,
        table=folder.results,
        page=folder.page,
        leads=team.leads,
    )


def _start(batch: Batch, found: Found) -> dict[str, Receipt]:
    names, failed = {case.name for case in found.cases}, [failure.case for failure in found.failures]
    return batch.folder.start(names, failed=failed, settings_hash=batch.settings_hash, batch_hash=batch.batch_hash)


def _write_summaries(batch: Batch, receipts: Mapping[str, Receipt], rows: Sequence[Row], facts: Sequence[str]) -> None:
    folder, names = batch.folder, {label.value: label.name for label in batch.model.card.data.labels}
    units = batch.model.card.data.units
    write_csv(folder.lesions, lesion_rows(receipts, names, units), units.columns(LESION_COLUMNS))
    write_csv(folder.results, rows, units.columns([*RESULT_COLUMNS, *(f"volume_{label}_mm3" for label in names)]))
    write_prediction_page(
        folder.page, rows, facts=facts, names=names, units=units, preview=lambda case: folder.file(case, "preview")
    )
