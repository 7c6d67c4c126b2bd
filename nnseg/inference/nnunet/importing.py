"""Reading a results folder, or the zip that nnU-Net exports. A zip is read in place, and never unpacked to disk."""

import logging
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError
from torch import Tensor

from nnseg.inference.card import Fold, ModelCard
from nnseg.inference.nnunet.pickles import Entry, read_bytes, read_checkpoint, read_largest_groups
from nnseg.inference.nnunet.settings import USER_LABELS, Json, network_name, require_usual_processing
from nnseg.inference.stored_model import StoredModel, choose_folds
from nnseg.plans.nnunet_format import configuration_from, data_plan_from, settings_of
from nnseg.plans.plan import DataPlan, Label
from nnseg.postprocessing.steps import Steps
from nnseg.runtime.archives import open_zip
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import MAX_MODEL_ZIP_BYTES
from nnseg.runtime.stored import describe_invalid, parse_json

logger = logging.getLogger(__name__)

FINAL_CHECKPOINT: Final = "checkpoint_final.pth"
STEPS_NAME: Final = "postprocessing.pkl"

_SEARCH_DEPTH: Final = 3  # A zip's own top folder, then nnU-Net's DatasetNNN_Name/TRAINER__PLANS__CONFIGURATION.


def open_results(
    path: Path, *, folds: Sequence[Fold] | None, checkpoint: str | None, trust_trainer: bool
) -> StoredModel:
    try:
        archive_path = next((each for each in (path, *path.parents) if each.is_file()), None)
        if archive_path is None:
            return _read(_results_folder(path), folds, checkpoint, trust_trainer)
        with open_zip(archive_path, archive_path, most_bytes=MAX_MODEL_ZIP_BYTES) as archive:
            inside = zipfile.Path(archive).joinpath(*path.relative_to(archive_path).parts)
            return _read(_results_folder(inside), folds, checkpoint, trust_trainer)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise NnsegError(f"{path}: it is neither a model's folder nor a whole zip ({error}). Copy it again.") from None
    except ValidationError as error:
        raise NnsegError(f"{path}: {describe_invalid(error)}. Use the files that nnU-Net v2 wrote.") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise NnsegError(f"{path}: it lacks the form of nnU-Net v2's results ({error!r}). Copy it again.") from None


def _results_folder(root: Entry) -> Entry:
    level = [root]
    for _ in range(_SEARCH_DEPTH + 1):
        found = [folder for folder in level if (folder / "plans.json").is_file()]
        if len(found) == 1:
            return found[0]
        if found:
            names = sorted(str(folder).rstrip("/") for folder in found)
            raise NnsegError(f"{root}: it holds several models. Name one: {list_some(names)}.")
        if any((folder / "plans.pkl").is_file() for folder in level):
            raise NnsegError(f"{root}: it is a model of nnU-Net v1, and nnseg reads only v2. Train it again in either.")
        level = [child for folder in level for child in _subfolders(folder)]
    raise NnsegError(
        f"{root}: it is no model: it has neither nnseg's model.json nor nnU-Net's plans.json. "
        "Give a trained project, a model's folder, or a results folder. The model comes before the scans."
    )


def _subfolders(folder: Entry) -> list[Entry]:
    children: list[Entry] = list(folder.iterdir()) if folder.is_dir() else []
    return [child for child in children if child.is_dir() and not child.name.startswith((".", "__MACOSX"))]


def _read(folder: Entry, wanted: Sequence[Fold] | None, checkpoint: str | None, trust_trainer: bool) -> StoredModel:
    what, name = str(folder).rstrip("/"), _checkpoint_name(checkpoint)
    folds = choose_folds(_folds_with(folder, name, wanted), wanted, what)
    checkpoints = {fold: read_checkpoint(folder / f"fold_{fold}" / name) for fold in folds}
    origins = {_origin(each) for each in checkpoints.values()}
    if len(origins) > 1:
        raise NnsegError(f"{what}: its folds differ in trainer, configuration or mirroring. Choose one with --fold.")
    trainer, configuration, mirror_axes = origins.pop()
    plans, dataset = _read_json(folder / "plans.json"), _read_json(folder / "dataset.json")
    settings = settings_of(plans, configuration, what=what)
    require_usual_processing(plans, settings, what)
    network = network_name(settings, trainer, trust_trainer=trust_trainer, what=what)
    # The label `ignore` marks what training left out, and has no output.
    labels = {label: value for label, value in dataset["labels"].items() if label != "ignore"}
    data = data_plan_from(plans, dataset | {"labels": labels}, configuration, what=what)
    numbers = {int(theirs): ours for theirs, ours in dataset.get(USER_LABELS, {}).items()}
    groups = tuple(tuple(numbers.get(label, label) for label in group) for group in _largest_groups(folder, folds))
    card = ModelCard(
        data=_renumbered(data, numbers),
        configuration_name=configuration,
        configuration=configuration_from(plans, configuration, what=what),
        network=network,
        mirror_axes=mirror_axes,
        postprocessing=Steps(keep_largest=groups or False),
    )
    return StoredModel(what, card, {fold: _weights(each, network, what) for fold, each in checkpoints.items()})


def _checkpoint_name(checkpoint: str | None) -> str:
    if checkpoint is None:
        return FINAL_CHECKPOINT
    return checkpoint if checkpoint.endswith(".pth") else f"checkpoint_{checkpoint}.pth"


def _folds_with(folder: Entry, name: str, wanted: Sequence[Fold] | None) -> list[str]:
    folds = [child for child in _subfolders(folder) if child.name.startswith("fold_")]
    present = [fold.name for fold in folds if (fold / name).is_file()]
    others = sorted({file.name for fold in folds for file in fold.iterdir() if file.name.endswith(".pth")})
    if others and not present:
        raise NnsegError(f"{folder}: no fold has {name}. Finish the training, or pass --checkpoint {others[0]}.")
    if present and not wanted and len(present) < len(folds):
        logger.warning(
            "Leaving out %s: no %s.", list_some(fold.name for fold in folds if fold.name not in present), name
        )
    return present


def _origin(checkpoint: Json) -> tuple[str, str, tuple[int, ...]]:
    mirror_axes = tuple(checkpoint.get("inference_allowed_mirroring_axes") or ())
    return checkpoint["trainer_name"], checkpoint["init_args"]["configuration"], mirror_axes


def _read_json(entry: Entry) -> dict[str, Any]:
    return parse_json(read_bytes(entry), entry, cure="Copy it again.")


def _weights(checkpoint: Json, network: str, what: str) -> dict[str, Tensor]:
    weights = dict(checkpoint["network_weights"])
    if not all(isinstance(key, str) and isinstance(value, Tensor) for key, value in weights.items()):
        raise TypeError("network_weights are not named tensors")
    if any(tensor.nbytes > tensor.untyped_storage().nbytes() for tensor in weights.values()):
        raise ValueError("a tensor claims more values than are stored")
    if network.startswith("umamba") and any(key.startswith("decoder.transpconvs.") for key in weights):
        raise NnsegError(
            f"{what}: it is a U-Mamba from before 27 March 2024, when that trainer built another network. "
            "Train it again, or predict with the U-Mamba code of that time."
        )
    return weights


def _largest_groups(folder: Entry, folds: Sequence[Fold]) -> tuple[tuple[int, ...], ...]:
    """Take the steps beside the plans, else those chosen on these folds, else those chosen on the most folds."""
    crossval = [child for child in _subfolders(folder) if child.name.startswith("crossval_results_folds_")]
    ours = "crossval_results_folds_" + "_".join(map(str, folds))
    crossval.sort(key=lambda child: (child.name != ours, -len(child.name), child.name))
    files = [place / STEPS_NAME for place in (folder, *crossval)]
    return next((read_largest_groups(file) for file in files if file.is_file()), ())


def _renumbered(data: DataPlan, numbers: dict[int, int]) -> DataPlan:
    labels = tuple(
        Label(
            value=numbers.get(label.value, label.value),
            name=label.name,
            region=tuple(numbers.get(value, value) for value in label.region),
        )
        for label in data.labels
    )
    return data.model_copy(update={"labels": labels})
