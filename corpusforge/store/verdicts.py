"""corpus/verdicts-*.arrow: which documents of a part are held out, which are removed, and why."""

from typing import NamedTuple, Self, cast, get_args

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, Bools, Bytes, Int64s
from corpusforge.storage.location import Location
from corpusforge.store.corpus_record import Reason
from corpusforge.store.files import File, view_arrow, write_arrow
from corpusforge.store.holdout import Hashed, Holdout

REASONS: dict[int, Reason] = dict(enumerate(get_args(Reason), 1))
KEPT, EXACT, NEAR, BENCHMARK, EXCLUDE, WHERE, SAMPLE = range(7)


class DocumentStatus(NamedTuple):
    """Says of each document in a part whether it is held out, and whether and why it is removed."""

    held_out: Bools
    reason: Bytes
    match: Int64s  # the document or benchmark item for which it was removed, or -1

    @classmethod
    def keeping(cls, held_out: Bools) -> Self:
        return cls(held_out, np.zeros(len(held_out), np.uint8), np.full(len(held_out), -1))

    @classmethod
    def read(cls, path: Location) -> Self:
        return cls.parse(path.read_bytes())

    @classmethod
    def parse(cls, data: bytes) -> Self:
        [columns] = view_arrow(pa.py_buffer(data))
        held_out, reason, match = (cast(Array, columns[name]).copy() for name in cls._fields)
        return cls(held_out.view(np.bool_), reason, match)

    @classmethod
    def of(cls, part: Hashed, holdout: Holdout, folder: Location, file: File | None) -> Self:
        """Return what a part's file of verdicts says, or without one what the rule says."""
        return cls.parse(file.read(folder)) if file else cls.keeping(holdout.holds(part))

    def write(self, folder: Location, path: str) -> File | None:
        columns = self._asdict() | {"held_out": self.held_out.view(np.uint8)}
        return write_arrow(folder, path, [columns])

    def in_split(self, split: str) -> Bools:
        """Return which documents are in this split, and not removed."""
        return np.asarray((self.held_out == (split == "validation")) & (self.reason == KEPT))
