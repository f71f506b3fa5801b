"""Rows of whole documents, for decoders and encoders alike."""

import numpy as np

from corpusforge.kernels.randomness import Rng
from corpusforge.marks import WORD
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import TOKEN
from corpusforge.objectives.draft import NONE, Draft, frame_documents
from corpusforge.objectives.rows.bins import cut_to_fit, pack_best_fit
from corpusforge.objectives.specs import RowSpec
from corpusforge.objectives.window import Context, Window


class BestFit(RowBuilder):
    """Rows of whole documents, each in its frame. Only one that is longer than a row is cut."""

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
        openers, closers, types = (np.full(len(order), value) for value in (opener, closer, 0))
        return Draft(window, offsets, *chunks.take(order), openers, closers, types)
