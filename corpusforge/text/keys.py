"""A hash set of byte strings for kernels. Keys are numbered in the order they arrive."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Int32s, Int64s, UInt64s
from corpusforge.kernels.bits import SPARE, list_flags
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import COPY_BYTES, copy_ahead, load_unaligned, prefetch
from corpusforge.text.buffers import PADDING, Texts, eight_bytes

_HEAD_BYTES = 15
FIRST_ROOM, _GROWTH = 1 << 18, 4  # a set grows, since a small one stays in the cache
_HALF = np.uint64(32)
_BATCH = 1024  # of keys whose cache misses overlap

Head = tuple[np.uint64, np.uint64]


class KeySet(NamedTuple):
    slots: Int32s  # open addressing: a key's number plus one, or 0 for a free slot
    heads: UInt64s  # by the content of a slot; see `_head_of`
    offsets: Int32s  # key k is data[offsets[k]:offsets[k + 1]]
    data: Bytes
    size: Int64s  # one element: the number of keys

    @classmethod
    def empty(cls, max_keys: int, max_bytes: int) -> Self:
        slots = np.zeros(1 << (2 * max_keys - 1).bit_length(), np.int32)  # at most half full
        heads, offsets = np.empty((max_keys + 1, 2), np.uint64), np.empty(max_keys + 1, np.int32)
        heads[0] = offsets[0] = 0
        data = np.empty(max_bytes + PADDING, np.uint8)
        return cls(slots, heads, offsets, data, np.zeros(1, np.int64))

    @property
    def room(self) -> int:
        return len(self.heads) - 1

    def enlarged(self) -> Self:
        """Return a set with more room, and the same keys under the same numbers."""
        larger = self.empty(_GROWTH * self.room, _GROWTH * (len(self.data) - PADDING))
        add_keys(larger, *self.texts)
        return larger

    @property
    def texts(self) -> Texts:
        """The keys so far, without a copy."""
        return Texts(self.data, self.offsets[: self.size[0] + 1])  # type: ignore[arg-type]

    def since(self, first: int) -> Texts:
        """Return the keys from number `first` on."""
        offsets = self.offsets[first : self.size[0] + 1]
        return Texts.join([self.data[offsets[0] : offsets[-1]]], np.diff(offsets))


@inline
def _head_of(data: Bytes, start: int, stop: int) -> Head:
    """Pack a key's first fifteen bytes and its length into two numbers, its head.

    For nearly every key, comparing heads is enough.
    """
    return _trim(load_unaligned(data, start), load_unaligned(data, start + 8), stop - start)


@inline
def _trim(first: np.uint64, second: np.uint64, length: int) -> Head:
    """Make a key's head from sixteen bytes that start with it.

    Two shifts make the first mask, since one cannot move 64 bits.
    """
    ones, half = ~np.uint64(0), np.uint64(4 * min(length, 8))
    more = np.uint64(8 * min(max(length - 8, 0), _HEAD_BYTES - 8))
    told = np.uint64(min(length, 0xFF)) << np.uint64(56)
    return first & ~(ones << half << half), second & ~(ones << more) | told


@inline
def _hash_head(head: Head) -> np.uint64:
    state = head[0] * GOLDEN
    return (state ^ (state >> _HALF) ^ head[1]) * GOLDEN


@inline
def _home(keys: KeySet, state: np.uint64) -> np.uint64:
    return (state >> _HALF) * np.uint64(np.uint32(len(keys.slots))) >> _HALF


@inline
def _first_slot(keys: KeySet, head: Head, data: Bytes, start: int, stop: int) -> np.uint64:
    state, position = _hash_head(head), start + _HEAD_BYTES
    while position < stop:
        state = (state ^ (state >> _HALF) ^ eight_bytes(data, position, stop)) * GOLDEN
        position += 8
    return _home(keys, state)


@inline
def _has_head(keys: KeySet, entry: int, head: Head) -> bool:
    row = np.uint32(entry)
    return not (keys.heads[row, 0] ^ head[0]) | (keys.heads[row, 1] ^ head[1])


@inline
def _has_tail(keys: KeySet, key: int, data: Bytes, start: int, stop: int) -> bool:
    shift = keys.offsets[key] - start
    same, position = keys.offsets[key + 1] == stop + shift, start + _HEAD_BYTES
    while same and position < stop:
        stored = eight_bytes(keys.data, position + shift, stop + shift)
        same, position = stored == eight_bytes(data, position, stop), position + 8
    return bool(same)


@inline
def _slot_of(keys: KeySet, data: Bytes, start: int, stop: int) -> np.uint64:
    """Return the slot that holds the key data[start:stop], or the free slot where it belongs."""
    head = _head_of(data, start, stop)
    slot = np.uint64(_first_slot(keys, head, data, start, stop))
    while keys.slots[slot]:
        entry = keys.slots[slot]
        if _has_head(keys, entry, head) and (
            stop - start <= _HEAD_BYTES or _has_tail(keys, entry - 1, data, start, stop)
        ):
            break
        slot = (slot + np.uint64(1)) & np.uint64(len(keys.slots) - 1)
    return slot


@inline
def find_key(keys: KeySet, data: Bytes, start: int, stop: int) -> int:
    """Return the number of the key data[start:stop], or -1."""
    return int(keys.slots[_slot_of(keys, data, start, stop)] - 1)


@kernel
def add_keys(keys: KeySet, data: Bytes, cuts: Array) -> Int32s:
    """Return the number of each key data[cuts[i]:cuts[i + 1]], and add those that are new.

    If the set fills up, the result stops before the first key that did not fit.
    """
    numbers = np.empty(len(cuts) - 1, np.int32)
    heads, missed = np.empty((2, _BATCH), np.uint64), np.empty(_BATCH + SPARE, np.int32)
    doubts = np.empty(_BATCH + SPARE, np.uint8)
    for first in range(0, len(numbers), _BATCH):
        batch = numbers[first : first + _BATCH]
        _guess(keys, data, cuts[first:], batch, heads, doubts)
        for miss in range(list_flags(doubts, len(batch), 1, first, missed, 0)):
            piece = missed[miss]
            numbers[piece] = _add_key(keys, data, cuts[piece], cuts[piece + 1])
            if numbers[piece] < 0:
                return numbers[:piece]
    return numbers


def add_keys_growing(
    keys: KeySet, data: Bytes, cuts: Array, most_keys: int
) -> tuple[KeySet, Int32s]:
    """Add keys as `add_keys` does, enlarging the set up to `most_keys`.

    Return it and the numbers.
    """
    numbers = add_keys(keys, data, cuts)
    while len(numbers) < len(cuts) - 1 and keys.room < most_keys:
        keys = keys.enlarged()
        numbers = np.append(numbers, add_keys(keys, data, cuts[len(numbers) :]))
    return keys, numbers


def number_distinct(texts: Texts) -> tuple[KeySet, Int32s]:
    """Return the set of the non-empty `texts`, and the number of each in it."""
    most = len(texts.offsets)
    keys = KeySet.empty(min(most, FIRST_ROOM), int(texts.offsets[-1]))
    return add_keys_growing(keys, texts.data, texts.offsets, most)


@inline
def _guess(
    keys: KeySet, data: Bytes, cuts: Array, numbers: Int32s, heads: UInt64s, doubts: Bytes
) -> None:
    """Give each string the number of the key in its first slot, and flag any that may be wrong.

    If the set holds only "the", then "the" gets the number 0 and no doubt, and "cat" gets a doubt.
    Each loop fetches what the next one reads, or is vectorised, and none has a branch.
    """
    firsts, seconds = heads[0], heads[1]
    for piece in range(len(numbers)):
        start = cuts[piece]
        firsts[piece], seconds[piece] = load_unaligned(data, start), load_unaligned(data, start + 8)
    for piece in range(len(numbers)):
        head = _trim(firsts[piece], seconds[piece], cuts[piece + 1] - cuts[piece])
        firsts[piece], seconds[piece] = head
        numbers[piece] = _home(keys, _hash_head(head))
    for piece in range(len(numbers)):
        prefetch(keys.slots, numbers[piece])
    for piece in range(len(numbers)):
        numbers[piece] = entry = keys.slots[np.uint32(numbers[piece])]
        prefetch(keys.heads, 2 * entry)
    for piece in range(len(numbers)):
        doubts[piece] = not _has_head(keys, numbers[piece], (firsts[piece], seconds[piece]))
    for piece in range(len(numbers)):
        doubts[piece] |= cuts[piece + 1] - cuts[piece] > _HEAD_BYTES
        numbers[piece] -= 1


@inline
def _add_key(keys: KeySet, data: Bytes, start: int, stop: int) -> int:
    """Add the key data[start:stop] if it is new. Return its number, or -1 if there is no room."""
    slot = _slot_of(keys, data, start, stop)
    if keys.slots[slot] == 0:
        key = keys.size[0]
        used = keys.offsets[key]
        if key + 1 == len(keys.heads) or used + stop - start > len(keys.data) - PADDING:
            return -1
        for offset in range(0, stop - start, COPY_BYTES):
            copy_ahead(data, start + offset, keys.data, used + offset)
        keys.heads[key + 1, 0], keys.heads[key + 1, 1] = _head_of(data, start, stop)
        keys.offsets[key + 1] = used + stop - start
        keys.slots[slot] = keys.size[0] = key + 1
    return int(keys.slots[slot] - 1)
