"""GPT-2's byte-level BPE: cut by its regex, then merge the bytes of each match."""

import unicodedata
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from corpusforge.arrays import Bools, Bytes, Int32s
from corpusforge.jit import inline, kernel
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import after, before, code_at
from corpusforge.text.spellings import BYTE_ALPHABET
from corpusforge.text.splitting.alphabet import may_hold, opening_pairs
from corpusforge.text.splitting.common import (
    DECLINED,
    LONGEST_WORD,
    MISSING,
    Split,
    Splitter,
    empty_tokens,
    first_tokens,
)
from corpusforge.text.splitting.merges import Merges, merge_matches, read_merges
from corpusforge.text.tokenizer import Tokenizer

_UNSURE, _LETTER, _NUMBER, _OTHER, _SPACE = range(5)
_BY_CATEGORY = {"L": _LETTER, "N": _NUMBER, "P": _OTHER, "S": _OTHER}


class _Model(NamedTuple):
    merges: Merges
    classes: Bytes
    added: Bools  # `opening_pairs` of the added tokens
    is_plain: Bools  # by byte: it is a whole character that no word is declined for


def byte_bpe_splitter(tokenizer: Tokenizer, added: Iterable[str]) -> Splitter:
    """For files with no normaliser but NFC, and GPT-2's pre-tokenizer."""
    model, specials = tokenizer.spec["model"], tokenizer.vocabulary.specials
    ids = {**model["vocab"], **dict.fromkeys(specials, MISSING)}
    merges = read_merges(ids, model["merges"], BYTE_ALPHABET)
    classes, openings = _character_classes(), opening_pairs(added)
    is_plain = (classes[:256] != _UNSURE) & (merges.byte_ids != MISSING) & ~openings.any(axis=1)
    is_plain[0x80:] = False
    return partial(_split, _Model(merges, classes, openings, is_plain))


@cache
def _character_classes() -> Bytes:
    """Only characters that NFC leaves alone anywhere, and whose class every Unicode agrees on."""
    characters = list(map(chr, range(0x10000)))
    now, then = (
        np.array([_BY_CATEGORY.get(name[0], _UNSURE) for name in map(data.category, characters)])
        for data in (unicodedata, unicodedata.ucd_3_2_0)
    )
    stable = np.array(list(map(partial(unicodedata.is_normalized, "NFC"), characters)))
    classes = np.where((now == then) & stable, now, _UNSURE).astype(np.uint8)
    classes[0x1100:0x1200] = _UNSURE  # Hangul letters that compose
    classes[[0x09, 0x0A, 0x0D, 0x20, 0xA0]] = _SPACE
    return classes


@kernel
def _split(model: _Model, words: Texts) -> Split:
    data, offsets = words
    counts, matches = np.zeros(len(offsets) - 1, np.int32), np.empty((offsets[-1], 3), np.int32)
    tokens, total = empty_tokens(offsets[-1] + 1), 0
    found = _find_matches(model, words, matches, counts)
    merge_matches(model.merges, data, matches[:found], tokens)
    for word in range(len(counts)):
        if counts[word] != DECLINED:
            counts[word] = _move_tokens(data, offsets[word], offsets[word + 1], tokens, total)
            total += counts[word]
    return Split(first_tokens(tokens, total), counts)


@inline
def _find_matches(model: _Model, words: Texts, matches: Int32s, counts: Int32s) -> int:
    """List and count the starts and stops of the regex's matches, or decline their word."""
    data, offsets = words
    found = plain_until = 0
    for word in range(len(counts)):
        start, high, earlier = offsets[word], offsets[word + 1], found
        if plain_until < start:
            plain_until = start
        while plain_until < offsets[-1] and model.is_plain[data[np.uint64(plain_until)]]:
            plain_until += 1
        is_sure = high <= plain_until or _is_sure(model, data, start, high)
        while is_sure and start < high:
            stop = _match_end(data, start, high, model.classes)
            matches[found, 0], matches[found, 1] = start, stop
            is_sure, start, found = stop - start <= LONGEST_WORD, stop, found + 1
        if not is_sure:
            counts[word], found = DECLINED, earlier
    return found


@inline
def _move_tokens(data: Bytes, start: int, stop: int, tokens: Tokens, first: int) -> int:
    """Close a word's tokens up from number `first` on. Each stands for whole characters."""
    token = first
    while start < stop:
        later = tokens.stops[start]
        tokens.ids[token], tokens.starts[token] = tokens.ids[start], before(data, start + 1)
        tokens.stops[token] = after(data, before(data, later))
        start, token = later, token + 1
    return token - first


@inline
def _is_sure(model: _Model, data: Bytes, start: int, stop: int) -> bool:
    for position in range(start, stop):
        if model.merges.byte_ids[data[position]] == MISSING:
            return False
        if data[position] & 0xC0 != 0x80:
            code = code_at(data, position)
            if code >= len(model.classes) or model.classes[code] == _UNSURE:
                return False
    return not may_hold(data, start, stop, model.added)


@inline
def _match_end(data: Bytes, start: int, stop: int, classes: Bytes) -> int:
    r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
    if data[start] == ord("'") and start + 1 < stop:
        one, two = data[start + 1], data[start + 2] if start + 2 < stop else 0
        if one in (ord("s"), ord("t"), ord("m"), ord("d")):
            return start + 2
        if (one in (ord("r"), ord("v")) and two == ord("e")) or one == two == ord("l"):
            return start + 3
    end = start + (data[start] == 0x20 and start + 1 < stop)
    kind = classes[code_at(data, end)]
    while end < stop and classes[code_at(data, end)] == kind:
        end = after(data, end)
    if kind == _SPACE and end < stop:  # the last of several goes with what follows
        return max(before(data, end), after(data, start))
    return end
