"""Flat arrays with offsets, the shape of all data in kernels, and their Arrow equivalents."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Ids = NDArray[np.uint32]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
UInt64s = NDArray[np.uint64]


class Lists(NamedTuple):
    """Holds many lists in two flat arrays. List i is values[offsets[i]:offsets[i + 1]]."""

    values: Array
    offsets: Array

    def at(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]


Columns = dict[str, Array | Lists]


def offsets_of(lengths: Array | list[int]) -> Int64s:
    """Return where lists of these lengths start, and their end: [2 0 3] gives [0 2 2 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Array, stops: Array) -> Int64s:
    """Return these ranges end to end: starts [5 0] and stops [7 3] give [5 6 0 1 2]."""
    offsets = offsets_of(stops - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)


def distinct(values: Array) -> Array:
    """Return the different values in order. On hashes, `np.unique` is far slower."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def enlarged(array: Array, length: int) -> Array:
    """Return the array if it has `length` entries, or else a copy with room to spare.

    The spare room takes no memory until it is written.
    """
    if length <= len(array):
        return array
    larger = np.empty((4 * length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Growing:
    """Joins arrays as they come, so that they are never held twice. A lone one is not copied."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._earlier, self._last = bytearray(), np.empty(0, dtype)

    def add(self, array: Array) -> None:
        self._earlier += self._last.data
        self._last = array

    def joined(self) -> Array:
        if not self._earlier:
            return self._last
        self.add(np.empty(0, self._last.dtype))
        return np.frombuffer(self._earlier, self._last.dtype)


# These go through raw buffers because pyarrow's own conversions import pandas.
def to_arrow(column: Array | Lists) -> pa.Array:
    if isinstance(column, Lists):
        offsets = to_arrow(column.offsets.astype(np.int32))
        return pa.ListArray.from_arrays(offsets, to_arrow(column.values))
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, buffer])


def view_numbers(array: pa.Array) -> Array:
    """Return a read-only view of an Arrow array of numbers."""
    dtype = np.dtype("float32" if array.type == pa.float32() else str(array.type))
    data = array.buffers()[1] or b""
    return np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)


def view_lists(array: pa.ListArray) -> Lists:
    return Lists(view_numbers(array.values), view_numbers(array.offsets))


def view_column(array: pa.Array) -> Array | Lists:
    return view_lists(array) if pa.types.is_list(array.type) else view_numbers(array)
