"""A trained model, loaded once, that segments files or images in memory."""

import logging
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nnseg.datasets.finding import find_images
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.inference.blending import blend
from nnseg.inference.card import Fold, ModelCard
from nnseg.inference.cascade import Guided, prepare_guide
from nnseg.inference.checking import check_intensities, require_dimensions, spacing_notes
from nnseg.inference.ensemble import Ensemble
from nnseg.inference.loading import open_model
from nnseg.inference.stored_model import StoredModel
from nnseg.inference.strips import needs_strips, placed_by_rows, predicting_by_rows, rows_first
from nnseg.inference.tiling import Tiling, stream_logits
from nnseg.networks.compute import Compute, Precision, choose_compute
from nnseg.preprocessing.pipeline import Placement, Prepared, prepare
from nnseg.preprocessing.restoring import restore
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import require_memory

logger = logging.getLogger(__name__)

_BATCH_VOXELS: Final = {"cpu": 2**18, "mps": 2**21, "cuda": 2**22}
# At the finest stage: the skip, the upsampled map, their join, and a convolution's output.
_LIVE_FEATURE_MAPS: Final = 5
# On a GPU nnU-Net runs these in float16, which is as fast as bfloat16 and has three more bits to settle near ties.
_NNUNETS: Final = ("unet", "resenc")


class Model:
    """`networks` are the folds whose logits are averaged. They are put on the device, and in evaluation mode."""

    def __init__(
        self,
        card: ModelCard,
        networks: Sequence[nn.Module],
        compute: Compute,
        first_stage: "Model | None" = None,
        partner: "Model | None" = None,
    ) -> None:
        self.card, self.compute, self.first_stage, self.partner = card, compute, first_stage, partner
        guided = (Guided(network, card.data) if first_stage else network for network in networks)
        self.networks = tuple(compute.place(network).eval() for network in guided)
        self._patch = card.configuration.patch_3d
        self._batch_size = max(1, _BATCH_VOXELS[compute.device.type] // math.prod(self._patch))
        self._one_scan = threading.Lock()

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        folds: Sequence[Fold] | None = None,
        checkpoint: str | None = None,
        trust_trainer: bool = False,
        device: str = "auto",
        precision: Precision = "auto",
    ) -> Self:
        """Load a project's best model, one model's folder, or an nnU-Net results folder or zip. It runs no code."""
        compute = choose_compute(device, precision)
        stored = open_model(Path(path), folds=folds, checkpoint=checkpoint, trust_trainer=trust_trainer)
        return cls.of(stored, compute)

    @classmethod
    def of(cls, stored: StoredModel, compute: Compute) -> Self:
        parts = [cls.of(part, compute) if part else None for part in (stored.first_stage, stored.partner)]
        if compute.device.type == "cuda" and compute.dtype == torch.bfloat16 and stored.card.network in _NNUNETS:
            compute = replace(compute, dtype=torch.float16)
        return cls(stored.card, stored.build_networks(), compute, *parts)

    def predict(
        self,
        image: Image | str | Path,
        *,
        mirror: bool | None = None,
        raw: bool = False,
        check: bool = True,
        options: ReadOptions = DEFAULT_READING,
    ) -> Mask:
        """Return the mask on the scan's own grid. `raw` skips post-processing; `check` is of its intensities."""
        mirror = self.mirrors(mirror)
        prepared = self.prepare(image, mirror=mirror, check=check, options=options)
        mask = self.segment(prepared, mirror=mirror)
        return mask if raw else self.card.postprocessing.apply(mask)

    def predict_probabilities(
        self,
        image: Image | str | Path,
        *,
        mirror: bool | None = None,
        check: bool = True,
        options: ReadOptions = DEFAULT_READING,
    ) -> Image:
        """Return a channel for the background and one for each label, or else one for each region."""
        mirror = self.mirrors(mirror)
        prepared = self.prepare(image, mirror=mirror, check=check, options=options)
        shape = (self.card.data.output_count, *prepared.placement.grid.shape)
        require_memory(4 * math.prod(shape), f"the probabilities of {prepared.source}")
        probabilities = np.zeros(shape, np.float32)
        self.segment(prepared, mirror=mirror, probabilities=probabilities)
        return Image(probabilities, prepared.placement.grid, prepared.notes)

    def mirrors(self, mirror: bool | None) -> bool:
        """Return whether to mirror, along the axes that training mirrored: as asked, or as the model says."""
        can = any(model.card.mirror_axes for model in (self, self.first_stage, self.partner) if model)
        if mirror and not can:
            logger.warning("Not mirroring: the model was trained without it, so mirror images would spoil its masks.")
        return can and (self.card.mirrors_by_default if mirror is None else mirror)

    def prepare(
        self,
        image: Image | str | Path,
        *,
        what: object = "the image",
        mirror: bool = True,
        check: bool = True,
        options: ReadOptions = DEFAULT_READING,
    ) -> Prepared:
        """Check a scan against the model, and make the network's input. This can run beside `segment`."""
        if not isinstance(image, Image):
            what, image = image, _read_one(Path(image), options)
        require_dimensions(image, self.card, what)
        prepared = prepare(image, self.card.data, self.card.configuration, what)
        notes = spacing_notes(image, self.card) + (check_intensities(image, self.card, what) if check else [])
        if first := self.first_stage:
            mask = first.segment(first.prepare(image, what=what, check=False), mirror=mirror)
            guide = prepare_guide(mask, prepared, self.card.data)
            prepared = replace(prepared, voxels=np.concatenate([prepared.voxels, guide], dtype=np.float32))
        partner = self.partner.prepare(image, what=what, mirror=mirror, check=False) if self.partner else None
        return replace(prepared, notes=(*prepared.notes, *notes), partner=partner)

    def segment(
        self,
        prepared: Prepared,
        *,
        mirror: bool,
        probabilities: NDArray[np.float32] | None = None,
        on_share: Callable[[float], None] = lambda share: None,
    ) -> Mask:
        """Return the mask before post-processing, and fill `probabilities`: (output, *grid) zeros."""
        data, mirror_axes = self.card.data, self.card.mirror_axes if mirror else ()
        with self._one_scan:
            for batch_size, device in self._ever_smaller_pieces():
                planes, placement = self._stream(prepared, mirror, batch_size, device, on_share)
                if self.partner and prepared.partner:
                    others = self.partner._stream(prepared.partner, mirror, batch_size, device, lambda share: None)
                    planes, placement = blend([(planes, placement), others], data.has_regions)
                try:
                    labels = restore(planes, placement, data, probabilities)
                except RuntimeError as error:
                    if not _is_out_of_memory(error):
                        raise
                    logger.info("%s: memory ran out, so it is done again in smaller pieces.", prepared.source)
                else:
                    names = {label.value: label.name for label in data.labels}
                    palette = data.pictures.palette if data.pictures else None
                    return Mask(labels, prepared.placement.grid, names, prepared.notes, palette)
        cure = "Use a larger machine" if self.compute.device.type == "cpu" else "Free the device, or pass --device cpu"
        size_gb = self._tile_bytes(mirror_axes) / 1e9
        raise NnsegError(
            f"{prepared.source}: one tile needs about {size_gb:.1f} GB of memory, and does not fit. {cure}."
        )

    def _stream(
        self, prepared: Prepared, mirror: bool, most: int, device: torch.device, on_share: Callable[[float], None]
    ) -> tuple[Iterator[Tensor], Placement]:
        """Return the planes of logits, and where they lie."""
        mirror_axes = self.card.mirror_axes if mirror else ()
        is_2d, batch_size = len(self.card.configuration.patch_size) == 2, min(most, self._batch_size)
        predict: Callable[[Tensor], Tensor] = Ensemble(self.networks, self.compute, is_2d, mirror_axes, batch_size)
        voxels, patch, placement = torch.from_numpy(prepared.voxels), self._patch, prepared.placement
        if needs_strips(placement):
            voxels, patch = voxels.transpose(1, 2), rows_first(patch)
            placement, predict = placed_by_rows(placement), predicting_by_rows(predict)
        tiling = Tiling(tuple(voxels.shape[1:]), patch)
        require_memory(self._host_bytes(prepared, tiling, mirror_axes), prepared.source)
        planes = stream_logits(voxels, tiling, predict, batch_size=batch_size, device=device, on_share=on_share)
        return _finite(planes, prepared.source), placement

    def _ever_smaller_pieces(self) -> Iterator[tuple[int, torch.device]]:
        """Yield the largest batch sizes, each with the device that holds the sums of the tiles."""
        batch_size, device = max(model._batch_size for model in (self, self.partner) if model), self.compute.device
        while batch_size > 1:
            yield batch_size, device
            batch_size = max(1, batch_size // 4)
        yield 1, device
        if device.type != "cpu":
            yield 1, torch.device("cpu")

    def _tile_bytes(self, mirror_axes: tuple[int, ...]) -> int:
        size, outputs = self.compute.dtype.itemsize, self.card.data.output_count
        features = _LIVE_FEATURE_MAPS * self.card.configuration.architecture.features[0]
        mean = 4 * outputs if mirror_axes or len(self.networks) > 1 else 0
        return math.prod(self._patch) * (size * (features + outputs) + mean)

    def _host_bytes(self, prepared: Prepared, tiling: Tiling, mirror_axes: tuple[int, ...]) -> int:
        mask_bytes = math.prod(prepared.placement.grid.shape)
        if self.compute.device.type != "cpu":
            return mask_bytes
        return mask_bytes + tiling.sum_bytes(self.card.data.output_count) + self._tile_bytes(mirror_axes)


def _read_one(path: Path, options: ReadOptions) -> Image:
    found = find_images(path, options)
    if found.failures:
        raise NnsegError(found.failures[0].message)
    if len(found.cases) != 1:
        names = list_some(case.name for case in found.cases)
        raise NnsegError(f"{path}: it holds several scans ({names}). Give one, or use `nnseg predict`.")
    return found.cases[0].read_image()


def _finite(planes: Iterable[Tensor], what: object) -> Iterator[Tensor]:
    for plane in planes:
        if not plane.sum().isfinite():
            raise NnsegError(
                f"{what}: the network gave NaN or infinite values. Check the scan's values and the model's weights, "
                "or try --precision fp32."
            )
        yield plane


def _is_out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA's allocator raises a type of its own.
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
