"""No check fails on what the builder wrote, and the statistics are those of the stored rows."""

import json
import shutil
from math import comb

import numpy as np
import pytest
from tokenizers import Tokenizer

import corpusforge
from corpusforge.inspection import sample
from corpusforge.inspection.chance import could_be
from corpusforge.inspection.labels import held_out_accuracy
from corpusforge.inspection.report import inspect
from tests.building import ROW_RECIPES, WORDPIECE, built, made_up_texts, shard_rows, write_jsonl
from tests.inspection.damage import findings, off


@pytest.mark.parametrize("recipe", ROW_RECIPES)
def test_every_bundled_recipe(recipe):
    report = inspect(built(recipe))
    assert not report.failures
    assert {section.split for section in report.sections} == {"train", "validation"}
    assert json.loads(json.dumps(report.as_json(), allow_nan=False))["ok"]


@pytest.mark.parametrize(
    ("recipe", "corpus"), [("xlnet", "en-wiki"), ("ernie2", "en-wiki"), ("bert-wwm-zh", "zh")]
)
def test_real_text(recipe, corpus):
    assert not off(built(recipe, corpus, 40))


@pytest.mark.parametrize(
    ("recipe", "documents", "length", "settings"),
    [
        ("bert-wwm", 2, 8, {}),
        ("albert", 1, 512, {}),
        ("xlnet", 3, 16, {}),
        ("modernbert", 30, 512, {"window_tokens": 1024, "copies": 2}),
        ("bert", 5, 32, {"rows.negative_rate": 1, "corrupt.random_tokens": "frequency"}),
        ("ernie", 20, 16, {"select": {"shares": {"phrase": 1}}}),
        ("ernie", 20, 24, {"select": {"stages": ["entity", "token"]}}),
    ],
)
def test_tiny_datasets_and_unusual_recipes(recipe, documents, length, settings):
    options = {"max_length": length, "tokenizer": WORDPIECE, "seed": documents}
    assert not off(built(recipe, documents=documents, settings=settings, **options))


def test_many_copies_of_a_few_chunks_are_no_leak(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", made_up_texts(30, 2))
    options = {"tokenizer": WORDPIECE, "settings": {"copies": 20}, "validation": 0, "workers": 1}
    corpusforge.build("albert", source, tmp_path / "out", **options)
    assert not off(tmp_path / "out")


def test_a_task_with_a_file_of_its_own(tmp_path):
    texts = made_up_texts(300, 1)
    pairs = [{"query": q, "title": q * (1 + n % 2), "grade": n % 2} for n, q in enumerate(texts)]
    file = write_jsonl(tmp_path / "pairs.jsonl", pairs)
    folder = built("ernie2", documents=40, settings={"tasks.relevance.rows.file": str(file)})
    found = findings(folder, task="relevance")
    assert found["label from lengths"].values["accuracy"] > 0.9  # the text's own doing
    assert found["source text"].verdict == "ok" and not off(folder)


def test_the_figures_are_those_of_the_shards():
    rows, found = shard_rows(built("bert")), findings(built("bert"))
    tokens = sum(len(row["input_ids"]) for row in rows)
    shown = [row["input_ids"][p] for row in rows for p in row["target_positions"]]
    assert found["target rate"].values["rate"] == len(shown) / tokens
    assert found["corruption"].values["shares"]["masked"] == shown.count(103) / len(shown)
    assert found["classes"].values["shares"]["random"] == np.mean([row["label"] for row in rows])
    assert found["padding"].values["share"] == pytest.approx(1 - tokens / len(rows) / 128)
    assert found["targets per row"].values["min"] == min(len(row["target_ids"]) for row in rows)


def test_a_cap_is_shown_with_the_rate_that_it_leaves():
    folder = built("roberta", settings={"select.cap": 5})
    rate = findings(folder)["target rate"]
    assert rate.verdict == "look" and rate.values["rate"] < 0.05
    assert f"lowered to {rate.values['rate']:.1%}" in rate.promised
    assert not off(folder)


def test_a_term_list_that_never_matches_fails(tmp_path):
    (tmp_path / "terms").write_text("Timbuktu")
    folder = built("ernie", settings={"text.entities": f"terms:{tmp_path / 'terms'}"})
    found = findings(folder)
    assert (found["levels"].verdict, found["rate by level"].values["entity"]) == ("look", 0)
    assert off(folder) == {"entities"}
    assert "terms matches nothing" in found["entities"].found


def test_near_copies_across_the_split_are_reported(tmp_path):
    texts = [f"{text} Copy {copy}." for text in made_up_texts(10) for copy in range(8)]
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    corpusforge.build("spanbert", source, tmp_path / "out", validation=0.2, workers=1)
    shared = findings(tmp_path / "out", "validation")["shared passages"]
    assert shared.verdict == "look" and shared.values["share"] > 0.9
    assert findings(built("spanbert"), "validation")["shared passages"].values["share"] == 0


def test_the_sample_is_bounded_seeded_and_from_a_few_shards(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 16)
    folder = built("roberta", settings={"window_tokens": 1024})
    first, again, other = (inspect(folder, 3, seed).sections[0] for seed in (0, 0, 1))
    assert (first.rows_read, first.shards_read) == (16, 4)
    assert first.shards > 8 and first.rows == len(shard_rows(folder))
    assert first == again != other


def test_a_folder_without_its_corpus(tmp_path):
    shutil.copytree(built("bert"), tmp_path / "out", ignore=shutil.ignore_patterns("corpus"))
    assert "no corpus/" in findings(tmp_path / "out")["source text"].found
    assert not off(tmp_path / "out")


@pytest.mark.parametrize("path", ["corpus/part-00000.arrow", "train/shard-00000.arrow"])
def test_a_ruined_file_is_named(path, tmp_path):
    file = shutil.copytree(built("bert"), tmp_path / "out") / path
    file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(corpusforge.CorpusforgeError, match=f"{path} does not match its checksum"):
        inspect(tmp_path / "out")


@pytest.mark.parametrize("total", [1, 5, 30, 400])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_chance_alone_fails_a_share_less_than_twice_in_a_million(total, share):
    refused = [count for count in range(total + 1) if not could_be(count, total, share)]
    assert sum(comb(total, n) * share**n * (1 - share) ** (total - n) for n in refused) < 2e-6
    assert refused or total < 20


def test_the_tree_finds_a_leak_that_needs_two_lengths_and_invents_none():
    rng = np.random.default_rng(0)
    features = rng.integers(0, 100, (4000, 2))
    both_long = (features > 40).all(axis=1).astype(np.int64)
    assert held_out_accuracy(features, both_long) > 0.98
    assert held_out_accuracy(features, rng.permutation(both_long)) == pytest.approx(0.5, abs=0.03)


def test_a_folder_without_rows_has_its_documents_checked(tmp_path):
    texts = [*made_up_texts(40, sentences=1), *(f"Tide {n} ☃ ☃ ☃ ☃ ☃ ☃" for n in range(10))]
    corpusforge.build("corpus", iter(texts), tmp_path, tokenizer=WORDPIECE, validation=0.2)
    library = Tokenizer.from_pretrained(WORDPIECE)
    ids = [n for text in texts for n in library.encode(text, add_special_tokens=False).ids]
    report, found = inspect(tmp_path), findings(tmp_path, "corpus")
    assert report.conclusion == "All 2 checks pass on 50 documents. Worth a look: 1."
    assert found["unknown tokens"].values["share"] == ids.count(100) / len(ids)
    assert found["held out"].values["documents"] > 0
