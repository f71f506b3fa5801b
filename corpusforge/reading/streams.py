"""A loader's sources, as one endless stream of rows for each task of each dataset."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Int64s
from corpusforge.kernels.randomness import derive_key
from corpusforge.reading.dataset import Dataset, load
from corpusforge.reading.folders import widest_folder
from corpusforge.reading.order import SHARDS_IN_USE, Order
from corpusforge.reading.training_progress import Schedule
from corpusforge.store.side_files import WORDS

Source = str | os.PathLike[str] | Dataset
Sources = Source | Sequence[Source] | Mapping[Any, float | Callable[[int], float]]


class RowStream:
    """The endless, shuffled items of one task of one dataset: runs of rows for XLNet, else rows."""

    def __init__(
        self, source: Dataset, task: str, weight: Schedule, seed: int | None, machines: int
    ) -> None:
        self.data = data = source.part(task, mapped_shards=SHARDS_IN_USE)
        self.name = f"{data.name}:{task}" if data.recipe.tasks else data.name
        self.task, self.weight = task, weight
        self.run_length = data.specs[task].rows.run_length
        self.fingerprint = derive_key(*(shard.xxh3_128 for shard in data.shards))
        sizes = np.array([shard.rows // self.run_length for shard in data.shards])
        key = None if seed is None else derive_key(seed, self.fingerprint)
        self._order, self.machines = Order(sizes, key, machines), machines
        self._own, self._coming = range(1), list[int]()
        self.size = len(self._order)
        # The weight is the source's share of the tokens, which its tasks divide by their sizes.
        self.items_per_token = self.size / source.tokens

    def read_for(self, machines: range) -> None:
        """Record which machines this rank reads for, so that only their shards are fetched."""
        if len(machines) != len(self._own):
            self.data = self.data.part(self.task, SHARDS_IN_USE * len(machines))
        self._own = machines

    def take(self, start: int, count: int, epoch_size: int) -> tuple[Int64s, Int64s]:
        """Return the first row and the epoch of `count` items, in epochs of `epoch_size` items."""
        epochs, places = np.divmod(np.arange(start, start + count), epoch_size)
        items = [
            self._order.items(places[epochs == epoch], epoch)
            for epoch in range(epochs[0], epochs[-1] + 1)
        ]
        lasts = [last for own in self._own for last in range(own, count, self.machines)[-1:]]
        coming = [shard for n in lasts for shard in self._order.next_group(places[n], epochs[n])]
        if coming != self._coming:
            self._coming = coming
            self.data.files.fetch_ahead([self.data.shards[shard] for shard in coming])
        return np.concatenate(items) * self.run_length, epochs


def open_streams(
    sources: Sources,
    split: str,
    seed: int | None,
    plugins: Sequence[type],
    machines: int,
    temperature: float | None,
) -> list[RowStream]:
    """Open a stream for each task of each source.

    Sources that come without weights are mixed by their tokens to the power `temperature`.
    """
    names: list[Any] = list(sources) if isinstance(sources, Mapping | list | tuple) else [sources]
    if not names or not all(isinstance(name, str | os.PathLike | Dataset) for name in names):
        raise CorpusforgeError(
            "sources must be a folder, a dataset from load(), a list of those, or a mapping of "
            "those to weights"
        )
    if temperature is not None and isinstance(sources, Mapping):
        raise CorpusforgeError(
            "give weights or a temperature, not both: name the sources in a list"
        )
    if not 0 <= (power := 1 if temperature is None else temperature) <= 1:
        raise CorpusforgeError(
            f"temperature is the power of each size, from 0 (equal shares) to 1, not {power}"
        )
    streams = []
    for source in names:
        data = source if isinstance(source, Dataset) else load(source, split, plugins=plugins)
        weight = sources[source] if isinstance(sources, Mapping) else data.tokens**power
        streams += [RowStream(data, task, weight, seed, machines) for task in data.tasks]
    widest_folder([stream.data.files for stream in streams])
    for stream in streams[1:]:
        _require_mixable(streams[0], stream)
    return streams


def _require_mixable(first: RowStream, other: RowStream) -> None:
    def traits(stream: RowStream) -> dict[str, object]:
        checksums = {file.path: file.xxh3_128 for file in stream.data.manifest.side_files}
        return {
            "word vocabularies: build one dataset from all the text": checksums.get(WORDS),
            "run lengths: build both with the same rows.run_length": stream.run_length,
            "splits: give each split a loader of its own": stream.data.split,
        }

    theirs = traits(other)
    for trait, value in traits(first).items():
        if theirs[trait] != value:
            raise CorpusforgeError(f"{first.name} and {other.name} have different {trait}")
