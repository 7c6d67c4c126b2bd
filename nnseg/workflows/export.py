"""From a model to a results folder for nnU-Net."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal

from nnseg.inference.card import Fold
from nnseg.inference.loading import open_model
from nnseg.inference.nnunet.exporting import PLANNER_NAME, trainer_name, write_results
from nnseg.inference.nnunet.importing import FINAL_CHECKPOINT, STEPS_NAME
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.stored import read_json

logger = logging.getLogger(__name__)

_WRITTEN: Final = {"plans.json", "dataset.json", STEPS_NAME, FINAL_CHECKPOINT, ".lock"}
_STAGING: Final = ".exporting"


@dataclass(frozen=True, slots=True, kw_only=True)
class Exported:
    folder: Path
    trainer: str
    folds: tuple[Fold, ...]
    renumbered: Mapping[int, int]  # From the user's label number to nnU-Net's, where they differ.
    failures: tuple[Failure, ...] = ()


def export(
    model: str | Path, output: str | Path, *, to: Literal["nnunet"] = "nnunet", folds: Sequence[Fold] | None = None
) -> Exported:
    """Write `model`, a project or one model's folder, into `output`, which is new, empty or an earlier export."""
    if to != "nnunet":
        raise NnsegError(f"nnseg does not export to '{to}'. Use nnunet.")
    model, output = Path(model), Path(output)
    stored = open_model(model, folds=folds)
    trainer = trainer_name(stored.card)
    _require_replaceable(output, model)
    with exclusive_folder(output):
        staging = output / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        differences = write_results(stored, staging)
        _replace_contents(output, staging)
    if differences.renumbered:
        pairs = ", ".join(f"{ours} as {theirs}" for ours, theirs in differences.renumbered.items())
        logger.warning("nnU-Net numbers labels from 1 without gaps, so it writes %s. See dataset.json.", pairs)
    if stored.card.data.pictures and max(stored.card.configuration.spacing_mm) > 1:
        logger.warning("This model sees pictures shrunk. nnU-Net shrinks without smoothing, so its masks will differ.")
    if stored.card.postprocessing.keep_largest:
        logger.info("Apply %s with nnUNetv2_apply_postprocessing.", output / STEPS_NAME)
    if dropped := differences.dropped_steps.describe():
        logger.warning("nnU-Net cannot %s. Its masks are those of `nnseg predict --raw`.", ", nor ".join(dropped))
    return Exported(folder=output, trainer=trainer, folds=tuple(stored.folds), renumbered=differences.renumbered)


def _require_replaceable(output: Path, model: Path) -> None:
    files = [path for path in output.rglob("*") if path.is_file() and not _is_leftover(path.relative_to(output))]
    if not files and not output.is_file():
        return
    plans = read_json(output / "plans.json", cure="") if (output / "plans.json").is_file() else None
    is_export = isinstance(plans, dict) and plans.get("experiment_planner_used") == PLANNER_NAME
    holds_model = model.resolve().is_relative_to(output.resolve())
    if not is_export or holds_model or any(path.name not in _WRITTEN for path in files):
        raise NnsegError(f"{output}: it holds files that the export would replace. Choose a new folder with -o.")


def _is_leftover(path: Path) -> bool:
    return path.parts[0] in (_STAGING, ".lock")


def _replace_contents(output: Path, staging: Path) -> None:
    for checkpoint in output.glob(f"fold_*/{FINAL_CHECKPOINT}"):
        shutil.rmtree(checkpoint.parent)
    (output / STEPS_NAME).unlink(missing_ok=True)
    for entry in sorted(staging.iterdir(), key=Path.is_dir):  # The weights come last, and so never meet old plans.
        entry.replace(output / entry.name)
    staging.rmdir()
