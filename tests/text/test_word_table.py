from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corpusforge.text import word_table
from corpusforge.text.buffers import Texts
from corpusforge.text.keys import KeySet, add_keys, number_distinct
from corpusforge.text.safe_cuts import derive_cut_rule
from corpusforge.text.steps.alphabet import white_space
from corpusforge.text.steps.normalizing import Normalizer
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.tokenizer import parse_tokenizer
from corpusforge.text.word_table import WordTable
from tests.text import awkward
from tests.text.families import trained
from tests.text.support import ALBERT, BERT, GPT2, encode


@pytest.mark.parametrize("name", ["NFC", "NFD", "NFKC", "NFKD", "Lowercase"])
def test_these_normalisers_end_nothing_but_white_space_in_white_space(name):
    """So a cut after an accent is proved without knowing the letter before it."""
    normalizer = Normalizer([{"type": name}])

    assert normalizer.keeps_spacing
    assert not normalizer.vanishes.any()
    np.testing.assert_array_equal(white_space()[normalizer.lasts], white_space())


@pytest.mark.parametrize("name", ["bert", "gpt-2", "albert", "llama 2"])
@settings(max_examples=25)
@given(strings=awkward.documents, max_words=st.integers(1, 20))
@example(strings=awkward.LONG_WORDS[:3], max_words=2)
def test_a_table_that_keeps_growing_and_filling_up_changes_nothing(name, strings, max_words):
    tokenizer = parse_tokenizer(name, trained(name).to_str(), {})
    pipeline = read_pipeline(tokenizer)
    with patch.object(word_table, "FIRST_ROOM", 1):
        table = WordTable(tokenizer, derive_cut_rule(pipeline), pipeline, max_words)
    texts = Texts.from_strings(strings)
    expected = tokenizer.encode(texts)

    for _ in range(2):
        for column, expected_column in zip(table.encode(texts), expected, strict=True):
            np.testing.assert_array_equal(column, expected_column)


@given(st.lists(st.text("a\0", min_size=1, max_size=20), max_size=60))
@example(["a" * 16 + "b", "a" * 16 + "c", "a", "a\0", "a" * 8, "a" * 8 + "\0"])
def test_keys_are_compared_whole(strings):
    texts = Texts.from_strings(strings)
    distinct = list(dict.fromkeys(strings))

    numbers = add_keys(KeySet.empty(64, 2000), texts.data, texts.offsets)

    assert numbers.tolist() == [distinct.index(string) for string in strings]


def test_keys_keep_their_numbers_when_their_set_grows():
    texts = Texts.from_strings(["b" * 40, "a", "c" * 15, "a", "d", "b" * 40])
    keys = KeySet.empty(3, 60)
    assert add_keys(keys, *texts).tolist() == [0, 1, 2, 1]

    assert add_keys(keys.enlarged(), *texts).tolist() == [0, 1, 2, 1, 3, 0]


def test_distinct_texts_are_numbered_in_order_beyond_the_first_room():
    texts = Texts.from_strings(str(n % 50) for n in range(120))
    with patch("corpusforge.text.keys.FIRST_ROOM", 2):
        keys, numbers = number_distinct(texts)

    assert numbers.tolist() == [n % 50 for n in range(120)]
    assert keys.since(0).strings() == list(map(str, range(50)))


@pytest.mark.parametrize("name", [BERT, GPT2, ALBERT])
def test_documents_come_out_the_same_in_any_batch_and_thread(name):
    strings = awkward.every_character_at_a_cut()
    together = encode(name, strings)

    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda string: encode(name, [string]), strings))

    for field in ("ids", "marks", "hashes"):
        joined = np.concatenate([getattr(documents, field) for documents in apart])
        np.testing.assert_array_equal(joined, getattr(together, field))
