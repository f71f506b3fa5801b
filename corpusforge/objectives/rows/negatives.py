"""Which rows are negative examples, and the text of another document for them."""

import numpy as np

from corpusforge.kernels.arrays import Int64s, UInt64s
from corpusforge.kernels.randomness import Rng, uniforms


def deal_negatives(rng: Rng, keys: Int64s, rate: float) -> Int64s:
    """Label `rate` of the items 1, evenly along their keys, so that keys cannot predict it."""
    steps = np.floor(np.arange(len(keys) + 1) * rate + uniforms(rng, 1))
    labels = np.empty(len(keys), np.int64)
    labels[np.argsort(keys, kind="stable")] = np.diff(steps)
    return labels


def draw_negatives(owners: UInt64s, items: Int64s, rng: Rng) -> Int64s:
    """Draw, for each of `items`, any item with another owner. It is -1 if there is none."""
    order = np.argsort(owners, kind="stable")
    own_first = np.searchsorted(owners[order], owners[items], "left")
    own_count = np.searchsorted(owners[order], owners[items], "right") - own_first
    drawn = (uniforms(rng, len(items)) * (len(owners) - own_count)).astype(np.int64)
    drawn += own_count * (drawn >= own_first)
    return np.append(order, -1)[drawn]
