"""The images that features are taken from: the original, its Laplacians of Gaussians, and its wavelet bands.

Each is made only as far around the region as its filter reaches, which gives the values of filtering the whole scan.
"""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box
from nnseg.radiomics.parameters import Settings
from nnseg.radiomics.scans import Scan

# The image type's name in the columns, with its voxels within the box or the reason why there are none.
Filtered = Iterator[tuple[str, NDArray | str]]

_GAUSSIAN_REACH: Final = 20  # In sigmas. ITK's recursive kernel falls as exp(-1.37 x), to 1e-12 here.


def _original(scan: Scan, box: Box, settings: Settings) -> Filtered:
    yield "original", scan.read(box.slices)


def _laplacians(scan: Scan, box: Box, settings: Settings) -> Filtered:
    import SimpleITK as sitk

    from nnseg.imaging.formats.itk import to_itk

    for sigma_mm in settings.sigma:
        name = f"log-sigma-{sigma_mm}-mm-3D".replace(".", "-")
        sigmas = [sigma_mm / step_mm for step_mm in scan.grid.spacing_mm]
        if any(size < max(4, sigma + 1) for size, sigma in zip(scan.grid.shape, sigmas, strict=True)):
            yield name, "the image is too thin for this filter"
            continue
        around = box.grown([4 + math.ceil(_GAUSSIAN_REACH * sigma) for sigma in sigmas], within=scan.grid.shape)
        image = to_itk(scan.read(around.slices)[None], scan.grid)
        filtered = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, sigma_mm, normalizeAcrossScale=True))
        yield name, filtered[box.relative_to(around).slices]


def _wavelets(scan: Scan, box: Box, settings: Settings) -> Filtered:
    """Yield the stationary transform's bands. Their letters go column, row, slice: L for low pass and H for high."""
    import pywt

    axes = [axis for axis in (2, 1, 0) if axis != settings.flat_axis]
    reach = pywt.Wavelet(settings.wavelet).dec_len // 2 * (settings.start_level + settings.level)
    windows = [
        _periodic_window(start, stop, size, reach if axis in axes else 0)
        for axis, (start, stop, size) in enumerate(zip(box.start, box.stop, scan.grid.shape, strict=True))
    ]
    smooth = scan.read(np.ix_(*(indices for indices, _ in windows)))
    inner = tuple(part for _, part in windows)
    for level in range(1 - settings.start_level, settings.level + 1):
        bands = pywt.swtn(smooth, settings.wavelet, level=1, axes=axes)[0]
        smooth = bands["a" * len(axes)]
        if level < settings.level:
            del bands["a" * len(axes)]
        for letters in sorted(bands, key=lambda each: ("d" not in each, each)) if level > 0 else ():
            name = f"wavelet{level if level > 1 else ''}-{letters.replace('a', 'L').replace('d', 'H')}"
            yield name, bands[letters][inner]


def _periodic_window(start: int, stop: int, size: int, reach: int) -> tuple[NDArray, slice]:
    """Return an even number of indices that cover `start` to `stop` and `reach` beyond, and where that range lies.

    The transform wraps around the image, whose first plane is repeated after its last if their number is odd.
    """
    period = size + size % 2
    length = stop - start + 2 * reach + (stop - start) % 2
    if length >= period:
        return np.arange(period) % size, slice(start, stop)
    return (start - reach + np.arange(length)) % period % size, slice(reach, reach + stop - start)


FILTERS: Final = {"Original": _original, "LoG": _laplacians, "Wavelet": _wavelets}
