"""Runs of eight words that documents share with the items of benchmarks.

A run is known by its letters alone, so `don't` matches both `dont` and `do n't`. All items' words
are numbered in order, and a run has the number of its first word, in the last item that has it.
"""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.dedup.words import WORD, Words, hash_letters
from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Ids, Int64s, UInt64s
from corpusforge.kernels.randomness import GOLDEN, mix
from corpusforge.simd import load_unaligned, prefetch

RUN = 8  # words
MOST_ITEMS = 10  # a run that more items have is boilerplate
BYTES_PER_WORD = 28  # of an index
# The letters that open every run, and most runs. Only where they pass the filter are runs tried.
_ANCHOR, _LONG_ANCHOR = 16, 24
_AHEAD = 32  # words, for which the filter is fetched
_LONGEST = 13  # words, into which other punctuation may cut a run
_NONE = 0xFFFFFFFF


class RunIndex(NamedTuple):
    """The runs of all items. The first five arrays have an entry for each word."""

    hashes: UInt64s  # of the run that starts there
    spans: Bytes  # the words of that run, or 0 near an item's end
    earlier: Ids  # where that run was last seen before
    holders: Bytes  # how many items have that run, up to one more than MOST_ITEMS
    weights: Bytes
    table: Ids  # the runs by their hashes, with linear probing
    filter: UInt64s  # a Bloom filter of the runs and their anchors, placed by the short anchors

    @classmethod
    def with_room(cls, words: int) -> Self:
        """Return an empty index for this many words."""
        spans, holders, weights = np.zeros((3, words), np.uint8)
        earlier, table = (np.full(size, _NONE, np.uint32) for size in (words, 3 * words // 2 + 1))
        bits = np.zeros(words // 2 + 1, np.uint64)
        return cls(np.zeros(words, np.uint64), spans, earlier, holders, weights, table, bits)


@kernel
def run_spans(words: Words) -> Bytes:
    """Return, for each word, how many words the run has that starts there, or 0.

    An item of ten English words gives [8 8 8 0 0 0 0 0 0 0]. One of Chinese characters gives 14s.
    """
    _, starts, weights, offsets = words
    spans = np.zeros(len(weights), np.uint8)
    for item in range(len(offsets) - 1):
        stop, weight = offsets[item], 0
        for word in range(offsets[item], offsets[item + 1]):
            while stop < offsets[item + 1] and not _is_run(weight, starts[stop] - starts[word]):
                stop, weight = stop + 1, weight + weights[stop]
            if _is_run(weight, starts[stop] - starts[word]):
                spans[word] = stop - word
            weight -= weights[word]
    return spans


@inline
def _is_run(weight: int, letters: int) -> bool:
    return weight >= RUN * WORD and letters >= _ANCHOR


@kernel
def add_runs(index: RunIndex, first: int, words: Words, spans: Bytes) -> None:
    """Add the runs of some items, whose words are numbered from `first`."""
    letters, starts, weights, offsets = words
    for word, span in enumerate(spans):
        index.spans[first + word], index.weights[first + word] = span, weights[word]
        if span:
            start, stop = starts[word], starts[word + span]
            hash = index.hashes[first + word] = mix(hash_letters(letters, start, stop))
            short, long = _anchors(letters, start)
            anchor = long if stop - start >= _LONG_ANCHOR else short
            index.filter[_scaled(short, len(index.filter))] |= _pattern(anchor) | _pattern(hash)
    for item in range(len(offsets) - 1):
        for word in range(first + offsets[item], first + offsets[item + 1]):
            if index.spans[word]:
                slot = _slot(index.table, index.hashes, index.hashes[word])
                before = index.table[slot]
                index.table[slot], index.earlier[word], index.holders[word] = word, before, 1
                if before != _NONE:
                    count = index.holders[before] + (before < first + offsets[item])
                    index.holders[word] = min(count, MOST_ITEMS + 1)


@kernel
def own_weights(index: RunIndex) -> Bytes:
    """Return the words' weights, with 0 for those in boilerplate or in no run. Call it once, last.

    Each run of boilerplate is then left with one place, so that to find it costs little.
    """
    own = np.zeros_like(index.weights)
    for word, span in enumerate(index.spans):
        for place in range(word, word + span):
            own[place] = index.weights[place]
    for word in range(len(own) - 1, -1, -1):
        if index.holders[word] > MOST_ITEMS:
            own[word : word + index.spans[word]] = 0
            if index.earlier[word] != _NONE:
                index.holders[index.earlier[word]] = index.holders[word]
            index.earlier[word] = _NONE
    return own


@kernel
def find_runs(index: RunIndex, words: Words) -> Int64s:
    """Return document << 32 | run, for each time that a document has one of the runs."""
    letters, starts, weights, offsets = words
    hashes, table, bits = index.hashes, index.table, index.filter
    shorts, longs = np.zeros((2, len(starts) + _AHEAD), np.uint64)
    for word in range(len(weights)):
        shorts[word], longs[word] = _anchors(letters, starts[word])
    anchored, count = np.empty(len(starts), np.int64), np.uint64(0)
    for word in range(len(weights)):
        prefetch(bits, np.int64(_scaled(shorts[word + _AHEAD], len(bits))))
        anchored[count], own = word, bits[_scaled(shorts[word], len(bits))]
        count += np.uint64(_passes(own, shorts[word]) | _passes(own, longs[word]))

    found, document = [0][:0], 0
    for word in anchored[:count]:
        while offsets[document + 1] <= word:
            document += 1
        weight, own = 0, bits[_scaled(shorts[word], len(bits))]
        for stop in range(word + 1, offsets[document + 1] + 1):
            weight, length = weight + weights[stop - 1], starts[stop] - starts[word]
            if weight > _LONGEST * WORD and length > 2 * _ANCHOR:
                break
            if 2 * weight > RUN * WORD and length >= _ANCHOR:
                hash = mix(hash_letters(letters, starts[word], starts[stop]))
                run = table[_slot(table, hashes, hash)] if _passes(own, hash) else _NONE
                if run != _NONE:
                    found.append(document << 32 | run)
    return np.array(found)


@kernel
def places_of(index: RunIndex, hits: Int64s) -> Int64s:
    """Return document << 32 | word, for each place in the items where one of these runs starts."""
    places = [0][:0]
    for hit in hits:
        word = hit & _NONE
        while word != _NONE:
            places.append(hit & ~_NONE | word)
            word = index.earlier[word]
    return np.array(places)


@inline
def _anchors(letters: Bytes, start: int) -> tuple[np.uint64, np.uint64]:
    """Return hashes of the `_ANCHOR` and the `_LONG_ANCHOR` letters from `start` on."""
    at, half = np.int64(start), np.uint64(32)
    first = load_unaligned(letters, at) * GOLDEN
    short = (first ^ first >> half ^ load_unaligned(letters, at + 8)) * GOLDEN
    long = (short ^ short >> half ^ load_unaligned(letters, at + 16)) * GOLDEN
    return short ^ short >> half, long ^ long >> half


@inline
def _scaled(hash: np.uint64, size: int) -> np.uint64:
    return np.uint64((hash >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))


@inline
def _pattern(hash: np.uint64) -> np.uint64:
    one, low = np.uint64(1), np.uint64(63)
    bits = one << (hash & low) | one << (hash >> np.uint64(6) & low)
    return bits | one << (hash >> np.uint64(12) & low) | one << (hash >> np.uint64(18) & low)


@inline
def _passes(bits: np.uint64, hash: np.uint64) -> bool:
    return bool(bits & _pattern(hash) == _pattern(hash))


@inline
def _slot(table: Ids, hashes: UInt64s, hash: np.uint64) -> int:
    """Return the slot of the run with this hash, or else the free one where it belongs."""
    slot = int(np.int64(_scaled(hash, len(table))))
    while table[slot] != _NONE and hashes[table[slot]] != hash:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot
