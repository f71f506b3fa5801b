"""Mined lists hold the terms of a corpus, and nothing but its text decides them."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.errors import CorpusforgeError
from corpusforge.text.buffers import Texts
from corpusforge.units.mining import mine_terms
from corpusforge.units.sampling import sample_passages
from corpusforge.units.terms import format_terms
from tests.shared import shared_texts
from tests.units.marked import MODEL, Marked, needs_model


def batches(strings, size=1000):
    return (Texts.from_strings(strings[at : at + size]) for at in range(0, len(strings), size))


def planted(*terms, times=20):
    """Sentences of random words, where each term occurs so many times."""
    rng = random.Random(0)
    words = ["the"] * 30 + ["of"] * 20 + [f"w{number}" for number in range(300)]

    def filler():
        return " ".join(rng.choices(words, k=12))

    return [f"The {filler()} {term} {filler()}." for term in terms for _ in range(times)]


def test_pmi_finds_whole_phrases_and_no_chance_pairs():
    phrases = ["quantum annealing", "rule of thumb", "well-known red brick wall"]
    mined = mine_terms(batches(planted(*phrases, "w1", "w2")), kind="phrases", min_count=5)
    assert mined == [(phrase, 20) for phrase in phrases]


def test_names_are_told_by_their_capitals():
    names = ["Bank of England", "John F. Kennedy", "Lake Tarn", "Oslo", "U.S. Navy", "Åre"]
    corpus = planted(*names, "quantum annealing", "Oslo's", "I") + planted("Rome", times=2)
    assert dict(mine_terms(batches(corpus))) == dict.fromkeys(names, 20) | {"Oslo": 40}
    assert mine_terms(batches(corpus), limit=1) == [("Oslo", 40)]


def test_the_pronoun_i_is_no_name_whatever_is_joined_to_it():
    names = ["Ahab", "I-95", "I’Anson", "O’Brien", "T’ang"]
    pronouns = ["I’ll", "I'm", "I’d’ve", "I’VE", "Iʼd", "I-I", "I-I’m", "Ahab I’ll"]
    assert dict(mine_terms(batches(planted(*names, *pronouns)))).keys() == set(names)


def test_a_name_that_is_mostly_a_common_word_is_left_out():
    corpus = planted("US", "Oslo") + planted("us", times=30) + planted("oslo", times=2)
    assert mine_terms(batches(corpus)) == [("Oslo", 20)]


def test_no_phrase_crosses_a_sentence_or_a_text():
    with pytest.raises(CorpusforgeError, match="found no phrases"):
        mine_terms(
            batches(planted("ends. Begins") + ["one", "two"] * 20), kind="phrases", min_count=9
        )


@pytest.mark.parametrize(
    ("corpus", "kind", "present", "absent"),
    [
        ("en-wiki", "entities", {"United States", "London"}, {"The", "However", "In the"}),
        ("en-wiki", "phrases", {"United States", "took place"}, {"of the", "in the", "the United"}),
        ("zh", "entities", {"香港", "中华人民共和国"}, {"因此", "於"}),
        ("zh", "phrases", {"操作系统内核", "量子力學"}, {"的一个", "是一个"}),
    ],
)
def test_real_text_gives_real_terms(corpus, kind, present, absent):
    terms = dict(mine_terms(batches(shared_texts(corpus)[:60]), kind=kind))
    assert present <= terms.keys()
    assert not absent & terms.keys()


@settings(max_examples=60)
@given(
    st.lists(st.text("Ab .,'’-1\n\t图书\u0301\x1c\x85", max_size=30), max_size=4),
    st.sampled_from(["entities", "phrases"]),
)
def test_any_text_gives_terms_that_occur_in_it_or_one_plain_error(strings, kind):
    try:
        terms = mine_terms(batches(strings), kind=kind, min_count=1)
    except CorpusforgeError as error:
        assert "found no" in str(error)
    else:
        text = " ".join(" ".join(strings).split()).replace("’", "'")
        assert all(0 < count <= text.count(term.replace("’", "'")) for term, count in terms)


def test_the_sample_is_spread_over_the_input_whatever_the_batches():
    strings = [f"{number:05d}" for number in range(20_000)]
    sample = sample_passages(batches(strings), 10_000).strings()
    assert sample == sample_passages(batches(strings, 77), 10_000).strings()
    assert len(set(sample)) == 2000
    tenths = Counter(int(passage) // 2000 for passage in sample)
    assert all(150 < tenths[tenth] < 250 for tenth in range(10))
    assert sorted(sample_passages(batches(strings), 100_000).strings()) == strings


def test_spacy_keeps_a_term_only_if_it_was_mostly_tagged(tmp_path):
    nlp = pytest.importorskip("spacy").blank("en")
    last = [{"IS_TITLE": True, "IS_SENT_START": False}]
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": last}])
    nlp.to_disk(tmp_path)
    corpus = ["to Oslo", "in Oslo", "Oslo is", "in May", "May we", "May it"] * 30
    options = {"method": "spacy", "pipeline": str(tmp_path)}
    assert mine_terms(batches(corpus), **options) == [("Oslo", 90)]
    assert mine_terms(batches(corpus, 7), workers=2, **options) == [("Oslo", 90)]


@needs_model
def test_the_real_model_gives_both_kinds():
    corpus = ["Barack Obama saw the old river in Paris."] * 2
    options = {"method": "spacy", "pipeline": MODEL}
    assert mine_terms(batches(corpus), **options) == [("Barack Obama", 2), ("Paris", 2)]
    assert ("the old river", 2) in mine_terms(batches(corpus), kind="phrases", **options)


def test_a_written_list_is_a_source_of_units(tmp_path):
    path = tmp_path / "names.txt"
    path.write_text(format_terms([("Lake Tarn", 9), ("Åre", 3)]), "utf-8")
    assert Marked("Åre, Lake Tarn, 9", entities=f"terms:{path}").entities == ["Åre", "Lake Tarn"]
