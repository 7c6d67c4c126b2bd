"""Sharing a batch among the processes that `torchrun` starts. They must all see the same folders."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Final, TypeVar

from torch import distributed

from nnseg.runtime.errors import NnsegError

Item = TypeVar("Item")

_LONGEST_WAIT: Final = timedelta(days=7)  # One share may take far longer than another. A dead process is seen at once.


@dataclass(frozen=True, slots=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share_of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def gather(self, own: Item) -> list[Item]:
        """Wait for every process, and return what each brought."""
        if self.size == 1:
            return [own]
        gathered: list[Any] = [None] * self.size
        try:
            distributed.all_gather_object(gathered, own)
        except RuntimeError:
            raise NnsegError("Another process of this batch stopped. Run it again: finished cases are kept.") from None
        return gathered

    def by_leader(self, work: Callable[[], Item]) -> Item:
        """Do `work` in the first process only, and return its result in all."""
        results: list[Any] = self.gather(work() if self.leads else None)
        return results[0]


@contextmanager
def joined_team() -> Iterator[Team]:
    """Yield this process' place. A script that has set up its own process group shares out the work itself."""
    if not distributed.is_available() or not distributed.is_torchelastic_launched() or distributed.is_initialized():
        yield Team()
        return
    distributed.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
