"""ERNIE 2.0's label `recurs`: does a token also stand elsewhere in its document?"""

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bytes, Ids, Int64s, offsets_of
from corpusforge.objectives.chunks import Chunks
from corpusforge.objectives.draft import Draft


def recurring(draft: Draft, vocabulary_size: int) -> Bytes:
    """Return 1 for each token of the rows that also occurs in its passage outside its segment."""
    window, passages = draft.window, draft.window.passages_at(draft.starts)
    lengths = draft.segment_lengths()
    places = offsets_of(lengths)[:-1] + (draft.openers >= 0)
    flags = np.zeros(lengths.sum(), np.uint8)
    order = np.argsort(passages, kind="stable")
    segments = Chunks(draft.starts[order], draft.stops[order])
    lows, highs = window.offsets[passages[order]], window.offsets[passages[order] + 1]
    _flag_recurring(window.ids, segments, lows, highs, places[order], vocabulary_size, flags)
    return flags


@kernel
def _flag_recurring(
    ids: Ids, segments: Chunks, lows: Int64s, highs: Int64s, places: Int64s, size: int, flags: Bytes
) -> None:
    firsts, lasts = np.empty(size, np.int64), np.empty(size, np.int64)  # positions, by id
    for segment, place in enumerate(places):
        if segment == 0 or lows[segment] != lows[segment - 1]:
            for position in range(highs[segment] - 1, lows[segment] - 1, -1):
                firsts[ids[position]] = position
            for position in range(lows[segment], highs[segment]):
                lasts[ids[position]] = position
        start, stop = segments.starts[segment], segments.stops[segment]
        for position in range(start, stop):
            token = ids[position]
            flags[place + position - start] = (firsts[token] < start) | (lasts[token] >= stop)
