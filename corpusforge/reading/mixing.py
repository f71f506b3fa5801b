"""How many items each part gives to a batch. A cursor counts the items that a part has given."""

import math
from collections.abc import Sequence

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Int64s
from corpusforge.reading.plan import Part
from corpusforge.reading.training_progress import Schedule, value_at

# The multiples of these fill [0, 1) evenly, so shares are met far sooner than by random draws.
_GOLDEN, _SILVER = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1


class EpochMixer:
    """Reads every part once in each epoch. A batch comes from the one that is furthest behind."""

    follows_steps = False

    def __init__(self, parts: Sequence[Part], batch_size: int, drop_last: bool) -> None:
        sizes = np.array([part.size for part in parts])
        self._batch_size = batch_size
        # How many items each part gives in an epoch.
        self.spans = np.maximum(sizes // batch_size, 1) * batch_size if drop_last else sizes
        self.epoch_sizes: Int64s = np.minimum(self.spans, sizes)
        self.batches = int((-(-self.spans // batch_size)).sum())

    def counts(self, cursors: Int64s, steps: Int64s) -> Int64s:
        """Return the items of each part in each of these consecutive batches."""
        counts, cursors = np.zeros((len(steps), len(cursors)), np.int64), cursors.copy()
        for batch in counts:
            offers = np.minimum(self._batch_size, self.spans - cursors % self.spans)
            chosen = ((cursors + offers / 2) / self.spans).argmin()
            batch[chosen] = offers[chosen]
            cursors += batch
        return counts


class WeightedMixer:
    """Mixes parts by weight, each repeating at its own pace. A batch has only one kind of them.

    The shares lie end to end on a line, and a batch is a comb of evenly spaced points on it. The
    comb moves from batch to batch, so a share that is narrower than its gaps gets its rows too.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        weights: Sequence[Schedule],
        limits: Sequence[float],
        kinds: Int64s,
        batch_size: int,
        machines: int,
    ) -> None:
        self._weights, self._limits, self._kinds = weights, np.array(limits), kinds
        self._items_per_token = np.array([part.items_per_token for part in parts])
        self._machines, self._run_length = machines, parts[0].run_length
        self._batch_size = batch_size // machines  # each has the same mixture
        self.epoch_sizes: Int64s = np.array([part.size for part in parts])
        self.batches = max(int(self.epoch_sizes.sum()) // batch_size, 1)
        self.follows_steps = any(map(callable, weights))

    def counts(self, cursors: Int64s, steps: Int64s) -> Int64s:
        """Return the items of each part in each of these consecutive batches."""
        if self.follows_steps:  # then there are no limits
            return np.concatenate(
                [self._comb(self.shares(s), np.array([s])) for s in steps.tolist()]
            )
        counts = self._comb(shares := self.shares(int(steps[0])), steps)
        if (counts.sum(axis=0) > (rooms := np.maximum(self._limits - cursors, 0))).any():
            for batch in counts:
                if (batch > rooms).any():
                    batch[:] = self._within(batch, rooms, shares)
                rooms = np.maximum(rooms - batch, 0)
        return counts

    def shares(self, step: int) -> Array:
        """Return numbers that are in proportion to the items of each part at this step."""
        weights = np.array([value_at(weight, step) for weight in self._weights], float)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise CorpusforgeError(
                f"the weights at step {step} are {weights.tolist()}: none may be negative, and one "
                "must be above 0"
            )
        return np.asarray(weights * self._items_per_token)

    def _comb(self, shares: Array, steps: Int64s) -> Int64s:
        turns = steps // self._run_length + 1
        by_kind = np.cumsum(np.bincount(self._kinds, shares))
        kinds = np.searchsorted(by_kind / by_kind[-1], turns * _GOLDEN % 1, "right")
        used, kinds = np.unique(kinds, return_inverse=True)
        bounds = np.cumsum(shares * (self._kinds == used[:, None]), axis=1)
        edges = bounds / bounds[:, -1:] * self._batch_size
        ends = (edges[kinds] + (turns * _SILVER % 1)[:, None]).astype(np.int64)
        return np.asarray(np.diff(np.minimum(ends, self._batch_size), prepend=0) * self._machines)

    def _within(self, counts: Int64s, rooms: Array, shares: Array) -> Array:
        """Return one batch's counts, with the items that a part has no room for given to others.

        The comb can be a few items ahead of a share, and so ahead of a limit that the share meets.
        """
        size, order = self._batch_size, np.argsort(-shares, kind="stable")
        for kind in self._kinds[counts.argmax()], *np.unique(self._kinds):
            room = np.minimum(rooms, size * self._machines) // self._machines
            if (room := room * (self._kinds == kind)).sum() >= size:
                kept = np.minimum(counts // self._machines, room)
                added = np.minimum(np.cumsum((room - kept)[order]), size - kept.sum())
                kept[order] += np.diff(added, prepend=0)
                return np.asarray(kept * self._machines)
        return counts
