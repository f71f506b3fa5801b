import numpy as np
import pytest
from hypothesis import example, given, settings

from corpusforge.text.buffers import Texts
from tests.text import awkward
from tests.text.support import (
    ALBERT,
    PUBLISHED,
    XLM_ROBERTA,
    assert_both_paths_right,
    encode,
    encoder,
    load,
    published_reference,
)


@pytest.mark.parametrize("name", PUBLISHED)
@settings(max_examples=60)
@given(strings=awkward.documents)
@example(strings=awkward.LONG_WORDS)
@example(strings=awkward.every_character_at_a_cut())
@example(strings=["", " ", "", "\x00", "a", ""])
def test_both_paths_give_the_librarys_ids_and_the_same_marks(name, strings):
    paths = encoder(name), encoder(name, cut_text=False)
    assert_both_paths_right(strings, *paths, published_reference(name))


@pytest.mark.parametrize("name", PUBLISHED)
def test_no_text_spells_a_special_token(name):
    vocabulary = load(name).vocabulary
    strings = [form.format(token) for token in vocabulary.specials for form in ("{}", "a {} b")]

    ids = encode(name, strings).ids

    special = ids[~vocabulary.selectable[ids]]
    assert len(ids) > 2 * len(strings)
    assert set(special.tolist()) <= {vocabulary.roles.get("unk")}  # ALBERT has no "<"


@pytest.mark.parametrize("cut_text", [True, False])
@pytest.mark.parametrize("name", [ALBERT, XLM_ROBERTA])
@pytest.mark.parametrize("removed", ["\x01", "\x01\x02\x7f"])
def test_removed_characters_at_the_start_do_not_shift_the_tokens(name, removed, cut_text):
    text = "Hello, World. It floats."
    path = encoder(name, cut_text=cut_text)

    plain, shifted = (path.tokenize(Texts.from_strings([s])) for s in (text, removed + text))

    np.testing.assert_array_equal(shifted.ids, plain.ids)
    np.testing.assert_array_equal(shifted.starts, plain.starts + len(removed))
    np.testing.assert_array_equal(shifted.stops, plain.stops + len(removed))
