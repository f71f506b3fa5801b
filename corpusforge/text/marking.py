"""Carry the structure of the text over to its tokens, whatever tokenizer made them."""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int32s, Int64s
from corpusforge.kernels.bits import low_bits
from corpusforge.marks import CAPITALISED, WORD
from corpusforge.simd import SCAN_BYTES, bytes_within, count_ones, prefetch
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import (
    ATTACHED,
    LETTER,
    SPACE,
    UPPER,
    Kinds,
    after,
    before,
    kind_at,
    skip,
)
from corpusforge.text.sentences import Starts
from corpusforge.text.token_chunks import TokenChunk, span_of

_STRIDE = 64  # cuts that a few vector instructions compare


@kernel
def mark_words(texts: Texts, tokens: Tokens, token_offsets: Int64s, kinds: Kinds) -> Bytes:
    """Mark each token that has an edge of a word between it and the tokens before.

    `Un` `##able` `,` `图` `书` -> WORD, -, WORD, WORD, WORD, the first two CAPITALISED.
    A pre-token cut by a `CutRule` gets the same marks alone as it would in its text.
    """
    data, offsets = texts
    marks = np.empty(len(tokens.ids), np.uint8)
    for text in range(len(offsets) - 1):
        covered, capital = offsets[text], 0
        for token in range(token_offsets[text], token_offsets[text + 1]):
            start, stop = tokens.starts[token], tokens.stops[token]
            mark = WORD if _has_edge(data, offsets[text], covered, start, kinds) else 0
            if mark:
                initial = skip(data, start, stop, SPACE, kinds)
                # A token of white space alone is part of the next word only if it ends in a space.
                leads_in = start < stop < offsets[text + 1] and data[stop - 1] == 0x20
                upper = (initial < stop or leads_in) and kind_at(data, initial, kinds) & UPPER
                capital = CAPITALISED if upper else 0
            marks[token] = mark | capital
            covered = max(covered, stop)
    return marks


@inline
def _has_edge(data: Bytes, text_start: int, position: int, last: int, kinds: Kinds) -> bool:
    """Return whether a word starts anywhere from `position` to `last`, inclusive.

    A word is a run of letters, or any other single character; a space before it is part of it.
    """
    while position <= last:
        here = kind_at(data, position, kinds)
        if here & SPACE or (position == text_start and not here & ATTACHED):
            return True
        if not here & ATTACHED and data[position - 1] != 0x20:
            base = before(data, position)
            while base > text_start and kind_at(data, base, kinds) & ATTACHED:
                base = before(data, base)
            if not here & kind_at(data, base, kinds) & LETTER:
                return True
        position = after(data, position)
    return False


@kernel
def mark_starts(data: Bytes, chunk: TokenChunk, starts: Starts, kinds: Kinds) -> int:
    """Add each start's marks to its first token, unless a token straddles it and so joins both.

    Return how many of the starts have their first token in this chunk.
    """
    cuts, words, table, _, marks, offsets, _ = chunk
    edges, pre_tokens = np.empty_like(starts.positions), np.empty_like(starts.positions)
    count = pre_token = start = 0
    for index, position in enumerate(starts.positions):
        prefetch(data, starts.positions[min(index + 16, len(edges) - 1)] - 1)
        edges[count] = edge = position - (data[position - 1] == 0x20)
        if edge >= cuts[-1]:
            break
        prefetch(cuts, pre_token + 4 * _STRIDE)
        prefetch(cuts, pre_token + 4 * _STRIDE + 16)
        pre_tokens[count] = pre_token = _pre_token_at(cuts, pre_token, edge)
        count += 1
    for index in range(count):
        nearer = pre_tokens[min(index + 8, count - 1)]
        further = pre_tokens[min(index + 16, count - 1)]
        prefetch(words, further)
        prefetch(offsets, further)
        prefetch(cuts, further)
        prefetch(table.outlines, table.outlines.shape[1] * words[nearer])
        prefetch(marks, offsets[nearer])
        edge, pre_token = edges[index], pre_tokens[index]
        token = offsets[pre_token]
        while token < len(marks):
            while offsets[pre_token + 1] <= token:
                pre_token += 1
            start, stop = span_of(table, words[pre_token], token - offsets[pre_token])
            if cuts[pre_token] + stop > edge:
                break
            token += 1
        if token == len(marks):
            return index
        initial = skip(data, cuts[pre_token] + start, edge, SPACE, kinds)
        if marks[token] & WORD and initial >= edge:
            marks[token] |= starts.marks[index]
    return count


@inline
def _pre_token_at(cuts: Int32s, pre_token: int, position: int) -> int:
    """Return the last pre-token from this one on that starts at or before `position`."""
    passed, limit = _STRIDE, np.int32(position)
    while passed == _STRIDE and pre_token + _STRIDE < len(cuts):
        found = np.int32(0)
        for step in range(_STRIDE):
            found = np.int32(found + (cuts[np.uint64(pre_token + 1 + step)] <= limit))
        pre_token, passed = pre_token + int(found), int(found)
    while passed == _STRIDE and cuts[pre_token + 1] <= position:
        pre_token += 1
    return pre_token


@kernel
def count_characters(data: Bytes) -> int:
    """Count the characters of padded text, but for ASCII white space and controls."""
    count = 0
    for block in range(0, len(data), SCAN_BYTES):
        leads = bytes_within(data, block, 0x21, 0x7F) | bytes_within(data, block, 0xC0, 0xFF)
        count += count_ones(leads & low_bits(len(data) - block))
    return count
