"""Counts over the training text, for the objectives that need them before any row is made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from corpusforge.engine.rows.examples import ExampleMaker
from corpusforge.engine.rows.passages import SplitText
from corpusforge.engine.rows.regrouping import ShardInput, regrouped, should_regroup
from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Array, Int64s
from corpusforge.kernels.gathering import count_values
from corpusforge.kernels.randomness import generator
from corpusforge.objectives.builder import Counted
from corpusforge.objectives.tokens import TokenTable
from corpusforge.objectives.window import Window
from corpusforge.recipes.recipe import Recipe
from corpusforge.store.files import File, write_bytes
from corpusforge.store.side_files import write_tokens
from corpusforge.text.frames import Frame
from corpusforge.text.pairs import pair_form
from corpusforge.text.tokenizer import Tokenizer

_SAMPLE_WINDOWS = 16  # every window is a sample of the whole corpus


def fit_recipe(
    recipe: Recipe,
    tokenizer: Tokenizer,
    frame: Frame,
    plan: WindowPlan,
    runner: JobRunner,
    target_weights: Array | None,
) -> tuple[ExampleMaker, list[File]]:
    """Return what makes the examples, and write the side files that readers need.

    `target_weights` are those of the recipe's `select.weights.file`.
    """
    vocabulary, corpus = tokenizer.vocabulary, _TrainingText(tokenizer, plan, runner)
    weights = np.zeros(vocabulary.size, np.int64)
    weights[vocabulary.replacements] = 1
    if recipe.corruption and recipe.corruption.follows_frequency:
        counts = weights * corpus.token_counts
        weights = counts if counts.any() else weights
    if recipe.weights and recipe.weights.frequency is not None:
        target_weights = recipe.weights.of_counts(corpus.token_counts)
    fits = {name: task.rows.fit(corpus) for name, task in recipe.all_tasks.items()}
    files = [write_tokens(runner.folder, vocabulary.selectable, weights, target_weights)]
    files += [write_bytes(runner.folder, *f) for fit in fits.values() for f in fit.files.items()]
    tokens = TokenTable(vocabulary.roles, vocabulary.selectable, weights, target_weights)
    pair = pair_form(tokenizer.spec["post_processor"], recipe.text.token_types)
    return ExampleMaker(recipe, tokens, fits, pair, frame), files


def _count_tokens(size: int, window: Window) -> Int64s:
    return count_values(window.ids, size)


@dataclass(frozen=True)
class _TrainingText:
    """What a row builder's `fit` is given, to count things in the training split."""

    tokenizer: Tokenizer
    plan: WindowPlan
    runner: JobRunner

    @cached_property
    def token_counts(self) -> Int64s:
        """How often each id is in a sample of the text."""
        count = partial(_count_tokens, self.tokenizer.vocabulary.size)
        return np.asarray(sum(self.count("tokens", count, sample=True)))

    def count(
        self, what: str, count: Callable[[Window], Counted], *, sample: bool
    ) -> Iterator[Counted]:
        windows = range(self.plan.windows)[: _SAMPLE_WINDOWS if sample else None]
        text, assignment = self.plan.text, self.plan.assign("facts")
        inputs = [ShardInput(assignment, range(window, window + 1)) for window in windows]
        regroups = len(windows) > _SAMPLE_WINDOWS and should_regroup(text)
        counter, needs = partial(_count_in, text, count), self.plan.needs
        with regrouped(text, inputs, self.runner, regroups) as inputs:
            jobs = map(Job, inputs)
            yield from self.runner.pool.map(f"Counting {what}", len(inputs), counter, jobs, needs)


def _count_in(text: SplitText, count: Callable[[Window], Counted], own: ShardInput) -> Counted:
    [window] = own.read(text, lambda _: generator("facts"))
    return count(window)
