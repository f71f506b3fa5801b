"""What kind of character stands at a position of UTF-8 text."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Bytes
from corpusforge.text.unicode import category_runs

Kinds = NDArray[np.uint16]

SPACE = 1
LETTER = 2  # part of a word in a spaced script; digits and non-ASCII symbols too, as in BERT
UNSPACED = 4  # a letter of a script that puts no spaces between words
ATTACHED = 8  # combining marks and invisible characters, which belong to the character before
UPPER = 16
LOWER = 32
DIGIT = 64
STOP = 128  # can end a sentence when a space follows
FULL_STOP = 256  # ends a sentence whatever follows
CLOSER = 512  # quotes and brackets that may follow a sentence's last mark
LINE_BREAK = 1024

_BY_CATEGORY = {
    "Lu": LETTER | UPPER,
    "Lt": LETTER | UPPER,
    "Ll": LETTER | LOWER,
    "Nd": LETTER | DIGIT,
    **dict.fromkeys(["Mn", "Mc", "Me", "Cc", "Cf"], ATTACHED),
    **dict.fromkeys(["Zs", "Zl", "Zp"], SPACE),
    **dict.fromkeys(["Pe", "Pf"], CLOSER),
    **dict.fromkeys(["Pc", "Pd", "Ps", "Pi", "Po"], 0),
}
_BY_CHARACTER = {
    "$+<=>^`|~": 0,
    "\"'": CLOSER,
    ".!?…؟۔։．": STOP,
    "。！？｡।॥።፧။។៕།༎᠃᱾": FULL_STOP,
    "\t\v\f\r\x1c\x1d\x1e\x1f\x85": SPACE,
    "\n\u2028\u2029": SPACE | LINE_BREAK,
}
_ATTACHED_RANGES = [
    (0x1160, 0x11FF),  # Hangul vowels and finals, which NFC folds into their syllable
    (0xFF9E, 0xFF9F),  # half-width voicing marks, likewise under NFKC
    (0xE0000, 0xE01EF),  # tags and variation selectors
]
_UNSPACED_RANGES = [
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x312F),  # radicals, kana, Bopomofo
    (0x31F0, 0x31FF),  # more kana
    (0x3400, 0xA4CF),  # Han, Yi
    (0xF900, 0xFAFF),  # Han
    (0xFF66, 0xFF9D),  # half-width kana
    (0x20000, 0x3FFFF),  # Han
]


@cache
def character_kinds() -> Kinds:
    """Return the kind of every code point, as the bits above."""
    categories, lengths = category_runs()
    kinds = np.array([_BY_CATEGORY.get(name, LETTER) for name in categories], np.uint16)
    kinds = np.repeat(kinds, lengths)
    for first, last in _ATTACHED_RANGES:
        kinds[first : last + 1] = ATTACHED
    for first, last in _UNSPACED_RANGES:
        script = kinds[first : last + 1]
        script[script == LETTER] = UNSPACED
    for characters, kind in _BY_CHARACTER.items():
        kinds[list(map(ord, characters))] = kind
    return kinds


@inline
def kind_at(data: Bytes, position: int, kinds: Kinds) -> int:
    return int(np.int64(kinds[np.uint64(code_at(data, position))]))


@inline
def code_at(data: Bytes, position: int) -> int:
    """Return the code point of the character that starts at this byte."""
    at, one = np.uint64(position), np.uint64(1)  # unsigned, to spare numba's check for negatives
    code = int(np.int64(data[at]))
    if code >= 0x80:
        lead, code = code, (code & 0x1F) << 6 | data[at + one] & 0x3F
        if lead >= 0xE0:
            code = code << 6 | data[at + one + one] & 0x3F
        if lead >= 0xF0:
            code = (code << 6 | data[at + np.uint64(3)] & 0x3F) & 0x1FFFFF
    return code


@inline
def after(data: Bytes, position: int) -> int:
    """Return where the next character starts."""
    lead = data[np.uint64(position)]
    return position + 1 + int(lead >= 0xC0) + int(lead >= 0xE0) + int(lead >= 0xF0)


@inline
def before(data: Bytes, position: int) -> int:
    """Return where the previous character starts."""
    position -= 1
    while data[np.uint64(position)] & 0xC0 == 0x80:
        position -= 1
    return position


@inline
def skip(data: Bytes, position: int, stop: int, kind: int, kinds: Kinds) -> int:
    """Return the first position from here whose character is not of this kind, or `stop`."""
    while position < stop and kind_at(data, position, kinds) & kind:
        position = after(data, position)
    return position


@inline
def utf8_width(code: int) -> int:
    return 1 + int(code >= 0x80) + int(code >= 0x800) + int(code >= 0x10000)


@inline
def utf8_byte(code: int, index: int) -> int:
    width = utf8_width(code)
    bits = code >> 6 * (width - 1 - index)
    return code if width == 1 else 0x80 | bits & 0x3F if index else 0xF00 >> width & 0xFF | bits
