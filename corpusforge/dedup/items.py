"""The items of benchmarks: reading them, and telling which ones a document holds."""

import weakref
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from corpusforge.dedup.runs import (
    BYTES_PER_WORD,
    RUN,
    RunIndex,
    add_runs,
    own_weights,
    places_of,
    run_spans,
)
from corpusforge.dedup.words import WORD, WordReader
from corpusforge.errors import CorpusforgeError
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import (
    Array,
    Bools,
    Bytes,
    Int64s,
    Lists,
    distinct,
    offsets_of,
    ranges,
)
from corpusforge.sources.plan import Sources, open_sources
from corpusforge.sources.records.schema import listed
from corpusforge.sources.settings import Input
from corpusforge.store.identity import hash_ids
from corpusforge.store.names import public_name, source_names
from corpusforge.store.origins import place_name
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer

EXCERPT = 13  # words in a row, as for GPT-3
_LEAST_PART = 10  # words. Fewer are "most of an item" only if they are all of it.
_PASSAGE = 50  # words. A longer item that its file repeats, as for each question, counts once.
_STOCK_SHARE = 0.05  # of a file's items. So does a shorter one, unless it is repeated this much.
_SLICE_BYTES = 1 << 20  # small, since each string becomes a Python object
_BYTES_PER_ITEM = 64
LOW = 0xFFFFFFFF  # A pair of a document and a run, word or item is document << 32 | that.


class ItemIndex(NamedTuple):
    """The items, as they are sought."""

    runs: RunIndex
    offsets: Int64s  # item i has words offsets[i]:offsets[i + 1]
    own: Bytes  # by word, its weight unless it is boilerplate
    most: Int64s  # by item, how much of that weight is most of it

    def held(self, hits: Int64s, rare: Int64s) -> Int64s:
        """Return the pairs of a document and an item that it holds, given those with its runs.

        It holds most of the item by any runs, or an excerpt by those that are `rare`.
        """
        words, pairs = self._covered(hits)
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        weights = np.add.reduceat(self.own[words & LOW], firsts, dtype=np.int64)
        mostly = pairs[firsts][weights >= self.most[pairs[firsts] & LOW]]

        words, pairs = (words, pairs) if len(rare) == len(hits) else self._covered(rare)
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1) | np.diff(words, prepend=-1) - 1)
        weights = np.add.reduceat(self.runs.weights[words & LOW], firsts, dtype=np.int64)
        return distinct(np.append(mostly, pairs[firsts][weights >= EXCERPT * WORD]))

    def items_of(self, words: Int64s) -> Int64s:
        return np.searchsorted(self.offsets, words, "right") - 1

    def _covered(self, hits: Int64s) -> tuple[Int64s, Int64s]:
        """Return each pair of a document and a word in these runs, and its pair with the item."""
        starts = np.sort(places_of(self.runs, hits))
        stops = starts + self.runs.spans[starts & LOW]
        pairs = starts & ~LOW | self.items_of(starts & LOW)
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        return ranges(starts, stops), np.repeat(pairs, stops - starts)


class BenchmarkItems:
    """The tokenised items, which wait in a temporary file until the corpus is tokenised too."""

    def __init__(self, names: list[str], checksums: list[str], reader: WordReader) -> None:
        self.checksums = checksums  # by file
        self.names, self.reader, self.notes = names, reader, list[str]()
        self.counts = np.zeros(len(names), np.int64)  # by file
        self.memory = 0  # that the index will take
        self._slices, self._file = 0, TemporaryFile()  # noqa: SIM115 (it lives as long as this)
        weakref.finalize(self, self._file.close)

    def add(self, items: Lists) -> bool:
        """Keep the ids of the next items, and return whether any is long enough to be sought."""
        words = self.reader.read(*items, np.arange(len(items.offsets) - 1))
        spans, sizes = run_spans(words), np.diff(words.offsets)
        sizes[_totals(spans, words.offsets) == 0] = 0
        for array in *items, sizes, _totals(words.weights, words.offsets), hash_ids(*items):
            np.save(self._file, array)
        self._slices += 1
        self.memory += BYTES_PER_WORD * int(sizes.sum()) + _BYTES_PER_ITEM * len(sizes)
        return bool(sizes.any())

    def index(self) -> tuple[ItemIndex, Int64s, Bools]:
        """Return the index, the item that stands for each one there, and which ones are sought."""
        columns = zip(*(own[2:] for own in self._kept()), strict=True)
        sizes, weights, hashes = map(np.concatenate, columns)
        originals, long = np.arange(len(sizes)), np.flatnonzero(weights >= EXCERPT * WORD)
        files = np.repeat(np.arange(len(self.names), dtype=np.uint64), self.counts)
        _, firsts, copies, counts = np.unique((hashes + files)[long], True, True, True)
        sought = np.bincount(files[sizes > 0].astype(np.int64), minlength=len(self.names))
        is_stock = counts[copies] > _STOCK_SHARE * sought[files[long]]
        is_one = ~is_stock | (weights[long] >= _PASSAGE * WORD)
        originals[long[is_one]] = long[firsts][copies][is_one]
        offsets = offsets_of(sizes * (originals == np.arange(len(sizes))))

        runs, first = RunIndex.with_room(offsets[-1]), 0
        for ids, bounds, *_ in self._kept():
            wanted = np.flatnonzero(np.diff(offsets[first : first + len(bounds)]))
            words = self.reader.read(ids, bounds, wanted)
            add_runs(runs, offsets[first], words, run_spans(words))
            first += len(bounds) - 1
        own = own_weights(runs)
        totals = _totals(own, offsets)
        most = np.maximum(totals // 2 + 1, np.minimum(totals, _LEAST_PART * WORD))
        return ItemIndex(runs, offsets, own, most), originals, sizes > 0

    def _kept(self) -> Iterator[list[Array]]:
        self._file.seek(0)
        return ([np.load(self._file) for _ in range(5)] for _ in range(self._slices))


@kernel
def _totals(values: Bytes, offsets: Int64s) -> Int64s:
    totals = np.zeros(len(offsets) - 1, np.int64)
    for item in range(len(totals)):
        for value in values[offsets[item] : offsets[item + 1]]:
            totals[item] += value
    return totals


class Benchmarks(NamedTuple):
    """The files that --decontaminate names."""

    sources: Sources
    names: list[str]
    checksums: list[str]

    @property
    def fingerprint(self) -> str:
        return repr(self.checksums)

    def read(self, tokenizer: Tokenizer, text: Text, longest: int | None = None) -> BenchmarkItems:
        """Return their items, tokenised like the corpus so that both are normalised alike.

        A record of more than `longest` bytes is refused before it is held.
        """
        encoder, reader = Encoder(tokenizer, text), WordReader.of(tokenizer, is_strict=False)
        items, is_any_sought = BenchmarkItems(self.names, self.checksums, reader), False
        for group in self.sources.file_groups(_SLICE_BYTES, longest):
            for input_slice in group.slices(_SLICE_BYTES, threads=1):
                records, extents = input_slice.read_with_counts()
                if records.broken:
                    raise CorpusforgeError(
                        "--decontaminate skips no broken record, since its text would stay in "
                        f"training. Mend {records.broken[0]}"
                    )
                documents = encoder.encode(records.texts)
                is_any_sought |= items.add(Lists(documents.ids, documents.offsets))
                np.add.at(items.counts, [e.input for e in extents], [e.documents for e in extents])
        if not is_any_sought:
            raise CorpusforgeError(
                f"--decontaminate would find nothing: {self.names[0]} has no text of {RUN} "
                "words or more"
            )
        if skipped := list(map(public_name, self.sources.skipped)):
            items.notes.append(f"--decontaminate skipped {listed(skipped)}.")
        return items


def open_benchmarks(inputs: Sequence[Any], input: Input) -> Benchmarks:
    """List and checksum the files of benchmarks."""
    # `read` refuses broken records itself, since a reader's error would advise --skip-broken.
    how = Input(documents="line", quotes=input.quotes, broken_records="skip")
    sources = open_sources(inputs, how, is_benchmark=True)
    files, arguments = sources.fingerprints(), source_names(sources.arguments)
    names = [place_name(a, str(f["name"])) for a, f in zip(arguments, files, strict=True)]
    return Benchmarks(sources, names, [str(f.get("xxh3_128") or f["version"]) for f in files])
