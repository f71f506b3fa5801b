"""Lists the positions of matching bytes, 64 at a time and with no branch on each."""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Int64s
from corpusforge.simd import SCAN_BYTES, add_ahead, bytes_equal, bytes_within, count_ones

SPARE = SCAN_BYTES  # entries that may be read or written past the last
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_PLACES = np.argsort(-_BITS, kind="stable").astype(np.uint8)  # by byte: of its set bits, and others


@kernel
def places_with(marks: Bytes, mark: int) -> Int64s:
    """Return the positions of the marks that have this one bit, as `np.flatnonzero` would."""
    places = np.empty(count_equal(marks, 0, len(marks), mark, mark) + SPARE, np.int64)
    return places[: list_equal(marks, 0, len(marks), mark, mark, places)]


@inline
def count_equal(data: Bytes, start: int, stop: int, mask: int, value: int) -> int:
    """Count the bytes of data[start:stop] for which `byte & mask == value`."""
    count = 0
    for first in range(start, stop, SCAN_BYTES):
        count += count_ones(bits_equal(data, first, stop, mask, value))
    return count


@inline
def list_equal(data: Bytes, start: int, stop: int, mask: int, value: int, places: Array) -> int:
    """Write into `places` the positions that `count_equal` counts, and return their number."""
    count = 0
    for first in range(start, stop, SCAN_BYTES):
        count = list_bits(bits_equal(data, first, stop, mask, value), first, places, count)
    return count


@inline
def list_flags(
    flags: Bytes, length: int, least: int, origin: int, positions: Array, count: int
) -> int:
    """Append `origin` plus the index of each of flags[:length] that is at least `least`.

    They go after positions[:count], and the new count is returned.
    """
    for block in range(0, length, SCAN_BYTES):
        bits = bytes_within(flags, block, least, 0xFF) & low_bits(length - block)
        count = list_bits(bits, origin + block, positions, count)
    return count


@inline
def list_bits(bits: np.uint64, origin: int, positions: Array, count: int) -> int:
    """Append `origin` plus the place of each set bit to positions[:count]; give the new count."""
    for shift in range(0, 64, 8):  # writing too many costs less than a branch on each
        byte = bits >> np.uint64(shift) & np.uint64(0xFF)
        add_ahead(_PLACES, 8 * np.int64(byte), positions, count, origin + shift)
        count += count_ones(byte)
    return count


@inline
def bits_equal(data: Bytes, first: int, stop: int, mask: int, value: int) -> np.uint64:
    """Return a bit for each of up to 64 bytes from `first`, set if `byte & mask == value`.

    Bits from `stop` on are clear. Unlike `bytes_equal`, it never reads past the end of `data`.
    """
    if first + SCAN_BYTES <= len(data):
        return np.uint64(bytes_equal(data, first, mask, value) & low_bits(stop - first))
    bits = np.uint64(0)
    while stop > first:
        stop -= 1
        bits = bits << np.uint64(1) | np.uint64(data[stop] & mask == value)
    return bits


@inline
def low_bits(count: int) -> np.uint64:
    """Return a number whose lowest `count` bits are set, or all 64 if `count` is larger."""
    return ~np.uint64(0) if count >= 64 else (np.uint64(1) << np.uint64(count)) - np.uint64(1)
