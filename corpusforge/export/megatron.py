"""Megatron's indexed dataset: whole documents, from which Megatron forms its own examples.

The .bin file is the ids. The .idx file is a header, each sequence's length, each sequence's
offset in bytes, and the sequences at which documents begin.
"""

import shutil
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from corpusforge.export.documents import contents_of, documents, read_part
from corpusforge.kernels.arrays import Array, Int64s, offsets_of
from corpusforge.marks import SENTENCE
from corpusforge.reading.folders import Folder

_MAGIC, _VERSION = b"MMIDIDX\x00\x00", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}


def write_megatron(prefix: Path, folder: Folder, split: str) -> int:
    """Write the documents of this split, and return their number."""
    dtype = "<u2" if folder.manifest.vocabulary_size <= 2**16 else "<i4"
    tokens = sequences = count = 0
    with ExitStack() as stack:
        binary, index = (
            stack.enter_context(prefix.with_suffix(suffix).open("wb"))
            for suffix in (".bin", ".idx")
        )
        # The header needs the totals, and the three tables would grow with the corpus.
        tables = [stack.enter_context(TemporaryFile(dir=prefix.parent)) for _ in range(3)]
        tables[2].write(struct.pack("<q", 0))
        for ids, bounds, document_ends in _sequences(folder, split, dtype):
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


def _sequences(folder: Folder, split: str, dtype: str) -> Iterator[tuple[Array, Int64s, Int64s]]:
    """Yield ids, the bounds of the sequences, and the sequences at which documents end."""
    manifest = folder.manifest
    if contents_of(folder).objective in ("causal", "mntp"):
        frame = manifest.frame
        for ids, offsets in documents(folder, split, frame.opening, frame.closing, dtype):
            yield ids, offsets, np.arange(1, len(offsets))
        return
    for file in manifest.corpus.parts:  # Megatron's BERT and T5 datasets want sentences
        part, kept = read_part(folder, file, split)
        lengths = np.diff(part.offsets)
        is_kept, offsets = np.repeat(kept, lengths), offsets_of(lengths[kept])
        bounds = np.union1d(np.flatnonzero(part.marks[is_kept] & SENTENCE), offsets)
        yield part.ids[is_kept].astype(dtype), bounds, np.searchsorted(bounds, offsets[1:])
