"""BPE's merging: join the best-ranked pair of neighbours until none is left.

Each merge waits for the one before it in its word. So many words take one step at a time,
without branches, and the processor works on several at once.
"""

from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Int32s, UInt64s
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import LANES, least_ahead, prefetch
from corpusforge.text.steps.word_buffer import START, STOP

_BITS = 21  # of an id, or a rank
MOST_IDS = _NO_RANK = (1 << _BITS) - 1
_FREE = np.uint64(2**63 - 1)  # no ids, and no rank
_OTHER_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_LANE_BITS = LANES.bit_length() - 1
_TOGETHER = 128  # words
_LONGEST_SCAN = 1024  # symbols of a word, beyond which a heap finds the best pair
_PATIENCE = 500  # evictions in a row, before a larger table is tried
_PLACE = 2  # the column of a word's best pair


class Merges(NamedTuple):
    table: UInt64s  # cuckoo hashing; an entry packs two ids and their rank
    results: Int32s  # by rank


class _Chain(NamedTuple):
    """Holds tokens as a linked list. Each stands at the index of its first symbol."""

    ids: Int32s
    earlier: Int32s
    later: Int32s
    ranks: Int32s  # of merging a token with the next


def build_merges(lefts: Int32s, rights: Int32s, results: Int32s) -> Merges:
    """Make the table of merges from their ids, by rank. One with a negative id is left out."""
    ranks = np.flatnonzero(lefts | rights | results >= 0)
    entries = (lefts[ranks].astype(np.int64) << _BITS | rights[ranks]) << _BITS | ranks
    entries.sort()
    entries = entries[np.diff(entries >> _BITS, append=-1) != 0]  # a pair's last rank holds
    size = 5 * len(entries) // 2 + 2
    while not _fill(table := np.full(size, _FREE), entries.view(np.uint64)):
        size += size // 2
    return Merges(table, results)


def merge_words(merges: Merges, ids: Int32s, words: Int32s) -> Int32s:
    """Merge the symbols `ids` in place, within each span of `words`, which are used up.

    By the index of a token's first symbol, `ids` then has its id and the result the next token.
    `ids` has LANES spare entries.
    """
    links = (np.arange(step, len(ids) + step, dtype=np.int32) for step in (-1, 1))
    chain = _Chain(ids, *links, np.empty_like(ids))  # type: ignore[call-arg]
    is_long = words[:, STOP] - words[:, START] > _LONGEST_SCAN
    if is_long.any():
        for start, stop, _ in words[is_long].tolist():
            _merge_by_heap(merges, chain, start, stop)
        words = words[~is_long]
    _merge_by_scanning(merges, chain, words)
    return chain.later


@kernel
def _fill(table: UInt64s, entries: UInt64s) -> bool:
    for entry in entries:
        slot = _slots_of(table, entry >> np.uint64(_BITS))[0]
        for _ in range(_PATIENCE):
            entry, table[slot] = table[slot], entry
            if entry == _FREE:
                break
            one, other = _slots_of(table, entry >> np.uint64(_BITS))
            slot = other if slot == one else one
        if entry != _FREE:
            return False
    return True


@inline
def _slots_of(table: UInt64s, pair: np.uint64) -> tuple[np.uint64, np.uint64]:
    size, half = np.uint64(len(table)), np.uint64(32)
    return (pair * GOLDEN >> half) * size >> half, (pair * _OTHER_FACTOR >> half) * size >> half


@inline
def _pair_of(left: int, right: int) -> np.uint64:
    return np.uint64(np.int64(left) << _BITS | np.int64(right))


@inline
def _rank_of(table: UInt64s, left: int, right: int, exists: bool) -> int:
    pair = _pair_of(left, right) if exists else _FREE >> np.uint64(_BITS)
    one, other = _slots_of(table, pair)
    key = pair << np.uint64(_BITS)  # it cancels the ids of its own entry alone
    rank = min(table[one] ^ key, table[other] ^ key)
    is_beyond = np.int64(np.uint64(_NO_RANK) - rank) >> 63  # another `min` would become a branch
    return int((np.int64(rank) | is_beyond) & _NO_RANK)


@kernel
def _merge_by_scanning(merges: Merges, chain: _Chain, words: Int32s) -> None:
    for first in range(0, len(words), _TOGETHER):
        some = words[first : first + _TOGETHER]
        for word in range(len(some)):
            _rank_pairs(merges, chain, some[word, START], some[word, STOP])
        busy = _find_best_pairs(merges, some, len(some), chain.ranks)
        while busy:
            for word in range(busy):
                _fetch_ranks(merges, chain, some[word, START], some[word, _PLACE])
            for word in range(busy):
                _merge(merges, chain, some[word, START], some[word, STOP], some[word, _PLACE])
            busy = _find_best_pairs(merges, some, busy, chain.ranks)


@kernel
def _merge_by_heap(merges: Merges, chain: _Chain, start: int, stop: int) -> None:
    """Merge one long word, keeping its pairs in a heap.

    A key there is a rank and a place. It is stale if the rank at that place has changed since.
    """
    _rank_pairs(merges, chain, start, stop)
    ranks = chain.ranks
    heap = [np.int64(ranks[at]) << 32 | at for at in range(start, stop) if ranks[at] != _NO_RANK]
    heapify(heap)
    while heap:
        key = heappop(heap)
        place = int(key & 0xFFFFFFFF)
        if ranks[place] == key >> 32:
            _merge(merges, chain, start, stop, place)
            for at in range(2):
                changed = max(chain.earlier[place], start) if at else place
                if ranks[changed] != _NO_RANK:
                    heappush(heap, np.int64(ranks[changed]) << 32 | changed)


@inline
def _rank_pairs(merges: Merges, chain: _Chain, start: int, stop: int) -> None:
    last = np.uint64(stop - 1)  # unsigned indices spare numba's check for negative ones
    for at in range(np.uint64(start), last):
        chain.ranks[at] = _rank_of(merges.table, chain.ids[at], chain.ids[at + np.uint64(1)], True)
    chain.ranks[last] = _NO_RANK


@inline
def _find_best_pairs(merges: Merges, words: Int32s, busy: int, ranks: Int32s) -> int:
    """Keep those of the first `busy` words that can still merge, each with its best pair's place.

    Return how many are kept.
    """
    kept = np.uint64(0)
    for word in range(busy):
        start, stop = words[word, START], words[word, STOP]
        rank, left = _best_pair(ranks, start, stop)
        words[kept, START], words[kept, STOP], words[kept, _PLACE] = start, stop, left
        prefetch(merges.results, rank)
        kept += np.uint64(rank != _NO_RANK)
    return int(np.int64(kept))


@inline
def _best_pair(ranks: Int32s, start: int, stop: int) -> tuple[int, int]:
    """Return the least of ranks[start:stop], and the first place that has it."""
    best = least_ahead(ranks, start, stop - start)
    origin, position = int(np.int64(start)), start + LANES
    while position < stop:
        other = least_ahead(ranks, position, stop - position)
        if other >> _LANE_BITS < best >> _LANE_BITS:
            best, origin = other, position
        position += LANES
    return best >> _LANE_BITS, origin + (best & LANES - 1)


@inline
def _fetch_ranks(merges: Merges, chain: _Chain, start: int, place: int) -> None:
    """Ask for the entries that the merge at `place` will read, as the table outgrows the cache."""
    ids, left = chain.ids, np.uint32(place)
    earlier = np.uint32(max(chain.earlier[left], start))
    later = np.uint32(chain.later[np.uint32(chain.later[left])])
    merged = merges.results[np.uint32(chain.ranks[left])]
    for slot in _slots_of(merges.table, _pair_of(ids[earlier], merged)):
        prefetch(merges.table, slot)
    for slot in _slots_of(merges.table, _pair_of(merged, ids[later])):
        prefetch(merges.table, slot)


@inline
def _merge(merges: Merges, chain: _Chain, start: int, stop: int, place: int) -> None:
    ids, ranks, left = chain.ids, chain.ranks, np.uint32(place)
    earlier, right = np.uint32(max(chain.earlier[left], start)), np.uint32(chain.later[left])
    later, merged = np.uint32(chain.later[right]), merges.results[np.uint32(ranks[left])]
    # No edge needs a branch. With no token before, `earlier` is `left`, whose rank is written
    # again. With none after, the next word gets a link to before its start, as it had already.
    ids[left], chain.later[left], chain.earlier[later] = merged, later, left
    ranks[earlier] = _rank_of(merges.table, ids[earlier], merged, place > start)
    ranks[left] = _rank_of(merges.table, merged, ids[later], bool(later < stop))
    ranks[right] = _NO_RANK
