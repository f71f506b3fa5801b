"""An even sample of an input of unknown size, in one pass and bounded memory."""

from collections.abc import Iterable

import numpy as np

from corpusforge.kernels.arrays import Array
from corpusforge.kernels.randomness import generator, uniforms
from corpusforge.text.buffers import Texts
from corpusforge.units.passages import cut_passages


class Sample:
    """Keeps the passages of the lowest ranks that reach `size` bytes, in whatever order they come.

    Passages of one rank count as one. Later passages only ever lower the `bar`.
    """

    def __init__(self, size: int, bar: float = np.inf) -> None:
        self.size, self.bar = size, bar
        self._kept: dict[float, bytes] = {}
        self._unsorted_bytes = 0

    def add(self, ranks: Array, passages: Texts) -> None:
        data, offsets = passages
        for index in np.flatnonzero(ranks < self.bar).tolist():
            rank = float(ranks[index])
            if rank < self.bar and rank not in self._kept:
                self._kept[rank] = data[offsets[index] : offsets[index + 1]].tobytes()
                self._unsorted_bytes += len(self._kept[rank])
                if self._unsorted_bytes >= self.size:
                    self._keep_lowest()

    def ranked(self) -> tuple[Array, Texts]:
        """Return the ranks in ascending order, and their passages."""
        self._keep_lowest()
        passages = Texts.from_strings(map(bytes.decode, self._kept.values()))
        return np.array(list(self._kept)), passages

    def _keep_lowest(self) -> None:
        kept = sorted(self._kept.items())
        last = np.searchsorted(np.cumsum([len(passage) for _, passage in kept]), self.size)
        if last < len(kept):
            self.bar = kept[last][0]
        self._kept, self._unsorted_bytes = dict(kept[: last + 1]), 0


def sample_passages(batches: Iterable[Texts], sample_bytes: int) -> Texts:
    """Draw passages at random until they reach `sample_bytes`. The batching changes nothing."""
    rng, sample = generator("terms"), Sample(sample_bytes)
    for batch in batches:
        passages = cut_passages(batch)
        sample.add(uniforms(rng, len(passages.offsets) - 1), passages)
    return sample.ranked()[1]
