"""Text as the numbers of its pre-tokens, so that work is done once for each distinct one."""

from typing import Any, NamedTuple, Self

import numpy as np

from corpusforge.kernels.arrays import Int32s, offsets_of
from corpusforge.text.buffers import Texts


class PreTokens(NamedTuple):
    """Holds text cut into pre-tokens, each numbered among the distinct ones. No cut is in a word.

    Pre-token p is the bytes cuts[p]:cuts[p + 1], which equal the text numbers[p] of `distinct`.
    """

    cuts: Int32s
    numbers: Int32s
    distinct: Texts
    notes: dict[Any, Any]  # for anyone's use; they last for as long as the numbers hold

    @classmethod
    def of(cls, texts: Texts) -> Self:
        """Make each whole text a pre-token, with a number of its own."""
        numbers = np.arange(len(texts.offsets) - 1, dtype=np.int32)
        return cls(texts.offsets.astype(np.int32), numbers, texts, {})

    @classmethod
    def join(cls, parts: list[Self], texts: Texts) -> Self:
        """Join the pre-tokens of the consecutive chunks of these texts."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.of(texts)
        cuts = np.concatenate([parts[0].cuts[:1], *(part.cuts[1:] for part in parts)])
        numbers = np.concatenate([part.numbers for part in parts])
        if parts[0].notes is parts[-1].notes:
            return parts[-1]._replace(cuts=cuts, numbers=numbers)
        # The table has started afresh, so the numbers of each filling follow those of the last.
        fillings = {id(part.notes): part.distinct for part in parts}
        lengths = [np.diff(filling.offsets) for filling in fillings.values()]
        firsts = dict(zip(fillings, offsets_of(list(map(len, lengths))).tolist(), strict=False))
        edges = offsets_of([len(part.numbers) for part in parts])
        for part, own in zip(parts, np.split(numbers, edges[1:-1]), strict=True):
            own += firsts[id(part.notes)]
        chunks = [data[: offsets[-1]] for data, offsets in fillings.values()]
        return cls(cuts, numbers, Texts.join(chunks, np.concatenate(lengths)), {})

    def parted_as(self, texts: Texts) -> tuple[Int32s, Int32s, Texts]:
        """Cut again wherever one of these `texts` starts, unless it follows white space.

        Return the cuts, the numbers, and the new pre-tokens, which are numbered after `distinct`.
        """
        cuts, numbers, starts = self.cuts, self.numbers, texts.offsets[1:-1].astype(np.int32)
        starts = starts[~np.isin(texts.data[starts - 1], list(b"\n "))]
        starts = starts[cuts[cuts.searchsorted(starts)] != starts]
        if not len(starts):
            return cuts, numbers, Texts.from_strings([])
        places = cuts.searchsorted(starts)
        cuts, numbers = np.insert(cuts, places, starts), np.insert(numbers, places, 0)
        places = cuts.searchsorted(starts)
        new = np.union1d(places - 1, places)
        numbers[new] = len(self.distinct.offsets) - 1 + np.arange(len(new))
        return cuts, numbers, texts.spans(cuts[new], cuts[new + 1])
