"""Finding copies in four rounds of jobs, which exchange their results through scratch files.

1. For each group of documents: write their keys, by partition.
2. For each run of partitions: write the documents that share a key, by group.
3. For each group: write the sketches of those candidates.
4. One job takes the candidates in order, and compares each with those that have stayed.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, Literal, NamedTuple

import numpy as np

from corpusforge.dedup.initial_split import PART_READER, InitialSplit
from corpusforge.dedup.minhash import (
    NO_KEY,
    Bands,
    Candidates,
    Kept,
    band_keys,
    keep_first,
    shared_keys,
    shingles_of,
    sketches_of,
)
from corpusforge.dedup.words import WordReader
from corpusforge.jobs.exchange import (
    Exchange,
    Range,
    ScratchFile,
    local_copy,
    read_ranges,
    write_sections,
)
from corpusforge.jobs.memory import Resources
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Array, Int64s, Lists
from corpusforge.kernels.grouping import group_by_size
from corpusforge.storage.location import Location, on_disk
from corpusforge.store.corpus import PartView
from corpusforge.store.identity import Identifier
from corpusforge.store.verdicts import EXACT, KEPT, NEAR, DocumentStatus

# Each group has a section for each partition, so both grow somewhat before they become very many.
_KEYS_PER_JOB = 1 << 19, 9 << 20
_WANTED_PARTITIONS = 256
_PER_KEY, _STORED_KEY = 64, 16  # bytes of memory, and of a scratch file
_WANTED_GROUPS = 64
_MOST_MERGES = 18  # jobs, each of which takes a request to every group

# Which copies are sought: training's copies of validation, any copies of validation, or all.
Scope = Literal["leaks", "validation", "all"]


class Copies(NamedTuple):
    """The documents that copy an earlier one, which lie in a scratch file by span."""

    folder: Location
    firsts: list[int]  # each span's first document
    matches: Exchange

    def remove(self, status: DocumentStatus, first: int) -> None:
        """Mark the copies as removed, in the status of the part that starts with this document."""
        spans = range(*(bisect_left(self.firsts, n) for n in (first, first + len(status.match))))
        for span in spans:
            sections = self.matches.sections_for(span, len(self.firsts))
            documents, matches, reasons = _read_columns(self.folder, sections, 3)
            status.match[documents - first], status.reason[documents - first] = matches, reasons


class _Span(NamedTuple):
    """Documents of one part: all of them, unless their keys would take too much memory."""

    initial: InitialSplit
    documents: range  # by their numbers in the corpus


def find_copies(
    parts: list[InitialSplit],
    bands: Bands,
    scope: Scope,
    reader: WordReader | None,
    identifier: Identifier | None,
    runner: JobRunner,
) -> Copies:
    """Return the documents within the scope that copy another."""
    documents, keys_each = sum(own.part.documents for own in parts), bands.number + 1
    size = int(np.clip(documents * keys_each // _WANTED_PARTITIONS, *_KEYS_PER_JOB))
    partitions, longest = -(-documents * keys_each // size), max(1, size // keys_each)
    spans = [
        _Span(own, range(own.first, own.first + own.part.documents)[start : start + longest])
        for own in parts
        for start in range(0, own.part.documents, longest)
    ]
    least = size * _WANTED_GROUPS / len(spans)  # so that a small corpus has many groups too
    groups = list(
        group_by_size(spans, lambda s: max(len(s.documents) * keys_each, least), size, size)
    )
    firsts = [group[0].documents.start for group in groups]
    rounds = _Rounds(runner.folder, firsts, partitions, bands, scope, reader, identifier)
    needs = Resources(PART_READER.memory + _PER_KEY * size)

    def by_group(name: str) -> Iterator[Job[tuple[int, list[_Span]]]]:
        for n, group in enumerate(groups):
            yield Job((n, group), f"{name}-{n}", memory=max(own.initial.memory for own in group))

    def run(title: str, work: Any, jobs: Iterable[Job[Any]]) -> Exchange:
        return Exchange.of(runner.run(title, work, jobs, needs, ScratchFile))

    keys = run("Hashing documents", rounds.hash_group, by_group("keys"))

    # All the copies of one text fall in the same partitions, which may then be far above the usual.
    largest = int(np.diff(sum(keys.offsets)).max()) // _STORED_KEY
    numbers, width = range(partitions), -(-partitions // _MOST_MERGES)
    excess = _PER_KEY * max(0, largest - size)
    runs = [
        Job(numbers[n : n + width], f"buckets-{n}-{width}", memory=excess) for n in numbers[::width]
    ]
    buckets = run("Merging keys", partial(rounds.merge, keys), runs)

    sketches = run("Sketching documents", partial(rounds.sketch, buckets), by_group("sketches"))
    compare = partial(rounds.compare, documents, partitions * (largest // 2 + 1))
    matches = run("Comparing documents", compare, [Job(sketches, "matches")])
    return Copies(runner.folder, [span.documents.start for span in spans], matches)


@dataclass(frozen=True)
class _Rounds:
    """The work of the four rounds. Most of the sections that they write are rows of int64."""

    folder: Location
    firsts: list[int]  # each group's first document
    partitions: int
    bands: Bands
    scope: Scope
    reader: WordReader | None  # if near copies are sought
    identifier: Identifier | None

    def hash_group(self, numbered: tuple[int, list[_Span]]) -> ScratchFile:
        """Write a section for each partition, of keys and their documents."""
        number, spans = numbered
        keys = np.concatenate(list(map(self._keys, spans)))
        documents = self.firsts[number] + np.nonzero(keys)[0]
        keys = keys[keys != NO_KEY].view(np.int64)
        sections = _deal(keys % self.partitions, self.partitions, keys, documents)
        return self._write(f"keys-{number}", sections)

    def _keys(self, span: _Span) -> Array:
        part, status = span.initial.read(self.folder)
        own = np.arange(span.documents.start, span.documents.stop) - span.initial.first
        keys = span.initial.identities(part, self.identifier)[own, None]
        if shingles := self._shingles(part, own):
            keys = np.hstack([keys, band_keys(shingles, *self.bands)])
        keys[(status.reason[own] != KEPT) | (part.offsets[own] == part.offsets[own + 1])] = NO_KEY
        return keys

    def _shingles(self, part: PartView, documents: Int64s) -> Lists | None:
        return self.reader and shingles_of(self.reader.read(part.ids, part.offsets, documents))

    def merge(self, keys: Exchange, partitions: range) -> ScratchFile:
        """Write a section for each group, of documents and their buckets in these partitions."""
        groups = len(self.firsts)
        with (
            local_copy(self.folder, keys.spans(partitions.start, partitions.stop)) as local,
            TemporaryDirectory(dir=self.folder.path) as aside,
        ):
            # They come by partition, which would cost each group a request for every one.
            dealt = chain.from_iterable(self._buckets(local, keys, own) for own in partitions)
            folder = on_disk(Path(aside))
            file = Exchange.of([write_sections(folder, "dealt", ([own] for own in dealt))])
            sections = (read_ranges(folder, file.sections_for(n, groups)) for n in range(groups))
            return write_sections(self.folder, f"copies/buckets-{partitions.start}", sections)

    def _buckets(self, folder: Location, exchange: Exchange, number: int) -> Iterator[bytes]:
        sections = exchange.sections_for(number, self.partitions)
        documents, buckets = shared_keys(*_read_columns(folder, sections, 2))
        buckets = buckets * self.partitions + number
        owners = np.searchsorted(self.firsts, documents, "right") - 1
        return _deal(owners, len(self.firsts), documents, buckets)

    def sketch(self, merged: Exchange, numbered: tuple[int, list[_Span]]) -> ScratchFile:
        """Write two sections for each span: its candidates that outrank, and then the others."""
        number, spans = numbered
        rows = _read_columns(self.folder, merged.sections_for(number, len(self.firsts)), 2)
        documents, buckets = rows[:, np.argsort(rows[0])]

        def sections() -> Iterator[bytes]:
            for initial, own in spans:
                due = slice(*np.searchsorted(documents, [own.start, own.stop]))
                yield from self._candidates(initial, documents[due] - initial.first, buckets[due])

        return self._write(f"sketches-{number}", sections())

    def _candidates(
        self, initial: InitialSplit, documents: Int64s, buckets: Int64s
    ) -> Iterator[bytes]:
        if not len(documents):
            yield from (b"", b"")
            return
        part, status = initial.read(self.folder)
        outranks = status.held_out[documents] & (initial.is_promised or self.scope != "all")
        identities = initial.identities(part, self.identifier)
        for is_due in outranks, ~outranks:
            firsts = np.flatnonzero(np.diff(documents[is_due], prepend=-1))
            own, stream = documents[is_due][firsts], BytesIO()
            if len(own):
                sketches = sketches_of(identities[own], self._shingles(part, own))
                offsets = np.append(firsts, is_due.sum())
                for array in initial.first + own, buckets[is_due], offsets, *sketches:
                    np.save(stream, array)
            yield stream.getvalue()

    def compare(self, documents: int, buckets: int, sketches: Exchange) -> ScratchFile:
        """Write each span's copies among the documents that outrank, and then among the rest.

        What has stayed is in sparse files, mapped anew for each span to keep memory level.
        """
        values = sum(span.size for span in sketches.spans()) // 4 + 1
        shapes = [(np.int64, buckets), *[(np.int64, documents + 1)] * 2, (np.uint32, values)]
        with ExitStack() as stack:
            files = [stack.enter_context(TemporaryFile(dir=self.folder.path)) for _ in shapes]

            def compare_span(outranks: bool, section: Range) -> bytes:
                if not section.size:
                    return b""
                stream = BytesIO(section.read(self.folder))
                own, *arrays = (np.load(stream) for _ in range(5))
                candidates = Candidates(own, Lists(*arrays[:2]), Lists(*arrays[2:]))
                maps = (
                    np.memmap(f, t, "r+", 0, n) for f, (t, n) in zip(files, shapes, strict=True)
                )
                may = not (outranks and self.scope == "leaks"), outranks or self.scope == "all"
                matches, is_exact = keep_first(Kept(*map(np.asarray, maps)), candidates, *may)
                rows = np.column_stack([own, matches, np.where(is_exact, EXACT, NEAR)])
                return rows[matches >= 0].tobytes()

            turns = (map(partial(compare_span, not n), sketches.sections_for(n, 2)) for n in (0, 1))
            return self._write("matches", chain.from_iterable(turns))

    def _write(self, name: str, sections: Iterable[bytes]) -> ScratchFile:
        return write_sections(self.folder, f"copies/{name}", ([own] for own in sections))


def _deal(owners: Int64s, count: int, *columns: Int64s) -> Iterator[bytes]:
    """Return, for each owner, its rows of the columns."""
    cuts = np.cumsum(np.bincount(owners, minlength=count))[:-1]
    order, rows = np.argsort(owners, kind="stable"), np.empty((len(owners), len(columns)), np.int64)
    for number, column in enumerate(columns):
        rows[:, number] = column[order]
    return (own.tobytes() for own in np.split(rows, cuts))


def _read_columns(folder: Location, sections: list[Range], columns: int) -> Int64s:
    """Return the columns of the rows in these sections."""
    return np.frombuffer(b"".join(read_ranges(folder, sections)), np.int64).reshape(-1, columns).T
