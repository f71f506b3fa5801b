"""ELMo's inputs, spelled from the stored bytes."""

import numpy as np

from corpusforge.batches.placement import Placement
from corpusforge.kernels.arrays import Array, Int64s, ranges
from corpusforge.objectives.rows.words import BEGIN, END, WORD_BYTES
from corpusforge.objectives.schema import IGNORED, Rows

BEGIN_SENTENCE, END_SENTENCE, BEGIN_WORD, END_WORD, NO_CHARACTER = range(256, 261)


def word_features(rows: Rows) -> dict[str, Array]:
    """Return ELMo's labels, which are the ids of the words after and before each word."""
    ids, offsets = rows["input_ids"]
    after, before = (np.roll(ids.astype(np.int32), shift) for shift in (-1, 1))
    after[offsets[1:] - 1] = before[offsets[:-1]] = IGNORED
    return {"forward_labels": after, "backward_labels": before}


def spell_words(rows: Rows, placement: Placement) -> Int64s:
    """Return each word of the batch as 50 character ids, with markers at its ends."""
    ids, sizes = rows["input_ids"].values, rows["word_lengths"].values.astype(np.int64)
    starts, spelled = placement.starts, np.full((*placement.shape, WORD_BYTES + 2), NO_CHARACTER)
    places = ranges(starts, starts + np.diff(placement.offsets)) * (WORD_BYTES + 2)
    characters = spelled.ravel()
    characters[places] = BEGIN_WORD
    characters[ranges(places + 1, places + 1 + sizes)] = rows["word_bytes"].values
    characters[places[ids == BEGIN] + 1] = BEGIN_SENTENCE
    characters[places[ids == END] + 1] = END_SENTENCE
    characters[places + 1 + np.maximum(sizes, 1)] = END_WORD
    return spelled
