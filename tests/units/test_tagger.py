"""The learned tagger gives back what it was taught, on text that it has not seen."""

import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.text.buffers import Texts
from corpusforge.text.records import Spans
from corpusforge.units.tagger import Tagger, agreement
from tests.shared import shared_texts
from tests.units.marked import byte_spans

LATIN = "abcdefghijklmnopqrstuvwxyzéø"
CYRILLIC = "абвгдежзиклмнопрстуфхцчшэюя"
HAN = "".join(map(chr, range(0x4E00, 0x4E40)))


def taught(letters, count, seed):
    """Made-up words, of which a run of capitalised ones is a name, and `de` opens a phrase."""
    rng = random.Random(seed)

    def word():
        own = "".join(rng.choices(letters, k=rng.randint(3, 9)))
        return rng.choices([own, own.capitalize(), f"de {own}", f"{own},"], [5, 3, 1, 1])[0]

    strings = [" ".join(word() for _ in range(rng.randint(1, 30))) for _ in range(count)]
    name = rf"[{letters.upper()}]\w+"
    return tagged_by(strings, entities=rf"{name}( {name})*", phrases=r"\bde \w+")


def tagged_by(strings, **patterns):
    spans = {
        unit: byte_spans(strings, [[m.span() for m in re.finditer(pattern, s)] for s in strings])
        for unit, pattern in patterns.items()
    }
    return Texts.from_strings(strings), spans


@pytest.fixture(scope="module")
def tagger():
    return Tagger.fit(*taught(LATIN, 500, 0))


@pytest.mark.parametrize("letters", [LATIN, CYRILLIC], ids=["Latin", "Cyrillic"])
def test_a_rule_is_learned_for_words_that_were_never_seen(letters):
    passages, wanted = taught(letters, 100, 1)
    found = Tagger.fit(*taught(letters, 500, 0)).find(passages)
    assert len(wanted["phrases"].starts) > 100
    assert all(agreement(found[unit], wanted[unit]) > 0.99 for unit in wanted)


def test_names_are_learned_in_a_script_without_spaces():
    def chinese(seed):
        rng = random.Random(seed)
        parts = [*HAN, *["到王", "到李"] * 3]
        strings = ["".join(rng.choices(parts, k=40)) + "。" for _ in range(400)]
        return tagged_by(strings, entities=f"[王李][{HAN}]")

    passages, wanted = chinese(1)
    assert agreement(Tagger.fit(*chinese(0)).find(passages)["entities"], wanted["entities"]) > 0.99


def test_one_kind_of_unit_is_learned_the_same_without_the_other(tagger):
    passages, spans = taught(LATIN, 500, 0)
    prose = Texts.from_strings(text[:3000] for text in shared_texts("en-wiki")[:5])
    alone = Tagger.fit(passages, {"phrases": spans["phrases"]}).find(prose)
    assert np.array_equal(alone["phrases"], tagger.find(prose)["phrases"])


@settings(max_examples=100)
@given(st.lists(st.text("Ab de,'’-1\n\t图🏊\u0301\0\x85", max_size=90), max_size=5))
def test_any_passages_give_ordered_spans_whatever_their_neighbours(tagger, strings):
    passages = Texts.from_strings(strings)
    for unit, spans in tagger.find(passages).items():
        apart = [
            np.array(tagger.find(Texts.from_strings([string]))[unit]) + start
            for string, start in zip(strings, passages.offsets, strict=False)
        ]
        assert np.array_equal(spans, np.hstack([np.empty((2, 0)), *apart]))
        assert (spans.starts < spans.stops).all() and (spans.stops[:-1] <= spans.starts[1:]).all()
        assert all(text == text.strip() for text in passages.spans(*spans).strings())


def test_agreement_counts_only_spans_with_both_ends_right():
    found, wanted = Spans(*np.array([[0, 5], [3, 9]])), Spans(*np.array([[0, 5, 12], [3, 8, 14]]))
    precision, recall = 1 / 2, 1 / 3
    assert agreement(found, wanted) == pytest.approx(2 * precision * recall / (precision + recall))
