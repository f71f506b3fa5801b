"""Texts as one UTF-8 buffer, and tokens as spans of it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Ids, Int32s, Int64s, UInt64s, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.kernels.randomness import mix
from corpusforge.simd import SCAN_BYTES, load_unaligned

PADDING = 2 * SCAN_BYTES  # spare bytes after the text, so that kernels can read ahead in it
_ABREAST = 8
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


class Texts(NamedTuple):
    """Holds many texts in one buffer of UTF-8. Text i is data[offsets[i]:offsets[i + 1]].

    Offsets start at 0, and `data` has PADDING spare bytes.
    """

    data: Bytes
    offsets: Int64s

    @classmethod
    def join(cls, chunks: Iterable[Bytes], lengths: Array | list[int]) -> Self:
        return cls(np.concatenate([*chunks, np.zeros(PADDING, np.uint8)]), offsets_of(lengths))

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> Self:
        encoded = [string.encode() for string in strings]
        return cls.join([np.frombuffer(b"".join(encoded), np.uint8)], list(map(len, encoded)))

    @classmethod
    def from_arrow(cls, arrays: Iterable[pa.LargeStringArray]) -> Self:
        chunks, lengths = [], []
        for array in arrays:
            _, offset_buffer, data = array.buffers()
            offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, 8 * array.offset)
            chunks.append(np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]])
            lengths.append(np.diff(offsets))
        return cls.join(chunks, np.concatenate(lengths))

    def take(self, indices: Array) -> Self:
        return self.spans(self.offsets[indices], self.offsets[indices + 1])

    def spans(self, starts: Array, stops: Array) -> Self:
        """Return a text for each of these ranges of bytes."""
        lengths = (stops - starts).astype(np.int64)
        return self.join([gather(self.data, starts.astype(np.int64), lengths)], lengths)

    def between(self, first: int, last: int) -> Self:
        """Return the texts first:last, without a copy."""
        offsets = self.offsets[first : last + 1]
        return type(self)(self.data[offsets[0] : offsets[-1] + PADDING], offsets - offsets[0])

    def groups(self, size: int) -> Iterator[tuple[int, int]]:
        """Return ranges of the texts, each of about `size` bytes, or more if its last is long."""
        firsts = np.searchsorted(self.offsets, np.arange(0, self.offsets[-1], size))
        return pairwise(np.unique([0, *firsts, len(self.offsets) - 1]).tolist())

    def strings(self, first: int = 0, last: int | None = None) -> list[str]:
        offsets = self.offsets[first : None if last is None else last + 1].tolist()
        data = self.data.data
        return [str(data[start:stop], "utf-8") for start, stop in pairwise(offsets)]


class Tokens(NamedTuple):
    """Token t stands for bytes starts[t]:stops[t] of a `Texts`, all inside its own text.

    Starts never decrease. Tokens that share a character overlap.
    """

    ids: Ids
    starts: Int32s
    stops: Int32s

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        if not parts:
            return cls(np.empty(0, np.uint32), np.empty(0, np.int32), np.empty(0, np.int32))
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def offsets_in(self, texts: Texts) -> Int64s:
        """Return where each text's tokens start: text i has the tokens result[i]:result[i + 1]."""
        return _count_before(self.starts, texts.offsets)


@kernel
def _count_before(starts: Int32s, positions: Int64s) -> Int64s:
    """Return how many `starts` lie before each of the ascending `positions`, in one pass."""
    counts, count, index = np.empty(len(positions), np.int64), np.uint64(0), np.uint64(0)
    while index < len(positions):
        is_before = count < len(starts) and starts[count] < positions[index]
        counts[index] = count
        count, index = count + np.uint64(is_before), index + np.uint64(not is_before)
    return counts


@inline
def eight_bytes(data: Bytes, start: int, stop: int) -> np.uint64:
    """Return the first eight bytes of non-empty data[start:stop], little-endian, zero-filled."""
    loaded: np.uint64 = load_unaligned(data, start)
    return loaded & _LOW_BYTES[min(np.uint64(stop - start), np.uint64(8))]  # type: ignore[no-any-return]


def hash_texts(texts: Texts) -> UInt64s:
    """Return a 64-bit hash of each text.

    It decides the validation split, so it must never change.
    """
    return _hash_abreast(texts, np.argsort(np.diff(texts.offsets)))


@kernel
def _hash_abreast(texts: Texts, order: Int64s) -> UInt64s:
    """Hash each text, eight bytes at a step. `order` sorts the texts by length.

    The hash of "abcdefghi" is mix(mix(mix(9) ^ "abcdefgh") ^ "i"), with the bytes read as
    little-endian numbers. Each step waits for the last, so eight texts take their steps in turn.
    """
    data, offsets = texts
    hashes = np.empty(len(order), np.uint64)
    starts, states = np.empty(_ABREAST, np.int64), np.empty(_ABREAST, np.uint64)
    for first in range(0, len(order), _ABREAST):
        some, done = order[first : first + _ABREAST], 0
        for lane, text in enumerate(some):
            starts[lane] = offsets[text]
            states[lane] = mix(np.uint64(offsets[text + 1] - offsets[text]))
        for shortest, text in enumerate(some):
            while starts[shortest] + done + 8 <= offsets[text + 1]:
                at = np.uint64(shortest)
                while at < len(some):  # a `for` would be vectorised, with slow gathers
                    states[at] = mix(states[at] ^ load_unaligned(data, starts[at] + done))
                    at += np.uint64(1)
                done += 8
            hashes[text], rest = states[shortest], starts[shortest] + done
            if rest < offsets[text + 1]:
                hashes[text] = mix(hashes[text] ^ eight_bytes(data, rest, offsets[text + 1]))
    return hashes
