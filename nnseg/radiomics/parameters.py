"""What to extract, and how: the content of a PyRadiomics parameter file, under its keys and with its defaults."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic.alias_generators import to_camel

from nnseg.radiomics.families import FAMILIES
from nnseg.radiomics.levels import MAX_BINS
from nnseg.runtime.stored import Value

Interpolator = Literal[
    "sitkNearestNeighbor", "sitkLinear", "sitkBSpline", "sitkGaussian", "sitkLabelGaussian", "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc", "sitkWelchWindowedSinc", "sitkLanczosWindowedSinc", "sitkBlackmanWindowedSinc",
]  # fmt: skip
ImageType = Literal[
    "Original", "LoG", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient", "LBP2D", "LBP3D"
]
Family = Literal["shape", "shape2D", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"]
_Size = Annotated[float, Field(ge=0, le=1_000)]
_Steps = Annotated[int, Field(ge=1, le=12)]  # The texture kernels count up to 2**14 neighbours.

_EVERY_FAMILY: Final[Any] = dict.fromkeys(FAMILIES)
OWN_IMAGE_TYPES: Final = ("Original", "LoG", "Wavelet")
# PyRadiomics applies these once for a case, and passes over them in silence under an image type.
_FOR_WHOLE_CASE: Final = {
    *("label", "label_channel", "minimum_dimensions", "minimum_size", "correct_mask", "geometry_tolerance"),
    *("normalize", "normalize_scale", "remove_outliers", "resampled_pixel_spacing", "interpolator", "pad_distance"),
    *("pre_crop", "resegment_range", "resegment_mode", "resegment_shape", "additional_info"),
}


class _Keyed(Value):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, content: Any) -> Any:
        if content is not None and not isinstance(content, dict):
            return content
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in (content or {}).items() if value is not None or key not in known}


class Settings(_Keyed):
    label: PositiveInt | None = None  # Every label, where PyRadiomics takes only label 1.
    label_channel: Literal[0] = Field(default=0, alias="label_channel")
    minimum_dimensions: int | None = Field(default=None, alias="minimumROIDimensions", ge=1, le=3)
    minimum_size: PositiveInt | None = Field(default=None, alias="minimumROISize")
    correct_mask: bool = False
    geometry_tolerance: PositiveFloat | None = None
    additional_info: bool = False

    normalize: bool = False
    normalize_scale: PositiveFloat = 1
    remove_outliers: PositiveFloat | None = None
    resampled_pixel_spacing: tuple[_Size, _Size, _Size] | None = None  # Column, row, slice. 0 keeps an axis as it is.
    interpolator: Interpolator | Annotated[int, Field(ge=1, le=10)] = "sitkBSpline"
    pad_distance: int = Field(default=5, ge=0, le=100_000)
    pre_crop: bool = False
    resegment_range: Annotated[tuple[float, ...], Field(min_length=1, max_length=2)] | None = None
    resegment_mode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegment_shape: bool = False

    bin_width: PositiveFloat = 25
    bin_count: int | None = Field(default=None, ge=1, le=MAX_BINS)
    force_2d: bool = Field(default=False, alias="force2D")
    force_2d_dimension: int = Field(default=0, alias="force2Ddimension", ge=0, le=2)
    distances: Annotated[tuple[_Steps, ...], Field(min_length=1)] = (1,)
    voxel_array_shift: int = 0
    gldm_a: int = Field(default=0, alias="gldm_a", ge=0, le=MAX_BINS)
    symmetrical_glcm: bool = Field(default=True, alias="symmetricalGLCM")
    weighting_norm: Literal["manhattan", "euclidean", "infinity", "no_weighting"] | None = None

    sigma: tuple[PositiveFloat, ...] = ()
    wavelet: str = "coif1"
    level: _Steps = 1
    start_level: int = Field(default=0, alias="start_level", ge=0, le=12)
    gradient_use_spacing: bool = True
    lbp_2d_radius: PositiveFloat = Field(default=1, alias="lbp2DRadius")
    lbp_2d_samples: PositiveInt = Field(default=8, alias="lbp2DSamples")
    lbp_2d_method: Literal["default", "ror", "uniform", "var"] = Field(default="uniform", alias="lbp2DMethod")
    lbp_3d_levels: PositiveInt = Field(default=2, alias="lbp3DLevels")
    lbp_3d_radius: PositiveFloat = Field(default=1, alias="lbp3DIcosphereRadius")
    lbp_3d_subdivision: int = Field(default=1, alias="lbp3DIcosphereSubdivision", ge=0)

    @field_validator("wavelet")
    @classmethod
    def _known_wavelet(cls, name: str) -> str:
        import pywt

        if name not in pywt.wavelist(kind="discrete"):
            raise ValueError("name a discrete wavelet of PyWavelets, such as coif1, haar or db2")
        return name

    @property
    def flat_axis(self) -> int | None:
        return self.force_2d_dimension if self.force_2d else None

    @property
    def uses_spline(self) -> bool:
        return self.resampled_pixel_spacing is not None and self.interpolator in ("sitkBSpline", 3)

    @property
    def has_default_bins(self) -> bool:
        return not self.model_fields_set & {"bin_width", "bin_count"}


class Parameters(_Keyed):
    setting: Settings = Field(default_factory=Settings)
    image_type: dict[ImageType, Settings] = Field(default={"Original": Settings()}, min_length=1)
    feature_class: dict[Family, tuple[str, ...] | None] = Field(default=_EVERY_FAMILY, min_length=1)

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        for image_type, own in self.image_type.items():
            if misplaced := own.model_fields_set & _FOR_WHOLE_CASE:
                keys = ", ".join(own.model_dump(include=misplaced))
                raise ValueError(f"{keys} cannot differ between image types: move it from {image_type} to 'setting'")
        if "LoG" in self.image_type and not self.settings_of("LoG").sigma:
            raise ValueError("LoG needs a list of widths in mm, as in 'LoG: {sigma: [1.0, 3.0]}'")
        if "shape2D" in self.feature_class and not self.setting.force_2d:
            raise ValueError("shape2D needs 'force2D: true' under 'setting'")
        return self

    def settings_of(self, image_type: ImageType) -> Settings:
        own = self.image_type[image_type]
        changes = {name: getattr(own, name) for name in own.model_fields_set}
        return self.setting.model_copy(update=changes) if changes else self.setting

    def features(self) -> dict[str, tuple[str, ...]]:
        """Return the features asked for that nnseg's engine has. A family with no list stands for all of its own."""
        return {
            family: tuple(name for name in names if name in FAMILIES[family]) if names else FAMILIES[family]
            for family, names in self.feature_class.items()
            if family in FAMILIES
        }

    def beyond_engine(self) -> list[str]:
        """Return what only PyRadiomics can do, of all that is asked for."""
        settings = [self.settings_of(image_type) for image_type in self.image_type]
        return [
            *(f"the image type {name}" for name in self.image_type if name not in OWN_IMAGE_TYPES),
            *(f"the family {family}" for family in self.feature_class if family not in FAMILIES),
            *(
                f"the feature {family} {name}"
                for family, names in self.feature_class.items()
                for name in names or ()
                if family in FAMILIES and name not in FAMILIES[family]
            ),
            *["weightingNorm"] * any(each.weighting_norm for each in settings),
            *["an asymmetric GLCM"] * any(not each.symmetrical_glcm for each in settings),
        ]

    def as_file(self) -> dict[str, Any]:
        """Return a parameter file's content, with which PyRadiomics does the same."""
        content = self.model_dump(mode="json", exclude_unset=True)
        types = {name: own.model_dump(mode="json", exclude_unset=True) for name, own in self.image_type.items()}
        families = {family: list(names or ()) for family, names in self.feature_class.items()}
        return {"setting": content.get("setting", {}), "imageType": types, "featureClass": families}

    def in_effect(self) -> dict[str, object]:
        """Return every setting that bears on the result, defaults included."""
        unused = {
            "label_channel",
            "additional_info",
            "gradient_use_spacing",
            "sigma",
            "wavelet",
            "level",
            "start_level",
        }
        unused |= {name for name in Settings.model_fields if name.startswith("lbp")}
        unused -= self.setting.model_fields_set
        used = self.setting.model_dump(exclude=unused | ({"bin_width"} if self.setting.bin_count else set()))
        for image_type, own in self.image_type.items():
            shown = own.model_fields_set | ({"wavelet", "level", "start_level"} if image_type == "Wavelet" else set())
            values = self.settings_of(image_type).model_dump(include=shown)
            used |= {f"{image_type}: {key}": value for key, value in values.items()}
        families = {f"features: {family}": names or "all" for family, names in self.feature_class.items()}
        return {"imageType": tuple(self.image_type), **used, "label": self.setting.label or "all", **families}
