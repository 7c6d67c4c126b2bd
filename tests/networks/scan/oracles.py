"""Mamba's definitions written as plainly as they can be, and random inputs for them."""

import torch
from torch.nn import functional


def loop_scan(u, step, a, b, c, d, gate):
    h, ys = u.new_zeros(len(u), *a.shape), []
    for x, delta, write, read in zip(*(each.unbind(1) for each in (u, functional.softplus(step), b, c)), strict=True):
        h = torch.exp(delta[..., None] * a) * h + (delta * x)[..., None] * write[:, None]
        ys.append((h * read[:, None]).sum(-1))
    return (torch.stack(ys, dim=1) + d * u) * functional.silu(gate)


def scan_inputs(samples, length, channels, states=16, seed=0):
    """Return (u, step, a, b, c, d, gate). Some states forget within a token and others last for hundreds."""
    random = torch.Generator().manual_seed(seed)
    wide, narrow = (samples, length, channels), (samples, length, states)
    shapes = wide, wide, (channels, states), narrow, narrow, (channels,), wide
    u, step, log_a, *others = (torch.randn(shape, generator=random) for shape in shapes)
    return [u, 2 * step - 3, -(2 * log_a).exp(), *others]


def with_gradients(operation, inputs):
    """Return the result and then every input's gradient, under one fixed random weighting of the result."""
    inputs = [each.detach().requires_grad_() for each in inputs]
    out = operation(*inputs)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [out.detach(), *torch.autograd.grad(out, inputs, weights)]


def assert_all_close(found, expected, tolerance=1e-5):
    for one, other in zip(found, expected, strict=True):
        scale = other.abs().max().item()
        torch.testing.assert_close(one.cpu().double(), other.cpu().double(), rtol=0, atol=tolerance * scale + 1e-30)
