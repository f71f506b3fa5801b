"""What a corruption is. The build applies it for epoch 0, and the reader for each later one."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists
from corpusforge.objectives.selection import Select, Selection
from corpusforge.objectives.specs import CorruptionSpec
from corpusforge.objectives.tokens import TokenTable
from corpusforge.objectives.weights import checked_weights
from corpusforge.section import Kind
from corpusforge.text.tokenizer import Tokenizer

Rows = dict[str, Any]  # columns, by name


class RowKeys(NamedTuple):
    """The three numbers of each row from which all its randomness follows."""

    shards: Int64s  # the key of its shard
    rows: Int64s  # its number there
    epochs: Int64s


class Draw(NamedTuple):
    """Holds all that one call of `Corruption.apply` may depend on, beside its rows."""

    keys: RowKeys
    wanted: Bools  # by row; the others belong to tasks without targets
    selection: Selection | None  # the recipe's `select`, at this stage and rate
    max_length: int
    reuse: int
    weights_of: Callable[[Rows], Array | None]  # clean rows' tokens, if they are not all equal

    def generator(self, row: int) -> np.random.Generator:
        """Return a generator whose numbers depend on this row and epoch alone."""
        return np.random.default_rng([int(key[row]) for key in self.keys])


class Corruption(Kind):
    """Decides what the model sees and predicts. Its fields are the keys of a recipe's `corrupt`."""

    def spec(self, max_length: int) -> CorruptionSpec:
        """Return what it promises of rows of this length, or raise ValueError if it cannot."""
        return CorruptionSpec()

    def source_length(self, max_length: int) -> int:
        """Return how long a clean row may be, so that it fits `max_length` once corrupted.

        Only a corruption whose objective is "seq2seq" may change a row's length.
        """
        return max_length

    def bind(self, tokenizer: Tokenizer, max_length: int) -> Self:
        """Return a copy with the keys that follow from the tokenizer, or raise ValueError."""
        return self

    def weigh(self, rows: Rows, tokens: TokenTable) -> Array | None:
        """Return a weight for each token of `rows["input_ids"].values`, or None for equal ones.

        `select` draws a unit in proportion to the mean weight of its tokens. These weights multiply
        any of `select.weights`.
        """
        return None

    @abstractmethod
    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        """Return the columns to add or replace. It may also change `rows["input_ids"]` in place.

        If writing `target_ids` back would not undo it, it adds the clean rows as `original_ids`.
        A row's result must follow from that row and `draw.generator(row)` alone.
        """


class Corrupter:
    """Applies a corruption, and keeps all that stays the same from one batch to the next."""

    def __init__(
        self,
        corruption: Corruption,
        select: Select | None,
        tokens: TokenTable,
        max_length: int,
        reuse: int = 0,
    ) -> None:
        self._corruption, self.tokens, self._lengths = corruption, tokens, (max_length, reuse)
        self._stages = (
            [Selection.of(select, n) for n in range(select.stage_count)] if select else []
        )

    def corrupt(
        self, rows: Rows, keys: RowKeys, wanted: Bools, stage: int = 0, rate: float | None = None
    ) -> None:
        """Corrupt clean rows, in place."""
        selection = self._stages[stage].at_rate(rate) if self._stages else None
        draw = Draw(keys, wanted, selection, *self._lengths, self.weights_of)
        rows |= self._corruption.apply(rows, self.tokens, draw)

    def weights_of(self, rows: Rows) -> Array | None:
        """Return each token's weight: that of its id, times any that the corruption gives it."""
        ids, by_id = rows["input_ids"].values, self.tokens.target_weights
        weights = None if by_id is None else by_id.take(ids)
        if (own := self._corruption.weigh(rows, self.tokens)) is None:
            return weights
        try:
            if len(own := checked_weights(own)) != len(ids):
                raise ValueError(f"it gave {len(own):,} weights for {len(ids):,} tokens")
            return own if weights is None else checked_weights(own * weights)
        except ValueError as error:
            raise CorpusforgeError(f"{self._corruption.kind}.weigh is wrong: {error}") from None


def restore(rows: Rows) -> None:
    """Undo any corruption of `input_ids`, in place."""
    if "original_ids" in rows:
        rows["input_ids"] = rows["original_ids"]
    elif "target_ids" in rows:
        _restore_targets(rows["input_ids"], rows["target_positions"], rows["target_ids"].values)


@kernel
def _restore_targets(ids: Lists, positions: Lists, originals: Array) -> None:
    """Write the true tokens back, in place."""
    for row in range(len(ids.offsets) - 1):
        for target in range(positions.offsets[row], positions.offsets[row + 1]):
            ids.values[ids.offsets[row] + positions.values[target]] = originals[target]
