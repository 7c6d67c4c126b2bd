"""Three stages that overlap: threads read ahead, the caller's thread runs the network, and threads write behind."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.evaluation.lesions import case_score_mm3
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import known_ending, write_image, write_mask
from nnseg.inference.batch.folder import Kind, OutputFolder, Receipt
from nnseg.inference.batch.measuring import measure
from nnseg.inference.checking import require_modality
from nnseg.inference.model import Model
from nnseg.postprocessing.steps import Steps
from nnseg.preprocessing.pipeline import Prepared
from nnseg.reports.overlays import overlay
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.files import write_bytes
from nnseg.runtime.hashing import hash_files
from nnseg.runtime.parallel import attempt, core_count, map_ahead
from nnseg.runtime.progress import OnProgress, Progress

MaskFormat = Literal["nifti", "seg", "rtstruct"]

_STAGE: Final = "Predicting"


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The user's choices that decide what is written for a case."""

    mirror: bool
    steps: Steps
    format: MaskFormat
    probabilities: bool
    overlays: bool
    check_intensities: bool


@dataclass(frozen=True, slots=True, eq=False)
class _Read:
    case: Case
    input_hash: str
    image: Image
    prepared: Prepared


@dataclass(frozen=True, slots=True, eq=False)
class _Segmented:
    case: Case
    input_hash: str
    image: Image
    mask: Mask
    probabilities: NDArray | None


@dataclass(frozen=True, slots=True)
class Done:
    case: str
    receipt: Receipt
    is_new: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    model: Model
    settings: Settings
    folder: OutputFolder
    settings_hash: str
    batch_hash: str

    @property
    def mask_kind(self) -> Kind:
        return "png" if self.model.card.data.pictures else "nifti" if self.settings.format == "nifti" else "dicom"

    def run(
        self, cases: Sequence[Case], earlier: Mapping[str, Receipt], on_progress: OnProgress
    ) -> list[Done | Failure]:
        # Each thread holds whole scans, and a network on the CPU wants the cores for itself.
        workers = 1 if self.model.compute.device.type == "cpu" else min(max(1, core_count() // 3), 6)

        def read(case: Case) -> _Read | Done | Failure:
            return attempt(case.name, lambda: self._read(case, earlier.get(case.name)))

        def write(item: _Segmented | Done | Failure) -> Done | Failure:
            return attempt(item.case.name, lambda: self._write(item)) if isinstance(item, _Segmented) else item

        segmented = self._segment_all(map_ahead(read, cases, workers=workers), len(cases), on_progress)
        outcomes = list(map_ahead(write, segmented, workers=workers))
        on_progress(Progress(_STAGE, len(cases), len(cases)))
        return outcomes

    def _read(self, case: Case, earlier: Receipt | None) -> _Read | Done:
        if earlier:
            if all(path.is_file() for path in case.image_files) and hash_files(case.image_files) == earlier.input_hash:
                return Done(case.name, earlier, is_new=False)
            self.folder.retire([case.name])
        source = case.channels[0]
        if self.settings.format != "nifti" and known_ending(source.path):
            raise NnsegError(
                f"{source.path}: a SEG or an RTSTRUCT refers to a DICOM series, and this is none. "
                "Give the series, or leave out --format."
            )
        if self.settings.check_intensities:
            require_modality(case.channels, self.model.card)
        input_hash, image = hash_files(case.image_files), case.read_image()
        prepared = self.model.prepare(
            image, what=source.path, mirror=self.settings.mirror, check=self.settings.check_intensities
        )
        return _Read(case, input_hash, image, prepared)

    def _segment_all(
        self, items: Iterator[_Read | Done | Failure], count: int, on_progress: OnProgress
    ) -> Iterator[_Segmented | Done | Failure]:
        for position, item in enumerate(items):
            if isinstance(item, _Read):
                progress = Progress(_STAGE, position, count, item.case.name)
                yield attempt(item.case.name, partial(self._segment, item, progress, on_progress))
            else:
                yield item

    def _segment(self, read: _Read, progress: Progress, on_progress: OnProgress) -> _Segmented:
        on_progress(progress)
        probabilities = self._scratch_probabilities(read) if self.settings.probabilities else None
        mask = self.model.segment(
            read.prepared,
            mirror=self.settings.mirror,
            probabilities=probabilities,
            on_share=lambda share: on_progress(replace(progress, done=progress.done + share)),
        )
        return _Segmented(read.case, read.input_hash, read.image, mask, probabilities)

    def _scratch_probabilities(self, read: _Read) -> NDArray:
        """They can be far larger than memory, and arrive in another order than the file's."""
        shape = (self.model.card.data.output_count, *read.image.grid.shape)
        size, free = 4 * math.prod(shape), shutil.disk_usage(self.folder.path).free
        if 2 * size > free:
            raise NnsegError(
                f"{read.prepared.source}: its probabilities need up to {2 * size / 1e9:.1f} GB of disk, and "
                f"{free / 1e9:.1f} GB is free. Free some, or leave out --probabilities."
            )
        with tempfile.TemporaryFile(dir=self.folder.path) as file:
            return np.memmap(file, np.float32, "w+", shape=shape)

    def _write(self, item: _Segmented) -> Done:
        name, steps = item.case.name, self.settings.steps
        mask = steps.apply(item.mask)
        measures = measure(mask)
        try:
            written = self._write_files(item, mask)
        except BaseException:
            for path in self.folder.files([name]):
                path.unlink(missing_ok=True)
            raise
        receipt = Receipt(
            settings_hash=self.settings_hash,
            batch_hash=self.batch_hash,
            input_hash=item.input_hash,
            outputs={kind: hash_files([self.folder.file(name, kind)]) for kind in written},
            message=" ".join(mask.notes + measures.notes),
            score_mm3=case_score_mm3(item.mask, steps.per),
            volumes_mm3=measures.volumes_mm3,
            lesion_count=measures.lesion_count,
            lesions=measures.lesions,
        )
        self.folder.save_receipt(name, receipt)
        return Done(name, receipt, is_new=True)

    def _write_files(self, item: _Segmented, mask: Mask) -> list[Kind]:
        place = partial(self.folder.file, item.case.name)
        written: list[Kind] = ["preview", "overlay"] if self.settings.overlays else ["preview"]
        picture = overlay(item.image, mask, caption=item.case.name)
        for kind in written:
            write_bytes(place(kind), picture.content)
        if item.probabilities is not None:
            write_image(Image(item.probabilities, mask.grid), place("probabilities"))
            written.append("probabilities")
        if self.mask_kind != "dicom":
            write_mask(mask, place(self.mask_kind))
            return [*written, self.mask_kind]
        from nnseg.imaging.dicom.writing import write_rtstruct, write_seg  # highdicom is slow to import.

        (write_seg if self.settings.format == "seg" else write_rtstruct)(mask, item.case.channels[0], place("dicom"))
        return [*written, "dicom"]
