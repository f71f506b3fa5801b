"""Cuts passages into chunks of whole sentences, and finds places to split a chunk."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Int64s
from corpusforge.kernels.bits import bits_equal, count_equal, list_equal
from corpusforge.kernels.randomness import Rng, below, uniform
from corpusforge.marks import IN_ENTITY, IN_PHRASE, SENTENCE, WORD
from corpusforge.simd import SCAN_BYTES, count_ones, leading_zeros, trailing_zeros

TOKEN = 0  # as a level of cutting, beside WORD and SENTENCE: anywhere


class Chunks(NamedTuple):
    starts: Int64s
    stops: Int64s

    def take(self, indices: Array) -> Self:
        return type(self)(self.starts[indices], self.stops[indices])


@inline
def _telling(level: int) -> int:
    """Return the bits of a mark that must equal `level` where a cut of that level is allowed."""
    return 0 if level == TOKEN else level | IN_PHRASE | IN_ENTITY


@inline
def can_cut(marks: Bytes, position: int, level: int) -> bool:
    """Return whether a sentence or word (by `level`) starts here, outside any phrase or entity."""
    return bool(marks[np.uint64(position)] & _telling(level) == level)


@inline
def _cuts_in(marks: Bytes, first: int, stop: int, level: int) -> np.uint64:
    """Return a bit for each of up to 64 positions from `first`, set where `can_cut` holds."""
    return bits_equal(marks, first, stop, _telling(level), level)


@inline
def last_cut(marks: Bytes, start: int, limit: int, level: int) -> int:
    """Return the last cut of this level in (start, limit], or `start` if there is none."""
    while limit > start:
        first = max(start + 1, limit + 1 - SCAN_BYTES)
        bits = _cuts_in(marks, first, limit + 1, level)
        if bits:
            return int(first + SCAN_BYTES - 1 - leading_zeros(bits))
        limit = first - 1
    return limit


@inline
def next_cut(marks: Bytes, start: int, stop: int, level: int) -> int:
    """Return the first cut of this level in (start, stop), or `stop` if there is none."""
    for first in range(start + 1, stop, SCAN_BYTES):
        bits = _cuts_in(marks, first, stop, level)
        if bits:
            return int(first + trailing_zeros(bits))
    return stop


@inline
def cut_inside_sentence(marks: Bytes, start: int, limit: int) -> int:
    """Return the last start of a word in (start, limit], or `limit` if there is none."""
    cut = last_cut(marks, start, limit, WORD)
    return cut if cut > start else limit


@kernel
def cut_chunks(
    marks: Bytes, offsets: Int64s, rooms: Int64s, short_rate: float, for_pairs: bool, rng: Rng
) -> Chunks:
    """Cut passage p into chunks of at most rooms[p] tokens. Longer sentences are continued.

    A `short_rate` of the chunks aim at a random length. `for_pairs` avoids lone sentences.
    """
    starts, stops = np.empty(len(marks), np.int64), np.empty(len(marks), np.int64)
    count = 0
    for passage, room in enumerate(rooms):
        start, stop = offsets[passage], offsets[passage + 1]
        while start < stop:
            aim = min(2 + below(rng, room - 1), room) if uniform(rng) < short_rate else room
            end = _chunk_end(marks, start, stop, aim, room, for_pairs)
            starts[count], stops[count] = start, end
            count += 1
            start = end
    return Chunks(starts[:count], stops[:count])


@inline
def _chunk_end(marks: Bytes, start: int, stop: int, aim: int, room: int, for_pairs: bool) -> int:
    """Return where a chunk from `start` ends: at a sentence if it can, near `aim`, within `room`.

    With four sentences of two tokens, and an aim and room of 7, it ends at 6. With `for_pairs` it
    ends at 4, so that the next chunk has two sentences as well.
    """
    if stop - start <= aim:
        return stop
    limit = start + room
    horizon = min(stop, limit + 1)
    first = next_cut(marks, start, horizon, SENTENCE)
    if first > limit:
        # A last token on its own could not be split into a pair.
        return cut_inside_sentence(marks, start, min(limit, stop - 2) if for_pairs else limit)
    end = max(first, last_cut(marks, start, start + aim, SENTENCE))
    if not for_pairs or end == stop:
        return end
    second = next_cut(marks, first, horizon, SENTENCE)
    if second <= limit:
        end = max(end, second)
    if end < stop <= end + room and next_cut(marks, end, stop, SENTENCE) == stop:
        # One sentence would be left over: take it too, or leave it company.
        earlier = last_cut(marks, start, end - 1, SENTENCE)
        if stop <= limit:
            return stop
        if earlier >= second and stop - earlier <= room:
            return earlier
    return end


@kernel
def draw_splits(marks: Bytes, chunks: Chunks, rng: Rng) -> Int64s:
    """Draw a sentence start inside each chunk, or failing that a word's start, or any token."""
    splits = np.empty(len(chunks.starts), np.int64)
    for chunk in range(len(splits)):
        start, stop = chunks.starts[chunk], chunks.stops[chunk]
        splits[chunk] = stop
        for level in (SENTENCE, WORD, TOKEN):
            count = count_equal(marks, start + 1, stop, _telling(level), level)
            if count:
                splits[chunk] = _nth_cut(marks, start, stop, level, below(rng, count))
                break
    return splits


@inline
def _nth_cut(marks: Bytes, start: int, stop: int, level: int, number: int) -> int:
    """Return the cut of this number, counted from 0, among those in (start, stop)."""
    for first in range(start + 1, stop, SCAN_BYTES):
        bits = _cuts_in(marks, first, stop, level)
        if number < count_ones(bits):
            for _ in range(number):
                bits &= bits - np.uint64(1)
            return int(first + trailing_zeros(bits))
        number -= count_ones(bits)
    return stop


@inline
def list_cuts(marks: Bytes, start: int, stop: int, level: int, cuts: Int64s) -> int:
    """Write the cuts of this level in (start, stop) into `cuts`, and return their number."""
    return list_equal(marks, start + 1, stop, _telling(level), level, cuts)
