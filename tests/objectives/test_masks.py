"""Masks in shards of real text."""

import re
from collections import Counter

import numpy as np
import pytest
from tokenizers import Tokenizer

import corpusforge
from corpusforge.marks import IN_ENTITY, IN_PHRASE, WORD
from corpusforge.objectives.selection import UNITS
from tests.building import BPE, UNIGRAM, WORDPIECE, built, shard_rows, write_jsonl
from tests.inspection.damage import off
from tests.objectives.reading import (
    all_rows,
    assert_share,
    documents,
    framing_ids,
    runs_of,
    special_ids,
    true_ids,
    units,
)


def fates(folder, row):
    mask = special_ids(folder)["mask"]
    shown = [row["input_ids"][position] for position in row["target_positions"]]
    return [
        "mask" if token == mask else "keep" if token == truth else "random"
        for token, truth in zip(shown, row["target_ids"], strict=True)
    ]


@pytest.mark.parametrize("length", [128, 512])
@pytest.mark.parametrize("recipe", ["bert", "bert-wwm", "roberta", "albert"])
def test_rows_have_their_targets_split_80_10_10(recipe, length):
    folder = built(recipe, "en-wiki", 40, max_length=length)
    rows, counts, short = all_rows(folder), Counter(), 0
    for row in rows:
        size, targets = len(row["input_ids"]), len(row["target_ids"])
        if recipe == "roberta":
            assert abs(targets - 0.15 * (size - 1 - len(row["segment_lengths"]))) < 1
        else:
            is_one_word = row["target_positions"] in map(list, units(row))
            assert 1 <= targets <= max(1, round(0.15 * size), 16 * is_one_word)
            short += targets < round(0.15 * size)
        counts.update(fates(folder, row))
    assert short == 0
    tokens = sum(len(row["input_ids"]) for row in rows)
    assert counts.total() / tokens == pytest.approx(0.15, abs=0.005)
    for fate, share in {"mask": 0.8, "random": 0.1, "keep": 0.1}.items():
        assert_share(counts[fate], counts.total(), share)


def test_electra_masks_85_and_keeps_15():
    folder = built("electra", "en-wiki", 40)
    counts = Counter(fate for row in all_rows(folder) for fate in fates(folder, row))
    assert counts["random"] == 0
    assert_share(counts["mask"], counts.total(), 0.85)


def test_modernbert_masks_30_percent():
    for row in all_rows(built("modernbert", "en-wiki", 40)):
        text = len(row["input_ids"]) - 2 * len(row["segment_lengths"])
        assert abs(len(row["target_ids"]) - 0.3 * text) < 1


def test_no_unused_id_is_drawn():
    folder = built("bert", "en-wiki", 40, {"corrupt": {"mask": 0, "random": 1, "keep": 0}})
    drawn = {row["input_ids"][p] for row in all_rows(folder) for p in row["target_positions"]}
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert len(drawn) > 10_000
    assert not [i for i in drawn if re.fullmatch(r"\[.+\]", tokenizer.id_to_token(i))]


@pytest.mark.parametrize("recipe", ["bert-wwm", "albert", "spanbert", "xlnet", "bert-wwm-zh"])
def test_words_are_whole(recipe):
    folder = built(recipe, "zh", 200) if recipe.endswith("zh") else built(recipe, "en-wiki", 40)
    several = 0
    for row in all_rows(folder):
        chosen, ids = set(row["target_positions"]), true_ids(row)
        unknown = special_ids(folder)["unk"]
        for word in units(row):
            pieces = {position for position in word if ids[position] != unknown}
            halved = recipe == "xlnet" and word.start < 64 < word.stop
            assert (
                pieces <= chosen or pieces.isdisjoint(chosen) or len(word) > len(chosen) or halved
            )
            several += len(pieces) > 1 and pieces <= chosen
    assert several > len(all_rows(folder)) / 2


def test_wordpiece_words_are_whole_by_the_vocabularys_own_account():
    folder = built("bert-wwm", "en-wiki", 40)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for row in all_rows(folder):
        chosen = set(row["target_positions"])
        for position, token in enumerate(true_ids(row)):
            if tokenizer.id_to_token(token).startswith("##") and not row["marks"][position] & WORD:
                assert (position in chosen) == (position - 1 in chosen)


@pytest.mark.parametrize("tokenizer", [WORDPIECE, BPE, UNIGRAM])
def test_unrepeatable_kayaking_is_two_words(tokenizer, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["unrepeatable kayaking " * 400])
    settings = {"select.unit": "word"}
    corpusforge.build(
        "roberta", source, tmp_path / "out", tokenizer=tokenizer, max_length=64, settings=settings
    )
    decode = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).decode
    seen = Counter()
    for row in all_rows(tmp_path / "out"):
        if len(row["input_ids"]) > 50:
            ids = true_ids(row)
            for run in runs_of(row["target_positions"]):
                seen.update(decode([ids[position] for position in run]).split())
    assert set(seen) == {"unrepeatable", "kayaking"}


def test_ernie_never_splits_an_entity_or_a_phrase():
    rows = all_rows(built("ernie"))
    seen = Counter(UNITS[unit] for row in rows for unit in row["target_units"])
    assert set(seen) == set(UNITS)
    for row in rows:
        chosen = set(row["target_positions"])
        for unit in map(set, units(row, IN_ENTITY | IN_PHRASE)):
            if any(row["marks"][p] & (IN_ENTITY | IN_PHRASE) for p in unit):
                assert unit <= chosen or unit.isdisjoint(chosen) or len(unit) > len(chosen)


def test_spanbert_corrupts_a_span_as_one_with_common_tokens():
    folder = built("spanbert", "en-wiki", 40, max_length=512)
    frequent = Counter(token for document in documents(folder) for token in document["ids"])
    common = {token for token, _ in frequent.most_common(10)}
    spans, words, drawn = Counter(), [], []
    for row in all_rows(folder):
        fate_at = dict(zip(row["target_positions"], fates(folder, row), strict=True))
        assert len(fate_at) <= np.ceil(0.15 * (len(row["input_ids"]) - 2))
        for run in runs_of(row["target_positions"]):
            kinds = {fate_at[position] for position in run}
            assert kinds == {"mask"} or "mask" not in kinds
            spans[max(kinds)] += 1  # a random token may happen to be the true one
            words.append(sum(row["marks"][position] & WORD for position in run))
            drawn += [row["input_ids"][position] for position in run if "random" in kinds]
    assert_share(spans["mask"], spans.total(), 0.8)
    assert np.mean(words) == pytest.approx(3.86, abs=0.15)
    expected = sum(frequent[token] for token in common) / frequent.total()
    assert_share(sum(token in common for token in drawn), len(drawn), expected)


def test_batches_carry_the_edges_of_each_span():
    folder = built("spanbert")
    batch = corpusforge.load(folder).batch(range(64), epoch=1)
    for row, labels in enumerate(batch["labels"]):
        for run in runs_of(np.flatnonzero(labels != -100).tolist()):
            assert set(batch["span_left"][row, run]) == {run[0] - 1}
            assert set(batch["span_right"][row, run]) == {run[-1] + 1}
            assert batch["span_offsets"][row, run].tolist() == list(range(len(run)))
            assert batch["attention_mask"][row, run[-1] + 1]


def test_two_passes_share_15_percent_of_their_targets_and_all_their_text():
    data = corpusforge.load(built("roberta", "en-wiki", 40))
    first, second = (data.batch(range(len(data)), epoch) for epoch in (0, 1))
    chosen = [batch["labels"] != -100 for batch in (first, second)]
    assert_share((chosen[0] & chosen[1]).sum(), chosen[0].sum(), 0.15)
    texts = [
        np.where(c, b["labels"], b["input_ids"])
        for c, b in zip(chosen, (first, second), strict=True)
    ]
    assert (texts[0] == texts[1]).all()
    assert not np.isin(second["labels"], list(framing_ids(data.folder))).any()


def test_a_row_of_unknown_tokens_is_counted_out(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["Plain words stand here.", "🐙 🦑"])
    manifest = corpusforge.build("spanbert", source, tmp_path / "out", validation=0)
    counts = manifest.counts["train"]["main"]
    assert (counts.rows, counts.left_out_documents) == (1, 1)
    assert counts.left_out_tokens == {"rows of only unknown tokens": 2}


def test_mntp_says_why_documents_of_one_token_give_no_rows(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["a", "b", "c"])
    with pytest.raises(corpusforge.CorpusforgeError, match="first token is never predicted"):
        corpusforge.build("mntp", source, tmp_path / "out", validation=0)


@pytest.mark.parametrize("recipe", ["spanbert", "albert", "xlnet"])
def test_a_text_that_is_one_long_word_gets_spans_of_tokens(recipe, tmp_path):
    rng = np.random.default_rng(0)
    proteins = ["".join(rng.choice([*"ACDEFGHIKLMNPQRSTVWY"], 400)) for _ in range(80)]
    source, folder = write_jsonl(tmp_path / "in.jsonl", proteins), tmp_path / "out"
    corpusforge.build(recipe, source, folder, tokenizer=UNIGRAM, max_length=128, validation=0)
    targets = [row["target_positions"] for row in shard_rows(folder)]
    runs = sum(1 + (np.diff(row) > 1).sum() for row in targets)
    assert sum(map(len, targets)) / runs > 1.6  # single tokens would give 1.2
    assert not off(folder)
