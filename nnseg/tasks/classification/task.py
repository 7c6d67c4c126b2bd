"""Classification as the training loop sees it, on pictures or on their frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.tasks.classification.recipes import ClassRecipe
from nnseg.tasks.classification.varying import vary
from nnseg.tasks.schedule import FORWARD_SHARE

LEAST_SCORES: Final = 10

_SCORED_BATCHES: Final = 3  # As long as one step.
_REFRESHING_BATCHES: Final = 8


@dataclass(frozen=True, slots=True, eq=False)
class Examples:
    """`inputs` are (case, channel, row, column) bytes or (case, feature) floats. The two sides count into them."""

    inputs: NDArray
    targets: NDArray[np.intp]
    names: Sequence[str]
    training: NDArray[np.intp]
    validation: NDArray[np.intp]


@dataclass(frozen=True, slots=True, eq=False)
class Drawn:
    cases: Sequence[str]
    inputs: NDArray
    targets: NDArray[np.intp]
    random: np.random.Generator
    strength: float


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassTask:
    examples: Examples
    recipe: ClassRecipe
    class_count: int
    mirror_axes: Sequence[int]
    balances: bool
    seeds: tuple[int, ...]
    compute: Compute
    team: Team

    @cached_property
    def repeats(self) -> NDArray[np.intp]:
        """How often a pass shows each picture of a class. The root is a middle way between plain and equal shares."""
        counts = np.bincount(self.examples.targets[self.examples.training], minlength=self.class_count)
        return np.rint(np.sqrt(counts.max() / np.maximum(counts, 1)) ** self.balances).astype(np.intp)

    @cached_property
    def pool(self) -> NDArray[np.intp]:
        return np.repeat(self.examples.training, self.repeats[self.examples.targets[self.examples.training]])

    def read(self, step: int) -> Drawn:
        own = max(2, -(-self.recipe.batch_size // self.team.size))  # Batch norm needs two.
        first = (step * self.team.size + self.team.rank) * own
        passes, places = np.divmod(np.arange(first, first + own), len(self.pool))
        rows = np.concatenate(
            [self._shuffled(self.pool, 0, each)[places[passes == each]] for each in np.unique(passes)]
        )
        names, strength = [self.examples.names[row] for row in rows], self.recipe.augmentation.strength(passes[0])
        return Drawn(names, self.examples.inputs[rows], self.examples.targets[rows], self._random(1, first), strength)

    def loss(self, network: nn.Module, batch: Drawn) -> Tensor:
        inputs = self._tensor(batch.inputs)
        if inputs.ndim == 4:
            inputs = vary(inputs, self.recipe, batch.random, mirror_axes=self.mirror_axes, strength=batch.strength)
        # The repeats explain this much of each logit, so the network itself learns the classes' true shares.
        logits = self._logits(network, inputs) + self._tensor(np.log(self.repeats, dtype=np.float32))
        return functional.cross_entropy(
            logits, self._tensor(batch.targets), label_smoothing=self.recipe.label_smoothing
        )

    @torch.no_grad()
    def score(self, network: nn.Module) -> dict[str, float]:
        if not len(self.examples.validation):
            return {}
        network.eval()
        accuracy, loss = self._measure(network, self.examples.validation, _SCORED_BATCHES)
        training_accuracy, _ = self._measure(network, self.examples.training, 1)
        network.train()
        return {"score": accuracy, "training_score": training_accuracy} | (
            {"validation_loss": loss} if np.isfinite(loss) else {}
        )

    def refresh_norms(self, network: nn.Module) -> None:
        """Batch norm's averages lag behind a short run's weights, and describe pictures that were changed."""
        batches = [rows for rows in self._fixed_batches(self.pool, _REFRESHING_BATCHES) if len(rows) > 1]
        with self.compute.autocast():
            update_bn(map(self._plain, batches), network)

    def _measure(self, network: nn.Module, rows: NDArray[np.intp], batch_count: int) -> tuple[float, float]:
        batches = self._fixed_batches(rows, batch_count)
        logits = torch.cat([self._logits(network, self._plain(each)) for each in batches])
        targets = self._tensor(self.examples.targets[np.concatenate(batches)])
        return (logits.argmax(dim=1) == targets).float().mean().item(), functional.cross_entropy(logits, targets).item()

    def _fixed_batches(self, rows: NDArray[np.intp], count: int) -> list[NDArray[np.intp]]:
        chosen = self._shuffled(rows, 2)[: count * self.recipe.batch_size]
        return np.array_split(chosen, -(-len(chosen) // self.recipe.batch_size))

    def _plain(self, rows: NDArray[np.intp]) -> Tensor:
        inputs = self._tensor(self.examples.inputs[rows])
        return inputs / 255 if inputs.ndim == 4 else inputs

    def _logits(self, network: nn.Module, inputs: Tensor) -> Tensor:
        if inputs.ndim == 2:
            return network(inputs)
        with self.compute.autocast():
            return network(inputs)

    def _tensor(self, values: NDArray) -> Tensor:
        return torch.from_numpy(np.asarray(values)).to(self.compute.device)

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.seeds, *purpose])

    def _shuffled(self, rows: NDArray[np.intp], *purpose: int) -> NDArray[np.intp]:
        return self._random(*purpose).permutation(rows)


def closing_steps(recipe: ClassRecipe, predicted_count: int) -> float:
    """Return how many steps take as long as what follows the last: scoring, refreshing norms, and predicting."""
    batches = _SCORED_BATCHES + 1 + _REFRESHING_BATCHES * recipe.is_adaptive + predicted_count / recipe.batch_size
    return batches * FORWARD_SHARE
