"""A model as read from disk, whichever tool trained it."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nnseg.inference.card import Fold, ModelCard
from nnseg.networks.catalogue import build_network
from nnseg.networks.weights import load_weights
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.hashing import hash_text

_RANDOM_FILLS: Final = ("normal_", "uniform_", "kaiming_normal_", "kaiming_uniform_")


@dataclass(frozen=True, slots=True, eq=False)
class StoredModel:
    source: str  # Where it lies, for messages.
    card: ModelCard
    folds: Mapping[Fold, Mapping[str, Tensor]]
    first_stage: "StoredModel | None" = None
    partner: "StoredModel | None" = None

    def build_networks(self) -> list[nn.Module]:
        return [self._build(weights, f"{self.source}, fold {fold}") for fold, weights in self.folds.items()]

    def content_hash(self) -> str:
        digest = hashlib.sha256()
        for weights in self.folds.values():
            # A checkpoint lists one tensor under several names.
            for tensor in {weights[key].data_ptr(): weights[key] for key in sorted(weights)}.values():
                digest.update(tensor.detach().float().contiguous().numpy().data)
        parts = (part.content_hash() for part in (self.first_stage, self.partner) if part)
        return hash_text(self.card.model_dump_json(), digest.hexdigest(), *parts)

    def _build(self, weights: Mapping[str, Tensor], what: str) -> nn.Module:
        card, data = self.card, self.card.data
        with _Unfilled(sum(tensor.untyped_storage().nbytes() for tensor in weights.values()), what):
            network = build_network(
                card.network, card.configuration, input_channels=card.input_channels, output_count=data.output_count
            )
        load_weights(network, weights, what)
        return network


def choose_folds(present: Collection[str], wanted: Sequence[Fold] | None, what: object) -> list[Fold]:
    """Take the `wanted` of the folders named `fold_N` or `fold_all`, or else every numbered one, or else `all`.

    >>> choose_folds(["fold_all", "fold_10", "fold_2", "logs"], None, "")
    [2, 10]
    """
    ends = [name.removeprefix("fold_") for name in present if name.startswith("fold_")]
    numbered: list[Fold] = [*sorted(int(end) for end in ends if end.isdecimal())]
    trained: list[Fold] = [*numbered, "all"] if "all" in ends else numbered
    if not trained:
        raise NnsegError(f"{what}: no fold has finished training. Run the training again, and it will resume.")
    if not wanted:
        return numbered or trained
    if missing := [fold for fold in wanted if fold not in trained]:
        raise NnsegError(f"{what}: it has no finished fold {list_some(missing)}. Choose among {list_some(trained)}.")
    if "all" in wanted and len(set(wanted)) > 1:
        raise NnsegError(f"{what}: the fold 'all' is never averaged with others. Choose it alone, or leave it out.")
    return [fold for fold in trained if fold in wanted]


class _Unfilled(TorchFunctionMode):
    """Skips the random start of weights that are about to be loaded, and stops a plan from asking for more of them."""

    def __init__(self, stored_bytes: int, what: str) -> None:
        super().__init__()
        self._values_left, self._what = stored_bytes, what

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in _RANDOM_FILLS:
            return args[0] if args else kwargs["tensor"]
        if func is torch.empty:
            self._values_left -= torch.empty(*args, **kwargs | {"device": "meta"}).numel()
            if self._values_left < 0:
                raise NnsegError(
                    f"{self._what}: its plan describes a far larger network than its weights hold. "
                    "Check that the weights and the plan come from one training run."
                )
        return func(*args, **kwargs)
