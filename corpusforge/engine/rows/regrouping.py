"""Sorting a split's passages by the jobs that will read them, where each read has a price.

A window takes 64 small blocks from all over the corpus. So each pass reads long runs, and writes
them to bundles with a range for each of up to 100 groups of jobs, until a group is one job.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np

from corpusforge.engine.rows.passages import Passages, SplitText
from corpusforge.engine.rows.windows import WindowAssignment
from corpusforge.jobs.exchange import Exchange, Range, ScratchFile, read_ranges, write_sections
from corpusforge.jobs.memory import Resources
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.grouping import group_by_size
from corpusforge.kernels.randomness import Rng, derive_key
from corpusforge.objectives.window import Window
from corpusforge.storage.location import Location

_JOB_BYTES = 2 << 30
_JOB_PARTS = 64
_TOKEN_BYTES = 4  # an id and a mark take three or five
_MOST_GROUPS = 100
_MANY_PARTS, _MANY_DOCUMENTS = 4000, 1 << 15  # in each; a block then costs less than its index
_FOLDER = "bundles"
_HEADER = 7 * 8  # the window, the part, the ids' type, and the bytes of the four arrays


class _PackedPassages(NamedTuple):
    """One part's passages for one window, as the bytes that a bundle holds."""

    window: int
    data: bytes | memoryview

    @classmethod
    def of(cls, window: int, part: int, passages: Passages) -> "_PackedPassages":
        header = [window, part, ord(passages.ids.dtype.char), *(a.nbytes for a in passages)]
        return cls(window, b"".join(a.tobytes() for a in (np.array(header, np.int64), *passages)))

    def unpack(self) -> tuple[int, Passages]:
        _, part, kind, *sizes = np.frombuffer(self.data[:_HEADER], np.int64).tolist()
        data = np.frombuffer(self.data[_HEADER:], np.uint8)
        ids, marks, labels, table = np.split(data, np.cumsum(sizes[:-1]))
        return part, Passages.of(ids.view(chr(kind)), marks, labels, table.view(np.int64))


class ShardInput(NamedTuple):
    """The windows that one job reads, and where their passages lie."""

    assignment: WindowAssignment
    windows: range
    ranges: Sequence[Range] = ()  # of bundles; without any, it reads from the parts

    @property
    def memory(self) -> int:
        return sum(own.size for own in self.ranges)

    def read(self, text: SplitText, rng_of: Callable[[int], Rng]) -> Iterator[Window]:
        found = defaultdict[int, dict[int, Passages]](dict)
        for own in _read_passages(text.folder, self.ranges):
            found[own.window].update([own.unpack()])
        for window in self.windows:
            if self.ranges:
                yield text.join(found[window], rng_of(window))
            else:
                yield text.read(self.assignment.blocks_of(window), rng_of(window))


def should_regroup(text: SplitText) -> bool:
    """Return whether reading each window's blocks from the parts would cost more."""
    parts, documents = len(text.paths), text.first_documents[-1]
    is_fine = parts >= _MANY_PARTS and documents > parts * _MANY_DOCUMENTS
    return not text.folder.path or bool(is_fine)


@contextmanager
def regrouped(
    text: SplitText, inputs: list[ShardInput], runner: JobRunner, is_wanted: bool
) -> Iterator[list[ShardInput]]:
    """Give the inputs ranges of bundles, which last for the `with` block.

    The inputs must cover all the windows, once for each copy.
    """
    if not is_wanted or runner.is_repair:  # a repair reads from the published folder
        yield inputs
        return
    starts = [number for number, own in enumerate(inputs) if own.windows.start == 0]
    copies = (inputs[first:stop] for first, stop in pairwise([*starts, len(inputs)]))
    yield [own for copy in copies for own in _regroup(text, copy, runner)]
    (text.folder / _FOLDER).remove_tree()


def _regroup(text: SplitText, inputs: list[ShardInput], runner: JobRunner) -> list[ShardInput]:
    assignment, budget = inputs[0].assignment, runner.pool.budget
    room = min(_JOB_BYTES, (budget.size - budget.process) // 4)
    layout = text.first_tokens, assignment.strides, assignment.shifts
    key = derive_key(text.split, room, len(inputs), *(a.tobytes().hex() for a in layout))
    passes = max(1, ceil(log(len(inputs), _MOST_GROUPS)))
    groups = ceil(len(inputs) ** (1 / passes)) + (passes > 1)

    sizes = (_TOKEN_BYTES * np.diff(text.first_tokens)).tolist()
    parts = [number for number, size in enumerate(sizes) if size]
    runs = list(group_by_size(parts, lambda n: max(sizes[n], room // _JOB_PARTS), room, room))
    largest = max(sum(sizes[number] for number in run) for run in runs)
    sources: list[tuple[int, list[int] | list[Range]]] = [(0, run) for run in runs]
    for step in reversed(range(passes)):
        width, jobs, firsts = groups**step, [], []
        for number, (first, run) in enumerate(sources):
            firsts.append(range(first, len(inputs), width)[:groups])
            name, edges = f"{key:x}-{step}-{number}", [inputs[n].windows.start for n in firsts[-1]]
            jobs.append(Job((f"{_FOLDER}/{name}", run, edges), f"bundle-{name}"))
        work, needs = _WriteBundle(text, assignment), Resources(Resources().memory + 2 * largest)
        files = Exchange.of(runner.run(f"Regrouping {text.split}", work, jobs, needs, ScratchFile))
        ranges = defaultdict[int, list[Range]](list)
        for file, readers in enumerate(firsts):
            for number, first in enumerate(readers):
                if (section := files.section(file, number)).size:
                    ranges[first].append(section)
        sources = [
            (n, run)
            for n in ranges
            for run in group_by_size(ranges[n], lambda r: r.size, room, room)
        ]
        largest = min(room, max(sum(own.size for own in group) for group in ranges.values()))
    return [own._replace(ranges=ranges[number]) for number, own in enumerate(inputs)]


@dataclass(frozen=True)
class _WriteBundle:
    """The job that sorts the passages of some parts, or of earlier bundles, by window."""

    text: SplitText
    assignment: WindowAssignment

    def __call__(self, job: tuple[str, list[Any], list[int]]) -> ScratchFile:
        """Write a section for each run of windows, of which `edges` has the firsts."""
        (path, sources, edges), folder = job, self.text.folder
        if isinstance(sources[0], Range):
            found = _read_passages(folder, sources)
        else:
            found = list(chain.from_iterable(folder.map(self._cut, sources)))
        found.sort(key=lambda own: own.window)
        firsts = np.searchsorted([own.window for own in found], edges)
        runs = (found[first:stop] for first, stop in pairwise([*firsts, len(found)]))
        return write_sections(folder, path, ((own.data for own in run) for run in runs))

    def _cut(self, part: int) -> list[_PackedPassages]:
        first, stop = self.text.first_tokens[part : part + 2].tolist()
        blocks = defaultdict[int, list[int]](list)
        for block in range(first // self.text.block, -(-stop // self.text.block)):
            blocks[self.assignment.window_of(block)].append(block)
        found = self.text.cut_part(part, map(np.array, blocks.values()))
        return [
            _PackedPassages.of(window, part, own) for window, own in zip(blocks, found, strict=True)
        ]


def _read_passages(folder: Location, ranges: Sequence[Range]) -> list[_PackedPassages]:
    found = []
    for data in read_ranges(folder, ranges):
        rest = memoryview(data)
        while rest:
            window, _, _, *sizes = np.frombuffer(rest[:_HEADER], np.int64).tolist()
            found.append(_PackedPassages(window, rest[: _HEADER + sum(sizes)]))
            rest = rest[_HEADER + sum(sizes) :]
    return found
