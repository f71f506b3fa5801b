"""Ids back to words, without case or punctuation, so that it cannot matter how they were split.

In a script without spaces each character is a word, which *weighs* a part of an English one. The
weights give the translations of the Universal Declaration of Human Rights about the same total.
"""

import unicodedata
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Ids, Int64s, Lists
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import COPY_BYTES, copy_ahead, load_unaligned
from corpusforge.text.buffers import PADDING
from corpusforge.text.characters import ATTACHED, UNSPACED, character_kinds
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.unicode import category_runs

WORD = 12  # the weight of a word between spaces
_HAN, _KANA, _THAI = 7, 4, 3  # of a character. Lao, Khmer, Burmese and Tibetan go with Thai.
_FIRST_WIDE = 0x2E80  # from here on, scripts have more letters than one byte tells apart
_OPERATORS = "-*/\\%&#@!()[]{}"  # beside Unicode's symbols, such as + and ×

# A character's entry has its folded code point, the bytes to write of that, its weight, and
# whether a word ends with it. What has no weight joins the word before.
_WIDTH, _WEIGHT, _ENDS = 24, 26, 1 << 30
# A token's row has its letters, and last their number and whether a gap comes before and after.
_FACTS, _GAP_BEFORE, _GAP_AFTER, _IRREGULAR = COPY_BYTES - 1, 16, 32, 64


class Words(NamedTuple):
    """Documents as words, whose letters lie end to end."""

    letters: Bytes  # with PADDING
    starts: Ids  # word w has letters starts[w]:starts[w + 1]
    weights: Bytes
    offsets: Int64s  # document d has words offsets[d]:offsets[d + 1]


class WordReader(NamedTuple):
    """Turns the ids of one tokenizer into words."""

    spellings: Lists  # by id
    rows: Bytes  # by id
    is_strict: bool

    @classmethod
    def of(cls, tokenizer: Tokenizer, is_strict: bool) -> Self:
        """Return a reader. A strict one keeps operators, and confuses no two letters.

        Short texts need that. Runs of eight words do not, and are found faster in fewer bytes.
        """
        values, offsets = read_token_bytes(tokenizer)
        spellings = Lists(values.copy(), offsets)
        if "unk" in (roles := tokenizer.vocabulary.roles):  # which often stands for punctuation
            spellings.at(roles["unk"])[:] = ord(" ")
        return cls(spellings, _token_rows(spellings, _characters(is_strict)), is_strict)

    def read(self, ids: Array, offsets: Array, documents: Int64s) -> Words:
        """Return the words of some of the documents that these offsets divide the ids into."""
        spans = offsets[documents].astype(np.int64), offsets[documents + 1].astype(np.int64)
        return Words(*_read(ids, *spans, self.spellings, self.rows, _characters(self.is_strict)))


@cache
def _characters(is_strict: bool) -> Ids:
    """Return the entry of each code point."""
    names, lengths = category_runs()

    def is_one_of(classes: str) -> Array:
        return np.repeat([name[0] in classes for name in names], lengths)

    kinds, is_letter, is_mark = character_kinds(), is_one_of("LN"), is_one_of("M")
    is_operator = is_one_of("S" * is_strict)
    is_operator[list(map(ord, _OPERATORS))] = is_strict
    entries = np.arange(len(kinds), dtype=np.uint32)
    is_raised = is_strict & np.repeat([name == "No" for name in names], lengths)  # 10² is not 102
    foldable = np.flatnonzero((is_letter & ~is_raised)[:0x20000])
    entries[foldable] = list(map(_fold, map(chr, foldable.tolist())))

    is_alone = is_letter & (kinds & UNSPACED > 0)
    weights = is_letter * np.uint8(WORD)
    weights[is_alone] = _HAN
    weights[is_alone & (entries < _FIRST_WIDE)] = _THAI
    weights[is_alone & (entries >= ord("ぁ")) & (entries < ord("㐀"))] = _KANA
    is_wide = entries >= (0x80 if is_strict else _FIRST_WIDE)
    widths = (is_letter | is_mark | is_operator) * (is_wide * np.uint8(1 + is_strict) + 1)
    entries |= widths.astype(np.uint32) << _WIDTH | weights.astype(np.uint32) << _WEIGHT
    entries[is_alone | ~(is_letter | (kinds & ATTACHED > 0))] |= _ENDS
    return entries


def _fold(character: str) -> int:
    folded = unicodedata.normalize("NFKC", character).casefold()
    return ord(folded[0] if len(folded) == 1 or character.isalpha() else character)


@kernel
def _token_rows(spellings: Lists, characters: Ids) -> Bytes:
    """Return each token's row. A regular token is ASCII, and no more than a word between gaps."""
    data, bounds = spellings
    rows = np.zeros((len(bounds) - 1, COPY_BYTES), np.uint8)
    for token, row in enumerate(rows):
        count, facts = 0, 0 if bounds[token] < bounds[token + 1] else _IRREGULAR
        for byte in data[bounds[token] : bounds[token + 1]]:
            entry = characters[byte] if byte < 0x80 else np.uint32(0)
            if entry >> _WIDTH == _ENDS >> _WIDTH:
                facts |= _GAP_AFTER if count else _GAP_BEFORE | _GAP_AFTER
            elif entry >> _WEIGHT == WORD and count < _FACTS and not (count and facts & _GAP_AFTER):
                row[count], count, facts = entry, count + 1, facts & ~_GAP_AFTER
            else:
                facts |= _IRREGULAR
        row[_FACTS] = facts | count
    return rows


@kernel
def _read(
    ids: Array, firsts: Int64s, stops: Int64s, spellings: Lists, rows: Bytes, characters: Ids
) -> tuple[Bytes, Ids, Bytes, Int64s]:
    """Return the fields of `Words`, from the UTF-8 that the ids spell.

    The tokens "Ka", "yak", "'s", " 海" give the words "kayak", "s" and "海", weighing 12, 12 and 7.
    """
    data, bounds = spellings
    most = PADDING
    for document in range(len(firsts)):
        for token in ids[firsts[document] : stops[document]]:
            most += bounds[token + 1] - bounds[token]
    letters = np.empty(most + most // 2, np.uint8)  # two bytes of UTF-8 may become three
    starts, weights = np.empty(most, np.uint32), np.empty(most, np.uint8)
    offsets, length, words = np.zeros(len(firsts) + 1, np.int64), np.uint64(0), np.uint64(0)
    for document in range(len(firsts)):
        opening, in_gap, code, due = length, True, 0, 0
        for token in ids[firsts[document] : stops[document]]:
            # Words start unpredictably, so each step stores a start and has no branch to count it.
            facts = rows[token, _FACTS]
            if facts < _IRREGULAR:
                copy_ahead(rows, COPY_BYTES * np.int64(token), letters, np.int64(length))
                starts[words], weights[words], count = length, WORD, facts & _FACTS
                words += np.uint64((count > 0) & (in_gap | (facts & _GAP_BEFORE > 0)))
                length, in_gap = length + np.uint64(count), facts >= _GAP_AFTER
                continue
            for place in range(np.uint64(bounds[token]), np.uint64(bounds[token + 1])):
                byte = int(np.int64(data[place]))
                if byte < 0x80:
                    code = byte
                elif byte >= 0xC0:  # a character may run over several tokens
                    due = 1 + (byte >= 0xE0) + (byte >= 0xF0)
                    code = byte & (0x3F >> due)
                    continue
                else:
                    code, due = code << 6 | byte & 0x3F, due - 1
                    if due or code >= len(characters):
                        continue
                entry = characters[np.uint64(code)]
                weight, ends = entry >> _WEIGHT & 15, entry >= _ENDS
                starts[words], weights[words] = length, weight
                words += np.uint64((weight > 0) & (in_gap | ends))
                for index in range(3):
                    letters[length + np.uint64(index)] = entry >> 8 * index
                length += np.uint64(entry >> _WIDTH & 3)
                in_gap = ends | (in_gap & (weight == 0))
        # Operators that open a document join its first word, or else are its only one.
        starts[offsets[document]] = opening
        if words == offsets[document] and length > opening:
            weights[words], words = 0, words + np.uint64(1)
        offsets[document + 1] = words
    starts[words] = length
    return letters, starts[: words + np.uint64(1)], weights[:words], offsets


@inline
def hash_letters(letters: Bytes, start: int, stop: int) -> np.uint64:
    """Return a hash of letters[start:stop], which may not be empty. It is not yet well mixed."""
    first, length = int(np.int64(start)), int(np.int64(stop - start))
    state, last = np.uint64(length) * GOLDEN, first + (length - 1 & ~7)
    for place in range(first, last, 8):
        state = (state ^ load_unaligned(letters, place)) * GOLDEN
        state ^= state >> np.uint64(32)
    return np.uint64(state ^ load_unaligned(letters, last) << np.uint64(8 * (-length & 7)))
