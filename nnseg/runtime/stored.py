"""Typed JSON files that carry a format version."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import write_json
from nnseg.runtime.limits import MAX_JSON_BYTES


class Value(BaseModel):
    """An immutable, validated part of a stored file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Stored(Value):
    """The whole of a stored file. A change that older files do not satisfy needs a new version and a migration."""

    FORMAT_VERSION: ClassVar[int] = 1
    CURE: ClassVar[str] = "Restore it from a copy, or make it again."
    DURABLE: ClassVar[bool] = True  # False where a file that a power cut has emptied is simply made again.

    def save(self, path: Path) -> None:
        content = {"format_version": self.FORMAT_VERSION, **self.model_dump(mode="json")}
        write_json(path, content, durable=self.DURABLE)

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
        if (size := path.stat().st_size) > MAX_JSON_BYTES:
            raise NnsegError(f"{path}: {size:,} bytes is past a JSON file's limit of {MAX_JSON_BYTES:,}. {cure}")
        return parse_json(path.read_bytes(), path, cure=cure)
    except OSError as error:
        raise NnsegError(f"{path}: {error.strerror}. {cure}") from None


def parse_json(content: bytes, what: object, *, cure: str) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise NnsegError(f"{what}: it is not text in UTF-8. Save it in that encoding. {cure}") from None
    except (ValueError, RecursionError) as error:
        raise NnsegError(f"{what}: it is not valid JSON ({error}). {cure}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Python would keep the last of two entries with one name, and so drop a label or a setting unnoticed."""
    entries: dict[str, object] = {}
    for name, value in pairs:
        if entries.setdefault(name, value) is not value and entries[name] != value:
            raise ValueError(f'"{name}" stands twice, with different values')
    return entries


def describe_invalid(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ") for item in error.errors())
    return list_some(faults, most=4)
