"""Rows as ranges of a window, before any token is copied."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Ids, Int64s, Lists, offsets_of, ranges
from corpusforge.marks import WORD
from corpusforge.objectives.window import Context, Window
from corpusforge.simd import copy_from
from corpusforge.text.frames import Frame

NONE = -1  # no special token on this side of a segment
Segments = tuple[Int64s, Int64s, Int64s]  # their offsets by row, their starts and their stops


@dataclass(frozen=True)
class Draft:
    """Describes rows as segments, each a range of tokens within one passage of a window.

    Row r is the segments offsets[r]:offsets[r + 1].
    """

    window: Window
    offsets: Int64s
    starts: Int64s
    stops: Int64s
    openers: Int64s  # the special token before each segment
    closers: Int64s  # ... and after it
    types: Int64s
    labels: Int64s | None = None  # by row
    # From the laid-out ids to their columns, where the window's ids only stand for others.
    spell_out: Callable[[Lists], dict[str, Lists]] | None = None

    @classmethod
    def untyped(
        cls, window: Window, segments: Segments, opener: Any = NONE, closer: Any = NONE
    ) -> Self:
        """Return rows whose segments all have token type 0.

        `opener` and `closer` are the special tokens around them: one for all, or one for each.
        """
        openers, closers, types = (np.full(len(segments[1]), one) for one in (opener, closer, 0))
        return cls(window, *segments, openers, closers, types)

    @classmethod
    def framed(
        cls, window: Window, context: Context, segments: Segments, labels: Int64s | None = None
    ) -> Self:
        """Return rows of the form [CLS] first [SEP] second [SEP] ..., with types 0, 1, ...

        `segments` holds their offsets by row, their starts and their stops.
        """
        offsets, starts, stops = segments
        types = np.arange(len(starts)) - np.repeat(offsets[:-1], np.diff(offsets))
        openers = np.where(types == 0, context.roles["cls"], NONE)
        closers = np.full(len(starts), context.roles["sep"])
        return cls(window, offsets, starts, stops, openers, closers, types, labels)

    @classmethod
    def of_pairs(
        cls, window: Window, context: Context, bounds: list[Int64s], labels: Int64s
    ) -> Self:
        """Return rows [CLS] A [SEP] B [SEP]. `bounds` is A's starts and stops, and then B's."""
        starts, stops = np.column_stack(bounds[::2]).ravel(), np.column_stack(bounds[1::2]).ravel()
        segments = 2 * np.arange(len(labels) + 1), starts, stops
        return cls.framed(window, context, segments, labels).as_pairs(context)

    def as_pairs(self, context: Context) -> Self:
        """Return `framed` rows with the separators and token types of the tokenizer's pairs.

        The builder must have kept their text within `context.room_in`.
        """
        second = context.roles["sep"] if context.pair.doubles_sep else NONE
        openers = np.where(self.types > 0, second, self.openers)
        return replace(self, openers=openers, types=self.types * context.pair.has_types)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def fault(self, max_length: int) -> str | None:
        """Return what is wrong with these rows, or None. The kernels themselves check no bounds."""
        by_segment = self.starts, self.stops, self.openers, self.closers, self.types
        if any(np.shape(values) != (self.offsets[-1],) for values in by_segment):
            return "arrays that have not one entry for each segment"
        if self.offsets[0] != 0 or (np.diff(self.offsets) < 1).any():
            return "a row without segments"
        if self.labels is not None and np.shape(self.labels) != (len(self),):
            return "labels that are not one for each row"
        edges = self.window.offsets
        if min(len(self.window.ids), len(self.window.marks)) < edges[-1]:
            return "a window with fewer ids or marks than its offsets say"
        if ((self.starts < 0) | (self.starts > self.stops) | (self.starts >= edges[-1])).any():
            return "a segment outside its window"
        if (self.stops > edges[self.window.passages_at(self.starts) + 1]).any():
            return "a segment that runs on into another passage"
        if (np.diff(offsets_of(self.segment_lengths())[self.offsets]) > max_length).any():
            return f"a row of over {max_length} tokens"
        return None

    def take(self, rows: Array) -> Self:
        firsts, lasts = self.offsets[rows], self.offsets[rows + 1]
        kept = ranges(firsts, lasts)
        return replace(
            self,
            offsets=offsets_of(lasts - firsts),
            starts=self.starts[kept],
            stops=self.stops[kept],
            openers=self.openers[kept],
            closers=self.closers[kept],
            types=self.types[kept],
            labels=None if self.labels is None else self.labels[rows],
        )

    def segment_lengths(self) -> Int64s:
        """Return the number of tokens in each segment, counting its special tokens."""
        specials = (self.openers != NONE).astype(np.int64) + (self.closers != NONE)
        return np.asarray(self.stops - self.starts + specials)

    def lay_out(self, values: Array, special: int | None = None) -> Lists:
        """Copy each row's part of `values`, which has an entry for each token of the window.

        A special token gets the value `special`, or by default its own id.
        """
        edges = [
            tokens if special is None else np.where(tokens == NONE, NONE, special)
            for tokens in (self.openers, self.closers)
        ]
        positions = offsets_of(self.segment_lengths())
        laid_out = np.empty(positions[-1], values.dtype)
        values = np.ascontiguousarray(values)
        _copy_segments(values, self.starts, self.stops, edges[0], edges[1], laid_out)
        return Lists(laid_out, positions[self.offsets])

    def marks(self) -> Lists:
        """Return the rows' marks. A special token is a word, and no word goes on across one."""
        marks = self.lay_out(self.window.marks, WORD)
        firsts = offsets_of(self.segment_lengths())[:-1] + (self.openers != NONE)
        marks.values[firsts[self.stops > self.starts]] |= WORD
        return marks

    def rows_with(self, wanted: Bools, skip_first: bool = False) -> Bools:
        """Return which rows hold a wanted id.

        With `skip_first`, no segment's first token counts.
        """
        starts = self.starts + (skip_first & (self.openers == NONE))
        return _rows_with(self.window.ids, self.offsets, starts, self.stops, wanted)

    def covered_tokens(self) -> int:
        """Return how many tokens of the window are in at least one row."""
        starts, reach = np.sort(self.starts), np.sort(self.stops)  # the same union, sorted faster
        return int((reach - np.maximum(starts, np.concatenate([[0], reach])[:-1])).sum())


def frame_documents(window: Window, frame: Frame) -> Window:
    """Return the window with the frame's tokens before and after each document."""
    for start, end in zip_longest(frame.opening[::-1], frame.closing, fillvalue=NONE):
        openers = np.where(window.starts_document, start, NONE)
        closers = np.where(window.ends_document, end, NONE)
        segments = np.arange(len(openers) + 1), window.offsets[:-1], window.offsets[1:]
        passages = Draft.untyped(window, segments, openers, closers)
        ids, offsets = passages.lay_out(window.ids)
        window = window._replace(ids=ids, marks=passages.marks().values, offsets=offsets)
    return window


@kernel
def _copy_segments(
    values: Array, starts: Int64s, stops: Int64s, openers: Int64s, closers: Int64s, out: Array
) -> None:
    at = 0
    for segment in range(len(starts)):
        if openers[segment] != NONE:
            out[at] = openers[segment]
            at += 1
        length = stops[segment] - starts[segment]
        copy_from(np.int64(values.ctypes.data) + starts[segment] * values.itemsize, out, at, length)
        at += length
        if closers[segment] != NONE:
            out[at] = closers[segment]
            at += 1


@kernel
def _rows_with(ids: Ids, offsets: Int64s, starts: Int64s, stops: Int64s, wanted: Bools) -> Bools:
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        for segment in range(offsets[row], offsets[row + 1]):
            position = starts[segment]
            while not found[row] and position < stops[segment]:
                found[row] = wanted[ids[position]]
                position += 1
    return found
