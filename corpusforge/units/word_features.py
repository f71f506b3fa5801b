"""What the learned tagger knows of a word: ten features, each hashed to a row of its weights.

No feature belongs to one language. In a script without spaces, each character is a word.
"""

import numpy as np

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Bytes, Int32s, UInt64s
from corpusforge.kernels.hashing import place_among
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.text.buffers import eight_bytes
from corpusforge.text.characters import (
    LETTER,
    LOWER,
    UNSPACED,
    UPPER,
    Kinds,
    before,
    code_at,
    kind_at,
    utf8_width,
)
from corpusforge.units.word_spans import WordSpans

FEATURES = 10
ROWS = 1 << 16
_SPELLING, _SHAPE = range(2)  # the columns of `keys`
_LONG = 5  # bytes, from which on words count as equally long


@inline
def find_features(
    data: Bytes, words: WordSpans, count: int, kinds: Kinds, keys: UInt64s, rows: Int32s, width: int
) -> None:
    """Set rows[word] to where its features' weights start, in a table with rows of this `width`.

    Six features describe the word alone, and four join it with its neighbours. `keys` is room
    for two numbers of each word, with a blank pair at each end.
    """
    for end in 0, count + 1:
        keys[end, _SPELLING] = keys[end, _SHAPE] = 0
    for word in range(count):
        start, stop = words.starts[word], words.stops[word]
        code = code_at(data, start)
        is_spaced = word + 1 == count or words.starts[word + 1] > stop
        spelling = keys[word + 1, _SPELLING] = _spelling(data, start, stop, code, kinds)
        shape = keys[word + 1, _SHAPE] = _shape(data, stop, code, is_spaced, kinds)
        letter = min(utf8_width(code), 2)  # the bytes of one, for the word's endings
        rows[word, 0] = _row(0, spelling) * width
        rows[word, 1] = _row(1, _both(spelling, shape)) * width
        rows[word, 2] = _row(2, _both(shape, np.uint64(min(stop - start, _LONG)))) * width
        rows[word, 3] = _row(3, _both(shape, _ending(data, start, stop, 2 * letter))) * width
        rows[word, 4] = _row(4, _ending(data, start, stop, 3 * letter)) * width
        rows[word, 5] = _row(5, np.uint64(code)) * width
    for word in range(count):
        spelling, shape = keys[word + 1, _SPELLING], keys[word + 1, _SHAPE]
        left, right = keys[word, _SHAPE], keys[word + 2, _SHAPE]
        rows[word, 6] = _row(6, _both(spelling, keys[word + 2, _SPELLING])) * width
        rows[word, 7] = _row(7, _both(spelling, right)) * width
        rows[word, 8] = _row(8, _both(spelling, left)) * width
        rows[word, 9] = _row(9, _both(_both(left, shape), right)) * width


@inline
def _spelling(data: Bytes, start: int, stop: int, code: int, kinds: Kinds) -> np.uint64:
    """Hash a word's first character `code` without its case, the next eight bytes and its length.

    Latin, Greek and Cyrillic capitals share their five lowest bits with their small letters.
    """
    initial = code & 0x1F if kinds[np.uint64(code)] & (UPPER | LOWER) else code
    rest = eight_bytes(data, start + utf8_width(code), stop)
    return _both(rest, np.uint64(initial << 16 | stop - start))


@inline
def _shape(data: Bytes, stop: int, code: int, is_spaced: bool, kinds: Kinds) -> np.uint64:
    """Pack the kinds of a word's first and last characters, and whether a space follows.

    Each mark of punctuation has a shape of its own.
    """
    first, last = np.int64(kinds[np.uint64(code)]), kind_at(data, before(data, stop), kinds)
    mark = code * int(first & (LETTER | UNSPACED) == 0)
    return np.uint64(mark << 33 | first << 17 | last << 1 | int(is_spaced))


@inline
def _ending(data: Bytes, start: int, stop: int, size: int) -> np.uint64:
    """Return the last `size` bytes of a word, or all if it has fewer."""
    return eight_bytes(data, max(start, stop - size), stop)


@inline
def _both(one: np.uint64, other: np.uint64) -> np.uint64:
    state = one * GOLDEN
    return (state ^ state >> np.uint64(32)) + other


@inline
def _row(feature: int, key: np.uint64) -> int:
    return int(np.int64(place_among((key + np.uint64(feature << 56)) * GOLDEN, ROWS)))
