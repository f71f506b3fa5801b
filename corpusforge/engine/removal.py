"""Giving each document its verdict: its side of the split, and whether it is removed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corpusforge.duplicates.minhash import Bands
from corpusforge.duplicates.words import read_words, word_spellings
from corpusforge.engine.benchmarks import MOST_DOCUMENTS, Benchmarks, Items, count_by_file
from corpusforge.engine.copies import Copies, find_copies
from corpusforge.engine.joining import JoinedText
from corpusforge.engine.memory import MB, Needs
from corpusforge.engine.priors import Prior
from corpusforge.engine.runner import Job, StageRunner
from corpusforge.engine.surveys import sample_of, sampling_step, with_sample
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bools, Int64s, Lists, UInt64s, offsets_of
from corpusforge.kernels.randomness import derive_key
from corpusforge.sources.settings import Input
from corpusforge.storage.location import Location
from corpusforge.store.corpus import PartView, survey
from corpusforge.store.holdout import Holdout, hash_ids
from corpusforge.store.job_results import JobResult
from corpusforge.store.manifest import Corpus, Reason
from corpusforge.store.verdicts import BENCHMARK, KEPT, REASONS, Verdicts

_FINEWEB = "14x8"
_MOST_HASHES = 10_000
_NEEDS = Needs(100 * MB)


class Removal:
    """What the user asked to have removed."""

    def __init__(
        self, dedup: str | None, bands: str | None, benchmarks: Sequence[Any], input: Input
    ) -> None:
        if dedup not in (None, "exact", "near"):
            raise CorpusforgeError(f"--dedup is {dedup!r}, but must be exact or near")
        if bands and dedup != "near":
            raise CorpusforgeError("--bands does nothing without --dedup near: leave it out")
        self._bands = _parse_bands(bands or _FINEWEB) if dedup == "near" else Bands()
        self.dedup = "near, {} bands of {}".format(*self._bands) if dedup == "near" else dedup or ""
        self.benchmarks = Benchmarks(benchmarks, input) if benchmarks else None
        self.fingerprint = self.dedup + (self.benchmarks.fingerprint if self.benchmarks else "")

    def apply(
        self, text: JoinedText, corpus: Corpus, holdout: Holdout, runner: StageRunner
    ) -> Corpus:
        """The staged corpus of `text`, with its verdicts, sample and counts for this split."""
        priors, copies, bands = list(text.priors(holdout)), None, self._bands
        spellings = word_spellings(text.tokenizer)
        if self.dedup or (holdout.has_exceptions and text.texts[1:]):
            copies = find_copies(priors, bands, not self.dedup, spellings, runner)
        inputs = offsets_of([counts.documents for counts in corpus.input_counts])
        judge = _Judge(
            runner.stage.folder, holdout, inputs, spellings, sampling_step(corpus), copies
        )
        is_suspect = [False] * len(priors)
        if self.benchmarks:
            items, first_item = self.benchmarks.items, sum(old.items for old in corpus.benchmarks)
            judge = replace(judge, items=items, first_item=first_item)
            searches = (Job(prior, memory=prior.memory) for prior in priors)
            hits = runner.pool.map("Seeking benchmarks", len(priors), judge.hits, searches, _NEEDS)
            counts, is_suspect = items.count_documents(hits)
            judge = replace(judge, is_boilerplate=counts > MOST_DOCUMENTS)
        split = derive_key(repr(holdout))
        jobs = [
            Job((prior, is_suspect[n]), receipt=f"judged-{split:x}-{n}", memory=prior.memory)
            for n, prior in enumerate(priors)
        ]
        receipts = runner.write("Removing documents", len(jobs), judge.write, jobs, _NEEDS)
        benchmarks = corpus.benchmarks
        if self.benchmarks:
            removed = [receipt.facts["hits"] for receipt in receipts]
            benchmarks = benchmarks + self.benchmarks.outcomes(counts, removed)
        samples = [receipt.facts["sample"] for receipt in receipts]
        corpus = with_sample(_with_verdicts(corpus, receipts), runner, samples)
        # Without exceptions, validation may yet be trained on.
        held = corpus.total("held_out_tokens") * holdout.has_exceptions
        if 0 < corpus.total("removed_tokens") == corpus.total("tokens") - held:
            raise CorpusforgeError(
                "nothing is left to train on: every document is in a benchmark or in validation. "
                "Check what --decontaminate and --validation-input name"
            )
        return corpus.model_copy(update={"dedup": self.dedup, "benchmarks": benchmarks})


def _parse_bands(bands: str) -> Bands:
    match = re.fullmatch(r"([1-9]\d{0,4})x([1-9]\d{0,4})", str(bands))
    if not match or int(match[1]) * int(match[2]) > _MOST_HASHES:
        raise CorpusforgeError(
            f"--bands is {bands!r}, but must be like {_FINEWEB}, for 14 bands of 8 hashes, and "
            f"have at most {_MOST_HASHES:,} hashes in all"
        )
    return Bands(int(match[1]), int(match[2]))


def _with_verdicts(corpus: Corpus, receipts: list[JobResult]) -> Corpus:
    parts = [
        part.model_copy(update=receipt.facts["survey"] | {"verdicts": receipt.other})
        for part, receipt in zip(corpus.parts, receipts, strict=True)
    ]
    removed: list[dict[Reason, tuple[int, int]]] = [{} for _ in corpus.input_counts]
    for receipt in receipts:
        for number, reason, documents, tokens in receipt.facts["removed"]:
            so_far = removed[number].get(reason, (0, 0))
            removed[number][reason] = so_far[0] + documents, so_far[1] + tokens
    counts = [
        c.model_copy(update={"removed": r})
        for c, r in zip(corpus.input_counts, removed, strict=True)
    ]
    return corpus.model_copy(update={"parts": parts, "input_counts": counts})


@dataclass(frozen=True)
class _Judge:
    folder: Location
    holdout: Holdout
    inputs: Int64s  # each one's first document
    spellings: Lists
    step: int  # of the sample
    copies: Copies | None = None
    items: Items | None = None
    first_item: int = 0
    is_boilerplate: Bools | None = None  # by run

    def hits(self, prior: Prior) -> tuple[Int64s, UInt64s]:
        """The benchmarks' runs in a part, and the hashes of their documents."""
        part, verdicts = self._read(prior)
        documents, runs = self._search(part, verdicts)
        return runs, hash_ids(part.ids, part.offsets)[documents]

    def write(self, job: tuple[Prior, bool]) -> JobResult:
        prior, is_suspect = job
        part, verdicts = self._read(prior)
        hits = self._remove_hits(part, verdicts) if is_suspect else []
        gone = np.flatnonzero(verdicts.reason)
        file = None
        if len(gone) or not np.array_equal(verdicts.held_out, self.holdout.holds(part)):
            file = verdicts.write(self.folder, prior.part.path.replace("part-", "verdicts-"))
        inputs = np.searchsorted(self.inputs, prior.first + gone, "right") - 1
        kinds, places, counts = np.unique(
            inputs * 4 + verdicts.reason[gone], return_inverse=True, return_counts=True
        )
        tokens = np.bincount(places, np.diff(part.offsets)[gone]).astype(np.int64)
        rows = zip(kinds.tolist(), counts.tolist(), tokens.tolist(), strict=True)
        facts = {
            "survey": survey(part, verdicts.held_out, verdicts.reason == KEPT),
            "removed": [(kind // 4, REASONS[kind % 4], *sizes) for kind, *sizes in rows],
            "hits": hits,
            "sample": sample_of(part, self.step, verdicts.reason == KEPT),
        }
        return JobResult(other=file, facts=facts)

    def _read(self, prior: Prior) -> tuple[PartView, Verdicts]:
        part = prior.view(self.folder)
        verdicts = prior.verdicts(part)
        if self.copies:
            self.copies.remove(verdicts, prior.first)
        return part, verdicts

    def _search(self, part: PartView, verdicts: Verdicts) -> tuple[Int64s, Int64s]:
        assert self.items
        documents, runs = self.items.runs.find(read_words(part.ids, part.offsets, self.spellings))
        trains = verdicts.in_split("train")[documents]
        return documents[trains], runs[trains]

    def _remove_hits(self, part: PartView, verdicts: Verdicts) -> list[int]:
        """Says how many documents went for each benchmark."""
        assert self.items and self.is_boilerplate is not None
        documents, runs = self._search(part, verdicts)
        counts = ~self.is_boilerplate[runs]
        places, items, files = self.items.holding(runs[counts])
        documents = documents[counts][places]
        gone, firsts = np.unique(documents, return_index=True)
        verdicts.reason[gone] = BENCHMARK
        verdicts.match[gone] = self.first_item + np.minimum.reduceat(items, firsts)
        return count_by_file(documents, files, len(self.items.firsts) - 1)
