from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Regex, normalizers, pre_tokenizers

from corpusforge.text.buffers import Texts
from corpusforge.text.cuts import cut_at_spaces, cut_like_bert, cut_like_gpt2
from corpusforge.text.keys import KeySet, add_keys
from corpusforge.text.safe_cuts import derive_cut_rule
from corpusforge.text.splitting.choice import choose_splitter
from corpusforge.text.word_table import WordTable
from tests.text import awkward
from tests.text.support import ALBERT, BERT, GPT2, encode, load, pieces


def test_the_rules_cut_where_they_say():
    for rule, marked in [
        (cut_at_spaces, "one,| b|  c\n d"),
        (cut_like_gpt2, "one|-|b|).|\n|it|'s| (|c|\n\nd"),
        (cut_like_bert, "one|,| b| (|图|书|。|（|2|\nc"),
        (cut_like_bert, "1914|–|18|\xa0km"),
    ]:
        assert pieces([marked.replace("|", "")], rule) == marked.split("|")


def test_gpt2s_regex_cuts_wherever_its_rule_does():
    strings = list(map("".join, product("s1'-\n é_", repeat=5)))
    split = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str

    def words(texts):
        return [word for text in texts for word, _ in split(text)]

    assert words(pieces(strings, cut_like_gpt2)) == words(strings)


@pytest.mark.parametrize("name", ["NFC", "NFD", "NFKC", "NFKD", "Lowercase"])
def test_no_cut_follows_a_character_that_becomes_white_space(name):
    characters = [chr(code) for code in range(1, 0x20000) if not 0xD800 <= code < 0xE000]
    mark_blanks = normalizers.Replace(Regex(r"\s"), " ")  # white space as ByteLevel's regex sees it
    normalizer = normalizers.Sequence([getattr(normalizers, name)(), mark_blanks])
    results = normalizer.normalize_str("\0".join(characters)).split("\0")

    blanks = [c for c, result in zip(characters, results, strict=True) if result[-1] == " "]

    assert len(blanks) >= 25
    assert all(len(pieces([f"word{blank} b"], cut_at_spaces)[-1]) > 2 for blank in blanks)


@pytest.fixture(scope="module", params=[BERT, GPT2, ALBERT])
def tokenizer_and_kernel(request):
    tokenizer = load(request.param)
    return tokenizer, choose_splitter(tokenizer)


@settings(max_examples=25)
@given(strings=awkward.documents, max_words=st.integers(1, 9))
@example(strings=awkward.LONG_WORDS[:3], max_words=2)
def test_a_table_that_keeps_filling_up_changes_nothing(tokenizer_and_kernel, strings, max_words):
    tokenizer, splitter = tokenizer_and_kernel
    table = WordTable(tokenizer, derive_cut_rule(tokenizer), splitter, max_words)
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


@pytest.mark.parametrize("name", [BERT, GPT2, ALBERT])
def test_documents_come_out_the_same_in_any_batch_and_thread(name):
    strings = awkward.every_character_at_a_cut()
    together = encode(name, strings)

    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda string: encode(name, [string]), strings))

    for field in ("ids", "marks", "hashes"):
        joined = np.concatenate([getattr(documents, field) for documents in apart])
        np.testing.assert_array_equal(joined, getattr(together, field))
