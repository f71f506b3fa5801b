"""Finding copies in three rounds of jobs, whose files are scratch.

1. For each group of parts: its documents' sketches, and their keys by partition.
2. For each run of partitions: the documents that share a key, by group.
3. One job takes those in order, and compares each with the documents that have stayed.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from tempfile import TemporaryFile
from typing import NamedTuple, Self

import numpy as np

from corpusforge.duplicates.minhash import (
    NO_KEY,
    Bands,
    Kept,
    check_bytes,
    keep_first,
    min_hashes,
    shared_keys,
)
from corpusforge.duplicates.words import read_words
from corpusforge.engine.memory import MB, Needs
from corpusforge.engine.priors import Prior
from corpusforge.engine.runner import Job, StageRunner
from corpusforge.kernels.arrays import Array, Int64s, Lists, offsets_of
from corpusforge.storage.location import Location
from corpusforge.store.files import write_chunks
from corpusforge.store.holdout import hash_ids
from corpusforge.store.job_results import JobResult
from corpusforge.store.scratch import Range, local_copy, read_ranges
from corpusforge.store.verdicts import EXACT, KEPT, NEAR, Verdicts

# Each group has a section for each partition, so both grow somewhat before they become very many.
_KEYS_PER_JOB = 1 << 19, 1 << 23
_WANTED_PARTITIONS = 256
_PER_KEY = 64  # bytes of memory
_WANTED_GROUPS = 64
_MOST_MERGES = 16  # jobs, each of which takes a request to every group


class _Files(NamedTuple):
    """What the jobs of a round wrote. Each file is sections, and most are columns of int64."""

    paths: list[str]
    offsets: Int64s  # a row for each path

    @classmethod
    def of(cls, receipts: list[JobResult], sections: int | None = None) -> Self:
        """With `sections`, a file has a row for each run of that many."""
        paths, rows = [], []
        for receipt in receipts:
            assert receipt.other
            width = sections or len(receipt.facts) - 1
            for first in range(0, len(receipt.facts) - 1, width):
                paths.append(receipt.other.path)
                rows.append(receipt.facts[first : first + width + 1])
        return cls(paths, np.array(rows))

    def spans(self, sections: range) -> list[Range]:
        edges = self.offsets[:, [sections.start, sections.stop]].tolist()
        return [Range(path, *own) for path, own in zip(self.paths, edges, strict=True)]

    def section(self, file: int, number: int) -> Range:
        return Range(self.paths[file], *self.offsets[file, number : number + 2].tolist())

    def gather(self, folder: Location, number: int, columns: int) -> Int64s:
        """The columns of this section, joined from all the files."""
        found = read_ranges(folder, [self.section(n, number) for n in range(len(self.paths))])
        return np.hstack([np.frombuffer(data, np.int64).reshape(columns, -1) for data in found])


class Copies(NamedTuple):
    """What the last round found."""

    folder: Location
    firsts: list[int]  # each group's first document, and then the total
    matches: _Files

    def remove(self, verdicts: Verdicts, first: int) -> None:
        """In the verdicts of the part that starts with this document."""
        groups = len(self.firsts) - 1
        group = int(np.searchsorted(self.firsts[:-1], first, "right")) - 1
        for batch in group, groups + group:
            documents, matches, reasons = self.matches.gather(self.folder, batch, 3)
            own = (documents >= first) & (documents < first + len(verdicts.match))
            verdicts.match[documents[own] - first] = matches[own]
            verdicts.reason[documents[own] - first] = reasons[own]


def find_copies(
    priors: list[Prior],
    bands: Bands,
    across_only: bool,
    spellings: Lists,
    runner: StageRunner,
) -> Copies:
    """With `across_only`, only training documents go, and only for one in validation."""
    documents = sum(prior.part.documents for prior in priors)
    keys = documents * (bands.number + 1)
    size = int(np.clip(keys // _WANTED_PARTITIONS, *_KEYS_PER_JOB))
    folder, groups = runner.stage.folder, list(_groups(priors, bands, size // 2))
    needs = Needs(64 * MB + _PER_KEY * size)
    firsts = [*(group[0].first for group in groups), documents]
    partitions = -(-keys // size)
    none = _Files.of([])
    rounds = _Rounds(folder, firsts, partitions, bands, across_only, spellings, none, none)
    sketch = 3 * bands.sketch_size  # with its copies
    jobs = [
        Job(
            (n, group),
            receipt=f"keys-{n}",
            memory=max(p.memory + p.part.documents * sketch for p in group),
        )
        for n, group in enumerate(groups)
    ]
    hashed = runner.write("Hashing documents", len(jobs), rounds.hash_group, jobs, needs)
    rounds = replace(rounds, keys=_Files.of(hashed))
    numbers, width = range(partitions), -(-partitions // _MOST_MERGES)
    runs = [Job(numbers[n : n + width], receipt=f"buckets-{n}-{width}") for n in numbers[::width]]
    merged = runner.write("Merging keys", len(runs), rounds.merge, runs, needs)
    rounds = replace(rounds, buckets=_Files.of(merged, len(groups)))
    last = [Job(None, receipt="matches")]
    compared = runner.write("Comparing documents", 1, rounds.compare, last, needs)
    return Copies(folder, firsts, _Files.of(compared))


def _groups(priors: list[Prior], bands: Bands, size: int) -> Iterator[list[Prior]]:
    group, keys = list[Prior](), 0
    for prior in priors:
        group.append(prior)
        keys += prior.part.documents * (bands.number + 1)
        if keys >= size or len(group) * _WANTED_GROUPS >= len(priors):
            yield group
            group, keys = [], 0
    if group:
        yield group


@dataclass(frozen=True)
class _Rounds:
    folder: Location
    firsts: list[int]
    partitions: int
    bands: Bands
    across_only: bool
    spellings: Lists
    keys: _Files
    buckets: _Files

    def hash_group(self, numbered: tuple[int, list[Prior]]) -> JobResult:
        number, priors = numbered
        found = zip(*map(self._hash_part, priors), strict=True)
        keys, sketches, outranks = map(np.concatenate, found)
        documents = self.firsts[number] + np.nonzero(keys)[0]
        keys = keys[keys != NO_KEY].view(np.int64)
        sections = _deal(keys % self.partitions, self.partitions, keys, documents)
        return self._write(f"keys-{number}", [*sections, np.flatnonzero(outranks), sketches])

    def _hash_part(self, prior: Prior) -> tuple[Array, Array, Array]:
        part = prior.view(self.folder)
        verdicts = prior.verdicts(part)
        keys, sketches = (
            hash_ids(part.ids, part.offsets)[:, None],
            check_bytes(part.ids, part.offsets),
        )
        if self.bands.number:
            bands, low = min_hashes(read_words(part.ids, part.offsets, self.spellings), *self.bands)
            keys, sketches = np.hstack([keys, bands]), np.hstack([sketches, low])
        keys[(verdicts.reason != KEPT) | (np.diff(part.offsets) == 0)] = NO_KEY
        return keys, sketches, verdicts.held_out & (prior.is_promised or self.across_only)

    def merge(self, partitions: range) -> JobResult:
        with local_copy(self.folder, self.keys.spans(partitions)) as keys:
            sections = chain.from_iterable(self._merge_partition(keys, n) for n in partitions)
            return self._write(f"buckets-{partitions.start}", sections)

    def _merge_partition(self, folder: Location, number: int) -> list[Int64s]:
        keys, documents = self.keys.gather(folder, number, 2)
        places, buckets = shared_keys(keys.view(np.uint64))
        documents = documents[places]
        owners = np.searchsorted(self.firsts, documents, "right") - 1
        buckets = buckets * self.partitions + number
        return _deal(owners, len(self.firsts) - 1, documents, buckets)

    def compare(self, _: None) -> JobResult:
        """What has stayed is in sparse files, mapped anew for each group to keep memory level."""
        # A bucket has at least two rows, of 16 bytes each.
        buckets = self.partitions * (int(np.ptp(self.buckets.offsets, axis=1).max()) // 32 + 1)
        slots, size = self.firsts[-1] + 1, self.bands.sketch_size
        shapes = [(np.int64, (buckets,)), (np.int64, (slots,)), (np.uint8, (slots, size))]
        groups = range(len(self.firsts) - 1)
        with ExitStack() as stack:
            local = stack.enter_context(local_copy(self.folder, self.buckets.spans(groups)))
            beside = self.folder.path
            files = [stack.enter_context(TemporaryFile(dir=beside)) for _ in shapes]

            def sections() -> Iterator[Int64s]:
                for outranking in True, False:
                    for group in groups:
                        maps = (
                            np.memmap(f, t, "r+", shape=s)
                            for f, (t, s) in zip(files, shapes, strict=True)
                        )
                        kept = Kept(*map(np.asarray, maps))
                        yield self._compare_group(local, kept, group, outranking)

            return self._write("matches", sections())

    def _compare_group(self, folder: Location, kept: Kept, group: int, outranking: bool) -> Int64s:
        (first, stop), size = self.firsts[group : group + 2], self.bands.sketch_size
        leaders = np.frombuffer(self._of_group(group, 0), np.int64)
        if outranking and not len(leaders):
            return leaders
        documents, buckets = self.buckets.gather(folder, group, 2)
        is_due = np.isin(documents - first, leaders) == outranking
        documents, buckets = documents[is_due] - first, buckets[is_due]
        shared = Lists(
            buckets[np.argsort(documents)],
            offsets_of(np.bincount(documents, minlength=stop - first)),
        )
        sketches = np.frombuffer(self._of_group(group, 1), np.uint8).reshape(stop - first, size)
        may_go, may_stay = (not outranking, outranking) if self.across_only else (True, True)
        matches, is_exact = keep_first(
            kept, first, shared, sketches, may_go, may_stay, self.bands.least_agreement
        )
        gone = np.flatnonzero(matches >= 0)
        return np.stack([first + gone, matches[gone], np.where(is_exact[gone], EXACT, NEAR)])

    def _of_group(self, group: int, number: int) -> bytes:
        """One of the sections that follow its keys."""
        return self.keys.section(group, self.partitions + number).read(self.folder)

    def _write(self, name: str, sections: Iterable[Array]) -> JobResult:
        offsets = [0]

        def chunks() -> Iterator[bytes]:
            for section in sections:
                offsets.append(offsets[-1] + section.nbytes)
                yield section.tobytes()

        return JobResult(other=write_chunks(self.folder, f"copies/{name}", chunks()), facts=offsets)


def _deal(owners: Int64s, count: int, *columns: Int64s) -> list[Int64s]:
    """For each owner, its rows of the columns."""
    cuts = np.cumsum(np.bincount(owners, minlength=count))[:-1]
    return np.split(np.stack(columns)[:, np.argsort(owners, kind="stable")], cuts, axis=1)
