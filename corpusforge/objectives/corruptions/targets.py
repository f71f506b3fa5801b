"""Draws the targets that `select` describes, and replaces them."""

from typing import NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Ids, Int64s, Lists, offsets_of
from corpusforge.kernels.bits import SPARE, list_flags
from corpusforge.kernels.randomness import Rng, below, reseed, uniform
from corpusforge.objectives.corruption import Draw, RowKeys, Rows
from corpusforge.objectives.samplers import BARRED, CHOSEN, SPACED, Weighing
from corpusforge.objectives.selection import (
    Selection,
    apply_weights,
    bar_tokens,
    draw_budget,
    select_tokens,
)
from corpusforge.objectives.specs import Fates
from corpusforge.objectives.tokens import Selectable, TokenTable

_KEPT = Fates()


class _Replacing(NamedTuple):
    mask_odds: float
    change_odds: float  # of the mask token or a random one
    per_span: bool
    mask: int
    replacements: Ids


def draw_targets(
    rows: Rows, tokens: TokenTable, draw: Draw, fates: Fates = _KEPT, spare_first: bool = False
) -> dict[str, Lists]:
    """Draw each row's targets, and return their columns.

    In `rows["input_ids"]`, each target is masked, replaced or kept with the odds of `fates`. With
    `spare_first`, no segment's first token is a target.
    """
    assert draw.selection is not None, "the corruption's spec must say uses_select"
    weights, spanning = draw.weights_of(rows), draw.selection.spanning
    if weights is not None and spanning and spanning.layout == SPACED:
        raise CorpusforgeError("weights need a select.span.layout other than spaced")
    replacing = _Replacing(
        float(fates.mask),
        1.0 - fates.keep,
        fates.per == "span",
        tokens.roles.get("mask", 0),
        tokens.replacements,
    )
    marks = np.ascontiguousarray(rows["marks"].values, np.uint8)  # they are read 64 at a time
    positions = np.empty(len(marks) + SPARE, rows["segment_lengths"].values.dtype)
    # As positions among all the tokens, with one past them all to end on.
    spared = offsets_of(rows["segment_lengths"].values) if spare_first else np.array([len(marks)])
    originals, units, offsets = _draw_targets(
        rows["input_ids"],
        marks,
        weights,
        draw.keys,
        draw.wanted,
        tokens.selectable,
        draw.selection,
        replacing,
        draw.reuse,
        spared,
        positions,
    )
    columns = {"target_positions": positions, "target_ids": originals}
    columns |= {"target_units": units} if draw.selection.names_units else {}
    return {name: Lists(values[: offsets[-1]], offsets) for name, values in columns.items()}


def run_starts(positions: Lists) -> Bools:
    """Return which targets start a run of neighbours: positions [3 4 9] give [1 0 1]."""
    starts = np.diff(positions.values.astype(np.int64), prepend=-2) != 1
    starts[positions.offsets[positions.offsets < len(starts)]] = True
    return np.asarray(starts)


@kernel
def _draw_targets(
    ids: Lists,
    marks: Bytes,
    weights: Array | None,
    keys: RowKeys,
    masked: Bools,
    selectable: Selectable,
    selection: Selection,
    replacing: _Replacing,
    reuse: int,
    spared: Int64s,
    positions: Array,
) -> tuple[Array, Bytes, Int64s]:
    """Choose each row's targets, and replace them in `ids`.

    It fills `positions`, and returns the true ids, their kinds of unit, and their offsets by row.
    With `reuse`, that many tokens at the start of a row get their own share of its budget.

    With a budget of two, [CLS 5 6 7 8 SEP] may become [CLS MASK 6 MASK 8 SEP], with the positions
    [1 3] and the true ids [5 7].
    """
    originals, units = np.empty(len(marks), ids.values.dtype), np.empty(len(marks), np.uint8)
    offsets = np.zeros(len(masked) + 1, np.int64)
    longest = passed = 0
    for row in range(len(masked)):
        longest = max(longest, ids.offsets[row + 1] - ids.offsets[row])
    states, rng = np.empty(longest + SPARE, np.uint8), np.empty(1, np.uint64)
    order, tree = np.empty(longest + SPARE, np.int32), np.zeros(2 * longest + 2)
    for row in range(len(masked)):
        first = count = offsets[row]
        if masked[row] and ids.offsets[row] < ids.offsets[row + 1]:
            start, stop = ids.offsets[row], ids.offsets[row + 1]
            row_ids, state = ids.values[start:stop], states[: stop - start]
            reseed(rng, keys.shards[row], keys.rows[row], keys.epochs[row])
            free = bar_tokens(row_ids, selectable, state)
            while spared[passed] < stop:
                position = spared[passed] - start
                if position >= 0:
                    free, state[position] = free - (state[position] != BARRED), BARRED
                passed += 1
            left = draw_budget(selection, len(state), free, rng)
            if weights is not None:
                whole = Weighing(weights[start:stop], tree)
                left = apply_weights(selection, marks[start:stop], state, whole, left)
            low, high = 0, reuse if 0 < reuse < len(state) else len(state)
            while low < len(state):
                share = -(-left * high // len(state))
                here, own = slice(start + low, start + high), state[low:high]
                weighing = None if weights is None else Weighing(weights[here], tree)
                left -= select_tokens(
                    selection, marks[here], own, share, free, not reuse, order, weighing, rng
                )
                low, high = high, len(state)
            count = list_flags(state, len(state), CHOSEN, 0, positions, count)
            for target in range(np.uint64(first), np.uint64(count)):
                originals[target] = row_ids[positions[target]]
                units[target] = state[positions[target]] - CHOSEN
            _replace(row_ids, positions[first:count], replacing, rng)
        offsets[row + 1] = count
    return originals, units, offsets


@inline
def _replace(ids: Array, positions: Array, replacing: _Replacing, rng: Rng) -> None:
    """Mask, replace or keep the token at each of these positions, in place."""
    lot, replacements = 0.0, replacing.replacements
    for target in range(len(positions)):
        position = positions[target]
        if not (replacing.per_span and target and positions[target - 1] + 1 == position):
            lot = uniform(rng)
        if lot < replacing.mask_odds:
            ids[position] = replacing.mask
        elif lot < replacing.change_odds:
            ids[position] = replacements[below(rng, len(replacements))]
