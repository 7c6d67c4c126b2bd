"""Compiling a network into CUDA graphs, in runs that are long enough to gain, and only if a trial shows the gain."""

import itertools
import logging
import statistics
import time
from collections.abc import Callable
from typing import Any, Final

import torch
from torch import Tensor, nn

logger = logging.getLogger(__name__)

_TRIAL_STEPS: Final = 30
_LEAST_SECONDS_LEFT: Final = 600  # Compiling takes about a minute, and saves a share of the rest.


def as_graphs(network: nn.Module) -> Any:
    return torch.compile(network, mode="reduce-overhead", dynamic=False)


class Contest:
    """Times some steps of `network`, then as many of `compile_network(network)`, and goes on with the faster."""

    def __init__(self, network: nn.Module, compile_network: Callable[[nn.Module], Any] | None) -> None:
        self.running = self._plain = network
        self._compile = compile_network
        self._marks: list[tuple[float, float]] = []
        self._plain_s = 0.0

    def run(self, passes: Callable[[nn.Module], Tensor], progress: float) -> Tensor:
        """Return `passes(network)`, which is one step's forward and backward pass."""
        if self._compile:
            self._mark(progress, self._compile)
        if self.running is not self._plain:
            try:
                torch.compiler.cudagraph_mark_step_begin()
                return passes(self.running)
            except Exception as error:  # Triton needs a C compiler, and graphs need memory of their own.
                logger.info("The network runs uncompiled, because compiled it fails here: %s", error)
                self._settle(self._plain)
        return passes(self._plain)

    def _mark(self, progress: float, compile_network: Callable[[nn.Module], Any]) -> None:
        self._marks.append((time.monotonic(), progress))
        if len(self._marks) <= _TRIAL_STEPS:
            return
        step_s, pace = (
            statistics.median(later - earlier for earlier, later in itertools.pairwise(values))
            for values in zip(*self._marks, strict=True)
        )
        del self._marks[:-1]
        if self.running is not self._plain:
            logger.info("Compiled, a step takes %.0f ms, against %.0f ms.", 1e3 * step_s, 1e3 * self._plain_s)
            self._settle(self.running if step_s < self._plain_s else self._plain)
        elif step_s * (1 - progress) >= _LEAST_SECONDS_LEFT * pace:
            self.running, self._plain_s = compile_network(self._plain), step_s
        else:
            self._settle(self._plain)

    def _settle(self, network: nn.Module) -> None:
        self.running, self._compile = network, None
        if network is self._plain:
            torch.compiler.reset()  # Frees the graphs' memory.
