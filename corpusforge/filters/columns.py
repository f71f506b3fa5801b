"""Kept fields and plain values as Arrow's compute functions take them.

All is made from raw buffers, because pyarrow's own conversions import pandas.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusforge.kernels.arrays import Bools, Int64s, Lists, to_arrow
from corpusforge.sources.records.schema import STRING, column_of


def field_column(field: Lists | None, documents: int) -> pa.Array:
    """Return a part's kept field as text, which is null where a document has none."""
    if field is None:
        return pa.nulls(documents, STRING)
    is_there = np.packbits(np.diff(field.offsets) > 0, bitorder="little")
    buffers = is_there, field.offsets.astype(np.int64), field.values
    return pa.Array.from_buffers(STRING, documents, list(map(pa.py_buffer, buffers)))


def list_items(column: pa.Array) -> tuple[Int64s, pa.Array, Bools]:
    """Return the documents and texts of the items in the values that are lists, and which are."""
    is_list, owners, items = np.zeros(len(column), np.bool_), [], []
    for row in np.flatnonzero(is_true(pc.starts_with(column, "["))).tolist():
        with suppress(ValueError, RecursionError):  # a list is kept as JSON
            own = json.loads(column[row].as_py())
            items += [item if isinstance(item, str) else json.dumps(item) for item in own]
            owners += [row] * len(own)
            is_list[row] = True
    return np.array(owners, np.int64), text_column(items), is_list


def text_column(texts: Sequence[str]) -> pa.Array:
    return column_of(list(texts), STRING)


def scalar(value: str | float) -> pa.Scalar:
    return (text_column([value]) if isinstance(value, str) else to_arrow(np.array([value])))[0]


def flags_of(flags: Bools) -> pa.Array:
    return to_arrow(flags.view(np.uint8)).cast(pa.bool_())


def is_true(flags: pa.Array) -> Bools:
    """Return which of these are true, and so neither false nor null."""
    found = np.ones(len(flags), np.bool_)
    for bitmap in filter(None, flags.buffers()):
        bits = np.frombuffer(bitmap, np.uint8)
        found &= np.unpackbits(bits, count=len(flags), bitorder="little").view(np.bool_)
    return found
