"""Masks of (B, T, T), kept as a few numbers for each token until something needs their values.

Each rule uses only operators that numpy and torch share, so it runs on any device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpusforge.kernels.arrays import Array, Int64s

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
    places = np.arange(width := positions.shape[1])
    lows = places - np.minimum(positions - first, reach)
    # Each token's sequence stops at the first start to its right.
    stops = np.full(positions.shape, width)
    stops[:, :-1] = np.where(positions[:, 1:] == first, places[1:], width)
    stops = np.minimum.accumulate(stops[:, ::-1], axis=1)[:, ::-1]
    highs = np.minimum(stops, places + (1 if is_causal else reach + 1))
    bounds = (own[:, None, :, None].astype(np.int32) for own in (lows, highs))
    return Square(_is_outside, (places.astype(np.int32), *bounds), -np.inf)


def permutation_masks(
    ranks: Int64s, targets: Int64s, lengths: Int64s, reuse: int
) -> dict[str, Square]:
    """Return XLNet's `perm_mask` and `target_mapping` for these ranks and target positions.

    `perm_mask[b, i, j]` is 1 where token i of row b cannot see token j. The first `reuse` tokens
    see none of the later ones. The order 3, 2, 4, 1 has ranks [3 1 0 2], and gives the rows 1000,
    1101, 1111, 1001. `target_mapping[b, p]` is one-hot at the position of target p, or all zero.
    """
    places = np.arange(width := ranks.shape[1])
    is_there, is_late = places < lengths[:, None], places >= reuse
    # A viewer sees the tokens whose turn is before its own. The late half's turns come last.
    turns = ranks + (width + 1) * is_late
    seen = np.where(is_there, turns, 2 * width + 2)
    viewers = np.maximum(turns, (width + 1) * is_late)
    selves = np.where(is_there, places, -1)
    rows, columns = np.nonzero(targets >= 0)
    selves[rows, targets[rows, columns]] = -1
    inputs = seen[:, None], viewers[..., None], places, selves[..., None]
    return {
        "perm_mask": Square(_is_later, tuple(own.astype(np.int32) for own in inputs), 1.0),
        "target_mapping": Square(_is_at, (places, targets[..., None]), 1.0),
    }


def _is_outside(places: Any, lows: Any, highs: Any) -> Any:
    outside = places < lows
    outside |= places >= highs
    return outside


def _is_later(seen: Any, viewers: Any, places: Any, selves: Any) -> Any:
    return (seen >= viewers) & (places != selves)


def _is_at(places: Any, targets: Any) -> Any:
    return places == targets
