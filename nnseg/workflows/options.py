"""Options that belong to the other task."""

from collections.abc import Mapping

from nnseg.runtime.errors import NnsegError


def refuse_options(situation: str, given: Mapping[str, object]) -> None:
    """Refuse the options whose values are true, since ignoring them would mislead."""
    if names := [name for name, value in given.items() if value]:
        raise NnsegError(f"{situation}, which has no use for {' or '.join(names)}. Leave that out.")
