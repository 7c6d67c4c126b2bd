"""What lies where in a study's output folder, and what a new run does with it."""

import logging
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import set_aside
from nnseg.runtime.outputs import Outputs

logger = logging.getLogger(__name__)

_KEPT: Final = ("project", "predictions", "splits")  # Slow to make, and reused as far as hashes prove them current.
_REMADE: Final = ("steps", "processed", "scores", "comparisons", "radiomics", "noisy")
# The page's tables and figures. Any others in their folders are the user's, and stay.
_SHOWN: Final = (
    *("summary", "case_flow", "cohorts", "validation", "validation_roc", "postprocessing", "training"),
    *("learning_curve", "detection", "detection_by_patient", "detection_subgroups", "lesion_detection", "test_roc"),
    *("confusion", "cohort[0-9]*_readers", "cohort[0-9]*_mcnemar", "cohort[0-9]*_kappa", "segmentation"),
    *("segmentation_subgroups", "paired_all_positives", "paired_found_by_both", "size_agreement", "radiomics"),
    *("radiomics-*", "failures", "dice_normal", "dice_noisy", "hull_increase", "splits"),
    *("flaws", "leakage", "backbones", "threshold_filter", "backbone_features", "glyphs", "classifiers", "spiders"),
    *("folds", "roc", "convergence", "activations", "class_metrics", "classes", "calibration", "temperature", "ssim"),
)
_BESIDE: Final = tuple(form.format(name) for name in _SHOWN for form in ("tables/{}.csv", "figures/{}.svg"))
_OUTPUTS: Final = Outputs("study", ("report.html", *_BESIDE, *_KEPT, *_REMADE))


@dataclass(frozen=True, slots=True)
class StudyFolder:
    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def project(self) -> Path:
        return self.path / "project"

    @property
    def noisy(self) -> Path:
        return self.path / "noisy"

    def split(self, name: str) -> Path:
        return self.path / "splits" / name

    def predictions(self, model: str) -> Path:
        return self.path / "predictions" / model

    def steps(self, model: str) -> Path:
        return self.path / "steps" / f"{model}.json"

    def processed(self, model: str) -> Path:
        return self.path / "processed" / model

    @property
    def all_scores(self) -> Path:
        return self.path / "scores"

    def scores(self, model: str) -> Path:
        return self.all_scores / model

    def comparison(self, name: str) -> Path:
        return self.path / "comparisons" / f"{name}.csv"

    def radiomics(self, name: str) -> Path:
        return self.path / "radiomics" / name

    def require_free(self, inputs: Sequence[Path]) -> None:
        _OUTPUTS.require_free(self.path, inputs)
        replaced = [(self.path / name).resolve() for name in (*_REMADE, "predictions", "splits")]
        for path in inputs:
            if any(map(path.resolve().is_relative_to, replaced)):
                raise NnsegError(f"{path}: this input would be overwritten. Choose another output with -o.")

    def clear_results(self) -> None:
        _OUTPUTS.clear(self.path)
        for name in _REMADE:
            if (self.path / name).exists():
                shutil.rmtree(self.path / name)

    def keep_predictions(self, models: Collection[str]) -> None:
        self._keep("predictions", models)

    def keep_splits(self, names: Collection[str]) -> None:
        self._keep("splits", names)

    def _keep(self, parent: str, names: Collection[str]) -> None:
        for folder in list((self.path / parent).glob("*/")):
            if folder.name not in names:
                self.set_aside(folder)

    def set_aside(self, folder: Path) -> None:
        """Move outdated work to `superseded/`: it may have taken days."""
        stem = "-".join(folder.relative_to(self.path).parts[-2:])
        place = set_aside(folder, self.path / "superseded" / stem)
        logger.warning("%s is outdated, and is moved to %s.", folder, place)
