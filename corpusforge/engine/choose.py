"""The stage that chooses documents: each goes to training, goes to validation, or is removed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from corpusforge.dedup.decontaminate import BenchmarkSearch, search_parts
from corpusforge.dedup.find import Copies, Scope, find_copies
from corpusforge.dedup.initial_split import PART_READER, InitialSplit
from corpusforge.dedup.words import WordReader
from corpusforge.engine.corpus_stats import find_common, with_holdout
from corpusforge.engine.plan import BuildPlan
from corpusforge.engine.tokenise import Tokenised
from corpusforge.errors import CorpusforgeError
from corpusforge.filters.filters import PartConditions
from corpusforge.filters.sample import SampleRange
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Int64s, offsets_of
from corpusforge.kernels.randomness import derive_key
from corpusforge.storage.location import Location
from corpusforge.store.corpus import PartView, count_splits
from corpusforge.store.corpus_record import Corpus, InputCounts, Part, Removal, add_removals
from corpusforge.store.holdout import Holdout, Split
from corpusforge.store.identity import Identifier
from corpusforge.store.verdicts import EXCLUDE, KEPT, REASONS, SAMPLE, DocumentStatus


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
    if tokenised.corpus.is_partly_cleared and not plan.benchmarks:
        notes.append(
            "Each folder was cleared of its own benchmarks only: give --decontaminate "
            "again to search all the text."
        )
    searched = [own.searched for own in tokenised.corpus.removals if own.listed is not None]
    if searched and max(searched) < corpora[0].total("documents") and not plan.filters.exclusions:
        notes.append(
            "Only exact copies of earlier takedowns were erased from the other inputs: give "
            "--exclude again if their records may be on its list."
        )
    way = partial(ChosenDocuments, runner.folder, corpora[0], pairs)
    if not holdout.holds_any:
        return [way(holdout, ["train"], notes)]
    # Validation is written first: it is small, and the more likely to be of no use.
    asked = way(holdout, ["validation", "train"], notes)
    if plan.inputs.has_built_folder or holdout.has_exceptions:  # they may never be trained on
        why = ", or fail --where" if plan.filters.conditions else ""
        note = f"There is no validation split: those documents give no rows of this kind{why}."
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
    """Return this split without the documents that are to be removed, which are counted.

    --where comes first, so that no document goes for a copy that is not kept. --sample comes last,
    so that a document's fate is the same in every sample that has it.
    """
    corpus, holdout, filters = split.corpus, split.holdout, plan.filters
    scope = _scope_of_copies(plan, holdout)
    has_verdicts = holdout.has_exceptions or plan.inputs.corpus.verdicts
    if not (scope or plan.benchmarks or filters or has_verdicts):
        return split

    inputs = offsets_of([counts.documents for counts in corpus.input_counts])
    parts, copies, search = list(tokenised.initial_splits(plan.inputs, holdout)), None, None
    if filters.conditions:
        parts = list(_with_conditions(parts, plan, inputs))
    if scope:
        reader = WordReader.of(plan.tokenizer, is_strict=True) if plan.bands.number else None
        copies = find_copies(parts, plan.bands, scope, reader, plan.identifier, runner)
    if tokenised.benchmark_items:
        earlier = sum(old.items for old in corpus.benchmarks)
        read = partial(_read, runner.folder, copies)
        search = search_parts(tokenised.benchmark_items, earlier, parts, read, runner.pool)

    work = _ChooseInPart(
        runner.folder, holdout, inputs, copies, search, filters.sample, plan.identifier
    )
    name = f"judged-{derive_key(repr(holdout)):x}"
    jobs = [Job(own, f"{name}-{n}", memory=own.memory) for n, own in enumerate(parts)]
    results = runner.run("Removing documents", work, jobs, PART_READER, _ChosenPart)

    update = {
        "parts": [own.part for own in results],
        "dedup": plan.dedup,
        "input_counts": list(_count_removed(corpus.input_counts, results)),
        "removals": corpus.removals + add_removals([own.removals for own in results]),
    }
    if search:
        update["benchmarks"] = corpus.benchmarks + search.benchmarks
    corpus = corpus.model_copy(update=update)
    is_held_for_good = plan.inputs.has_built_folder or holdout.has_exceptions
    held = corpus.total("held_out_tokens") if is_held_for_good else 0
    left = corpus.total("tokens") - corpus.total("removed_tokens") - held
    if not left and corpus.tokens_read > held:
        raise CorpusforgeError(_why_nothing_is_left(corpus))
    return split._replace(corpus=corpus)


def _scope_of_copies(plan: BuildPlan, holdout: Holdout) -> Scope | None:
    """Return which copies must be sought, if any."""
    if plan.dedup:
        return "all"
    if not (holdout.holds_any and plan.inputs.members[1:]):
        return None
    if plan.inputs.has_sibling_folders:
        return "validation"
    # Only identities put copies on one side, so other rules need a search for those that are not.
    return "leaks" if holdout.has_exceptions or plan.identifier else None


def _with_conditions(
    parts: list[InitialSplit], plan: BuildPlan, inputs: Int64s
) -> Iterator[InitialSplit]:
    """Give each part the conditions of --where, with the sources of its own documents."""
    for own in parts:
        spans = list(_by_input(inputs, own))
        sources = [plan.inputs.corpus.input_counts[number].source for number, _ in spans]
        counts = np.array([span.stop - span.start for _, span in spans], np.int64)
        yield own._replace(where=PartConditions(plan.filters.conditions, sources, counts))


def _by_input(inputs: Int64s, initial: InitialSplit) -> Iterator[tuple[int, slice]]:
    """Yield the number of each input that has documents in a part, and where they lie in it."""
    bounds = (inputs - initial.first).clip(0, initial.part.documents)
    for number in np.flatnonzero(np.diff(bounds)).tolist():
        yield number, slice(*bounds[number : number + 2].tolist())


def _why_nothing_is_left(corpus: Corpus) -> str:
    if corpus.removals:
        outcomes = (f"{own.option} ({own.outcome})" for own in corpus.removals)
        return f"nothing is left to train on after {', '.join(outcomes)}"
    return (
        "nothing is left to train on: every document is in a benchmark or in validation. "
        "Check what --decontaminate and --validation-input name"
    )


class _ChosenPart(JobResult):
    """What became of one part's documents. The file is their verdicts, if the part needs any."""

    part: Part
    counts: list[tuple[int, int, int, int]]  # an input, a reason or KEPT, documents and tokens
    removals: list[Removal]


@dataclass(frozen=True)
class _ChooseInPart:
    """The job that gives each document of one part its status."""

    folder: Location
    holdout: Holdout
    inputs: Int64s  # each one's first document
    copies: Copies | None
    search: BenchmarkSearch | None
    sample: SampleRange | None
    identifier: Identifier | None

    def __call__(self, initial: InitialSplit) -> _ChosenPart:
        """Have each reason for removal mark the status in turn, and then write and count it."""
        part, status, removals = initial.read_with_counts(self.folder)
        if self.copies:
            self.copies.remove(status, initial.first)
        if self.search:
            self.search.remove(status, initial.first)
        if self.sample:  # validation stays whole, so that all samples are judged on the same text
            goes = ~self.sample.holds(initial.identities(part, self.identifier))
            status.reason[goes := goes & status.in_split("train")] = SAMPLE
            removals.append(part.removal(str(self.sample), goes))

        kept, file = status.reason == KEPT, None
        if not (kept.all() and np.array_equal(status.held_out, self.holdout.holds(part))):
            file = status.write(self.folder, initial.part.path.replace("part-", "verdicts-"))
        counts, lengths = [], np.diff(part.offsets)
        for number, own in _by_input(self.inputs, initial):
            for reason in np.flatnonzero(np.bincount(status.reason[own])).tolist():
                sizes = lengths[own][status.reason[own] == reason]
                counts.append((number, reason, len(sizes), int(sizes.sum())))
        splits = count_splits(part, status.held_out, kept)
        entry = initial.part.model_copy(update=splits | {"verdicts": file})
        return _ChosenPart(file=file, part=entry, counts=counts, removals=removals)


def _read(
    folder: Location, copies: Copies | None, initial: InitialSplit
) -> tuple[PartView, DocumentStatus]:
    """Return a part's documents, and their status once copies are removed."""
    part, status = initial.read(folder)
    if copies:
        copies.remove(status, initial.first)
    return part, status


def _count_removed(inputs: list[InputCounts], results: list[_ChosenPart]) -> Iterator[InputCounts]:
    """Yield the inputs with the documents and tokens that each reason took from them."""
    totals = np.zeros((len(inputs), len(REASONS) + 1, 2), np.int64)
    for number, reason, documents, tokens in (row for own in results for row in own.counts):
        totals[number, reason] += documents, tokens
    for own, total in zip(inputs, totals, strict=True):
        total[EXCLUDE, 1] = own.tokens - total[:, 1].sum()  # erased tokens are in no part
        removed = {name: tuple(total[n].tolist()) for n, name in REASONS.items() if total[n, 0]}
        yield own.model_copy(update={"removed": removed})
