"""The loops that count texture, over a `Lattice`'s arrays."""

from numpy.typing import NDArray

from nnseg.runtime.kernels import kernel, unsigned

# One 64-bit sum holds three: the neighbours' levels (under 2**20 each), their number, and how many are alike.
_COUNT_BITS = 14
_COUNT_MASK = (1 << _COUNT_BITS) - 1
_TOTAL_SHIFT = 2 * _COUNT_BITS


@kernel(lambda ranks, places, steps, *_: 200 * len(places) * len(steps))
def count_pairs(ranks: NDArray, places: NDArray, steps: NDArray, pairs: NDArray) -> None:
    """Add to `pairs[direction, rank, rank of the neighbour]`."""
    for index in range(places.shape[0]):
        place = places[index]
        rank = ranks[unsigned(place)]
        for direction in range(steps.shape[0]):
            pairs[direction, rank, ranks[unsigned(place + steps[direction])]] += 1


@kernel(lambda ranks, places, steps, *_: 500 * len(places) * len(steps))
def count_runs(ranks: NDArray, places: NDArray, steps: NDArray, lengths: NDArray, reaching: NDArray) -> None:
    """Add to `reaching[direction, rank, n]` each run of more than n voxels. `lengths` is scratch, shaped as `ranks`."""
    for direction in range(steps.shape[0]):
        step = steps[direction]
        for index in range(places.shape[0]):
            place, before = unsigned(places[index]), unsigned(places[index] - step)
            rank = ranks[place]
            length = unsigned(lengths[before] * (ranks[before] == rank))
            lengths[place] = length + unsigned(1)
            reaching[direction, rank, length] += 1


@kernel(lambda unseen, places, steps, *_: 150 * len(places) * len(steps))
def measure_zones(unseen: NDArray, places: NDArray, steps: NDArray, queue: NDArray, zones: NDArray) -> int:
    """Write each connected zone's rank and size to a column of `zones`, and return their number. Clears `unseen`."""
    found = 0
    for index in range(places.shape[0]):
        rank = unseen[unsigned(places[index])]
        if rank == 0:
            continue
        unseen[unsigned(places[index])] = 0
        queue[0] = places[index]
        done, size = 0, 1
        while done < size:
            place = queue[unsigned(done)]
            done += 1
            for direction in range(steps.shape[0]):
                neighbour = unsigned(place + steps[direction])
                if unseen[neighbour] == rank:
                    unseen[neighbour] = 0
                    queue[unsigned(size)] = neighbour
                    size += 1
        zones[0, found] = rank
        zones[1, found] = size
        found += 1
    return found


@kernel(lambda greys, places, ranks, steps, *_: 200 * len(greys) * len(steps))
def survey_neighbours(
    greys: NDArray,
    places: NDArray,
    ranks: NDArray,
    steps: NDArray,
    alike: int,
    sums: NDArray,
    dependent: NDArray,
    gaps: NDArray,
) -> None:
    """Add each voxel to `dependent[rank - 1, neighbours within alike levels]`, and to `gaps[rank - 1]` its distance
    from its neighbours' mean. `greys` is the lattice with levels in place of ranks, and `ranks` goes with `places`.

    Stretches as long as the scratch `sums` are taken whole, outside voxels too, because that runs on vector units.
    """
    index, end = 0, places[places.shape[0] - 1] + 1
    while index < places.shape[0]:
        start = places[index]
        length = sums.shape[0] if start + sums.shape[0] <= end else end - start
        for at in range(length):
            sums[at] = 0
        for direction in range(steps.shape[0]):
            here, there = unsigned(start), unsigned(start + steps[direction])
            for at in range(unsigned(length)):
                other = greys[there + at] + 0  # As 64 bits.
                is_close = abs(other - greys[here + at]) <= alike
                sums[at] += (other << _TOTAL_SHIFT) + (1 << _COUNT_BITS) + is_close if other else 0
        while index < places.shape[0] and places[index] < start + length:
            packed, row = sums[places[index] - start], ranks[index] - 1
            present = packed >> _COUNT_BITS & _COUNT_MASK
            dependent[row, packed & _COUNT_MASK] += 1
            if present:
                gaps[row] += abs(greys[places[index]] - (packed >> _TOTAL_SHIFT) / present)
            index += 1
