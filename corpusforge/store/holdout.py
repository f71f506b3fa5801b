"""Which side of the validation split a document is on."""

from typing import Annotated, Literal, Protocol

import numpy as np
from pydantic import Field

from corpusforge.kernels.arrays import Array, Bools, UInt64s
from corpusforge.store.files import Record

Split = Literal["train", "validation"]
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
