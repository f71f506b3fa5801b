"""Reading a window from the corpus.

A passage is a document, or one of the equal stretches of a long one. Positions count the tokens
of one split, and a passage belongs to the block in which it starts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpusforge.arrays import Array, Bools, Bytes, Int64s, Lists, UInt64s, offsets_of, ranges
from corpusforge.gathering import gather
from corpusforge.jit import kernel
from corpusforge.marks import SENTENCE
from corpusforge.objectives.chunks import cut_inside_sentence, last_cut
from corpusforge.objectives.window import Window
from corpusforge.randomness import Rng, permutation
from corpusforge.store.corpus import PartReader
from corpusforge.store.locations import Location, map_requests
from corpusforge.store.manifest import Split

_LONG_BLOCKS = 4  # a document of more blocks than this is cut, unless it is made of turns


class _Passages(NamedTuple):
    lengths: Int64s
    ids: Array
    marks: Bytes
    documents: Int64s
    hashes: UInt64s
    starts_document: Bools
    ends_document: Bools
    turn_counts: Array
    turn_labels: Bytes


@dataclass(frozen=True)
class SplitText:
    """The documents of one split of a corpus."""

    folder: Location
    paths: list[str]
    first_tokens: Int64s  # the position of each part, and then the total
    first_documents: Int64s
    split: Split
    validation_limit: np.uint64
    block: int  # tokens

    @property
    def tokens(self) -> int:
        return int(self.first_tokens[-1])

    def read(self, blocks: Int64s, rng: Rng) -> Window:
        """The passages of these blocks, in random order. There may be none."""
        firsts = np.searchsorted(self.first_tokens, blocks * self.block, "right") - 1
        lasts = np.searchsorted(self.first_tokens[:-1], (blocks + 1) * self.block)
        parts = np.unique(ranges(firsts, lasts))
        parts = parts[self.first_tokens[parts + 1] > self.first_tokens[parts]]
        found = map_requests(self.folder, lambda part: self._read_part(part, blocks), parts)
        joined = _Passages(*map(np.concatenate, zip(*found, strict=True)))
        order = permutation(rng, len(joined.lengths))
        starts, lengths = offsets_of(joined.lengths)[order], joined.lengths[order]
        first_turns, turn_counts = offsets_of(joined.turn_counts)[order], joined.turn_counts[order]
        return Window(
            gather(joined.ids, starts, lengths),
            gather(joined.marks, starts, lengths),
            offsets_of(lengths),
            joined.documents[order],
            joined.hashes[order],
            joined.ends_document[order],
            (joined.starts_document & joined.ends_document)[order],
            Lists(gather(joined.turn_labels, first_turns, turn_counts), offsets_of(turn_counts)),
        )

    def _read_part(self, number: int, blocks: Int64s) -> _Passages:
        with (self.folder / self.paths[number]).open("rb") as stream:
            return self._read_passages(PartReader(stream), number, blocks)

    def _read_passages(self, reader: PartReader, number: int, blocks: Int64s) -> _Passages:
        part, longest = reader.view, _LONG_BLOCKS * self.block
        turns = part.turn_labels
        in_split = (part.hashes < self.validation_limit) == (self.split == "validation")
        position = self.first_tokens[number]
        documents, starts, stops = _find_passages(
            part.offsets, turns.offsets, in_split, position, blocks, self.block, longest
        )
        is_first, is_last = starts == part.offsets[documents], stops == part.offsets[documents + 1]
        reach = longest // 2  # no stretch of a long document is shorter
        if is_first.all() and is_last.all():
            reader.fetch(starts, stops)
        else:
            reader.fetch(starts - reach * ~is_first, stops + ~is_last)
            starts[~is_first] = _move_to_sentences(part.marks, starts[~is_first], reach)
            stops[~is_last] = _move_to_sentences(part.marks, stops[~is_last], reach)
        first_turns = turns.offsets[documents].astype(np.int64)
        turn_counts = turns.offsets[documents + 1] - first_turns
        return _Passages(
            stops - starts,
            gather(part.ids, starts, stops - starts),
            gather(part.marks, starts, stops - starts),
            self.first_documents[number] + documents,
            part.hashes[documents],
            is_first,
            is_last,
            turn_counts,
            gather(turns.values, first_turns, turn_counts),
        )


@kernel
def _find_passages(
    offsets: Array,
    turn_offsets: Array,
    in_split: Bools,
    position: int,
    blocks: Int64s,
    block: int,
    longest: int,
) -> Int64s:
    """The documents, starts and stops of the passages in `blocks`, of a part at `position`."""
    found = np.empty((3, len(in_split) + offsets[-1] // longest), np.int64)
    count = index = 0
    for document in range(len(in_split)):
        first, length = offsets[document], offsets[document + 1] - np.int64(offsets[document])
        if not (length and in_split[document]):
            continue
        is_cut = length > longest and turn_offsets[document] == turn_offsets[document + 1]
        stretches, stop = -(-length // longest) if is_cut else 1, 0
        for stretch in range(1, stretches + 1):
            start, stop = stop, length if stretch == stretches else length * stretch // stretches
            while (blocks[index] + 1) * block <= position + start:
                index += 1
                if index == len(blocks):
                    return found[:, :count].copy()
            if blocks[index] * block <= position + start:
                found[0, count] = document
                found[1, count], found[2, count] = first + start, first + stop
                count += 1
        position += length
    return found[:, :count].copy()


@kernel
def _move_to_sentences(marks: Bytes, cuts: Int64s, reach: int) -> Int64s:
    """Move each cut back, by less than `reach`, to the start of a sentence or else of a word."""
    for index, limit in enumerate(cuts):
        cut = last_cut(marks, limit - reach, limit, SENTENCE)
        found = cut > limit - reach
        cuts[index] = cut if found else cut_inside_sentence(marks, limit - reach, limit)
    return cuts
