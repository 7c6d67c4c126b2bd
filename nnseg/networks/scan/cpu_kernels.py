"""Numba kernels for one sample's scan and causal convolution, over the channel blocks from `first` to `last`.

A block is `LANES` channels. Tokens are (token, block, lane), B and C are (token, state), and whatever has a value for
each channel and state, or each channel and tap, is (block, state or tap, lane).
"""

from typing import Final

from numpy.typing import NDArray

from nnseg.networks.lanes import (
    LOG2_E,
    add_to,
    exp2,
    inlined,
    kernel,
    load,
    sigmoid,
    silu_slope,
    softplus,
    store,
    total,
    zeros,
)

CHUNK: Final = 32  # Tokens between kept states. The backward pass holds one chunk's states, in the core's own cache.

Arrays = tuple[NDArray, ...]


@kernel
def scan_forward(inputs: Arrays, out: NDArray, starts: NDArray, state: NDArray, first: int, last: int) -> None:
    """Write `out` and, unless `starts` is empty, the state before each chunk. `state` arrives as zeros."""
    u, step, a, b, c, d, gate = inputs
    for start in range(0, len(u), CHUNK):
        for block in range(first, last):
            if len(starts):
                for q in range(a.shape[1]):
                    store(starts, (start // CHUNK, block, q), load(state, (block, q)))
            # Until a token is done, `out` holds its delta. Apart, the long chains of softplus overlap each other.
            stop = min(start + CHUNK, len(u))
            for i in range(start, stop):
                store(out, (i, block), softplus(load(step, (i, block))))
            for i in range(start, stop):
                delta = load(out, (i, block))
                drive, exponent, y = delta * load(u, (i, block)), delta * LOG2_E, zeros()
                for q in range(a.shape[1]):
                    h = exp2(exponent * load(a, (block, q))) * load(state, (block, q)) + drive * b[i, q]
                    store(state, (block, q), h)
                    y += h * c[i, q]
                store(out, (i, block), y)
            for i in range(start, stop):
                y, z = load(out, (i, block)) + load(d, (block,)) * load(u, (i, block)), load(gate, (i, block))
                store(out, (i, block), y * z * sigmoid(z))


@kernel
def scan_backward(
    inputs: Arrays, starts: NDArray, d_out: NDArray, gradients: Arrays, scratch: Arrays, first: int, last: int
) -> None:
    """Write `gradients`, in the order of `inputs`. Those of A and D arrive as zeros, and so does `scratch`."""
    d_b, d_c = gradients[3], gradients[4]
    by_b, by_c = scratch[:2]
    length, states = d_b.shape
    for start in range((length - 1) // CHUNK * CHUNK, -1, -CHUNK):
        count = min(CHUNK, length - start)
        for block in range(first, last):
            _replay(inputs, starts, d_out, gradients, scratch, block, start, count)
            _unwind(inputs, gradients, scratch, block, start, count)
        for k in range(count):
            for q in range(states):
                d_b[start + k, q], d_c[start + k, q] = total(load(by_b, (k, q))), total(load(by_c, (k, q)))
                store(by_b, (k, q), zeros())
                store(by_c, (k, q), zeros())


@inlined
def _replay(
    inputs: Arrays,
    starts: NDArray,
    d_out: NDArray,
    gradients: Arrays,
    scratch: Arrays,
    block: int,
    start: int,
    count: int,
) -> None:
    """Make one chunk's states again, and with them the gradients of C and the gate."""
    u, step, a, b, c, d, gate = inputs
    d_gate = gradients[6]
    _, by_c, decays, states, deltas, d_ys, _, _ = scratch
    for q in range(a.shape[1]):
        store(states, (0, q), load(starts, (start // CHUNK, block, q)))
    for k in range(count):
        store(deltas, (k,), softplus(load(step, (start + k, block))))
    for k in range(count):
        z, incoming = load(gate, (start + k, block)), load(d_out, (start + k, block))
        opened = sigmoid(z)
        store(d_ys, (k,), incoming * z * opened)
        store(d_gate, (start + k, block), incoming * silu_slope(z, opened))
    for k in range(count):
        i, delta, d_y = start + k, load(deltas, (k,)), load(d_ys, (k,))
        x = load(u, (i, block))
        drive, exponent, y = delta * x, delta * LOG2_E, load(d, (block,)) * x
        for q in range(a.shape[1]):
            decay = exp2(exponent * load(a, (block, q)))
            h = decay * load(states, (k, q)) + drive * b[i, q]
            store(decays, (k, q), decay)
            store(states, (k + 1, q), h)
            add_to(by_c, (k, q), d_y * h)
            y += h * c[i, q]
        store(d_gate, (i, block), load(d_gate, (i, block)) * y)


@inlined
def _unwind(inputs: Arrays, gradients: Arrays, scratch: Arrays, block: int, start: int, count: int) -> None:
    """Carry the state's gradient back through one chunk, and write the remaining gradients on the way."""
    u, step, a, b, c, d, _ = inputs
    d_u, d_step, d_a, _, _, d_d, _ = gradients
    by_b, _, decays, states, deltas, d_ys, by_a, d_state = scratch
    by_d = zeros()
    for k in range(count - 1, -1, -1):
        i, delta, d_y = start + k, load(deltas, (k,)), load(d_ys, (k,))
        x = load(u, (i, block))
        drive, d_drive, d_delta = delta * x, zeros(), zeros()
        for q in range(a.shape[1]):
            d_h = load(d_state, (block, q)) + d_y * c[i, q]
            d_before = d_h * load(decays, (k, q))
            d_exponent = d_before * load(states, (k, q))
            d_drive += d_h * b[i, q]
            d_delta += d_exponent * load(a, (block, q))
            store(d_state, (block, q), d_before)
            add_to(by_a, (q,), d_exponent * delta)
            add_to(by_b, (k, q), d_h * drive)
        by_d += d_y * x
        store(d_u, (i, block), d_drive * delta + d_y * load(d, (block,)))
        store(d_step, (i, block), (d_delta + d_drive * x) * sigmoid(load(step, (i, block))))
    # Summed chunk by chunk, as float32 would lose single tokens in a sum over millions.
    add_to(d_d, (block,), by_d)
    for q in range(a.shape[1]):
        add_to(d_a, (block, q), load(by_a, (q,)))
        store(by_a, (q,), zeros())


@inlined
def _convolve(x: NDArray, weight: NDArray, bias: NDArray, i: int, block: int) -> object:
    taps, value = weight.shape[1], load(bias, (block,))
    for back in range(min(taps, i + 1)):
        value += load(weight, (block, taps - 1 - back)) * load(x, (i - back, block))
    return value


@kernel
def conv_forward(inputs: Arrays, out: NDArray, first: int, last: int) -> None:
    x, weight, bias = inputs
    for i in range(len(x)):
        for block in range(first, last):
            value = _convolve(x, weight, bias, i, block)
            store(out, (i, block), value * sigmoid(value))


@kernel
def conv_backward(inputs: Arrays, d_out: NDArray, gradients: Arrays, first: int, last: int) -> None:
    """Write `gradients`, in the order of `inputs`. Those of the weight and the bias arrive as zeros."""
    x, weight, bias = inputs
    d_x, d_weight, d_bias = gradients
    taps = weight.shape[1]
    for start in range(0, len(x), CHUNK):
        stop = min(start + CHUNK, len(x))
        for block in range(first, last):
            # `d_x` first holds the gradient before the activation, and is then convolved in place, a few tokens behind.
            by_bias = zeros()
            for i in range(start, stop):
                value = _convolve(x, weight, bias, i, block)
                d_value = load(d_out, (i, block)) * silu_slope(value, sigmoid(value))
                store(d_x, (i, block), d_value)
                by_bias += d_value
            add_to(d_bias, (block,), by_bias)
            for back in range(taps):
                by_tap = zeros()
                for i in range(max(start, back), stop):
                    by_tap += load(d_x, (i, block)) * load(x, (i - back, block))
                add_to(d_weight, (block, taps - 1 - back), by_tap)
            for i in range(max(start - taps, 0), stop if stop == len(x) else stop - taps):
                d_input = zeros()
                for ahead in range(min(taps, len(x) - i)):
                    d_input += load(weight, (block, taps - 1 - ahead)) * load(d_x, (i + ahead, block))
                store(d_x, (i, block), d_input)
