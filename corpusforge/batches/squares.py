"""Masks of (B, T, T), kept as a few numbers for each token until something needs their values.

Each rule uses only operators that numpy and torch share, so it runs on any device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Int32s, Int64s

CONTEXT = -1  # XLNet's rank for the tokens that all may see


@dataclass(frozen=True)
class Square:
    """A float32 array that has `value` where `rule(*inputs)` is true, and 0 elsewhere."""

    rule: Callable[..., Any]
    inputs: tuple[Array, ...]
    value: float

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(own.shape for own in self.inputs))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.where(self.rule(*self.inputs), np.float32(self.value), np.float32(0))


def block_mask(positions: Int64s, first: int, reach: int, is_causal: bool) -> Square:
    """Return an attention mask (B, 1, T, T) that is 0 where token i may see j, and else -inf.

    A sequence starts wherever the position is `first`. Booleans would be smaller, but eager
    attention adds the mask to its scores, whatever its type.
    """
    lows, highs = _visible(positions, first, reach, is_causal)[:, :, None, :, None]
    return Square(
        _is_outside, (np.arange(positions.shape[1], dtype=np.int32), lows, highs), -np.inf
    )


@kernel
def _visible(positions: Int64s, first: int, reach: int, is_causal: bool) -> Int32s:
    """Return where the places that each token may see start, and where they stop."""
    lines, width = positions.shape
    bounds = np.empty((2, lines, width), np.int32)
    for line in range(lines):
        stop = width
        for viewer in range(width - 1, -1, -1):
            bounds[0, line, viewer] = viewer - min(positions[line, viewer] - first, reach)
            bounds[1, line, viewer] = viewer + 1 if is_causal else min(stop, viewer + reach + 1)
            if positions[line, viewer] == first:
                stop = viewer
    return bounds


def permutation_masks(
    ranks: Int64s, targets: Int64s, lengths: Int64s, reuse: int
) -> dict[str, Square]:
    """Return XLNet's `perm_mask` and `target_mapping` for these ranks and target positions.

    `perm_mask[b, i, j]` is 1 where token i of row b cannot see token j. The first `reuse` tokens
    see none of the later ones. The order 3, 2, 4, 1 has ranks [3 1 0 2], and gives the rows 1000,
    1101, 1111, 1001. `target_mapping[b, p]` is one-hot at the position of target p, or all zero.
    """
    seen, viewers, selves = _turns(ranks, targets, lengths, reuse)
    places = np.arange(ranks.shape[1], dtype=np.int32)
    inputs = seen[:, None], viewers[..., None], places, selves[..., None]
    return {
        "perm_mask": Square(_is_later, inputs, 1.0),
        "target_mapping": Square(_is_at, (places, targets[..., None]), 1.0),
    }


@kernel
def _turns(ranks: Int64s, targets: Int64s, lengths: Int64s, reuse: int) -> Int32s:
    """Return each token's turn, the first turn that it cannot see, and its place if it sees itself.

    The turns of the second half come after all of the first's, and those of padding last.
    """
    rows, width = ranks.shape
    turns = np.empty((3, rows, width), np.int32)
    for row in range(rows):
        for place in range(width):
            half, is_there = (width + 1) * (place >= reuse), place < lengths[row]
            turns[0, row, place] = half + ranks[row, place] if is_there else 2 * width + 2
            turns[1, row, place] = half + max(ranks[row, place], 0)
            turns[2, row, place] = place if is_there else -1
        for place in targets[row]:
            if place >= 0:
                turns[2, row, place] = -1
    return turns


def _is_outside(places: Any, lows: Any, highs: Any) -> Any:
    outside = places < lows
    outside |= places >= highs
    return outside


def _is_later(seen: Any, viewers: Any, places: Any, selves: Any) -> Any:
    return (seen >= viewers) & (places != selves)


def _is_at(places: Any, targets: Any) -> Any:
    return places == targets
