"""Added tokens, which are found in the text before the pre-tokenizer and the model see it."""

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Int32s
from corpusforge.text.buffers import Texts
from corpusforge.text.steps.pre_tokenizing import Component
from corpusforge.text.steps.trie import Trie, build_trie, longest_piece
from corpusforge.text.steps.word_buffer import DECLINED, MISSING, WordBuffer, put_word, word_at


class AddedTokens:
    """The step that makes a word of each added token. One that looks at neighbours is declined."""

    def __init__(self, tokens: dict[str, Component]) -> None:
        self.tokens = tokens  # by what they match
        self._trie = build_trie(
            {
                content: DECLINED if t["lstrip"] or t["rstrip"] or t["single_word"] else t["id"]
                for content, t in tokens.items()
            }
        )

    def __call__(self, words: WordBuffer, texts: Texts) -> WordBuffer:
        return words._replace(spans=_find(self._trie, words))


@kernel
def _find(trie: Trie, words: WordBuffer) -> Int32s:
    codes, _, spans = words
    parts, count = np.empty((len(codes) + 1, 3), np.int32), 0
    for word in range(len(spans)):
        start, stop, token = word_at(spans, word)
        position = start if token == MISSING else stop
        while position < stop:
            end, found = longest_piece(trie, 0, codes, position, stop)
            if end > position:
                count = put_word(parts, count, start, position, MISSING)
                count, start = put_word(parts, count, position, end, found), end
            position = max(end, position + 1)
        count = put_word(parts, count, start, stop, token)
    return parts[:count]
