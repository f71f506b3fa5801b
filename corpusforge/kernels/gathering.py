"""Copies runs and counts values, without the int64 for each element that numpy would need."""

from collections.abc import Sequence

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bytes, Int64s
from corpusforge.simd import copy_from


def gather(values: Array, starts: Int64s, lengths: Int64s) -> Array:
    """Return these runs of `values` end to end.

    Values [a b c d], starts [2 0] and lengths [2 1] give [c d a].
    """
    return gather_from([values], 0, starts, lengths)


def gather_from(
    arrays: Sequence[Array], owners: Int64s | int, starts: Int64s, lengths: Int64s
) -> Array:
    """Return runs end to end, with run r from arrays[owners[r]].

    Arrays are flat and of one type.
    """
    arrays = list(map(np.ascontiguousarray, arrays))
    gathered, width = np.empty(lengths.sum(), arrays[0].dtype), np.int64(arrays[0].itemsize)
    origins = np.array([array.ctypes.data for array in arrays], np.int64)
    _copy_runs(origins[owners] + width * starts, width * lengths, gathered.view(np.uint8))
    return gathered


@kernel
def _copy_runs(addresses: Int64s, sizes: Int64s, out: Bytes) -> None:
    place = 0
    for run, size in enumerate(sizes):
        copy_from(addresses[run], out, place, size)
        place += size


@kernel
def count_values(values: Array, size: int) -> Int64s:
    """Return how often each value occurs, as `np.bincount` does, for unsigned ones below `size`."""
    counts = np.zeros(size, np.int64)
    for index in range(len(values)):
        counts[values[index]] += 1
    return counts
