"""Text as the word table's numbers, so that other work too is done once for each distinct piece."""

from typing import Any, NamedTuple, Self

import numpy as np

from corpusforge.kernels.arrays import Int32s
from corpusforge.text.buffers import Texts


class Pieces(NamedTuple):
    """Piece p is bytes cuts[p]:cuts[p + 1], which are distinct[numbers[p]]. No cut is in a word."""

    cuts: Int32s
    numbers: Int32s
    distinct: Texts
    notes: dict[Any, Any]  # for anyone's use; they last for as long as the numbers hold

    @classmethod
    def of(cls, texts: Texts) -> Self:
        """Each text as a piece, with a number of its own."""
        numbers = np.arange(len(texts.offsets) - 1, dtype=np.int32)
        return cls(texts.offsets.astype(np.int32), numbers, texts, {})

    @classmethod
    def join(cls, parts: list[Self], texts: Texts) -> Self:
        """From those of each stretch of these texts."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.of(texts)
        cuts = np.concatenate([parts[0].cuts[:1], *(part.cuts[1:] for part in parts)])
        if parts[0].notes is not parts[-1].notes:  # the table has started afresh
            return cls.of(Texts(texts.data, cuts.astype(np.int64)))
        return parts[-1]._replace(cuts=cuts, numbers=np.concatenate([p.numbers for p in parts]))
