"""The first stage's masks that a cascade's second stage trains on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np

from nnseg.imaging.sources import VolumeFile
from nnseg.inference.card import CARD_NAME, FIRST_STAGE_NAME, Fold, ModelCard, weights_path
from nnseg.inference.cascade import prepare_guide
from nnseg.inference.loading import open_model
from nnseg.inference.model import Model
from nnseg.plans.plan import Configuration
from nnseg.preprocessing.pipeline import prepare
from nnseg.runtime.files import atomic_path
from nnseg.runtime.hashing import hash_files, hash_text
from nnseg.runtime.parallel import run_cases
from nnseg.tasks.segmentation.cache import CachedCase
from nnseg.tasks.segmentation.records import ModelFolder
from nnseg.tasks.segmentation.session import SegmentationSession

CASCADE: Final = "3d_cascade_fullres"
FIRST_STAGE: Final = "3d_lowres"


@dataclass(frozen=True, slots=True)
class FirstStage:
    folder: ModelFolder

    def identity(self) -> str:
        """Folds of one cascade need first stages that share one card."""
        card = ModelCard.load(self.folder.path / CARD_NAME)
        return hash_text(card.configuration.model_dump_json(exclude={"batch_size"}), repr(card.mirror_axes))[:16]

    def guided(
        self,
        session: SegmentationSession,
        fold: Fold,
        cases: Sequence[CachedCase],
        configuration: Configuration,
        place: Path,
    ) -> Mapping[str, CachedCase]:
        """Give each case its out-of-fold mask where there is one, and else the mask of the first stage's `fold`."""
        model = Model.of(open_model(self.folder.path, folds=[fold]), session.compute)
        data, place = model.card.data, place / hash_files([weights_path(self.folder.path, fold)])[:16]

        def guide(cached: CachedCase) -> CachedCase:
            path, earlier = place / f"{cached.stem.name}.npy", self.folder.mask_path(cached.name)
            if not path.exists():
                image = session.cases[cached.name].case.read_image()
                is_known = earlier.exists()
                mask = (
                    VolumeFile(earlier).read_mask(image.grid)
                    if is_known
                    else model.predict(image, raw=True, check=False)
                )
                with atomic_path(path) as partial:
                    np.save(partial, prepare_guide(mask, prepare(image, data, configuration, cached.name), data))
            return replace(cached, guide=path)

        guided, failures = run_cases(guide, cases, stage="First stage", on_progress=session.on_progress)
        session.failures.extend(failures)
        return {case.name: case for case in guided}

    def copy_into(self, cascade: ModelFolder, fold: Fold) -> None:
        self.folder.copy_fold(fold, cascade.path / FIRST_STAGE_NAME)
