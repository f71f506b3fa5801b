"""One part of a plan as an endless stream of rows, shuffled anew in each epoch."""

from typing import Any, NamedTuple

import numpy as np

from corpusforge.kernels.arrays import Int64s
from corpusforge.kernels.randomness import derive_key
from corpusforge.reading.order import Order
from corpusforge.reading.plan import Part


class StreamPlace(NamedTuple):
    """A place in a part's stream, with all that decides the order of that stream."""

    seed: int | None  # None: unshuffled
    machines: int
    cursor: int = 0
    drops_to: int = 1  # the cursor counts epochs that were cut to a multiple of this


class RowStream:
    """Gives a part's items by their place in the stream. A run reads on from `origin`."""

    def __init__(self, part: Part, start: StreamPlace) -> None:
        key = None if start.seed is None else derive_key(start.seed, part.fingerprint)
        self._order = Order(part.shard_sizes, key, start.machines)
        self._part, self._machines, self._coming = part, start.machines, list[int]()
        epoch_size = part.size - part.size % start.drops_to or part.size
        self.origin = recount(start.cursor, epoch_size, part.size)

    def take(self, start: int, count: int, epoch_size: int) -> tuple[Int64s, Int64s]:
        """Return the first row and the epoch of `count` items, in epochs of `epoch_size` items."""
        epochs, places = np.divmod(np.arange(start, start + count), epoch_size)
        return self._order.items(places, epochs) * self._part.run_length, epochs

    def fetch_ahead(self, cursor: int, epoch_size: int, machines: range) -> None:
        """Begin to download the shards that these machines need next, after `cursor` items."""
        lasts = [divmod(max(cursor - self._machines, 0) + own, epoch_size) for own in machines]
        coming = [shard for epoch, place in lasts for shard in self._order.next_group(place, epoch)]
        if coming != self._coming:
            self._coming, data = coming, self._part.data
            data.files.fetch_ahead([data.shards[shard] for shard in coming])


def recount(cursors: Any, old_sizes: Any, new_sizes: Any) -> Any:
    """Return cursors at the same places of the same epochs, once those have other sizes."""
    epochs, places = divmod(cursors, old_sizes)
    return epochs * new_sizes + places
