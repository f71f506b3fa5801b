"""What the learned tagger knows of a word: eight features, each hashed to a row of its weights.

No feature belongs to one language. In a script without spaces, each character is a word.
"""

import numpy as np

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Array, Bytes, Int32s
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

KEYS = 6
_NOTHING, _SPELLING, _SHAPE, _LENGTH, _LAST_TWO, _LAST_THREE = range(KEYS)
# Each feature joins a key of the word before, two of the word itself, and one of the word after.
_TEMPLATES = np.array(
    [
        (_NOTHING, _SPELLING, _NOTHING, _NOTHING),
        (_NOTHING, _LENGTH, _SHAPE, _NOTHING),
        (_NOTHING, _LAST_TWO, _SHAPE, _NOTHING),
        (_NOTHING, _LAST_THREE, _NOTHING, _NOTHING),
        (_NOTHING, _SPELLING, _NOTHING, _SPELLING),
        (_NOTHING, _SPELLING, _NOTHING, _SHAPE),
        (_SHAPE, _SPELLING, _NOTHING, _NOTHING),
        (_SHAPE, _SHAPE, _NOTHING, _SHAPE),
    ]
)
FEATURES = len(_TEMPLATES)
_ROW_BITS = 16
ROWS = 1 << _ROW_BITS
_LONG = 5  # bytes, from which on words count as equally long
_BLOCK = 32  # words that vector instructions hash at once
_FACTORS = tuple(map(np.uint32, (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F)))  # large and odd


@inline
def find_features(
    data: Bytes, words: WordSpans, count: int, kinds: Kinds, keys: Array, rows: Int32s, width: int
) -> None:
    """Set rows[feature, word] to where its weights start, in a table with rows of this `width`.

    `keys` is zeroed room for KEYS numbers of each word, and a blank word at each end.
    """
    for word in range(count):
        start, stop = words.starts[word], words.stops[word]
        code = code_at(data, start)
        is_spaced = (word + 1 == count) | (words.starts[word + 1] > stop)
        letter = min(utf8_width(code), 2)  # the bytes of one, for the word's endings
        keys[_SPELLING, word + 1] = _hashed(_spelling(data, start, stop, code, kinds))
        keys[_SHAPE, word + 1] = _hashed(_shape(data, stop, code, is_spaced, kinds))
        keys[_LENGTH, word + 1] = min(stop - start, _LONG)
        keys[_LAST_TWO, word + 1] = _ending(data, start, stop, 2 * letter)
        keys[_LAST_THREE, word + 1] = _hashed(_ending(data, start, stop, 3 * letter))
    keys[_SPELLING, count + 1] = keys[_SHAPE, count + 1] = 0
    for feature in range(FEATURES):
        left, own, other, right = _TEMPLATES[feature]
        for word in range(-(-count // _BLOCK) * _BLOCK):
            state = np.uint32(
                keys[left, word] * _FACTORS[0]
                + keys[own, word + 1] * _FACTORS[1]
                + keys[other, word + 1] * _FACTORS[2]
                + (keys[right, word + 2] + feature) * _FACTORS[3]
            )
            rows[feature, word] = (state >> 32 - _ROW_BITS) * width


@inline
def _spelling(data: Bytes, start: int, stop: int, code: int, kinds: Kinds) -> np.uint64:
    """Hash a word's first character `code` without its case, the next eight bytes and its length.

    Latin, Greek and Cyrillic capitals share their five lowest bits with their small letters.
    """
    initial = code & 0x1F if kinds[np.uint64(code)] & (UPPER | LOWER) else code
    rest = eight_bytes(data, start + utf8_width(code), stop)
    return rest * GOLDEN + np.uint64(initial << 16 | stop - start)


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
def _hashed(key: np.uint64) -> np.uint64:
    return key * GOLDEN >> np.uint64(32)
