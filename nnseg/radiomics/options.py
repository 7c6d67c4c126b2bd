"""The settings that people use, as options, and their merging with a PyRadiomics parameter file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from nnseg.runtime.errors import NnsegError

if TYPE_CHECKING:
    from nnseg.radiomics.parameters import Parameters

_MOST_BYTES: Final = 1 << 20


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureOptions:
    """What to extract. With the defaults, it is PyRadiomics' 107 features at its own defaults.

    Parameters
    ----------
    params
        A PyRadiomics parameter file (YAML or JSON). The other options overrule it.
    label
        Measure this label only. The default is every label, each on its own.
    bin_width
        The width of a grey level, in the image's units. The default is 25, which suits CT.
    bin_count
        Divide each region's range into this many grey levels instead.
    resample_mm
        Resample to this spacing: one number, or three for column, row and slice, where 0 keeps an axis.
    normalize
        Give each whole image a mean of 0 and a standard deviation of 1 first.
    normalize_scale
        Normalise to this standard deviation instead, such as 100.
    resegment
        Keep only the voxels whose intensity lies between these two values.
    force_2d
        Count texture within slices only.
    wavelet
        Add the features of the eight Coiflet 1 wavelet images.
    log_sigma_mm
        Add the features of a Laplacian-of-Gaussian image for each of these widths.
    """

    params: str | Path | None = None
    label: int | None = None
    bin_width: float | None = None
    bin_count: int | None = None
    resample_mm: tuple[float, ...] = ()
    normalize: bool = False
    normalize_scale: float | None = None
    resegment: tuple[float, float] | None = None
    force_2d: bool = False
    wavelet: bool = False
    log_sigma_mm: tuple[float, ...] = ()

    def parameters(self) -> "Parameters":
        if self.bin_width is not None and self.bin_count is not None:
            raise NnsegError("--bin-width and --bin-count exclude each other. Give one of them.")
        if len(self.resample_mm) not in (0, 1, 3):
            raise NnsegError("--resample-mm takes one number, or three: column, row and slice.")
        content = _checked(_read(Path(self.params)) if self.params else {}, self.params).as_file()
        if self.bin_width is not None or self.bin_count is not None:
            for settings in (content["setting"], *content["imageType"].values()):
                settings.update(binWidth=None, binCount=None)
        content["setting"] |= {key: value for key, value in self._settings().items() if value is not None}
        if self.log_sigma_mm:
            content["imageType"].setdefault("LoG", {})["sigma"] = self.log_sigma_mm
        if self.wavelet:
            content["imageType"].setdefault("Wavelet", {})
        return _checked(content, "The radiomics options")

    def _settings(self) -> dict[str, object]:
        return {
            "label": self.label,
            "binWidth": self.bin_width,
            "binCount": self.bin_count,
            "resampledPixelSpacing": (tuple(self.resample_mm) * 3)[:3] or None,
            "normalize": self.normalize or self.normalize_scale is not None or None,
            "normalizeScale": self.normalize_scale,
            "resegmentRange": self.resegment,
            "resegmentMode": "absolute" if self.resegment else None,
            "force2D": self.force_2d or None,
        }


DEFAULT_FEATURES: Final = FeatureOptions()


def _read(path: Path) -> Any:
    from ruamel.yaml import YAML, YAMLError

    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise NnsegError(f"{path}: there is no parameter file of at most 1 MB here. Check the path.")
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())  # "safe" builds plain values and runs nothing.
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).split("To suppress")[0].split())
        raise NnsegError(f"{path}: it is not plain YAML or JSON ({cause}). Correct it.") from None
    if content is None:
        raise NnsegError(f"{path}: it is empty. Copy it again, or leave out --params for the default settings.")
    if isinstance(content, dict) and content.pop("voxelSetting", None):
        raise NnsegError(f"{path}: voxelSetting asks for feature maps, but nnseg measures whole regions. Remove it.")
    return content


def _checked(content: Any, source: object) -> "Parameters":
    from pydantic import ValidationError

    from nnseg.radiomics.parameters import Parameters
    from nnseg.runtime.stored import describe_invalid

    try:
        return Parameters.model_validate(content)
    except ValidationError as error:
        cause = describe_invalid(error).removeprefix(": ").replace("Value error, ", "")
        cause = cause.replace("Extra inputs are not permitted", "PyRadiomics has no such key here")
        raise NnsegError(f"{source}: {cause}. Correct it; PyRadiomics' manual lists the keys and values.") from None
