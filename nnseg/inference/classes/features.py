"""A network's features of pictures, fast, and cached on request."""

import copy
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from torch import Tensor, nn

from nnseg.datasets.squares import Squares
from nnseg.networks.classifiers import Classifier
from nnseg.networks.compute import Compute
from nnseg.networks.folding import for_inference
from nnseg.runtime.files import write_bytes
from nnseg.runtime.progress import OnProgress, Progress, ignore_progress

_PIXELS_IN_A_BATCH: Final = {"cpu": 8 * 224**2}  # A CPU is fastest while a layer's maps stay in its cache.
_PIXELS_ON_A_GPU: Final = 64 * 224**2


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    """One row for each picture: what the head is given, and what it makes of that."""

    pooled: NDArray[np.float32]
    logits: NDArray[np.float32]


class Extractor:
    """A copy of a network, made ready for inference. It averages over the mirror images along `mirror_axes`."""

    def __init__(self, network: Classifier, compute: Compute, mirror_axes: Sequence[int] = ()) -> None:
        self.compute, self.width = compute, network.body.width
        self._body, self._head = for_inference(network.body, compute), copy.deepcopy(network.head).cpu()
        counts = range(len(mirror_axes) + 1)
        self._flips = [[2 + axis for axis in each] for n in counts for each in itertools.combinations(mirror_axes, n)]

    @torch.inference_mode()
    def pooled(self, pixels: Squares) -> NDArray[np.float32]:
        pictures = as_pictures(pixels, self.compute)
        with self.compute.autocast():
            views = [self._body(pictures.flip(axes) if axes else pictures).float() for axes in self._flips]
        return torch.stack(views).mean(dim=0).cpu().numpy()

    def logits(self, pixels: Squares) -> NDArray[np.float32]:
        return _apply(self._head, self.pooled(pixels))


def as_pictures(pixels: Squares, compute: Compute) -> Tensor:
    return torch.tensor(np.asarray(pixels), device=compute.device) / 255


def batch_size(size_px: int, compute: Compute) -> int:
    return max(1, _PIXELS_IN_A_BATCH.get(compute.device.type, _PIXELS_ON_A_GPU) // size_px**2)


def extract_features(
    network: Classifier,
    pixels: Squares,
    compute: Compute,
    *,
    rows: Sequence[int] | None = None,
    cache: Path | None = None,
    mirror_axes: Sequence[int] = (),
    on_progress: OnProgress = ignore_progress,
) -> Features:
    """Take the `rows` of `pixels`, or all. The folder `cache` keeps features by the weights and by the pixels."""
    rows = range(len(pixels)) if rows is None else rows
    keys = [hashlib.sha256(np.ascontiguousarray(pixels[row]).data).digest() for row in rows]
    path = cache and cache / f"{_identity(network.body, pixels.shape[1:], compute.dtype, *mirror_axes)}.safetensors"
    known = _read_cache(path) if path else {}
    if missing := list({key: row for key, row in zip(keys, rows, strict=True) if key not in known}.items()):
        extractor, size = Extractor(network, compute, mirror_axes), batch_size(pixels.shape[-1], compute)
        for first in range(0, len(missing), size):
            own_keys, own_rows = zip(*missing[first : first + size], strict=True)
            known |= zip(own_keys, extractor.pooled(pixels[list(own_rows)]), strict=True)
            on_progress(Progress("Extracting features", first + len(own_rows), len(missing)))
        if path:
            _write_cache(path, known)
    pooled = np.array([known[key] for key in keys], np.float32).reshape(len(keys), network.body.width)
    return Features(pooled, _apply(network.head, pooled))


@torch.inference_mode()
def _apply(head: nn.Linear, pooled: NDArray[np.float32]) -> NDArray[np.float32]:
    return head(torch.from_numpy(pooled).to(head.weight.device)).cpu().numpy()


def _identity(body: nn.Module, *settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for tensor in body.state_dict().values():
        digest.update(tensor.float().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


def _read_cache(path: Path) -> dict[bytes, NDArray[np.float32]]:
    try:
        stored = load_file(path)
        return dict(zip(map(bytes, stored["keys"]), stored["features"], strict=True))
    except (OSError, SafetensorError, KeyError):  # What is not there is worked out again.
        return {}


def _write_cache(path: Path, known: dict[bytes, NDArray[np.float32]]) -> None:
    keys = np.frombuffer(b"".join(known), np.uint8).reshape(len(known), -1)
    write_bytes(path, save({"keys": keys, "features": np.stack(list(known.values()))}))
