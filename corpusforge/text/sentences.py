"""Finds where sentences and paragraphs start, by rule. It looks at text only, never at tokens."""

from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int32s, UInt64s
from corpusforge.kernels.bits import low_bits
from corpusforge.marks import PARAGRAPH, SENTENCE
from corpusforge.simd import SCAN_BYTES, bytes_within, count_ones, leading_zeros, trailing_zeros
from corpusforge.text.buffers import Texts, eight_bytes
from corpusforge.text.characters import (
    CLOSER,
    DIGIT,
    FULL_STOP,
    LETTER,
    LINE_BREAK,
    LOWER,
    SPACE,
    STOP,
    UNSPACED,
    UPPER,
    Kinds,
    after,
    before,
    code_at,
    kind_at,
    skip,
)

_PERIOD, _QUOTE, _WIDE_PERIOD = map(ord, '."．')
_DANDAS, _WIDE_COMMAS = tuple(map(ord, "।॥")), tuple(map(ord, "，、"))
_NEVER_FIRST = tuple(map(ord, "，、；：。．！？"))  # nor is a closing bracket, in these scripts
_WIDE_IN_CHINESE = tuple(map(ord, "—…”’"))
_FIRST_WIDE, _LAST_WIDE = 0xE3, 0xEF  # first bytes of Chinese, Japanese and Korean
_CASE_BITS = np.uint64(0x2020202020202020)
_WRAPPED_LINE_COLUMNS = (50, 100)


def _word_list(words: str) -> UInt64s:
    """Pack these words of up to eight bytes into numbers, as `_is_listed` reads them."""
    packed = [int.from_bytes(word.encode(), "little") for word in words.split()]
    return np.array(packed, np.uint64) | _CASE_BITS


# A period after one of these never ends a sentence.
_TITLES = _word_list(
    "mr mrs ms messrs mme mlle dr prof rev hon pres gov sen rep gen col maj capt lt sgt adm cmdr "
    "fr mt ft vs cf viz e.g i.e"
)
# After these, as after initials, it ends one only if a typical first word follows.
_ABBREVIATIONS = _word_list(
    "etc inc ltd co corp bros jr sr st ave blvd rd dept univ approx ca est al ed eds vol vols pp "
    "ch fig figs op sp spp var lit pl sq lb lbs oz tel ext jan feb apr jun jul aug sep sept oct "
    "nov dec"
)
# These are words too, so they are abbreviations only before a number.
_BEFORE_NUMBERS = _word_list("no nos art sec mar")
_FIRST_WORDS = _word_list(
    "a after also although an and as at but by for he her his how however i if in it its many "
    "most my on our please she since so some that the their then there these they this those we "
    "what when while you"
)
# Japanese goes on after a quotation with one of these, but "と" also opens some words.
_PARTICLES = tuple(map(ord, "とっをのが"))
_TO = ord("と")
_WORDS_AFTER_TO = _word_list("ころ ても にか うと りあ もか")


class Starts(NamedTuple):
    positions: Int32s  # ascending bytes; the start of a text is not listed
    marks: Bytes  # SENTENCE, with or without PARAGRAPH


@kernel
def find_sentences(texts: Texts, kinds: Kinds, by_line: bool) -> Starts:
    r"""Find the first character of each sentence. `by_line` takes each line for one sentence.

    In "Dr. Li came. We left.\nBye." it finds a sentence at byte 13, and a paragraph at byte 22.
    """
    data, offsets = texts
    positions = np.empty(offsets[-1] // 2 + 1, np.int32)
    marks = np.empty(len(positions), np.uint8)
    wanted = LINE_BREAK if by_line else LINE_BREAK | STOP | FULL_STOP
    count = 0
    for text in range(len(offsets) - 1):
        first, last = offsets[text], offsets[text + 1]
        line_start = position = skip(data, first, last, SPACE, kinds)
        counted, quotes = line_start, 0  # how many ASCII quotes the line has before `counted`
        while position < last:
            # A possible end: marks from `end`, closers from `closers`, white space from `gap`.
            end = _find(data, position, last, wanted, kinds)
            closers = skip(data, end, last, STOP | FULL_STOP, kinds)
            gap = skip(data, closers, last, CLOSER | STOP | FULL_STOP, kinds)
            position = skip(data, _skip_blanks(data, gap, last), last, SPACE, kinds)
            if gap < position < last and _was_parted(data, end, gap, position, kinds):
                line_start = counted = position
                gap = skip(data, position, last, CLOSER, kinds)
                position, quotes = skip(data, gap, last, SPACE, kinds), 0
            if position == last:
                break
            if position == gap and data[gap - 1] == _QUOTE:  # in 。"好 only counting tells its side
                counted, quotes = gap, quotes + _count_quotes(data, counted, gap)
                position = gap = gap - quotes % 2
            breaks = _count_line_breaks(data, gap, position, kinds)
            if by_line:
                mark = SENTENCE | (PARAGRAPH if breaks > 1 else 0)
            else:
                ends = _ends_sentence(data, first, end, closers, gap, position, last, kinds)
                mark = SENTENCE | PARAGRAPH if breaks else SENTENCE * ends
                if breaks == 1 and not ends and _is_wrapped(data, line_start, gap, position, kinds):
                    mark = 0
            if mark:
                positions[count], marks[count] = position, mark
                count += 1
            if breaks:
                line_start, counted, quotes = position, position, 0
    return Starts(positions[:count], marks[:count])


@inline
def _find(data: Bytes, position: int, stop: int, kind: int, kinds: Kinds) -> int:
    """Return the position of the next stop or line break of this `kind`, or else `stop`.

    A period before an ASCII letter does not count, so in "a.b c. D" the first stop is at 5.
    """
    while position < stop:
        letters = bytes_within(data, position + 1, 0x41, 0x5A)
        letters |= bytes_within(data, position + 1, 0x5F, 0x7A)
        bits = (  # the bytes that such characters start with
            bytes_within(data, position, 0x0A, 0x0A)
            | bytes_within(data, position, 0x21, 0x21)
            | bytes_within(data, position, 0x2E, 0x2E) & ~letters  # as in self.name
            | bytes_within(data, position, 0x3F, 0x3F)
            | bytes_within(data, position, 0xD6, 0xE3)
            | bytes_within(data, position, 0xEF, 0xEF)
        )
        while bits:
            found = position + trailing_zeros(bits)
            if found >= stop or kind_at(data, found, kinds) & kind:
                return int(min(found, stop))
            bits &= bits - np.uint64(1)
        position += SCAN_BYTES
    return stop


@inline
def _skip_blanks(data: Bytes, position: int, stop: int) -> int:
    """Return the position after up to 64 bytes of ASCII white space, such as an indent."""
    blanks = bytes_within(data, position, 0x09, 0x0D) | bytes_within(data, position, 0x20, 0x20)
    return int(min(position + trailing_zeros(~blanks), stop))


@inline
def _count_quotes(data: Bytes, start: int, stop: int) -> int:
    quotes = 0
    for position in range(start, stop):
        quotes += data[position] == _QUOTE
    return quotes


@inline
def _count_line_breaks(data: Bytes, position: int, stop: int, kinds: Kinds) -> int:
    if stop - position <= SCAN_BYTES:
        within = low_bits(stop - position)
        if not bytes_within(data, position, 0x80, 0xFF) & within:
            return int(count_ones(bytes_within(data, position, 0x0A, 0x0A) & within))
    breaks = 0
    while position < stop:
        breaks += kind_at(data, position, kinds) & LINE_BREAK != 0
        position = after(data, position)
    return breaks


@inline
def _was_parted(data: Bytes, end: int, gap: int, following: int, kinds: Kinds) -> bool:
    """Return whether wrapping parted the stop at `end` from its closing quote or bracket."""
    return (
        data[following] >= 0xE2
        and kind_at(data, end, kinds) & FULL_STOP != 0
        and kind_at(data, following, kinds) & CLOSER != 0
        and _count_line_breaks(data, gap, following, kinds) == 1
    )


@inline
def _is_wrapped(data: Bytes, line_start: int, line_stop: int, following: int, kinds: Kinds) -> bool:
    r"""Return whether a line break that follows no sentence's end is inside hard-wrapped prose.

    It is in "It was the\nbest", which goes on in lower case, and not in "Chapter 1\nIt".
    """
    narrowest, widest = _WRAPPED_LINE_COLUMNS
    columns, block, last = 0, line_start, line_stop
    while block < line_stop and columns <= widest:
        within = low_bits(line_stop - block)
        columns += count_ones(~bytes_within(data, block, 0x80, 0xBF) & within)
        columns += count_ones(bytes_within(data, block, _FIRST_WIDE, _LAST_WIDE) & within)
        block += SCAN_BYTES
    if columns > widest:
        return False
    while last > line_start and (last == line_stop or data[last] <= 0x20):
        last = before(data, last)
    kind, code = kind_at(data, following, kinds), code_at(data, following)
    is_wide = _is_wide(data, following) or (_is_wide(data, last) and code in _WIDE_IN_CHINESE)
    if kind & LOWER or code_at(data, last) in _WIDE_COMMAS:
        return True
    if is_wide and (kind & CLOSER or code in _NEVER_FIRST):
        return True
    opens = code in (0x22, 0x28, 0x2018, 0x201C)  # a quote or a bracket
    return columns >= narrowest and bool(kind & (LETTER | UNSPACED) or opens or is_wide)


@inline
def _is_wide(data: Bytes, position: int) -> bool:
    return bool(_FIRST_WIDE <= data[position] <= _LAST_WIDE)


@inline
def _ends_sentence(
    data: Bytes, first: int, end: int, closers: int, gap: int, start: int, last: int, kinds: Kinds
) -> bool:
    """Return whether the stops at end:closers part two sentences, the second being at `start`.

    They do in `Go! We`, and not in `"Go!" he said`. The text is first:last, closing quotes and
    brackets are closers:gap, and white space is gap:start.
    """
    if end == closers:
        return False
    following = kind_at(data, start, kinds)
    if data[start] == 0x2C or data[start] == 0x3B:  # a comma or semicolon
        return False
    if closers < gap and data[start] == 0xE3 and _is_particle(data, start, last):
        return False
    mark = before(data, closers)
    if data[mark] >= 0x80:
        if kind_at(data, mark, kinds) & FULL_STOP:  # Tibetan doubles its own, with a space between
            is_doubled = following & FULL_STOP and code_at(data, start) == code_at(data, mark)
            return not (is_doubled or _opens_verse_number(data, mark, start, last, kinds))
        if code_at(data, mark) == _WIDE_PERIOD:
            return end > first and _wide_period_ends_sentence(data, end, closers < start, kinds)
    if gap == start:  # Chinese is often typed with ASCII ! and ?
        following = kind_at(data, start + (data[start] == _QUOTE), kinds)
        return bool(following & UNSPACED) and data[end] != _PERIOD and data[end] < 0x80
    ellipsis = data[end] == 0xE2 or (data[end] == _PERIOD and closers - end > 1)
    if following & LOWER and (ellipsis or closers < gap):  # "Go!" he said
        return False
    if data[end] != _PERIOD or closers - end > 1:
        return True
    return _period_ends_sentence(data, first, end, start, last, kinds)


@inline
def _is_particle(data: Bytes, start: int, last: int) -> bool:
    """Return whether a Japanese particle continues the sentence, as in 「出た。」と言った。"""
    code = code_at(data, start)
    if code == _TO and _is_listed(data, start + 3, min(start + 9, last), _WORDS_AFTER_TO):
        return False
    return code in _PARTICLES


@inline
def _opens_verse_number(data: Bytes, mark: int, start: int, last: int, kinds: Kinds) -> bool:
    """Return whether the danda at `mark` opens a verse's number, as in ॥१॥ and ॥ २.४७ ॥."""
    if code_at(data, mark) not in _DANDAS:
        return False
    stop = skip(data, start, last, DIGIT, kinds)
    while start < stop < last - 1 and data[stop] in (0x2D, _PERIOD):
        stop = skip(data, stop + 1, last, DIGIT, kinds)
    closing = stop + (data[stop] == 0x20)
    return start < stop and closing < last and code_at(data, closing) in _DANDAS


@inline
def _wide_period_ends_sentence(data: Bytes, end: int, stands_apart: bool, kinds: Kinds) -> bool:
    """Return whether the full-width period at `end` ends a sentence.

    Between other characters it is a decimal point, or parts a name, as in 约翰．史密斯.
    """
    previous = before(data, end)
    kind, is_hiragana = kind_at(data, previous, kinds), 0x3041 <= code_at(data, previous) <= 0x3096
    return is_hiragana or kind & CLOSER != 0 or (stands_apart and not kind & DIGIT)


@inline
def _period_ends_sentence(
    data: Bytes, first: int, end: int, start: int, last: int, kinds: Kinds
) -> bool:
    """Return whether the lone period at `end` is more than part of an abbreviation or number.

    A sentence ends in "left. We" and in "U.S. The", but not in "Dr. Li" or in "U.S. Army".
    """
    following = kind_at(data, start, kinds)
    word = end
    if end >= first + SCAN_BYTES:  # most words, without a branch for each letter
        word -= leading_zeros(~bytes_within(data, end - SCAN_BYTES, 0x61, 0x7A))
    while word > first and (
        data[word - 1] == _PERIOD or kind_at(data, before(data, word), kinds) & LETTER
    ):
        word = before(data, word)
    if word == end:
        return True
    if _is_listed(data, word, end, _TITLES):
        return False
    if following & DIGIT and _is_listed(data, word, end, _BEFORE_NUMBERS):
        return False
    letter = before(data, end)
    if letter == word:  # an initial, unless it ends a contraction such as "don't"
        alone = word == first or not kind_at(data, before(data, word), kinds) & CLOSER
    else:  # U.S., Ph.D.
        alone = data[letter - 1] == _PERIOD
    is_initial = alone and kind_at(data, letter, kinds) & (UPPER | LOWER) != 0
    if is_initial or _is_listed(data, word, end, _ABBREVIATIONS):
        stop = skip(data, start, last, LETTER, kinds)
        typical = bool(following & UPPER) and _is_listed(data, start, stop, _FIRST_WORDS)
        return typical and (stop == last or data[stop] != _PERIOD)
    is_list_number = end - word <= 2 and kind_at(data, word, kinds) & DIGIT != 0
    return not (is_list_number and (word == first or data[word - 1] == 0x0A))


@inline
def _is_listed(data: Bytes, start: int, stop: int, words: UInt64s) -> bool:
    if not 0 < stop - start <= 8:
        return False
    packed = eight_bytes(data, start, stop) | _CASE_BITS
    listed = False
    for index in range(len(words)):
        listed |= words[index] == packed
    return listed
