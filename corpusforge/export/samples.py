"""A dataset's rows as unpadded columns, under the names that the model gives its arguments."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from corpusforge.batches.batch import filler_of
from corpusforge.batches.batcher import BatchOptions
from corpusforge.batches.families import ModelTraits, family_traits
from corpusforge.batches.features import SPAN_EDGES
from corpusforge.batches.placement import spread
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Columns, Lists
from corpusforge.kernels.grouping import group_by_size
from corpusforge.objectives.corruption import restore
from corpusforge.objectives.schema import IGNORED
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.reading.order import SHARDS_IN_USE
from corpusforge.reading.rows import join_rows

CHUNK_TOKENS = 1 << 21
_OF_MASKS = ("labels", *SPAN_EDGES, "span_offsets", "noise_rate")


# Yields the rows of some datasets in chunks, each after the dataset whose batcher suits it.
ReadRows = Callable[[list[Dataset]], Iterator[tuple[Dataset, dict[str, Any]]]]


def open_rows(folder: Folder, split: str) -> Dataset:
    """Open a split's rows for export."""
    options = BatchOptions(compact=True, model=_traits(folder))
    return Dataset(folder, split, options=options, mapped_shards=SHARDS_IN_USE)


def _traits(folder: Folder) -> ModelTraits:
    """No samples share a line, so it does not matter whether the model could tell them apart."""
    model = family_traits(folder.manifest.recipe.model)
    return replace(model, takes_block_masks=True, counts_from_pad=False)


def tasks_of(folders: list[Folder], split: str) -> list[Dataset]:
    """Open each task of the folders that have this split."""
    own = [open_rows(f, split) for f in folders if any(s.split == split for s in f.manifest.shards)]
    return [data.part(task, SHARDS_IN_USE) for data in own for task in data.tasks]


def stored_rows(datasets: list[Dataset]) -> Iterator[tuple[Dataset, dict[str, Any]]]:
    return ((data, rows) for data in datasets for rows in chunks_of(data))


def chunks_of(data: Dataset) -> Iterator[dict[str, Any]]:
    """Yield the stored rows in order, about CHUNK_TOKENS tokens at a time."""
    size = max(CHUNK_TOKENS // data.recipe.max_length, 1)
    for first in range(0, len(data), size):
        yield data.rows(np.arange(first, min(first + size, len(data))))


def in_large_chunks(chunks: Iterator[Any]) -> Iterator[Columns]:
    """Join small chunks, since each becomes a shard or row group."""
    groups = group_by_size(chunks, lambda own: len(own["input_ids"].values), CHUNK_TOKENS // 2)
    return map(join_rows, groups)


class Samples:
    """Yields samples in chunks. Documents that must not see each other are samples of their own."""

    def __init__(self, datasets: list[Dataset], read: ReadRows, unmasked: bool) -> None:
        self._datasets, self._read, self.pad = datasets, read, datasets[0].batcher.pad
        self._unmasked = unmasked and datasets[0].batcher.contents.has_targets
        self._batchers = {
            data: data.batcher_with(compact=True, model=_traits(data.files)) for data in datasets
        }

    def __iter__(self) -> Iterator[Columns]:
        first = None
        for data, rows in self._read(self._datasets):
            columns, contents = self._columns(data, rows), data.batcher.contents
            kind = contents.objective, contents.classes, set(columns)
            if (first := first or (data.name, kind))[1] != kind:
                raise CorpusforgeError(
                    f"{first[0]} and {data.name} have different columns or labels, which one "
                    "dataset cannot hold: export each to a folder of its own"
                )
            yield columns

    def widths(self) -> tuple[int, dict[str, int]]:
        """Return the most tokens in a sample, and the width of each column of another length."""
        if self._unmasked:
            return max(data.recipe.source_length for data in self._datasets), {}
        first = self._datasets[0]
        widths = dict.fromkeys(self._batchers[first].features(first.rows([0])).lists, 0)
        for data, rows in self._read(self._datasets) if widths else ():
            for name, lists in self._batchers[data].features(rows).lists.items():
                widths[name] = max(widths[name], int(np.diff(lists.offsets).max()))
        return max(data.recipe.max_length for data in self._datasets), widths

    def _columns(self, data: Dataset, rows: dict[str, Any]) -> Columns:
        if self._unmasked:
            restore(rows)
        features = self._batchers[data].features(rows)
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
        if data.recipe.model == "electra" and "labels" in columns:
            # Or the discriminator would take them.
            columns["generator_labels"] = columns.pop("labels")
        return columns
