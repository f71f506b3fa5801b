"""ERNIE 2.0's reordering task: in which order did these parts stand?"""

import math
from itertools import permutations
from typing import Annotated

import numpy as np
from pydantic import Field

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bytes, Int64s, offsets_of
from corpusforge.kernels.randomness import Rng, below, uniforms
from corpusforge.marks import SENTENCE, WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import Chunks, can_cut, cut_chunks
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.specs import Classes, RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Share

_TRIALS = 4
_SHAPES = 1 << 20


def orders(parts: int) -> list[tuple[int, ...]]:
    """Return the order of the parts in each class: (0,), (0, 1), (1, 0), (0, 1, 2), ..."""
    return [order for count in range(1, parts + 1) for order in permutations(range(count))]


class Reordering(RowBuilder):
    """Cuts a chunk at sentences into one to `parts` parts, and shows them in a random order."""

    parts: Annotated[int, Field(ge=2, le=6)] = 3
    short_rate: Share = 0.0

    def spec(self, max_length: int) -> RowSpec:
        if max_length <= 2 * self.parts:
            raise ValueError(f"max_length {max_length} has no room for {self.parts} parts")
        if max_length >= 2**16:  # the most that `_shape_of` can number
            raise ValueError("rows.kind: reordering takes a max_length of up to 65,535")
        shown = orders(self.parts)
        classes = Classes(
            names=tuple(" ".join(str(part + 1) for part in order) for order in shown),
            odds=tuple(1 / math.factorial(len(order)) for order in shown),
            groups=tuple(map(len, shown)),
            orders=tuple(tuple(np.argsort(order).tolist()) for order in shown),
        )
        return RowSpec(classes=classes, token_types=self.parts)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        parts = self.parts
        rooms = np.full(len(window.hashes), context.room_in(parts))
        chunks = cut_chunks(window.marks, window.offsets, rooms, self.short_rate, True, rng)
        edges, counts = _draw_parts(window.marks, chunks, parts, rng)

        classes = orders(parts)
        sizes = np.array([len(order) for order in classes])
        lowest, highest = np.searchsorted(sizes, counts), np.searchsorted(sizes, counts, "right")
        labels = lowest + (uniforms(rng, len(counts)) * (highest - lowest)).astype(np.int64)
        shown = np.array([order + (-1,) * (parts - len(order)) for order in classes])[labels]
        rows, places = np.nonzero(shown >= 0)
        starts, stops = edges[rows, shown[rows, places]], edges[rows, shown[rows, places] + 1]
        segments = offsets_of(counts), starts, stops
        return Draft.framed(window, context, segments, labels).as_pairs(context)


@kernel
def _draw_parts(marks: Bytes, chunks: Chunks, parts: int, rng: Rng) -> tuple[Int64s, Int64s]:
    """Cut each chunk into a random number of parts, and return `edges` and `counts`.

    Chunk c has counts[c] parts, and part p is edges[c, p]:edges[c, p + 1]. A chunk 0:9 with
    sentences at 3 and 5 may get the count 2 and the edges [0 5 9].

    A part's length tends to tell its place: titles come first. So of a few random ways to cut a
    chunk, the one is taken whose shape is least ahead of its rival, the same shape with two parts
    exchanged. If even that one is far ahead, the chunk takes the rival's shape if words allow.
    """
    edges = np.empty((len(chunks.starts), parts + 1), np.int64)
    counts, uses = np.empty(len(edges), np.int64), np.zeros(_SHAPES, np.int64)
    cuts, trial = np.empty(len(marks) + 1, np.int64), np.empty(parts + 1, np.int64)
    rival, best_rival = np.empty(parts + 1, np.int64), np.empty(parts + 1, np.int64)
    for chunk in range(len(edges)):
        start, stop, best, choices = chunks.starts[chunk], chunks.stops[chunk], edges[chunk], 0
        for position in range(start + 1, stop):
            cuts[choices] = position
            choices += can_cut(marks, position, SENTENCE)
        count = counts[chunk] = 1 + min(below(rng, parts), choices)
        trial[0], trial[count], least = start, stop, len(edges) + 1
        for _ in range(_TRIALS):
            found = 1
            for choice in range(choices):
                if found < count and below(rng, choices - choice) < count - found:
                    trial[found] = cuts[choice]
                    found += 1
            lead = _lead_over_rival(trial, count, uses, rival)
            if lead < least:
                least = lead
                for part in range(count + 1):
                    best[part], best_rival[part] = trial[part], rival[part]
        switch = least > 3 + uses[_shape_of(best, count, 0, 0)] // 32
        for part in range(1, count):
            switch &= can_cut(marks, best_rival[part], WORD)
        for part in range(1, count if switch else 1):
            best[part] = best_rival[part]
        uses[_shape_of(best, count, 0, 0)] += 1
    return edges, counts


@inline
def _lead_over_rival(edges: Int64s, count: int, uses: Int64s, rival: Int64s) -> int:
    """Write the least used rival's edges into `rival`, and return this shape's lead in uses."""
    fewest, one, two = _shape_of(edges, count, 0, 0), 0, 0
    for second in range(count):
        for first in range(second):
            shape = _shape_of(edges, count, first, second)
            if two == 0 or uses[shape] < uses[fewest]:
                fewest, one, two = shape, first, second
    rival[0] = edges[0]
    for part in range(count):
        rival[part + 1] = rival[part] + _length_of(edges, part, one, two)
    return int(uses[_shape_of(edges, count, 0, 0)] - uses[fewest])


@inline
def _shape_of(edges: Int64s, count: int, one: int, two: int) -> int:
    """Return a number for the places and rough lengths of the shortest and the longest part."""
    shortest = longest = 0
    for part in range(1, count):
        length = _length_of(edges, part, one, two)
        shortest = part if length < _length_of(edges, shortest, one, two) else shortest
        longest = part if length >= _length_of(edges, longest, one, two) else longest
    least = int(4 * math.log2(_length_of(edges, shortest, one, two)))
    most = int(2 * math.log2(_length_of(edges, longest, one, two)))
    return (((most * 64 + least) * 8 + count) * 8 + shortest) * 8 + longest


@inline
def _length_of(edges: Int64s, part: int, one: int, two: int) -> int:
    """Return the length of this part once the parts `one` and `two` have been exchanged."""
    part = two if part == one else one if part == two else part
    return int(edges[part + 1] - edges[part])
