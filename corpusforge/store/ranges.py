"""Reading ranges of a part's tokens, without fetching the rest.

On a disk, too, this is quicker than to map the file for the sake of a few ranges.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import IO, NamedTuple, Self

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, Bytes, Int64s, Lists, UInt64s
from corpusforge.store.corpus import view_buffer
from corpusforge.store.locations import Location

_EDGE_BYTES = 1 << 14  # at each end of a part, these say where its columns lie
_OBJECT_BYTES = 1000  # what an index takes of memory beside its numbers


@contextmanager
def open_part(path: Location) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            yield stream
    except (EOFError, pa.ArrowInvalid):
        raise OSError(f"{path} was damaged during the build") from None


class PartIndex(NamedTuple):
    """All of a part but its tokens, and the bytes at which those start."""

    offsets: Array
    hashes: UInt64s
    id_hashes: UInt64s
    turn_labels: Lists
    id_type: np.dtype[np.generic]
    ids_at: int
    marks_at: int

    @classmethod
    def read(cls, stream: IO[bytes]) -> Self:
        size = stream.seek(0, 2)
        image = np.empty(size, np.uint8)  # of the file; untouched pages take no memory
        head = min(size, _EDGE_BYTES)
        tail = max(size - _EDGE_BYTES, head)
        _read_into(image[:head], stream, 0)
        _read_into(image[tail:], stream, tail)
        part = view_buffer(pa.py_buffer(image))

        def place(column: Array) -> int:
            return int(column.ctypes.data - image.ctypes.data)

        for run in [part.offsets], [part.hashes, *part.turn_labels, part.id_hashes]:  # neighbours
            spans = [
                (place(column), place(column) + column.nbytes) for column in run if len(column)
            ]
            if spans and (start := max(min(spans)[0], head)) < (stop := min(max(spans)[1], tail)):
                _read_into(image[start:stop], stream, start)
        kept = deepcopy((part.offsets, part.hashes, part.id_hashes, part.turn_labels))
        return cls(*kept, part.ids.dtype, place(part.ids), place(part.marks))

    @property
    def size(self) -> int:
        columns = self.offsets, self.hashes, self.id_hashes, *self.turn_labels
        return _OBJECT_BYTES + sum(column.nbytes for column in columns)

    def read_tokens(self, stream: IO[bytes], ranges: Int64s, total: int) -> tuple[Array, Bytes]:
        """The ids and marks in these rows of start and stop, which have `total` tokens."""
        ids, marks, place = np.empty(total, self.id_type), np.empty(total, np.uint8), 0
        for start, stop in ranges.tolist():
            end = place + stop - start
            _read_into(ids[place:end].view(np.uint8), stream, self.ids_at + start * ids.itemsize)
            _read_into(marks[place:end], stream, self.marks_at + start)
            place = end
        return ids, marks


def _read_into(target: Bytes, stream: IO[bytes], position: int) -> None:
    if len(target):
        stream.seek(position)
        if stream.readinto(target) != len(target):  # type: ignore[attr-defined]
            raise EOFError
