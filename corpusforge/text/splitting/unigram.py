"""SentencePiece's Unigram: the split with the highest sum of scores, by Viterbi's algorithm."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusforge.arrays import Bools, Int32s
from corpusforge.jit import inline, kernel
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.splitting.alphabet import (
    characters_of,
    may_hold,
    next_run,
    normalise,
    opening_pairs,
    probe_alphabet,
)
from corpusforge.text.splitting.common import (
    DECLINED,
    LONGEST_WORD,
    MISSING,
    Split,
    Splitter,
    empty_tokens,
    first_tokens,
)
from corpusforge.text.splitting.trie import PIECE, Trie, build_trie, child_of
from corpusforge.text.tokenizer import Tokenizer

Floats = NDArray[np.float64]
_UNKNOWN_PENALTY = 10.0


class _Model(NamedTuple):
    trie: Trie
    scores: Floats  # by node; minus infinity where no piece ends
    unknown: int  # one token for each run of characters that have no piece
    unknown_score: float
    opener: int  # the code point put before each word
    alphabet: Int32s
    replaced: Bools  # `opening_pairs` of the strings that the normaliser replaces


class _Lattice(NamedTuple):
    """The best way to each position of a word, where position 1 is just after the opener."""

    scores: Floats
    origins: Int32s
    ids: Int32s


def unigram_splitter(tokenizer: Tokenizer, opener: str, replaced: Iterable[str]) -> Splitter:
    """For files that split at white space and put `opener` before each word."""
    model, specials = tokenizer.spec["model"], tokenizer.vocabulary.specials
    ids = {piece: index for index, (piece, _) in enumerate(model["vocab"]) if piece not in specials}
    alphabet = probe_alphabet(tokenizer.normalize, lambda character: character != opener)
    trie = build_trie(ids, {opener, *characters_of(alphabet)})
    scores = np.array([score for _, score in model["vocab"]], np.float64)
    unknown = MISSING if model["unk_id"] is None or model["byte_fallback"] else model["unk_id"]
    by_node = np.append(scores, -np.inf)[trie[:, PIECE]]
    rare = float(scores.min()) - _UNKNOWN_PENALTY
    tables = trie, by_node, unknown, rare, ord(opener), alphabet, opening_pairs(replaced)
    return partial(_split, _Model(*tables))


@kernel
def _split(model: _Model, words: Texts) -> Split:
    data, offsets = words
    tokens, counts = empty_tokens(2 * offsets[-1]), np.empty(len(offsets) - 1, np.int32)
    size = LONGEST_WORD + 2
    codes, places = np.empty(size, np.int32), np.empty(size, np.int32)
    lattice = _Lattice(np.empty(size), np.empty(size, np.int32), np.empty(size, np.int32))
    total = 0
    for word in range(len(counts)):
        low, high, length = offsets[word], offsets[word + 1], DECLINED
        if high - low <= LONGEST_WORD and not may_hold(data, low, high, model.replaced):
            length = normalise(data, low, high, model.alphabet, codes, places)
        count = min(length, 0)
        start, stop = next_run(codes, 0, length)
        while start < stop and count != DECLINED:
            if _find_best_path(model, codes, start, stop, lattice):
                count += _trace(lattice, places, start, stop, tokens, total + count)
            else:
                count = DECLINED
            start, stop = next_run(codes, stop, length)
        counts[word] = count
        total += max(count, 0)
    return Split(first_tokens(tokens, total), counts)


@inline
def _find_best_path(model: _Model, codes: Int32s, start: int, stop: int, lattice: _Lattice) -> bool:
    """Says False if a character has no piece of its own, and no unknown token can stand in."""
    length, trie = stop - start + 1, model.trie
    for position in range(length + 1):
        lattice.scores[position] = -np.inf if position else 0.0
    for origin in range(length):
        so_far = lattice.scores[origin]
        node = child_of(trie, 0, codes[start + origin - 1] if origin else model.opener)
        if node == MISSING or trie[node, PIECE] == MISSING:
            if model.unknown == MISSING:
                return False
            joins = origin > 0 and lattice.ids[origin] == model.unknown
            first = lattice.origins[origin] if joins else origin
            _relax(lattice, origin + 1, model.unknown_score + so_far, first, model.unknown)
        end = origin + 1
        while node != MISSING:
            row = np.uint32(node)
            _relax(lattice, end, model.scores[row] + so_far, origin, trie[row, PIECE])
            if end == length:
                break
            node = child_of(trie, node, codes[np.uint32(start + end - 1)])
            end += 1
    return True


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
    lattice: _Lattice, places: Int32s, start: int, stop: int, tokens: Tokens, first: int
) -> int:
    """Write the best path's tokens. The opener stands for the word's first character."""
    count, end = 0, stop - start + 1
    while end:
        count, end = count + 1, lattice.origins[end]
    end = stop - start + 1
    for token in range(first + count - 1, first - 1, -1):
        origin = lattice.origins[end]
        tokens.ids[token] = lattice.ids[end]
        tokens.starts[token] = places[start + max(origin - 1, 0)]
        tokens.stops[token] = places[start + max(end - 1, 1)]
        end = origin
    return count
