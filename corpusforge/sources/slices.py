"""Slices of input, each of which one job reads, and the threads that prepare them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.kernels.grouping import group_by_size
from corpusforge.storage.threads import work_ahead
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records, Spans

SLICE_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 1 << 30  # tokens point into a slice's text with 32-bit offsets
MAX_THREADS = 8  # that unpack files, or ask a store about them
_SLICES_AHEAD = 8  # for each thread that unpacks

Parse = Callable[[Sequence[Any]], Records]


class ReadCounts(NamedTuple):
    """How many documents one file's part of a slice gave, and which records they came from."""

    input: int  # the number of its file
    documents: int
    gaps: Sequence[int]  # see `moved`


@dataclass(frozen=True)
class InputSlice:
    """Consecutive documents, perhaps none, still to be parsed. Any thread or process can read it.

    A reader gives a slice with one content: a range of a file, its bytes, or rows of a table.
    `join_small` makes one slice of several, so that small files share a job.
    """

    size: int  # its share of the input as stored
    length: int  # about how many bytes of text it holds
    contents: Sequence[tuple[Parse, Any]]  # neighbours with the same `Parse` are parsed together
    inputs: Sequence[int] = ()  # for each content, the number of its file

    def read(self) -> Records:
        return self.read_with_counts()[0]

    def read_with_counts(self) -> tuple[Records, list[ReadCounts]]:
        runs: list[Records] = []
        for parse, run in groupby(self.contents, itemgetter(0)):
            contents = [content for _, content in run]
            runs.append(parse(contents))
            if runs[-1].gaps and len(contents) > 1:  # to tell in which content they are
                runs[-1:] = [parse([content]) for content in contents]
        found = [(count, run.gaps) for run in runs for count in run.counts or [run.documents]]
        counts = [ReadCounts(n, *own) for n, own in zip(self.inputs, found, strict=True)]
        return join_records(runs), counts


def slice_of(size: int, length: int, parse: Parse, content: Any) -> InputSlice:
    return InputSlice(size, length, [(parse, content)])


def too_large(longest: int) -> str:
    """Return the complaint about a document of more than `longest` bytes."""
    if longest < MAX_DOCUMENT_BYTES:
        return f"a document is larger than {longest / 1e6:,.0f} MB; raise --memory, or split it"
    return "a document is larger than 1 GiB; split it"


def join_small(slices: Iterable[InputSlice], length: int) -> Iterator[InputSlice]:
    """Join neighbouring slices into ones of up to about `length` bytes of text."""
    # Empty files take time too.
    return map(_joined, group_by_size(slices, lambda own: max(own.length, 256), length, 2 * length))


def _joined(group: list[InputSlice]) -> InputSlice:
    size, length = sum(own.size for own in group), sum(own.length for own in group)
    contents = [content for own in group for content in own.contents]
    return InputSlice(size, length, contents, [n for own in group for n in own.inputs])


def read_ahead(
    readers: Sequence[Iterator[InputSlice]], threads: int, length: int
) -> Iterator[InputSlice]:
    """Return all slices of each reader in order, while threads unpack the starts of the next."""

    def start(reader: Iterator[InputSlice]) -> Iterator[InputSlice]:
        head: deque[InputSlice] = deque()
        total = 0
        while total < _SLICES_AHEAD * length and (own := next(reader, None)):
            head.append(own)
            total += own.length
        return chain((head.popleft() for _ in range(len(head))), reader)

    is_parallel = min(threads, len(readers)) > 1
    return chain.from_iterable(
        work_ahead(start, readers, threads, threads) if is_parallel else readers
    )


def string_array(data: bytes, lengths: list[int]) -> pa.LargeStringArray:
    """Return an Arrow view of consecutive strings."""
    buffers = [None, pa.py_buffer(offsets_of(lengths)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(lengths), buffers)


def texts_of(strings: list[bytes]) -> Texts:
    return Texts.join([np.frombuffer(b"".join(strings), np.uint8)], list(map(len, strings)))


def moved(gaps: Sequence[int], documents: int) -> list[int]:
    """Return the gaps as they are once this many documents come first.

    Gaps say where records and documents fall out of step. A gap n is a record that gave no
    document, after n documents. A gap -n says that document n shares the record of the one before.
    """
    return [gap + documents if gap >= 0 else gap - documents for gap in gaps]


def join_records(runs: list[Records]) -> Records:
    """Return the documents of several runs as one run."""
    if len(runs) == 1:
        return runs[0]
    turns = None
    if lists := [run.turns for run in runs if run.turns]:
        values, offsets = zip(*lists, strict=True)
        turns = Lists(np.concatenate(values), offsets_of(_lengths(offsets)))
    shifts = offsets_of([run.texts.offsets[-1] for run in runs])
    spans = {
        name: Spans(*np.hstack([np.add(run.spans[name], shifts[i]) for i, run in enumerate(runs)]))
        for name in runs[0].spans
    }
    fields = {
        name: _join_texts([run.fields.get(name) or _blanks(run.documents) for run in runs])
        for name in {name for run in runs for name in run.fields}
    }
    broken = [entry for run in runs for entry in run.broken]
    firsts = offsets_of([run.documents for run in runs]).tolist()
    gaps = [gap for i, run in enumerate(runs) for gap in moved(run.gaps, firsts[i])]
    counts = [count for run in runs for count in run.counts or [run.documents]]
    texts = _join_texts([run.texts for run in runs])
    return Records(texts, turns, spans, broken, gaps, counts, fields)


def _join_texts(runs: list[Texts]) -> Texts:
    data = [run.data[: run.offsets[-1]] for run in runs]
    return Texts.join(data, _lengths([run.offsets for run in runs]))


def _blanks(count: int) -> Texts:
    return Texts.join([], [0] * count)


def _lengths(offsets: Iterable[Array]) -> Array:
    return np.concatenate([bounds[1:] - bounds[:-1] for bounds in offsets])
