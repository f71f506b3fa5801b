"""A vocabulary as a double-array trie (Aoe, 1989): a step is one sum and one comparison."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Int32s, Int64s, offsets_of
from corpusforge.text.steps.alphabet import codes_of
from corpusforge.text.steps.word_buffer import CODES, MISSING

BASE, PARENT, PIECE = range(3)  # a node's child by letter c is row BASE + c, if PARENT agrees
_PATIENCE = 256  # places tried for a node's children before the crowded rows are given up


class Trie(NamedTuple):
    nodes: Int32s  # a row for each; the root is row 0
    letters: Int32s  # by code point: its rank from 1 by frequency in the pieces, or 0


def build_trie(ids: Mapping[str, int]) -> Trie:
    pieces = sorted(filter(None, ids))
    codes = codes_of("".join(pieces))
    counts = np.bincount(codes, minlength=CODES)
    used, letters = np.flatnonzero(counts), np.zeros(len(counts), np.int32)
    letters[used[np.argsort(-counts[used])]] = np.arange(1, len(used) + 1)
    numbers = np.fromiter(map(ids.__getitem__, pieces), np.int64)
    offsets = offsets_of(list(map(len, pieces)))
    queue, width, rows = np.empty((len(codes) + 1, 4), np.int64), len(used) + 1, 0
    size = len(codes) + 4 * width
    while not rows:
        nodes, size = np.full((size, 3), MISSING, np.int32), 2 * size
        queue[0] = 0, 0, 0, len(pieces)
        rows = _lay_out(nodes, queue, letters[codes], offsets, numbers, width)
    return Trie(nodes[:rows].copy(), letters)


@inline
def child_of(trie: Trie, node: int, code: int) -> int:
    """Return the node that this code point leads to from `node`, or MISSING."""
    child = np.uint32(trie.nodes[np.uint32(node), BASE] + trie.letters[np.uint32(code)])
    return int(np.int64(child)) if trie.nodes[child, PARENT] == node else MISSING


@inline
def longest_piece(trie: Trie, node: int, codes: Int32s, start: int, stop: int) -> tuple[int, int]:
    """Return the end and the id of the longest piece that goes on from `node` at `start`.

    If there is none, the end is `start`.
    """
    end, piece = start, MISSING
    for position in range(start, stop):
        node = child_of(trie, node, codes[np.uint32(position)])
        if node == MISSING:
            break
        found = trie.nodes[np.uint32(node), PIECE]
        end, piece = (position + 1, found) if found != MISSING else (end, piece)
    return end, piece


@kernel
def _lay_out(
    trie: Int32s, queue: Int64s, codes: Int32s, offsets: Int64s, ids: Int64s, width: int
) -> int:
    """Place the nodes level by level, and return the rows used, or 0 if `trie` has too few.

    The queue holds a node, its depth and its range of the sorted pieces. With the letters a = 1 and
    b = 2, the pieces a, ab and b give the root the BASE 2. So a is row 3 and b is row 4. Then a
    gets the BASE 3, which makes ab row 5.
    """
    taken, queued, free, end = 0, 1, width, width
    while taken < queued:
        node, depth = queue[taken, 0], queue[taken, 1]
        first, last = queue[taken, 2], queue[taken, 3]
        taken, children, least = taken + 1, queued, width
        for piece in range(first, last):
            if offsets[piece] + depth == offsets[piece + 1]:
                trie[node, PIECE] = ids[piece]
                continue
            code = codes[offsets[piece] + depth]
            if queued == children or queue[queued - 1, 0] != code:
                queue[queued, 0], queue[queued, 1], queue[queued, 2] = code, depth + 1, piece
                queued, least = queued + 1, min(least, code)
            queue[queued - 1, 3] = piece + 1
        if end + 3 * width > len(trie):
            return 0
        while trie[free, PARENT] != MISSING:
            free += 1
        base, child = free - least if queued > children else 0, children
        while child < queued:
            fits = trie[base + queue[child, 0], PARENT] == MISSING
            base, child = (base, child + 1) if fits else (base + 1, children)
        trie[node, BASE] = base
        for child in range(children, queued):
            queue[child, 0] += base
            trie[queue[child, 0], PARENT], end = node, max(end, queue[child, 0] + 1)
        if queued > children:
            free = max(free, base + least - _PATIENCE)
    return end + width
