"""The stage that chooses documents: each goes to training, goes to validation, or is removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from corpusforge.dedup.decontaminate import BenchmarkSearch, search_parts
from corpusforge.dedup.find import Copies, find_copies
from corpusforge.dedup.initial_split import PART_READER, InitialSplit
from corpusforge.dedup.words import word_spellings
from corpusforge.engine.corpus_stats import (
    HashSample,
    count_copies,
    find_common,
    sample_of,
    sampling_step,
    with_holdout,
)
from corpusforge.engine.plan import BuildPlan
from corpusforge.engine.tokenise import Tokenised
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Int64s, offsets_of
from corpusforge.kernels.randomness import derive_key
from corpusforge.storage.location import Location
from corpusforge.store.corpus import PartView, count_splits
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import Corpus, InputCounts, Part, Reason, Split
from corpusforge.store.verdicts import KEPT, REASONS, DocumentStatus


class ChosenDocuments(NamedTuple):
    """The corpora in `folder`, with the splits that their documents are in."""

    folder: Location
    corpus: Corpus
    pair_corpora: dict[str, Corpus]  # by task, for those that read a file of their own
    holdout: Holdout
    splits: Sequence[Split]  # that get shards, in the order of writing
    notes: Sequence[str] = ()


def ways_to_split(
    plan: BuildPlan, tokenised: Tokenised, runner: JobRunner
) -> list[ChosenDocuments]:
    """Return the split that was asked for, and then the one to take if that gives no rows."""
    holdout, usual = plan.inputs.holdout, Holdout(share=plan.recipe.validation)
    corpora, items = [tokenised.corpus, *tokenised.pair_corpora.values()], tokenised.benchmark_items
    notes = [*(items.notes if items else []), *plan.inputs.notes]
    common: dict[str, int] = {}
    for corpus in () if plan.inputs.has_built_folder or plan.dedup else corpora:
        common |= find_common(corpus, usual, runner)
    if common:
        holdout = holdout.model_copy(update={"common": sorted(common)})
        notes.append(
            f"{sum(common.values()):,} documents are copies of just {len(common):,}. They "
            "would have swollen validation, so they are in training."
        )
    if holdout != usual:
        corpora = [with_holdout(corpus, holdout, runner) for corpus in corpora]
    pairs = dict(zip(tokenised.pair_corpora, corpora[1:], strict=True))
    if plan.inputs.members[1:] and tokenised.corpus.benchmarks and not plan.benchmarks:
        notes.append(
            "Each folder was cleared of its own benchmarks only: give --decontaminate "
            "again to search all the text."
        )
    way = partial(ChosenDocuments, runner.folder, corpora[0], pairs)
    if not holdout.holds_any:
        return [way(holdout, ["train"], notes)]
    # Validation is written first: it is small, and the more likely to be of no use.
    asked = way(holdout, ["validation", "train"], notes)
    if plan.inputs.has_built_folder or holdout.has_exceptions:  # they may never be trained on
        note = "There is no validation split: those documents give no rows of this kind."
        return [asked, way(holdout, ["train"], [*notes, note])]
    note = (
        f"There is no validation split: holding out {holdout.share * 100:g}% of the documents "
        "left too little on one side, so all are in training. Choose another share with "
        "--validation."
    )
    return [asked, way(Holdout(), ["train"], [*notes, note])]


def choose_documents(
    plan: BuildPlan, tokenised: Tokenised, split: ChosenDocuments, runner: JobRunner
) -> ChosenDocuments:
    """Return this split without the documents that are to be removed, which are counted."""
    corpus, holdout = split.corpus, split.holdout
    if not (plan.dedup or plan.benchmarks or holdout.has_exceptions or plan.inputs.corpus.verdicts):
        return split._replace(corpus=corpus.model_copy(update=count_copies(corpus, runner)))

    parts, copies, search = list(tokenised.initial_splits(plan.inputs, holdout)), None, None
    if plan.dedup or (holdout.has_exceptions and plan.inputs.members[1:]):
        spellings = word_spellings(plan.tokenizer)
        copies = find_copies(parts, plan.bands, not plan.dedup, spellings, runner)
    if tokenised.benchmark_items:
        earlier = sum(old.items for old in corpus.benchmarks)
        read = partial(_read, runner.folder, copies)
        search = search_parts(tokenised.benchmark_items, earlier, parts, read, runner.pool)

    inputs = offsets_of([counts.documents for counts in corpus.input_counts])
    work = _ChooseInPart(runner.folder, holdout, inputs, sampling_step(corpus), copies, search)
    name = f"judged-{derive_key(repr(holdout)):x}"
    jobs = [Job(own, f"{name}-{n}", memory=own.memory) for n, own in enumerate(parts)]
    results = runner.run("Removing documents", work, jobs, PART_READER, _ChosenPart)

    update = count_copies(corpus, runner, [own.sample for own in results])
    update["parts"], update["dedup"] = [own.part for own in results], plan.dedup
    update["input_counts"] = _count_removed(corpus.input_counts, results)
    if search:
        outcomes = search.outcomes([own.by_benchmark for own in results])
        update["benchmarks"] = corpus.benchmarks + outcomes
    corpus = corpus.model_copy(update=update)
    # Without exceptions, validation may yet be trained on.
    held = corpus.total("held_out_tokens") if holdout.has_exceptions else 0
    if 0 < corpus.total("removed_tokens") == corpus.total("tokens") - held:
        raise CorpusforgeError(
            "nothing is left to train on: every document is in a benchmark or in validation. "
            "Check what --decontaminate and --validation-input name"
        )
    return split._replace(corpus=corpus)


class _ChosenPart(JobResult):
    """What became of one part's documents. The file is their verdicts, if the part needs any."""

    part: Part
    removed: list[tuple[int, Reason, int, int]]  # an input, a reason, documents and their tokens
    by_benchmark: list[int]  # the documents that were removed for each
    sample: HashSample


@dataclass(frozen=True)
class _ChooseInPart:
    """The job that gives each document of one part its status."""

    folder: Location
    holdout: Holdout
    inputs: Int64s  # each one's first document
    sampling_step: int
    copies: Copies | None
    search: BenchmarkSearch | None

    def __call__(self, initial: InitialSplit) -> _ChosenPart:
        """Have each reason for removal mark the status in turn, and then write and count it."""
        part, status = _read(self.folder, self.copies, initial)
        by_benchmark = self.search.remove(part, status, initial.first) if self.search else []

        gone, kept, file = np.flatnonzero(status.reason), status.reason == KEPT, None
        if len(gone) or not np.array_equal(status.held_out, self.holdout.holds(part)):
            file = status.write(self.folder, initial.part.path.replace("part-", "verdicts-"))
        inputs = np.searchsorted(self.inputs, initial.first + gone, "right") - 1
        codes = len(REASONS) + 1
        kinds, places, counts = np.unique(
            inputs * codes + status.reason[gone], return_inverse=True, return_counts=True
        )
        tokens = np.bincount(places, np.diff(part.offsets)[gone]).astype(np.int64)
        rows = zip(kinds.tolist(), counts.tolist(), tokens.tolist(), strict=True)
        splits = count_splits(part, status.held_out, kept)
        return _ChosenPart(
            file=file,
            part=initial.part.model_copy(update=splits | {"verdicts": file}),
            removed=[(kind // codes, REASONS[kind % codes], n, size) for kind, n, size in rows],
            by_benchmark=by_benchmark,
            sample=sample_of(part, self.sampling_step, kept),
        )


def _read(
    folder: Location, copies: Copies | None, initial: InitialSplit
) -> tuple[PartView, DocumentStatus]:
    """Return a part's documents, and their status once copies are removed."""
    part, status = initial.read(folder)
    if copies:
        copies.remove(status, initial.first)
    return part, status


def _count_removed(inputs: list[InputCounts], results: list[_ChosenPart]) -> list[InputCounts]:
    removed: list[dict[Reason, tuple[int, int]]] = [{} for _ in inputs]
    for result in results:
        for number, reason, documents, tokens in result.removed:
            so_far = removed[number].get(reason, (0, 0))
            removed[number][reason] = so_far[0] + documents, so_far[1] + tokens
    return [own.model_copy(update={"removed": removed[n]}) for n, own in enumerate(inputs)]
