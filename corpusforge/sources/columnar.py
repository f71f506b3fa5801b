"""Parquet files, and Arrow files in the IPC file or stream format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.files import InputFile
from corpusforge.sources.pieces import PIECE_BYTES, Portion
from corpusforge.sources.shapes import Shape
from corpusforge.sources.streams import CHUNK_BYTES, seekable
from corpusforge.sources.tables import (
    BATCH_ROWS,
    Batch,
    batch_rows,
    copied,
    empty_portion,
    parse_batches,
    select,
    table_portions,
)
from corpusforge.text.records import Records

ARROW_FILE_MAGIC = b"ARROW1"


def parquet_portions(shape: Shape, file: InputFile, length: int) -> Iterator[Portion]:
    """A small row group is left for a worker to read. A large one is read here, in batches."""
    location = file.location
    with _open_parquet(file) as parquet:
        columns = select(shape, parquet.schema_arrow.names, location.label)
        metadata = parquet.metadata
        parse = partial(parse_batches, shape)
        parse_groups = partial(_parse_groups, shape, file, metadata, columns)
        can_seek = location.has_ranges and not file.compression
        row, total = 0, metadata.num_rows
        if total == 0:
            yield empty_portion(shape, location.size)
        for index in range(metadata.num_row_groups if total else 0):
            group = metadata.row_group(index)
            stored = sum(
                chunk.total_uncompressed_size
                for chunk in map(group.column, range(group.num_columns))
                if chunk.path_in_schema.startswith(tuple(columns))
            )
            if can_seek and group.num_rows <= BATCH_ROWS and stored <= 2 * length:
                share = _share(location.size, row, group.num_rows, total)
                yield Portion(share, stored, parse_groups, (row, index))
                row += group.num_rows
                continue
            rows = batch_rows(group.num_rows, stored, length)
            for batch in parquet.iter_batches(rows, [index], columns, use_threads=False):
                share = _share(location.size, row, len(batch), total)
                table = pa.Table.from_batches([batch])
                yield Portion(share, batch.nbytes, parse, Batch(location, row, table))
                row += len(batch)
        if row != total:
            raise CorpusforgeError(f"{location} is damaged: it has {row} rows, but states {total}")


def _parse_groups(
    shape: Shape,
    file: InputFile,
    metadata: pq.FileMetaData,
    columns: list[str],
    groups: Sequence[tuple[int, int]],
) -> Records:
    with _open_parquet(file, metadata) as parquet:
        read = partial(parquet.read_row_group, columns=columns, use_threads=False)
        batches = [Batch(file.location, first_row, read(index)) for first_row, index in groups]
    return parse_batches(shape, batches)


@contextmanager
def _open_parquet(file: InputFile, metadata: pq.FileMetaData = None) -> Iterator[pq.ParquetFile]:
    buffer_size = PIECE_BYTES if file.location.url else CHUNK_BYTES
    with seekable(file) as source:
        yield pq.ParquetFile(source, metadata=metadata, buffer_size=buffer_size, pre_buffer=False)


def _share(size: int, first_row: int, rows: int, total_rows: int) -> int:
    """These rows' share of `size`, rounded so that all shares add up to it."""
    return size * (first_row + rows) // total_rows - size * first_row // total_rows


def arrow_portions(shape: Shape, file: InputFile, length: int) -> Iterator[Portion]:
    try:
        yield from table_portions(file.location, _arrow_tables(shape, file, length), shape)
    except MemoryError:
        raise CorpusforgeError(
            f"{file.location} is damaged, or has a record batch too large for memory"
        ) from None


def _arrow_tables(shape: Shape, file: InputFile, length: int) -> Iterator[pa.Table]:
    with seekable(file) as source:
        is_file = source.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
        source.seek(0)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
        columns = select(shape, reader.schema.names, file.location.label)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            table = pa.Table.from_batches([batch]).select(columns)
            table.validate(full=True)  # the reader trusts the file's offsets
            rows = batch_rows(len(table), table.nbytes, length)
            for start in range(0, len(table), rows):
                yield copied(table.slice(start, rows))
