"""Rows of two segments from one chunk of text: BERT's, ALBERT's and ELECTRA's."""

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bytes, Int64s, offsets_of
from corpusforge.kernels.randomness import Rng, permutation, uniforms
from corpusforge.marks import SENTENCE, WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import (
    Chunks,
    can_cut,
    cut_chunks,
    draw_splits,
    last_cut,
    next_cut,
)
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.rows.length_matching import AS_DRAWN, SINGLE, couple
from corpusforge.objectives.rows.negatives import deal_negatives, draw_negatives
from corpusforge.objectives.specs import SIDES, Classes, RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Share


class NextSentence(RowBuilder):
    """Couples of chunks from different documents keep their Bs (label 0) or swap them (1)."""

    negative_rate: Share = 0.5
    short_rate: Share = 0.0

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            classes=Classes(
                names=("true continuation", "random"),
                odds=(1 - self.negative_rate, self.negative_rate),
                foreign=1,
                orders=((0, 1), None),
            ),
            segment_names=SIDES,
            most_borrowed=0.4,  # it is reached when one document is five sixths of the text
            leaves_out="too short to split, or no other document to pair with",
            needs="several different documents of comparable size. Sentence order (--set "
            "rows.kind=sentence_order, or the recipe albert) works within one",
        )

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        chunks = _chunks_for_pairs(window, context, self.short_rate, rng)
        chunks = chunks.take(chunks.stops - chunks.starts > 1)
        owners = window.hashes[window.passages_at(chunks.starts)]
        splits = draw_splits(window.marks, chunks, rng)
        partners, order = np.full(len(splits), SINGLE), permutation(rng, len(splits))
        for level in AS_DRAWN, SENTENCE, WORD:
            couple(window.marks, chunks, owners, order, level, False, splits, partners, rng)
        coupled = np.flatnonzero(partners > np.arange(len(partners)))
        b_lengths = chunks.stops - splits

        # What is left over comes from one document, and borrows a second use of another's chunk.
        singles = np.flatnonzero(partners == SINGLE)
        lenders = draw_negatives(owners, singles, rng)
        singles, lenders = singles[lenders >= 0], lenders[lenders >= 0]
        borrowed_lengths = np.minimum(b_lengths[singles], b_lengths[lenders])
        _shorten_to_words(
            window.marks, chunks.stops[singles], chunks.stops[lenders], borrowed_lengths
        )

        one = np.concatenate([coupled, singles])
        other = np.concatenate([partners[coupled], lenders])
        lengths = np.concatenate([b_lengths[coupled], borrowed_lengths])
        labels = np.tile(deal_negatives(rng, lengths, self.negative_rate), 2)
        lengths, own = np.tile(lengths, 2), np.concatenate([one, other])
        a_starts, a_stops = chunks.starts[own], chunks.stops[own] - lengths
        b_stops = chunks.stops[np.where(labels, np.concatenate([other, one]), own)]
        return Draft.of_pairs(
            window, context, [a_starts, a_stops, b_stops - lengths, b_stops], labels
        )


class SentenceOrder(RowBuilder):
    """Makes rows of the two parts of a chunk, in order (label 0) or swapped (1)."""

    negative_rate: Share = 0.5
    short_rate: Share = 0.0

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            classes=Classes(
                names=("in order", "swapped"),
                odds=(1 - self.negative_rate, self.negative_rate),
                orders=((0, 1), (1, 0)),
            ),
            segment_names=SIDES,
            leaves_out="a single sentence has no order",
            needs="documents of two sentences or more. The recipe roberta takes any text",
        )

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        chunks = _chunks_for_pairs(window, context, self.short_rate, rng)
        splits = draw_splits(window.marks, chunks, rng)
        lengths = chunks.stops - chunks.starts
        is_passage = lengths == np.diff(window.offsets)[window.passages_at(chunks.starts)]
        has_sentences = window.marks[np.minimum(splits, chunks.stops - 1)] & SENTENCE != 0
        usable = np.flatnonzero((lengths > 1) & (has_sentences | ~is_passage))
        usable = usable[np.argsort(lengths[usable], kind="stable")]  # partners of about one length
        chunks, splits = chunks.take(usable), splits[usable]

        partners, order = np.full(len(splits), SINGLE), np.arange(len(splits))
        for level in AS_DRAWN, SENTENCE, WORD:
            # A few single chunks give less away than cuts inside their sentences would.
            if level != WORD or (partners == SINGLE).sum() > max(32, len(splits) // 50):
                owners = order.astype(np.uint64)
                couple(window.marks, chunks, owners, order, level, True, splits, partners, rng)
        labels = deal_negatives(rng, splits - chunks.starts, self.negative_rate)
        bounds = np.where(
            labels,
            [splits, chunks.stops, chunks.starts, splits],
            [chunks.starts, splits, splits, chunks.stops],
        )
        return Draft.of_pairs(window, context, list(bounds), labels)


class Halves(RowBuilder):
    """Splits each chunk at the sentence nearest its middle, but for a share that stays whole."""

    single_rate: Share = 0.1
    short_rate: Share = 0.0

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(segment_names=SIDES)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        chunks = _chunks_for_pairs(window, context, self.short_rate, rng)
        splits = _middle_sentences(window.marks, chunks)
        whole = uniforms(rng, len(splits)) < self.single_rate
        splits[whole] = chunks.stops[whole]
        starts = np.column_stack([chunks.starts, splits]).ravel()
        stops = np.column_stack([splits, chunks.stops]).ravel()
        offsets = offsets_of(1 + (splits < chunks.stops))
        return Draft.framed(
            window, context, (offsets, starts[starts < stops], stops[starts < stops])
        ).as_pairs(context)


def _chunks_for_pairs(window: Window, context: Context, short_rate: float, rng: Rng) -> Chunks:
    rooms = np.full(len(window.hashes), context.room_in(2))
    return cut_chunks(window.marks, window.offsets, rooms, short_rate, True, rng)


@kernel
def _shorten_to_words(marks: Bytes, stops: Int64s, other_stops: Int64s, lengths: Int64s) -> None:
    """Shorten the Bs that end at these stops until both start a word, if they ever do."""
    for pair in range(len(lengths)):
        for length in range(lengths[pair], 0, -1):
            ours, theirs = stops[pair] - length, other_stops[pair] - length
            if can_cut(marks, ours, WORD) and can_cut(marks, theirs, WORD):
                lengths[pair] = length
                break


@kernel
def _middle_sentences(marks: Bytes, chunks: Chunks) -> Int64s:
    """Return the sentence start nearest each chunk's middle, or its stop if it is one sentence."""
    splits = np.empty(len(chunks.starts), np.int64)
    for chunk in range(len(splits)):
        start, stop = chunks.starts[chunk], chunks.stops[chunk]
        middle = (start + stop) // 2
        left = last_cut(marks, start, middle, SENTENCE)
        right = next_cut(marks, middle, stop, SENTENCE)
        nearer = left > start and (right == stop or middle - left <= right - middle)
        splits[chunk] = left if nearer else right
    return splits
