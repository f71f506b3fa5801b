"""Reading ranges of a part's tokens, without fetching the rest.

On a disk, too, this is quicker than to map the file for the sake of a few ranges.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple, Self

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, Bytes, Int64s, Lists, UInt64s
from corpusforge.storage.location import Location
from corpusforge.store.corpus import view_buffer

_EDGE_BYTES = 1 << 14  # at each end of a part, these say where its columns lie


@contextmanager
def open_part(path: Location) -> Iterator[IO[bytes]]:
    """Open a file that this build wrote. If it is too short or garbled, raise an OSError."""
    try:
        with path.open() as stream:
            yield stream
    except (EOFError, pa.ArrowInvalid):
        raise OSError(f"{path} was damaged during the build") from None


class StoredArray(NamedTuple):
    """Where an array lies in a file."""

    dtype: np.dtype[np.generic]
    start: int
    length: int

    def read(self, stream: IO[bytes], first: int, last: int) -> Array:
        values = np.empty(last - first, self.dtype)
        self.read_into(values, stream, first)
        return values

    def read_into(self, target: Array, stream: IO[bytes], first: int) -> None:
        _read_into(target, stream, self.start + first * target.itemsize)


class PartLayout(NamedTuple):
    """Where each column of a part lies in its file."""

    ids: StoredArray
    marks: StoredArray
    offsets: StoredArray
    hashes: StoredArray
    turn_labels: StoredArray
    turn_offsets: StoredArray

    def read_tokens(self, stream: IO[bytes], ranges: Int64s, total: int) -> tuple[Array, Bytes]:
        """Return the ids and marks in these rows of start and stop, which have `total` tokens."""
        ids, marks, place = np.empty(total, self.ids.dtype), np.empty(total, np.uint8), 0
        for start, stop in ranges.tolist():
            end = place + stop - start
            self.ids.read_into(ids[place:end], stream, start)
            self.marks.read_into(marks[place:end], stream, start)
            place = end
        return ids, marks

    def read_turns(self, stream: IO[bytes], first: int, last: int) -> Lists:
        """Return the turns' labels of documents first:last."""
        if not self.turn_labels.length:
            return Lists(np.empty(0, np.uint8), np.zeros(last - first + 1, np.int32))
        offsets = self.turn_offsets.read(stream, first, last + 1)
        return Lists(
            self.turn_labels.read(stream, *offsets[[0, -1]].tolist()), offsets - offsets[0]
        )


class PartIndex(NamedTuple):
    """The lengths and hashes of a part's documents, and where the rest lies."""

    offsets: Array
    hashes: UInt64s
    id_hashes: UInt64s
    layout: PartLayout

    @classmethod
    def read(cls, stream: IO[bytes]) -> Self:
        size = stream.seek(0, 2)
        # Only touched pages take memory. numpy would ask for huge pages.
        image = np.frombuffer(mmap.mmap(-1, max(size, 1)), np.uint8)  # of the file
        head = min(size, _EDGE_BYTES)
        tail = max(size - _EDGE_BYTES, head)
        _read_into(image[:head], stream, 0)
        _read_into(image[tail:size], stream, tail)
        part, origin = view_buffer(pa.py_buffer(image)), image.ctypes.data

        def place(column: Array) -> StoredArray:
            return StoredArray(column.dtype, column.ctypes.data - origin, len(column))

        for run in [part.offsets], [part.hashes, part.id_hashes]:  # neighbours take one read
            spans = [
                (at := place(column).start, at + column.nbytes) for column in run if len(column)
            ]
            if spans and (start := max(min(spans)[0], head)) < (stop := min(max(spans)[1], tail)):
                _read_into(image[start:stop], stream, start)
        columns = part.ids, part.marks, part.offsets, part.hashes, *part.turn_labels
        layout = PartLayout(*map(place, columns))
        return cls(part.offsets.copy(), part.hashes.copy(), part.id_hashes.copy(), layout)


def _read_into(target: Array, stream: IO[bytes], position: int) -> None:
    if len(target):
        stream.seek(position)
        if stream.readinto(target) != target.nbytes:  # type: ignore[attr-defined]
            raise EOFError
