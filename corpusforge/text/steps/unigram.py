"""SentencePiece's Unigram: the split with the highest sum of scores, by Viterbi's algorithm."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Int32s
from corpusforge.text.buffers import Tokens
from corpusforge.text.steps.trie import PIECE, Trie, build_trie, child_of
from corpusforge.text.steps.word_buffer import (
    DECLINED,
    MISSING,
    WordBuffer,
    emit_tokens,
    put_token,
    word_at,
)
from corpusforge.text.tokenizer import Tokenizer

Floats = NDArray[np.float64]
_UNKNOWN_PENALTY = 10.0


class _Model(NamedTuple):
    trie: Trie
    scores: Floats  # by node; minus infinity where no piece ends
    unknown: int  # one token for each run of characters that have no piece
    unknown_score: float


class _Lattice(NamedTuple):
    """Holds the best split of the text up to each position between characters."""

    scores: Floats
    origins: Int32s
    ids: Int32s


def read_unigram(tokenizer: Tokenizer) -> Callable[[WordBuffer], Tokens]:
    model, specials = tokenizer.spec["model"], tokenizer.vocabulary.specials
    pieces = enumerate(model["vocab"])
    trie = build_trie({piece: index for index, (piece, _) in pieces if piece not in specials})
    scores = np.array([score for _, score in model["vocab"]], np.float64)
    unknown = DECLINED if model["unk_id"] is None or model["byte_fallback"] else model["unk_id"]
    by_node = np.append(scores, -np.inf)[trie.nodes[:, PIECE]]
    tables = _Model(trie, by_node, unknown, float(scores.min()) - _UNKNOWN_PENALTY)
    return lambda words: emit_tokens(_split, len(words.codes), tables, words)


@kernel
def _split(tokens: Tokens, model: _Model, words: WordBuffer) -> int:
    codes, places, spans = words
    size, count = len(codes) + 1, 0
    lattice = _Lattice(np.full(size, -np.inf), np.empty(size, np.int32), np.empty(size, np.int32))
    for word in range(len(spans)):
        start, stop, token = word_at(spans, word)
        if token == MISSING:
            _find_best_path(model, codes, start, stop, lattice)
        else:
            lattice.origins[stop], lattice.ids[stop] = start, token
        count = _trace(lattice, places, start, stop, tokens, count)
    return count


@inline
def _find_best_path(model: _Model, codes: Int32s, start: int, stop: int, lattice: _Lattice) -> None:
    """Fill the lattice for the word start:stop with the best score, last piece and its origin.

    If a and b score -2 each and ab scores -3, the end of "ab" gets -3 and the piece ab.
    """
    trie, lattice.scores[start] = model.trie, 0.0
    for origin in range(start, stop):
        so_far = lattice.scores[np.uint32(origin)]
        node = child_of(trie, 0, codes[np.uint32(origin)])
        if node == MISSING or trie.nodes[np.uint32(node), PIECE] == MISSING:
            joins = origin > start and lattice.ids[origin] == model.unknown
            first = lattice.origins[origin] if joins else origin
            _relax(lattice, origin + 1, model.unknown_score + so_far, first, model.unknown)
        end = origin + 1
        while node != MISSING:
            row = np.uint32(node)
            _relax(lattice, end, model.scores[row] + so_far, origin, trie.nodes[row, PIECE])
            if end == stop:
                break
            node = child_of(trie, node, codes[np.uint32(end)])
            end += 1


@inline
def _relax(lattice: _Lattice, end: int, score: float, origin: int, piece: int) -> None:
    """Keep the better way to `end`, or in a tie the earlier. A branch here would often miss."""
    at = np.uint32(end)
    better = -np.int32(score > lattice.scores[at])
    lattice.scores[at] = max(score, lattice.scores[at])
    lattice.origins[at] ^= (lattice.origins[at] ^ origin) & better
    lattice.ids[at] ^= (lattice.ids[at] ^ piece) & better


@inline
def _trace(
    lattice: _Lattice, places: Int32s, start: int, stop: int, tokens: Tokens, count: int
) -> int:
    """Append the best path's tokens, which it meets from last to first."""
    end = stop
    while end > start:
        count, end = count + 1, lattice.origins[np.uint32(end)]
    token = count
    while stop > start:
        token, origin = token - 1, lattice.origins[np.uint32(stop)]
        put_token(tokens, token, lattice.ids[np.uint32(stop)], places, origin, stop)
        stop = origin
    return count
