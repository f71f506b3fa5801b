"""What objectives know of a vocabulary."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from corpusforge.kernels.arrays import Array, Bools, Ids, Int64s

_REPLACEMENT_SLOTS = 1 << 20  # how finely frequencies are followed


class Selectable(NamedTuple):
    """Says which ids may be targets."""

    by_id: Bools
    low: int  # all ids from low to high are selectable, which spares most tokens the look-up
    high: int

    @classmethod
    def of(cls, by_id: Bools) -> Self:
        barred = np.flatnonzero(~np.pad(by_id, 1)) - 1
        widest = np.diff(barred).argmax()
        return cls(by_id, int(barred[widest]) + 1, int(barred[widest + 1]) - 1)


class TokenTable:
    """Holds a vocabulary's special ids, the ids that may be targets, and the random replacements.

    `weights` says how often each id is drawn as a random token, and `target_weights`, if the
    recipe has `select.weights`, how often as a target.
    """

    def __init__(
        self,
        roles: Mapping[str, int],
        selectable: Bools,
        weights: Int64s,
        target_weights: Array | None = None,
    ) -> None:
        self.target_weights = target_weights
        self.roles, self.selectable, self.weights = roles, Selectable.of(selectable), weights
        slots = min(int(weights.sum()), _REPLACEMENT_SLOTS)
        shares = np.rint(np.cumsum(weights) * (slots / max(weights.sum(), 1))).astype(np.int64)
        # Each id as often as its weight says, so that one uniform draw picks a replacement.
        ids = np.arange(len(weights), dtype=np.uint32)
        self.replacements: Ids = np.repeat(ids, np.diff(shares, prepend=0))
