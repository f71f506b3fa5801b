"""Whole-word and salient-span T5, read back with the `tokenizers` library."""

import re

import numpy as np
import pytest
from tokenizers import Tokenizer

import corpusforge
from corpusforge import Collator, CorpusforgeError
from corpusforge.recipes.files import load_recipe
from tests.building import built, made_up_texts, shard_rows, term_lists
from tests.inspection.damage import findings, off
from tests.objectives.test_denoising import END, FIRST_SENTINEL, T5, rebuilt, spans_of

LIBRARY = Tokenizer.from_pretrained(T5)
WORDS = {"select.unit": "word"}


def pairs_in(batch):
    for ids, mask, labels in zip(
        batch["input_ids"], batch["attention_mask"], batch["labels"], strict=True
    ):
        yield ids[mask > 0].tolist(), labels[labels >= 0].tolist()


@pytest.mark.parametrize(("epoch", "rate"), [(0, None), (1, None), (2, 0.5)])
def test_sentinels_stand_for_whole_words_at_the_rate(epoch, rate):
    folder = built("t5", settings=WORDS)
    data, hidden_tokens = corpusforge.load(folder, rate=rate), 0
    texts = [row["original_ids"] for row in shard_rows(folder)]
    known = set(re.findall(r"\w+", " ".join(made_up_texts(100))))
    pairs = pairs_in(data.batch(range(len(data)), epoch))
    for text, (shown, hidden) in zip(texts, pairs, strict=True):
        spans = spans_of(hidden)
        assert rebuilt(shown, hidden) == text and shown[-1] == hidden[-1] == END
        assert len(shown) <= 128 and [*spans] == [FIRST_SENTINEL - n for n in range(len(spans))]
        for span in [*spans.values()][1:-1]:  # a row's edges may cut a word
            assert set(re.findall(r"\w+", LIBRARY.decode(span))) <= known
        hidden_tokens += sum(map(len, spans.values()))
    assert hidden_tokens / sum(map(len, texts)) == pytest.approx(rate or 0.15, abs=0.005)


def test_salient_spans_are_the_entities_and_inspect_checks_them():
    entities = {"text.entities": term_lists()["text.entities"]}
    folder = built("t5", settings={**entities, "select.shares": {"entity": 1}, "select.rate": 0.5})
    for row in shard_rows(folder):
        assert "Lake Tarn" not in LIBRARY.decode(row["input_ids"])
    found = findings(folder)
    assert {found[name].verdict for name in ("reconstruction", "whole units")} == {"ok"}
    assert not off(folder) and found["entity rates"].values["rate"] > 0.95


def test_the_collator_hides_whole_words_and_spares_barred_tokens():
    ids = LIBRARY.encode("The unrepeatable kayaking of weatherproofing gulls").ids
    collate = Collator(T5, "t5", settings=WORDS, rate=0.3, max_length=64, return_tensors="np")
    seen = set()
    for shown, hidden in pairs_in(collate([{"input_ids": ids, "labels": [-100, *ids[1:]]}] * 200)):
        assert rebuilt(shown, hidden) == ids[:-1]
        seen.update(*(LIBRARY.decode(span).split() for span in spans_of(hidden).values()))
    assert seen == {"unrepeatable", "kayaking", "of", "weatherproofing", "gulls"}


def test_a_row_never_has_more_spans_than_there_are_sentinels():
    folder = built("t5", settings={"select.unit": "token", "select.rate": 0.26}, max_length=512)
    rows = [row for row in shard_rows(folder) if len(row["original_ids"]) == 511]
    assert max(len(spans_of(row["decoder_ids"])) for row in rows) == 100 and not off(folder)
    assert 0.255 < np.mean([len(row["target_ids"]) for row in rows]) / 511 < 133 / 511
    with pytest.raises(CorpusforgeError, match=r"at most 0\.26"):
        corpusforge.load(folder, rate=0.3)
    with pytest.raises(CorpusforgeError, match=r"108 spans.* has 100 sentinels"):
        Collator(T5, "t5", settings=WORDS, rate=0.3)


@pytest.mark.parametrize("layout", ["disjoint", "merged", "apart", "spaced"])
def test_spans_get_their_rate_or_are_refused(layout):
    span = {"lengths": "poisson", "longest": 20, "layout": layout}
    options = {"settings": {"select.unit": "token", "select.span": span}, "max_length": 1024}
    with pytest.raises(CorpusforgeError, match="has 100 sentinels"):
        Collator(T5, "t5", rate=0.5, **options)
    rate = Collator(T5, "t5", **options).recipe.corruption.highest_rate
    batch = Collator(T5, "t5", rate=rate, seed=0, return_tensors="np", **options)([[8] * 1023] * 40)
    assert rate > 0.2 and (batch["labels"] == 8).sum() / 40 / 1023 == pytest.approx(rate, rel=0.04)


def test_selects_keys_take_the_place_of_t5s():
    with pytest.raises(CorpusforgeError, match=r"corrupt\.rate has no effect, as select\.rate"):
        load_recipe("t5", WORDS | {"corrupt.rate": 0.2})
