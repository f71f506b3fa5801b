"""What every splitter takes and gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corpusforge.arrays import Int32s, Int64s, offsets_of
from corpusforge.jit import kernel
from corpusforge.text.buffers import Texts, Tokens

DECLINED = MISSING = -1
LONGEST_WORD = 256  # in bytes; the splitters' time is quadratic in it


class Split(NamedTuple):
    tokens: Tokens
    counts: Int32s  # of each word's tokens, or DECLINED

    def offsets(self) -> Int64s:
        return offsets_of(np.maximum(self.counts, 0))


Splitter = Callable[[Texts], Split]


@kernel
def empty_tokens(size: int) -> Tokens:
    return Tokens(np.empty(size, np.uint32), np.empty(size, np.int32), np.empty(size, np.int32))


@kernel
def first_tokens(tokens: Tokens, count: int) -> Tokens:
    return Tokens(tokens.ids[:count], tokens.starts[:count], tokens.stops[:count])
