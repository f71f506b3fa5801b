"""Finding copies in three rounds of jobs, which exchange their results through scratch files.

1. For each group of parts: write its documents' keys by partition, and their sketches.
2. For each run of partitions: write the documents that share a key, by group.
3. One job takes those in order, and compares each with the documents that have stayed.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from corpusforge.dedup.initial_split import InitialSplit
from corpusforge.dedup.minhash import (
    NO_KEY,
    Bands,
    Kept,
    check_bytes,
    keep_first,
    min_hashes,
    shared_keys,
)
from corpusforge.dedup.words import read_words
from corpusforge.jobs.exchange import (
    Exchange,
    Range,
    ScratchFile,
    local_copy,
    read_ranges,
    write_sections,
)
from corpusforge.jobs.memory import MB, Resources
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Array, Int64s, Lists, offsets_of
from corpusforge.kernels.grouping import group_by_size
from corpusforge.storage.location import Location
from corpusforge.store.holdout import hash_ids
from corpusforge.store.verdicts import EXACT, KEPT, NEAR, DocumentStatus

# Each group has a section for each partition, so both grow somewhat before they become very many.
_KEYS_PER_JOB = 1 << 19, 1 << 23
_WANTED_PARTITIONS = 256
_PER_KEY = 64  # bytes of memory
_WANTED_GROUPS = 64
_MOST_MERGES = 16  # jobs, each of which takes a request to every group


class Copies(NamedTuple):
    """The documents that copy an earlier one, which lie in a scratch file by group."""

    folder: Location
    firsts: list[int]  # each group's first document, and then the total
    matches: Exchange

    def remove(self, status: DocumentStatus, first: int) -> None:
        """Mark the copies as removed, in the status of the part that starts with this document."""
        group = int(np.searchsorted(self.firsts[:-1], first, "right")) - 1
        sections = self.matches.sections_for(group, len(self.firsts) - 1)
        documents, matches, reasons = _read_columns(self.folder, sections, 3)
        own = (documents >= first) & (documents < first + len(status.match))
        status.match[documents[own] - first] = matches[own]
        status.reason[documents[own] - first] = reasons[own]


def find_copies(
    parts: list[InitialSplit], bands: Bands, across_only: bool, spellings: Lists, runner: JobRunner
) -> Copies:
    """Return the copies. With `across_only`, only training's copies of validation count."""
    documents, keys_each = sum(own.part.documents for own in parts), bands.number + 1
    size = int(np.clip(documents * keys_each // _WANTED_PARTITIONS, *_KEYS_PER_JOB))
    partitions = -(-documents * keys_each // size)
    least = size // 2 * _WANTED_GROUPS / len(parts)  # so that a small corpus has many groups too
    groups = list(
        group_by_size(parts, lambda p: max(p.part.documents * keys_each, least), size // 2)
    )
    firsts = [*(group[0].first for group in groups), documents]
    rounds = _Rounds(runner.folder, firsts, partitions, bands, across_only, spellings)
    needs = Resources(64 * MB + _PER_KEY * size)

    sketch = 3 * bands.sketch_size  # with its copies
    memory = [max(own.memory + own.part.documents * sketch for own in group) for group in groups]
    jobs = [Job((n, group), f"keys-{n}", memory=memory[n]) for n, group in enumerate(groups)]
    keys = Exchange.of(runner.run("Hashing documents", rounds.hash_group, jobs, needs, ScratchFile))

    numbers, width = range(partitions), -(-partitions // _MOST_MERGES)
    runs = [Job(numbers[n : n + width], f"buckets-{n}-{width}") for n in numbers[::width]]
    merged = runner.run("Merging keys", partial(rounds.merge, keys), runs, needs, ScratchFile)

    compare, last = partial(rounds.compare, keys), [Job(Exchange.of(merged), "matches")]
    matches = runner.run("Comparing documents", compare, last, needs, ScratchFile)
    return Copies(runner.folder, firsts, Exchange.of(matches))


@dataclass(frozen=True)
class _Rounds:
    """The work of the three rounds. Most of the sections that they write are columns of int64."""

    folder: Location
    firsts: list[int]
    partitions: int
    bands: Bands
    across_only: bool
    spellings: Lists

    def hash_group(self, numbered: tuple[int, list[InitialSplit]]) -> ScratchFile:
        """Write a section for each partition, then the documents that outrank, then sketches."""
        number, parts = numbered
        found = zip(*map(self._hash_part, parts), strict=True)
        keys, sketches, outranks = map(np.concatenate, found)
        documents = self.firsts[number] + np.nonzero(keys)[0]
        keys = keys[keys != NO_KEY].view(np.int64)
        sections = _deal(keys % self.partitions, self.partitions, keys, documents)
        return self._write(f"keys-{number}", [*sections, np.flatnonzero(outranks), sketches])

    def _hash_part(self, initial: InitialSplit) -> tuple[Array, Array, Array]:
        part, status = initial.read(self.folder)
        keys = hash_ids(part.ids, part.offsets)[:, None]
        sketches = check_bytes(part.ids, part.offsets)
        if self.bands.number:
            bands, low = min_hashes(read_words(part.ids, part.offsets, self.spellings), *self.bands)
            keys, sketches = np.hstack([keys, bands]), np.hstack([sketches, low])
        keys[(status.reason != KEPT) | (np.diff(part.offsets) == 0)] = NO_KEY
        return keys, sketches, status.held_out & (initial.is_promised or self.across_only)

    def merge(self, keys: Exchange, partitions: range) -> ScratchFile:
        """Write a section for each of these partitions and each group."""
        with local_copy(self.folder, keys.spans(partitions.start, partitions.stop)) as local:
            sections = (self._merge_partition(local, keys, number) for number in partitions)
            return self._write(f"buckets-{partitions.start}", chain.from_iterable(sections))

    def _merge_partition(self, folder: Location, exchange: Exchange, number: int) -> list[Int64s]:
        sections = exchange.sections_for(number, self.partitions + 2)
        keys, documents = _read_columns(folder, sections, 2)
        places, buckets = shared_keys(keys.view(np.uint64))
        documents = documents[places]
        owners = np.searchsorted(self.firsts, documents, "right") - 1
        buckets = buckets * self.partitions + number
        return _deal(owners, len(self.firsts) - 1, documents, buckets)

    def compare(self, keys: Exchange, buckets: Exchange) -> ScratchFile:
        """Write each group's copies among the documents that outrank, and then among the rest.

        What has stayed is in sparse files, mapped anew for each group to keep memory level.
        """
        groups, slots, size = len(self.firsts) - 1, self.firsts[-1] + 1, self.bands.sketch_size
        largest = max(int(np.diff(offsets[::groups]).max()) for offsets in buckets.offsets)
        count = self.partitions * (largest // 32 + 1)  # a bucket has two rows or more, of 16 bytes
        shapes = [(np.int64, (count,)), (np.int64, (slots,)), (np.uint8, (slots, size))]
        with ExitStack() as stack:
            local = stack.enter_context(local_copy(self.folder, buckets.spans()))
            beside = self.folder.path
            files = [stack.enter_context(TemporaryFile(dir=beside)) for _ in shapes]

            def sections() -> Iterator[Int64s]:
                for outranking in True, False:
                    for group in range(groups):
                        maps = (
                            np.memmap(f, t, "r+", shape=s)
                            for f, (t, s) in zip(files, shapes, strict=True)
                        )
                        kept = Kept(*map(np.asarray, maps))
                        yield self._compare_group(local, keys, buckets, kept, group, outranking)

            return self._write("matches", sections())

    def _compare_group(
        self,
        local: Location,
        keys: Exchange,
        merged: Exchange,
        kept: Kept,
        group: int,
        outranks: bool,
    ) -> Int64s:
        first, stop = self.firsts[group : group + 2]
        leaders = np.frombuffer(keys.section(group, self.partitions).read(self.folder), np.int64)
        if outranks and not len(leaders):
            return leaders
        documents, buckets = _read_columns(local, merged.sections_for(group, len(keys.paths)), 2)
        is_due = np.isin(documents - first, leaders) == outranks
        documents, buckets = documents[is_due] - first, buckets[is_due]
        counts = np.bincount(documents, minlength=stop - first)
        shared = Lists(buckets[np.argsort(documents)], offsets_of(counts))
        data = keys.section(group, self.partitions + 1).read(self.folder)
        sketches = np.frombuffer(data, np.uint8).reshape(stop - first, self.bands.sketch_size)
        may_go, may_stay = (not outranks, outranks) if self.across_only else (True, True)
        matches, is_exact = keep_first(
            kept, first, shared, sketches, may_go, may_stay, self.bands.least_agreement
        )
        gone = np.flatnonzero(matches >= 0)
        return np.stack([first + gone, matches[gone], np.where(is_exact[gone], EXACT, NEAR)])

    def _write(self, name: str, sections: Iterable[Array]) -> ScratchFile:
        return write_sections(self.folder, f"copies/{name}", ([s.tobytes()] for s in sections))


def _deal(owners: Int64s, count: int, *columns: Int64s) -> list[Int64s]:
    """Return, for each owner, its rows of the columns."""
    cuts = np.cumsum(np.bincount(owners, minlength=count))[:-1]
    return np.split(np.stack(columns)[:, np.argsort(owners, kind="stable")], cuts, axis=1)


def _read_columns(folder: Location, sections: list[Range], columns: int) -> Int64s:
    """Return the columns that `_deal` wrote, joined from these sections."""
    found = read_ranges(folder, sections)
    return np.hstack([np.frombuffer(data, np.int64).reshape(columns, -1) for data in found])
