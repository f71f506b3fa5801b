"""How large a Parquet row group is once decoded, which the file does not say.

A column may store each distinct text once, in a dictionary, so a few kilobytes can hold gigabytes.
"""

from collections.abc import Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from corpusforge.sources.parquet_pages import may_repeat
from corpusforge.sources.tables import batch_rows, decoded_sizes

_SHARED_PREFIXES = "DELTA_BYTE_ARRAY"
_VALUE_BYTES = 16  # at least, in memory; a run of nulls takes none in the file
_SLACK = 4  # how many pieces a batch may fill at worst

Chunks = Sequence[pq.ColumnChunkMetaData]


def column_chunks(group: pq.RowGroupMetaData, columns: Sequence[str]) -> Chunks:
    prefixes = tuple(f"{name}." for name in columns)
    chunks = map(group.column, range(group.num_columns))
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]


def stored_size(chunks: Chunks) -> int:
    return sum(max(c.total_uncompressed_size, _VALUE_BYTES * c.num_values) for c in chunks)


def may_swell(source: IO[bytes], chunks: Chunks) -> bool:
    """Whether some text is stored once for several values."""
    return any(
        _SHARED_PREFIXES in chunk.encodings
        or (_has_dictionary(chunk) and may_repeat(source, chunk))
        for chunk in chunks
    )


def safe_rows(
    source: IO[bytes], metadata: pq.FileMetaData, index: int, chunks: Chunks, length: int
) -> int:
    """How many rows to decode at once, if each may hold the longest text of a dictionary."""
    total = metadata.row_group(index).num_rows
    rows = batch_rows(total, stored_size(chunks), length)
    for chunk in chunks:
        longest = chunk.total_uncompressed_size
        if _SHARED_PREFIXES in chunk.encodings:
            rows = min(rows, max(16, _SLACK * length // max(1, longest)))
        elif rows * longest > _SLACK * length and may_swell(source, [chunk]):
            path = chunk.path_in_schema
            file = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=[path],
                buffer_size=length,
                pre_buffer=False,
            )
            batches = file.iter_batches(1, [index], [path], use_threads=False)
            longest = next(filter(None, (_longest_entry(b.column(0)) for b in batches)), 1)
            rows = min(rows, _SLACK * length * total // max(1, longest * chunk.num_values))
    return max(1, rows)


def _has_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    return chunk.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in e for e in chunk.encodings)


def _longest_entry(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return int(decoded_sizes(array.dictionary).max(initial=0))
    if pa.types.is_struct(array.type):
        return max(map(_longest_entry, array.flatten()))
    return _longest_entry(array.values) if hasattr(array, "values") else 1
