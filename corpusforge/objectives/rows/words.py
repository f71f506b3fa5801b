"""ELMo's rows: sentences of words, each with its bytes and its id in a counted vocabulary."""

from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bytes, Ids, Int32s, Int64s, Lists
from corpusforge.kernels.bits import places_with
from corpusforge.kernels.gathering import count_values
from corpusforge.kernels.randomness import Rng
from corpusforge.marks import SENTENCE, WORD
from corpusforge.objectives.builder import CorpusView, Fit, RowBuilder
from corpusforge.objectives.chunks import cut_chunks
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.rows.detokenizing import as_bytes, decode_ranges
from corpusforge.objectives.specs import RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Count
from corpusforge.simd import COPY_BYTES, copy_ahead
from corpusforge.text.buffers import PADDING, Texts
from corpusforge.text.keys import KeySet, add_keys, find_key, number_distinct
from corpusforge.text.token_bytes import read_token_bytes

MARKERS = (b"<S>", b"</S>", b"<UNK>")
BEGIN, END, UNKNOWN = range(len(MARKERS))
WORD_BYTES = 48
WORDS = "words.tsv"  # line n, from 0, holds the word with id n and its count
_SPARE_WORDS = 8  # counts are kept for this many times the words that are wanted
_BLANK = -1  # as a word's number: it is only white space
_BYTES_PER_WORD = 16  # of room, on average


class WordCounts(NamedTuple):
    words: Texts
    counts: Int64s


class WordCounter:
    """Counts words in bounded memory.

    At `capacity` words it forgets the rarer half, and goes on.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._clear()

    def _clear(self) -> None:
        self._words = KeySet.empty(self._capacity, _BYTES_PER_WORD * self._capacity)
        self._counts = np.zeros(self._capacity, np.int64)

    def add(self, distinct: WordCounts) -> None:
        (data, offsets), counts = distinct
        while len(counts):
            numbers = add_keys(self._words, data, offsets)
            self._counts[numbers] += counts[: len(numbers)]
            offsets, counts = offsets[len(numbers) :], counts[len(numbers) :]
            if len(counts):
                kept = self.commonest(int(self._words.size[0]) // 2, 1)
                self._clear()
                self.add(kept)

    def commonest(self, limit: int, least: int) -> WordCounts:
        """Return up to `limit` words with `least` uses or more, commonest first.

        Of equally common words, the one seen first comes first.
        """
        frequent = np.flatnonzero(self._counts[: self._words.size[0]] >= least)
        order = frequent[np.argsort(-self._counts[frequent], kind="stable")[:limit]]
        return WordCounts(self._words.since(0).take(order), self._counts[order])


class _WindowWords(NamedTuple):
    """A window's words. Word w is text numbers[w], and passage p has offsets[p]:offsets[p + 1]."""

    texts: Texts  # distinct; some do not occur
    numbers: Ids
    marks: Bytes
    offsets: Int64s


class Words(RowBuilder):
    """Makes rows <S> the words of one sentence </S>. In its draft's window, a token is a word."""

    vocabulary_size: Annotated[int, Field(ge=4, le=10_000_000)] = 800_000
    min_count: Count = 3

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(roles=(), holds_words=True, is_verbatim=False, stands_alone=True)

    def fit(self, corpus: CorpusView) -> Fit:
        token_bytes = read_token_bytes(corpus.tokenizer)
        counter = WordCounter(_SPARE_WORDS * max(self.vocabulary_size, 1 << 16))
        for counts in corpus.count(
            "words", partial(_count_words, token_bytes=token_bytes), sample=False
        ):
            counter.add(counts)
        texts, uses = counter.commonest(self.vocabulary_size - len(MARKERS), self.min_count)
        entries = [*((marker, 0) for marker in MARKERS), *zip(as_bytes(texts), uses, strict=True)]
        table = b"".join(b"%s\t%d\n" % entry for entry in entries)
        return Fit((token_bytes, number_distinct(texts)[0]), (), len(entries), {WORDS: table})

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        token_bytes, vocabulary = context.state
        texts, numbers, marks, offsets = _read_words(window, token_bytes)
        sentences = np.append(places_with(marks, SENTENCE), len(marks))
        rooms = np.full(len(sentences) - 1, context.max_length - 2)
        rows = cut_chunks(marks, sentences, rooms, 0.0, False, rng)

        markers = np.arange(len(MARKERS), dtype=np.uint32)
        spell_out = partial(
            _word_columns,
            ids=np.concatenate([markers, _look_up(vocabulary, texts)]),
            token_bytes=Lists(texts.data, np.concatenate([np.zeros_like(markers), texts.offsets])),
        )
        window = window._replace(
            ids=numbers + np.uint32(len(MARKERS)), marks=marks, offsets=offsets
        )
        draft = Draft.untyped(window, (np.arange(len(rows.starts) + 1), *rows), BEGIN, END)
        return replace(draft, spell_out=spell_out)


def _word_columns(entries: Lists, ids: Ids, token_bytes: Lists) -> dict[str, Lists]:
    """Return the columns of rows that hold these entries of `ids` and `token_bytes`."""
    lengths = np.diff(token_bytes.offsets).astype(np.uint8).take(entries.values)
    return {
        "input_ids": Lists(ids.take(entries.values), entries.offsets),
        "word_lengths": Lists(lengths, entries.offsets),
        "word_bytes": _spell_rows(entries, lengths, token_bytes),
    }


def _count_words(window: Window, token_bytes: Lists) -> WordCounts:
    words = _read_words(window, token_bytes)
    counts = count_values(words.numbers, len(words.texts.offsets) - 1)
    return WordCounts(words.texts.take(np.flatnonzero(counts)), counts[counts > 0])


def _read_words(window: Window, token_bytes: Lists) -> _WindowWords:
    """Return the words of a window, numbered by their text.

    Most words are one token, so each id is decoded once, and only longer words one by one.
    """
    ids, marks, size = window.ids, window.marks.copy(), len(token_bytes.offsets) - 1
    marks[window.offsets[:-1]] |= WORD | SENTENCE  # a long document may have been cut anywhere
    each_id, (starts, stops) = np.arange(size + 1), _find_long_words(marks)
    spelt = (
        decode_ranges(
            each_id.astype(ids.dtype), each_id[:-1], each_id[1:], token_bytes, WORD_BYTES, False
        ),
        decode_ranges(ids, starts, stops, token_bytes, WORD_BYTES, False),
    )
    lengths = np.concatenate([np.diff(texts.offsets) for texts in spelt])
    joined = Texts.join([texts.data[:-PADDING] for texts in spelt], lengths[lengths > 0])
    keys, visible = number_distinct(joined)
    numbers = np.full(len(lengths), _BLANK, np.int32)
    numbers[lengths > 0] = visible
    return _WindowWords(keys.since(0), *_number_words(ids, marks, window.offsets, numbers, size))


@kernel
def _find_long_words(marks: Bytes) -> tuple[Int64s, Int64s]:
    """Return the starts and stops of the words that have more than one token."""
    starts, stops = np.empty(len(marks) // 2 + 1, np.int64), np.empty(len(marks) // 2 + 1, np.int64)
    opened = closed = np.uint64(0)
    for token in range(len(marks) - 1):
        is_first, is_last = marks[token] & WORD, marks[token + 1] & WORD
        starts[opened], stops[closed] = token, token + 1
        opened += np.uint64(is_first > is_last)
        closed += np.uint64(is_first < is_last)
    stops[closed] = len(marks)
    return starts[:opened], stops[:opened]


@kernel
def _number_words(
    ids: Array, marks: Bytes, passages: Int64s, numbers: Int32s, size: int
) -> tuple[Ids, Bytes, Int64s]:
    """Return each word's number and mark, and the passages' offsets among the words.

    `numbers` has an entry for each of `size` ids, and then for each word of several tokens. A blank
    word is left out, and passes its sentence mark on. With three ids and the numbers
    [7 _BLANK 8 9], the words [0], [1] and [2 0] give [7 9].
    """
    words, word_marks = np.empty(len(ids), np.uint32), np.empty(len(ids), np.uint8)
    offsets = np.zeros(len(passages), np.int64)
    count, long_word, owed = np.uint64(0), np.uint64(size), 0
    for passage in range(len(passages) - 1):
        for token in range(passages[passage], passages[passage + 1]):
            mark = marks[np.uint64(token)]
            is_first = mark & WORD != 0
            is_long = token + 1 < len(marks) and marks[np.uint64(token + 1)] & WORD == 0
            number = numbers[long_word if is_first & is_long else np.uint64(ids[np.uint64(token)])]
            is_kept = is_first & (number != _BLANK)
            words[count], word_marks[count] = number, mark | owed
            owed = 0 if is_kept else owed | mark & SENTENCE
            count += np.uint64(is_kept)
            long_word += np.uint64(is_first & is_long)
        offsets[passage + 1] = count
    return words[:count], word_marks[:count], offsets


@kernel
def _look_up(vocabulary: KeySet, texts: Texts) -> Ids:
    ids = np.empty(len(texts.offsets) - 1, np.uint32)
    for text in range(len(ids)):
        key = find_key(vocabulary, texts.data, texts.offsets[text], texts.offsets[text + 1])
        ids[text] = UNKNOWN if key < 0 else key + UNKNOWN + 1
    return ids


@kernel
def _spell_rows(entries: Lists, lengths: Bytes, token_bytes: Lists) -> Lists:
    data, offsets = np.empty(lengths.sum() + PADDING, np.uint8), np.zeros_like(entries.offsets)
    end = 0
    for row in range(len(offsets) - 1):
        for word in range(entries.offsets[row], entries.offsets[row + 1]):
            start = token_bytes.offsets[entries.values[word]]
            for step in range(0, lengths[word], COPY_BYTES):  # the next word overwrites any excess
                copy_ahead(token_bytes.values, start + step, data, end + step)
            end += lengths[word]
        offsets[row + 1] = end
    return Lists(data[:end], offsets)
