"""Random numbers as a pure function of a key, so that workers and order cannot matter.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Its state is a one-element array.
"""

import numpy as np
import xxhash

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Int64s, UInt64s

Rng = UInt64s
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: a step, or a hash's factor


def derive_key(*parts: int | str) -> int:
    """Return a key for one purpose, such as (seed, "rows", window). It has 53 bits, to fit JSON."""
    return xxhash.xxh3_64_intdigest("/".join(map(str, parts)).encode()) >> 11


def generator(*parts: int | str) -> Rng:
    """Return the state of a new generator, whose numbers follow from these parts alone."""
    return np.array([derive_key(*parts)], np.uint64)


@inline
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits, one to one, so that each bit of the result depends on all of them."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def reseed(rng: Rng, key: int, row: int, epoch: int) -> None:
    """Start the generator afresh, with the numbers of this row and epoch."""
    rng[0] = mix(mix(mix(np.uint64(key)) + np.uint64(row)) + np.uint64(epoch))


@inline
def uniform(rng: Rng) -> float:
    """Draw a number from [0, 1)."""
    rng[0] += GOLDEN
    return float(np.int64(mix(rng[0]) >> np.uint64(11))) * 2.0**-53


@inline
def below(rng: Rng, limit: int) -> int:
    """Draw an integer from [0, limit), for a limit below 2**32."""
    rng[0] += GOLDEN
    return int(np.int64((mix(rng[0]) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32)))


@kernel
def uniforms(rng: Rng, count: int) -> np.typing.NDArray[np.float64]:
    """Draw `count` numbers from [0, 1)."""
    numbers = np.empty(count, np.float64)
    for index in range(count):
        numbers[index] = uniform(rng)
    return numbers


@kernel
def permutation(rng: Rng, count: int) -> Int64s:
    """Return the numbers below `count`, in random order."""
    order = np.empty(count, np.int64)
    for index in range(count):
        other = below(rng, index + 1)
        order[index] = order[other]
        order[other] = index
    return order
