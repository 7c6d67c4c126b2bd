"""The weights that fine-tuning starts from: one of our models, or one of nnU-Net's."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from nnseg.inference.card import Fold
from nnseg.inference.loading import open_model
from nnseg.inference.stored_model import StoredModel
from nnseg.plans.plan import Configuration, DataPlan
from nnseg.runtime.errors import NnsegError
from nnseg.tasks.segmentation.records import FoldRecord, ModelFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class StartingModel:
    stored: StoredModel
    records: Mapping[Fold, FoldRecord | None]

    @classmethod
    def open(cls, path: Path) -> "StartingModel":
        stored = open_model(path)
        if stored.first_stage or stored.partner:
            raise NnsegError(f"{stored.source}: a cascade or an ensemble cannot be fine-tuned. Name one plain model.")
        stored.build_networks()  # Refuses weights that do not fit their own plan.
        records = ModelFolder(Path(stored.source)).finished_folds()
        if not all(records.get(fold) for fold in stored.folds):
            logger.warning("%s does not list its training cases. Validation is too high if it saw any of yours.", path)
        return cls(stored, records)

    def require_fit(self, data: DataPlan, configuration: Configuration) -> None:
        card = self.stored.card
        own, needed = (
            f"{len(each.patch_size)}D with {len(plan.channels)} channel(s)"
            for each, plan in ((card.configuration, card.data), (configuration, data))
        )
        if own != needed:
            raise NnsegError(
                f"{self.stored.source}: it is {own}, but this run is {needed}. Choose another model or --config."
            )

    def weights(self, fold: Fold, data: DataPlan) -> dict[str, Tensor]:
        """Return the weights of the same fold, or else of the first. Heads are kept only for the same labels."""
        keeps_heads = [label.covered for label in self.stored.card.data.labels] == [
            each.covered for each in data.labels
        ]
        weights = self.stored.folds[self._source_fold(fold)]
        return {key: value for key, value in weights.items() if keeps_heads or ".seg_layers." not in key}

    def seen(self, fold: Fold) -> tuple[str, ...]:
        record = self.records.get(self._source_fold(fold))
        return record.seen if record else ()

    def _source_fold(self, fold: Fold) -> Fold:
        return fold if fold in self.stored.folds else next(iter(self.stored.folds))
