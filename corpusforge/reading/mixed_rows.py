"""Reading the rows of many parts at once, at a cost that hardly grows with their number."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from corpusforge.kernels.arrays import Columns, Int64s, offsets_of
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.plan import Part
from corpusforge.reading.rows import join_rows, reordered

Picks = Int64s  # (rows, 3), with the columns:
PART, ROW, EPOCH = range(3)
_ROW_KEYS = {"max_length", "masks", "rows", "select", "corrupt", "labels", "tasks"}


class MixedRows:
    """Joins the parts whose rows are stored, masked and batched alike into one dataset: a pool."""

    def __init__(self, parts: Sequence[Part], mapped_shards: int) -> None:
        alike: dict[Any, list[int]] = {}
        for number, part in enumerate(parts):
            alike.setdefault(_treatment(part), []).append(number)
        self.pools: list[Dataset] = []
        self.pool_of, self._first_rows = np.zeros((2, len(parts)), np.int64)  # by part
        for members in alike.values():
            datasets = [parts[number].data for number in members]
            self.pool_of[members] = len(self.pools)
            self._first_rows[members] = offsets_of(list(map(len, datasets)))[:-1]
            self.pools.append(Dataset.joined(datasets, mapped_shards))
        self._redraws = np.array([pool.draws_masks for pool in self.pools])

    def require_vocabulary(self, model: Any) -> None:
        max(self.pools, key=lambda pool: pool.manifest.vocabulary_size).require_vocabulary(model)

    def place_of(self, part: int) -> tuple[Dataset, int]:
        """Return a part's pool, and the number there of its first row."""
        return self.pools[self.pool_of[part]], int(self._first_rows[part])

    def _pooled(self, picks: Picks) -> tuple[Int64s, Int64s]:
        """Return each row's pool, and its number there."""
        parts = picks[:, PART]
        return self.pool_of[parts], self._first_rows[parts] + picks[:, ROW]

    def read(self, picks: Picks, masks: Callable[[Dataset], tuple[int, float | None]]) -> Columns:
        """Return these rows, masked at the stage and rate that `masks` gives for their pool."""
        (pools, rows), epochs = self._pooled(picks), picks[:, EPOCH]

        def read_group(own: Int64s | slice) -> Columns:
            pool = self.pools[int(pools[own][0])]
            return pool.masked_rows(rows[own], epochs[own], *masks(pool))

        if len(self.pools) == 1 and np.count_nonzero(epochs) in (0, len(epochs)):
            return read_group(slice(None))  # the usual case, and a tenth of a small batch's time
        # Rows of the first epoch are read apart, so they keep their stored masks in any company.
        are_stored = (epochs == 0) & self._redraws[pools]
        return read_in_groups(2 * pools + are_stored, read_group)

    def lengths(self, picks: Picks) -> Int64s:
        (pools, rows), lengths = self._pooled(picks), np.empty(len(picks), np.int64)
        for pool in np.unique(pools):
            lengths[pools == pool] = self.pools[pool].lengths(rows[pools == pool])
        return lengths


def read_in_groups(groups: Int64s, read: Callable[[Int64s], Columns]) -> Columns:
    """Return rows in their order, though `read` is given the places of one group at a time."""
    order = groups.argsort(kind="stable")
    cuts = np.diff(groups[order]).nonzero()[0] + 1
    if not len(cuts):
        return read(order)
    return reordered(join_rows(list(map(read, np.split(order, cuts)))), order.argsort())


def _treatment(part: Part) -> tuple[Any, ...]:
    """Return all that decides the columns and masks of a part's rows, and their batches."""
    data, manifest = part.data, part.data.manifest
    stored = manifest.format_version, *(file.xxh3_128 for file in manifest.side_files)
    recipe = manifest.recipe.model_dump_json(include=_ROW_KEYS)
    batches = repr(data.batcher.contents), repr(data.options), data.recipe.model
    return stored, recipe, batches, part.task, data.rate, data.recipe.lacks_corruption
