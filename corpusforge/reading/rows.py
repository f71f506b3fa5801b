"""Random access to the rows of memory-mapped shards."""

import os
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numba import carray

from corpusforge.errors import CorpusforgeError
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bytes, Columns, Int64s, Lists, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.reading.folders import Folder
from corpusforge.reading.order import SHARDS_IN_USE
from corpusforge.simd import copy_from, pointer_to
from corpusforge.store.files import map_arrow
from corpusforge.store.manifest import Shard

_TRUSTED_SECONDS = 0.5
ShardLists = Sequence[tuple[Folder, Sequence[Shard]]]


class _Mapped(NamedTuple):
    batches: list[Columns]  # these views keep the file mapped
    table: Int64s  # by record batch: its first row, and the addresses of its values and offsets
    path: str
    status: os.stat_result


class ShardRows:
    """The rows of these folders' shards, numbered on. Each folder's last shards stay mapped."""

    def __init__(self, lists: ShardLists, mapped_shards: int) -> None:
        self._lists, self._mapped_shards = lists, mapped_shards
        self.shards = [shard for _, shards in lists for shard in shards]
        self.first_rows = offsets_of([shard.rows for shard in self.shards])
        self._folders = [folder for folder, shards in lists for _ in shards]
        self._checked = [0.0] * len(self.shards)  # when each file was last seen unchanged
        self._maps: list[Any] = []  # by shard
        for folder, shards in lists:
            # Bound to `self`, the cache would be in a cycle, and keep its maps until a collection.
            own = lru_cache(mapped_shards)(partial(_map, folder, self.shards, self.first_rows))
            self._maps += [own] * len(shards)

    def __reduce__(self) -> tuple[Any, ...]:
        return ShardRows, (self._lists, self._mapped_shards)

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    def shards_of(self, rows: Int64s) -> Int64s:
        if len(rows) == 0 or rows.min() < 0 or rows.max() >= len(self):
            raise IndexError(f"give one or more rows from 0 to {len(self) - 1}")
        return self.first_rows.searchsorted(rows, "right") - 1

    def take(self, rows: Int64s) -> Columns:
        """Return copies of the rows, as they are stored."""
        mapped, addresses, places = self._find(rows)
        columns: Columns = {}
        for index, (name, stored) in enumerate(mapped[0].batches[0].items()):
            dtype = (stored.values if isinstance(stored, Lists) else stored).dtype
            data, offsets = _gather(addresses, index, places, dtype.itemsize)
            values = data.view(dtype)
            columns[name] = Lists(values, offsets) if isinstance(stored, Lists) else values
        return columns

    def lengths(self, rows: Int64s) -> Int64s:
        mapped, addresses, places = self._find(rows)
        column = list(mapped[0].batches[0]).index("input_ids")
        return np.diff(_gather(addresses, column, places, 0)[1])

    def _find(self, rows: Int64s) -> tuple[list[_Mapped], Int64s, Int64s]:
        """Return the shards to hold on to, and each row's record batch and place in it."""
        shards, now = sorted(set(self.shards_of(rows).tolist())), time.monotonic()
        # To look at hundreds of files for each batch would take longer than to read its rows.
        due, maps = now - _TRUSTED_SECONDS * (len(shards) > SHARDS_IN_USE), self._maps
        mapped = [self._intact(n, now) if self._checked[n] <= due else maps[n](n) for n in shards]
        table = np.concatenate([shard.table for shard in mapped])
        batches = table[:, 0].searchsorted(rows, "right") - 1
        addresses = table[:, 1:].reshape(len(table), -1, 2).take(batches, axis=0)
        return mapped, addresses, rows - table[:, 0][batches]

    def _intact(self, shard: int, time_now: float) -> _Mapped:
        """Return a shard's map, made anew if its file changed. A stale one could crash us."""
        self._checked[shard] = time_now
        mapped, version = self._maps[shard](shard), self._folders[shard].version
        try:
            now = os.stat(mapped.path)  # noqa: PTH116
        except FileNotFoundError:  # the map outlives a file that is removed or replaced
            now = mapped.status
        if now.st_ino == mapped.status.st_ino and version(now) != version(mapped.status):
            self._maps[shard].cache_clear()
            mapped = self._maps[shard](shard)
        return cast(_Mapped, mapped)


def reordered(columns: Columns, order: Int64s) -> Columns:
    """Return the rows at these places."""

    def pick(column: Array | Lists) -> Array | Lists:
        if not isinstance(column, Lists):
            return column[order]
        lengths = column.offsets[order + 1] - column.offsets[order]
        return Lists(gather(column.values, column.offsets[order], lengths), offsets_of(lengths))

    return {name: pick(column) for name, column in columns.items()}


def join_rows(parts: Sequence[Columns]) -> Columns:
    """Return the rows of all the parts, in the columns that they share."""
    if len(parts) == 1:
        return parts[0]
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: _join([part[name] for part in parts]) for name in names}


def _join(columns: list[Any]) -> Array | Lists:
    if not isinstance(columns[0], Lists):
        return np.concatenate(columns)
    lengths = np.concatenate([np.diff(column.offsets) for column in columns])
    return Lists(np.concatenate([column.values for column in columns]), offsets_of(lengths))


def _map(folder: Folder, shards: Sequence[Shard], first_rows: Int64s, index: int) -> _Mapped:
    shard = shards[index]
    with folder.holding(shard) as path:
        status, batches = path.stat(), map_arrow(path)
    bounds = offsets_of([len(batch["input_ids"][1]) - 1 for batch in batches])
    if bounds[-1] != shard.rows:  # rows are read by address, so this count must be true
        raise CorpusforgeError(
            f"{folder.name}/{shard.path} has {bounds[-1]:,} rows, and its manifest says "
            f"{shard.rows:,}: copy the manifest again"
        )
    addresses = [np.ravel(list(map(_addresses_of, batch.values()))) for batch in batches]
    table = np.column_stack([first_rows[index] + bounds[:-1], addresses])
    return _Mapped(batches, table, str(path), status)


def _addresses_of(column: Array | Lists) -> tuple[int, int]:
    if isinstance(column, Lists):
        return column.values.ctypes.data, column.offsets.ctypes.data
    return column.ctypes.data, 0


@kernel
def _gather(addresses: Int64s, column: int, places: Int64s, width: int) -> tuple[Bytes, Int64s]:
    """Return the bytes and offsets of one column of some rows, whose values have `width` bytes.

    Row r is at `places[r]` in the arrays at `addresses[r, column]`. From the lists [[7], [8, 9]],
    places [1, 0] give 8 9 7 and the offsets [0 2 3]. This takes addresses because a batch's rows
    lie in many arrays, and a call for each would be slow.
    """
    starts, offsets = places.copy(), np.zeros(len(places) + 1, np.int64)
    for row, place in enumerate(places):
        length = 1
        if addresses[row, column, 1]:
            bounds = carray(pointer_to(addresses[row, column, 1] + 4 * place), 2, np.int32)
            starts[row], length = bounds[0], bounds[1] - bounds[0]
        offsets[row + 1] = offsets[row] + length
    data = np.empty(offsets[-1] * width, np.uint8)
    for row in range(len(places)):
        address, length = addresses[row, column, 0], offsets[row + 1] - offsets[row]
        copy_from(address + starts[row] * width, data, offsets[row] * width, length * width)
    return data, offsets
