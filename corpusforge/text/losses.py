"""Counts the characters that become the unknown token, or get no token at all."""

import json
from contextlib import suppress
from functools import lru_cache

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import ATTACHED, SPACE, after, character_kinds, code_at
from corpusforge.text.marking import count_characters
from corpusforge.text.steps.patterns import characters_in, regex_of
from corpusforge.text.steps.pipeline import flatten
from corpusforge.text.steps.word_buffer import CODES, Unsupported
from corpusforge.text.token_bytes import BYTE_ALPHABET, is_byte_level
from corpusforge.text.tokenizer import Tokenizer

_UNKNOWN = "<no token for this>"


def count_lost(tokenizer: Tokenizer, texts: Texts, tokens: Tokens, offsets: Int64s) -> Int32s:
    """Return the number of lost characters in each text. Text t has tokens from offsets[t] on."""
    unknown = tokenizer.vocabulary.roles.get("unk", -1)
    return _count(texts, tokens, offsets, unknown, _needs_token(tokenizer))


@lru_cache(maxsize=8)
def with_unknown_token(tokenizer: Tokenizer) -> Tokenizer | None:
    """Return a BPE that gives an unknown token where this one drops a character, or else None.

    The library shifts the spans after a dropped character, so they do not show which it was.
    """
    spec, specials = tokenizer.spec, tokenizer.vocabulary.specials
    model, has_bytes = spec["model"], is_byte_level(spec["pre_tokenizer"])
    if model["type"] != "BPE" or model["unk_token"] is not None:
        return None
    is_plain = not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
    if is_plain and has_bytes and all(map(model["vocab"].__contains__, BYTE_ALPHABET)):
        return None
    pieces = [_UNKNOWN, *(piece for piece in model["vocab"] if piece not in specials)]
    ids = {piece: number for number, piece in enumerate(pieces)}
    model = model | {"vocab": ids, "merges": [], "unk_token": _UNKNOWN, "fuse_unk": False}
    added = [t | {"special": False} for t in spec["added_tokens"] if t["content"] not in specials]
    revised = spec | {"model": model, "added_tokens": added, "post_processor": None}
    return Tokenizer(tokenizer.name, json.dumps(revised))


@lru_cache(maxsize=8)
def _needs_token(tokenizer: Tokenizer) -> Bools:
    """Return, for each code point, whether it is lost if no token's span covers it."""
    needs = character_kinds() & (SPACE | ATTACHED) == 0
    for step in flatten(tokenizer.spec["normalizer"], "normalizers"):
        if step["type"] == "Replace" and step["content"].strip():
            with suppress(Unsupported):  # the span of a replacement has only the last character
                needs[:CODES] &= ~characters_in(regex_of(step["pattern"]))
    return np.asarray(needs)


@kernel
def _count(
    texts: Texts, tokens: Tokens, token_offsets: Int64s, unknown: int, needs: Bools
) -> Int32s:
    """Count each text's characters that an unknown token covers, or that need a token and lack one.

    "a☃ b" loses one character, whether the snowman becomes the unknown token or is dropped. The
    space needs no token.
    """
    data, offsets = texts
    counts = np.empty(len(offsets) - 1, np.int32)
    for text in range(len(counts)):
        lost, covered, last = 0, offsets[text], token_offsets[text + 1]
        for token in range(token_offsets[text], last):
            start, stop = tokens.starts[token], tokens.stops[token]
            if start - covered > (data[covered] == 0x20):
                lost += _count_uncovered(data, covered, start, needs)
            if tokens.ids[token] == unknown:
                lost += count_characters(data[max(start, covered) : stop])
            elif token + 1 < last:  # the next may share a character with this one, and be unknown
                stop = min(stop, tokens.starts[token + 1])
            covered = max(covered, stop)
        counts[text] = lost + _count_uncovered(data, covered, offsets[text + 1], needs)
    return counts


@inline
def _count_uncovered(data: Bytes, position: int, stop: int, needs: Bools) -> int:
    count = 0
    while position < stop:
        count += needs[code_at(data, position)]
        position = after(data, position)
    return count
