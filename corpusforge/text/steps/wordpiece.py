"""BERT's WordPiece: take the longest known piece, again and again."""

from collections.abc import Callable

from corpusforge.jit import kernel
from corpusforge.text.buffers import Tokens
from corpusforge.text.steps.trie import BASE, Trie, build_trie, longest_piece
from corpusforge.text.steps.word_buffer import (
    DECLINED,
    MISSING,
    WordBuffer,
    emit_tokens,
    put_token,
    word_at,
)
from corpusforge.text.tokenizer import Tokenizer


def read_wordpiece(tokenizer: Tokenizer) -> Callable[[WordBuffer], Tokens]:
    model, specials = tokenizer.spec["model"], tokenizer.vocabulary.specials
    prefix = model["continuing_subword_prefix"]
    ids = {piece: index for piece, index in model["vocab"].items() if piece not in specials}
    trie, node = build_trie({prefix: MISSING, **ids}), 0
    for character in prefix:
        node = int(trie.nodes[node, BASE] + trie.letters[ord(character)])
    unknown = model["vocab"].get(model["unk_token"], DECLINED)
    limit = min(model["max_input_chars_per_word"], 2**31)
    return lambda words: emit_tokens(_split, len(words.codes), trie, node, limit, unknown, words)


@kernel
def _split(
    tokens: Tokens, trie: Trie, after_prefix: int, longest: int, unknown: int, words: WordBuffer
) -> int:
    """Write each word's tokens, longest piece first, and return their number.

    With the pieces un and ##do, "undo" gives those two, and "unto" gives one unknown token. So does
    a word of more than `longest` characters. `after_prefix` is the trie's node for ##.
    """
    codes, places, spans = words
    count = 0
    for word in range(len(spans)):
        start, stop, token = word_at(spans, word)
        whole = unknown if token == MISSING else token
        first, position, node = count, start, 0
        while position < stop and token == MISSING and stop - start <= longest:
            end, piece = longest_piece(trie, node, codes, position, stop)
            if end == position:
                break
            count = put_token(tokens, count, piece, places, position, end)
            position, node = end, after_prefix
        if position < stop:
            count = put_token(tokens, first, whole, places, start, stop)
    return count
