"""Handing a region to an installed PyRadiomics, for what nnseg's engine lacks. It gets checked values, never a file."""

import logging
import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Final

import numpy as np

from nnseg.imaging.grid import Box
from nnseg.radiomics.families import Values, split_column
from nnseg.radiomics.parameters import Parameters
from nnseg.radiomics.regions import Region
from nnseg.radiomics.scans import Scan
from nnseg.runtime.errors import NnsegError, list_some

_POINTWISE: Final = ("square", "squareroot", "logarithm", "exponential")
_NEEDS: Final = {"LBP3D": "trimesh"}


def require_pyradiomics(parameters: Parameters, source: object) -> str:
    """Return PyRadiomics' version, if it is installed and can do all that is asked."""
    asked = f"{source}: it asks for {list_some(parameters.beyond_engine())}, which only PyRadiomics has."
    try:
        import radiomics.featureextractor
    except ImportError:
        raise NnsegError(
            f"{asked} Install that (it needs Python 3.11 and a C compiler) with `pip install numpy setuptools wheel`, "
            "then `pip install --no-build-isolation pyradiomics==3.0.1`. Or take those lines out."
        ) from None
    for image_type, package in _NEEDS.items():
        if image_type in parameters.image_type and not find_spec(package):
            raise NnsegError(f"{asked} For {image_type} it needs `pip install {package}`.")
    for family, names in parameters.feature_class.items():
        known = radiomics.getFeatureClasses()[family].getFeatureNames()
        if unknown := [name for name in names or () if name not in known]:
            raise NnsegError(f"{source}: {family} has no feature {list_some(unknown)}. Use {', '.join(known)}.")
    radiomics.setVerbosity(logging.ERROR)  # It warns for every region that a symmetric GLCM repeats a feature.
    return str(radiomics.__version__)


def run_pyradiomics(scan: Scan, region: Region, parameters: Parameters, *, undefined: Mapping[str, str]) -> Values:
    """`undefined` names the features for which PyRadiomics would put an arbitrary number, with the reasons."""
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    from nnseg.imaging.formats.itk import to_itk

    if parameters.setting.uses_spline and 2 in scan.grid.shape:
        raise NnsegError("PyRadiomics' spline gives random values on two slices. Set 'interpolator: sitkLinear'.")
    extractor = RadiomicsFeatureExtractor()
    content = parameters.as_file()
    extractor.settings |= {"minimumROIDimensions": 1, **content["setting"], "label": 1, "additionalInfo": False}
    extractor.enabledImagetypes, extractor.enabledFeatures = content["imageType"], content["featureClass"]
    image = to_itk(Scan(scan.voxels, scan.grid).read(np.s_[:])[None], scan.grid)
    mask = to_itk(region.filling(Box((0, 0, 0), scan.grid.shape)).view(np.uint8)[None], scan.grid)
    try:
        found = extractor.execute(image, mask)
    except (ValueError, RuntimeError) as error:
        raise NnsegError(f"PyRadiomics refused it ({error}). Check the mask and the parameter file.") from None
    if "shape2D" in parameters.feature_class and not any("_shape2D_" in name for name in found):
        raise NnsegError("shape2D is for a region in one slice, and this one is not. Ask for shape instead.")
    is_constant = bool(np.ptp(scan.voxels[region.box.slices][region.inside]) == 0)
    return {name: _reason(name, undefined, is_constant) or _number(value) for name, value in found.items()}


def _reason(name: str, undefined: Mapping[str, str], is_constant: bool) -> str | None:
    image_type, family, feature = split_column(name)
    return undefined.get(f"original_{family}_{feature}" if is_constant and image_type in _POINTWISE else name)


def _number(value: Any) -> float | str:
    number = float(np.real(value))  # With NumPy 2.5, PyRadiomics' axis lengths come as complex numbers.
    return number if math.isfinite(number) else "PyRadiomics gives no value"
