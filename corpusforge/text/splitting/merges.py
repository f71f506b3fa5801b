"""BPE's merging: join the best-ranked pair of neighbours until none is left.

Each merge waits for the one before it in its word. So many words take one step at a time,
without branches, and the processor works on several at once.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corpusforge.arrays import Bytes, Int32s, UInt64s
from corpusforge.jit import inline, kernel
from corpusforge.machine import LANES, least_ahead
from corpusforge.randomness import GOLDEN
from corpusforge.text.buffers import Tokens
from corpusforge.text.splitting.common import MISSING

_BITS = 21  # of an id, or a rank
MOST_IDS = _NO_RANK = (1 << _BITS) - 1
_FREE = np.uint64(2**63 - 1)  # no ids, and no rank
_OTHER_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_LANE_BITS = LANES.bit_length() - 1
_TOGETHER = 128  # matches
_PATIENCE = 500  # evictions in a row, before a larger table is tried


class Merges(NamedTuple):
    byte_ids: Int32s
    table: UInt64s  # cuckoo hashing; an entry packs two ids and their rank
    results: Int32s  # by rank
    byte_ranks: Int32s  # by two bytes


def read_merges(
    ids: Mapping[str, int], pairs: Sequence[Sequence[str]], alphabet: Sequence[str]
) -> Merges:
    """`alphabet` has the piece of each byte. A piece whose id is MISSING is in no merge."""
    results = np.array([ids[left + right] for left, right in pairs], np.int32)
    ranks = {(ids[left], ids[right]): rank for rank, (left, right) in enumerate(pairs)}
    entries = np.array(
        [
            (left << _BITS | right) << _BITS | rank
            for (left, right), rank in ranks.items()
            if MISSING not in (left, right, results[rank])
        ],
        np.uint64,
    )
    byte_ids = np.array([ids.get(piece, MISSING) for piece in alphabet], np.int32)
    size, byte_ranks = 5 * len(entries) // 2 + 2, np.empty((256, 256), np.int32)
    while not _fill(merges := Merges(byte_ids, np.full(size, _FREE), results, byte_ranks), entries):
        size += size // 2
    return merges


@kernel
def _fill(merges: Merges, entries: UInt64s) -> bool:
    table = merges.table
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
    for first in range(256):
        for second in range(256):
            left, right = merges.byte_ids[first], merges.byte_ids[second]
            merges.byte_ranks[first, second] = _rank_of(table, left, right, min(left, right) >= 0)
    return True


@inline
def _slots_of(table: UInt64s, pair: np.uint64) -> tuple[np.uint64, np.uint64]:
    size, half = np.uint64(len(table)), np.uint64(32)
    return (pair * GOLDEN >> half) * size >> half, (pair * _OTHER_FACTOR >> half) * size >> half


@inline
def _rank_of(table: UInt64s, left: int, right: int, exists: bool) -> int:
    ids = np.uint64(np.int64(left) << _BITS | np.int64(right))
    pair = ids if exists else _FREE >> np.uint64(_BITS)
    one, other = _slots_of(table, pair)
    key = pair << np.uint64(_BITS)  # it cancels the ids of its own entry alone
    rank = min(table[one] ^ key, table[other] ^ key)
    is_beyond = np.int64(np.uint64(_NO_RANK) - rank) >> 63  # another `min` would become a branch
    return int((np.int64(rank) | is_beyond) & _NO_RANK)


@kernel
def merge_matches(merges: Merges, data: Bytes, matches: Int32s, tokens: Tokens) -> None:
    """Leave each token's id and stop at the index of its first byte. `matches` is used up.

    A match is a start, a stop, and room for a third number. Tokens form a linked list:
    `tokens.stops` leads to the next one, and `tokens.starts` is borrowed for the one before.
    """
    ranks = np.empty(len(data), np.int32)  # of merging a token with the next
    for first in range(0, len(matches), _TOGETHER):
        some = matches[first : first + _TOGETHER]
        _lay_out(merges, data, some, tokens, ranks)
        busy = _find_best_pairs(some, len(some), ranks)
        while busy:
            for match in range(busy):
                _merge(merges, some[match, 0], some[match, 1], some[match, 2], tokens, ranks)
            busy = _find_best_pairs(some, busy, ranks)


@inline
def _lay_out(merges: Merges, data: Bytes, matches: Int32s, tokens: Tokens, ranks: Int32s) -> None:
    """Make each byte a token."""
    one = np.uint64(1)  # unsigned indices spare numba's check for negative ones
    for position in range(np.uint64(matches[0, 0]), np.uint64(matches[-1, 1])):
        tokens.ids[position] = merges.byte_ids[data[position]]
        tokens.starts[position], tokens.stops[position] = position - one, position + one
        ranks[position] = merges.byte_ranks[data[position], data[position + one]]
    for match in range(len(matches)):
        ranks[matches[match, 1] - 1] = _NO_RANK


@inline
def _find_best_pairs(matches: Int32s, busy: int, ranks: Int32s) -> int:
    """Of the first `busy` matches, keep and count those with a pair to merge, and its place."""
    kept = np.uint64(0)
    for match in range(busy):
        start, stop = matches[match, 0], matches[match, 1]
        rank, left = _best_pair(ranks, start, stop)
        matches[kept, 0], matches[kept, 1], matches[kept, 2] = start, stop, left
        kept += np.uint64(rank != _NO_RANK)
    return int(np.int64(kept))


@inline
def _best_pair(ranks: Int32s, start: int, stop: int) -> tuple[int, int]:
    """The least rank, and the first place that has it."""
    best = least_ahead(ranks, start, stop - start)
    origin, position = int(np.int64(start)), start + LANES
    while position < stop:
        other = least_ahead(ranks, position, stop - position)
        if other >> _LANE_BITS < best >> _LANE_BITS:
            best, origin = other, position
        position += LANES
    return best >> _LANE_BITS, origin + (best & LANES - 1)


@inline
def _merge(
    merges: Merges, start: int, stop: int, place: int, tokens: Tokens, ranks: Int32s
) -> None:
    left = np.uint32(place)
    earlier, right = np.uint32(max(tokens.starts[left], start)), np.uint32(tokens.stops[left])
    later, merged = np.uint32(tokens.stops[right]), merges.results[np.uint32(ranks[left])]
    # No edge needs a branch. With no token before, `earlier` is `left`, whose rank is written
    # again. With none after, the next match gets a link to before its start, as it had already.
    tokens.ids[left], tokens.stops[left], tokens.starts[later] = merged, later, left
    ranks[earlier] = _rank_of(merges.table, tokens.ids[earlier], merged, place > start)
    ranks[left] = _rank_of(merges.table, merged, tokens.ids[later], bool(later < stop))
    ranks[right] = _NO_RANK
