"""The kernels that split new words give the library's ids and offsets, or decline."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.text.buffers import Texts
from corpusforge.text.safe_cuts import derive_cut_rule
from corpusforge.text.splitting.choice import choose_splitter
from corpusforge.text.splitting.common import DECLINED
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
    pieces,
)

NAMES = [BERT, BERT_CASED, GPT2, MODERNBERT, ALBERT, XLM_ROBERTA]
BITS = ["'ll", "'re", "'ve", "''", *"'`stmdlrvaaeSé1.|中  \xa0\n\t\r"]


def check(name, strings):
    """The share of the distinct pieces that the kernel took."""
    tokenizer = load(name)
    words = Texts.from_strings(dict.fromkeys(pieces(strings, derive_cut_rule(tokenizer))))
    split = choose_splitter(tokenizer)(words)
    taken = words.take(np.flatnonzero(split.counts != DECLINED))

    ids, starts, stops = expected = tokenizer.encode(taken)

    counts = np.diff(expected.offsets_in(taken))
    np.testing.assert_array_equal(split.counts[split.counts != DECLINED], counts)
    shifts = np.repeat(words.offsets[:-1][split.counts != DECLINED] - taken.offsets[:-1], counts)
    np.testing.assert_array_equal(split.tokens, [ids, starts + shifts, stops + shifts])
    return (split.counts != DECLINED).mean()


@pytest.mark.parametrize("name", NAMES)
def test_nearly_all_english_words_are_split_by_the_kernel(name):
    assert check(name, shared_texts("en-wiki")[:15] + shared_texts("en-books")[:5]) > 0.97


@pytest.mark.parametrize("name", NAMES)
def test_every_character_is_right_among_others(name):
    last, rng = 0x10000 if name in (GPT2, MODERNBERT) else 0x2100, random.Random(0)
    characters = [chr(code) for code in range(1, last) if not 0xD800 <= code < 0xE000]
    forms = ["a{}", "{}1", ".{}é"] if last < 0x10000 else ["a{}1"]
    strings = [form.format(character) for character in characters for form in forms]
    strings += ["".join(rng.choices(characters[:0x500], k=3)) for _ in range(5000)]
    assert check(name, strings) > 0.03  # most of these characters are left to the library


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(BITS), min_size=1).map("".join), max_size=30))
def test_contractions_white_space_and_ties(name, strings):
    assert check(name, [*strings, "aaaaaaa", "0000000", "word"]) > 0


def test_a_file_that_no_kernel_suits_has_no_splitter():
    assert choose_splitter(load(GPT)) is None
