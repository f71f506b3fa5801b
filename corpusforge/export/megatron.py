"""Megatron's indexed dataset: whole documents, from which Megatron forms its own examples.

The .bin file is the ids. The .idx file is a header, each sequence's length, each sequence's
offset in bytes, and the sequences at which documents begin.
"""

import shutil
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from corpusforge.kernels.arrays import offsets_of

_MAGIC, _VERSION = b"MMIDIDX\x00\x00", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}


def write_megatron(prefix: Path, chunks: Iterator[Any], dtype: str) -> int:
    """Write the documents, and return their number. Megatron cannot open an empty dataset."""
    if not (head := list(islice(chunks, 1))):
        return 0
    tokens = sequences = count = 0
    with ExitStack() as stack:
        binary, index = (
            stack.enter_context(prefix.with_suffix(suffix).open("wb"))
            for suffix in (".bin", ".idx")
        )
        # The header needs the totals, and the three tables would grow with the corpus.
        tables = [stack.enter_context(TemporaryFile(dir=prefix.parent)) for _ in range(3)]
        tables[2].write(struct.pack("<q", 0))
        for chunk in chain(head, chunks):
            (ids, bounds), sentences = chunk["input_ids"], chunk.get("sentence_lengths")
            document_ends = sentences.offsets[1:] if sentences else np.arange(1, len(bounds))
            bounds = offsets_of(sentences.values) if sentences else bounds.astype(np.int64)
            binary.write(ids.data)
            tables[0].write(np.diff(bounds).astype("<i4").data)
            tables[1].write(((tokens + bounds[:-1]) * np.dtype(dtype).itemsize).astype("<i8").data)
            tables[2].write((sequences + document_ends).astype("<i8").data)
            tokens, sequences = tokens + len(ids), sequences + len(bounds) - 1
            count += len(document_ends)
        index.write(_MAGIC)
        index.write(struct.pack("<QBQQ", _VERSION, _TYPE_CODES[dtype], sequences, count + 1))
        for table in tables:
            table.seek(0)
            shutil.copyfileobj(table, index)
    return count
