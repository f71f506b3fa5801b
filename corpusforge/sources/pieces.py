"""Readers cut an input into portions, and runs of portions make the pieces that tasks read."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records, Spans

PIECE_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 1 << 30  # tokens point into a piece's text with 32-bit offsets
MAX_THREADS = 8  # that unpack files, or ask a store about them
PIECES_AHEAD = 8  # for each thread that unpacks

Item = TypeVar("Item")
Parse = Callable[[Sequence[Any]], Records]


class Portion(NamedTuple):
    size: int  # its share of the input on disk
    length: int  # about how many bytes of text it holds
    parse: Parse  # given the contents of all neighbouring portions that share it
    content: Any
    input: int = 0  # the number of its file


class Extent(NamedTuple):
    """What one portion gave."""

    input: int
    documents: int
    gaps: Sequence[int]  # see `moved`


@dataclass(frozen=True)
class Piece:
    """Consecutive documents, perhaps none. It can be pickled, and read in any thread."""

    portions: tuple[Portion, ...]

    @property
    def size(self) -> int:
        """Its share of `Sources.size`."""
        return sum(portion.size for portion in self.portions)

    def read(self) -> Records:
        return self.read_by_portion()[0]

    def read_by_portion(self) -> tuple[Records, list[Extent]]:
        runs: list[Records] = []
        for parse, run in groupby(self.portions, lambda portion: portion.parse):
            contents = [portion.content for portion in run]
            runs.append(parse(contents))
            if runs[-1].gaps and len(contents) > 1:  # to tell in which portion they are
                runs[-1:] = [parse([content]) for content in contents]
        found = [(count, run.gaps) for run in runs for count in run.counts or [run.documents]]
        extents = [Extent(p.input, *own) for p, own in zip(self.portions, found, strict=True)]
        return join_records(runs), extents


def too_large(longest: int) -> str:
    if longest < MAX_DOCUMENT_BYTES:
        return f"a document is larger than {longest / 1e6:,.0f} MB; raise --memory, or split it"
    return "a document is larger than 1 GiB; split it"


def group_portions(portions: Iterable[Portion], length: int) -> Iterator[Piece]:
    """Group small portions into pieces of up to about `length` bytes of text."""
    group: list[Portion] = []
    total = 0
    for portion in portions:
        if group and total + portion.length > 2 * length:
            yield Piece(tuple(group))
            group, total = [], 0
        group.append(portion)
        total += max(portion.length, 256)  # empty files take time too
        if total >= length:
            yield Piece(tuple(group))
            group, total = [], 0
    if group:
        yield Piece(tuple(group))


def read_ahead(jobs: Sequence[Iterator[Portion]], threads: int, length: int) -> Iterator[Portion]:
    """The portions of each job in turn, while threads fetch and unpack the starts of the next."""

    def start(job: Iterator[Portion]) -> Iterator[Portion]:
        head: deque[Portion] = deque()
        total = 0
        while total < PIECES_AHEAD * length and (portion := next(job, None)):
            head.append(portion)
            total += portion.length
        return chain((head.popleft() for _ in range(len(head))), job)

    if min(threads, len(jobs)) < 2:
        yield from chain.from_iterable(jobs)
        return
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Iterator[Portion]]] = deque()
        for job in jobs:
            started.append(pool.submit(start, job))
            if len(started) > threads:
                yield from started.popleft().result()
        while started:
            yield from started.popleft().result()


def interleave(lanes: Sequence[Iterator[Item]], threads: int) -> Iterator[Item]:
    """The items of several lanes in turn, while a thread for each of them makes its next."""
    if min(threads, len(lanes)) < 2:
        yield from chain.from_iterable(lanes)
        return
    waiting = iter(lanes)
    with ThreadPoolExecutor(threads) as pool:
        turns = deque((lane, pool.submit(next, lane, None)) for lane in islice(waiting, threads))
        while turns:
            lane, future = turns.popleft()
            item = future.result()
            if following := next(waiting, None) if item is None else lane:
                turns.append((following, pool.submit(next, following, None)))
            if item is not None:
                yield item


def moved(gaps: Sequence[int], documents: int) -> list[int]:
    """Return the gaps as they are once this many documents come first.

    Gaps say where records and documents fall out of step. A gap n is a record that gave no
    document, after n documents. A gap -n says that document n shares the record of the one before.
    """
    return [gap + documents if gap >= 0 else gap - documents for gap in gaps]


def join_records(runs: list[Records]) -> Records:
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
