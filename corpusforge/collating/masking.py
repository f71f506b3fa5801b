"""A recipe's corruption of one batch, with no corpus behind it."""

import copy
from collections.abc import Iterable

import numpy as np
import xxhash

from corpusforge.collating.keys import Key
from corpusforge.kernels.arrays import Array, Bools, Ids, Lists
from corpusforge.kernels.randomness import derive_key
from corpusforge.objectives.corruption import Corrupter, RowKeys, Rows
from corpusforge.objectives.tokens import TokenTable
from corpusforge.recipes.recipe import Recipe
from corpusforge.text.tokenizer import Tokenizer


class Masker:
    """Corrupts rows. A barred token gets an id above the vocabulary's, which is never masked."""

    def __init__(
        self, recipe: Recipe, tokenizer: Tokenizer, specials: Iterable[int], max_length: int
    ) -> None:
        vocabulary = tokenizer.vocabulary
        self._seed, self._size = recipe.seed, vocabulary.size
        self._follows_frequency = bool(recipe.corruption and recipe.corruption.follows_frequency)
        selectable = np.pad(vocabulary.selectable, (0, self._size))
        selectable[[*specials, *vocabulary.roles.values()]] = False
        weights = np.zeros(len(selectable), np.int64)
        weights[vocabulary.replacements] = selectable[vocabulary.replacements]
        target_weights = recipe.weights.read(tokenizer) if recipe.weights else None
        tokens = TokenTable(dict(vocabulary.roles), selectable, weights, target_weights)
        self._corrupter: Corrupter = _BarringCorrupter(
            recipe.corrupt, recipe.select, tokens, max_length
        )

    def corrupt(self, rows: Rows, is_barred: Bools | None, key: Key) -> None:
        (ids, offsets), corrupter = rows["input_ids"], self._corrupter
        # By their ids, so that ranks differ where their rows do, and replicas agree.
        seed = derive_key(self._seed, "collator", xxhash.xxh3_64_intdigest(ids.data), *key)
        if self._follows_frequency:
            corrupter = _drawing_from(ids, corrupter)
        if is_barred is not None:
            barred = np.flatnonzero(is_barred)
            ids[barred[corrupter.tokens.selectable.by_id[ids[barred]]]] += self._size
        each = np.zeros(len(offsets) - 1, np.int64)
        corrupter.corrupt(rows, RowKeys(each + seed, np.arange(len(each)), each), each == 0)
        for name in rows.keys() & {"input_ids", "decoder_ids"} if is_barred is not None else ():
            values = rows[name].values
            values[values >= self._size] -= self._size


class _BarringCorrupter(Corrupter):
    def weights_of(self, rows: Rows) -> Array | None:
        """Weigh barred tokens by their true ids, which are all that a table of weights knows."""
        (ids, offsets), size = rows["input_ids"], len(self.tokens.weights) // 2
        true = np.where(ids < size, ids, ids - size) if ids.max(initial=0) >= size else ids
        return super().weights_of(rows | {"input_ids": Lists(true, offsets)})


def _drawing_from(ids: Ids, corrupter: Corrupter) -> Corrupter:
    """Return a corrupter that draws random tokens from the batch's own, for want of a corpus."""
    if len(drawable := ids[corrupter.tokens.weights.take(ids) > 0]):
        corrupter = copy.copy(corrupter)
        corrupter.tokens = copy.copy(corrupter.tokens)
        corrupter.tokens.replacements = drawable
    return corrupter
