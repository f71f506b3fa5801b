"""How deeply JSON is nested. The parsers' own limits differ, so this one applies to both."""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes
from corpusforge.simd import SCAN_BYTES, bytes_within, trailing_zeros

MAX_DEPTH = 256
QUOTE, BACKSLASH, COMMA, RETURN, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b'"\\,\r[]{}'


def is_too_deep(data: bytes) -> bool:
    return len(data) > MAX_DEPTH and _reaches(np.frombuffer(data, np.uint8), MAX_DEPTH + 1)


@kernel
def _reaches(data: Bytes, limit: int) -> bool:
    """Return whether brackets are ever `limit` deep. `{"a": ["[["]}` reaches 2, but not 3."""
    depth = position = 0
    while position < len(data) and depth < limit:
        byte = data[position]
        position += 1
        depth += (byte == OPEN_LIST) | (byte == OPEN_OBJECT)
        depth -= (byte == CLOSE_LIST) | (byte == CLOSE_OBJECT)
        if byte == QUOTE:
            position = _after_string(data, position)
    return depth >= limit


@inline
def _after_string(data: Bytes, position: int) -> int:
    r"""Return the position after the string whose first character is at `position`.

    A quote ends it unless an odd number of backslashes comes first: `"a\"b"` from 1 gives 6, and
    `"a\\"b"` gives 5. Vectors of bytes pass over the stretches that have no such quote.
    """
    while position < len(data):
        if position >= 2 and position + SCAN_BYTES <= len(data):
            escaped = bytes_within(data, position - 1, BACKSLASH, BACKSLASH)
            escaped &= ~bytes_within(data, position - 2, BACKSLASH, BACKSLASH)
            found = bytes_within(data, position, QUOTE, QUOTE) & ~escaped
            if not found:  # a branch, so that the next block need not wait for this one
                position += SCAN_BYTES
                continue
            position += trailing_zeros(found)
        run = position
        while data[position] == QUOTE and data[run - 1] == BACKSLASH:
            run -= 1
        if data[position] == QUOTE and (position - run) % 2 == 0:
            return position + 1
        position += 1
    return position


@kernel
def blank_out_array(data: Bytes, depth: int, quoted: bool, escaped: bool) -> tuple[int, bool, bool]:
    """Turn the outermost brackets and their commas into returns, and return the new state.

    With _ for a return, `[{"a": [1, 2]}, "b,c"]` becomes `_{"a": [1, 2]}_ "b,c"_`. The state lets
    the next bytes of the file go on where these ended.
    """
    for position in range(len(data)):
        byte = data[position]
        if escaped:
            escaped = False
        elif byte == QUOTE:
            quoted = not quoted
        elif quoted:
            escaped = byte == BACKSLASH
        elif byte in (OPEN_LIST, OPEN_OBJECT):
            if depth == 0 and byte == OPEN_LIST:
                data[position] = RETURN
            depth += 1
        elif byte in (CLOSE_LIST, CLOSE_OBJECT):
            depth -= 1
            if depth == 0 and byte == CLOSE_LIST:
                data[position] = RETURN
        elif byte == COMMA and depth == 1:
            data[position] = RETURN
    return depth, quoted, escaped
