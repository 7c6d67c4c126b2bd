"""A study's TOML file. Its paths are relative to the file."""

import datetime
import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nnseg.datasets.case_table import resolve_path
from nnseg.datasets.cells import DateOrder
from nnseg.datasets.cohorts import CohortRule, parse_cut_off
from nnseg.evaluation.lesions import Per
from nnseg.evaluation.settings import DEFAULT_METRICS, Metrics
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.radiomics.icc import DEFAULT_FORM, form_named
from nnseg.radiomics.options import DEFAULT_FEATURES, FeatureOptions
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.stored import Value
from nnseg.studies.protocols import PROTOCOLS, Protocol, ProtocolName

REFERENCE: Final = "reference"

_FORMAT_VERSION: Final = 1
_MOST_BYTES: Final = 1 << 20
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
    def _suits_the_hull_study(self) -> Self:
        if self.hull is None:
            return self
        given = {*self.model_fields_set, *(self.training.model_fields_set if self.training else ())}
        unused = given & {"masks", "selection", "readers", "radiomics", "metrics", "configs", "trained_folds"}
        if unused:
            raise ValueError(f"the study of the [hull] section does not use {list_some(sorted(unused))}")
        return self

    @property
    def rules(self) -> Protocol:
        rules = PROTOCOLS[self.protocol]
        return replace(rules, recipe="covhuseg") if self.hull and self.protocol == "paper" else rules

    @property
    def inputs(self) -> list[Path]:
        tables = [self.readers.table] if self.readers and self.readers.table else []
        params = [Path(self.radiomics.features.params)] if self.radiomics.features.params else []
        return [self.data.dataset, *(path for each in self.masks for path in each.path), *tables, *params]


def read_design(path: Path, *, budget: str | None = None, steps: int | None = None) -> Design:
    """Either of `budget` and `steps` replaces the length of training that the file gives."""
    content = _read_toml(path)
    if budget is not None or steps is not None:
        if not isinstance(content.get("training"), dict):
            raise NnsegError(
                f"{path}: it has no [training] section for --budget or --steps to shorten. Leave them out."
            )
        content["training"] |= {"budget": budget, "steps": steps}
    try:
        return Design.model_validate(content, context={"folder": path.parent})
    except ValidationError as error:
        raise NnsegError(f"{path}: {'; '.join(map(_explained, error.errors()[:6]))}. Correct the file.") from None
    except NnsegError as error:
        raise NnsegError(f"{path}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise NnsegError(f"{path}: there is no study file of at most 1 MB here. Add --example to write one.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise NnsegError(
            f"{path}: it is not TOML in UTF-8 ({error}). Put text in straight quotation marks, and write paths with /."
        ) from None


def _explained(error: Mapping[str, Any]) -> str:
    where = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    if error["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
        cause = error["msg"].removeprefix("Value error, ").replace("Field required", "it is missing")
        return f"{where}: {cause}" if where else cause
    known = list(_keys(Design.model_json_schema()))
    moved = [key for key in known if key.rpartition(".")[2] == error["loc"][-1]]
    likely = moved or difflib.get_close_matches(where, known, n=1)
    return f"{where} is no key of a study" + (f" (perhaps {likely[0]})" if likely else "")


def _keys(schema: Mapping[str, Any], part: str | None = None, prefix: str = "") -> Iterator[str]:
    for name, described in (schema["$defs"][part] if part else schema).get("properties", {}).items():
        yield prefix + name
        for inner in set(re.findall(r"#/\$defs/(\w+)", str(described))):
            yield from _keys(schema, inner, f"{prefix}{name}.")
