"""How far a healthy sample may stray. Each bound holds for a sample of any size."""

from math import inf, log, sqrt

import numpy as np

from corpusforge.kernels.arrays import Array

_SURPRISE = log(1e6)  # one side of a bound is passed by chance at most once in a million


def could_be(count: float, total: int, share: float) -> bool:
    """Return whether `total` draws with these odds could give `count`, by Chernoff's bound."""
    surprise = 0.0
    for seen, expected in (count, total * share), (total - count, total * (1 - share)):
        if seen > 0:
            surprise += seen * log(seen / expected) if expected > 0 else inf
    return surprise <= _SURPRISE


def could_be_alike(ours: Array, theirs: Array) -> bool:
    """Return whether each pair of values could be two draws of one thing, by the sign test."""
    return could_be(int((ours > theirs).sum()), int((ours != theirs).sum()), 0.5)


def most_to_expect(mean: float) -> float:
    """Return the highest likely count of rare events with this mean, by Bernstein's bound."""
    return mean + 2 * _SURPRISE / 3 + sqrt(2 * _SURPRISE * mean)


def accuracy_margin(class_sizes: Array) -> float:
    """Return how far above chance blind guessing could score, by Hoeffding's bound.

    Two rows count as one, since pairs are made in couples that share a label and a length.
    """
    return sqrt(_SURPRISE * float(np.sum(1 / class_sizes))) / len(class_sizes)
