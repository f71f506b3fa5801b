"""Finding many positions at once, from the bits that `machine.bytes_within` gives."""

import numpy as np

from corpusforge.arrays import Array
from corpusforge.jit import inline
from corpusforge.machine import count_ones, trailing_zeros

SPARE = 16  # entries that `list_bits` may write past its last


@inline
def list_bits(bits: np.uint64, origin: int, positions: Array, count: int) -> int:
    """Append `origin` plus the place of each set bit to positions[:count]; give the new count."""
    place, total = np.uint64(count), count + count_ones(bits)
    while bits:
        for _ in range(SPARE):  # writing too many costs less than a branch on each
            positions[place] = origin + trailing_zeros(bits)
            bits, place = bits & (bits - np.uint64(1)), place + np.uint64(1)
    return int(total)


@inline
def low_bits(count: int) -> np.uint64:
    """The lowest `count` of 64 bits, or all of them."""
    return ~np.uint64(0) if count >= 64 else (np.uint64(1) << np.uint64(count)) - np.uint64(1)
