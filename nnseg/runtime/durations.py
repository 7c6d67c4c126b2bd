"""Durations as people write them."""

import re
from typing import Final

from nnseg.runtime.errors import NnsegError

_UNIT_S: Final = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_PART: Final = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+)\s*([a-z]+)\s*")


def parse_duration(text: str) -> float:
    """Return seconds. A bare number is refused, as it could be seconds, minutes or epochs.

    >>> parse_duration("90s"), parse_duration("1h30m"), parse_duration("2.5 min")
    (90.0, 5400.0, 150.0)
    """
    parts = _PART.findall(text.lower())
    is_whole = not _PART.sub("", text.lower()) and all(unit in _UNIT_S for _, unit in parts)
    seconds = sum(float(number) * _UNIT_S[unit] for number, unit in parts) if is_whole else 0
    if seconds <= 0:
        raise NnsegError(f"'{text}' is not a length of time. Write it with a unit, such as 90s, 10m or 1h30m.")
    return seconds


def spell_duration(seconds: float) -> str:
    """
    >>> spell_duration(42.4), spell_duration(174), spell_duration(9000)
    ('42 s', '2.9 min', '2.5 h')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6_000 else f"{seconds / 3_600:.1f} h"
