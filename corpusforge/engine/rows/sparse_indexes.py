"""What is remembered of each part, so that a block costs the same to find in any size of corpus."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.kernels.arrays import Bools, Bytes, Int64s, offsets_of
from corpusforge.store.ranges import PartIndex, PartLayout

_GROUP = 512  # documents; a multiple of 8
_KEPT_BYTES = 64 << 20  # enough for any corpus that is not regrouped, up to a terabyte
_OBJECT_BYTES = 1500  # what an index takes of memory beside its arrays


class SparseIndex(NamedTuple):
    """Where a part's documents lie in a split, in about a bit for each of them."""

    layout: PartLayout
    in_split: Bytes  # packed bits
    positions: Int64s  # of each group of documents, and then of the part's end

    @classmethod
    def of(cls, part: PartIndex, in_split: Bools, position: int) -> Self:
        positions = position + offsets_of(np.diff(part.offsets) * in_split)
        by_group = np.append(positions[:-1:_GROUP], positions[-1])
        return cls(part.layout, np.packbits(in_split), by_group)

    def documents_in(self, blocks: Int64s, block: int) -> tuple[int, int, Bools]:
        """Find the groups of documents that cover these blocks, of which one must be in the part.

        Returns their first document, its position, and which documents are in the split.
        """
        positions = self.positions
        low, high = blocks.searchsorted((positions[0] // block, -(-positions[-1] // block)))
        bounds = blocks[low] * block + 1, (blocks[high - 1] + 1) * block
        # The first groups to end after the blocks' start, and at or after their end.
        first, final = positions[1:-1].searchsorted(bounds).tolist()
        count = min((final + 1) * _GROUP, self.layout.hashes.length) - first * _GROUP
        in_split = np.unpackbits(self.in_split[first * _GROUP // 8 :], count=count)
        return first * _GROUP, int(positions[first]), in_split.view(np.bool_)


class SparseIndexes(dict[int, SparseIndex]):
    """A cache of indexes by part, which takes no more once it is full."""

    _size = 0

    def offer(self, number: int, index: SparseIndex) -> None:
        size = _size_of(1, index.layout.hashes.length)
        if self._size + size <= _KEPT_BYTES:
            self[number], self._size = index, self._size + size


def index_memory(parts: int, documents: int) -> int:
    """Return the most bytes that `SparseIndexes` take."""
    return min(_size_of(parts, documents), _KEPT_BYTES)


def _size_of(parts: int, documents: int) -> int:
    return _OBJECT_BYTES * parts + documents // 8 + 8 * documents // _GROUP
