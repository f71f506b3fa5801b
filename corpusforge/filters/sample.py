"""The ranges of --sample. Each document has one place between 0 and 1, for each seed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, UInt64s
from corpusforge.kernels.randomness import derive_key, mix


class SampleRange(NamedTuple):
    """The documents whose places are from `low` up to, but not including, `high`."""

    low: float
    high: float
    seed: int

    def __str__(self) -> str:
        span = f"{self.low}:{self.high}" if self.low else str(self.high)
        return f"--sample {span}" + (f" --seed {self.seed}" if self.seed else "")

    def holds(self, identities: UInt64s) -> Bools:
        key = np.uint64(derive_key(self.seed, "sample"))
        return _in_range(identities, key, self.low, self.high)


def parse_sample(given: float | str | Sequence[float], seed: int) -> SampleRange:
    """Read a share such as 0.1, or a range such as "0.9:1" or (0.9, 1)."""
    try:
        ends = given if isinstance(given, Sequence) and not isinstance(given, str) else None
        *lows, high = map(float, ends or str(given).split(":"))
        [low] = lows or [0.0]
    except (ValueError, TypeError):
        low = high = 0.0
    if not 0 <= low < high <= 1:
        raise CorpusforgeError(
            f"--sample is {given!r}, but must be a share such as 0.1, or a range between 0 and 1 "
            "such as 0.9:1"
        )
    return SampleRange(low, high, seed)


@kernel
def _in_range(identities: UInt64s, key: np.uint64, low: float, high: float) -> Bools:
    found = np.empty(len(identities), np.bool_)
    for index, identity in enumerate(identities):
        found[index] = low <= (mix(mix(identity) ^ key) >> np.uint64(11)) * 2.0**-53 < high
    return found
