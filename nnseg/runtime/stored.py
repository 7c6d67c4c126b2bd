"""Typed JSON files that carry a format version."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import write_json


class Value(BaseModel):
    """An immutable, validated part of a stored file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Stored(Value):
    """The whole of a stored file. A change that older files do not satisfy needs a new version and a migration."""

    FORMAT_VERSION: ClassVar[int] = 1
    CURE: ClassVar[str] = "Restore it from a copy, or make it again."

    def save(self, path: Path) -> None:
        write_json(path, {"format_version": self.FORMAT_VERSION, **self.model_dump(mode="json")})

    @classmethod
    def load(cls, path: Path) -> Self:
        content = read_json(path, cure=cls.CURE)
        version = content.pop("format_version", None) if isinstance(content, dict) else None
        if not isinstance(version, int):
            raise NnsegError(f"{path}: it has no format_version, so nnseg did not write it. {cls.CURE}")
        if version > cls.FORMAT_VERSION:
            raise NnsegError(f"{path}: a newer nnseg wrote it, in format {version}. Upgrade nnseg.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise NnsegError(f"{path}: {describe_invalid(error)}. {cls.CURE}") from None


def read_json(path: Path, *, cure: str) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise NnsegError(f"{path}: {error.strerror}. {cure}") from None
    except (ValueError, RecursionError) as error:
        raise NnsegError(f"{path}: it is not valid JSON ({error}). {cure}") from None


def describe_invalid(error: ValidationError) -> str:
    return list_some((f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()), most=4)
