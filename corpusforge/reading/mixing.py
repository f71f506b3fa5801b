"""How many items each stream gives to a batch. A cursor counts the items that it has given."""

import math
from collections.abc import Sequence

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Int64s
from corpusforge.reading.streams import RowStream
from corpusforge.reading.training_progress import value_at

# The multiples of these fill [0, 1) evenly, so shares are met far sooner than by random draws.
_GOLDEN, _SILVER = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1


class EpochMixer:
    """Reads every stream once in each epoch. A batch comes from the one that is furthest behind."""

    def __init__(self, streams: Sequence[RowStream], batch_size: int, drop_last: bool) -> None:
        sizes = np.array([stream.size for stream in streams])
        self._batch_size = batch_size
        # How many items each stream gives in an epoch.
        self.spans = np.maximum(sizes // batch_size, 1) * batch_size if drop_last else sizes
        self.epoch_sizes: Int64s = np.minimum(self.spans, sizes)
        self.batches = int((-(-self.spans // batch_size)).sum())

    def counts(self, cursors: Int64s, step: int) -> Int64s:
        offers: Int64s = np.minimum(self._batch_size, self.spans - cursors % self.spans)
        if len(offers) == 1:
            return offers
        chosen = np.argmin((cursors + offers / 2) / self.spans)
        return np.where(np.arange(len(offers)) == chosen, offers, 0)


class WeightedMixer:
    """Mixes streams by weight, each repeating at its own pace.

    A batch has only one kind of them.
    """

    def __init__(self, streams: Sequence[RowStream], kinds: Int64s, batch_size: int) -> None:
        self._streams, self._kinds, self._machines = streams, kinds, streams[0].machines
        self._batch_size = batch_size // self._machines  # each has the same mixture
        self.epoch_sizes: Int64s = np.array([stream.size for stream in streams])
        self.batches = max(int(self.epoch_sizes.sum()) // batch_size, 1)
        self._item_shares(0)

    def counts(self, cursors: Int64s, step: int) -> Int64s:
        shares, turn = self._item_shares(step), step // self._streams[0].run_length + 1
        by_kind = np.cumsum(np.bincount(self._kinds, shares))
        kind = np.searchsorted(by_kind / by_kind[-1], turn * _GOLDEN % 1, "right")
        bounds = np.cumsum(shares * (self._kinds == kind))
        ends = np.floor(bounds / bounds[-1] * self._batch_size + turn * _SILVER % 1)
        counts = np.diff(np.minimum(ends, self._batch_size), prepend=0)
        return np.asarray(counts * self._machines, np.int64)

    def _item_shares(self, step: int) -> np.typing.NDArray[np.float64]:
        weights = [value_at(stream.weight, step) for stream in self._streams]
        if not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
            raise CorpusforgeError(
                f"the weights at step {step} are {weights}: none may be negative, and one must "
                "be above 0"
            )
        return np.array(
            [w * s.items_per_token for w, s in zip(weights, self._streams, strict=True)]
        )
