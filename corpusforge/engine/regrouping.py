"""Sorting a split's passages by the jobs that will read them, where each read has a price.

A window takes 64 small blocks from all over the corpus. So each pass reads long runs, and writes
them to bundles with a range for each of up to 100 groups of jobs, until a group is one job.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from math import ceil, log
from typing import Any, NamedTuple, TypeVar

import numpy as np

from corpusforge.engine.memory import Needs
from corpusforge.engine.passages import Passages, SplitText
from corpusforge.engine.runner import Job, StageRunner
from corpusforge.engine.windows import WindowAssignment
from corpusforge.kernels.arrays import offsets_of
from corpusforge.kernels.randomness import Rng, derive_key
from corpusforge.objectives.window import Window
from corpusforge.storage.location import Location
from corpusforge.store.files import write_chunks
from corpusforge.store.job_results import JobResult
from corpusforge.store.scratch import Range, read_ranges

Item = TypeVar("Item")

_JOB_BYTES = 2 << 30
_JOB_PARTS = 64
_TOKEN_BYTES = 4  # an id and a mark take three or five
_MOST_GROUPS = 100
_MANY_PARTS, _MANY_DOCUMENTS = 4000, 1 << 15  # in each; a block then costs less than its index
_FOLDER = "bundles"
_HEADER = 7 * 8  # the window, the part, the ids' type, and the bytes of the four arrays


class _Frame(NamedTuple):
    """One part's passages for one window."""

    window: int
    data: bytes | memoryview

    @classmethod
    def of(cls, window: int, part: int, passages: Passages) -> "_Frame":
        header = [window, part, ord(passages.ids.dtype.char), *(a.nbytes for a in passages)]
        return cls(window, b"".join(a.tobytes() for a in (np.array(header, np.int64), *passages)))

    def unpack(self) -> tuple[int, Passages]:
        _, part, kind, *sizes = np.frombuffer(self.data[:_HEADER], np.int64).tolist()
        data = np.frombuffer(self.data[_HEADER:], np.uint8)
        ids, marks, labels, table = np.split(data, np.cumsum(sizes[:-1]))
        return part, Passages.of(ids.view(chr(kind)), marks, labels, table.view(np.int64))


class Share(NamedTuple):
    """The windows of one job."""

    assignment: WindowAssignment
    windows: range
    ranges: Sequence[Range] = ()  # of bundles; without any, it reads from the parts

    @property
    def memory(self) -> int:
        return sum(own.size for own in self.ranges)

    def read(self, text: SplitText, rng_of: Callable[[int], Rng]) -> Iterator[Window]:
        found = defaultdict[int, dict[int, Passages]](dict)
        for frame in _read_frames(text.folder, self.ranges):
            found[frame.window].update([frame.unpack()])
        for window in self.windows:
            if self.ranges:
                yield text.join(found[window], rng_of(window))
            else:
                yield text.read(self.assignment.blocks_of(window), rng_of(window))


def pays(text: SplitText) -> bool:
    parts, documents = len(text.paths), text.first_documents[-1]
    is_fine = parts >= _MANY_PARTS and documents > parts * _MANY_DOCUMENTS
    return not text.folder.path or bool(is_fine)


@contextmanager
def regrouped(
    text: SplitText, shares: list[Share], runner: StageRunner, is_wanted: bool
) -> Iterator[list[Share]]:
    """Shares that cover all the windows, once for each copy. The bundles last for this block."""
    if not is_wanted or runner.only is not None:  # a repair reads from the published folder
        yield shares
        return
    starts = [number for number, share in enumerate(shares) if share.windows.start == 0]
    copies = (shares[first:stop] for first, stop in pairwise([*starts, len(shares)]))
    yield [share for copy in copies for share in _regroup(text, copy, runner)]
    (text.folder / _FOLDER).remove_tree()


def _regroup(text: SplitText, shares: list[Share], runner: StageRunner) -> list[Share]:
    assignment, budget = shares[0].assignment, runner.pool.budget
    room = min(_JOB_BYTES, (budget.size - budget.process) // 4)
    layout = text.first_tokens, assignment.strides, assignment.shifts
    key = derive_key(text.split, room, len(shares), *(a.tobytes().hex() for a in layout))
    passes = max(1, ceil(log(len(shares), _MOST_GROUPS)))
    groups = ceil(len(shares) ** (1 / passes)) + (passes > 1)

    sizes = (_TOKEN_BYTES * np.diff(text.first_tokens)).tolist()
    parts = [number for number, size in enumerate(sizes) if size]
    runs = list(_runs(parts, lambda number: max(sizes[number], room // _JOB_PARTS), room))
    largest = max(sum(sizes[number] for number in run) for run in runs)
    sources: list[tuple[int, list[int] | list[Range]]] = [(0, run) for run in runs]
    for step in reversed(range(passes)):
        width, jobs, firsts = groups**step, [], []
        for number, (first, run) in enumerate(sources):
            firsts.append(range(first, len(shares), width)[:groups])
            name, edges = f"{key:x}-{step}-{number}", [shares[n].windows.start for n in firsts[-1]]
            jobs.append(Job((f"{_FOLDER}/{name}", run, edges), receipt=f"bundle-{name}"))
        work, needs = _Bundle(text, assignment), Needs(Needs().memory + 2 * largest)
        receipts = runner.write(f"Regrouping {text.split}", len(jobs), work, jobs, needs)
        ranges = defaultdict[int, list[Range]](list)
        for job, own, receipt in zip(jobs, firsts, receipts, strict=True):
            for first, (start, stop) in zip(own, pairwise(receipt.facts), strict=True):
                ranges[first] += [Range(job.item[0], start, stop)] * (stop > start)
        sources = [(n, run) for n in ranges for run in _runs(ranges[n], lambda r: r.size, room)]
        largest = min(room, max(sum(own.size for own in group) for group in ranges.values()))
    return [share._replace(ranges=ranges[number]) for number, share in enumerate(shares)]


def _runs(items: Iterable[Item], size: Callable[[Item], int], room: int) -> Iterator[list[Item]]:
    run, total = list[Item](), 0
    for item in items:
        if run and total + size(item) > room:
            yield run
            run, total = [], 0
        run.append(item)
        total += size(item)
    if run:
        yield run


@dataclass(frozen=True)
class _Bundle:
    text: SplitText
    assignment: WindowAssignment

    def __call__(self, job: tuple[str, list[Any], list[int]]) -> JobResult:
        """From parts or ranges. The receipt has the bytes at which the groups start."""
        (path, sources, edges), folder = job, self.text.folder
        if isinstance(sources[0], Range):
            frames = _read_frames(folder, sources)
        else:
            frames = list(chain.from_iterable(folder.map(self._cut, sources)))
        frames.sort(key=lambda frame: frame.window)
        firsts = np.searchsorted([frame.window for frame in frames], edges)
        offsets = offsets_of([len(frame.data) for frame in frames])[[*firsts, len(frames)]]
        file = write_chunks(folder, path, (frame.data for frame in frames))
        return JobResult(other=file, facts=offsets.tolist())

    def _cut(self, part: int) -> list[_Frame]:
        first, stop = self.text.first_tokens[part : part + 2].tolist()
        blocks = defaultdict[int, list[int]](list)
        for block in range(first // self.text.block, -(-stop // self.text.block)):
            blocks[self.assignment.window_of(block)].append(block)
        found = self.text.cut_part(part, map(np.array, blocks.values()))
        return [_Frame.of(window, part, own) for window, own in zip(blocks, found, strict=True)]


def _read_frames(folder: Location, ranges: Sequence[Range]) -> list[_Frame]:
    frames = []
    for data in read_ranges(folder, ranges):
        rest = memoryview(data)
        while rest:
            window, _, _, *sizes = np.frombuffer(rest[:_HEADER], np.int64).tolist()
            frames.append(_Frame(window, rest[: _HEADER + sum(sizes)]))
            rest = rest[_HEADER + sum(sizes) :]
    return frames
