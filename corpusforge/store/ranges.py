"""Reading parts of an Arrow file, without fetching the rest.

On a disk, too, this is quicker than to map the file for the sake of a few ranges.
"""

from typing import IO

import numpy as np
import pyarrow as pa

from corpusforge.arrays import Array

_EDGE_BYTES = 1 << 14


class SparseCopy:
    """An image of a file with one record batch, blank until `fetch` fills in what is needed.

    Its two edges say where the columns lie, so pyarrow can make views of all of them.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, size = stream, stream.seek(0, 2)
        self._image = np.empty(size, np.uint8)  # untouched pages take no memory
        self._head, self._tail = min(size, _EDGE_BYTES), max(size - _EDGE_BYTES, 0)
        self._read(0, self._head)
        self._read(max(self._head, self._tail), size)
        self.buffer = pa.py_buffer(self._image)

    def fetch(self, view: Array, ranges: list[tuple[int, int]]) -> None:
        """Fill in view[start:stop] for each start and stop."""
        base, width = view.__array_interface__["data"][0] - self.buffer.address, view.itemsize
        for start, stop in ranges:
            self._read(max(base + width * start, self._head), min(base + width * stop, self._tail))

    def _read(self, start: int, stop: int) -> None:
        if start < stop:
            self._stream.seek(start)
            if self._stream.readinto(self._image[start:stop]) != stop - start:  # type: ignore[attr-defined]
                raise OSError("a file of the corpus was cut short while it was read")
