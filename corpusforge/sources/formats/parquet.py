"""Parquet files, decoded in runs of rows that fit in memory.

A file does not say how large its rows are once decoded. A column may store each distinct text
once, in a dictionary, so a few kilobytes can hold gigabytes.
"""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import offsets_of
from corpusforge.sources.formats.arrow import (
    TableRows,
    batch_rows,
    cut_tables,
    decoded_sizes,
    empty_slice,
    parse_rows,
    require_one_file,
    select,
)
from corpusforge.sources.formats.parquet_pages import extent_of, pages_of
from corpusforge.sources.records.schema import RecordSchema
from corpusforge.sources.slices import MAX_DOCUMENT_BYTES, SLICE_BYTES, InputSlice, slice_of
from corpusforge.sources.streams import CHUNK_BYTES, InputFile, open_seekable
from corpusforge.text.records import Records

_SHARED_PREFIXES = "DELTA_BYTE_ARRAY"
_VALUE_BYTES = 16  # at least, in memory; a run of nulls takes none in the file
_SLACK = 4  # how many slices the rows that are decoded at once may fill at worst

ColumnChunk: TypeAlias = pq.ColumnChunkMetaData  # one column of one row group


def parquet_slices(schema: RecordSchema, file: InputFile, length: int) -> Iterator[InputSlice]:
    """Leave each row group on a disk that is surely small to a worker, and decode the rest here."""
    location, is_direct = file.location, file.location.has_ranges and not file.compression
    with location.reading(), open_seekable(location, file.compression) as source:
        parquet = _open_whole(file, source)
        columns = select(schema, parquet.schema_arrow.names, location.label)
        metadata, prefixes = parquet.metadata, tuple(f"{name}." for name in columns)
        parse = partial(parse_rows, schema)
        parse_groups = partial(_parse_groups, schema, file, metadata, columns)
        row, total = 0, metadata.num_rows

        def share(rows: int) -> int:
            """Return the next rows' share of the file's size, rounded so that all add up."""
            return int(location.size * (row + rows) // total - location.size * row // total)

        if total == 0:
            yield empty_slice(schema, location.size)
        for index in range(metadata.num_row_groups if total else 0):
            group = metadata.row_group(index)
            chunks = list(map(group.column, range(group.num_columns)))
            chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
            size = sum(max(c.total_uncompressed_size, _VALUE_BYTES * c.num_values) for c in chunks)
            if size <= 2 * length and is_direct and not any(_may_swell(source, c) for c in chunks):
                if location.url:  # it has come already, and a worker would ask for it again
                    batch = _read_group(file, parquet, columns, row, index)
                    yield slice_of(share(group.num_rows), size, parse, batch)
                else:
                    yield slice_of(share(group.num_rows), size, parse_groups, (row, index))
                row += group.num_rows
                continue
            rows = batch_rows(group.num_rows, size, length)
            for chunk in chunks:
                rows = _rows_within_pages(file, source, chunk, group.num_rows, rows, length)
                rows = _rows_within_repeats(source, metadata, index, chunk, rows, length)
            batches = parquet.iter_batches(rows, [index], columns, use_threads=False)
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            for batch, size in cut_tables(location, row, tables, length, file.longest):
                yield slice_of(share(len(batch.table)), size, parse, batch)
                row += len(batch.table)
        _check_rows(file, row, total)


def parquet_table(file: InputFile) -> pa.Table:
    """Return all of a file that fits in memory."""
    with file.location.reading(), open_seekable(file.location, file.compression) as source:
        parquet = _open_whole(file, source)
        table = parquet.read()
    _check_rows(file, len(table), parquet.metadata.num_rows)
    return table


def _open_whole(file: InputFile, source: IO[bytes]) -> pq.ParquetFile:
    """Open a file whose footer speaks for all of it."""
    parquet = _open(file, source)
    footer = parquet.metadata
    last = map(footer.row_group, range(footer.num_row_groups)[-1:])
    ends = [extent_of(group.column(n))[1] for group in last for n in range(group.num_columns)]
    stop = source.seek(-8, io.SEEK_END) - footer.serialized_size
    require_one_file(source, b"\0PAR1PAR1\x15", stop - max([0, *ends]))
    return parquet


def _open(file: InputFile, source: IO[bytes], metadata: pq.FileMetaData = None) -> pq.ParquetFile:
    size = SLICE_BYTES if file.location.url else CHUNK_BYTES
    return pq.ParquetFile(
        source,
        metadata=metadata,
        buffer_size=size,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def _parse_groups(
    schema: RecordSchema,
    file: InputFile,
    metadata: pq.FileMetaData,
    columns: list[str],
    groups: Sequence[tuple[int, int]],
) -> Records:
    with file.location.reading(), open_seekable(file.location, file.compression) as source:
        parquet = _open(file, source, metadata)
        batches = [_read_group(file, parquet, columns, *group) for group in groups]
    return parse_rows(schema, batches)


def _read_group(
    file: InputFile, parquet: pq.ParquetFile, columns: list[str], first_row: int, index: int
) -> TableRows:
    table = parquet.read_row_group(index, columns, use_threads=False)
    _check_rows(file, len(table), parquet.metadata.row_group(index).num_rows)
    return TableRows(file.location, first_row, table)


def _check_rows(file: InputFile, found: int, stated: int) -> None:
    """Refuse a file that gave too few rows, since pyarrow passes over a page it does not know."""
    if found != stated:
        raise CorpusforgeError(
            f"{file.location} is damaged: it has {found} rows where it states {stated}"
        )


def _may_swell(source: IO[bytes], chunk: ColumnChunk) -> bool:
    """Return whether some text may be stored once for several values.

    None is if as many values refer to the dictionary as that has entries. Once a dictionary is
    full, writers store the remaining values plainly.
    """
    if _SHARED_PREFIXES in chunk.encodings:
        return True
    if chunk.physical_type != "BYTE_ARRAY" or "DICTIONARY" not in str(chunk.encodings):
        return False
    pages = pages_of(source, chunk)
    first, referring = next(pages, None), takewhile(lambda page: page.kind == "indices", pages)
    return not first or first[:2] != ("dictionary", sum(page.values for page in referring))


def _rows_within_pages(
    file: InputFile, source: IO[bytes], chunk: ColumnChunk, total: int, rows: int, length: int
) -> int:
    """Lower `rows` so that a run of long ones fits, and refuse a page that --memory cannot hold."""
    is_limited = file.longest < MAX_DOCUMENT_BYTES
    if chunk.total_uncompressed_size <= _SLACK * length or (file.location.url and not is_limited):
        return rows  # at a URL, finding the pages costs a second download
    pages = list(pages_of(source, chunk))
    for page in pages if is_limited else ():
        # A page is held about twice, and a dictionary about four times.
        if page.size * (2 if page.kind == "dictionary" else 1) > file.longest:
            raise CorpusforgeError(
                f"{file.location} has a {page.size / 1e6:,.0f} MB page, which is decoded whole: "
                "raise --memory, or write the file with smaller row groups and no categories"
            )
    pages = [page for page in pages if page.kind != "dictionary"]
    starts = offsets_of([page.values for page in pages]) * total / max(1, chunk.num_values)
    sizes = offsets_of([page.size for page in pages])
    while rows > 1 and (np.interp(starts + rows, starts, sizes) - sizes).max() > _SLACK * length:
        rows //= 2
    return rows


def _rows_within_repeats(
    source: IO[bytes],
    metadata: pq.FileMetaData,
    index: int,
    chunk: ColumnChunk,
    rows: int,
    length: int,
) -> int:
    """Lower `rows` so that they fit even if each holds the longest text of the dictionary."""
    size, path = max(1, chunk.total_uncompressed_size), chunk.path_in_schema
    if _SHARED_PREFIXES in chunk.encodings:
        return min(rows, max(16, _SLACK * length // size))
    if rows * size <= _SLACK * length or not _may_swell(source, chunk):
        return rows
    file = pq.ParquetFile(
        source, metadata=metadata, read_dictionary=[path], buffer_size=length, pre_buffer=False
    )
    batches = file.iter_batches(1, [index], [path], use_threads=False)
    longest = next(filter(None, (_longest_entry(batch.column(0)) for batch in batches)), 1)
    total = metadata.row_group(index).num_rows
    return max(1, min(rows, _SLACK * length * total // max(1, longest * chunk.num_values)))


def _longest_entry(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return int(decoded_sizes(array.dictionary).max(initial=0))
    if pa.types.is_struct(array.type):
        return max(map(_longest_entry, array.flatten()))
    return _longest_entry(array.values) if hasattr(array, "values") else 1
