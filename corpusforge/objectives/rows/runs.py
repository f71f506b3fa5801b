"""XLNet's rows, in runs where each row goes on from the memory of the one before."""

from typing import Annotated

import numpy as np
from pydantic import Field

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int64s, offsets_of, ranges
from corpusforge.kernels.randomness import Rng, below
from corpusforge.marks import SENTENCE, WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.draft import NONE, Draft, Segments, frame_documents
from corpusforge.objectives.rows.negatives import deal_negatives
from corpusforge.objectives.specs import SIDES, Classes, RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Share


class Runs(RowBuilder):
    """Makes rows `reuse` A [SEP] B [SEP] [CLS], of which the next starts just after `reuse`.

    The window is read as a ring, so that every row is full and every run has all its rows.
    """

    negative_rate: Share = 0.5
    reuse_share: Annotated[float, Field(ge=0.25, le=0.75)] = 0.5
    run_length: Annotated[int, Field(ge=1, le=1024)] = 8

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            roles=("cls", "sep", "end"),
            classes=Classes(
                names=("true continuation", "random"),
                odds=(1 - self.negative_rate, self.negative_rate),
                is_predicted=False,
            ),
            segment_names=SIDES,
            stands_alone=True,
            run_length=self.run_length,
            reuse=min(int(self.reuse_share * max_length), max_length - 5),  # A, B, three specials
            leaves_out="less text than two rows hold",
            needs="at least twice --max-length tokens",
        )

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        length, roles = context.max_length, context.roles
        window = window._replace(ends_document=np.ones_like(window.ends_document))
        window = frame_documents(window, context.frame)
        size, room, reuse = len(window.ids), length - 3, self.spec(length).reuse
        # On a smaller ring, a random B could repeat its own row and so show the targets.
        run_count = -(-size // (reuse * self.run_length)) if size >= 2 * room else 0
        firsts = reuse * np.arange(run_count * self.run_length)
        splits = firsts + _draw_splits(window.marks, firsts, reuse, room, rng)
        b_lengths = firsts + room - splits
        labels = deal_negatives(rng, b_lengths, self.negative_rate)
        b_starts, far = splits.copy(), labels == 1
        b_starts[far] = _draw_far_starts(window.marks, firsts[far], b_lengths[far], room, rng)

        # Three stretches of the ring to a row; the last is empty, and carries [CLS].
        lows = np.column_stack([firsts, b_starts, b_starts]).ravel()
        highs = np.column_stack([splits, b_starts + b_lengths, b_starts]).ravel()
        stretches, starts, stops = _split_at_passages(window.offsets, lows, highs)
        types = np.repeat(np.arange(len(lows)) % 3, np.diff(stretches))
        closers = np.full(len(starts), NONE)
        closers[stretches[1:].reshape(-1, 3) - 1] = roles["sep"], roles["sep"], roles["cls"]
        bare = np.full(len(starts), NONE)
        return Draft(window, stretches[::3].copy(), starts, stops, bare, closers, types, labels)


@kernel
def _draw_splits(marks: Bytes, firsts: Int64s, reuse: int, room: int, rng: Rng) -> Int64s:
    """Draw where in each row B starts, leaving at least a token each to A and B."""
    splits = np.empty(len(firsts), np.int64)
    for row, first in enumerate(firsts):
        splits[row] = _draw_start(marks, first + reuse + 1, room - reuse - 1, rng) - first
    return splits


@kernel
def _draw_far_starts(marks: Bytes, firsts: Int64s, lengths: Int64s, room: int, rng: Rng) -> Int64s:
    """Draw, for each row, the start of a random B of the given length that lies outside the row."""
    starts = np.empty(len(firsts), np.int64)
    for row, first in enumerate(firsts):
        choices = len(marks) - room - lengths[row] + 1
        nearby = min(choices, room)
        low = first + room + below(rng, choices - nearby + 1)
        starts[row] = _draw_start(marks, low, nearby, rng)
    return starts


@inline
def _draw_start(marks: Bytes, low: int, choices: int, rng: Rng) -> int:
    """Draw a sentence start among `choices` positions from `low`; failing that a word's, or any."""
    drawn = low + below(rng, choices)
    for level in (SENTENCE, WORD):
        seen, position = 0, low % len(marks)
        for choice in range(choices):
            if marks[position] & level:
                seen += 1
                if below(rng, seen) == 0:
                    drawn = low + choice
            position = position + 1 if position + 1 < len(marks) else 0
        if seen:
            break
    return drawn


def _split_at_passages(passages: Int64s, lows: Int64s, highs: Int64s) -> Segments:
    """Cut these ranges of the ring where passages meet. Return offsets, starts and stops."""
    size = passages[-1]
    laps = lows // size * size
    lows, highs = lows - laps, highs - laps
    edges = np.concatenate([passages[:-1], passages + size])
    firsts = np.searchsorted(edges, lows, "right") - 1
    lasts = np.maximum(np.searchsorted(edges, highs, "left"), firsts + 1)
    touched, counts = ranges(firsts, lasts), lasts - firsts
    starts = np.maximum(edges[touched], np.repeat(lows, counts))
    stops = np.minimum(edges[touched + 1], np.repeat(highs, counts))
    laps = starts // size * size
    return offsets_of(counts), starts - laps, stops - laps
