"""Terms match leftmost longest first, on word edges."""

import re
from collections import Counter
from copy import copy
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.text import cuts
from corpusforge.text import encoder as encoding
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records
from corpusforge.text.word_table import WordTable
from corpusforge.units.folding import Folding
from corpusforge.units.matching import TermList
from corpusforge.units.terms import Terms
from tests.shared import shared_texts
from tests.text.support import encoder
from tests.units.marked import BPE, CHINESE, TOKENIZERS, UNIGRAM, WORDPIECE, Marked, list_file


def matches(terms, strings):
    texts = Texts.from_strings(strings)
    spans, _ = TermList.of(terms).find(texts)
    return [texts.data[start:stop].tobytes().decode() for start, stop in zip(*spans, strict=True)]


def matches_by_regex(terms, strings, letter):
    """Python's `re` takes the leftmost match, and the first alternative that fits."""
    edge = f"(?!(?<={letter}){letter})"
    ordered = sorted((term.split() for term in terms), key=lambda words: -len("".join(words)))
    choices = "|".join(r"\s+".join(map(re.escape, words)) for words in ordered)
    pattern = re.compile(f"{edge}(?:{choices}){edge}")
    return [match for string in strings for match in pattern.findall(string)]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_terms_become_units(tokenizer, tmp_path):
    names = list_file(tmp_path, "New York", "New York City", "City Hall", "St. Louis", "C++")
    phrases = list_file(tmp_path, "art", "art of C++", name="phrases.txt")
    text = "A party in New York City Hall, new york, St. Louis: the art of C++ and New Yorker art."
    marked = Marked(text, tokenizer, entities=f"terms:{names}", phrases=f"terms:{phrases}")
    uncased = ["new york"] * (tokenizer != BPE)
    assert marked.entities == ["New York City", *uncased, "St. Louis", "C++"]
    assert marked.phrases == ["art of C++", "art"]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_a_term_crosses_a_wrapped_line_but_no_paragraph_or_text(tokenizer, tmp_path):
    source = "terms:" + list_file(tmp_path, "New York", "York")
    wrapped = "It was late in the autumn of that year when we came to New\nYork by sea."
    texts = [wrapped, "What is New\n\nYork is old. New", " York"]
    assert Marked(texts, tokenizer, entities=source).entities == ["New\nYork", "York", "York"]
    assert Marked(wrapped, tokenizer, entities=source, sentences="lines").entities == ["York"]


@pytest.mark.parametrize("bullet", ["\uf0b7", "\ufffd\ufffd"])
def test_a_term_opens_a_text_after_letters_that_the_tokenizer_drops(bullet, tmp_path):
    source = "terms:" + list_file(tmp_path, "New York", "Oslo")
    texts = [f"{bullet}New York", f"{bullet}Oslo", f"{bullet}Rome, Oslo"]
    assert Marked(texts, entities=source).entities == ["New York", "Oslo", "Oslo"]


def test_a_character_that_folds_to_several_words_is_matched_once_and_to_its_end():
    terms = Terms(["株式会社", "会社人"], Folding(compatibility=True), None)
    spans, _ = terms.find(Texts.from_strings(["㍿", "㍿人"]))
    assert np.column_stack(spans).tolist() == [[0, 3], [3, 6]]


@pytest.mark.parametrize("tokenizer", [CHINESE, BPE])
def test_chinese_terms_keep_to_the_words_of_the_segmenter(tokenizer, tmp_path):
    source = "terms:" + list_file(tmp_path, "和服", "量子退火")
    text = "产品和服务，GPU量子退火"
    assert Marked(text, tokenizer, phrases=source).phrases == ["和服", "量子退火"]
    assert Marked(text, tokenizer, phrases=source, segmenter="rjieba").phrases == ["量子退火"]


@pytest.mark.parametrize("tokenizer", [CHINESE, BPE])
def test_a_term_that_the_segmenter_does_not_know_overrules_its_cuts(tokenizer, tmp_path):
    source = "terms:" + list_file(tmp_path, "量子退火", "研究生", "子退")
    marked = Marked("’，量子退火炉。研究生命", tokenizer, entities=source, segmenter="rjieba")
    assert marked.entities == ["量子退火"]
    assert marked.words[-5:] == ["退火", "炉", "。", "研究", "生命"]


@pytest.mark.parametrize(
    ("term", "written", "found_by"),
    [
        ("Crohn's disease", "Crohn’s disease", TOKENIZERS),
        ("Crohn’s disease", "Crohn's disease", TOKENIZERS),
        ("lake tarn", "Lake Tarn", [WORDPIECE, UNIGRAM]),
        ("MOSKVA МОСКВА", "Moskva Москва", [WORDPIECE, UNIGRAM]),
        ("Café Zoë", "cafe zoe", [WORDPIECE, UNIGRAM]),
        ("Zoë Tarn", "Zoe\u0308 Tarn", [WORDPIECE, UNIGRAM]),
        ("lighthouse", "light\u00adhouse", [WORDPIECE]),
        ("GPU fire", "ＧＰＵ ﬁre", [UNIGRAM]),
    ],
)
def test_terms_match_as_the_tokenizer_reads_them(term, written, found_by, tmp_path):
    source = "terms:" + list_file(tmp_path, term, "\u0301")
    for tokenizer in TOKENIZERS:
        marked = Marked(["Été’s ½", f"Ça, {written}, à {written}"], tokenizer, entities=source)
        assert marked.entities == [written] * 2 * (tokenizer in found_by), tokenizer


@settings(max_examples=100)
@given(st.lists(st.text("aAéÉ’ ½ﬁΣ\u0301\u00ad图𝐀", max_size=12), min_size=1, max_size=3))
def test_matches_in_folded_text_stay_in_order_and_inside_their_own_text(strings):
    texts, folding = Texts.from_strings(strings), Folding(*[True] * 5)
    (starts, stops), _ = Terms(["a", "e'", "1", "2", "fi", "σ"], folding, None).find(texts)
    owners = texts.offsets.searchsorted(starts, side="right")
    assert (starts[1:] >= stops[:-1]).all()
    assert (starts <= stops).all()
    for start, stop, owner in zip(starts, stops, owners, strict=True):
        assert start == stop or stop <= texts.offsets[owner]


def test_a_file_may_have_a_bom_crlf_blanks_counts_and_repeats(tmp_path):
    path = tmp_path / "names.txt"
    path.write_bytes("\ufeffOslo\r\n\r\n  Lake  Tarn \t12\tRome\r\n\t7\r\nOslo\r\nÅre".encode())
    marked = Marked("Oslo, Lake Tarn, Rome, 12, 7 and Åre", entities=f"terms:{path}")
    assert marked.entities == ["Oslo", "Lake Tarn", "Åre"]


small_texts = st.lists(
    st.sampled_from(["a", "b", "é", "longerthaneight", "x" * 61, " ", " ", "\n", "-", "图", "书"]),
    max_size=30,
).map("".join)


@settings(max_examples=300)
@given(st.lists(small_texts, min_size=1, max_size=3), st.data())
def test_the_kernel_agrees_with_a_regular_expression(strings, data):
    whole = "".join(strings)
    spans = st.lists(st.tuples(st.integers(0, len(whole)), st.integers(1, 20)), max_size=10)
    terms = [whole[start : start + length] for start, length in data.draw(spans)]
    terms = [term for term in [*terms, "a b"] if term.strip()]
    assert matches(terms, strings) == matches_by_regex(terms, strings, "[a-zé]")


@pytest.mark.parametrize("tokenizer", [*TOKENIZERS, CHINESE])
@settings(max_examples=60)
@given(st.lists(small_texts, min_size=1, max_size=3), st.integers(1, 40), st.data())
def test_the_word_table_finds_the_matches_of_the_text_however_it_is_sliced_or_filled(
    tokenizer, strings, size, data
):
    strings = [*strings, "Ça’s a\u00adb, A B"]
    whole, texts, found = "".join(strings), Texts.from_strings(strings), []
    spans = st.lists(st.tuples(st.integers(0, len(whole)), st.integers(1, 20)), max_size=10)
    listed = [whole[start : start + length] for start, length in data.draw(spans)]
    terms = Terms([term for term in [*listed, "a b"] if term.strip()], Folding(*[True] * 5), None)
    table = partial(WordTable, max_words=data.draw(st.sampled_from([2, 8, 1 << 10])))

    def annotate(records, pre_tokens, tokens, marks):
        found.append(np.array(terms.find(texts, pre_tokens=pre_tokens)[0]))

    own = copy(encoder(tokenizer))
    with patch.object(cuts, "_SLICE_BYTES", size), patch.object(encoding, "WordTable", table):
        for _ in range(2):  # the second time, the table knows the pre-tokens
            own.encode_records(Records(texts), annotate)
    np.testing.assert_array_equal(found, 2 * [terms.find(texts)[0]])


def test_a_text_that_overfills_the_word_table_still_shares_its_pieces():
    texts, found = Texts.from_strings(["a b c " * 500 + "d e f " * 500]), []
    with patch.object(encoding, "WordTable", partial(WordTable, max_words=5)):
        copy(encoder(WORDPIECE)).encode_records(Records(texts), lambda *given: found.extend(given))
    _, pieces, tokens, _ = found

    np.testing.assert_array_equal(tokens, encoder(WORDPIECE).tokenize(texts))
    assert len(pieces.distinct.offsets) < 15  # a term list keeps the words of each
    assert (
        pieces.distinct.take(pieces.numbers).strings() == Texts(texts.data, pieces.cuts).strings()
    )


def test_it_agrees_on_real_text():
    strings = [text.encode("ascii", "ignore").decode() for text in shared_texts("en-wiki")[:8]]
    names = Counter(re.findall(r"[A-Z]\w+(?:[ -][A-Z]\w+)*", " ".join(strings)))
    terms = [name for name, _ in names.most_common(300)]
    found = matches(terms, strings)
    assert len(found) > 1000
    assert found == matches_by_regex(terms, strings, "[A-Za-z0-9]")


def test_a_million_terms(tmp_path):
    lines = (f"Lot{number % 50_000} no {number // 50_000}" for number in range(1_000_000))
    source = "terms:" + list_file(tmp_path, *lines)
    marked = Marked("Lot0 no 0, Lot49999 no 19, Lot7 no 20, Lot50000 no 1", entities=source)
    assert marked.entities == ["Lot0 no 0", "Lot49999 no 19"]


def test_terms_that_differ_only_in_the_middle_of_a_word_spread_over_the_table():
    terms = [f"the Abcdefgh{number:07}stuvwxyz" for number in range(2000)]
    taken = "".join("x" if edge >= 0 else " " for edge in TermList.of(terms).edges)

    assert max(map(len, taken.split())) < 100  # a look-up walks along such a run
    assert matches(terms, [f"{terms[7]} the Abcdefgh9999999stuvwxyz"]) == [terms[7]]
