"""ERNIE 2.0's distance task: how far apart did two chunks stand?"""

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bytes, Int64s
from corpusforge.kernels.randomness import Rng, permutation, uniforms
from corpusforge.marks import WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import can_cut, cut_chunks
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.rows.negatives import draw_negatives
from corpusforge.objectives.specs import SIDES, Classes, RowSpec
from corpusforge.objectives.window import Context, Window

_SENTENCE_TOKENS = 32  # short documents get smaller chunks, but none too small for a sentence


class Distance(RowBuilder):
    """Pairs a chunk with the next (label 0), a farther one (1) or one of another document (2).

    All three candidates are drawn and trimmed to one length before the label is.
    """

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            classes=Classes(
                names=("adjacent", "same document", "another document"),
                odds=(1 / 3,) * 3,
                foreign=2,
                orders=((0, 1), None, None),
            ),
            segment_names=SIDES,
            leaves_out="at the end of a document, or in one too short to have distant parts",
            needs="at least two different documents of several sentences",
        )

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        half = context.room_in(2) // 2
        rooms = np.minimum(np.maximum(np.diff(window.offsets) // 4, _SENTENCE_TOKENS), half)
        chunks = cut_chunks(window.marks, window.offsets, rooms, 0.0, False, rng)
        passages, own = window.passages_at(chunks.starts), np.arange(len(chunks.starts))
        first, last = passages.searchsorted(passages), passages.searchsorted(passages, "right")
        earlier, later = np.maximum(own - 1 - first, 0), np.maximum(last - own - 2, 0)
        drawn = (uniforms(rng, len(own)) * (earlier + later)).astype(np.int64)
        farther = np.where(drawn < earlier, first + drawn, own + 2 + drawn - earlier)
        strangers = draw_negatives(window.hashes[passages], own, rng)
        usable = (own + 1 < last) & (earlier + later > 0) & (strangers >= 0)

        candidates = chunks.take(np.column_stack([own + 1, farther, strangers])[usable])
        lengths = _common_lengths(window.marks, candidates.starts, candidates.stops)
        labels = (permutation(rng, len(lengths)) + int(3 * uniforms(rng, 1)[0])) % 3
        a, b_starts = chunks.take(usable), candidates.starts[np.arange(len(labels)), labels]
        return Draft.of_pairs(window, context, [*a, b_starts, b_starts + lengths], labels)


@kernel
def _common_lengths(marks: Bytes, starts: Int64s, stops: Int64s) -> Int64s:
    """Return, for each row of chunks, the longest length that all have and that splits no word.

    If no such length exists, it is the shortest chunk's. A chunk with words of 2 and 3 tokens and
    one with words of 1, 1 and 2 tokens give 2.
    """
    lengths = np.empty(len(starts), np.int64)
    for row in range(len(lengths)):
        lengths[row] = len(marks)
        for column in range(starts.shape[1]):
            lengths[row] = min(lengths[row], stops[row, column] - starts[row, column])
        for length in range(lengths[row], 0, -1):
            whole = True
            for column in range(starts.shape[1]):
                end = starts[row, column] + length
                whole &= end == stops[row, column] or can_cut(marks, end, WORD)
            if whole:
                lengths[row] = length
                break
    return lengths
