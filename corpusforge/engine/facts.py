"""Counts over the whole training text, for the recipes that need them before any row is made."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from corpusforge.arrays import Int64s, Lists
from corpusforge.engine.memory import window_needs
from corpusforge.engine.passages import SplitText
from corpusforge.engine.site import Job, Site
from corpusforge.engine.windows import Deal, WindowPlan
from corpusforge.gathering import count_values
from corpusforge.objectives.discourse import count_connectives
from corpusforge.objectives.spelling import as_bytes
from corpusforge.objectives.window import Facts, Window
from corpusforge.objectives.word_counts import WordCounter, WordCounts
from corpusforge.objectives.words import MARKERS, count_words
from corpusforge.randomness import generator
from corpusforge.recipe import Recipe, Rows
from corpusforge.store.files import File
from corpusforge.store.side_files import write_tokens, write_words
from corpusforge.text.keys import number_distinct
from corpusforge.text.spellings import read_spellings
from corpusforge.text.tokenizer import Tokenizer

Count = TypeVar("Count")

_SAMPLE_WINDOWS = 16  # every window is a sample of the whole corpus
_SPARE_WORDS = 8  # counts are kept for this many times the words that are wanted


def gather_facts(
    recipe: Recipe, tokenizer: Tokenizer, plan: WindowPlan, site: Site
) -> tuple[Facts, list[File]]:
    """The facts, and the side files that keep them for readers."""
    vocabulary, folder = tokenizer.vocabulary, site.stage.folder
    kinds = {task.rows.kind: task.rows for task in recipe.all_tasks.values()}
    spellings = Lists(np.empty(0, np.uint8), np.zeros(1, np.int64))
    if kinds.keys() & {"words", "discourse"}:
        spellings = read_spellings(tokenizer)

    weights = np.zeros(vocabulary.size, np.int64)
    weights[vocabulary.replacements] = 1
    if recipe.select and recipe.corrupt.random_tokens == "frequency":
        counter = partial(_count_tokens, size=vocabulary.size)
        counts = weights * sum(_count("tokens", counter, plan, site, _SAMPLE_WINDOWS))
        weights = counts if counts.any() else weights
    files = [write_tokens(folder, vocabulary.selectable, weights)]

    connectives: tuple[str, ...] = ()
    if "discourse" in kinds:
        openings = partial(count_connectives, spellings=spellings)
        found = sum(_count("connectives", openings, plan, site, _SAMPLE_WINDOWS), Counter[str]())
        commonest, least = (
            found.most_common(kinds["discourse"].connectives),
            kinds["discourse"].min_count,
        )
        connectives = tuple(text for text, count in commonest if count >= least)
    words = None
    if "words" in kinds:
        texts, uses = _count_vocabulary(kinds["words"], spellings, plan, site)
        words, _ = number_distinct(texts)
        entries = zip([*MARKERS, *as_bytes(texts)], [0] * len(MARKERS) + uses.tolist(), strict=True)
        files.append(write_words(folder, entries))
    facts = Facts(vocabulary.roles, vocabulary.selectable, weights, spellings, words, connectives)
    return facts, files


def _count_vocabulary(rows: Rows, spellings: Lists, plan: WindowPlan, site: Site) -> WordCounts:
    counter = WordCounter(_SPARE_WORDS * max(rows.vocabulary_size, 1 << 16))
    for counts in _count("words", partial(count_words, spellings=spellings), plan, site, None):
        counter.add(counts)
    return counter.commonest(rows.vocabulary_size - len(MARKERS), rows.min_count)


def _count_tokens(window: Window, size: int) -> Int64s:
    return count_values(window.ids, size)


def _count(
    what: str, count: Callable[[Window], Count], plan: WindowPlan, site: Site, limit: int | None
) -> Iterator[Count]:
    windows = range(plan.windows)[:limit]
    jobs = (Job(window) for window in windows)
    task = _CountWindow(plan.text, plan.deal("facts"), count)
    needs = window_needs(plan.window_tokens)
    return site.crew.map(f"Counting {what}", len(windows), task, jobs, needs)


@dataclass(frozen=True)
class _CountWindow(Generic[Count]):
    text: SplitText
    deal: Deal
    count: Callable[[Window], Count]

    def __call__(self, window: int) -> Count:
        return self.count(self.text.read(self.deal.hand(window), generator("facts")))
