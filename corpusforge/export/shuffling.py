"""Shuffles any number of documents or samples in level memory, by sorting them by random keys.

What does not fit in memory is dealt into scratch files by ranges of the keys, and each file is
then sorted in the same way. So the input is read once, and how it is cut has no bearing.
"""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from corpusforge.kernels.arrays import Columns, Lists
from corpusforge.kernels.grouping import group_by_size
from corpusforge.kernels.randomness import Rng, uniforms
from corpusforge.reading.rows import join_rows, reordered

_SORTED_BYTES = 32 << 20  # at once
_FILES = 128  # so up to 4 GB is dealt once, and up to 500 GB twice
_KEY = "shuffling key"


def shuffled(chunks: Iterable[Columns], rng: Rng, scratch: Path) -> Iterator[Columns]:
    """Yield the items of all chunks in a random order. Each has its lists in `input_ids`."""
    keyed = (own | {_KEY: uniforms(rng, len(own["input_ids"][1]) - 1)} for own in chunks)
    for chunk in _sorted(keyed, 0, 1, scratch):
        del chunk[_KEY]
        yield chunk


def _sorted(chunks: Iterable[Columns], low: float, high: float, scratch: Path) -> Iterator[Columns]:
    """Yield the items in the order of their keys, which are from `low` and below `high`."""
    groups: Iterator[Any] = map(join_rows, group_by_size(chunks, _bytes_in, _SORTED_BYTES))
    if len(head := list(islice(groups, 2))) < 2:
        yield from (reordered(group, group[_KEY].argsort(kind="stable")) for group in head)
        return
    bounds = np.linspace(low, high, _FILES + 1)
    with TemporaryDirectory(dir=scratch) as folder:
        for group in chain((head.pop(0) for _ in range(2)), groups):
            order = group[_KEY].argsort(kind="stable")
            cuts = group[_KEY][order].searchsorted(bounds)
            for number in np.flatnonzero(np.diff(cuts)).tolist():
                own = order[cuts[number] : cuts[number + 1]]
                set_aside(Path(folder, str(number)), reordered(group, own))
        for number in sorted(int(path.name) for path in Path(folder).iterdir()):
            dealt = take_back(Path(folder, str(number)))
            yield from _sorted(dealt, bounds[number], bounds[number + 1], scratch)


def set_aside(path: Path, chunk: Columns) -> None:
    """Append a chunk to a scratch file."""
    with path.open("ab") as file:
        pickle.dump(chunk, file, 5)


def take_back(path: Path) -> Iterator[Columns]:
    """Yield the chunks that were set aside in a file, if any were, and remove it."""
    path.touch()
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
    path.unlink()


def _bytes_in(chunk: Columns) -> int:
    columns = (own if isinstance(own, Lists) else [own] for own in chunk.values())
    return sum(array.nbytes for array in chain.from_iterable(columns))
