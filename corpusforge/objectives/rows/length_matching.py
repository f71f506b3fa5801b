"""Chooses where chunks split, so that they come in couples with matching segment lengths.

That is what keeps lengths from giving a pair's label away, with no token trimmed off:

- Two chunks whose Bs are equally long can swap them, and neither row changes its shape.
- For every chunk with a short A there is one with an equally short B, so a swapped row has the
  shape of some row in order.
"""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int64s, UInt64s
from corpusforge.kernels.bits import SPARE
from corpusforge.kernels.randomness import Rng, below
from corpusforge.objectives.chunks import Chunks, list_cuts

AS_DRAWN = -1  # as a level: only the split that the chunk has already
SINGLE = -1  # as a partner


@kernel
def couple(
    marks: Bytes,
    chunks: Chunks,
    owners: UInt64s,
    order: Int64s,
    level: int,
    mirrored: bool,
    splits: Int64s,
    partners: Int64s,
    rng: Rng,
) -> None:
    """Couple single chunks of different owners, moving their `splits` to cuts of this level.

    Chunks arrive in `order`. One that finds nobody waiting waits at each of its own cuts.

    Say chunk 0:6 has a sentence at 4, and chunk 6:11 has sentences at 7 and 9. They become partners
    with the splits 4 and 9, which leave both a B of two tokens.
    """
    capacity = longest = 0
    for chunk in order:
        if partners[chunk] == SINGLE:
            length = chunks.stops[chunk] - chunks.starts[chunk]
            capacity += 1 if level == AS_DRAWN else length
            longest = max(longest, length)
    tops = np.full(2 * longest + 2, -1, np.int64)  # a stack for each shape
    waiting = np.empty((capacity, 3), np.int64)  # chunk, split, and the entry below
    cuts, count = np.empty(longest + SPARE, np.int64), 0
    for chunk in order:
        if partners[chunk] != SINGLE:
            continue
        start, stop = chunks.starts[chunk], chunks.stops[chunk]
        cuts[0], listed, passed = splits[chunk], 1, 0
        drawn = start + 1 + below(rng, stop - start - 1)  # where the search begins
        if level != AS_DRAWN:
            listed = list_cuts(marks, start, stop, level, cuts)
            while passed < listed and cuts[passed] < drawn:
                passed += 1
        for choice in range(passed, passed + listed):
            split = cuts[choice - listed if choice >= listed else choice]
            wanted = shape_of(start, split, stop, mirrored) ^ mirrored
            while tops[wanted] >= 0 and partners[waiting[tops[wanted], 0]] != SINGLE:
                tops[wanted] = waiting[tops[wanted], 2]
            other = waiting[tops[wanted], 0] if tops[wanted] >= 0 else chunk
            if owners[other] != owners[chunk]:
                partners[chunk], partners[other] = other, chunk
                splits[chunk], splits[other] = split, waiting[tops[wanted], 1]
                break
        for choice in range(listed if partners[chunk] == SINGLE else 0):
            split = cuts[choice]
            shape = shape_of(start, split, stop, mirrored)
            waiting[count, 0], waiting[count, 1], waiting[count, 2] = chunk, split, tops[shape]
            tops[shape] = count
            count += 1


@inline
def shape_of(start: int, split: int, stop: int, mirrored: bool) -> int:
    """Return the number by which splits are matched, which is the length of B.

    If `mirrored`, it is twice the shorter side's length, plus one if that side is A.
    """
    if not mirrored:
        return stop - split
    return 2 * min(split - start, stop - split) + (split - start < stop - split)
