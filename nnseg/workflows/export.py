"""From a model to a results folder for nnU-Net."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nnseg.inference.card import Fold
from nnseg.inference.loading import open_model
from nnseg.inference.nnunet.exporting import trainer_name, write_results
from nnseg.inference.nnunet.importing import STEPS_NAME
from nnseg.runtime.errors import Failure, NnsegError

logger = logging.getLogger(__name__)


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
    differences = write_results(stored, output)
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
