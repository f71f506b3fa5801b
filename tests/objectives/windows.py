"""Small made-up windows, on which row builders are tried directly."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

from corpusforge.kernels.arrays import Lists, offsets_of
from corpusforge.kernels.randomness import generator
from corpusforge.marks import PARAGRAPH, SENTENCE, WORD
from corpusforge.objectives.window import Context, Window
from corpusforge.recipes.files import load_recipe
from corpusforge.text.frames import Frame

ROLES = {"pad": 0, "cls": 1, "sep": 2, "mask": 3, "end": 4}
FIRST_ID = 10
_MARKS = [0, WORD, WORD, WORD, WORD | SENTENCE, WORD | SENTENCE | PARAGRAPH]


def window_of(passages, owners=None):
    """`passages` are lists of marks. Each token's id is FIRST_ID plus its position."""
    passages = [[WORD | SENTENCE | PARAGRAPH, *marks[1:]] for marks in passages]
    marks = np.array([mark for passage in passages for mark in passage], np.uint8)
    numbers, whole = np.arange(len(passages)), np.ones(len(passages), np.bool_)
    turns = offsets_of([sum(bool(mark & PARAGRAPH) for mark in passage) for passage in passages])
    return Window(
        np.arange(FIRST_ID, FIRST_ID + len(marks), dtype=np.uint32),
        marks,
        offsets_of(list(map(len, passages))),
        numbers,
        np.array(numbers if owners is None else owners, np.uint64),
        whole,
        whole,
        Lists((np.arange(turns[-1]) % 2).astype(np.uint8), turns),
    )


@st.composite
def windows(draw):
    passage = st.lists(st.sampled_from(_MARKS), min_size=1, max_size=80)
    passages = draw(st.lists(passage, min_size=1, max_size=6))
    return window_of(passages, [draw(st.integers(0, 3)) for _ in passages])


@cache
def _recipe(name, length):
    return load_recipe(name, {"max_length": length})


def draft_of(name, window, length, task="main", seed=0):
    recipe = _recipe(name, length)
    is_encoders = name == "diffusion"
    frame = Frame.of_encoder(ROLES) if is_encoders else Frame.of_decoder(ROLES)
    return recipe.all_tasks[task].rows.build(
        window, Context(length, ROLES, frame=frame), generator(seed)
    )


def uses(draft):
    """How many rows each token of the draft's window is in."""
    counts = np.zeros(len(draft.window.ids), np.int64)
    for start, stop in zip(draft.starts, draft.stops, strict=True):
        counts[start:stop] += 1
    return counts
