"""Words found in the text itself, by the rule that marks words on tokens."""

from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int32s, Int64s
from corpusforge.kernels.bits import SPARE, list_bits, low_bits
from corpusforge.simd import bytes_within, trailing_zeros
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import ATTACHED, LETTER, SPACE, Kinds, after, kind_at, skip


class WordSpans(NamedTuple):
    starts: Int32s
    stops: Int32s


@kernel
def room_for_words(texts: Texts) -> WordSpans:
    """Return arrays that are long enough for `find_words` in any one of these texts."""
    longest = 0
    for text in range(len(texts.offsets) - 1):
        longest = max(longest, texts.offsets[text + 1] - texts.offsets[text])
    return WordSpans(np.empty(longest + SPARE, np.int32), np.empty(longest + SPARE, np.int32))


@inline
def find_words(data: Bytes, position: int, stop: int, kinds: Kinds, words: WordSpans) -> int:
    """List and count the runs of letters, and the other single characters but white space."""
    count = 0
    while position < stop:
        start = position
        if data[position] < 0x80:
            position, count = _find_ascii_words(data, position, stop, words, count)
        if position == start:
            start = position = skip(data, position, stop, SPACE, kinds)
            if start < stop:
                continuing = ATTACHED | kind_at(data, start, kinds) & LETTER
                position = skip(data, after(data, start), stop, continuing, kinds)
                words.starts[count], words.stops[count] = start, position
                count += 1
    return count


@inline
def _find_ascii_words(
    data: Bytes, position: int, stop: int, words: WordSpans, count: int
) -> tuple[int, int]:
    """Add the words that surely end in the next 64 bytes. Return their end, and the new count.

    "it's ok" adds the four words it, ', s and ok, and ends at 7.
    """
    one = np.uint64(1)
    letters = (
        bytes_within(data, position, 0x30, 0x39)
        | bytes_within(data, position, 0x41, 0x5A)
        | bytes_within(data, position, 0x61, 0x7A)
    )
    visible = bytes_within(data, position, 0x21, 0x7E)
    plain = visible | bytes_within(data, position, 0x20, 0x20)
    joined = letters & (letters << one)
    length = min(trailing_zeros(~plain), stop - position)
    ends = (visible << one) & ~joined & low_bits(length + (position + length == stop))
    found = list_bits(ends, position, words.stops, count)
    list_bits(visible & ~joined & low_bits(length), position, words.starts, count)
    return (words.stops[found - 1] if ends else position), found


@kernel
def cut_words(texts: Texts, kinds: Kinds) -> Int64s:
    """Return the offsets that cut the texts into words and runs of white space."""
    data, offsets = texts
    is_cut, words = np.zeros(offsets[-1] + 1, np.bool_), room_for_words(texts)
    is_cut[0] = True
    for text in range(len(offsets) - 1):
        for word in range(find_words(data, offsets[text], offsets[text + 1], kinds, words)):
            is_cut[words.starts[word]] = is_cut[words.stops[word]] = True
        is_cut[offsets[text + 1]] = True
    return np.flatnonzero(is_cut)
