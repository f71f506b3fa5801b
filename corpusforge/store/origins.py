"""From a document's number back to its file, its record and its kept fields."""

import zlib
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import accumulate, starmap, takewhile
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from corpusforge.kernels.arrays import Int64s, Lists
from corpusforge.store.corpus import view_part
from corpusforge.store.corpus_record import Corpus, InputCounts, Reason
from corpusforge.store.files import File

REMOVED_AS: dict[Reason, str] = {
    "exact": "exact copies",
    "near": "near copies",
    "benchmark": "benchmark text",
    "exclude": "takedowns",
    "where": "failing --where",
    "sample": "outside --sample",
}
_LISTED = 10  # sources


class Origin(NamedTuple):
    """Where a document came from. Folders of release 0.1.0 may not know its file."""

    document: int
    source: str  # the build's argument
    file: str | None
    record: int | None  # in that file, from 1
    fields: dict[str, str]

    def __str__(self) -> str:
        place = f"record {self.record}" if self.record else f"document {self.document}"
        words = [place_name(self.source, self.file), place]
        return ", ".join(
            words + [f"{name} {value}" for name, value in self.fields.items() if value]
        )


def place_name(source: str, file: str | None) -> str:
    if not file:
        return source or "the input"
    if f"/{source}".endswith(f"/{file}"):
        return source
    folder = takewhile(lambda step: "*" not in step and "?" not in step, source.split("/"))
    return "/".join([*folder, file]).lstrip("/")


def write_gaps(gaps: Sequence[int]) -> str:
    """Return the manifest's form of the gaps that `sources.slices.moved` describes.

    Those of records without a document are numbers. The others may be millions, so they follow a
    plus sign as a compressed bitmap of the documents.
    """
    words = " ".join(str(gap) for gap in gaps if gap >= 0)
    if min(gaps, default=0) >= 0:
        return words
    bits = np.zeros(1 - min(gaps), np.uint8)
    bits[[-gap for gap in gaps if gap < 0]] = 1
    return f"{words}+{b64encode(zlib.compress(np.packbits(bits).tobytes())).decode()}"


def _read_gaps(text: str) -> tuple[list[int], Int64s]:
    """Return the gaps of records without a document, and the documents that share a record."""
    words, _, packed = text.partition("+")
    bits = np.frombuffer(zlib.decompress(b64decode(packed)) if packed else b"", np.uint8)
    return list(map(int, words.split())), np.flatnonzero(np.unpackbits(bits))


class Origins:
    """Finds where each document of a corpus came from."""

    def __init__(
        self, corpus: Corpus, holding: Callable[[File], AbstractContextManager[Path]]
    ) -> None:
        self._corpus, self._inputs = corpus, list(corpus.counts_by_file())
        self._input_starts = [0, *accumulate(counts.documents for _, counts in self._inputs)]
        self._part_starts = [0, *accumulate(part.documents for part in corpus.parts)]
        self._gaps = lru_cache(8)(lambda n: _read_gaps(self._inputs[n][1].gaps))

        @lru_cache(64)
        def fields(number: int) -> dict[str, Lists]:
            with holding(corpus.parts[number]) as path:
                return view_part(path).fields

        self._fields = fields

    def of(self, document: int) -> Origin:
        number = bisect_right(self._input_starts, document) - 1
        (file, counts), before = self._inputs[number], document - self._input_starts[number]
        empty, sharing = self._gaps(number)
        shift = bisect_right(empty, before) - int(np.searchsorted(sharing, before, "right"))
        record = before + shift + 1 if file else None
        fields = dict.fromkeys(self._corpus.fields, "")
        if fields:
            part = bisect_right(self._part_starts, document) - 1
            index = document - self._part_starts[part]
            fields |= {n: c.at(index).tobytes().decode() for n, c in self._fields(part).items()}
        return Origin(document, counts.source, file, record, fields)

    def of_item(self, item: int) -> Origin:
        """Return a benchmark's item, whose record is its place among the file's strings."""
        starts = [0, *accumulate(benchmark.items for benchmark in self._corpus.benchmarks)]
        number = bisect_right(starts, item) - 1
        name = self._corpus.benchmarks[number].name
        return Origin(item, name, name, item - starts[number] + 1, {})


def count_by_source(corpus: Corpus) -> list[InputCounts]:
    """Return counts by file if those are few, or by argument, with the smallest added up."""
    by_file = list(corpus.counts_by_file())
    if len(by_file) <= _LISTED:
        return [c.model_copy(update={"source": place_name(c.source, f)}) for f, c in by_file]
    groups = defaultdict[str, list[InputCounts]](list)
    for _, counts in by_file:
        groups[place_name(counts.source, None)].append(counts)
    sources = sorted(starmap(add_counts, groups.items()), key=lambda counts: -counts.tokens)
    if len(rest := sources[_LISTED - 1 :]) > 1:
        sources[_LISTED - 1 :] = [add_counts(f"{len(rest):,} more", rest)]
    return sources


def add_counts(source: str, counts: list[InputCounts]) -> InputCounts:
    removed: dict[Reason, tuple[int, int]] = {}
    for reason in get_args(Reason):
        if sizes := [own.removed[reason] for own in counts if reason in own.removed]:
            removed[reason] = sum(n for n, _ in sizes), sum(n for _, n in sizes)
    documents, tokens = sum(own.documents for own in counts), sum(own.tokens for own in counts)
    return InputCounts(source=source, documents=documents, tokens=tokens, removed=removed)
