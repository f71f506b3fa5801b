"""The word table: each distinct pre-token of text is tokenised once, and looked up ever after."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from corpusforge.kernels.arrays import Int32s, Int64s
from corpusforge.text.bridges import cut_further
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import character_kinds
from corpusforge.text.cuts import CutRule, cut_slices
from corpusforge.text.keys import FIRST_ROOM, KeySet, add_keys_growing
from corpusforge.text.long_pre_tokens import ANY_ROOM, KERNEL_COST, LIBRARY_COST, require_room
from corpusforge.text.losses import count_lost, with_unknown_token
from corpusforge.text.marking import mark_words
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.steps.pipeline import Pipeline
from corpusforge.text.steps.word_buffer import DECLINED
from corpusforge.text.token_chunks import TokenChunk, WordTokens, write_words
from corpusforge.text.tokenizer import Tokenizer

_WORD_BYTES = 12  # of room, on average
_GROUP_BYTES = 1 << 17  # of new pre-tokens that are tokenised together


class WordTable:
    """Gives the tokens of `Tokenizer.encode`. Not thread-safe. When full, it starts afresh.

    New pre-tokens go to the `pipeline`, and to the library if there is none or it declines.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        rule: CutRule,
        pipeline: Pipeline | None = None,
        max_words: int = 1 << 20,
    ) -> None:
        self._tokenizer, self._rule, self._pipeline = tokenizer, rule, pipeline
        self._max_words = max_words
        self._known = WordTokens.empty(tokenizer.vocabulary.dtype)
        self._clear(min(max_words, FIRST_ROOM))

    def _clear(self, words: int, least_bytes: int = 0) -> None:
        self._words = KeySet.empty(words, max(_WORD_BYTES * words, least_bytes))
        self._row_count, self._notes = 0, dict[Any, Any]()

    def encode(self, texts: Texts) -> Tokens:
        return Tokens.join([chunk.tokens() for chunk, _ in self.look_up(texts)])

    def look_up(self, texts: Texts, room: int = ANY_ROOM) -> Iterator[tuple[TokenChunk, PreTokens]]:
        """Yield the tokens and pre-tokens of the texts a chunk at a time, which bounds the memory.

        A chunk is good until the next is asked for. A pre-token may use `room` bytes of memory.
        """
        for cuts in cut_slices(texts, self._rule):
            if self._pipeline:
                cuts = cut_further(self._pipeline, texts.data, cuts)
            while len(cuts) > 1:
                known = int(self._words.size[0])
                try:
                    self._words, numbers = add_keys_growing(
                        self._words, texts.data, cuts, self._max_words
                    )
                    taken, cuts = cuts[: len(numbers) + 1], cuts[len(numbers) :]
                    self._learn(known, self._words.since(known), self._rule.lead, room)
                    words = self._with_openings(texts, taken, numbers, room)
                except BaseException:
                    self._clear(self._words.room)  # or later calls would find words without tokens
                    raise
                if len(words):
                    pre_tokens = PreTokens(taken, numbers, self._words.texts, self._notes)
                    yield TokenChunk.of(taken, words, self._known), pre_tokens
                if len(cuts) > 1:
                    self._clear(self._max_words, least_bytes=int(cuts[1] - cuts[0]))

    def _with_openings(self, texts: Texts, cuts: Int32s, words: Int32s, room: int) -> Int32s:
        """Return `words`, with a temporary entry for each text's first pre-token if that differs.

        It does under a rule with a `lead`, whose tokenizer treats the start of a text apart.
        """
        if self._rule.lead < 0:
            return words
        words = words.copy()
        starts = texts.offsets[slice(*np.searchsorted(texts.offsets, cuts[[0, -1]]))]
        pre_tokens = np.unique(np.searchsorted(cuts, starts.astype(np.int32)))
        first, used = int(self._words.size[0]), self._row_count
        self._learn(first, texts.spans(cuts[pre_tokens], cuts[pre_tokens + 1]), -1, room)
        words[pre_tokens], self._row_count = np.arange(first, first + len(pre_tokens)), used
        return words

    def _learn(self, first: int, words: Texts, lead: int, room: int) -> None:
        """Tokenise these new words, and store their tokens in the entries from `first` on."""
        for start, stop in words.groups(_GROUP_BYTES):
            some, numbers = words.between(start, stop), np.arange(first + start, first + stop)
            if self._pipeline:
                require_room(some, self._tokenizer, KERNEL_COST, room)
                tokens = _encode_after(lead, some, self._pipeline.encode)
                self._store(numbers, some, tokens)
                places = tokens.starts[tokens.ids == DECLINED]
                if not len(places):
                    continue
                declined = np.unique(np.searchsorted(some.offsets, places, "right") - 1)
                some, numbers = some.take(declined), numbers[declined]
            require_room(some, self._tokenizer, LIBRARY_COST, room)
            lost = None
            if counter := with_unknown_token(self._tokenizer):  # kernels decline what a BPE drops
                tokens = _encode_after(lead, some, counter.encode)
                lost = count_lost(counter, some, tokens, tokens.offsets_in(some))
            self._store(numbers, some, _encode_after(lead, some, self._tokenizer.encode), lost)

    def _store(
        self, numbers: Int64s, words: Texts, tokens: Tokens, lost: Int32s | None = None
    ) -> None:
        start = self._row_count
        self._row_count += len(tokens.ids)
        self._known = self._known.with_room(int(numbers[-1]) + 1, self._row_count)
        offsets = tokens.offsets_in(words)
        marks = mark_words(words, tokens, offsets, character_kinds())
        lost = count_lost(self._tokenizer, words, tokens, offsets) if lost is None else lost
        write_words(self._known, start, numbers, words, tokens, offsets, marks, lost)


def _encode_after(lead: int, words: Texts, encode: Callable[[Texts], Tokens]) -> Tokens:
    """Return the tokens that the words have when each follows the byte `lead`, if not -1."""
    if lead < 0:
        return encode(words)
    # The lead also stands alone at the end, to count its tokens: the library's spans can be wrong.
    offsets = np.append(words.offsets, words.offsets[-1])
    led = Texts(np.insert(words.data, words.offsets, lead), offsets + np.arange(len(offsets)))
    ids, starts, stops = tokens = encode(led)
    firsts = tokens.offsets_in(led)
    owners = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))[: firsts[-2]]
    is_after = np.arange(len(owners)) - firsts[owners] >= firsts[-1] - firsts[-2]
    kept = np.flatnonzero(is_after | (ids[: len(owners)] == DECLINED))
    spans = np.maximum([starts[kept], stops[kept]] - owners[kept] - 1, offsets[owners[kept]])
    return Tokens(ids[kept], *spans.astype(np.int32))
