"""Reading a window from the corpus.

A passage is a document, or one of the equal stretches of a long one. Positions count the tokens
of one split, and a passage belongs to the block in which it starts.
"""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from corpusforge.engine.rows.sparse_indexes import SparseIndex, SparseIndexes
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import (
    Array,
    Bools,
    Bytes,
    Int64s,
    Lists,
    UInt64s,
    offsets_of,
    ranges,
)
from corpusforge.kernels.gathering import gather, gather_from
from corpusforge.kernels.randomness import Rng, permutation
from corpusforge.marks import SENTENCE
from corpusforge.objectives.chunks import cut_inside_sentence, last_cut
from corpusforge.objectives.window import Window
from corpusforge.storage.location import Location
from corpusforge.store.files import File
from corpusforge.store.holdout import Holdout, Split
from corpusforge.store.ranges import PartIndex, open_part
from corpusforge.store.verdicts import DocumentStatus

_LONG_BLOCKS = 4  # a document of more blocks than this is cut, unless it is made of turns
_NEAR_TOKENS = 1 << 13  # passages that are no further apart take one read
_DOCUMENT, _HASH, _START, _STOP, _IS_FIRST, _IS_LAST, _FIRST_TURN, _TURNS = range(8)  # of a table


class Passages(NamedTuple):
    """The passages that one part gives to one window."""

    ids: Array  # with some text between the passages
    marks: Bytes
    turn_labels: Bytes
    table: Int64s  # a row for each passage

    @classmethod
    def of(cls, ids: Array, marks: Bytes, turn_labels: Bytes, flat_table: Int64s) -> "Passages":
        return cls(ids, marks, turn_labels, flat_table.reshape(-1, _TURNS + 1))


@dataclass(frozen=True)
class SplitText:
    """The documents of one split of a corpus."""

    folder: Location
    paths: list[str]
    first_tokens: Int64s  # the position of each part, and then the total
    first_documents: Int64s
    split: Split
    holdout: Holdout
    verdicts: list[File | None]  # by part
    block: int  # tokens
    _indexes: SparseIndexes = field(default_factory=SparseIndexes)

    @property
    def tokens(self) -> int:
        return int(self.first_tokens[-1])

    def read(self, blocks: Int64s, rng: Rng) -> Window:
        """Return the passages of these blocks, in random order. There may be none."""
        firsts = np.searchsorted(self.first_tokens, blocks * self.block, "right") - 1
        lasts = np.searchsorted(self.first_tokens[:-1], (blocks + 1) * self.block)
        parts = np.unique(ranges(firsts, lasts))
        parts = parts[self.first_tokens[parts + 1] > self.first_tokens[parts]]

        def read_part(number: int) -> tuple[int, Passages]:
            with open_part(self._locations[number]) as stream:
                if (index := self._indexes.get(number)) is None:
                    self._indexes.offer(number, index := self._read_index(number, stream))
                return number, self._cut(index, stream, blocks)

        return self.join(dict(self.folder.map(read_part, parts.tolist())), rng)

    def cut_part(self, number: int, block_lists: Iterable[Int64s]) -> list[Passages]:
        """Return a part's passages for each of several windows, in one read."""
        with open_part(self._locations[number]) as stream:
            index = self._read_index(number, whole := io.BytesIO(stream.read()))
            return [self._cut(index, whole, blocks) for blocks in block_lists]

    def join(self, by_part: Mapping[int, Passages], rng: Rng) -> Window:
        """Return one window with the passages of these parts, in random order."""
        ids, marks, turn_labels, tables = zip(*by_part.values(), strict=True)
        owners = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        table = np.concatenate(tables)
        table[:, _DOCUMENT] += self.first_documents[list(by_part)][owners]
        table[:, _FIRST_TURN] = offsets_of(table[:, _TURNS])[:-1]
        order = permutation(rng, len(table))
        table, owners = table[order].T.copy(), owners[order]
        documents, hashes, starts, stops, is_first, is_last, first_turns, turns = table
        return Window(
            gather_from(ids, owners, starts, stops - starts),
            gather_from(marks, owners, starts, stops - starts),
            offsets_of(stops - starts),
            documents,
            hashes.view(np.uint64),
            is_last == 1,
            is_first == 1,
            Lists(gather(np.concatenate(turn_labels), first_turns, turns), offsets_of(turns)),
        )

    @cached_property
    def _locations(self) -> list[Location]:
        return [self.folder / path for path in self.paths]

    @property
    def _reach(self) -> int:
        """How far a cut may move back. No stretch of a long document is shorter."""
        return _LONG_BLOCKS * self.block // 2

    def _cut(self, index: SparseIndex, stream: IO[bytes], blocks: Int64s) -> Passages:
        first, position, in_split = index.documents_in(blocks, self.block)
        layout, last = index.layout, first + len(in_split)
        offsets = layout.offsets.read(stream, first, last + 1)
        hashes = layout.hashes.read(stream, first, last)
        labels, turns = layout.read_turns(stream, first, last)
        table = _find_passages(offsets, hashes, turns, in_split, position, blocks, self.block)
        table[:, _DOCUMENT] += first
        ids, marks = layout.read_tokens(stream, *_plan_reads(table, self._reach))
        _move_to_sentences(marks, table, self._reach)
        if len(labels):
            labels = gather(labels, table[:, _FIRST_TURN], table[:, _TURNS])
        return Passages(ids, marks, labels, table.copy())  # without its spare rows

    def _read_index(self, number: int, stream: IO[bytes]) -> SparseIndex:
        part = PartIndex.read(stream)
        status = DocumentStatus.of(part, self.holdout, self.folder, self.verdicts[number])
        return SparseIndex.of(part, status.in_split(self.split), self.first_tokens[number])


@kernel
def _find_passages(
    offsets: Array,
    hashes: UInt64s,
    turn_offsets: Array,
    in_split: Bools,
    position: int,
    blocks: Int64s,
    block: int,
) -> Int64s:
    """Return the table of the passages in `blocks`, among documents from `position` on.

    With blocks of 10 tokens, documents of 15 and 50 tokens are the passages 0:15, 15:40 and 40:65,
    since the second has over four blocks. They start in blocks 0, 1 and 4, so blocks [1, 2] get
    one row, for 15:40.
    """
    longest, count, index = _LONG_BLOCKS * block, 0, 0
    table = np.empty((len(in_split) + (offsets[-1] - offsets[0]) // longest, _TURNS + 1), np.int64)
    for document in range(len(in_split)):
        first, length = offsets[document], offsets[document + 1] - np.int64(offsets[document])
        if not (length and in_split[document]):
            continue
        turns = turn_offsets[document + 1] - turn_offsets[document]
        stretches, stop = -(-length // longest) if length > longest and not turns else 1, 0
        for stretch in range(1, stretches + 1):
            start, stop = stop, length if stretch == stretches else length * stretch // stretches
            while index < len(blocks) and (blocks[index] + 1) * block <= position + start:
                index += 1
            if index < len(blocks) and blocks[index] * block <= position + start:
                table[count, _DOCUMENT], table[count, _HASH] = document, hashes[document]
                table[count, _START], table[count, _STOP] = first + start, first + stop
                table[count, _IS_FIRST], table[count, _IS_LAST] = start == 0, stop == length
                table[count, _FIRST_TURN], table[count, _TURNS] = turn_offsets[document], turns
                count += 1
        position += length
    return table[:count]


@kernel
def _plan_reads(table: Int64s, reach: int) -> tuple[Int64s, int]:
    """Return the ranges to read and their tokens in all, and move the passages to their places.

    The whole documents 100:110, 120:130 and 50000:50010 take the reads 100:130 and 50000:50010.
    In those 40 tokens they lie at 0:10, 20:30 and 30:40.
    """
    reads, count, total = np.empty((len(table), 2), np.int64), 0, 0
    for passage in range(len(table)):
        low = table[passage, _START] - (0 if table[passage, _IS_FIRST] else reach)
        high = table[passage, _STOP] + (0 if table[passage, _IS_LAST] else 1)
        if count == 0 or low - reads[count - 1, 1] > _NEAR_TOKENS:
            reads[count, 0] = reads[count, 1] = low
            count += 1
        total += high - reads[count - 1, 1]
        reads[count - 1, 1] = high
        table[passage, _START] += total - high
        table[passage, _STOP] += total - high
    return reads[:count], total


@kernel
def _move_to_sentences(marks: Bytes, table: Int64s, reach: int) -> None:
    """Move each cut in a document back, by less than `reach`, to a sentence or else a word.

    If sentences start at 0, 12 and 31, a cut at 25 moves to 12, for the passages on both its sides.
    """
    for passage in range(len(table)):
        for side in range(2):
            if not table[passage, _IS_FIRST + side]:
                limit = table[passage, _START + side]
                cut = last_cut(marks, limit - reach, limit, SENTENCE)
                if cut == limit - reach:
                    cut = cut_inside_sentence(marks, limit - reach, limit)
                table[passage, _START + side] = cut
