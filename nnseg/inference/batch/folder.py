"""The output folder of a batch, and the receipts that prove which of its files are current.

Nothing in it is overwritten or deleted: a file that is not proven current moves to `superseded/`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Final, Literal

from nnseg.evaluation.lesions import Lesion
from nnseg.imaging.grouping import grouped
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.hashing import hash_files
from nnseg.runtime.outputs import supersede
from nnseg.runtime.stored import Stored

Kind = Literal["nifti", "png", "dicom", "probabilities", "overlay", "preview"]

_RECEIPTS: Final = ".receipts"
_NOT_CURRENT: Final = "this model and input did not make them"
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
        for summary in self.summaries if (self.path / _RECEIPTS).is_dir() else ():
            summary.unlink(missing_ok=True)  # Each is made again from the receipts.
        supersede(self.path, self.summaries, because=_NOT_CURRENT)
        (self.path / _RECEIPTS).mkdir(exist_ok=True)
        self._require_apart(cases)
        known = {*cases, *failed, *self.receipted_cases()}
        kept = {
            case: receipt
            for case in known.difference(failed)
            if (receipt := self.proven(case, settings_hash)) and (case in cases or receipt.batch_hash != batch_hash)
        }
        self.retire(known - kept.keys())
        return kept

    def retire(self, cases: Collection[str]) -> None:
        """The receipts go last, or a kill would leave masks that nothing lists."""
        outputs = (self.file(case, kind) for case in cases for kind in _PLACES if kind != "preview")
        supersede(self.path, outputs, because=_NOT_CURRENT)
        for case in cases:
            self._receipt_path(case).unlink(missing_ok=True)
            self.file(case, "preview").unlink(missing_ok=True)

    def _require_apart(self, cases: Collection[str]) -> None:
        """On the usual disks of macOS and Windows, the mask of `A` would replace that of `a`."""
        alike = [sorted(names) for names in grouped(cases, str.casefold).values() if len(names) > 1]
        if alike and (self.path / _RECEIPTS.upper()).exists():
            raise NnsegError(f"{self.path}: this disk takes the cases {list_some(alike[0])} as one. Rename one.")

    def _receipt_path(self, case: str) -> Path:
        return self.path / _RECEIPTS / f"{case}.json"
