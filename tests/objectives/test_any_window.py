"""Row makers on arbitrary marks: odd shapes may give few rows, but never wrong ones."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.marks import WORD
from tests.objectives.windows import draft_of, uses, window_of, windows

MAKERS = [
    ("bert", "main"),
    ("albert", "main"),
    ("xlnet", "main"),
    ("ernie-dialogue", "main"),
    ("ernie2", "reordering"),
    ("ernie2", "distance"),
    ("ernie2", "relevance"),
]


@pytest.mark.parametrize(("recipe", "task"), MAKERS)
@settings(max_examples=60)
@given(window=windows(), length=st.integers(8, 40))
def test_segments_lie_in_one_passage_and_rows_fit(recipe, task, window, length):
    draft = draft_of(recipe, window, length, task)
    passages = draft.window.passages_at(draft.starts)
    assert (draft.stops <= draft.window.offsets[passages + 1]).all()
    assert (draft.stops - draft.starts >= (recipe != "xlnet")).all()
    assert (np.diff(draft.lay_out(draft.window.ids).offsets) <= length).all()
    assert draft.covered_tokens() == np.count_nonzero(uses(draft))


@given(windows())
def test_positions_of_any_shape_find_their_passages(window):
    positions = np.arange(-1, len(window.ids) + 1, dtype=np.int32)
    for asked in positions, positions[::-2, None], 0:
        found, expected = window.passages_at(asked), window.offsets.searchsorted(asked, "right") - 1
        assert type(found) is type(expected)
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("name", ["ids", "marks"])
def test_a_window_that_is_shorter_than_it_says_is_a_fault(name):
    draft = draft_of("albert", window := window_of([[WORD] * 9]), 16)
    short = window._replace(**{name: getattr(window, name)[:-1]})
    assert draft.fault(16) is None
    assert "fewer ids or marks" in replace(draft, window=short).fault(16)


@settings(max_examples=100)
@given(windows(), st.integers(8, 40))
def test_next_sentence_labels_are_true(window, length):
    draft = draft_of("bert", window, length)
    owners = window.hashes[window.passages_at(draft.starts)]
    assert ((owners[::2] != owners[1::2]) == draft.labels).all()
    assert (draft.stops[::2] == draft.starts[1::2])[draft.labels == 0].all()


@settings(max_examples=60)
@given(windows(), st.integers(8, 40))
def test_no_token_stands_twice_in_a_row_of_a_run(window, length):
    draft = draft_of("xlnet", window, length)
    positions = draft.lay_out(np.arange(5, 5 + len(draft.window.ids), dtype=np.uint32))
    for row in map(positions.at, range(len(draft))):
        assert len(row) == length == len(set(row)) + 1  # [SEP] comes twice
