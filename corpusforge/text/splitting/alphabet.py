"""Characters that a normaliser turns into one character each, whatever stands beside them."""

from collections.abc import Callable, Iterable

import numpy as np

from corpusforge.arrays import Bools, Bytes, Int32s
from corpusforge.jit import inline
from corpusforge.text.characters import after, code_at
from corpusforge.text.splitting.common import DECLINED

BLANK = 0x20
# Latin, Greek, Cyrillic, dashes and quotes: none combines with a neighbour.
_RANGES = [(9, 10), (32, 126), (0xA0, 0x24F), (0x370, 0x482), (0x1E00, 0x1EFF), (0x2010, 0x2027)]


def probe_alphabet(normalize: Callable[[str], str], wanted: Callable[[str], bool]) -> Int32s:
    """By code point: what the library makes of it, BLANK for white space, or DECLINED."""
    alphabet = np.full(_RANGES[-1][1] + 1, DECLINED, np.int32)
    for first, last in _RANGES:
        for code in range(first, last + 1):
            result = normalize(chr(code))
            if result in (" ", "\n", "\t"):
                alphabet[code] = BLANK
            elif len(result) == 1 and not result.isspace() and wanted(result):
                alphabet[code] = ord(result)
    return alphabet


def characters_of(alphabet: Int32s) -> set[str]:
    return set(map(chr, alphabet[alphabet != DECLINED].tolist()))


def opening_pairs(strings: Iterable[str]) -> Bools:
    """By two bytes: whether one of these strings could start there."""
    pairs = np.zeros((256, 256), np.bool_)
    for string in strings:
        pairs[tuple(string.encode()[:2])] = True
    return pairs


@inline
def may_hold(data: Bytes, start: int, stop: int, openings: Bools) -> bool:
    found = False
    for position in range(start, stop):
        found |= openings[data[position], data[position + 1]]
    return found


@inline
def normalise(
    data: Bytes, start: int, stop: int, alphabet: Int32s, codes: Int32s, places: Int32s
) -> int:
    """Put the word's characters in `codes`, and their bytes' edges in `places`. Count them."""
    count, position = 0, start
    while position < stop:
        code = code_at(data, position)
        if code >= len(alphabet) or alphabet[code] == DECLINED:
            return DECLINED
        codes[count], places[count] = alphabet[code], position
        count += 1
        position = after(data, position)
    places[count] = stop
    return count


@inline
def next_run(codes: Int32s, start: int, count: int) -> tuple[int, int]:
    """The next run of characters that are not blank; it is empty at the end."""
    while start < count and codes[start] == BLANK:
        start += 1
    stop = start
    while stop < count and codes[stop] != BLANK:
        stop += 1
    return start, stop
