"""Removing the training documents that share a run of words with an item of a benchmark.

One pass counts the documents that have each run, to tell boilerplate from items. A second removes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from corpusforge.dedup.initial_split import PART_READER, InitialSplit
from corpusforge.dedup.runs import SHORTEST, RunIndex, item_runs
from corpusforge.dedup.words import read_words, word_spellings
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.runner import Job, WorkerPool
from corpusforge.kernels.arrays import Bools, Int64s, Lists, UInt64s, offsets_of, ranges
from corpusforge.sources.plan import Sources, open_sources
from corpusforge.sources.settings import Input
from corpusforge.store.corpus import PartView
from corpusforge.store.holdout import hash_ids
from corpusforge.store.manifest import Benchmark
from corpusforge.store.names import public_name, source_names
from corpusforge.store.origins import place_name
from corpusforge.store.verdicts import BENCHMARK, DocumentStatus
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer

MOST_DOCUMENTS = 10  # a run in more different documents than this is boilerplate, as for GPT-3
_NAMED = 5  # files


ReadPart = Callable[[InitialSplit], tuple[PartView, DocumentStatus]]


class BenchmarkItems(NamedTuple):
    """The texts that training is to be cleared of, as runs of words."""

    names: list[str]  # of the files
    firsts: Int64s  # each file's first item, and then the total
    runs: RunIndex
    items: Lists  # by run, the items that have it
    spellings: Lists  # by id, with which documents are read as words
    notes: list[str]

    def find(self, part: PartView, status: DocumentStatus) -> tuple[Int64s, Int64s]:
        """Return pairs of a training document and a run that it has."""
        documents, runs = self.runs.find(read_words(part.ids, part.offsets, self.spellings))
        trains = status.in_split("train")[documents]
        return documents[trains], runs[trains]

    def holding(self, runs: Int64s) -> tuple[Int64s, Int64s, Int64s]:
        """Return, for each item with one of these runs: the place in `runs`, it, and its file."""
        starts, stops = self.items.offsets[runs], self.items.offsets[runs + 1]
        items = self.items.values[ranges(starts, stops)]
        files = np.searchsorted(self.firsts, items, "right") - 1
        return np.repeat(np.arange(len(runs)), stops - starts), items, files

    def by_file(self, is_chosen: Bools) -> tuple[list[int], list[int]]:
        """Return, by file, how many items have one of these runs, and how many runs those are."""
        places, items, files = self.holding(np.flatnonzero(is_chosen))
        found = np.diff(np.searchsorted(np.unique(items), self.firsts))
        return found.tolist(), _count_by_file(places, files, len(found))


class Benchmarks(NamedTuple):
    """The files that --decontaminate names."""

    sources: Sources
    names: list[str]
    fingerprint: str

    def read(self, tokenizer: Tokenizer, text: Text) -> BenchmarkItems:
        """Return their items, tokenised like the corpus so that both are normalised alike."""
        encoder, spellings = Encoder(tokenizer, text), word_spellings(tokenizer)
        counts, found, broken = np.zeros(len(self.names), np.int64), [], 0
        for input_slice in self.sources.slices():
            records, extents = input_slice.read_with_counts()
            documents = encoder.encode(records.texts)
            hashes, items = item_runs(read_words(documents.ids, documents.offsets, spellings))
            found.append((hashes, items + counts.sum()))
            np.add.at(counts, [e.input for e in extents], [e.documents for e in extents])
            broken += len(records.broken)
        if not any(len(hashes) for hashes, _ in found):
            raise CorpusforgeError(
                f"--decontaminate would find nothing: {self.names[0]} has no text of {SHORTEST} "
                "words or more"
            )
        hashes, items = map(np.concatenate, zip(*found, strict=True))
        index, order = RunIndex.of(hashes), np.argsort(hashes, kind="stable")
        offsets = np.append(np.searchsorted(hashes[order], index.hashes), len(hashes))
        skipped = [f"broken records ({broken:,})"] if broken else []
        skipped += map(public_name, self.sources.skipped)
        listed = ", ".join(skipped[:_NAMED]) + (" and more" if skipped[_NAMED:] else "")
        notes = [f"--decontaminate skipped {listed}."] if skipped else []
        by_run = Lists(items[order], offsets)
        return BenchmarkItems(self.names, offsets_of(counts), index, by_run, spellings, notes)


def open_benchmarks(inputs: Sequence[Any], input: Input) -> Benchmarks:
    """List and checksum the files of benchmarks."""
    how = Input(documents="line", quotes=input.quotes, broken_records=input.broken_records)
    sources = open_sources(inputs, how, is_benchmark=True)
    files, arguments = sources.fingerprints(), source_names(sources.arguments)
    names = [place_name(a, str(f["name"])) for a, f in zip(arguments, files, strict=True)]
    return Benchmarks(sources, names, repr([f.get("xxh3_128") or f["version"] for f in files]))


class BenchmarkSearch(NamedTuple):
    """What the first pass over the corpus found of the items."""

    items: BenchmarkItems
    first_item: int  # built folders' benchmarks have the numbers before it
    counts: Int64s  # by run, the documents that have it, up to one more than MOST_DOCUMENTS
    suspects: set[int]  # the first document of each part that has any run

    def remove(self, part: PartView, status: DocumentStatus, first: int) -> list[int]:
        """Mark a part's documents that have an item, and return how many went for each file."""
        if first not in self.suspects:
            return []
        documents, runs = self.items.find(part, status)
        is_rare = self.counts[runs] <= MOST_DOCUMENTS
        places, items, files = self.items.holding(runs[is_rare])
        documents = documents[is_rare][places]
        gone, firsts = np.unique(documents, return_index=True)
        status.reason[gone] = BENCHMARK
        status.match[gone] = self.first_item + np.minimum.reduceat(items, firsts)
        return _count_by_file(documents, files, len(self.items.names))

    def outcomes(self, removed: list[list[int]]) -> list[Benchmark]:
        """Return each file's entry in the manifest, given what `remove` returned for each part."""
        items, counts = self.items, self.counts
        sizes, (usable, _) = np.diff(items.firsts).tolist(), items.by_file(counts >= 0)
        found, _ = items.by_file((counts > 0) & (counts <= MOST_DOCUMENTS))
        _, ignored = items.by_file(counts > MOST_DOCUMENTS)
        return [
            Benchmark(
                name=name,
                items=sizes[n],
                short_items=sizes[n] - usable[n],
                found_items=found[n],
                documents=sum(part[n] for part in removed if part),
                boilerplate=ignored[n],
            )
            for n, name in enumerate(items.names)
        ]


def search_parts(
    items: BenchmarkItems,
    first_item: int,
    parts: list[InitialSplit],
    read: ReadPart,
    pool: WorkerPool,
) -> BenchmarkSearch:
    """Count the different training documents that have each run of the items."""
    jobs, work = (Job(own, memory=own.memory) for own in parts), partial(_hits, items, read)
    found = pool.map("Seeking benchmarks", len(parts), work, jobs, PART_READER)
    pairs, waiting, suspects = np.empty(0, np.uint64), [], set()
    for hits, part in zip(found, parts, strict=True):
        if len(hits):
            suspects.add(part.first)
            waiting.append(hits)
        if waiting and sum(map(len, waiting)) >= len(pairs):
            pairs, waiting = _first_few(np.concatenate([pairs, *waiting])), []
    runs = (_first_few(np.concatenate([pairs, *waiting])) >> np.uint64(32)).astype(np.int64)
    counts = np.bincount(runs, minlength=len(items.runs.hashes))
    return BenchmarkSearch(items, first_item, counts, suspects)


def _hits(items: BenchmarkItems, read: ReadPart, initial: InitialSplit) -> UInt64s:
    """Return a number for each run in a part: the run, and below it 32 bits of its document."""
    part, status = read(initial)
    documents, runs = items.find(part, status)
    hashes = hash_ids(part.ids, part.offsets)[documents]
    return np.asarray(runs.astype(np.uint64) << np.uint64(32) | hashes >> np.uint64(32))


def _first_few(pairs: UInt64s) -> UInt64s:
    """Return the different hits, but for each run no more than prove it to be boilerplate."""
    pairs = np.unique(pairs)
    runs = pairs >> np.uint64(32)
    return np.asarray(pairs[np.arange(len(runs)) - np.searchsorted(runs, runs) <= MOST_DOCUMENTS])


def _count_by_file(things: Int64s, files: Int64s, count: int) -> list[int]:
    """Return how many different things go with each file."""
    return list(np.bincount(np.unique(things * count + files) % count, minlength=count).tolist())
