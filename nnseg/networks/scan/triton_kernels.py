"""Triton kernels for the scan. The grid is (segment of tokens, block of channels, sample).

A scan of two million tokens has too few channels to fill a GPU, so segments run side by side. Each first sums up what
it does to a state, `link` turns the summaries into the state at each segment's edge, and each then runs from there.

Tokens are (sample, token, channel), B and C are (sample, token, state), and a tile is (channel, state).
"""

# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl


@triton.jit
def _softplus(x):
    small = tl.exp(-tl.abs(x))
    # Dividing by what 1 + small really adds to 1 undoes its rounding, as log1p does (Goldberg 1991, theorem 4).
    added = (1.0 + small) - 1.0
    ratio = tl.where(added == 0, 1.0, tl.log(1.0 + small) / tl.where(added == 0, 1.0, added))
    return tl.where(x > 0, x, 0.0) + small * ratio


@triton.jit
def _tile(channels, BLOCK: tl.constexpr, STATES: tl.constexpr):
    """Return this program's channels, which of them exist, the states, and the offsets of its tile in a table."""
    channel, state = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, STATES)
    return channel, channel < channels, state, channel[:, None] * STATES + state[None, :]


@triton.jit
def _segment(length, span):
    """Return this program's place among all samples' segments, its sample's first row, and its range of tokens."""
    sample, first = tl.program_id(2).to(tl.int64), tl.program_id(0) * span
    return sample * tl.num_programs(0) + tl.program_id(0), sample * length, first, tl.minimum(first + span, length)


@triton.jit
def _advance(h, rates, u, step, b, row, channels, BLOCK: tl.constexpr, STATES: tl.constexpr):
    """Return the state after the token in `row`, and that token's u, delta and decay."""
    channel, real, state, _ = _tile(channels, BLOCK, STATES)
    x = tl.load(u + row * channels + channel, real, 0.0)
    delta = _softplus(tl.load(step + row * channels + channel, real, 0.0))
    decay = tl.exp(delta[:, None] * rates)
    return decay * h + (delta * x)[:, None] * tl.load(b + row * STATES + state)[None, :], x, delta, decay


@triton.jit
def summarise(u, step, a, b, edges, decays, length, channels, span, BLOCK: tl.constexpr, STATES: tl.constexpr):
    """Write each segment's last state, had it started from 0, and the share of a state that outlasts it."""
    _, real, _, tile = _tile(channels, BLOCK, STATES)
    segment, origin, first, last = _segment(length, span)
    rates = tl.load(a + tile, real[:, None], 0.0)
    h, elapsed = tl.zeros((BLOCK, STATES), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for i in range(first, last):
        h, _x, delta, _decay = _advance(h, rates, u, step, b, origin + i, channels, BLOCK, STATES)
        elapsed += delta
    tl.store(edges + segment * channels * STATES + tile, h, real[:, None])
    tl.store(decays + segment * channels * STATES + tile, tl.exp(elapsed[:, None] * rates), real[:, None])


@triton.jit
def summarise_back(step, a, c, gate, d_out, edges, length, channels, span, BLOCK: tl.constexpr, STATES: tl.constexpr):
    """Write the gradient that each segment's own outputs give to the state before it."""
    channel, real, state, tile = _tile(channels, BLOCK, STATES)
    segment, origin, first, last = _segment(length, span)
    rates = tl.load(a + tile, real[:, None], 0.0)
    d_h, elapsed = tl.zeros((BLOCK, STATES), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for i in range(first, last):
        at = (origin + i) * channels + channel
        elapsed += _softplus(tl.load(step + at, real, 0.0))
        z = tl.load(gate + at, real, 0.0)
        d_y = tl.load(d_out + at, real, 0.0) * z * tl.sigmoid(z)
        d_h += tl.exp(elapsed[:, None] * rates) * d_y[:, None] * tl.load(c + (origin + i) * STATES + state)[None, :]
    tl.store(edges + segment * channels * STATES + tile, d_h, real[:, None])


@triton.jit
def link(summaries, decays, edges, segments, channels, BACK: tl.constexpr, BLOCK: tl.constexpr, STATES: tl.constexpr):
    """Write what reaches each segment from all those before it or, going back, after it."""
    _, real, _, tile = _tile(channels, BLOCK, STATES)
    carried = tl.zeros((BLOCK, STATES), tl.float32)
    for k in range(segments):
        segment = tl.program_id(2).to(tl.int64) * segments + (segments - 1 - k if BACK else k)
        at = segment * channels * STATES + tile
        tl.store(edges + at, carried, real[:, None])
        carried = carried * tl.load(decays + at, real[:, None], 0.0) + tl.load(summaries + at, real[:, None], 0.0)


@triton.jit
def forward(
    u, step, a, b, c, d, gate, edges, out, starts, length, channels, span,
    KEEP: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr, STATES: tl.constexpr,
):  # fmt: skip
    """Write `out` and, with KEEP, the state before each chunk."""
    channel, real, state, tile = _tile(channels, BLOCK, STATES)
    segment, origin, first, last = _segment(length, span)
    rates, direct = tl.load(a + tile, real[:, None], 0.0), tl.load(d + channel, real, 0.0)
    h = tl.load(edges + segment * channels * STATES + tile, real[:, None], 0.0)
    for start in range(first, last, CHUNK):
        if KEEP:
            chunk = (segment * span + start - first) // CHUNK
            tl.store(starts + chunk * channels * STATES + tile, h, real[:, None])
        for i in range(start, tl.minimum(start + CHUNK, last)):
            row = origin + i
            h, x, _delta, _decay = _advance(h, rates, u, step, b, row, channels, BLOCK, STATES)
            y = tl.sum(h * tl.load(c + row * STATES + state)[None, :], 1) + direct * x
            z = tl.load(gate + row * channels + channel, real, 0.0)
            tl.store(out + row * channels + channel, y * z * tl.sigmoid(z), real)


@triton.jit
def backward(
    u, step, a, b, c, d, gate, starts, edges, d_out, scratch, d_u, d_step, d_a, d_b, d_c, d_d, d_gate,
    length, channels, span, CHUNK: tl.constexpr, BLOCK: tl.constexpr, STATES: tl.constexpr,
):  # fmt: skip
    """Write the gradients: those of A and D for each segment, and those of B and C for each block of channels."""
    channel, real, state, tile = _tile(channels, BLOCK, STATES)
    segment, origin, first, last = _segment(length, span)
    rates, direct = tl.load(a + tile, real[:, None], 0.0), tl.load(d + channel, real, 0.0)
    d_h = tl.load(edges + segment * channels * STATES + tile, real[:, None], 0.0)
    by_a, by_d = tl.zeros((BLOCK, STATES), tl.float32), tl.zeros((BLOCK,), tl.float32)
    chunks = tl.cdiv(last - first, CHUNK)
    for countdown in range(chunks):
        chunk = chunks - 1 - countdown
        start = first + chunk * CHUNK
        count = tl.minimum(CHUNK, last - start)
        h = tl.load(starts + (segment * (span // CHUNK) + chunk) * channels * STATES + tile, real[:, None], 0.0)
        for k in range(count):
            tl.store(scratch + (segment * CHUNK + k) * channels * STATES + tile, h, real[:, None])
            h = _advance(h, rates, u, step, b, origin + start + k, channels, BLOCK, STATES)[0]
        tl.debug_barrier()  # A thread may read a state that another wrote.
        for done in range(count):
            place = count - 1 - done
            row = origin + start + place
            at, part = row * channels + channel, (row * tl.num_programs(1) + tl.program_id(1)) * STATES + state
            before = tl.load(scratch + (segment * CHUNK + place) * channels * STATES + tile, real[:, None], 0.0)
            after, x, delta, decay = _advance(before, rates, u, step, b, row, channels, BLOCK, STATES)
            write, read = tl.load(b + row * STATES + state)[None, :], tl.load(c + row * STATES + state)[None, :]
            z, incoming = tl.load(gate + at, real, 0.0), tl.load(d_out + at, real, 0.0)
            opened = tl.sigmoid(z)
            d_y, y = incoming * z * opened, tl.sum(after * read, 1) + direct * x
            d_after = d_h + d_y[:, None] * read
            d_h = d_after * decay
            d_drive, d_exponent = tl.sum(d_after * write, 1), d_h * before
            by_a += d_exponent * delta[:, None]
            by_d += d_y * x
            d_delta = tl.sum(d_exponent * rates, 1) + d_drive * x
            tl.store(d_u + at, d_drive * delta + d_y * direct, real)
            tl.store(d_step + at, d_delta * tl.sigmoid(tl.load(step + at, real, 0.0)), real)
            tl.store(d_gate + at, incoming * y * opened * (1.0 + z * (1.0 - opened)), real)
            tl.store(d_b + part, tl.sum(d_after * (delta * x)[:, None], 0))
            tl.store(d_c + part, tl.sum(after * d_y[:, None], 0))
        tl.debug_barrier()
    tl.store(d_a + segment * channels * STATES + tile, by_a, real[:, None])
    tl.store(d_d + segment * channels + channel, by_d, real)
