"""Cutting text into the pieces that the word table looks up."""

from collections.abc import Callable, Iterator

import numpy as np

from corpusforge.arrays import Bools, Bytes, Int32s
from corpusforge.bits import SPARE, list_flags
from corpusforge.jit import inline, kernel
from corpusforge.text.buffers import Texts

CutRule = Callable[[Bytes, Bools], None]

GPT2_MARKS = set("!\"#$%&'()*+,-./:;\n")  # `cut_like_gpt2` cuts beside them
_SLICE_BYTES = 5 << 20  # a whole task, as a rule: the tables are in the cache for longer
_LOOK_BACK = 3  # bytes that a rule reads before a cut


def cut_slices(texts: Texts, rule: CutRule | None) -> Iterator[Int32s]:
    """Ascending positions that cut the texts into pieces, from 0 to the end of the last text.

    They come a slice of the text at a time, and each run repeats the last of the one before.
    """
    data, offsets = texts
    last = 0
    for start in range(0, offsets[-1], _SLICE_BYTES):
        origin, stop = max(0, start - _LOOK_BACK), min(start + _SLICE_BYTES, offsets[-1])
        is_cut = np.zeros(stop + 1 - origin + SPARE, np.bool_)
        if rule:
            rule(data[origin:], is_cut[:-SPARE])
        is_cut[offsets[slice(*np.searchsorted(offsets, [start, stop + 1]))] - origin] = True
        is_cut[: start + 1 - origin] = False
        cuts = _list_cuts(is_cut.view(np.uint8), int(np.count_nonzero(is_cut)), origin, last)
        last = int(cuts[-1])
        yield cuts


@kernel
def _list_cuts(is_cut: Bytes, total: int, origin: int, first: int) -> Int32s:
    cuts = np.empty(1 + total + SPARE, np.int32)
    cuts[0] = first
    return cuts[: list_flags(is_cut, len(is_cut) - SPARE, 1, origin, cuts, 1)]


# The rules are written without branches, so that they compile to vector instructions.
@kernel
def cut_at_spaces(data: Bytes, cuts: Bools) -> None:
    """Cut before a space that follows anything but white space: `a,| b|  c\\n d`."""
    for i in range(len(cuts) - 3):
        third, second, last, here = data[i], data[i + 1], data[i + 2], data[i + 3]
        blank = (
            (last <= 0x20)
            | ((second == 0xC2) & ((last == 0x85) | (last == 0xA0)))
            | ((third == 0xE1) & ((second == 0x9A) | (second == 0xA0)) & (last < 0x8F))
            | ((third == 0xE2) & (second == 0x80) & ((last < 0x8B) | _within(last, 0xA8, 0xAF)))
            | ((third == 0xE2) & (second == 0x81) & (last == 0x9F))
            | ((third == 0xE3) & (second == 0x80) & (last == 0x80))
        )
        cuts[i + 3] = (here == 0x20) & ~blank


@kernel
def cut_like_gpt2(data: Bytes, cuts: Bools) -> None:
    """Also between letters or digits and common marks or a lone line break: `a|-|b|).|\\n|c`."""
    cut_at_spaces(data, cuts)
    for i in range(len(cuts) - 2):
        second, last, here = data[i], data[i + 1], data[i + 2]
        opens = _is_letter_or_digit(last) & _is_common_mark(here)
        ends_line = _within(last, 0x21, 0x7E) & (here == 0x0A)
        is_lone_break = _within(second, 0x21, 0x7E) & (last == 0x0A)
        is_closed = (_is_common_mark(last) & (last != ord("'"))) | is_lone_break  # as in 's
        cuts[i + 2] |= opens | ends_line | (is_closed & _is_letter_or_digit(here))


@kernel
def cut_like_bert(data: Bytes, cuts: Bools) -> None:
    """Cut before white space and around punctuation and Han: `a|,| b| (|图|书|\\nc`."""
    for i in range(len(cuts) - 3):
        third, second, last = data[i], data[i + 1], data[i + 2]
        here, following = data[i + 3], data[i + 4]
        blank = (here == 0x20) | (here == 0x0A) | (here == 0x09) | (here == 0x0D)
        no_break = (here == 0xC2) & (following == 0xA0)
        opens = _is_punctuation(here) | _stands_alone(here, following, data[i + 5])
        closes = _is_punctuation(last) | _stands_alone(third, second, last)
        cuts[i + 3] = blank | no_break | (opens & (last != 0x20)) | closes


@inline
def _is_letter_or_digit(byte: int) -> bool:
    return _within(byte | 0x20, 0x61, 0x7A) | _within(byte, 0x30, 0x39)


@inline
def _is_punctuation(byte: int) -> bool:
    return _within(byte, 0x21, 0x7E) & (not _is_letter_or_digit(byte))


@inline
def _is_common_mark(byte: int) -> bool:
    return _within(byte, 0x21, 0x2F) | _within(byte, 0x3A, 0x3B)


@inline
def _stands_alone(lead: int, second: int, third: int) -> bool:
    """Whether these bytes are a character of Han, or common punctuation beyond ASCII."""
    han = _within(lead, 0xE5, 0xE9) | ((lead == 0xE4) & (second >= 0xB8))  # U+4E00 to U+9FFF
    dash_or_quote = (lead == 0xE2) & _within(third, 0x90, 0xA7)  # U+2010 to U+2027
    chinese = (lead == 0xE3) & (_within(third, 0x81, 0x83) | _within(third, 0x88, 0x91))  # 、。《》
    wide = _within(third, 0x88, 0x8A) | _within(third, 0x8C, 0x8F) | _within(third, 0x9A, 0x9B)
    is_wide = (lead == 0xEF) & (second == 0xBC) & wide  # （），：；
    return han | ((second == 0x80) & (dash_or_quote | chinese)) | is_wide


@inline
def _within(byte: int, low: int, high: int) -> bool:
    return (byte >= low) & (byte <= high)
