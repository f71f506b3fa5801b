"""Parquet files of samples padded to one length, which need no collator."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusforge.batches.batch import filler_of
from corpusforge.batches.placement import pad
from corpusforge.export.samples import CHUNK_TOKENS
from corpusforge.kernels.arrays import Columns, Lists, to_arrow

_GROUPS_PER_FILE = 64


def write_parquet(
    folder: Path, chunks: Iterator[Columns], width: int, own_widths: dict[str, int], pad_id: int
) -> int:
    """Write the samples, padded, into a new folder, and return their number."""
    folder.mkdir(parents=True)
    groups = (group for chunk in chunks for group in _groups(chunk, width, own_widths, pad_id))
    count = 0
    for number, first in enumerate(groups):
        path = folder / f"part-{number:05}.parquet"
        with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
            for group in chain([first], islice(groups, _GROUPS_PER_FILE - 1)):
                writer.write_batch(group)
                count += len(group)
    return count


def _groups(
    chunk: dict[str, Any], width: int, own_widths: dict[str, int], pad_id: int
) -> Iterator[pa.RecordBatch]:
    ids, offsets = chunk["input_ids"]
    chunk = chunk | {"attention_mask": Lists(np.ones_like(ids), offsets)}
    size = max(CHUNK_TOKENS // width, 1)
    for first in range(0, len(offsets) - 1, size):
        columns = {}
        for name, column in chunk.items():
            if isinstance(column, Lists):
                own = Lists(column.values, column.offsets[first : first + size + 1])
                padded = pad(own, filler_of(name, pad_id), own_widths.get(name, width))
                bounds = padded.shape[1] * np.arange(len(padded) + 1)
                columns[name] = to_arrow(Lists(padded.astype(np.int32).ravel(), bounds))
            else:
                columns[name] = to_arrow(column[first : first + size])
        yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
