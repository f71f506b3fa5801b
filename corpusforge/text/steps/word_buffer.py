"""What every step takes and gives: characters, grouped into words."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Int32s
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import after, code_at

CODES = 0x30000  # code points that the steps' tables cover; later ones are declined
MISSING = -1  # in place of an id
DECLINED = 2**31 - 1  # an id that leaves its whole text to the library
START, STOP, TOKEN = range(3)


class Unsupported(Exception):
    """A part of a tokenizer file that no kernel does. The message names it."""


class WordBuffer(NamedTuple):
    """Holds the characters of some texts, grouped into words.

    A step replaces these arrays or writes in them, and keeps the words in the order of the text.
    """

    codes: Int32s  # by character
    places: Int32s  # by character: the START and STOP of the bytes that it stands for
    spans: Int32s  # by word: the START and STOP of its characters, and its TOKEN or MISSING


@kernel
def decode(texts: Texts) -> WordBuffer:
    """Decode UTF-8 into code points, with one word for each text that is not empty.

    The texts "aé", "" and "b" give the codes [97 233 98] at the bytes 0:1, 1:3 and 3:4, and the
    words 0:2 and 2:3.
    """
    data, offsets = texts
    codes, places = np.empty(offsets[-1], np.int32), np.empty((offsets[-1], 2), np.int32)
    counts, count, position = np.empty(offsets[-1] + 1, np.int32), 0, 0  # of characters, by byte
    highest = 0
    while position < offsets[-1]:  # all texts in one loop, whose end is easy to predict
        code, stop = code_at(data, position), position + 1
        if code >= 0x80:
            highest, stop = max(highest, code), after(data, position)
        counts[np.uint64(position)] = count
        count, position = put_character(codes, places, count, code, position, stop), stop
    counts[position] = count
    spans, found = np.empty((len(offsets), 3), np.int32), 0
    for text in range(len(offsets) - 1):
        start, stop, token = counts[offsets[text]], counts[offsets[text + 1]], MISSING
        for at in range(start, stop if highest >= CODES else start):
            if codes[at] >= CODES:
                codes[at], token = 0, DECLINED
        found = put_word(spans, found, start, stop, token)
    return WordBuffer(codes[:count], places[:count], spans[:found])


def emit_tokens(write: Callable[..., int], most: int, *arguments: Any) -> Tokens:
    """Return the tokens that a kernel writes, given room for `most` and then the `arguments`.

    The kernel returns how many it wrote.
    """
    tokens = Tokens(np.empty(most, np.uint32), np.empty(most, np.int32), np.empty(most, np.int32))
    count = write(tokens, *arguments)
    return Tokens(tokens.ids[:count], tokens.starts[:count], tokens.stops[:count])


@inline
def word_at(spans: Int32s, word: int) -> tuple[int, int, int]:
    """Return a word's START, STOP and TOKEN as int64, so that helpers compile for one type only."""
    start, stop, token = spans[word, START], spans[word, STOP], spans[word, TOKEN]
    return int(np.int64(start)), int(np.int64(stop)), int(np.int64(token))


# These write entry number `count`, and give the new count. Unsigned indices spare numba's check
# for negative ones.
@inline
def put_character(
    codes: Int32s, places: Int32s, count: int, code: int, start: int, stop: int
) -> int:
    at = np.uint64(count)
    codes[at], places[at, START], places[at, STOP] = code, start, stop
    return count + 1


@inline
def put_word(spans: Int32s, count: int, start: int, stop: int, token: int) -> int:
    """Write the word start:stop as entry `count`, and return the new count, unchanged if empty."""
    at = np.uint64(count)
    spans[at, START], spans[at, STOP], spans[at, TOKEN] = start, stop, token
    return count + (start < stop)


@inline
def put_token(tokens: Tokens, count: int, token: int, places: Int32s, start: int, stop: int) -> int:
    """Write a token for the characters start:stop as entry `count`, and return the new count."""
    at = np.uint64(count)
    tokens.ids[at] = token
    tokens.starts[at] = places[np.uint32(start), START]
    tokens.stops[at] = places[np.uint32(stop - 1), STOP]
    return count + 1
