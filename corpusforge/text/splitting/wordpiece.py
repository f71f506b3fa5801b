"""BERT's WordPiece: take the longest known piece, again and again."""

from functools import partial

import numpy as np

from corpusforge.arrays import Int32s
from corpusforge.jit import inline, kernel
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.splitting.alphabet import characters_of, next_run, normalise, probe_alphabet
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

_ENDING = "\0"  # stands for the model's prefix of later pieces; no word holds it


def wordpiece_splitter(tokenizer: Tokenizer) -> Splitter:
    """For files that `cut_like_bert` suits. Punctuation is left to the library."""
    model, specials = tokenizer.spec["model"], tokenizer.vocabulary.specials
    prefix = model["continuing_subword_prefix"]
    ids = {piece: index for piece, index in model["vocab"].items() if piece not in specials}
    endings = {_ENDING + p.removeprefix(prefix): i for p, i in ids.items() if p.startswith(prefix)}
    alphabet = probe_alphabet(tokenizer.normalize, str.isalnum)
    trie = build_trie({**ids, **endings, _ENDING: MISSING}, {_ENDING, *characters_of(alphabet)})
    longest = min(model["max_input_chars_per_word"], LONGEST_WORD)
    return partial(_split, trie, alphabet, longest, tokenizer.vocabulary.roles.get("unk", MISSING))


@kernel
def _split(trie: Trie, alphabet: Int32s, longest: int, unknown: int, words: Texts) -> Split:
    data, offsets = words
    tokens, counts = empty_tokens(offsets[-1]), np.empty(len(offsets) - 1, np.int32)
    codes, places = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.int32)
    total = 0
    for word in range(len(counts)):
        length = DECLINED
        if offsets[word + 1] - offsets[word] <= longest:
            length = normalise(data, offsets[word], offsets[word + 1], alphabet, codes, places)
        count = min(length, 0)
        start, stop = next_run(codes, 0, length)
        while start < stop and count != DECLINED:
            token = total + count
            found = _split_run(trie, codes, places, start, stop, tokens, token)
            if not found:
                tokens.ids[token] = unknown
                tokens.starts[token], tokens.stops[token] = places[start], places[stop]
            count = count + max(found, 1) if found or unknown != MISSING else DECLINED
            start, stop = next_run(codes, stop, length)
        counts[word] = count
        total += max(count, 0)
    return Split(first_tokens(tokens, total), counts)


@inline
def _split_run(
    trie: Trie, codes: Int32s, places: Int32s, start: int, stop: int, tokens: Tokens, first: int
) -> int:
    """Write the run's tokens and count them, or say 0 if some part of it has no piece."""
    token, root = first, 0
    while start < stop:
        node, end, piece = root, start, MISSING
        for position in range(start, stop):
            node = child_of(trie, node, codes[np.uint32(position)])
            if node == MISSING:
                break
            found = trie[np.uint32(node), PIECE]
            end, piece = (position + 1, found) if found != MISSING else (end, piece)
        if end == start:
            return 0
        tokens.ids[token] = piece
        tokens.starts[token], tokens.stops[token] = places[start], places[end]
        start, token, root = end, token + 1, child_of(trie, 0, 0)
    return token - first
