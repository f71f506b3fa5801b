"""Turning one window of tokens into the columns of finished rows."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Int64s, Lists, ranges
from corpusforge.kernels.randomness import Rng, generator, permutation
from corpusforge.objectives.builder import Fit
from corpusforge.objectives.corruption import RowKeys, Rows
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.recurrence import recurring
from corpusforge.objectives.schema import IGNORED, RowValidator, conform
from corpusforge.objectives.specs import Spec
from corpusforge.objectives.tokens import TokenTable
from corpusforge.objectives.window import Context, Window
from corpusforge.recipes.recipe import Recipe
from corpusforge.store.manifest import Counts
from corpusforge.text.frames import Frame
from corpusforge.text.pairs import PairForm

ONLY_UNKNOWN, NO_TARGET = "of only unknown tokens", "with no token to predict"


class ExampleMaker:
    """Runs a recipe's row builder and corruption on windows."""

    def __init__(
        self,
        recipe: Recipe,
        tokens: TokenTable,
        fits: Mapping[str, Fit],
        pair: PairForm,
        frame: Frame,
    ) -> None:
        self._pair, self._frame = pair, frame
        self._recipe, self._specs, self._tokens = recipe, recipe.specs, tokens
        self._states = {task: fit.state for task, fit in fits.items()}
        self._corrupter = recipe.corrupter(tokens)
        sizes = [fit.vocabulary_size or len(tokens.weights) for fit in fits.values()]
        self.vocabulary_size = max(sizes, default=len(tokens.weights))
        self.classes = {
            task: list(fits[task].classes or (spec.rows.classes.names if spec.rows.classes else ()))
            for task, spec in self._specs.items()
        }

    def make(
        self, task: str, window: Window, shard_key: int, first_row: int
    ) -> tuple[Rows, Counts]:
        """Return this window's rows, which go to a shard from `first_row` on, and their counts."""
        recipe, spec = self._recipe, self._specs[task]
        builder, rng = recipe.all_tasks[task].rows, generator(shard_key, "rows", first_row)
        roles, state = self._tokens.roles, self._states[task]
        context = Context(recipe.source_length, roles, state, self._pair, self._frame)
        draft = builder.build(window, context, rng)
        if recipe.plugins and (fault := draft.fault(context.max_length)):
            raise CorpusforgeError(f"rows.kind {builder.kind} made {fault}")
        text_tokens, drafted, rows = len(draft.window.ids), draft.covered_tokens(), len(draft)
        draft = self._shuffle(draft, spec, rng)
        covered = drafted if len(draft) == rows else draft.covered_tokens()
        passages = draft.window.passages_at(draft.starts)

        columns = self._columns(draft, task, draft.window.documents[passages])
        if self._corrupter:
            numbers = np.arange(first_row, first_row + len(draft))
            keys = RowKeys(np.full(len(draft), shard_key), numbers, np.zeros_like(numbers))
            self._corrupter.corrupt(columns, keys, np.full(len(draft), bool(spec.corruption)))
            columns = conform(columns, self.vocabulary_size, recipe.source_length)
        if recipe.plugins:  # kernels trust what they read
            self._require_sound(columns, task)
        targets = columns.get("decoder_ids") or columns.get("target_ids")
        lack = NO_TARGET if spec.corruption and spec.corruption.spares_first else ONLY_UNKNOWN
        why = f"{'runs with a row' if spec.rows.run_length > 1 else 'rows'} {lack}"
        left_out = {spec.rows.leaves_out: text_tokens - drafted, why: drafted - covered}
        used = np.zeros(len(draft.window.hashes), np.bool_)
        used[passages] = True
        return columns, Counts(
            rows=len(draft),
            tokens=len(columns["input_ids"].values),
            targets=len(targets.values) if targets else 0,
            text_tokens=text_tokens,
            repeated_tokens=int((draft.stops - draft.starts).sum()) - covered,
            repeated_rows=int((np.diff(np.sort(draft.starts[draft.offsets[:-1]])) == 0).sum()),
            left_out_tokens=+Counter(left_out),
            left_out_documents=int((~used & draft.window.is_document).sum()),
        )

    def _shuffle(self, draft: Draft, spec: Spec, rng: Rng) -> Draft:
        """Shuffle the rows, or whole runs of them, without those that could have no target."""
        size = spec.rows.run_length
        runs = permutation(rng, len(draft) // size)
        if spec.corruption:
            selectable = self._tokens.selectable.by_id
            usable = draft.rows_with(selectable, spec.corruption.spares_first).reshape(-1, size)
            runs = runs[usable[runs].all(axis=1)]
        return draft.take(ranges(runs * size, (runs + 1) * size))

    def _columns(self, draft: Draft, task: str, documents: Int64s) -> Rows:
        """Return all columns but the targets. All tasks get the same ones, so shards can mix."""
        specs, ids = self._specs, draft.lay_out(draft.window.ids)
        columns: Rows = {
            "input_ids": ids,
            "marks": draft.marks(),
            "segment_lengths": Lists(draft.segment_lengths(), draft.offsets),
            "segment_types": Lists(draft.types, draft.offsets),
            "segment_documents": Lists(documents, draft.offsets),
            **(draft.spell_out(ids) if draft.spell_out else {}),
        }
        if any(spec.rows.classes for spec in specs.values()):
            columns["label"] = (
                np.full(len(draft), IGNORED) if draft.labels is None else draft.labels
            )
        if self._recipe.tasks:
            columns["task"] = np.full(len(draft), list(specs).index(task))
        if "recurs" in specs[task].labels:
            columns["recurs"] = Lists(recurring(draft, len(self._tokens.weights)), ids.offsets)
        elif any("recurs" in spec.labels for spec in specs.values()):
            columns["recurs"] = Lists(np.empty(0, np.uint8), np.zeros_like(ids.offsets))
        return conform(columns, self.vocabulary_size, self._recipe.source_length)

    def _require_sound(self, columns: Rows, task: str) -> None:
        sizes = self._recipe.max_length, self.vocabulary_size, len(self.classes[task])
        rules = RowValidator(
            self._specs[task], *sizes, self._tokens.selectable.by_id, self._tokens.roles
        )
        if found := rules.first_fault(columns):
            raise CorpusforgeError(f"{' with '.join(self._recipe.plugins)} made {found[0]}")
