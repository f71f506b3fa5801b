"""A dataset's rows as unpadded columns, under the names that the model gives its arguments."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from corpusforge.batches.batch import filler_of
from corpusforge.batches.batcher import BatchOptions
from corpusforge.batches.families import family_traits
from corpusforge.batches.features import SPAN_EDGES
from corpusforge.batches.placement import spread
from corpusforge.kernels.arrays import Columns, Lists
from corpusforge.objectives.corruption import restore
from corpusforge.objectives.schema import IGNORED
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.reading.order import SHARDS_IN_USE

CHUNK_TOKENS = 1 << 21
_OF_MASKS = ("labels", *SPAN_EDGES, "span_offsets", "noise_rate")


def open_rows(folder: Folder, split: str) -> Dataset:
    """Open a split's rows for export.

    No samples share a line, so it does not matter whether the model could tell them apart.
    """
    model = family_traits(folder.manifest.recipe.model)
    model = replace(model, takes_block_masks=True, counts_from_pad=False)
    options = BatchOptions(compact=True, model=model)
    return Dataset(folder, split, options=options, mapped_shards=SHARDS_IN_USE)


def chunks_of(data: Dataset) -> Iterator[dict[str, Any]]:
    """Yield the stored rows in order, about CHUNK_TOKENS tokens at a time."""
    size = max(CHUNK_TOKENS // data.recipe.max_length, 1)
    for first in range(0, len(data), size):
        yield data.rows(np.arange(first, min(first + size, len(data))))


class Samples:
    """Yields samples in chunks. Documents that must not see each other are samples of their own."""

    def __init__(self, data: Dataset, unmasked: bool) -> None:
        self._data, self.pad = data, data.batcher.pad
        self._unmasked = unmasked and data.batcher.contents.has_targets

    def __iter__(self) -> Iterator[Columns]:
        return map(self._columns, chunks_of(self._data))

    def widths(self) -> tuple[int, dict[str, int]]:
        """Return the most tokens in a sample, and the width of each column of another length."""
        data = self._data
        if self._unmasked:
            return data.recipe.source_length, {}
        widths = dict.fromkeys(data.batcher.features(data.rows([0])).lists, 0)
        for rows in chunks_of(data) if widths else ():
            for name, lists in data.batcher.features(rows).lists.items():
                widths[name] = max(widths[name], int(np.diff(lists.offsets).max()))
        return data.recipe.max_length, widths

    def _columns(self, rows: dict[str, Any]) -> Columns:
        if self._unmasked:
            restore(rows)
        features = self._data.batcher.features(rows)
        tokens = {
            name: spread(values, features.offsets, filler_of(name, 0)).astype(np.int32)
            for name, values in features.tokens.items()
        }
        for name in tokens.keys() & SPAN_EDGES:  # from places in the chunk to places in a sample
            starts = np.repeat(features.sequences[:-1], np.diff(features.sequences))
            tokens[name] -= starts * (tokens["labels"] != IGNORED)
        columns: Columns = {name: Lists(tokens[name], features.sequences) for name in tokens}
        for name, (values, offsets) in features.lists.items():
            columns[name] = Lists(values.astype(np.int32), offsets)
        own_rows = features.offsets.searchsorted(features.sequences[:-1], "right") - 1
        columns |= {name: values[own_rows] for name, values in features.rows.items()}
        columns.pop("text_tokens", None)  # it counts those of a whole row
        if self._unmasked:
            return {name: columns[name] for name in columns if name not in _OF_MASKS}
        if self._data.recipe.model == "electra" and "labels" in columns:
            # Or the discriminator would take them.
            columns["generator_labels"] = columns.pop("labels")
        return columns
