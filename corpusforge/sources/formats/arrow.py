"""Arrow tables and files: cutting them by their decoded size, and converting their rows."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, offsets_of, view_numbers
from corpusforge.sources.records.broken import BadRecord, Place
from corpusforge.sources.records.fields import values_of, with_kept_as_text
from corpusforge.sources.records.schema import STRING, RecordSchema, columns_of
from corpusforge.sources.slices import (
    MAX_DOCUMENT_BYTES,
    InputSlice,
    join_records,
    slice_of,
    too_large,
)
from corpusforge.sources.streams import CHUNK_BYTES, InputFile, open_seekable
from corpusforge.storage.listing import ListedFile
from corpusforge.text.records import Records

BATCH_ROWS = 1024  # a mean size says little about a run of long rows, so their number is limited
STRING_TYPES = (pa.string(), STRING, pa.string_view(), pa.binary(), pa.large_binary())
_MESSAGE = b"\xff" * 4  # starts each message of a stream, in files from 2019 on

Choose = Callable[[list[str]], list[str]]  # picks among the names of columns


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
    table, known = with_kept_as_text(table, schema), set(schema.arrow.names)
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
            values = zip(*map(values_of, table.columns), strict=True)
            rows = (dict(zip(table.column_names, row, strict=True)) for row in values)
            place = partial(Place, location.label, unit="row")
            return schema.repair(enumerate(rows, first_row + 1), place)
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
    plain = [_decoded(c) if pa.types.is_dictionary(c.type) else c for c in columns]
    return pa.Table.from_arrays(plain, table.column_names)


def _decoded(array: pa.DictionaryArray) -> pa.Array:
    """Return the value of each row. Arrow cannot take from views, which polars writes."""
    values = array.dictionary
    return (values.cast(STRING) if values.type == pa.string_view() else values).take(array.indices)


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


def arrow_tables(file: InputFile, choose: Choose) -> Iterator[pa.Table]:
    """Yield the chosen columns of each batch of an Arrow file, in the file or stream format."""
    with file.location.reading(), open_seekable(file.location, file.compression) as source:
        batches = _file_batches if source.read(6) == b"ARROW1" else _stream_batches
        try:
            for table in batches(source, choose):
                table.validate(full=True)  # the reader trusts the file's offsets
                yield table
        except MemoryError:
            raise CorpusforgeError(
                f"{file.location} is damaged, or has a record batch too large for memory"
            ) from None


def _file_batches(source: IO[bytes], choose: Choose) -> Iterator[pa.Table]:
    reader = pa.ipc.open_file(source)
    columns = choose(reader.schema.names)
    for batch in map(reader.get_batch, range(reader.num_record_batches)):
        yield pa.Table.from_batches([batch]).select(columns)
    end = source.tell() if reader.num_record_batches else 0
    require_one_file(source, b"\0ARROW1ARROW1\0", source.seek(0, io.SEEK_END) - end)


def _stream_batches(source: IO[bytes], choose: Choose) -> Iterator[pa.Table]:
    """Yield the batches of one stream or several. pyarrow takes zeros, or no bytes, for an end."""
    source.seek(start := 0)
    while (head := source.read(4)) or not start:
        source.seek(start)
        reader = pa.ipc.open_stream(source)
        columns, end = choose(reader.schema.names), source.tell()
        for batch in reader:
            end = source.tell()
            yield pa.Table.from_batches([batch]).select(columns)
        marker = _MESSAGE * (head == _MESSAGE) + bytes(4)
        start = source.tell()
        if source.seek(start - len(marker)) < end or source.read(len(marker)) != marker:
            raise EOFError(f"it is zeroed or cut short at byte {end:,}, or was never closed")


def require_one_file(source: IO[bytes], seam: bytes, unlisted: int) -> None:
    """Refuse files that were joined, since the last one's footer would give the first one's rows.

    The footer leaves `unlisted` bytes unexplained, so the `seam` of two files lies within as many.
    """
    for start in range(0, unlisted, CHUNK_BYTES):
        source.seek(start)
        if seam in source.read(min(CHUNK_BYTES, unlisted - start) + len(seam)):
            raise OSError("several files were joined into it: give them one by one")


def empty_slice(schema: RecordSchema, size: int) -> InputSlice:
    return slice_of(size, 0, partial(_no_records, schema), None)


def _no_records(schema: RecordSchema, contents: Sequence[None]) -> Records:
    return schema.repair((), partial(Place, ""))
