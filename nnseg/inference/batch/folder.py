"""The output folder of a batch, and the receipts that prove which of its files are current.

Nothing in it is overwritten or deleted: a file that is not proven current moves to `superseded/`.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Final, Literal

from nnseg.evaluation.lesions import Lesion
from nnseg.imaging.grouping import grouped
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import set_aside
from nnseg.runtime.hashing import hash_files
from nnseg.runtime.stored import Stored

logger = logging.getLogger(__name__)

Kind = Literal["nifti", "png", "dicom", "probabilities", "overlay", "preview"]

_RECEIPTS: Final = ".receipts"
_SUPERSEDED: Final = "superseded"
_PLACES: Final[dict[Kind, str]] = {
    "nifti": "{}.nii.gz",
    "png": "{}.png",
    "dicom": "{}.dcm",
    "probabilities": "probabilities/{}.nii.gz",
    "overlay": "overlays/{}.jpg",
    "preview": _RECEIPTS + "/{}.jpg",
}


class Receipt(Stored):
    """What was found in one case, and the hashes of all that decided it and all that was written."""

    DURABLE: ClassVar[bool] = False

    settings_hash: str
    batch_hash: str  # Of the path that the batch was given.
    input_hash: str
    outputs: dict[Kind, str]
    message: str
    score_mm3: float
    volumes_mm3: dict[int, float]
    lesion_count: int | None
    lesions: tuple[Lesion, ...]


@dataclass(frozen=True, slots=True)
class OutputFolder:
    path: Path

    @property
    def results(self) -> Path:
        return self.path / "results.csv"

    @property
    def lesions(self) -> Path:
        return self.path / "lesions.csv"

    @property
    def page(self) -> Path:
        return self.path / "report.html"

    @property
    def summaries(self) -> tuple[Path, ...]:
        return self.results, self.lesions, self.page

    @property
    def subfolders(self) -> tuple[Path, ...]:
        return tuple(self.path / name for name in (_RECEIPTS, "probabilities", "overlays"))

    def file(self, case: str, kind: Kind) -> Path:
        return self.path / _PLACES[kind].format(case)

    def files(self, cases: Iterable[str]) -> list[Path]:
        return [self.file(case, kind) for case in cases for kind in _PLACES]

    def receipted_cases(self) -> list[str]:
        """A case's preview is written first, so it stands for the receipt where a run was killed between the two."""
        return sorted({path.stem for path in (self.path / _RECEIPTS).glob("[!.]*")})

    def save_receipt(self, case: str, receipt: Receipt) -> None:
        receipt.save(self._receipt_path(case))

    def proven(self, case: str, settings_hash: str) -> Receipt | None:
        """Return the case's receipt if it was made with these settings, and its files are still the ones written."""
        try:
            receipt = Receipt.load(self._receipt_path(case))
            is_current = receipt.settings_hash == settings_hash and all(
                hash_files([self.file(case, kind)]) == written for kind, written in receipt.outputs.items()
            )
        except (NnsegError, OSError):
            return None
        return receipt if is_current else None

    def start(
        self, cases: Collection[str], *, failed: Collection[str] = (), settings_hash: str, batch_hash: str
    ) -> dict[str, Receipt]:
        """Clear what will not be current, and return the receipts that stay: also those of other inputs."""
        is_ours = (self.path / _RECEIPTS).is_dir()
        for summary in self.summaries if is_ours else ():
            summary.unlink(missing_ok=True)  # Each is made again from the receipts.
        moved, kept = self._set_aside(self.summaries), {}
        (self.path / _RECEIPTS).mkdir(exist_ok=True)
        self._require_apart(cases)
        for case in {*cases, *failed, *self.receipted_cases()}:
            receipt = None if case in failed else self.proven(case, settings_hash)
            if receipt and (case in cases or receipt.batch_hash != batch_hash):
                kept[case] = receipt
            else:
                moved += self.retire(case)
        self.tell_moved(moved)
        return kept

    def _require_apart(self, cases: Collection[str]) -> None:
        """On the usual disks of macOS and Windows, the mask of `A` would replace that of `a`."""
        alike = [names for names in grouped(cases, str.casefold).values() if len(names) > 1]
        if alike and (self.path / _RECEIPTS.upper()).exists():
            raise NnsegError(
                f"{self.path}: this disk takes the cases {list_some(sorted(alike[0]))} as one. Rename one."
            )

    def retire(self, case: str) -> list[Path]:
        """Take away a case's outputs, and return those that were worth keeping in `superseded/`."""
        moved = self._set_aside(self.file(case, kind) for kind in _PLACES if kind != "preview")
        self._receipt_path(case).unlink(missing_ok=True)  # Last, or a kill would leave masks that nothing lists.
        self.file(case, "preview").unlink(missing_ok=True)
        return moved

    def tell_moved(self, moved: Collection[Path]) -> None:
        if moved:
            names = list_some(sorted(path.relative_to(self.path).as_posix() for path in moved), most=3)
            logger.warning(
                "Moved to %s, as this model and input did not make them: %s.", self.path / _SUPERSEDED, names
            )

    def _set_aside(self, paths: Iterable[Path]) -> list[Path]:
        moved = [path for path in paths if path.is_file()]
        for path in moved:
            # The added number keeps every tool from reading it as a mask.
            set_aside(path, self.path / _SUPERSEDED / path.relative_to(self.path))
        return moved

    def _receipt_path(self, case: str) -> Path:
        return self.path / _RECEIPTS / f"{case}.json"
