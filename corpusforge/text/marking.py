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
from corpusforge.text.stretches import Stretch, span_of

_STRIDE = 64  # cuts that a few vector instructions compare


@kernel
def mark_words(texts: Texts, tokens: Tokens, token_offsets: Int64s, kinds: Kinds) -> Bytes:
    """Mark each token that has an edge of a word between it and the tokens before.

    `Un` `##able` `,` `图` `书` -> WORD, -, WORD, WORD, WORD, the first two CAPITALISED.
    A piece cut by a `CutRule` gets the same marks alone as it would in its text.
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
    """Whether a word starts anywhere from `position` to `last`, inclusive.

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
def mark_starts(data: Bytes, stretch: Stretch, starts: Starts, kinds: Kinds) -> int:
    """Add each start's marks to its first token, unless a token straddles it and so joins both.

    Says how many of the starts have their first token in this stretch.
    """
    cuts, words, table, _, marks, offsets, _ = stretch
    edges, pieces = np.empty_like(starts.positions), np.empty_like(starts.positions)
    count = piece = start = 0
    for position in starts.positions:
        edges[count] = edge = position - (data[position - 1] == 0x20)
        if edge >= cuts[-1]:
            break
        prefetch(cuts, piece + 4 * _STRIDE)
        prefetch(cuts, piece + 4 * _STRIDE + 16)
        pieces[count] = piece = _piece_at(cuts, piece, edge)
        count += 1
    for index in range(count):
        further, next_piece = pieces[min(index + 16, count - 1)], pieces[min(index + 8, count - 1)]
        prefetch(words, further)
        prefetch(offsets, further)
        prefetch(cuts, further)
        prefetch(table.outlines, table.outlines.shape[1] * words[next_piece])
        prefetch(marks, offsets[next_piece])
        edge, piece = edges[index], pieces[index]
        token = offsets[piece]
        while token < len(marks):
            while offsets[piece + 1] <= token:
                piece += 1
            start, stop = span_of(table, words[piece], token - offsets[piece])
            if cuts[piece] + stop > edge:
                break
            token += 1
        if token == len(marks):
            return index
        initial = skip(data, cuts[piece] + start, edge, SPACE, kinds)
        if marks[token] & WORD and initial >= edge:
            marks[token] |= starts.marks[index]
    return count


@inline
def _piece_at(cuts: Int32s, piece: int, position: int) -> int:
    """The last piece from this one on that starts at or before `position`."""
    passed, limit = _STRIDE, np.int32(position)
    while passed == _STRIDE and piece + _STRIDE < len(cuts):
        found = np.int32(0)
        for step in range(_STRIDE):
            found = np.int32(found + (cuts[np.uint64(piece + 1 + step)] <= limit))
        piece, passed = piece + int(found), int(found)
    while passed == _STRIDE and cuts[piece + 1] <= position:
        piece += 1
    return piece


@kernel
def count_characters(data: Bytes) -> int:
    """How many characters there are, but for ASCII white space and controls, in padded text."""
    count = 0
    for block in range(0, len(data), SCAN_BYTES):
        leads = bytes_within(data, block, 0x21, 0x7F) | bytes_within(data, block, 0xC0, 0xFF)
        count += count_ones(leads & low_bits(len(data) - block))
    return count
