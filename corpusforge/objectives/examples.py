"""One window of tokens in, the columns of its finished examples out."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from corpusforge.arrays import Columns, Int64s, Lists, ranges
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.kinds import KINDS
from corpusforge.objectives.masking import Masker, RowKeys
from corpusforge.objectives.structure import recurring
from corpusforge.objectives.window import Context, Facts, Window
from corpusforge.objectives.words import MARKERS, word_columns
from corpusforge.randomness import Rng, generator, permutation
from corpusforge.recipe import LABELLED_KINDS, Recipe

NO_LABEL = -100
NOTHING_TO_PREDICT = "rows of only unknown tokens"


class Examples(NamedTuple):
    columns: Columns
    rows: int
    tokens: int  # in the rows, with specials
    targets: int
    text_tokens: int  # offered to the task
    repeated_tokens: int  # second and later uses
    repeated_rows: int  # that open with the same text as another
    left_out_tokens: Counter[str]  # by reason
    left_out_documents: int  # of which no token is in a row


class ExampleMaker:
    def __init__(self, recipe: Recipe, facts: Facts) -> None:
        self._recipe, self._facts = recipe, facts
        self._masker = recipe.select and Masker(
            recipe, recipe.select, dict(facts.roles), facts.selectable, facts.replacement_weights
        )
        words = facts.words
        self.vocabulary_size = len(MARKERS) + int(words.size[0]) if words else len(facts.selectable)
        self._dtype = np.uint16 if self.vocabulary_size <= 2**16 else np.uint32

    def make(self, task_name: str, window: Window, shard_key: int, first_row: int) -> Examples:
        """The rows of this window, which go to a shard from row `first_row` on."""
        task = self._recipe.all_tasks[task_name]
        kind, rng = KINDS[task.rows.kind], generator(shard_key, "rows", first_row)
        context = Context(self._recipe, task, self._facts)
        draft = kind.make(window, context, rng)
        text_tokens, drafted, rows = len(draft.window.ids), draft.covered_tokens(), len(draft)
        draft = self._shuffle(draft, context, rng)
        covered = drafted if len(draft) == rows else draft.covered_tokens()
        passages = draft.window.passages_at(draft.starts)

        columns = self._columns(draft, context, task_name, window.documents[passages])
        ids, marks, targets = columns["input_ids"], columns["marks"], 0
        assert isinstance(ids, Lists) and isinstance(marks, Lists)
        if self._masker:
            numbers = np.arange(first_row, first_row + len(draft))
            keys = RowKeys(np.full(len(draft), shard_key), numbers, np.zeros_like(numbers))
            drawn = self._masker.draw(ids, marks.values, keys, np.full(len(draft), task.masked))
            columns.update(drawn)
            targets = len(drawn["target_ids"].values)
        left_out = {kind.leaves_out: text_tokens - drafted, NOTHING_TO_PREDICT: drafted - covered}
        used = np.zeros(len(window.hashes), np.bool_)
        used[passages] = True
        return Examples(
            columns,
            rows=len(draft),
            tokens=len(ids.values),
            targets=targets,
            text_tokens=text_tokens,
            repeated_tokens=int((draft.stops - draft.starts).sum()) - covered,
            repeated_rows=int((np.diff(np.sort(draft.starts[draft.offsets[:-1]])) == 0).sum()),
            left_out_tokens=+Counter(left_out),
            left_out_documents=int((~used & window.is_document).sum()),
        )

    def _shuffle(self, draft: Draft, context: Context, rng: Rng) -> Draft:
        """Shuffle the rows, or whole runs of them, without those that could have no target."""
        size = context.task.rows.run_length if context.task.rows.kind == "runs" else 1
        runs = permutation(rng, len(draft) // size)
        if context.task.masked:
            usable = draft.rows_with(self._facts.selectable).reshape(-1, size)
            runs = runs[usable[runs].all(axis=1)]
        return draft.take(ranges(runs * size, (runs + 1) * size))

    def _columns(
        self, draft: Draft, context: Context, task_name: str, documents: Int64s
    ) -> Columns:
        """All but the targets. Every task of a recipe gets the same columns, so shards can mix."""
        window, tasks = draft.window, self._recipe.all_tasks
        ids = draft.lay_out(window.ids)
        words = word_columns(ids, draft.lexicon) if draft.lexicon else {}
        ids = words.pop("input_ids", ids)
        columns: Columns = {
            "input_ids": Lists(ids.values.astype(self._dtype, copy=False), ids.offsets),
            "marks": draft.marks(),
            "segment_lengths": Lists(draft.segment_lengths().astype(np.uint16), draft.offsets),
            "segment_types": Lists(draft.types.astype(np.uint8), draft.offsets),
            "segment_documents": Lists(documents, draft.offsets),
            **words,
        }
        if any(task.rows.kind in (*LABELLED_KINDS, "runs") for task in tasks.values()):
            labels = np.full(len(draft), NO_LABEL) if draft.labels is None else draft.labels
            columns["label"] = labels.astype(np.int16)
        if self._recipe.tasks:
            columns["task"] = np.full(len(draft), list(tasks).index(task_name), np.uint8)
        if "recurs" in context.task.labels:
            columns["recurs"] = Lists(recurring(draft, len(self._facts.selectable)), ids.offsets)
        elif any("recurs" in task.labels for task in tasks.values()):
            columns["recurs"] = Lists(np.empty(0, np.uint8), np.zeros_like(ids.offsets))
        return columns
