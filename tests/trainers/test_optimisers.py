import pytest
import torch

from nnseg.trainers.optimisers import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 200), (200, 16), (32, 32)])
def test_a_step_is_that_of_torchs_muon(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimisers = Muon([ours], 0.1, 0.2), torch.optim.Muon([theirs], 0.1, weight_decay=0.2, momentum=0.9)
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()  # Torch's rounds to bfloat16.


def test_gradients_of_low_rank_or_zero_stay_bounded():
    torch.manual_seed(0)
    assert torch.linalg.matrix_norm(orthogonalise(torch.randn(128, 1) @ torch.randn(1, 3456)), 2) < 1.3
    assert not orthogonalise(torch.zeros(8, 8)).any()


def test_the_memory_layout_does_not_change_a_step():
    torch.manual_seed(0)
    gradient, results = torch.randn(8, 8, 3, 3, 3), []
    for layout in (torch.contiguous_format, torch.channels_last_3d):
        weight = torch.ones_like(gradient, memory_format=layout).requires_grad_()
        weight.grad = gradient.contiguous(memory_format=layout)
        Muon([weight], 0.1, 0.0).step()
        results.append(weight.detach())
    torch.testing.assert_close(*results)
    assert ((1 - results[0]) * gradient).sum() > 0
