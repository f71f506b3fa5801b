"""Records that are already columns, and batches of them as portions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.faults import Faults, Place
from corpusforge.sources.locations import InputLocation
from corpusforge.sources.pieces import MAX_DOCUMENT_BYTES, TOO_LARGE, Portion, join_records
from corpusforge.sources.shapes import STRING, BadRecord, Shape, columns_of
from corpusforge.text.records import Records

# Stored sizes say little about dictionary-encoded text, so batches are limited in rows too.
BATCH_ROWS = 1024
STRING_TYPES = (pa.string(), STRING, pa.string_view(), pa.binary(), pa.large_binary())


class Batch(NamedTuple):
    location: InputLocation
    first_row: int
    table: pa.Table


def select(shape: Shape, found: list[str], place: str) -> list[str]:
    try:
        return shape.select(found)
    except BadRecord as error:
        raise CorpusforgeError(f"{place}: {error}") from None


def convert_table(
    shape: Shape, table: pa.Table, place: Callable[[int], Place], faults: Faults
) -> Records:
    """The documents in the selected columns. `place` names a row."""
    records = None
    wanted = pa.schema([shape.schema.field(name) for name in table.column_names])
    if all(map(_same_kind, table.schema.types, wanted.types)):
        with suppress(pa.ArrowException):
            table = table.cast(wanted)
            table.validate(full=True)
            records = shape.convert(columns_of(table))
    records = records or shape.repair(enumerate(table.to_pylist()), place, faults)
    if records.texts.offsets[-1] > MAX_DOCUMENT_BYTES:
        documents = records.turns.offsets if records.turns else slice(None)
        lengths = np.diff(records.texts.offsets[documents])
        if lengths.max() > MAX_DOCUMENT_BYTES:
            raise CorpusforgeError(f"{place(int(lengths.argmax()))}: {TOO_LARGE}")
    return replace(records, broken=faults.entries())


def _same_kind(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether a cast keeps the meaning. Arrow would as readily make text of numbers."""
    if pa.types.is_dictionary(found):
        return _same_kind(found.value_type, wanted)
    if pa.types.is_list(wanted):
        is_list = isinstance(found, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        return is_list and _same_kind(found.value_type, wanted.value_type)
    if pa.types.is_struct(wanted):
        types = {field.name: field.type for field in found} if pa.types.is_struct(found) else {}
        return all(_same_kind(types.get(field.name, pa.null()), field.type) for field in wanted)
    return found in STRING_TYPES or (wanted != STRING and pa.types.is_integer(found))


def parse_batches(shape: Shape, batches: Sequence[Batch]) -> Records:
    runs = []
    for location, first_row, table in batches:
        with location.reading():
            place = partial(_row, location.label, first_row)
            runs.append(convert_table(shape, table, place, Faults(shape.skips)))
    return join_records(runs)


def _row(label: str, first_row: int, row: int) -> Place:
    return Place(label, first_row + row + 1, "row")


def batch_rows(rows: int, stored_bytes: int, length: int) -> int:
    return min(max(1, rows * length // max(1, stored_bytes)), BATCH_ROWS)


def copied(table: pa.Table) -> pa.Table:
    """A pickled slice would take all of its parent along."""
    columns = [pa.concat_arrays(column.chunks) for column in table.columns]
    return pa.Table.from_arrays(columns, table.column_names)


def table_portions(
    location: InputLocation, tables: Iterable[pa.Table], shape: Shape
) -> Iterator[Portion]:
    parse = partial(parse_batches, shape)
    row, left = 0, location.size
    for table in tables:
        share = min(left, table.nbytes)
        yield Portion(share, table.nbytes, parse, Batch(location, row, table))
        row, left = row + len(table), left - share
    yield empty_portion(shape, left)


def empty_portion(shape: Shape, size: int) -> Portion:
    return Portion(size, 0, partial(_no_records, shape), None)


def _no_records(shape: Shape, contents: Sequence[None]) -> Records:
    return shape.repair((), partial(Place, ""), Faults(skips=False))
