"""The processes that torchrun starts to share a run or a batch. Without torchrun, a team of one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Final, TypeVar

import torch
from torch import distributed, nn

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
            raise NnsegError("Another process of this run stopped. Run it again: finished work is kept.") from None
        return gathered

    def by_leader(self, work: Callable[[], Item]) -> Item:
        """Do `work` in the first process only, and return its result in all."""
        results: list[Any] = self.gather(work() if self.leads else None)
        return results[0]

    def averaging(self, network: nn.Module) -> nn.Module:
        """Return `network` such that each backward pass leaves the team's mean gradient."""
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)


@contextmanager
def joined_team(gradients_on: torch.device | None = None) -> Iterator[Team]:
    """Yield this process' place. A script that has set up its own process group shares out the work itself."""
    if not distributed.is_available() or not distributed.is_torchelastic_launched() or distributed.is_initialized():
        yield Team()
        return
    on_cuda = gradients_on is not None and gradients_on.type == "cuda"
    if on_cuda:
        torch.cuda.set_device(gradients_on)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
