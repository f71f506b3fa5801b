"""The word table: each distinct piece of text is tokenised once, and looked up ever after."""

from collections.abc import Iterator

import numpy as np

from corpusforge.arrays import Bytes, Int32s, Int64s
from corpusforge.jit import kernel
from corpusforge.machine import COPY_BYTES, prefetch
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import character_kinds
from corpusforge.text.cuts import CutRule, cut_slices
from corpusforge.text.keys import KeySet, add_keys
from corpusforge.text.marking import count_lost_characters, mark_words
from corpusforge.text.splitting.common import DECLINED, Split, Splitter
from corpusforge.text.stretches import AHEAD, Stretch, TokenRows, copy_tokens
from corpusforge.text.tokenizer import Tokenizer

_FIRST_ROW, _TOKENS, _LOST = range(3)  # the columns of an entry


class WordTable:
    """Gives the tokens of `Tokenizer.encode`. Not thread-safe. When full, it starts afresh.

    Without a `rule`, each text is one piece.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        rule: CutRule | None,
        splitter: Splitter | None = None,
        max_words: int = 1 << 20,
    ) -> None:
        self._tokenizer, self._rule, self._splitter = tokenizer, rule, splitter
        self._max_words = max_words
        self._clear()

    def _clear(self, next_word_bytes: int = 0) -> None:
        self._words = KeySet.empty(self._max_words, max(12 * self._max_words, next_word_bytes))
        self._entries = np.empty((self._max_words, 3), np.int32)
        self._rows = TokenRows.empty(3 * self._max_words, self._tokenizer.vocabulary.dtype)
        self._row_count = 0

    def encode(self, texts: Texts) -> Tokens:
        return Tokens.join([part.tokens(copy_tokens(part)[0]) for part in self.look_up(texts)])

    def look_up(self, texts: Texts) -> Iterator[Stretch]:
        """The texts, a stretch at a time, which bounds the memory for a long one."""
        for cuts in cut_slices(texts, self._rule):
            while len(cuts) > 1:
                known = int(self._words.size[0])
                words = add_keys(self._words, texts.data, cuts)
                try:
                    self._learn(known)
                except BaseException:
                    self._clear()  # or the next call would look up words that have no tokens
                    raise
                if len(words):
                    yield Stretch(cuts[: len(words) + 1], self._rows, *_read(words, self._entries))
                cuts = cuts[len(words) :]
                if len(cuts) > 1:
                    self._clear(next_word_bytes=int(cuts[1] - cuts[0]))

    def _learn(self, first: int) -> None:
        """Tokenise the words from number `first` on."""
        words = self._words.since(first)
        numbers = np.arange(first, self._words.size[0])
        if self._splitter and len(numbers):
            split = self._splitter(words)
            self._store(numbers, words, split)
            declined = np.flatnonzero(split.counts == DECLINED)
            words, numbers = words.take(declined), numbers[declined]
        if len(numbers):
            tokens = self._tokenizer.encode(words)
            counts = np.diff(tokens.offsets_in(words)).astype(np.int32)
            self._store(numbers, words, Split(tokens, counts))

    def _store(self, numbers: Int64s, words: Texts, split: Split) -> None:
        start, vocabulary = self._row_count, self._tokenizer.vocabulary
        self._row_count += len(split.tokens.ids)
        if self._row_count + COPY_BYTES > len(self._rows.ids):
            self._rows = self._rows.enlarged(start, 2 * self._row_count + COPY_BYTES)
        offsets, kinds = split.offsets(), character_kinds()
        marks = mark_words(words, split.tokens, offsets, kinds)
        unknown = vocabulary.roles.get("unk", -1)
        lost = count_lost_characters(words, split.tokens, offsets, unknown, kinds)
        _write(self._entries, self._rows, start, numbers, words, split, marks, lost)


@kernel
def _write(
    entries: Int32s,
    rows: TokenRows,
    first_row: int,
    numbers: Int64s,
    words: Texts,
    split: Split,
    marks: Bytes,
    lost: Int32s,
) -> None:
    token = 0
    for word in range(len(numbers)):
        entry, count, origin = numbers[word], max(split.counts[word], 0), words.offsets[word]
        entries[entry, _FIRST_ROW], entries[entry, _TOKENS] = first_row + token, count
        entries[entry, _LOST] = lost[word]
        for _ in range(count):
            row = first_row + token
            rows.ids[row], rows.marks[row] = split.tokens.ids[token], marks[token]
            rows.spans[row, 0] = split.tokens.starts[token] - origin
            rows.spans[row, 1] = split.tokens.stops[token] - origin
            token += 1


@kernel
def _read(words: Int32s, entries: Int32s) -> tuple[Int32s, Int32s, int]:
    """The last three fields of a `Stretch` of these words."""
    first_rows, offsets = np.empty(len(words) + AHEAD, np.int32), np.empty(len(words) + 1, np.int32)
    offsets[0] = tokens = lost = 0
    for piece in range(len(words)):
        prefetch(entries, 3 * words[np.uint64(min(piece + AHEAD, len(words) - 1))])
        entry = np.uint32(words[piece])  # an unsigned index spares numba's check for a negative one
        tokens += entries[entry, _TOKENS]
        lost += entries[entry, _LOST]
        first_rows[piece], offsets[piece + 1] = entries[entry, _FIRST_ROW], tokens
    return first_rows, offsets, lost
