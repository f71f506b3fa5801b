"""Removing the training documents that hold most of a benchmark's item, or a rare excerpt of one.

One pass finds the suspects, and counts how many have each run. A second judges only them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpusforge.dedup.initial_split import PART_READER, InitialSplit
from corpusforge.dedup.items import LOW, BenchmarkItems, ItemIndex
from corpusforge.dedup.runs import find_runs
from corpusforge.dedup.words import WordReader
from corpusforge.jobs.runner import Job, WorkerPool
from corpusforge.kernels.arrays import Bytes, Int64s, UInt64s, distinct, offsets_of
from corpusforge.store.corpus import PartView
from corpusforge.store.corpus_record import Benchmark
from corpusforge.store.identity import hash_ids
from corpusforge.store.verdicts import BENCHMARK, DocumentStatus

MOST_DOCUMENTS = 10  # a run that more different documents have is no excerpt, as for GPT-3
_BATCH_TOKENS = 1 << 16  # whose words stay in the cache, and whose hits take little memory

ReadPart = Callable[[InitialSplit], tuple[PartView, DocumentStatus]]


class BenchmarkSearch(NamedTuple):
    """What was found of the items."""

    benchmarks: list[Benchmark]  # each file's entry in the manifest
    leaks: dict[int, tuple[Int64s, Int64s]]  # by a part's first document: documents, and items

    def remove(self, status: DocumentStatus, first: int) -> None:
        """Mark the leaks as removed, in the status of the part that starts with this document."""
        if first in self.leaks:
            documents, items = self.leaks[first]
            status.reason[documents], status.match[documents] = BENCHMARK, items


def search_parts(
    items: BenchmarkItems,
    first_item: int,
    parts: list[InitialSplit],
    read: ReadPart,
    pool: WorkerPool,
) -> BenchmarkSearch:
    """Return what the parts hold. Built folders' items have the numbers before `first_item`."""
    pool.budget.require(PART_READER.memory + items.memory, "the text of --decontaminate")
    pool = replace(pool, budget=pool.budget._replace(process=pool.budget.process + items.memory))
    index, originals, is_sought = items.index()
    passes = _Passes(index, items.reader, read, np.zeros(len(index.own), np.uint8))
    suspects = passes.count(parts, pool)

    jobs = (Job(own, memory=own[0].memory) for own in suspects)
    judged = pool.map("Checking matches", len(suspects), passes.judge, jobs, PART_READER)
    firsts, files = offsets_of(items.counts), len(items.names)
    is_found, removed, leaks = np.zeros_like(is_sought), np.zeros(files, np.int64), {}
    for pairs, (part, _) in zip(judged, suspects, strict=True):
        is_found[pairs & LOW] = True
        by_file = distinct(pairs & ~LOW | np.searchsorted(firsts, pairs & LOW, "right") - 1)
        removed += np.bincount(by_file & LOW, minlength=files)
        earliest = pairs[np.diff(pairs >> 32, prepend=-1) > 0]
        leaks[part.first] = earliest >> 32, first_item + (earliest & LOW)

    common = index.items_of(np.flatnonzero(passes.counts > MOST_DOCUMENTS))
    ignored = np.diff(np.searchsorted(common[~is_found[common]], firsts))
    outcomes = [
        Benchmark(
            name=items.names[file],
            checksum=items.checksums[file],
            items=stop - start,
            short_items=(~is_sought[start:stop]).sum(),
            found_items=is_found[originals[start:stop]].sum(),
            documents=removed[file],
            boilerplate=ignored[file],
            searched=sum(own.part.documents for own in parts),
        )
        for file, (start, stop) in enumerate(pairwise(firsts))
    ]
    return BenchmarkSearch(outcomes, leaks)


@dataclass(frozen=True)
class _Passes:
    """The work of the two passes."""

    index: ItemIndex
    reader: WordReader
    read: ReadPart
    counts: Bytes  # by run, the different suspects that have it, up to MOST_DOCUMENTS + 1

    def count(
        self, parts: list[InitialSplit], pool: WorkerPool
    ) -> list[tuple[InitialSplit, Bytes]]:
        """Fill in `counts`. Return the parts that have suspects, with a bit for each document."""
        jobs, suspects, seen = (Job(own, memory=own.memory) for own in parts), [], set[int]()
        found = pool.map("Seeking benchmarks", len(parts), self._suspect, jobs, PART_READER)
        for (hits, hashes), part in zip(found, parts, strict=True):
            if len(hits):
                suspects.append((part, np.packbits(np.bincount(hits >> 32) > 0)))
            hits = hits[self.counts[hits & LOW] <= MOST_DOCUMENTS]
            for own in np.split(hits, np.flatnonzero(np.diff(hits >> 32, prepend=-1)))[1:]:
                if (hash := int(hashes[own[0] >> 32])) not in seen:
                    seen.add(hash)
                    self.counts[own & LOW] += self.counts[own & LOW] <= MOST_DOCUMENTS
        return suspects

    def _suspect(self, initial: InitialSplit) -> tuple[Int64s, UInt64s]:
        """Return the runs of the documents that would go if all runs were rare, and all hashes."""
        part, status = self.read(initial)
        found = np.concatenate(
            [
                hits[np.isin(hits >> 32, self.index.held(hits, hits) >> 32)]
                for hits in self._hits(part, np.flatnonzero(status.in_split("train")))
            ]
        )
        return found, hash_ids(part.ids, part.offsets if len(found) else part.offsets[:1])

    def judge(self, suspects: tuple[InitialSplit, Bytes]) -> Int64s:
        """Return the pairs of a suspect and an item that it holds, in order."""
        part, _ = self.read(suspects[0])
        return np.concatenate(
            [
                self.index.held(hits, hits[self.counts[hits & LOW] <= MOST_DOCUMENTS])
                for hits in self._hits(part, np.flatnonzero(np.unpackbits(suspects[1])))
            ]
        )

    def _hits(self, part: PartView, documents: Int64s) -> Iterator[Int64s]:
        """Yield the pairs of one of these documents and a run that it has, for a few at a time."""
        batches = np.cumsum(np.diff(part.offsets)[documents]) // _BATCH_TOKENS
        for some in np.split(documents, np.flatnonzero(np.diff(batches)) + 1):
            words = self.reader.read(part.ids, part.offsets, some)
            hits = distinct(find_runs(self.index.runs, words))
            yield some[hits >> 32] << 32 | hits & LOW
