"""The tokens that the word table keeps for its words, and a chunk of text as it looks that up."""

from itertools import starmap
from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Int32s, Int64s, enlarged
from corpusforge.simd import COPY_BYTES, add_ahead, copy_ahead, prefetch
from corpusforge.text.buffers import Texts, Tokens

_FIRST_ROW, _TOKENS, _LOST = range(3)  # the columns of an entry
_COUNT, _IN_ROWS = COPY_BYTES - 1, 0xFF  # the last byte of a digest, and its value in a long word
_AHEAD = 160  # pre-tokens, between asking for memory and reading it
_OUTLINED = 4  # tokens, at most, of a word with an outline


class WordTokens(NamedTuple):
    """The tokens of a table's words. Kernels read up to COPY_BYTES rows past the last in use."""

    entries: Int32s  # by word
    digests: Bytes  # by word: a few ids, their marks and their count, which take one read
    outlines: Bytes  # by word: the starts, then the stops of a few spans; or else _IN_ROWS
    ids: Array  # by row, as the rest
    marks: Bytes  # of words alone
    spans: Int32s  # start and stop, in bytes from the start of the pre-token

    @classmethod
    def empty(cls, dtype: type[np.generic]) -> Self:
        digests, outlines = (np.empty((0, n), np.uint8) for n in (COPY_BYTES, 2 * _OUTLINED))
        by_word = np.empty((0, 3), np.int32), digests, outlines
        return cls(*by_word, np.empty(0, dtype), np.empty(0, np.uint8), np.empty((0, 2), np.int32))

    def with_room(self, words: int, rows: int) -> Self:
        sizes = 3 * [words + 1] + 3 * [rows + COPY_BYTES]
        return type(self)(*starmap(enlarged, zip(self, sizes, strict=True)))


class TokenChunk(NamedTuple):
    """The tokens of a run of consecutive pre-tokens, as the word table gives them.

    Pre-token p is the bytes cuts[p]:cuts[p + 1], and the tokens offsets[p]:offsets[p + 1].
    """

    cuts: Int32s
    words: Int32s  # by pre-token
    table: WordTokens
    ids: Array
    marks: Bytes
    offsets: Int32s
    lost_characters: int

    @classmethod
    def of(cls, cuts: Int32s, words: Int32s, table: WordTokens) -> Self:
        return cls(cuts, words, table, *_copy_tokens(words, table, int(cuts[-1] - cuts[0]) // 2))

    def tokens_before(self, positions: Int64s) -> Int32s:
        """Return how many of the chunk's tokens come before each position, which must be a cut."""
        return self.offsets[np.searchsorted(self.cuts[:-1], positions.astype(np.int32))]

    def tokens(self) -> Tokens:
        return Tokens(self.ids, *_place_tokens(self))


@inline
def _digest_room(table: WordTokens) -> int:
    """Return how many tokens a digest holds."""
    return int(_COUNT // (table.ids.itemsize + 1))


@inline
def span_of(table: WordTokens, word: int, index: int) -> tuple[int, int]:
    """Return the start and stop of a word's token, in bytes from the start of the word."""
    outline, at = table.outlines[np.uint64(word)], np.uint64(index)
    if outline[0] != _IN_ROWS:
        return int(np.int64(outline[at])), int(np.int64(outline[at + np.uint64(_OUTLINED)]))
    span = table.spans[table.entries[word, _FIRST_ROW] + index]
    return int(np.int64(span[0])), int(np.int64(span[1]))


@kernel
def write_words(
    table: WordTokens,
    first_row: int,
    numbers: Int64s,
    words: Texts,
    tokens: Tokens,
    offsets: Int64s,
    marks: Bytes,
    lost: Int32s,
) -> None:
    """Store the tokens of `words`, which have these `numbers`, from `first_row` on.

    If " undo" has the ids [7 9] at its bytes 1:3 and 3:5, those take two rows. Its digest repeats
    the ids and the count 2, and its outline has the starts [1 3] and the stops [3 5].
    """
    for word in range(len(numbers)):
        origin = words.offsets[word]
        for token in range(np.uint64(offsets[word]), np.uint64(offsets[word + 1])):
            row = np.uint64(first_row) + token
            table.ids[row], table.marks[row] = tokens.ids[token], marks[token]
            table.spans[row, 0] = tokens.starts[token] - origin
            table.spans[row, 1] = tokens.stops[token] - origin
    room = _digest_room(table)
    for word in range(len(numbers)):
        number, first = np.uint64(numbers[word]), first_row + offsets[word]
        count = offsets[word + 1] - offsets[word]
        table.entries[number, _FIRST_ROW], table.entries[number, _TOKENS] = first, count
        table.entries[number, _LOST] = lost[word]
        copy_ahead(table.ids, first, table.digests, COPY_BYTES * numbers[word])
        for index in range(room):
            table.digests[number, room * table.ids.itemsize + index] = table.marks[first + index]
        table.digests[number, _COUNT] = _IN_ROWS if count > room or lost[word] else count
        for index in range(_OUTLINED):
            table.outlines[number, index] = table.spans[first + index, 0]
            table.outlines[number, _OUTLINED + index] = table.spans[first + index, 1]
        if count > _OUTLINED or words.offsets[word + 1] - words.offsets[word] >= _IN_ROWS:
            table.outlines[number, 0] = _IN_ROWS


@kernel
def _copy_tokens(words: Int32s, table: WordTokens, most: int) -> tuple[Array, Bytes, Int32s, int]:
    """Return the ids, marks and offsets of these words' tokens, and their lost characters.

    If they have more than `most` tokens, they are copied again with enough room.
    """
    offsets, size = np.empty(len(words) + 1, np.int32), most + COPY_BYTES
    while True:
        ids, marks = np.empty(size, table.ids.dtype), np.empty(size, np.uint8)
        lost = _copy_into(words, table, ids, marks, offsets)
        if offsets[-1] + COPY_BYTES <= size:
            return ids[: offsets[-1]], marks[: offsets[-1]], offsets, lost
        size = offsets[-1] + COPY_BYTES


@inline
def _copy_into(words: Int32s, table: WordTokens, ids: Array, marks: Bytes, offsets: Int32s) -> int:
    """Copy these words' ids and marks end to end, fill `offsets`, and count the lost characters.

    If word 0 has the ids [7 9] and word 1 has [4], the words [1 0 1] give [4 7 9 4] and the offsets
    [0 1 3 4]. Each copy runs over, into what the next overwrites. Tokens without room are only
    counted.
    """
    entries, digests, last = table.entries, table.digests, len(ids) - COPY_BYTES
    marks_at = _digest_room(table) * ids.itemsize
    offsets[0] = token = lost = 0
    for pre_token in range(len(words)):
        prefetch(digests, COPY_BYTES * words[np.uint64(min(pre_token + _AHEAD, len(words) - 1))])
        word = np.uint32(words[pre_token])  # unsigned, which spares numba's check for a negative
        count = int(np.int64(digests[word, _COUNT]))
        if count != _IN_ROWS:
            copy_ahead(digests, COPY_BYTES * np.int64(word), ids, min(token, last))
            copy_ahead(digests, COPY_BYTES * np.int64(word) + marks_at, marks, min(token, last))
        else:
            row, count = entries[word, _FIRST_ROW], int(np.int64(entries[word, _TOKENS]))
            lost += entries[word, _LOST]
            for step in range(0, count, COPY_BYTES // ids.itemsize):
                copy_ahead(table.ids, row + step, ids, min(token + step, last))
                copy_ahead(table.marks, row + step, marks, min(token + step, last))
        offsets[pre_token + 1] = token = token + count
    return lost


@kernel
def _place_tokens(chunk: TokenChunk) -> tuple[Int32s, Int32s]:
    """Return the start and the stop of each of the chunk's tokens, in bytes of the text.

    A word whose tokens are its bytes 1:3 and 3:5 gives 11:13 and 13:15 where it stands at byte 10.
    """
    cuts, words, offsets, table = chunk.cuts, chunk.words, chunk.offsets, chunk.table
    size, width = offsets[-1] + 2 * _OUTLINED, 2 * _OUTLINED
    starts, stops = np.empty(size, np.int32), np.empty(size, np.int32)
    outlines = table.outlines
    for pre_token in range(len(words)):
        prefetch(outlines, width * words[np.uint64(min(pre_token + _AHEAD, len(words) - 1))])
        word, cut, first = np.uint32(words[pre_token]), cuts[pre_token], offsets[pre_token]
        if outlines[word, 0] != _IN_ROWS:
            add_ahead(outlines, width * np.int64(word), starts, first, cut)
            add_ahead(outlines, width * np.int64(word) + _OUTLINED, stops, first, cut)
        else:
            for token in range(first, offsets[pre_token + 1]):
                start, stop = span_of(table, words[pre_token], token - first)
                starts[token], stops[token] = cut + start, cut + stop
    return starts[: offsets[-1]], stops[: offsets[-1]]
