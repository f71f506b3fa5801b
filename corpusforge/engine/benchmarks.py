"""The texts that training is to be cleared of, as runs of words."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from corpusforge.duplicates.runs import SHORTEST, RunIndex, item_runs
from corpusforge.duplicates.words import read_words, word_spellings
from corpusforge.engine.names import public_name, source_names
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bools, Int64s, UInt64s, offsets_of, ranges
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.store.manifest import Benchmark
from corpusforge.store.origins import place_name
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer

MOST_DOCUMENTS = 10  # a run in more different documents than this is boilerplate, as for GPT-3
_NAMED = 5  # files


class Items(NamedTuple):
    runs: RunIndex
    items: Int64s  # run r is in items[offsets[r]:offsets[r + 1]]
    offsets: Int64s
    firsts: Int64s  # each file's first item, and then the total

    def holding(self, runs: Int64s) -> tuple[Int64s, Int64s, Int64s]:
        """For each item that has one of these runs: the place in `runs`, the item and its file."""
        starts, stops = self.offsets[runs], self.offsets[runs + 1]
        items = self.items[ranges(starts, stops)]
        files = np.searchsorted(self.firsts, items, "right") - 1
        return np.repeat(np.arange(len(runs)), stops - starts), items, files

    def count_documents(self, hits: Iterable[tuple[Int64s, UInt64s]]) -> tuple[Int64s, list[bool]]:
        """From each part's runs and their documents' hashes: the documents by run, up to one more
        than MOST_DOCUMENTS, and which parts have any.
        """
        pairs, waiting, has_any = np.empty(0, np.uint64), [], []
        for runs, hashes in hits:
            has_any.append(bool(len(runs)))
            waiting.append(runs.astype(np.uint64) << np.uint64(32) | hashes >> np.uint64(32))
            if sum(map(len, waiting)) >= len(pairs):
                pairs, waiting = _first_few(np.concatenate([pairs, *waiting])), []
        runs = (_first_few(np.concatenate([pairs, *waiting])) >> np.uint64(32)).astype(np.int64)
        return np.bincount(runs, minlength=len(self.runs.hashes)), has_any

    def by_file(self, is_chosen: Bools) -> tuple[list[int], list[int]]:
        """How many items have one of these runs, and how many of the runs there are."""
        places, items, files = self.holding(np.flatnonzero(is_chosen))
        found = np.diff(np.searchsorted(np.unique(items), self.firsts))
        return found.tolist(), count_by_file(places, files, len(found))


def count_by_file(things: Int64s, files: Int64s, count: int) -> list[int]:
    """How many different things go with each file."""
    return list(np.bincount(np.unique(things * count + files) % count, minlength=count).tolist())


def _first_few(pairs: UInt64s) -> UInt64s:
    pairs = np.unique(pairs)
    runs = pairs >> np.uint64(32)
    return np.asarray(pairs[np.arange(len(runs)) - np.searchsorted(runs, runs) <= MOST_DOCUMENTS])


class Benchmarks:
    items: Items  # once they are read

    def __init__(self, inputs: Sequence[Any], input: Input) -> None:
        how = Input(documents="line", quotes=input.quotes, broken_records=input.broken_records)
        self.sources = open_sources(inputs, how, is_benchmark=True)
        files, sources = self.sources.fingerprints(), source_names(self.sources.arguments)
        self._names = [place_name(s, str(f["name"])) for s, f in zip(sources, files, strict=True)]
        self.fingerprint = repr([f.get("xxh3_128") or f["version"] for f in files])

    def read(self, tokenizer: Tokenizer, text: Text) -> list[str]:
        """Tokenise them like the corpus, so that both are normalised alike. Gives any notes."""
        encoder, spellings = Encoder(tokenizer, text), word_spellings(tokenizer)
        counts, found, broken = np.zeros(len(self._names), np.int64), [], 0
        for input_slice in self.sources.slices():
            records, extents = input_slice.read_with_counts()
            documents = encoder.encode(records.texts)
            hashes, items = item_runs(read_words(documents.ids, documents.offsets, spellings))
            found.append((hashes, items + counts.sum()))
            np.add.at(counts, [e.input for e in extents], [e.documents for e in extents])
            broken += len(records.broken)
        if not any(len(hashes) for hashes, _ in found):
            raise CorpusforgeError(
                f"--decontaminate would find nothing: {self._names[0]} has no text of {SHORTEST} "
                "words or more"
            )
        hashes, items = map(np.concatenate, zip(*found, strict=True))
        index, order = RunIndex.of(hashes), np.argsort(hashes, kind="stable")
        offsets = np.append(np.searchsorted(hashes[order], index.hashes), len(hashes))
        self.items = Items(index, items[order], offsets, offsets_of(counts))
        skipped = [f"broken records ({broken:,})"] * bool(broken)
        skipped += map(public_name, self.sources.skipped)
        listed = ", ".join(skipped[:_NAMED]) + " and more" * bool(skipped[_NAMED:])
        return [f"--decontaminate skipped {listed}."] if skipped else []

    def outcomes(self, counts: Int64s, removed: list[list[int]]) -> list[Benchmark]:
        """From the documents that have each run, and by part and file those that were removed."""
        sizes, (usable, _) = np.diff(self.items.firsts).tolist(), self.items.by_file(counts >= 0)
        found, _ = self.items.by_file((counts > 0) & (counts <= MOST_DOCUMENTS))
        _, ignored = self.items.by_file(counts > MOST_DOCUMENTS)
        return [
            Benchmark(
                name=name,
                items=sizes[n],
                short_items=sizes[n] - usable[n],
                found_items=found[n],
                documents=sum(part[n] for part in removed if part),
                boilerplate=ignored[n],
            )
            for n, name in enumerate(self._names)
        ]
