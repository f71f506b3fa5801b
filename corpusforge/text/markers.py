"""Counts where text spells a special token, such as a chat marker, that is read as plain text."""

from functools import lru_cache

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int64s
from corpusforge.kernels.bits import low_bits
from corpusforge.simd import SCAN_BYTES, bytes_within, trailing_zeros
from corpusforge.text.buffers import Texts
from corpusforge.text.tokenizer import Tokenizer

_ANGLE, _SQUARE = b"<["


def count_markers(tokenizer: Tokenizer, texts: Texts) -> dict[str, int]:
    """Return how often the texts spell each special token, for those that they spell at all.

    Only tokens that start with < or [ are sought, as nearly all do.
    """
    names, spelt, openings = _markers_of(tokenizer)
    counts = _count(texts, spelt, openings)
    return {names[index]: int(counts[index]) for index in np.flatnonzero(counts)}


@lru_cache(maxsize=8)
def _markers_of(tokenizer: Tokenizer) -> tuple[list[str], Texts, Bools]:
    names = sorted(m for m in tokenizer.vocabulary.markers if len(m) > 2 and m[0] in "<[")
    spelt, openings = Texts.from_strings(names), np.zeros((256, 256), np.bool_)
    openings[spelt.data[spelt.offsets[:-1]], spelt.data[spelt.offsets[:-1] + 1]] = True
    return names, spelt, openings


@kernel
def _count(texts: Texts, markers: Texts, openings: Bools) -> Int64s:
    """Count each of the sorted `markers` in the texts. `openings` flags their first two bytes.

    The markers "</s>" and "<s>" give [1 2] in "<s>a</s><s>".
    """
    data, size = texts.data, texts.offsets[-1]
    counts = np.zeros(len(markers.offsets) - 1, np.int64)
    for block in range(0, size, SCAN_BYTES):
        bits = bytes_within(data, block, _ANGLE, _ANGLE)
        bits = (bits | bytes_within(data, block, _SQUARE, _SQUARE)) & low_bits(size - block)
        while bits:
            position, bits = block + trailing_zeros(bits), bits & (bits - np.uint64(1))
            low, high = 0, len(counts) * openings[data[position], data[position + 1]]
            while low < high:
                middle = (low + high) // 2
                order = _compare(data, position, markers, middle)
                if order == 0:
                    counts[middle] += 1
                    break
                low, high = (low, middle) if order < 0 else (middle + 1, high)
    return counts


@inline
def _compare(data: Bytes, position: int, markers: Texts, marker: int) -> int:
    """Return 0 if the marker is at `position`, -1 if the text there sorts before it, and else 1."""
    for index in range(markers.offsets[marker], markers.offsets[marker + 1]):
        if data[position] != markers.data[index]:
            return -1 if data[position] < markers.data[index] else 1
        position += 1
    return 0
