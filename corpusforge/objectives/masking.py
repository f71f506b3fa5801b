"""Drawing targets and what the model sees there. The builder and the reader both call this."""

from typing import NamedTuple

import numpy as np

from corpusforge.arrays import Array, Bools, Bytes, Ids, Int64s, Lists
from corpusforge.bits import SPARE, list_flags
from corpusforge.jit import inline, kernel
from corpusforge.objectives.samplers import CHOSEN
from corpusforge.objectives.selection import (
    Selectable,
    Selection,
    bar_tokens,
    draw_budget,
    select_tokens,
)
from corpusforge.randomness import Rng, below, reseed, uniform
from corpusforge.recipe import Recipe, Select

_REPLACEMENT_SLOTS = 1 << 20  # how finely frequencies are followed


class RowKeys(NamedTuple):
    """What each row's randomness follows from."""

    shards: Int64s  # the key of its shard
    rows: Int64s  # its number there
    epochs: Int64s


class _Corruption(NamedTuple):
    mask_odds: float
    change_odds: float  # of the mask token or a random one
    per_span: bool
    mask: int
    replacements: Ids


class Masker:
    def __init__(
        self,
        recipe: Recipe,
        select: Select,
        roles: dict[str, int],
        selectable: Bools,
        replacement_weights: Int64s,
    ) -> None:
        corrupt = recipe.corrupt
        self._selectable = Selectable.of(selectable)
        self._stages = [Selection.of(select, stage) for stage in range(recipe.stage_count)]
        self._stores_units = select.shares is not None
        self._reuse = (
            recipe.reuse_length(recipe.rows) if recipe.rows and recipe.rows.kind == "runs" else 0
        )
        self._ranked = (roles["sep"], roles["cls"]) if recipe.permutes else None
        odds = (0.0, 0.0) if recipe.permutes else (corrupt.mask, 1.0 - corrupt.keep)
        self._corruption = _Corruption(
            float(odds[0]),
            float(odds[1]),
            corrupt.per == "span",
            roles.get("mask", 0),
            _replacement_table(replacement_weights),
        )

    def draw(
        self,
        ids: Lists,
        marks: Bytes,
        keys: RowKeys,
        masked: Bools,
        stage: int = 0,
        rate: float | None = None,
    ) -> dict[str, Lists]:
        """Corrupt the `masked` rows of `ids` in place, and give the columns of their targets."""
        selection = self._stages[stage]
        if rate is not None:  # the cap was chosen for the recipe's rate, and would defeat this one
            selection = selection._replace(rate=float(rate), cap=len(marks))
        positions, originals, units, offsets = _draw_targets(
            ids,
            marks,
            keys,
            masked,
            self._selectable,
            selection,
            self._corruption,
            self._reuse,
        )
        columns = {
            "target_positions": Lists(positions, offsets),
            "target_ids": Lists(originals, offsets),
        }
        if self._stores_units:
            columns["target_units"] = Lists(units, offsets)
        if self._ranked:
            ranks = _draw_ranks(ids, columns["target_positions"], keys, *self._ranked, self._reuse)
            columns["target_ranks"], columns["special_ranks"] = ranks
        return columns


@kernel
def restore_targets(ids: Lists, positions: Lists, originals: Array) -> None:
    """Write the true tokens back, in place."""
    for row in range(len(ids.offsets) - 1):
        for target in range(positions.offsets[row], positions.offsets[row + 1]):
            ids.values[ids.offsets[row] + positions.values[target]] = originals[target]


def _replacement_table(weights: Int64s) -> Ids:
    """Ids, each as often as its weight says, so that one uniform draw picks a replacement."""
    slots = min(int(weights.sum()), _REPLACEMENT_SLOTS)
    shares = np.rint(np.cumsum(weights) * (slots / weights.sum())).astype(np.int64)
    return np.repeat(np.arange(len(weights), dtype=np.uint32), np.diff(shares, prepend=0))


@kernel
def _draw_targets(
    ids: Lists,
    marks: Bytes,
    keys: RowKeys,
    masked: Bools,
    selectable: Selectable,
    selection: Selection,
    corruption: _Corruption,
    reuse: int,
) -> tuple[Array, Array, Bytes, Int64s]:
    """With `reuse`, that many tokens at the start of a row get their own share of its budget."""
    positions = np.empty(len(marks) + SPARE, np.uint16)
    originals, units = np.empty(len(marks), ids.values.dtype), np.empty(len(marks), np.uint8)
    offsets = np.zeros(len(masked) + 1, np.int64)
    longest = 0
    for row in range(len(masked)):
        longest = max(longest, ids.offsets[row + 1] - ids.offsets[row])
    states, rng = np.empty(longest + SPARE, np.uint8), np.empty(1, np.uint64)
    order = np.empty(longest + 1, np.int32)
    for row in range(len(masked)):
        first = count = offsets[row]
        if masked[row]:
            start, stop = ids.offsets[row], ids.offsets[row + 1]
            row_ids, state = ids.values[start:stop], states[: stop - start]
            reseed(rng, keys.shards[row], keys.rows[row], keys.epochs[row])
            left = draw_budget(selection, len(state), bar_tokens(row_ids, selectable, state), rng)
            low, high = 0, reuse if 0 < reuse < len(state) else len(state)
            while low < len(state):
                share = -(-left * high // len(state))
                row_marks = marks[start + low : start + high]
                left -= select_tokens(selection, row_marks, state[low:high], share, order, rng)
                low, high = high, len(state)
            count = list_flags(state, len(state), CHOSEN, 0, positions, count)
            for target in range(np.uint64(first), np.uint64(count)):
                originals[target] = row_ids[positions[target]]
                units[target] = state[positions[target]] - CHOSEN
            _corrupt(row_ids, positions[first:count], corruption, rng)
        offsets[row + 1] = count
    return positions[: offsets[-1]], originals[: offsets[-1]], units[: offsets[-1]], offsets


@inline
def _corrupt(ids: Array, positions: Array, corruption: _Corruption, rng: Rng) -> None:
    lot, replacements = 0.0, corruption.replacements
    for target in range(len(positions)):
        position = positions[target]
        if not (corruption.per_span and target and positions[target - 1] + 1 == position):
            lot = uniform(rng)
        if lot < corruption.mask_odds:
            ids[position] = corruption.mask
        elif lot < corruption.change_odds:
            ids[position] = replacements[below(rng, len(replacements))]


@kernel
def _draw_ranks(
    ids: Lists, targets: Lists, keys: RowKeys, sep: int, cls: int, reuse: int
) -> tuple[Lists, Lists]:
    """The ranks of the targets, and of [SEP] and [CLS]: one random order for each half of a row."""
    target_ranks = np.empty(len(targets.values), np.uint16)
    special_ranks = np.empty(len(ids.values) + 1, np.uint16)  # first their positions
    special_offsets, rng = np.zeros(len(ids.offsets), np.int64), np.empty(1, np.uint64)
    order = np.empty(2**16, np.uint16)
    for row in range(len(ids.offsets) - 1):
        reseed(rng, keys.shards[row] + 1, keys.rows[row], keys.epochs[row])
        target, special = targets.offsets[row], special_offsets[row]
        row_ids, last = ids.values[ids.offsets[row] : ids.offsets[row + 1]], special
        for position in range(len(row_ids)):
            if (row_ids[position] == sep) | (row_ids[position] == cls):
                special_ranks[last] = position
                last += 1
        special_offsets[row + 1] = last
        for end in (reuse, len(row_ids)):
            targeted = _count_below(targets.values, target, targets.offsets[row + 1], end)
            count = targeted + _count_below(special_ranks, special, last, end)
            for rank in range(count):
                other = below(rng, rank + 1)
                order[rank] = order[other]
                order[other] = rank
            for index in range(targeted):
                target_ranks[target + index] = order[index]
            for index in range(targeted, count):
                special_ranks[special + index - targeted] = order[index]
            target, special = target + targeted, special + count - targeted
    specials = Lists(special_ranks[: special_offsets[-1]], special_offsets)
    return Lists(target_ranks, targets.offsets), specials


@inline
def _count_below(values: Array, start: int, stop: int, limit: int) -> int:
    count = 0
    for index in range(start, stop):
        count += values[index] < limit
    return count
