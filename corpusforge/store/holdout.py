"""Which side of the validation split a document is on."""

from typing import Annotated, Literal, Protocol

import numpy as np
from pydantic import Field

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, UInt64s
from corpusforge.kernels.randomness import GOLDEN, mix
from corpusforge.store.files import Record

HexHash = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Hashed(Protocol):
    """The lengths and hashes of a part's documents."""

    @property
    def offsets(self) -> Array: ...

    @property
    def hashes(self) -> UInt64s: ...  # of their text

    @property
    def id_hashes(self) -> UInt64s: ...  # empty in the parts of release 0.1.0


class Holdout(Record):
    """The rule that splits a corpus, and every folder that is built from it."""

    share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    by: Literal["ids", "text"] = "ids"  # what is hashed; release 0.1.0 went by the text
    common: list[HexHash] = Field(default_factory=list)  # not held out: their copies would swell it
    has_exceptions: bool = False  # which the parts' verdicts list

    @property
    def holds_any(self) -> bool:
        return bool(self.share) or self.has_exceptions

    def hashes_of(self, part: Hashed) -> UInt64s:
        return part.id_hashes if self.by == "ids" else part.hashes

    def holds(self, part: Hashed) -> Bools:
        """Return, for each document, whether the rule keeps it out of training."""
        if not self.share:
            return np.zeros(len(part.hashes), np.bool_)
        hashes = self.hashes_of(part)
        held_out = hashes < np.uint64(int(self.share * 2**64))
        for common in self.common:
            held_out &= hashes != np.uint64(int(common, 16))
        return held_out


@kernel
def hash_ids(ids: Array, offsets: Array) -> UInt64s:
    """Return a 64-bit hash of each document. It decides the split, so it must never change."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for document in range(len(hashes)):
        own = ids[offsets[document] : offsets[document + 1]]
        state, whole = mix(np.uint64(len(own))), len(own) // 4
        for step in range(whole):  # four at a time, since each step waits for the one before
            first = np.uint64(own[4 * step]) | np.uint64(own[4 * step + 1]) << np.uint64(32)
            second = np.uint64(own[4 * step + 2]) | np.uint64(own[4 * step + 3]) << np.uint64(32)
            state = (state ^ first ^ second * GOLDEN) * GOLDEN
            state ^= state >> np.uint64(32)
        for token in own[4 * whole :]:
            state = mix(state ^ np.uint64(token))
        hashes[document] = mix(state)
    return hashes
