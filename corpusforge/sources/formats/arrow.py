"""Arrow tables and files: cutting them by their decoded size, and converting their rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, offsets_of, view_numbers
from corpusforge.sources.records.broken import BadRecord, Place
from corpusforge.sources.records.schema import STRING, RecordSchema, columns_of
from corpusforge.sources.slices import (
    MAX_DOCUMENT_BYTES,
    InputSlice,
    join_records,
    slice_of,
    too_large,
)
from corpusforge.sources.streams import InputFile, open_seekable
from corpusforge.storage.listing import ListedFile
from corpusforge.text.records import Records

BATCH_ROWS = 1024  # a mean size says little about a run of long rows, so their number is limited
STRING_TYPES = (pa.string(), STRING, pa.string_view(), pa.binary(), pa.large_binary())


class TableRows(NamedTuple):
    """Consecutive rows of an input."""

    location: ListedFile
    first_row: int
    table: pa.Table


def select(schema: RecordSchema, found: list[str], place: str) -> list[str]:
    try:
        return schema.select(found)
    except BadRecord as error:
        raise CorpusforgeError(f"{place}: {error}") from None


def convert_regular(schema: RecordSchema, table: pa.Table) -> Records | None:
    """Return the documents in the selected columns, or None if a row is not regular."""
    known = set(schema.arrow.names)
    wanted = pa.schema([schema.arrow.field(name) for name in table.column_names if name in known])
    if len(wanted) == table.num_columns and all(map(_same_kind, table.schema.types, wanted.types)):
        with suppress(pa.ArrowException):
            table = table.cast(wanted)
            table.validate(full=True)
            return schema.convert(columns_of(table))
    return None


def _same_kind(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Return whether a cast keeps the meaning. Arrow would as readily make text of numbers."""
    if pa.types.is_dictionary(found):
        return _same_kind(found.value_type, wanted)
    if pa.types.is_null(wanted):
        return bool(pa.types.is_null(found))
    if pa.types.is_list(wanted):
        is_list = isinstance(found, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        return is_list and _same_kind(found.value_type, wanted.value_type)
    if pa.types.is_struct(wanted):
        types = {field.name: field.type for field in found} if pa.types.is_struct(found) else {}
        return all(_same_kind(types.get(field.name, pa.null()), field.type) for field in wanted)
    return found in STRING_TYPES or (wanted != STRING and pa.types.is_integer(found))


def parse_rows(schema: RecordSchema, batches: Sequence[TableRows]) -> Records:
    return join_records([_parse_table(schema, batch) for batch in batches])


def _parse_table(schema: RecordSchema, batch: TableRows) -> Records:
    """Return the documents of some rows. A repair makes Python objects, so it takes few at once."""
    location, first_row, table = batch
    with location.reading():
        if records := convert_regular(schema, table):
            return records
        if len(table) <= BATCH_ROWS:
            rows = enumerate(table.to_pylist(), first_row + 1)
            return schema.repair(rows, partial(Place, location.label, unit="row"))
    runs = [
        _parse_table(
            schema, TableRows(location, first_row + row, copied(table.slice(row, BATCH_ROWS)))
        )
        for row in range(0, len(table), BATCH_ROWS)
    ]
    return replace(join_records(runs), counts=())  # they are still one content


def batch_rows(rows: int, stored_bytes: int, length: int) -> int:
    return min(max(1, rows * length // max(1, stored_bytes)), BATCH_ROWS)


def copied(table: pa.Table) -> pa.Table:
    """Return a compact copy. Pickling a view would take its parent and its dictionary along."""
    columns = [pa.concat_arrays(column.chunks) for column in table.columns]
    plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
    return pa.Table.from_arrays(plain, table.column_names)


def decoded_sizes(array: pa.Array) -> Array:
    """Return the bytes of text in each row, however many rows share them in memory."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        sizes = np.append(decoded_sizes(array.dictionary), 0)
        return sizes.take(view_numbers(array.indices), mode="clip")  # a null has any index
    if pa.types.is_struct(kind):
        return sum(map(decoded_sizes, array.flatten()), np.zeros(len(array), np.int64))
    if isinstance(kind, pa.ListType | pa.LargeListType):
        return np.diff(offsets_of(decoded_sizes(array.values))[view_numbers(array.offsets)])
    if kind in (pa.string_view(), pa.binary_view()):  # a view starts with its length
        views = np.frombuffer(array.buffers()[1] or b"", np.int32)
        return views[4 * array.offset :: 4][: len(array)].astype(np.int64)
    if kind in STRING_TYPES:
        return view_numbers(pc.binary_length(array)).astype(np.int64)
    return np.full(len(array), array.nbytes // max(1, len(array)))


def cut_tables(
    location: ListedFile, row: int, tables: Iterable[pa.Table], length: int, longest: int
) -> Iterator[tuple[TableRows, int]]:
    """Yield runs of rows with about `length` bytes once decoded, and that number for each.

    The first table starts at `row`. Where the tables end has no bearing on the runs.
    """
    held, total, first = list[pa.Table](), 0, row
    for table in filter(len, tables):
        sizes = np.ones(len(table), np.int64)
        for column in table.columns:
            sizes += np.concatenate([decoded_sizes(chunk) for chunk in column.chunks if len(chunk)])
        if sizes.max() > longest:
            place = Place(location.label, row + int(sizes.argmax()) + 1, "row")
            raise CorpusforgeError(f"{place}: {too_large(longest)}")
        offsets, start = offsets_of(sizes), 0
        while start < len(table):
            stop = min(int(np.searchsorted(offsets, offsets[start] + length - total)), len(table))
            held.append(copied(table[start:stop]))
            total, start = total + int(offsets[stop] - offsets[start]), stop
            if total >= length:
                yield TableRows(location, first, pa.concat_tables(held)), total
                held, total, first = [], 0, row + stop
        row += len(table)
    if held:
        yield TableRows(location, first, pa.concat_tables(held)), total


def table_slices(
    location: ListedFile,
    tables: Iterable[pa.Table],
    schema: RecordSchema,
    length: int,
    longest: int = MAX_DOCUMENT_BYTES,
) -> Iterator[InputSlice]:
    parse, left = partial(parse_rows, schema), location.size
    for batch, size in cut_tables(location, 0, tables, length, longest):
        yield slice_of(min(left, size), size, parse, batch)
        left -= min(left, size)
    yield empty_slice(schema, left)


def arrow_slices(schema: RecordSchema, file: InputFile, length: int) -> Iterator[InputSlice]:
    tables = arrow_tables(file, lambda names: select(schema, names, file.location.label))
    return table_slices(file.location, tables, schema, length, file.longest)


def arrow_tables(file: InputFile, choose: Callable[[list[str]], list[str]]) -> Iterator[pa.Table]:
    """Yield the chosen columns of each batch of an Arrow file, in the file or stream format."""
    with file.location.reading(), open_seekable(file.location, file.compression) as source:
        is_file = source.read(6) == b"ARROW1"
        source.seek(0)
        try:
            reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
            columns = choose(reader.schema.names)
            for batch in (
                map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            ):
                table = pa.Table.from_batches([batch]).select(columns)
                table.validate(full=True)  # the reader trusts the file's offsets
                yield table
        except MemoryError:
            raise CorpusforgeError(
                f"{file.location} is damaged, or has a record batch too large for memory"
            ) from None


def empty_slice(schema: RecordSchema, size: int) -> InputSlice:
    return slice_of(size, 0, partial(_no_records, schema), None)


def _no_records(schema: RecordSchema, contents: Sequence[None]) -> Records:
    return schema.repair((), partial(Place, ""))
