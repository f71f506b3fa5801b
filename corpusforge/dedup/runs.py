"""Runs of words that documents share with the items of benchmarks.

A run is known by its letters alone, so `don't` matches both `dont` and `do n't`.
"""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.dedup.words import WordHashes
from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int64s, UInt64s, ranges
from corpusforge.kernels.randomness import GOLDEN, mix

RUN = 13  # words, as for GPT-3
SHORTEST = 8  # an item of this many words, and fewer than RUN, must match whole
_LONGEST = 17  # words, into which other punctuation may cut a run
_POWERS = np.array([pow(int(GOLDEN), n, 2**64) for n in range(256)], np.uint64)


def item_runs(words: WordHashes) -> tuple[UInt64s, Int64s]:
    """Return the hash of each run of these items, and which item has it.

    Items of 5, 10 and 15 words have no run, one run of 10 words, and three runs of 13.
    """
    sizes = np.diff(words.offsets)
    counts = np.where(sizes < SHORTEST, 0, np.maximum(sizes - RUN + 1, 1))
    items = np.repeat(np.arange(len(sizes)), counts)
    starts = ranges(words.offsets[:-1], words.offsets[:-1] + counts)
    return _hash_runs(words, starts, np.minimum(sizes, RUN)[items]), items


class RunIndex(NamedTuple):
    """The runs of all items, to be looked up by their hashes."""

    hashes: UInt64s  # distinct and ascending; a run's number is its place here
    bits: UInt64s  # a Bloom filter of them

    @classmethod
    def of(cls, hashes: UInt64s) -> Self:
        hashes = np.unique(hashes)
        return cls(hashes, _fill(hashes, 1 << (len(hashes) // 4).bit_length()))

    def find(self, words: WordHashes) -> tuple[Int64s, Int64s]:
        """Return pairs of a document and a run that it has, each once and in that order."""
        pairs = np.unique(_find(words, self.hashes, self.bits))
        return np.divmod(pairs, max(1, len(self.hashes)))


@inline
def _extend(run: np.uint64, hashes: UInt64s, letters: Bytes, word: int) -> np.uint64:
    return np.uint64(run * _POWERS[letters[np.uint64(word)]] + hashes[np.uint64(word)])


@inline
def _pattern(hash: np.uint64) -> np.uint64:
    one, low = np.uint64(1), np.uint64(63)
    first, second = hash >> np.uint64(58), hash >> np.uint64(52) & low
    return one << first | one << second | one << (hash >> np.uint64(46) & low)


@kernel
def _hash_runs(words: WordHashes, starts: Int64s, sizes: Int64s) -> UInt64s:
    hashes = np.empty(len(starts), np.uint64)
    for index, start in enumerate(starts):
        run = np.uint64(0)
        for word in range(start, start + sizes[index]):
            run = _extend(run, words.hashes, words.letters, word)
        hashes[index] = mix(run)
    return hashes


@kernel
def _fill(hashes: UInt64s, size: int) -> UInt64s:
    bits = np.zeros(size, np.uint64)
    for hash in hashes:
        bits[hash & np.uint64(size - 1)] |= _pattern(hash)
    return bits


@kernel
def _find(words: WordHashes, known: UInt64s, bits: UInt64s) -> Int64s:
    """Return document × len(known) + run, for each stretch of 8 to 17 words that is a known run.

    With 100 known runs, a document 3 that holds run 42 gives 342.
    """
    hashes, letters, offsets = words
    found, mask = [0][:0], np.uint64(len(bits) - 1)
    for document in range(len(offsets) - 1):
        stop = offsets[document + 1]
        for start in range(offsets[document], stop - SHORTEST + 1):
            run = np.uint64(0)
            for word in range(start, start + SHORTEST - 1):
                run = _extend(run, hashes, letters, word)
            for word in range(start + SHORTEST - 1, min(start + _LONGEST, stop)):
                run = _extend(run, hashes, letters, word)
                hash = mix(run)
                if bits[hash & mask] & _pattern(hash) == _pattern(hash):
                    place = np.searchsorted(known, hash)
                    if place < len(known) and known[place] == hash:
                        found.append(document * len(known) + int(place))
    return np.array(found)
