"""What a study's TOML file may say. Its paths are relative to the file."""

import datetime
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nnseg.datasets.case_table import resolve_path
from nnseg.datasets.cells import DateOrder
from nnseg.datasets.cohorts import CohortRule, parse_cut_off
from nnseg.datasets.squares import LEAST_SIDE_PX, MOST_SIDE_PX
from nnseg.evaluation.lesions import Per
from nnseg.evaluation.settings import DEFAULT_METRICS, Metrics
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.radiomics.icc import DEFAULT_FORM, form_named
from nnseg.radiomics.options import DEFAULT_FEATURES, FeatureOptions
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import list_some
from nnseg.runtime.stored import Value
from nnseg.studies.protocols import PROTOCOLS, Protocol, ProtocolName

REFERENCE: Final = "reference"

_FORMAT_VERSION: Final = 1
_OF_DETECTION: Final = {"masks", "selection", "readers", "radiomics", "metrics", "configs", "trained_folds"}
_OF_SEGMENTATION: Final = {*_OF_DETECTION, "hull", "modality", "describe", "as_planned"}
# By the section that makes a file another kind of study, the sections and keys that this kind has no use for.
_UNUSED: Final = {"hull": _OF_DETECTION, "renal": {*_OF_SEGMENTATION, "brain"}, "brain": {*_OF_SEGMENTATION, "folds"}}
_FOLDER_NAME: Final = re.compile(r"\w([\w .+()-]{0,58}[\w)+])?")


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _beside_file(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    path = resolve_path(value, (info.context or {}).get("folder", Path()))
    if not value or not path.exists():
        raise ValueError(f"{path} does not exist" if value else "it is blank")
    return path


_Several = BeforeValidator(_as_list)
Texts = Annotated[tuple[str, ...], _Several, AfterValidator(lambda texts: tuple(dict.fromkeys(texts)))]
Place = Annotated[Path, BeforeValidator(_beside_file)]


class Data(Value):
    dataset: Place
    synthetic: bool = False
    modality: Texts = ()
    test_sites: Texts = ()
    test_from: datetime.date | None = None
    date_order: DateOrder | None = None
    describe: Texts | None = None  # By default age and sex, where the table has them.

    @field_validator("test_from", mode="before")
    @classmethod
    def _as_date(cls, value: Any) -> datetime.date | None:
        return parse_cut_off(value)

    @property
    def cohort_rule(self) -> CohortRule:
        return CohortRule(test_sites=self.test_sites, test_from=self.test_from)


class Training(Value):
    configs: Texts = ()
    networks: Annotated[Texts, Field(min_length=1)] = ("unet",)
    recipe: str | None = None
    folds: Annotated[StrictInt, Field(ge=2)] = 5
    trained_folds: Annotated[tuple[Annotated[StrictInt, Field(ge=0)], ...], _Several, Field(min_length=1)] | None = None
    budget: str | None = None
    steps: Annotated[StrictInt, Field(gt=0)] | None = None
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    as_planned: bool = False

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.budget is not None and parse_duration(self.budget) and self.steps:
            raise ValueError("a run has one length, so give budget or steps")
        if max(self.trained_folds or [0]) >= self.folds:
            raise ValueError(f"trained_folds count from 0 to {self.folds - 1}")
        return self

    @property
    def length(self) -> str:
        steps = f"{self.steps:,} steps for each fold" if self.steps else "the recipe's own length"
        return f"a budget of {self.budget} in all" if self.budget else steps


class Hull(Value):
    """This section makes the file the convex-hull study."""

    splits: Annotated[tuple[Literal["A", "B", "C", "D"], ...], _Several, Field(min_length=1)] = ("A", "B", "C", "D")
    noise_std: Annotated[float, Field(gt=0, le=1)] = 0.28
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.3


class Classes(Value):
    """What the two classification studies share. `weights` and `substitutes` are by the name of a backbone."""

    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # Training, validation and test.
    size_px: Annotated[StrictInt, Field(ge=LEAST_SIDE_PX, le=MOST_SIDE_PX)] = 224
    positive: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    weights: dict[str, Place] = Field(default_factory=dict)
    substitute: bool = True
    substitutes: dict[str, str] = Field(default_factory=dict)

    @field_validator("shares")
    @classmethod
    def _of_one(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(share / sum(shares) for share in shares)


class Renal(Classes):
    """This section makes the file the renal study."""

    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.8, 0.1, 0.1)
    threshold: Annotated[StrictInt, Field(ge=1, le=255)] | None = None
    fused: tuple[str, str] = ("vgg19", "densenet121")
    classifier: Literal["softmax", "naive-bayes", "decision-tree", "random-forest", "knn", "svm"] = "knn"

    @field_validator("threshold", mode="before")
    @classmethod
    def _or_found(cls, threshold: object) -> object:
        return None if threshold == "auto" else threshold


class Brain(Classes):
    """This section makes the file the brain study."""

    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.7, 0.15, 0.15)


class Masks(Value):
    """The finished, unfiltered masks of one model."""

    name: str
    path: Annotated[tuple[Place, ...], _Several, Field(min_length=1)]
    family: str | None = None

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        if not _FOLDER_NAME.fullmatch(name):
            raise ValueError("it names a folder too, so use up to 60 letters, digits, spaces and . + - ( )")
        return name


class Selection(Value):
    per: Per = "case"
    test_every_model: bool = False


class Readers(Value):
    columns: Annotated[Texts, Field(min_length=1)]
    table: Place | None = None


class Radiomics(Value):
    run: bool = True
    icc_form: Annotated[str, AfterValidator(form_named)] = DEFAULT_FORM
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.7
    features: FeatureOptions = DEFAULT_FEATURES

    @field_validator("features")
    @classmethod
    def _checked(cls, features: FeatureOptions, info: ValidationInfo) -> FeatureOptions:
        """A slip here would otherwise show only after the training."""
        if features.params:
            features = replace(features, params=str(_beside_file(str(features.params), info)))
        features.parameters()
        return features


class Design(Value):
    format_version: Annotated[int, Field(ge=1, le=_FORMAT_VERSION)] = 1
    title: str = "Study"
    notice: str = ""
    protocol: ProtocolName = "sound"
    data: Data
    training: Training | None = None
    masks: Annotated[tuple[Masks, ...], _Several] = ()
    hull: Hull | None = None
    renal: Renal | None = None
    brain: Brain | None = None
    selection: Selection = Selection()
    readers: Readers | None = None
    radiomics: Radiomics = Radiomics()
    metrics: Metrics = DEFAULT_METRICS
    reading: ReadOptions = DEFAULT_READING

    @model_validator(mode="after")
    def _has_models(self) -> Self:
        if self.training is None and not self.masks:
            raise ValueError("it has no model, so add a [training] section or a [[masks]] section")
        names = [REFERENCE, *(each.name for each in self.masks), *(self.readers.columns if self.readers else ())]
        keys = [name.casefold() for name in names]
        if repeated := {name for name in names if keys.count(name.casefold()) > 1}:
            raise ValueError(f"models and readers need names of their own, and {list_some(sorted(repeated))} is taken")
        return self

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        given = {key for part in (self, self.data, self.training) if part for key in part.model_fields_set}
        for section, keys in _UNUSED.items():
            if section in given and (unused := given & keys):
                raise ValueError(f"the study of the [{section}] section does not use {list_some(sorted(unused))}")
        return self

    @property
    def kind(self) -> Literal["detection", "hulls", "renal", "brain"]:
        """The folder of `nnseg.studies` whose `study.prepare` takes this file."""
        return "hulls" if self.hull else "renal" if self.renal else "brain" if self.brain else "detection"

    @property
    def classes(self) -> Classes:
        section = self.renal or self.brain
        assert section
        return section

    @property
    def seed(self) -> int:
        return self.training.seed if self.training else 0

    @property
    def rules(self) -> Protocol:
        rules = PROTOCOLS[self.protocol]
        return replace(rules, recipe="covhuseg") if self.hull and self.protocol == "paper" else rules

    @property
    def inputs(self) -> list[Path]:
        tables = [self.readers.table] if self.readers and self.readers.table else []
        params = [Path(self.radiomics.features.params)] if self.radiomics.features.params else []
        weights = classes.weights.values() if (classes := self.renal or self.brain) else ()
        return [self.data.dataset, *(path for each in self.masks for path in each.path), *tables, *params, *weights]
