import copy
import time

import pytest
import torch
from torch import nn

from nnseg.networks.catalogue import build_network
from nnseg.trainers.compiling import Contest, as_graphs
from tests.inference.makers import small_card


def play(monkeypatch, *, steps, compiled_s):
    """Return which network took each of 100 steps. A plain step takes 1 s, and None is a compiled one that fails."""
    clock, used = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def passes(network):
        clock[0] += 1 if network == "plain" else compiled_s + 60 * ("compiled" not in used)
        used.append(network)

    contest = Contest("plain", lambda network: "compiled")
    for step in range(100):
        contest.run(passes, step / steps)
    return used


@pytest.mark.parametrize(
    ("steps", "compiled_s", "compiled_steps"), [(1000, 0.8, 70), (1000, 1.2, 30), (500, 0.1, 0), (1000, None, 0)]
)
def test_a_compiled_network_stays_only_where_it_pays(monkeypatch, steps, compiled_s, compiled_steps):
    expected = ["plain"] * 30 + ["compiled"] * compiled_steps + ["plain"] * (70 - compiled_steps)
    assert play(monkeypatch, steps=steps, compiled_s=compiled_s) == expected


@pytest.mark.cuda
def test_graphs_give_the_gradients_of_the_plain_network():
    card = small_card()
    plain = build_network("unet", card.configuration, input_channels=1, output_count=3).cuda()
    twin = copy.deepcopy(plain)
    graphs = as_graphs(twin)
    for _ in range(4):  # The third step is the first to replay a graph.
        torch.compiler.cudagraph_mark_step_begin()
        x, gradients = torch.randn(2, 1, *card.configuration.patch_size, device="cuda"), []
        for network in (plain, graphs):
            network.zero_grad()
            network(x).square().mean().backward()
            gradients.append(nn.utils.parameters_to_vector(p.grad for p in network.parameters() if p.grad is not None))
        assert (gradients[0] - gradients[1]).norm() < 0.02 * gradients[0].norm()
