"""The errors that users are meant to read."""

from collections.abc import Iterable
from dataclasses import dataclass


class NnsegError(Exception):
    """A problem that the user can cure. Its message names the file, the cause and the cure."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A case that could not be done, in a batch that went on without it."""

    case: str
    message: str


def list_some(items: Iterable[object], most: int = 8) -> str:
    """Join `items` for a message, counting those that would make it too long.

    >>> list_some(range(5), most=3)
    '0, 1, 2 and 2 more'
    """
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
