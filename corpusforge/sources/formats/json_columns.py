"""The wanted fields of a run of JSON objects, as Arrow columns."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, Int64s, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.sources.formats.json_scan import ITEM, scan_objects
from corpusforge.sources.records.fields import as_text
from corpusforge.sources.records.nesting import COMMA, OPEN_LIST, OPEN_OBJECT, QUOTE
from corpusforge.sources.records.schema import STRING, RecordSchema, column_of, utf8
from corpusforge.sources.slices import SLICE_BYTES, texts_of
from corpusforge.text.buffers import PADDING

Path = tuple[bytes, ...]  # the keys that lead to a value
_ITEM, _NULL = bytes([ITEM]), ord("n")


class IrregularJson(Exception):
    """The text is not a run of objects, or a value has another type than the schema's."""


class JsonColumns:
    """The values that one scan found. A row of the scan stands for a value, and row 0 for none."""

    def __init__(self, data: bytes, schema: RecordSchema) -> None:
        self._data, self._schema = np.frombuffer(data, np.uint8), schema
        ends = [*_leaves((), pa.struct(schema.arrow))]
        ends += [tuple(map(utf8, name.split("."))) for name in schema.kept]
        self._wanted = sorted({path[:n] for path in ends for n in range(len(path) + 1)})
        keys = texts_of([b"".join(path[-1:]) for path in self._wanted])
        parents = np.array([self._wanted.index(path[:-1]) for path in self._wanted], np.int64)
        self._texts = np.empty(len(data) + PADDING, np.uint8)
        tape, count = np.empty((0, 6), np.int32), 2 + min(len(data), SLICE_BYTES) // 4
        while count > len(tape):
            tape = np.empty((count, 6), np.int32)
            count = scan_objects(self._data, keys, parents, self._texts, tape)
        if count < 2:
            raise IrregularJson
        tape[0] = 0
        self._paths, self._parents, self._starts, self._stops, *texts = tape[:count].T.copy()
        self._text_starts, self._text_sizes = texts[0], texts[1] - texts[0]
        # A value's first byte tells its type.
        self._firsts = np.append(np.uint8(_NULL), self._data[self._starts[1:]])
        self._records = np.flatnonzero(self._paths == 0)[1:]

    def count_before(self, ends: Int64s) -> Int64s:
        """Return how many records lie before each of these positions, which none may cross."""
        begun = np.searchsorted(self._starts[self._records], ends)
        if np.any(begun != np.searchsorted(self._stops[self._records], ends, "right")):
            raise IrregularJson
        return begun

    def columns(self) -> dict[str, pa.Array]:
        """Return a column for each field of the schema, with its type there."""
        return {
            field.name: self._kept(field.name)
            if field.name in self._schema.kept
            else self._field((), field, self._records)
            for field in self._schema.arrow
        }

    def _field(self, outer: Path, field: pa.Field, owners: Int64s) -> pa.Array:
        path = (*outer, utf8(field.name))
        return self._column(path, field.type, self._inside(owners, path))

    def _column(self, path: Path, kind: pa.DataType, rows: Int64s) -> pa.Array:
        if not rows.any():
            return pa.nulls(len(rows), kind)
        firsts, children = self._firsts[rows], None
        buffers: list[Array] = [np.packbits(firsts != _NULL, bitorder="little")]
        if pa.types.is_integer(kind):
            literals = self._literals(rows, self._stops[rows] - self._starts[rows])
            return _array(STRING, len(rows), buffers + literals).cast(kind)
        if kind == STRING:
            first, sizes = QUOTE, self._text_sizes[rows]
            is_all = sizes.sum() == self._text_sizes.sum()
            texts = self._texts if is_all else gather(self._texts, self._text_starts[rows], sizes)
            buffers += [offsets_of(sizes), texts]
        elif pa.types.is_struct(kind):
            first, children = OPEN_OBJECT, [self._field(path, field, rows) for field in kind]
        elif pa.types.is_list(kind):
            first, items = OPEN_LIST, self._rows_at((*path, _ITEM))
            lengths = np.bincount(self._parents[items], minlength=len(self._paths))[rows]
            if lengths.sum() != len(items):  # a record has the list twice
                raise IrregularJson
            buffers.append(offsets_of(lengths).astype(np.int32))
            children = [self._column((*path, _ITEM), kind.value_type, items)]
        else:
            first = _NULL
        if np.any((firsts != first) & (firsts != _NULL)):
            raise IrregularJson
        return pa.nulls(len(rows)) if first == _NULL else _array(kind, len(rows), buffers, children)

    def _kept(self, name: str) -> pa.Array:
        """Return a kept field as text. Python reads the values that are not strings."""
        rows, path = self._records, Path()
        for key in name.split("."):
            rows = self._inside(rows, path := (*path, utf8(key)))
        whole = self._inside(self._records, (utf8(name),))
        rows = np.where(whole > 0, whole, rows)
        if np.isin(self._firsts[rows], [QUOTE, _NULL]).all():
            return self._column(path, STRING, rows)
        found = rows[rows > 0]
        ends, literals = self._literals(found, self._stops[found] - self._starts[found] + 1)
        literals[ends[1:] - 1] = COMMA
        texts = np.full(len(rows), "", object)
        texts[rows > 0] = list(map(as_text, json.loads(b"[%b]" % literals[:-1].tobytes())))
        return column_of(texts.tolist(), STRING)

    def _literals(self, rows: Int64s, sizes: Int64s) -> list[Array]:
        return [offsets_of(sizes), gather(self._data, self._starts[rows], sizes)]

    def _inside(self, owners: Int64s, path: Path) -> Int64s:
        """Return the value at `path` in each object. Of two with one key, it is the last."""
        rows, by_owner = self._rows_at(path), np.zeros(len(self._paths), np.int64)
        by_owner[self._parents[rows]] = rows
        return by_owner[owners]

    def _rows_at(self, path: Path) -> Int64s:
        return np.flatnonzero(self._paths == self._wanted.index(path))


def _leaves(path: Path, kind: pa.DataType) -> Iterator[Path]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves((*path, utf8(field.name)), field.type)
    elif pa.types.is_list(kind):
        yield from _leaves((*path, _ITEM), kind.value_type)
    else:
        yield path


def _array(
    kind: pa.DataType, length: int, buffers: list[Array], children: list[pa.Array] | None = None
) -> pa.Array:
    return pa.Array.from_buffers(kind, length, list(map(pa.py_buffer, buffers)), children=children)
