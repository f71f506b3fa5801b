"""The stage that tokenises: all input becomes parts of `corpus/`, as ids and marks."""

from collections.abc import Iterator
from typing import NamedTuple

from corpusforge.dedup.initial_split import InitialSplit
from corpusforge.dedup.items import BenchmarkItems
from corpusforge.engine.inputs.built import BuiltInput
from corpusforge.engine.inputs.joined import Inputs, join_corpora
from corpusforge.engine.inputs.learning import with_tagger
from corpusforge.engine.inputs.raw import trusted_tokenizer
from corpusforge.engine.plan import BuildPlan
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.runner import JobRunner
from corpusforge.store.corpus_record import Corpus
from corpusforge.store.holdout import Holdout
from corpusforge.text.tokenizer import Tokenizer


class Tokenised(NamedTuple):
    """The tokenised input, of which no document has been chosen or removed yet."""

    corpus: Corpus
    by_member: list[Corpus]  # the same, for each of the plan's inputs
    pair_corpora: dict[str, Corpus]  # by task, for those that read a file of their own
    benchmark_items: BenchmarkItems | None

    def initial_splits(self, inputs: Inputs, holdout: Holdout) -> Iterator[InitialSplit]:
        """Yield where each part's documents stand, if new text is split by `holdout`."""
        document = item = 0
        for number, (member, corpus) in enumerate(zip(inputs.members, self.by_member, strict=True)):
            is_held, shifts = number >= inputs.first_held_out, (document, item)
            for index, part in enumerate(corpus.parts):
                if isinstance(member, BuiltInput):
                    file = member.corpus.parts[index].verdicts
                    earlier = (member.folder, file, *shifts) if file else None
                    yield InitialSplit(part, document, member.holdout, is_held, True, earlier)
                else:
                    yield InitialSplit(part, document, holdout, is_held, is_promised=is_held)
                document += part.documents
            item += sum(benchmark.items for benchmark in corpus.benchmarks)


def tokenise(plan: BuildPlan, runner: JobRunner) -> Tokenised:
    """Return the tokenised input. If the kernels erred on any of it, the library does all."""
    tokenised = _tokenise_with(plan.tokenizer, plan, runner)
    tokenizer = trusted_tokenizer(plan.tokenizer, tokenised.corpus, tokenised.pair_corpora)
    return tokenised if tokenizer is plan.tokenizer else _tokenise_with(tokenizer, plan, runner)


def _tokenise_with(tokenizer: Tokenizer, plan: BuildPlan, runner: JobRunner) -> Tokenised:
    # Benchmarks come first, since a mistake in them would cost all the work.
    longest = runner.pool.budget.longest
    items = plan.benchmarks.read(tokenizer, plan.recipe.text, longest) if plan.benchmarks else None
    share, members = plan.recipe.validation, (with_tagger(m, runner) for m in plan.inputs.members)
    corpora, filled = zip(*(own.tokenise(tokenizer, share, runner) for own in members), strict=True)
    for name in plan.inputs.fields:
        if not any(name in fields for fields in filled):
            why = " (a built folder has only the fields that it kept, by their whole names)"
            raise CorpusforgeError(
                f"no record has a field {name}: correct that name in --keep-field, --where or "
                "--exclude"
                + (why if plan.inputs.has_built_folder else "")
                + (f". If it is text, write '{name}'" if plan.filters.conditions else "")
            )
    pairs = {t: own.tokenise(tokenizer, share, runner)[0] for t, own in plan.pair_inputs.items()}
    return Tokenised(join_corpora(corpora), list(corpora), pairs, items)
