"""Ids back to words, without case or punctuation, so that it cannot matter how they were split."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bytes, Ids, Int64s, Lists, UInt64s
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.text.characters import ATTACHED, UNSPACED, character_kinds
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer

_ALONE = 1 << 24  # beside a letter: it is a word by itself
_INVISIBLE = 1 << 25
_SPACE = 0


class WordHashes(NamedTuple):
    """Documents as words: runs of letters and digits, or characters of scripts without spaces."""

    hashes: UInt64s  # a polynomial in GOLDEN, so those of neighbours combine
    letters: Bytes  # how many, up to 255
    offsets: Int64s  # document d has words offsets[d]:offsets[d + 1]


def word_spellings(tokenizer: Tokenizer) -> Lists:
    """Return each id's bytes. The unknown token is blank, as it often stands for punctuation."""
    spellings = read_token_bytes(tokenizer)
    spellings = Lists(spellings.values.copy(), spellings.offsets)
    if "unk" in (roles := tokenizer.vocabulary.roles):
        spellings.at(roles["unk"])[:] = ord(" ")
    return spellings


def read_words(ids: Array, offsets: Array, spellings: Lists) -> WordHashes:
    return WordHashes(*_read_words(ids, offsets, spellings, _letters()))


@cache
def _letters() -> Ids:
    """Return, by code point, its lower case or _SPACE."""
    kinds = character_kinds()
    letters = np.arange(len(kinds), dtype=np.uint32)
    letters[:0x20000] = [_fold(chr(code)) for code in range(0x20000)]
    letters[(kinds & UNSPACED > 0) & (letters != _SPACE)] |= _ALONE
    letters[(kinds & ATTACHED > 0) & (letters == _SPACE)] = _INVISIBLE
    return letters


def _fold(character: str) -> int:
    if unicodedata.category(character)[0] not in "LMN":
        return _SPACE
    return ord(unicodedata.normalize("NFKC", character).casefold()[0])


@kernel
def _read_words(
    ids: Array, offsets: Array, spellings: Lists, letters: Ids
) -> tuple[UInt64s, Bytes, Int64s]:
    """Return the fields of `WordHashes`, from the UTF-8 that the ids spell.

    The tokens "Ka", "yak", "'s", " 海" give the words "kayak", "s" and "海", of 5, 1 and 1 letters.
    """
    data, bounds = spellings
    most = 1
    for token in ids:
        most += bounds[token + 1] - bounds[token]
    hashes, lengths = np.empty(most, np.uint64), np.empty(most, np.uint8)
    firsts, count = np.zeros(len(offsets), np.int64), np.uint64(0)
    for document in range(len(offsets) - 1):
        word, length, code, due = np.uint64(0), 0, 0, 0
        for token in ids[offsets[document] : offsets[document + 1]]:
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
                    if due or code >= len(letters):
                        continue
                letter = np.uint64(letters[np.uint64(code)])
                # Words end unpredictably, so each step stores the word so far and has no branch.
                hashes[count], lengths[count] = word, min(length, 255)
                if letter < _ALONE:
                    is_letter = letter != _SPACE
                    count += np.uint64((length > 0) & (not is_letter))
                    word = (word * GOLDEN + letter) * np.uint64(is_letter)
                    length = (length + 1) * is_letter
                elif letter != _INVISIBLE:
                    count += np.uint64(length > 0)
                    hashes[count], lengths[count] = letter, 1
                    word, length, count = np.uint64(0), 0, count + np.uint64(1)
        hashes[count], lengths[count] = word, min(length, 255)
        count += np.uint64(length > 0)
        firsts[document + 1] = count
    return hashes[:count], lengths[:count], firsts
