"""Parquet files, and Arrow files in the IPC file or stream format."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.faults import Place
from corpusforge.sources.files import InputFile
from corpusforge.sources.parquet_sizes import (
    column_chunks,
    may_swell,
    safe_rows,
    stored_size,
)
from corpusforge.sources.pieces import PIECE_BYTES, Portion
from corpusforge.sources.shapes import Shape
from corpusforge.sources.tables import (
    Batch,
    empty_portion,
    parse_batches,
    select,
    slices,
    table_portions,
)
from corpusforge.sources.unpacking import CHUNK_BYTES, open_seekable
from corpusforge.text.records import Records

ARROW_FILE_MAGIC = b"ARROW1"


def parquet_portions(shape: Shape, file: InputFile, length: int) -> Iterator[Portion]:
    """A row group on a disk that is surely small is left for a worker. Others are read here."""
    location, is_direct = file.location, file.location.has_ranges and not file.compression
    with location.reading(), open_seekable(location, file.compression) as source:
        parquet = _parquet(file, source)
        columns = select(shape, parquet.schema_arrow.names, location.label)
        metadata = parquet.metadata
        parse = partial(parse_batches, shape)
        parse_groups = partial(_parse_groups, shape, file, metadata, columns)
        row, total = 0, metadata.num_rows
        if total == 0:
            yield empty_portion(shape, location.size)
        for index in range(metadata.num_row_groups if total else 0):
            group = metadata.row_group(index)
            size = stored_size(chunks := column_chunks(group, columns))
            if size <= 2 * length and is_direct and not may_swell(source, chunks):
                share = _share(location.size, row, group.num_rows, total)
                if location.url:  # it has come already, and a worker would ask for it again
                    yield Portion(
                        share, size, parse, _read_group(file, parquet, columns, row, index)
                    )
                else:
                    yield Portion(share, size, parse_groups, (row, index))
                row += group.num_rows
                continue
            rows = safe_rows(source, metadata, index, chunks, length)
            for batch in parquet.iter_batches(rows, [index], columns, use_threads=False):
                whole, first = pa.Table.from_batches([batch]), Place(location.label, row + 1, "row")
                for table, size in slices(whole, first, length, file.longest):
                    share = _share(location.size, row, len(table), total)
                    yield Portion(share, size, parse, Batch(location, row, table))
                    row += len(table)
        _check_rows(file, row, total)


def _parse_groups(
    shape: Shape,
    file: InputFile,
    metadata: pq.FileMetaData,
    columns: list[str],
    groups: Sequence[tuple[int, int]],
) -> Records:
    with file.location.reading(), open_seekable(file.location, file.compression) as source:
        parquet = _parquet(file, source, metadata)
        batches = [_read_group(file, parquet, columns, *group) for group in groups]
    return parse_batches(shape, batches)


def _read_group(
    file: InputFile, parquet: pq.ParquetFile, columns: list[str], first_row: int, index: int
) -> Batch:
    table = parquet.read_row_group(index, columns, use_threads=False)
    _check_rows(file, len(table), parquet.metadata.row_group(index).num_rows)
    return Batch(file.location, first_row, table)


def _check_rows(file: InputFile, found: int, stated: int) -> None:
    """pyarrow passes over a page that it does not know."""
    if found != stated:
        raise CorpusforgeError(
            f"{file.location} is damaged: it has {found} rows where it states {stated}"
        )


def _parquet(
    file: InputFile, source: IO[bytes], metadata: pq.FileMetaData = None
) -> pq.ParquetFile:
    buffer_size = PIECE_BYTES if file.location.url else CHUNK_BYTES
    return pq.ParquetFile(source, metadata=metadata, buffer_size=buffer_size, pre_buffer=False)


def _share(size: int, first_row: int, rows: int, total_rows: int) -> int:
    """These rows' share of `size`, rounded so that all shares add up to it."""
    return size * (first_row + rows) // total_rows - size * first_row // total_rows


def arrow_portions(shape: Shape, file: InputFile, length: int) -> Iterator[Portion]:
    try:
        yield from table_portions(
            file.location, _arrow_tables(shape, file), shape, length, file.longest
        )
    except MemoryError:
        raise CorpusforgeError(
            f"{file.location} is damaged, or has a record batch too large for memory"
        ) from None


def _arrow_tables(shape: Shape, file: InputFile) -> Iterator[pa.Table]:
    with file.location.reading(), open_seekable(file.location, file.compression) as source:
        is_file = source.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
        source.seek(0)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
        columns = select(shape, reader.schema.names, file.location.label)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            table = pa.Table.from_batches([batch]).select(columns)
            table.validate(full=True)  # the reader trusts the file's offsets
            yield table
