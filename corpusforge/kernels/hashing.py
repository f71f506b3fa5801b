"""Turns a hash into its place in a table, or in a Bloom filter of 64-bit rows."""

import numpy as np

from corpusforge.jit import inline

_HALF = np.uint64(32)


@inline
def place_among(state: np.uint64, size: int) -> np.uint64:
    """Return a number below `size`, made from the top bits of this hash."""
    return (state >> _HALF) * np.uint64(size) >> _HALF


@inline
def bloom_bits(state: np.uint64) -> np.uint64:
    """Return the one or two bits that this hash sets in its row of a Bloom filter.

    They come from lower bits of the hash than those that choose the row.
    """
    one, place = np.uint64(1), np.uint64(63)
    return one << (state >> _HALF & place) | one << (state >> np.uint64(38) & place)
