"""Making the training and validation shards, and judging whether they are of any use."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from corpusforge.engine.examples import NO_TARGET, ONLY_UNKNOWN
from corpusforge.engine.fitting import fit_recipe
from corpusforge.engine.runner import StageRunner
from corpusforge.engine.sharding import write_shards
from corpusforge.engine.windows import WindowPlan
from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location
from corpusforge.store.files import File
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import Corpus, Counts, Shard, Split
from corpusforge.text.tokenizer import Tokenizer

_FEWEST_ROWS_JUDGED = 16
_FINER_DOCUMENTS = {
    "file": ". If a text file has a document on each line, give --documents line; if blank lines "
    "part them, --documents block",
    "block": ". If a text file has a document on each line, give --documents line",
}


@dataclass
class Splits:
    holdout: Holdout
    corpus: Corpus
    vocabulary_size: int
    side_files: list[File]
    classes: dict[str, list[str]]
    shards: list[Shard] = field(default_factory=list)
    counts: dict[Split, dict[str, Counts]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _Unusable(CorpusforgeError):
    pass


class ShardMaker:
    """Plans the splits of corpora that lie in `folder`, and writes their shards on request.

    `own_corpora` is for the tasks that do not read `corpus`.
    """

    def __init__(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        folder: Location,
        corpus: Corpus,
        own_corpora: dict[str, Corpus],
        holdout: Holdout,
        splits: list[Split],
        runner: StageRunner,
    ) -> None:
        self._recipe, self._own_corpora, self._runner = recipe, own_corpora, runner
        self.holdout, self.corpus = holdout, corpus
        self._plan = partial(
            WindowPlan.of, folder, holdout=holdout, window_tokens=recipe.window_tokens
        )
        self.plans = {split: self._plan(corpus, split) for split in splits}
        if not all(plan.windows for plan in self.plans.values()):
            raise _Unusable("the corpus is empty")
        self.examples, self.side_files = fit_recipe(recipe, tokenizer, self.plans["train"], runner)

    def has_text_for(self, task: str) -> bool:
        records = self._recipe.specs[task].rows.records
        return task in self._own_corpora or records in ("text", self._recipe.input.records)

    def write(self, split: Split, task: str) -> tuple[list[Shard], Counts]:
        own = self._own_corpora.get(task)
        plan = self._plan(own, split) if own else self.plans[split]
        receipts = write_shards(self._recipe, task, plan, self.examples, self._runner)
        shards = [receipt.shard for receipt in receipts if receipt.shard]
        return shards, sum((receipt.counts for receipt in receipts), Counts())


def make_splits(
    recipe: Recipe,
    tokenizer: Tokenizer,
    corpus_for: Callable[[Holdout], Corpus],
    own_corpora: dict[str, Corpus],
    holdout: Holdout,
    is_inherited: bool,
    runner: StageRunner,
) -> Splits:
    """An inherited `holdout` is kept even if it gives no validation rows."""

    def attempt(holdout: Holdout, *splits: Split) -> Splits:
        folder, corpus = runner.stage.folder, corpus_for(holdout)
        maker = ShardMaker(
            recipe, tokenizer, folder, corpus, own_corpora, holdout, [*splits], runner
        )
        return _write_all(recipe, maker)

    if not holdout.holds_any:
        return attempt(holdout, "train")
    with suppress(_Unusable):  # validation first: it is small, and the more likely to be of no use
        return attempt(holdout, "validation", "train")
    if not is_inherited:
        splits = attempt(Holdout(), "train")
        splits.notes.append(
            f"There is no validation split: holding out {holdout.share * 100:g}% of the "
            "documents left too little on one side, so all are in training. "
            "Choose another share with --validation."
        )
        return splits
    splits = attempt(holdout, "train")
    splits.notes.append("There is no validation split: those documents give no rows of this kind.")
    for task in splits.counts["train"]:
        held = own_corpora.get(task, splits.corpus).total("held_out_tokens")
        reason = "held out" if holdout.has_exceptions else "held out by the input folder"
        splits.counts["train"][task] += Counts(text_tokens=held, left_out_tokens={reason: held})
    return splits


def _write_all(recipe: Recipe, maker: ShardMaker) -> Splits:
    examples = maker.examples
    splits = Splits(
        maker.holdout, maker.corpus, examples.vocabulary_size, maker.side_files, examples.classes
    )
    for split in maker.plans:
        splits.counts[split] = {}
        for index, name in enumerate(recipe.all_tasks):
            if not maker.has_text_for(name):
                if split == "train":
                    splits.notes.append(
                        f"Task {name} is left out: give it queries, titles and grades with "
                        f"--set tasks.{name}.rows.file=FILE."
                    )
                continue
            shards, counts = maker.write(split, name)
            if problem := _problem(recipe, name, counts):
                if index == 0:
                    raise _Unusable(problem)
                splits.notes.append(f"Task {name} has no {split} rows: {problem}.")
                left_out = +Counter({"the task is left out": counts.text_tokens})
                counts = Counts(text_tokens=counts.text_tokens, left_out_tokens=left_out)
            else:
                splits.shards += shards
            splits.counts[split][name] = counts
    splits.shards.sort(key=lambda shard: shard.split)
    return splits


def _problem(recipe: Recipe, task: str, counts: Counts) -> str | None:
    kind, spec = recipe.all_tasks[task].rows.kind, recipe.specs[task].rows
    if not counts.rows and any(ONLY_UNKNOWN in reason for reason in counts.left_out_tokens):
        return "the text has only unknown tokens: choose another tokenizer with --tokenizer"
    if not counts.rows and any(NO_TARGET in reason for reason in counts.left_out_tokens):
        return "a row's first token is never predicted: give documents of two known tokens or more"
    is_judged = counts.rows >= _FEWEST_ROWS_JUDGED
    if counts.rows and not (is_judged and counts.repeated_rows > spec.most_borrowed * counts.rows):
        return None
    problem = f"this input gives no honest {kind} rows, which need {spec.needs}"
    if spec.classes and spec.classes.foreign is not None and spec.records == "text":
        problem += _FINER_DOCUMENTS.get(recipe.input.documents, "")
    return problem
