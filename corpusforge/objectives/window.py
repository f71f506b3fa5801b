"""The tokens that rows are made from, and what a row builder is told besides."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int64s, Lists, UInt64s
from corpusforge.text.frames import Frame
from corpusforge.text.pairs import PairForm


class Window(NamedTuple):
    """Holds passages in random order. A passage is a document, or a part of a very long one."""

    ids: Array  # 16 or 32 bits, as the corpus has them
    marks: Bytes
    offsets: Int64s  # passage p has tokens offsets[p]:offsets[p + 1], at least one
    documents: Int64s  # each passage's document, by its number in the input
    hashes: UInt64s  # of that document's text: copies count as the same document
    ends_document: Bools
    starts_document: Bools
    turn_labels: Lists  # by passage: one for each PARAGRAPH mark of a dialogue or pair

    def passages_at(self, positions: Array) -> Int64s:
        """Return the passage that holds each of these tokens."""
        flat = np.ravel(positions).astype(np.int64, copy=False)
        return _last_up_to(self.offsets, flat).reshape(np.shape(positions))[()]

    @property
    def is_document(self) -> Bools:
        return self.starts_document & self.ends_document


@kernel
def _last_up_to(offsets: Int64s, positions: Int64s) -> Int64s:
    """Return the index of the last offset that is at most each position.

    Unlike `np.searchsorted` it has no branches, which are slow for positions in random order.
    """
    places, width = np.full(len(positions), -1, np.int64), len(offsets) + 1
    while width > 1:
        half, width = width // 2, width - width // 2
        for index in range(len(places)):
            places[index] += half * (offsets[np.uint64(places[index] + half)] <= positions[index])
    return places


class Context(NamedTuple):
    """Holds what a row builder is told beside its window."""

    max_length: int  # of a row, with its special tokens
    roles: Mapping[str, int]  # the ids of those
    state: Any = None  # from the builder's `fit`
    pair: PairForm = PairForm()
    frame: Frame = Frame()

    def room_in(self, parts: int) -> int:
        """Return the tokens of text that fit in a row of so many parts, framed as a pair is."""
        return self.max_length - 1 - parts - self.pair.doubles_sep * (parts - 1)
