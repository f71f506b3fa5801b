"""The kernel that checks JSON objects and finds the values at some paths, in one pass.

It accepts nothing that Python's `json` would refuse or read otherwise, and gives no reasons.
"""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int32s, Int64s
from corpusforge.simd import COPY_BYTES, SCAN_BYTES, bytes_within, copy_ahead, trailing_zeros
from corpusforge.sources.records.nesting import (
    BACKSLASH,
    COMMA,
    MAX_DEPTH,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
)
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import utf8_byte, utf8_width

# The columns of the tape, which has a row for each value at a wanted path: the path's number,
# the row of the value that holds it, its range in the JSON, and a string's range once decoded.
PATH, PARENT, START, STOP, TEXT_START, TEXT_STOP = range(6)
ITEM = 0xFF  # the key of a list's items, which no UTF-8 holds
_UNWANTED = -1
_BROKEN = 1 << 62  # a position past the end, at which every later check fails too
_LONGEST_NUMBER = 600  # Python may refuse a longer one
_COLON, _MINUS, _POINT, _ZERO, _NINE, _SPACE, _LOWER_E, _LOWER_U = b":-.09 eu"
_WORDS = np.frombuffer(b"true false null NaN Infinity -Infinity ", np.uint8)
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r"))
_IS_SIGN = np.isin(np.arange(256), list(b"+-"))
_ESCAPED, _HEX = np.zeros(256, np.uint8), np.full(256, -1, np.int64)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@kernel
def scan_objects(data: Bytes, keys: Texts, parents: Int64s, texts: Bytes, tape: Int32s) -> int:
    """Fill `tape` and `texts`. Return the rows needed, or 0 if this is not a run of JSON objects.

    Path 0 is a whole object, and path p is `keys[p]` inside path `parents[p]`. Row 0 takes what
    is not wanted or does not fit. `texts` has room for `data` and for SCAN_BYTES more.
    """
    closers, paths, rows = np.zeros((3, MAX_DEPTH + 1), np.int64)  # of the open brackets
    at, count, used, depth = _after_space(data, 0), 1, 0, 0
    while depth or at < len(data):
        if depth == 0:
            path, at = 0, at if data[at] == OPEN_OBJECT else _BROKEN
        elif closers[depth] == OPEN_LIST + 2:
            texts[used] = ITEM
            path = _find_path(keys, parents, paths[depth], texts, used, used + 1)
        else:
            at, end = _decode_string(data, at, texts, used)
            path = _find_path(keys, parents, paths[depth], texts, used, end)
            at = _after_space(data, _after(data, _after_space(data, at), _COLON))

        row = count if path != _UNWANTED and count < len(tape) else 0
        count += path != _UNWANTED
        tape[row, PATH], tape[row, PARENT], tape[row, START] = path, rows[depth], at
        first, end = _byte(data, at), used
        opens = first | _SPACE == OPEN_OBJECT  # or OPEN_LIST
        if first == QUOTE:
            at, end = _decode_string(data, at, texts, used)
        elif opens and depth < MAX_DEPTH:
            at, depth = at + 1, depth + 1
            closers[depth], paths[depth], rows[depth] = first + 2, path, row  # as in ASCII
        else:
            stop = _after_number(data, at)
            at = stop if stop < _BROKEN else _after_word(data, at)
        if at == _BROKEN:
            return 0
        tape[row, STOP], tape[row, TEXT_START], tape[row, TEXT_STOP] = at, used, end
        at, used = _after_space(data, at), end if row else used

        while depth and _byte(data, at) == closers[depth]:
            tape[rows[depth], STOP] = at + 1
            at, depth, opens = _after_space(data, at + 1), depth - 1, False
        if depth and not opens:
            at = _after_space(data, _after(data, at, COMMA))
    return count


@inline
def _find_path(
    keys: Texts, parents: Int64s, parent: int, texts: Bytes, start: int, stop: int
) -> int:
    """Return the path that has the key texts[start:stop] inside path `parent`, if one is wanted."""
    for path in range(1, len(parents)):
        key, same = keys.offsets[path], 0
        if parents[path] == parent and keys.offsets[path + 1] - key == stop - start:
            while same < stop - start and keys.data[key + same] == texts[start + same]:
                same += 1
            if same == stop - start:
                return path
    return _UNWANTED


@inline
def _decode_string(data: Bytes, at: int, texts: Bytes, used: int) -> tuple[int, int]:
    """Write the string at `at` to `texts` from `used` on, and return where it ends in both."""
    at = _after(data, at, QUOTE)
    while True:
        while at + SCAN_BYTES <= len(data) and data[at] != BACKSLASH:  # escapes come in runs
            for step in range(0, SCAN_BYTES, COPY_BYTES):
                copy_ahead(data, at + step, texts, used + step)
            special = bytes_within(data, at, QUOTE, QUOTE) | bytes_within(data, at, 0, _SPACE - 1)
            special |= bytes_within(data, at, BACKSLASH, BACKSLASH)
            if special:
                at, used = at + trailing_zeros(special), used + trailing_zeros(special)
                break
            at, used = at + SCAN_BYTES, used + SCAN_BYTES
        byte = _byte(data, at)
        if byte == QUOTE or byte < _SPACE:
            return _after(data, at, QUOTE), used
        if byte != BACKSLASH:
            texts[used], at, used = byte, at + 1, used + 1
        elif _ESCAPED[_byte(data, at + 1)]:
            texts[used], at, used = _ESCAPED[data[at + 1]], at + 2, used + 1
        else:
            code, at = _code_unit(data, at), at + 6
            if 0xD800 <= code < 0xDC00 and 0xDC00 <= _code_unit(data, at) < 0xE000:  # a pair
                code, at = 0x10000 + ((code & 0x3FF) << 10 | _code_unit(data, at) & 0x3FF), at + 6
            if code < 0 or 0xD800 <= code < 0xE000:
                return _BROKEN, used
            for index in range(4):  # a fixed count is unrolled
                if index < utf8_width(code):
                    texts[np.uint64(used + index)] = utf8_byte(code, index)
            used += utf8_width(code)


@inline
def _code_unit(data: Bytes, at: int) -> int:
    r"""Return the number in an escape such as \u00e9, or a negative one if there is none."""
    if _byte(data, at + 5) == 0 or data[at] != BACKSLASH or data[at + 1] != _LOWER_U:
        return -1
    code = 0
    for digit in range(2, 6):
        code |= _HEX[data[np.uint64(at + digit)]] << 4 * (5 - digit)
    return code


@inline
def _after_number(data: Bytes, start: int) -> int:
    at = start + (_byte(data, start) == _MINUS)
    at = at + 1 if _byte(data, at) == _ZERO else _after_digits(data, at)
    if _byte(data, at) == _POINT:
        at = _after_digits(data, at + 1)
    if _byte(data, at) | _SPACE == _LOWER_E:
        at = _after_digits(data, at + 1 + _IS_SIGN[_byte(data, at + 1)])
    return at if at - start <= _LONGEST_NUMBER else _BROKEN


@inline
def _after_digits(data: Bytes, start: int) -> int:
    at = start
    while _ZERO <= _byte(data, at) <= _NINE:
        at += 1
    return at if at > start else _BROKEN


@inline
def _after_word(data: Bytes, start: int) -> int:
    at = start
    for index in range(len(_WORDS)):
        letter = _WORDS[index]
        if letter == _SPACE and at < _BROKEN:
            return at
        at = start if letter == _SPACE else _after(data, at, letter)
    return _BROKEN


@inline
def _after_space(data: Bytes, at: int) -> int:
    while _IS_SPACE[_byte(data, at)]:
        at += 1
    return at


@inline
def _after(data: Bytes, at: int, expected: int) -> int:
    return at + 1 if _byte(data, at) == expected else _BROKEN


@inline
def _byte(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)]) if at < len(data) else 0  # type: ignore[return-value]
