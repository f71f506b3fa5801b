"""The collator finds a term list's entities in ids alone."""

import pickle

import numpy as np
import pytest

import corpusforge
from corpusforge import Collator
from corpusforge.marks import ENTITY, IN_ENTITY
from corpusforge.plugins import Corruption, Lists
from tests.building import BPE, UNIGRAM, WORDPIECE
from tests.collating.test_collator import tokenizer_of, transformers
from tests.objectives.reading import documents

TERMS = ["New York", "U.S. Navy", "Saint-Denis", "O'Brien", "Café Müller"]
TEXTS = [
    "Then O’Brien left New York for Saint-Denis, and no New Yorker saw it.",
    "The U.S. Navy (of all people) met at Café Müller. What is New",
    "York was quiet, and the gulls had left the old stone harbour by noon.",
]


def entity_tokens(tokenizer, texts, terms, tmp_path):
    """Flag the tokens of each text that the collator marks as part of an entity."""
    (tmp_path / "terms").write_text("\n".join(terms))
    recipe = {
        "text": {"entities": f"terms:{tmp_path / 'terms'}"},
        "select": {"shares": {"entity": 1}},
        "corrupt": {"kind": Entities},
    }
    collate = pickle.loads(pickle.dumps(Collator(tokenizer, recipe, return_tensors="np")))
    rows = [tokenizer(text, add_special_tokens=False)["input_ids"] for text in texts]
    labels = collate(rows)["labels"]
    return [(own[: len(row)] >= 0).tolist() for own, row in zip(labels, rows, strict=True)]


class Entities(Corruption):
    def apply(self, rows, tokens, draw):
        ids, offsets = rows["input_ids"]
        places = np.flatnonzero(rows["marks"].values & (ENTITY | IN_ENTITY))
        edges = places.searchsorted(offsets)
        positions = places - np.repeat(offsets[:-1], np.diff(edges))
        columns = {"target_positions": positions, "target_ids": ids[places]}
        return {name: Lists(values, edges) for name, values in columns.items()}


@pytest.mark.parametrize("name", [WORDPIECE, BPE, UNIGRAM])
def test_it_marks_what_a_build_marks_in_the_text(name, tmp_path):
    found = entity_tokens(tokenizer_of(name), TEXTS, TERMS, tmp_path)
    settings = {"text.entities": f"terms:{tmp_path / 'terms'}"}
    corpusforge.build("corpus", TEXTS, tmp_path / "out", tokenizer=name, settings=settings)
    marks = [own["marks"] for own in documents(tmp_path / "out")]
    assert sum(bool(mark & ENTITY) for own in marks for mark in own) == 5
    assert found == [[bool(mark & (ENTITY | IN_ENTITY)) for mark in own] for own in marks]


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_setting_masks_the_terms_and_none_crosses_a_separator(is_slow, tmp_path):
    (tmp_path / "terms").write_text("Lake Tarn\t12\n")
    tokenizer = transformers.ByT5Tokenizer(mask_token="<extra_id_0>") if is_slow else tokenizer_of()
    settings = {"text.entities": f"terms:{tmp_path / 'terms'}", "select.shares": {"entity": 1}}
    term = tokenizer("Lake Tarn", add_special_tokens=False)["input_ids"]
    row = tokenizer("Lake Tarn is far from the other Lake", "Tarn is its name")["input_ids"]
    settings |= {"select.rate": len(term) / len(row), "select.count": "nearest"}
    settings |= {"select.long_units": "skipped"}
    labels = Collator(tokenizer, settings=settings, return_tensors="np")([row] * 30)["labels"]
    first = row.index(term[0])
    assert (np.flatnonzero((labels >= 0).any(axis=0)) == first + np.arange(len(term))).all()
