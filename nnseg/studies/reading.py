"""Reading a study's file, and saying what is wrong with it."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError

from nnseg.runtime.errors import NnsegError
from nnseg.studies.design import Design

_MOST_BYTES: Final = 1 << 20


def read_design(path: Path, *, budget: str | None = None, steps: int | None = None) -> Design:
    """Either of `budget` and `steps` replaces the length of training that the file gives."""
    content = _read_toml(path)
    if content.keys() & {"renal", "brain"}:  # Each trains its paper's networks, unless it is told otherwise.
        content.setdefault("training", {})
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
