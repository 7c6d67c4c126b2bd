"""The two ways to run a study. A study's file may overrule the recipe and the folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final, Literal

ProtocolName = Literal["sound", "paper"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Protocol:
    name: ProtocolName
    recipe: str
    trained_folds: tuple[int, ...] | None  # None is every fold.
    tunes_only_the_filter: bool
    judged_by: Literal["p_holm", "p_value"]
    leads_with_found_cases: bool  # Whether the main Dice and HD95 leave out the cases that a model missed.


PROTOCOLS: Final[Mapping[ProtocolName, Protocol]] = {
    "sound": Protocol(
        name="sound",
        recipe="default",
        trained_folds=None,
        tunes_only_the_filter=False,
        judged_by="p_holm",
        leads_with_found_cases=False,
    ),
    "paper": Protocol(
        name="paper",
        recipe="paper",
        trained_folds=(0,),
        tunes_only_the_filter=True,
        judged_by="p_value",
        leads_with_found_cases=True,
    ),
}
