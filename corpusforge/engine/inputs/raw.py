"""Text as input: each slice of it is tokenised, and becomes one part of the corpus."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from math import ceil
from typing import Any, Self

import numpy as np

from corpusforge.engine.inputs.file_groups import (
    Fetch,
    count_readers,
    fingerprints,
    on_workers,
    slices_of,
)
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.executors import Executor
from corpusforge.jobs.memory import PER_INPUT_FILE, Resources, long_text_memory, tokenising_needs
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner, WorkerPool
from corpusforge.kernels.arrays import offsets_of
from corpusforge.sources.plan import Sources, open_sources
from corpusforge.sources.settings import Input
from corpusforge.sources.slices import SLICE_BYTES, ReadCounts, moved
from corpusforge.storage.listing import changed_error
from corpusforge.storage.location import Location
from corpusforge.storage.threads import interleave
from corpusforge.storage.urls import OBJECT_STORES
from corpusforge.store.corpus import write_part
from corpusforge.store.corpus_record import LISTED_BROKEN, Corpus, InputCounts, Part
from corpusforge.store.identity import Identifier
from corpusforge.store.names import source_names
from corpusforge.store.origins import write_gaps
from corpusforge.text.checking import Probe, count_rounds, find_difference, take_probes
from corpusforge.text.encoder import Annotate
from corpusforge.text.markers import count_markers
from corpusforge.text.settings import Text
from corpusforge.text.spelt_frames import without_spelt_frames
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.annotator import Annotator

_SLOW_SLICE_BYTES = 1 << 17  # a few seconds of spaCy
_BYTES_A_SECOND = 120e6
_WANTED_SLICES, _MOST_GROWTH = 12_000, 16  # larger ones are slower, but save files and requests
_BY_LIBRARY = "library_"  # before a part's name, so that no part of the kernels can pass for it
_IDS_DIFFER = (
    "corpusforge's kernels gave other ids than the tokenizers library for some of this text, so "
    "the library tokenises all of it, which is slower."
)

_log = logging.getLogger(__name__)


class _TokenisedSlice(JobResult):
    """One new part, and what was noticed as its slice was read."""

    file: Part
    broken: list[str]  # the first of the records that were skipped
    by_input: list[tuple[int, int, int, list[int]]]  # a file, its documents, tokens and gaps here
    fields: list[str]  # the kept ones that some record has
    probes: list[Probe]  # for the check against the library


@dataclass(frozen=True)
class RawInput:
    """A run of files and objects that are listed and checksummed, and still to be tokenised."""

    name: str  # with which its parts' names begin
    sources: Sources
    text: Text
    annotator: Annotator
    length: int  # of a slice, in bytes of text
    needs: Resources
    versions: dict[str, tuple[int, int, int] | None]  # of local files, before their checksums
    corpus: Corpus  # without parts

    @property
    def paths(self) -> list[str]:
        return list(self.versions)

    @property
    def fingerprint(self) -> str:
        """The corpus without names, so that input may move and its repository may gain commits."""
        names = {"inputs": {"__all__": {"name", "commit"}}, "skipped": True, "input_counts": True}
        return self.corpus.model_dump_json(exclude=names)  # type: ignore[arg-type]

    def with_annotator(self, annotator: Annotator) -> Self:
        length, needs = _size_jobs(self.sources, self.text, annotator)
        return replace(self, annotator=annotator, length=length, needs=needs)

    def write_parts(
        self, tokenizer: Tokenizer, validation: float, runner: JobRunner
    ) -> list[_TokenisedSlice]:
        """Run a job for each slice, and return the results in the order of the input."""
        budget, files = runner.pool.budget, len(self.sources.inputs)
        budget.require(
            self.needs.memory + PER_INPUT_FILE * files, f"keeping track of {files:,} input files"
        )
        budget = budget._replace(process=budget.process + PER_INPUT_FILE * files)
        runner = replace(runner, pool=(pool := replace(runner.pool, budget=budget)))
        identifier = Identifier.of(tokenizer, self.text)
        if not tokenizer.by_library and (reason := identifier.encoder.slow_path):
            _log.warning("Tokenizer %s takes the slow path: %s.", tokenizer.name, reason)
        annotate = self.annotator.for_tokenizer(tokenizer) if _is_analysed(self.text) else None
        work = _TokeniseSlice(runner.folder, identifier, annotate, validation)
        groups = self.sources.file_groups(self.length, budget.longest)
        readers = count_readers(pool, self.sources)
        shared_by = max(1, sum(len(group.inputs) > 1 for group in groups))
        threads = max(1, pool.workers // shared_by) if readers > 1 else 1
        name = _BY_LIBRARY + self.name if tokenizer.by_library else self.name
        names = [f"{name}-{number:05}" for number in range(len(groups))]
        named = zip(names if len(groups) > 1 else [name], groups, strict=True)
        jobs = interleave([self._jobs(*group, threads, pool) for group in named], readers)
        try:
            size = self.sources.size
            results = runner.run("Tokenising", work, jobs, self.needs, _TokenisedSlice, size)
        finally:  # after any stop, or a later run could trust parts of another text
            self._require_unchanged()
        return sorted(results, key=lambda own: [*map(int, re.findall(r"\d+", own.file.path))])

    def tokenise(
        self, tokenizer: Tokenizer, validation: float, runner: JobRunner
    ) -> tuple[Corpus, set[str]]:
        """Return the corpus with its parts, and those of the kept fields that it has."""
        results = self.write_parts(tokenizer, validation, runner)
        probes = [probe for result in results for probe in result.probes]
        if not tokenizer.by_library and (excerpt := find_difference(tokenizer, probes)):
            _log.warning("%s They differ on %r.", _IDS_DIFFER, excerpt)
            return self.tokenise(tokenizer.without_kernels(), validation, runner)
        self._require_same_in_store(runner.pool.executor)
        broken = list(islice(chain.from_iterable(r.broken for r in results), LISTED_BROKEN))
        parts = [result.file for result in results]
        notes = self.corpus.notes + ([_IDS_DIFFER] if tokenizer.by_library else [])
        counts = _count_by_input(self.corpus.input_counts, results)
        corpus = self.corpus.model_copy(
            update={"parts": parts, "broken": broken, "input_counts": counts, "notes": notes}
        )
        if not corpus.total("characters"):
            reason = f"; all records are broken, such as {broken[0]}" if broken else ""
            raise CorpusforgeError(f"the corpus is empty: no text in {corpus.read_as}{reason}")
        if broken:
            read = (ReadCounts(n, count, gaps) for r in results for n, count, _, gaps in r.by_input)
            self.sources.require_mostly_sound(read, broken[0])
        if corpus.lost_share > self.text.max_unknown or not corpus.total("tokens"):
            raise CorpusforgeError(
                f"tokenizer {tokenizer.name} turns {corpus.lost_share:.0%} of the characters into "
                "its unknown token: choose one for this language with --tokenizer, or accept the "
                "loss with --set text.max_unknown=1"
            )
        return corpus, {name for result in results for name in result.fields}

    def _jobs(
        self, prefix: str, group: Sources, threads: int, pool: WorkerPool
    ) -> Iterator[Job[tuple[str, Fetch, int, int]]]:
        position, rate = 0, count_rounds(self.sources.text_size) / max(1, self.sources.size)
        slices = slices_of(group, self.length, threads, pool.executor)
        for number, ((size, length), fetch) in enumerate(slices):
            name = f"{prefix}-{number:05}"
            excess = max(0, length - 2 * max(self.length, SLICE_BYTES))
            memory = long_text_memory(excess, _is_analysed(self.text))
            room = pool.budget.room(self.needs, pool.workers, memory)
            path = f"corpus/{name}.arrow"
            rounds = ceil(rate * (position + size)) - ceil(rate * position)
            yield Job((path, fetch, room, rounds), f"{name}-{position}-{size}", path, size, memory)
            position += size

    def _require_unchanged(self) -> None:
        for path, version in self.versions.items():
            if _version(path) not in (version, None):  # a missing file is its reader's to report
                raise changed_error(path)

    def _require_same_in_store(self, executor: Executor) -> None:
        known = zip(self.sources.inputs, self.corpus.inputs, strict=True)
        stored = [(item, fingerprint) for item, fingerprint in known if item.location.stored.url]
        sources = replace(self.sources, inputs=[item for item, _ in stored])
        again = fingerprints(sources, self.length, executor) if stored else []
        for (item, before), now in zip(stored, again, strict=True):
            if now != before:
                raise changed_error(item.location)


def open_raw_input(
    inputs: Sequence[Any],
    input: Input,
    text: Text,
    executor: Executor,
    name: str,
    fields: Sequence[str] = (),
) -> RawInput:
    """List and checksum these inputs, and settle the size of their slices."""
    annotator, spread = Annotator(text), partial(on_workers, executor)
    sources = open_sources(inputs, input, annotator.span_fields, fields, spread=spread)
    length, needs = _size_jobs(sources, text, annotator)
    versions = {path: _version(path) for path in sources.paths}
    blank = cache(InputCounts)  # one for each argument, however many files it names
    corpus = Corpus(
        read_as=sources.description,
        inputs=fingerprints(sources, length, executor),
        skipped=sources.skipped,
        analysers=annotator.fingerprint(),
        parts=[],
        input_counts=[blank(source=source) for source in source_names(sources.arguments)],
        fields=list(fields),
    )
    return RawInput(name, sources, text, annotator, length, needs, versions, corpus)


def _size_jobs(sources: Sources, text: Text, annotator: Annotator) -> tuple[int, Resources]:
    """Return the bytes of text in a slice, and what a worker needs to tokenise one."""
    usual = _SLOW_SLICE_BYTES if annotator.is_slow else SLICE_BYTES
    length = min(max(sources.text_size // _WANTED_SLICES, usual), _MOST_GROWTH * usual)
    needs = tokenising_needs(annotator.holds_gil, annotator.is_slow)
    needs = needs._replace(
        memory=needs.memory + long_text_memory(length - usual, _is_analysed(text))
    )
    if sources.are_files and all(
        not (url := item.location.stored.url) or url.startswith(OBJECT_STORES)
        for item in sources.inputs
    ):  # other inputs may be known to this process alone
        needs = needs._replace(seconds=sources.size / _BYTES_A_SECOND)
    return length, needs


def trusted_tokenizer(tokenizer: Tokenizer, corpus: Corpus, pairs: dict[str, Corpus]) -> Tokenizer:
    """Return the tokenizer, without its kernels if they gave wrong ids for any of these."""
    erred = any(_IDS_DIFFER in own.notes for own in (corpus, *pairs.values()))
    return tokenizer.without_kernels() if erred else tokenizer


def _is_analysed(text: Text) -> bool:
    return bool(text.segmenter or text.phrases or text.entities)


def _count_by_input(inputs: list[InputCounts], results: list[_TokenisedSlice]) -> list[InputCounts]:
    documents, tokens, gaps = Counter[int](), Counter[int](), defaultdict[int, list[int]](list)
    for result in results:
        for number, count, size, own_gaps in result.by_input:
            gaps[number] += moved(own_gaps, documents[number])
            documents[number] += count
            tokens[number] += size
    return [
        InputCounts(
            source=own.source, documents=documents[n], tokens=tokens[n], gaps=write_gaps(gaps[n])
        )
        for n, own in enumerate(inputs)
    ]


def _version(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would cost more than the call)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class _TokeniseSlice:
    """The job that reads one slice, tokenises it and writes its part."""

    folder: Location
    identifier: Identifier  # and its encoder
    annotate: Annotate | None
    validation: float

    def __call__(self, named: tuple[str, Fetch, int, int]) -> _TokenisedSlice:
        path, fetch, room, rounds = named
        encoder = self.identifier.encoder
        records, extents = fetch().read_with_counts()
        records, frames = without_spelt_frames(records, encoder.tokenizer)
        documents = encoder.encode_records(records, self.annotate, room)
        identities = self.identifier.of_records(records, documents)
        part = write_part(self.folder, path, documents, identities, self.validation, records.fields)
        markers = count_markers(encoder.tokenizer, records.texts)
        what = "special tokens read as plain text (see text.keep_special_tokens)"
        tallies = {f"{what}: {marker}": count for marker, count in markers.items()}
        what = "start and end tokens at the edges of records, dropped"
        tallies |= {f"{what}: {token}": count for token, count in frames.items()}
        part = part.model_copy(update={"broken_records": len(records.broken), "tallies": tallies})
        tokens = np.diff(documents.offsets[offsets_of([e.documents for e in extents])]).tolist()
        return _TokenisedSlice(
            file=part,
            broken=list(records.broken[:LISTED_BROKEN]),
            by_input=[
                (e.input, e.documents, n, [*e.gaps]) for e, n in zip(extents, tokens, strict=True)
            ],
            fields=[name for name, texts in records.fields.items() if texts.offsets[-1]],
            probes=take_probes(encoder, records.texts, rounds),
        )
