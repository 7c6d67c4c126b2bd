"""The errors that users are meant to read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


class NnsegError(Exception):
    """A problem that the user can cure. Its message names the file, the cause and the cure."""


class WriteError(OSError):
    """An output could not be written. The next case would fare no better, so it stops the whole run."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A case that could not be done, in a batch that went on without it."""

    case: str
    message: str


def printable(text: str) -> str:
    """Spell out what would steer a terminal, break an SVG file or fail to encode. Line breaks and tabs stay.

    >>> print(printable("a\\x1b[2J, Z\\udcfcrich, 南"))
    a\\x1b[2J, Z\\udcfcrich, 南
    """
    unprintable = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(unprintable, lambda found: ascii(found[0])[1:-1], text)


def list_some(items: Iterable[object], most: int = 8) -> str:
    """Join `items` for a message, counting those that would make it too long.

    >>> list_some(range(5), most=3)
    '0, 1, 2 and 2 more'
    """
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
