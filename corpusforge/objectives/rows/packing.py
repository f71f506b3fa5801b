"""Rows filled with consecutive text: RoBERTa's, SpanBERT's, ModernBERT's and GPT's."""

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int64s
from corpusforge.kernels.randomness import Rng
from corpusforge.marks import SENTENCE, WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import TOKEN, cut_inside_sentence, last_cut
from corpusforge.objectives.draft import Draft, Segments, frame_documents
from corpusforge.objectives.specs import RowSpec
from corpusforge.objectives.window import Context, Window


class _Packed(RowBuilder):
    cross_documents: bool = True

    def ends_row(self, window: Window) -> Bools:
        """Return, for each passage, whether a row must end with it."""
        ends = np.full(len(window.hashes), not self.cross_documents)
        ends[-1] = True
        return ends


class PackedSentences(_Packed):
    """Fills rows as [CLS] whole sentences [SEP] those of the next document [SEP]."""

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(holds_documents=True)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        room, ends_row = context.max_length - 1, self.ends_row(window)
        segments = _pack(window.marks, window.offsets, ends_row, room, 1, SENTENCE)
        framed = Draft.framed(window, context, segments)
        return Draft.untyped(window, segments, framed.openers, framed.closers)


class PackedDocuments(_Packed):
    """Fills rows as [CLS] a document [SEP] [CLS] the next, up to the last word that fits [SEP]."""

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(holds_documents=True, is_full=self.cross_documents)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        room, ends_row = context.max_length, self.ends_row(window)
        segments = _pack(window.marks, window.offsets, ends_row, room, 2, WORD)
        return Draft.untyped(window, segments, context.roles["cls"], context.roles["sep"])


class Stream(_Packed):
    """Joins documents, each in its start and end tokens, and cuts every `max_length` tokens."""

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(roles=(), uses_frame=True, holds_documents=True, stands_alone=True)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        window = frame_documents(window, context.frame)
        # Where a long document goes on in another window, no token says that the text changes.
        ends_row = self.ends_row(window) | ~window.ends_document
        segments = _pack(window.marks, window.offsets, ends_row, context.max_length, 0, TOKEN)
        return Draft.untyped(window, segments)


@kernel
def _pack(
    marks: Bytes, passages: Int64s, ends_row: Bools, room: int, specials: int, level: int
) -> Segments:
    """Fill rows with segments that end at cuts of this level and have `specials` more tokens.

    Passages of 3 and 7 tokens, cut anywhere into a room of 4, give the rows [0:3 3:4], [4:8] and
    [8:10].
    """
    starts, stops = np.empty(len(marks), np.int64), np.empty(len(marks), np.int64)
    offsets = np.empty(len(marks) + 1, np.int64)
    offsets[0] = rows = count = 0
    free = room
    for passage in range(len(ends_row)):
        start, stop = passages[passage], passages[passage + 1]
        while start < stop:
            limit = max(start, start + free - specials)
            if level == TOKEN and ends_row[passage] and stop - limit == 1:
                limit = max(start, limit - 1)  # a causal row of one token would predict nothing
            end = stop if stop <= limit else last_cut(marks, start, limit, level)
            if end == start and free == room:
                end = cut_inside_sentence(marks, start, limit)
            if end > start:
                starts[count], stops[count] = start, end
                count += 1
                free -= end - start + specials
            if end < stop or ends_row[passage]:
                rows += 1
                offsets[rows], free = count, room
            start = end
    return offsets[: rows + 1], starts[:count], stops[:count]
