"""The kernels give the library's ids and offsets with published files, and seldom decline."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.text.buffers import Texts
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.steps.word_buffer import CODES, DECLINED
from tests.shared import shared_texts
from tests.text.support import (
    ALBERT,
    BERT,
    BERT_CASED,
    GPT,
    GPT2,
    MODERNBERT,
    XLM_ROBERTA,
    load,
)

NAMES = [BERT, BERT_CASED, GPT, GPT2, MODERNBERT, ALBERT, XLM_ROBERTA]
BITS = ["'ll", "'re", "'ve", "''", *"'`stmdlrvaaeSé1.|中  \xa0\n\t\r"]


def check(name, strings):
    """The share of the strings that the kernels took."""
    tokenizer, words = load(name), Texts.from_strings(strings)
    encode = read_pipeline(tokenizer).encode
    first = encode(words)
    declined = np.searchsorted(words.offsets, first.starts[first.ids == DECLINED], "right") - 1
    taken = words.take(np.setdiff1d(np.arange(len(strings)), declined))

    np.testing.assert_array_equal(encode(taken), tokenizer.encode(taken))
    return (len(taken.offsets) - 1) / len(strings)


@pytest.mark.parametrize("name", NAMES)
def test_words_of_every_script_are_split_by_the_kernels(name):
    words = {word for text in shared_texts("multilingual") for word in text[:500].split()}
    assert check(name, sorted(words)) > 0.99


@pytest.mark.parametrize("name", NAMES)
def test_characters_are_right_among_others(name, stride=11):
    rng = random.Random(0)
    codes = [*range(0x3400), *range(0x3400, CODES + 0x100, stride)]
    characters = [chr(code) for code in codes if not 0xD800 <= code < 0xE000]
    strings = [f"a{character}1" for character in characters]
    strings += ["".join(rng.choices(characters[:0x1200], k=3)) for _ in range(5000)]
    assert check(name, strings) > 0.8


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(BITS), min_size=1).map("".join), max_size=30))
def test_contractions_white_space_and_ties(name, strings):
    assert check(name, [*strings, "aaaaaaa", "0000000", "word"]) > 0
