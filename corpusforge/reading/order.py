"""The order of one task's rows in each epoch, computed for any position and never stored.

Shards are permuted, then the rows within each group of a few shards. So only a few shards are
in use at a time, which suits both the page cache and a download. For several machines, that
order is cut into equal stretches, which take turns to give a row.
"""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Int64s, offsets_of
from corpusforge.kernels.randomness import derive_key, generator, mix, permutation

GROUP_SHARDS = 4
SHARDS_IN_USE = 2 * GROUP_SHARDS  # a batch or a bucket can span two groups
_ROUNDS = 8


class Order:
    """Shuffles the items (rows, or runs of rows) of shards of these sizes, unless `key` is None."""

    def __init__(self, sizes: Int64s, key: int | None, machines: int = 1) -> None:
        self._sizes, self._firsts, self._key = sizes, offsets_of(sizes), key
        self._machines = machines
        self._last: tuple[int, tuple[Int64s, Int64s, Int64s]] | None = None

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def items(self, places: Int64s, epochs: Int64s | int) -> Int64s:
        """Return the items at these places of one epoch, or of epochs that ascend."""
        places, epochs = self._in_stretches(places), np.full(len(places), epochs)
        if self._key is None:
            return places
        own = range(epochs[0], epochs[-1] + 1)
        keys = np.array([derive_key(self._key, epoch) for epoch in own])[epochs - own.start]
        if len(self._sizes) == 1:  # a small source, which may pass through many epochs
            return _locate(places, self._firsts, self._firsts[:1], keys)
        items = np.empty_like(places)
        for epoch in own:
            _, bounds, firsts = self._shards_in(epoch)
            span = slice(*epochs.searchsorted([epoch, epoch + 1]))
            items[span] = _locate(places[span], bounds, firsts, keys[span])
        return items

    def next_group(self, place: int, epoch: int) -> list[int]:
        """Return the shards that this place's machine reads next in the epoch."""
        shards, bounds, _ = self._shards_in(epoch)
        last = place + (len(self) - 1 - place) // self._machines * self._machines
        now, end = bounds.searchsorted(self._in_stretches(np.array([place, last])), "right") - 1
        first = (now // GROUP_SHARDS + 1) * GROUP_SHARDS
        return list(map(int, shards[first : first + GROUP_SHARDS])) if first <= end else []

    def _in_stretches(self, places: Int64s) -> Int64s:
        if self._machines == 1:
            return places
        length, longer = divmod(len(self), self._machines)
        offsets, turns = np.divmod(places, self._machines)
        return np.asarray(turns * length + np.minimum(turns, longer) + offsets)

    def _shards_in(self, epoch: int) -> tuple[Int64s, Int64s, Int64s]:
        """Return the shards in order, the places where they begin, and their first items."""
        if self._last is None or self._last[0] != epoch:
            shards = np.arange(len(self._sizes))
            if self._key is not None:
                shards = permutation(generator(self._key, "shards", epoch), len(shards))
            self._last = epoch, (shards, offsets_of(self._sizes[shards]), self._firsts[shards])
        return self._last[1]


@kernel
def _locate(places: Int64s, bounds: Int64s, firsts: Int64s, keys: Int64s) -> Int64s:
    """Return the item at each of these places of an epoch, shuffled by its key.

    The epoch's shard s has the places bounds[s]:bounds[s + 1], and items from firsts[s] on.
    """
    items = np.empty(len(places), np.int64)
    for index, place in enumerate(places):
        shard = (np.searchsorted(bounds, place, "right") - 1) // GROUP_SHARDS * GROUP_SHARDS
        low, high = bounds[shard], bounds[min(shard + GROUP_SHARDS, len(firsts))]
        place = low + _permute(place - low, high - low, keys[index] + shard)
        while bounds[shard + 1] <= place:
            shard += 1
        items[index] = firsts[shard] + place - bounds[shard]
    return items


@inline
def _permute(index: int, count: int, key: int) -> int:
    """Return where `index` goes in the permutation of range(count) that `key` chooses.

    It is a Feistel network, applied again until the result lands in the range.
    """
    bits = 2
    while 1 << 2 * bits < count:
        bits += 1
    low_bits, secret = (1 << bits) - 1, mix(np.uint64(key))
    while True:
        left, right = index >> bits, index & low_bits
        for turn in range(_ROUNDS):
            noise = mix(secret + np.uint64(right * _ROUNDS + turn)) >> np.uint64(32)
            left, right = right, left ^ (int(np.int64(noise)) & low_bits)
        index = left << bits | right
        if index < count:
            return index
