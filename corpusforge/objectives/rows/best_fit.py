"""Rows of whole documents, packed by best-fit decreasing (Ding et al., 2024)."""

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bytes, Int64s, offsets_of
from corpusforge.kernels.randomness import Rng
from corpusforge.marks import WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import TOKEN, Chunks, last_cut
from corpusforge.objectives.draft import NONE, Draft, frame_documents
from corpusforge.objectives.specs import RowSpec
from corpusforge.objectives.window import Context, Window


class BestFit(RowBuilder):
    """Packs whole documents into rows, each in its frame. Only one longer than a row is cut."""

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(roles=(), uses_frame=True, holds_documents=True, keeps_documents_whole=True)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        frame, room = context.frame, context.max_length
        if frame.around_chunks:
            opener, closer, specials, level = frame.opening[0], frame.closing[0], 2, WORD
        else:
            window = frame_documents(window, frame)
            opener, closer, specials, level = NONE, NONE, 0, TOKEN
        chunks = cut_to_fit(window.marks, window.offsets, room - specials, level)
        order, offsets = pack_best_fit(chunks.stops - chunks.starts + specials, room)
        return Draft.untyped(window, (offsets, *chunks.take(order)), opener, closer)


@kernel
def cut_to_fit(marks: Bytes, passages: Int64s, room: int, level: int) -> Chunks:
    """Return the passages as chunks of at most `room` tokens, cut at this level where possible."""
    starts, count = np.empty(len(marks) + 1, np.int64), 0
    for passage in range(len(passages) - 1):
        start, stop = passages[passage], passages[passage + 1]
        while start < stop:
            starts[count], count = start, count + 1
            limit = min(start + room, stop - 2)  # a last token alone would predict nothing
            cut = stop if stop - start <= room else last_cut(marks, start, limit, level)
            start = cut if cut > start else limit
    starts[count] = passages[-1]
    return Chunks(starts[:count].copy(), starts[1 : count + 1].copy())


def pack_best_fit(sizes: Int64s, room: int) -> tuple[Int64s, Int64s]:
    """Pack items of these sizes into rows, and return `order` and `offsets`.

    Row r holds the items order[offsets[r]:offsets[r + 1]], in the order they were given.
    """
    rows = _place(sizes, np.argsort(-sizes, kind="stable"), room)
    return np.argsort(rows, kind="stable"), offsets_of(np.bincount(rows))


@kernel
def _place(sizes: Int64s, longest_first: Int64s, room: int) -> Int64s:
    """Return each item's row, if each in turn goes to the fullest row that still takes it.

    With a room of 9, the sizes [6 5 4 3] go to the rows [0 1 1 0].
    """
    leaves = 1
    while leaves <= room:
        leaves *= 2
    # A tree over the amounts of free space, in which each node counts the rows below it.
    counts, newest = np.zeros(2 * leaves, np.int32), np.empty(leaves, np.int64)
    rows, older, opened = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64), 0
    for item in longest_first:
        node = leaves + sizes[item]
        while not counts[node] and node & (node + 1):  # on to the next range, unless it is the last
            node += 1
            while node % 2 == 0:
                node //= 2
        if counts[node]:
            while node < leaves:
                node = 2 * node + (counts[2 * node] == 0)
            free = node - leaves
            row, newest[free] = newest[free], older[newest[free]]
            while node:
                counts[node], node = counts[node] - 1, node // 2
        else:
            row, free, opened = opened, room, opened + 1
        rows[item], free = row, free - sizes[item]
        older[row], newest[free], node = newest[free], row, leaves + free
        while node:
            counts[node], node = counts[node] + 1, node // 2
    return rows
