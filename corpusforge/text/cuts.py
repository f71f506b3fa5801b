"""Cuts text into pre-tokens: short runs, such as words, that can be tokenised on their own."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int32s
from corpusforge.kernels.bits import SPARE, list_bits, low_bits
from corpusforge.simd import SCAN_BYTES, bytes_within, load_unaligned, trailing_zeros
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import after, before, code_at

_SLICE_BYTES = 5 << 20  # a whole task, as a rule: the tables are in the cache for longer


class CutRule(NamedTuple):
    """Says whether text may be cut between two characters: never in a word, or after one space."""

    classes: NDArray[np.uint16]  # by code point, the last for all later ones; ASCII's are its codes
    cuts: Bools  # by two classes
    ascii_cuts: Bools  # the same, by two bytes as one number
    leans: Bools  # by class: it may change the character before it, so no cut precedes that one
    indents: Bools  # by byte: whether to cut between two spaces before it
    ends_words: bool  # it cuts between any ASCII letter or digit and a space
    parts_stops: bool  # ... and on both sides of a comma or period between those
    # For a tokenizer that treats the start of a text apart: a byte to put before a later
    # pre-token while it is tokenised, which every cut may follow. Otherwise -1.
    lead: int

    @classmethod
    def of(cls, classes: Array, cuts: Bools, leans: Bools, indents: Bools, lead: int = -1) -> Self:
        """Make the rule's tables.

        `indents` covers ASCII, and a code point with no class has no cut.
        """
        classes, ascii_cuts = np.append(classes, len(cuts)), np.pad(cuts[:128, :128].T, (0, 128))
        leans, indents = np.pad(leans, (0, 1)), np.pad(indents, (0, 128))
        tables = np.pad(cuts, (0, 1)), ascii_cuts.ravel(), leans, indents
        in_words, stops = [code for code in range(128) if chr(code).isalnum()], list(b",.")
        ends_words = bool(cuts[in_words, 0x20].all())
        parts_stops = bool(cuts[np.ix_(in_words, stops)].all() and cuts[stops, 0x20].all())
        return cls(classes.astype(np.uint16), *tables, ends_words, parts_stops, lead)


_NONE = np.zeros(128, np.bool_)
NO_CUTS = CutRule.of(np.arange(128), np.outer(_NONE, _NONE), _NONE, _NONE)


def cut_slices(texts: Texts, rule: CutRule) -> Iterator[Int32s]:
    """Yield the ascending positions that cut the texts into pre-tokens, from 0 to their end.

    They come a slice of the text at a time, and each run repeats the last of the one before.
    """
    last = 0
    for start in range(0, texts.offsets[-1], _SLICE_BYTES):
        first_text = int(np.searchsorted(texts.offsets, start, "right")) - 1
        cuts = _cut(rule, texts, first_text, start, start + _SLICE_BYTES)
        cuts[0] = last
        last = int(cuts[-1])
        yield cuts


@kernel
def _cut(rule: CutRule, texts: Texts, text: int, start: int, stop: int) -> Int32s:
    """Return one spare entry, and then the cuts in (start, stop], which begin in this text."""
    data, offsets = texts
    cuts, count = np.empty(min(stop, offsets[-1]) - start + 1 + SPARE, np.int32), 1
    while text + 1 < len(offsets) and offsets[text] < stop:
        first, end = max(offsets[text], start) + 1, offsets[text + 1]
        limit = min(end, stop + 1)
        for block in range(first, limit, SCAN_BYTES):
            count = list_bits(_cuts_in(rule, data, block, limit, end), block, cuts, count)
        cuts[count] = end
        count, text = count + (first <= end <= stop), text + 1
    return cuts[:count]


@inline
def _cuts_in(rule: CutRule, data: Bytes, block: int, limit: int, end: int) -> np.uint64:
    """Return a bit for each of the 64 bytes from `block` that a cut precedes, short of `limit`.

    The text goes on to `end`. BERT's rule cuts "Hi, you" before the bytes 2 and 3, so the block
    from byte 1 gives 0b110. The commonest cuts are found at once, and the others one by one.
    """
    after_word, one = _letters_and_digits(data, block - 1), np.uint64(1)
    spaces = bytes_within(data, block, 0x20, 0x20) & bytes_within(data, block + 1, 0, 0x7F)
    indents = spaces & ~bytes_within(data, block + 1, 0x20, 0x20) & low_bits(end - 1 - block)
    indents &= bytes_within(data, block + 2, 0, 0x7F)
    edges = ~bytes_within(data, block - 1, 0x20, 0x20) | indents
    edges &= ~(after_word & _letters_and_digits(data, block)) & low_bits(limit - block)
    bits = after_word & spaces & edges if rule.ends_words else np.uint64(0)
    if rule.parts_stops:
        stops = _stops(data, block) & bytes_within(data, block + 1, 0, 0x7F)
        bits |= (after_word & stops | _stops(data, block - 1) & spaces) & edges
    edges &= ~bits & ~bytes_within(data, block, 0x80, 0xBF)
    known, kind = -1, np.uint64(0)  # where the last character looked up ends, and its class
    while edges:
        index, edges = trailing_zeros(edges), edges & (edges - one)
        position = block + index
        around = np.int64(load_unaligned(data, position - 1))
        if around & 0x808080:
            earlier = kind if known == position else _class_at(rule, data, before(data, position))
            known, kind = after(data, position), _class_at(rule, data, position)
            is_cut = rule.cuts[earlier, kind] and not rule.leans[_class_at(rule, data, known)]
        else:
            is_indent = (around & 0xFFFF == 0x2020) & rule.indents[np.uint8(around >> 16)]
            is_cut = rule.ascii_cuts[np.uint16(around)] | is_indent
        bits |= np.uint64(is_cut) << np.uint64(index)
    return np.uint64(bits)


@inline
def _letters_and_digits(data: Bytes, block: int) -> np.uint64:
    letters = bytes_within(data, block, 0x41, 0x5A) | bytes_within(data, block, 0x61, 0x7A)
    return np.uint64(letters | bytes_within(data, block, 0x30, 0x39))


@inline
def _stops(data: Bytes, block: int) -> np.uint64:
    return np.uint64(bytes_within(data, block, 0x2C, 0x2C) | bytes_within(data, block, 0x2E, 0x2E))


@inline
def _class_at(rule: CutRule, data: Bytes, position: int) -> np.uint64:
    return np.uint64(rule.classes[np.uint64(min(code_at(data, position), len(rule.classes) - 1))])
