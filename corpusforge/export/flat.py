"""Flat token files: ids end to end, with a token between documents. `LAYOUTS` has what differs."""

import gzip
import pickle
import re
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corpusforge.export.vocabulary import ExportedIds
from corpusforge.kernels.arrays import Int64s, Lists

# llm.c stops at a file that is shorter than a batch, so a smaller rest joins the file before.
_LEAST_TOKENS = 1 << 24
_LLMC_HEADER, _LLMC_KINDS = struct.Struct("<3i1012x"), {2: (20240520, 1), 4: (20240801, 7)}


def _llmc_header(width: int, tokens: int) -> bytes:
    return _LLMC_HEADER.pack(*_LLMC_KINDS[width], tokens)


def _datatrove_index(bounds: Int64s, first: int) -> bytes:
    return bounds[1:].astype("<u8").tobytes()


def _olmo_index(bounds: Int64s, first: int) -> bytes:
    """Return CSV with each document's start, end, id, source and line."""
    numbers = np.arange(first, first + len(bounds) - 1)
    fields = np.column_stack([bounds[:-1], bounds[1:], numbers, numbers]).ravel().tolist()
    return b"%d,%d,%d,-,%d\n" * len(numbers) % tuple(fields)


def _datatrove_metadata(path: Path, vocabulary: ExportedIds, width: int, tokens: int) -> None:
    thousands, digits = divmod(len(str(tokens)) - 1, 3)
    short = f"{tokens / 1000**thousands:.{2 - digits}f} {['', 'k', 'M', 'G'][thousands]}T"
    lines = f"{vocabulary.name}|{width}\n{tokens}\n{short}"
    path.with_suffix(".ds.metadata").write_bytes(lines.encode())


def _nanogpt_metadata(path: Path, vocabulary: ExportedIds, width: int, tokens: int) -> None:
    if not vocabulary.is_gpt2s:  # with this file, nanoGPT's sample.py would not decode as GPT-2
        path.with_name("meta.pkl").write_bytes(pickle.dumps({"vocab_size": vocabulary.size}, 4))


class FlatLayout(NamedTuple):
    """Holds all in which one flat format differs from the others."""

    name: str  # of a file
    widths: tuple[int, ...] = (2, 4)  # bytes of an id: the first that holds the vocabulary
    file_tokens: int = 10**9  # a file ends with the document that reaches this
    validation: str = "validation"
    separates_before: bool = False
    header: Callable[[int, int], bytes] = lambda width, tokens: b""
    side_file: tuple[str, Callable[[Int64s, int], bytes]] | None = None  # suffix, and entries
    describe: Callable[[Path, ExportedIds, int, int], None] | None = None


LAYOUTS = {
    "nanogpt": FlatLayout("{split}.bin", (2,), 2**62, "val", describe=_nanogpt_metadata),
    "llmc": FlatLayout(
        "{split}_{number:06}.bin",
        file_tokens=10**8,
        validation="val",
        separates_before=True,
        header=_llmc_header,
    ),
    "datatrove": FlatLayout(
        "{split}/{number:05}.ds",
        side_file=(".ds.index", _datatrove_index),
        describe=_datatrove_metadata,
    ),
    "olmo": FlatLayout(
        "{split}/part-{number:05}.npy", (1, 2, 4), side_file=(".csv.gz", _olmo_index)
    ),
}


def write_flat(
    output: Path,
    layout: FlatLayout,
    split: str,
    chunks: Iterator[Any],
    vocabulary: ExportedIds,
    width: int,
) -> tuple[str, int]:
    """Write a split's documents. Return the pattern of the files' names, and their tokens."""
    total = 0
    name = layout.validation if split == "validation" else split
    numbered = _number_files((chunk["input_ids"] for chunk in chunks), layout.file_tokens)
    for number, own in groupby(numbered, lambda pair: pair[0]):
        path = output / layout.name.format(split=name, number=number)
        tokens = _write_file(path, layout, width, (chunk for _, chunk in own))
        total += tokens
        if layout.describe:
            layout.describe(path, vocabulary, width, tokens)
    return re.sub(r"{number.*}", "*", layout.name).format(split=name), total


def _number_files(chunks: Iterator[Lists], file_tokens: int) -> Iterator[tuple[int, Lists]]:
    """Yield chunks of documents, each with the number of the file that it goes to.

    Their offsets count from the start of that file.
    """
    number = written = ahead = 0
    waiting = deque[Lists]()
    for chunk in chain(chunks, [None]):
        if chunk:
            waiting.append(chunk)
            ahead += len(chunk.values)
        while waiting:
            if written >= file_tokens and ahead >= _LEAST_TOKENS:
                number, written = number + 1, 0
            elif written >= file_tokens and chunk:
                break
            ids, offsets = waiting.popleft()
            if 0 < (count := offsets.searchsorted(file_tokens - written)) < len(offsets) - 1:
                waiting.appendleft(Lists(ids[offsets[count] :], offsets[count:] - offsets[count]))
                ids, offsets = ids[: offsets[count]], offsets[: count + 1]
            yield number, Lists(ids, written + offsets)
            written, ahead = written + len(ids), ahead - len(ids)


def _write_file(path: Path, layout: FlatLayout, width: int, chunks: Iterator[Lists]) -> int:
    """Write one token file and its index, and return the number of its tokens."""
    path.parent.mkdir(exist_ok=True)
    tokens = count = 0
    index: BufferedIOBase
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        file.write(layout.header(width, 0))
        if layout.side_file:
            index = stack.enter_context(path.with_suffix(layout.side_file[0]).open("wb"))
            if layout.side_file[0].endswith(".gz"):
                index = stack.enter_context(gzip.GzipFile("", "wb", 1, index, mtime=0))
        for ids, bounds in chunks:
            file.write(ids.data)
            if layout.side_file:
                index.write(layout.side_file[1](bounds, count))
            tokens, count = tokens + len(ids), count + len(bounds) - 1
        file.seek(0)
        file.write(layout.header(width, tokens))
    return tokens
