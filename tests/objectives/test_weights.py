"""`select.weights` and a plug-in's `weigh`, against numpy's weighted draws and plain counts."""

import json
from collections import Counter

import numpy as np
import pytest
from tokenizers import Tokenizer

import corpusforge
from corpusforge import Collator, CorpusforgeError
from corpusforge.marks import CAPITALISED
from corpusforge.plugins import Replace
from tests.building import WORDPIECE, made_up_texts, shard_rows, term_lists, write_jsonl
from tests.inspection.damage import findings, off
from tests.objectives.reading import assert_share, documents, true_ids
from tests.objectives.test_samplers import (
    MIXED,
    SIZES,
    assert_same_distribution,
    draw,
    marks_of,
    positions_of,
)
from tests.objectives.windows import FIRST_ID

LIBRARY = Tokenizer.from_pretrained(WORDPIECE)
IDS = LIBRARY.get_vocab()


def targets(recipe, marks, weights, rows=3000, settings=None):
    """`weights` are those of the row's tokens, each of which has an id of its own."""
    by_id = np.zeros(1000)
    by_id[FIRST_ID : FIRST_ID + len(weights)] = weights
    return [row["target_positions"] for row in draw(recipe, marks, rows, settings, weights=by_id)]


@pytest.mark.parametrize(("recipe", "sizes"), [("bert", [1] * 126), ("bert-wwm", SIZES)])
def test_units_are_drawn_as_numpy_draws_them_by_their_mean_weights(recipe, sizes):
    rng, units = np.random.default_rng(0), positions_of(sizes)
    weights = rng.choice([0, 0.2, 1, 9], 126)
    means = np.array([weights[np.array(unit) - 1].mean() for unit in units])

    def reference():
        chosen = set()
        for number in rng.choice(len(units), np.count_nonzero(means), False, means / means.sum()):
            chosen |= set(units[number]) if len(chosen) + len(units[number]) <= 19 else set()
        return chosen

    ours = targets(recipe, marks_of(sizes), weights)
    assert_same_distribution(ours, [reference() for _ in ours])


@pytest.mark.parametrize("recipe", ["roberta", "bert-wwm", "albert", "spanbert", "ernie"])
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_weight_0_is_never_a_target_and_the_budget_is_still_spent(recipe, scale):
    weights = np.repeat([0, 1, 0, 1e-8, 1, 0, 1], 18) * scale  # for each repeat of MIXED
    for row in targets(recipe, MIXED, weights, 200):
        assert weights[np.array(row) - 1].all() and 18 <= len(row) <= 19


def test_a_span_starts_at_a_unit_by_its_weight():
    weights = np.full(38, 1e-9)
    weights[[4, 20]] = 1, 3
    rows = targets("spanbert", marks_of([1] * 38), weights, settings={"select.cap": 1})
    assert_share(rows.count([21]), len(rows), 0.75)


def test_a_row_has_what_weight_there_is_and_else_one_target():
    assert set(map(tuple, targets("bert", marks_of([1] * 60), [0, 2, 0, 5], 50))) == {(2, 4)}
    rows = targets("bert", marks_of([1] * 60), [0], 500)
    assert {len(row) for row in rows} == {1} and len(set(map(tuple, rows))) > 50


def build(tmp_path, settings, recipe="roberta", **options):
    source = write_jsonl(tmp_path / "in.jsonl", made_up_texts(150))
    options = {"tokenizer": WORDPIECE, "max_length": 64, "workers": 1, **options}
    corpusforge.build(recipe, source, tmp_path / "out", settings=settings, **options)
    return tmp_path / "out"


def test_a_folder_needs_its_file_no_more_and_notices_another(tmp_path):
    file = tmp_path / "weights.json"
    file.write_text(json.dumps({"the": 0, ".": 0, "tide": 20}))
    folder = build(tmp_path, {"select.weights.file": file})
    assert str(tmp_path) not in (folder / "manifest.json").read_text()
    file.write_text(json.dumps({"the": 0, ".": 0, "tide": 21}))
    with pytest.raises(CorpusforgeError, match="weights: replace it with --overwrite"):
        build(tmp_path, {"select.weights.file": file})
    file.unlink()

    assert not off(folder) and findings(folder)["weights"].values["ratio"] > 2
    for rate, epoch in (None, 0), (None, 3), (0.4, 1):
        data = corpusforge.load(folder, rate=rate)
        batch = data.batch(range(len(data)), epoch)
        is_target, is_tide = batch["labels"] >= 0, batch["labels"] == IDS["tide"]
        text = np.where(is_target, batch["labels"], batch["input_ids"])
        assert not np.isin(batch["labels"], [IDS["the"], IDS["."]]).any()
        assert is_tide.sum() > 0.8 * (text == IDS["tide"]).sum()
        assert is_target.sum() / (text > 103).sum() == pytest.approx(rate or 0.15, abs=0.005)


def test_at_a_power_of_minus_1_rare_and_common_tokens_are_targets_alike(tmp_path):
    settings = {"select.weights.frequency": -1, "select.rate": 0.01}
    folder = build(tmp_path, settings, validation=0, max_length=512)
    seen = Counter(token for document in documents(folder) for token in document["ids"])
    data = corpusforge.load(folder)
    labels = np.concatenate([data.batch(range(len(data)), n)["labels"] for n in range(60)], None)
    drawn = Counter(labels[labels >= 0].tolist())
    assert max(seen.values()) > 5 * min(seen.values()) and drawn.keys() == seen.keys()
    assert max(drawn.values()) < 1.6 * min(drawn.values())


@pytest.mark.parametrize("form", ["npy", "json", "txt"])
def test_the_collator_reads_each_form_of_file(form, tmp_path):
    weights, file = np.zeros(len(IDS)), tmp_path / f"weights.{form}"
    weights[[IDS["tide"], IDS["noon"]]] = 1
    if form == "json":
        file.write_text(json.dumps(weights.tolist()))
    else:
        (np.save if form == "npy" else np.savetxt)(file, weights)
    collate = Collator(WORDPIECE, rate=0.9, settings={"select.weights.file": file})
    ids = LIBRARY.encode("the tide rose at noon").ids
    batch = collate([{"input_ids": ids, "labels": [*ids[:5], -100, -100]}])
    assert batch["labels"].tolist() == [[-100, -100, IDS["tide"], -100, -100, -100, -100]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n", "it has 2 weights, and .* 30,522 ids"),
        ("[1, -1]", "finite, and 0 or more"),
        ("nan", "finite, and 0 or more"),
        ('{"tide": "high"}', "flat list of numbers"),
        ('{"Tide": 2}', "'Tide' is no token"),
        ("0\n" * len(IDS), "no token that can be a target"),
        (None, "No such file"),
    ],
    ids=range(7),
)
def test_a_wrong_file_is_refused_before_any_work(text, message, tmp_path):
    if text:
        (tmp_path / "weights").write_text(text)
    with pytest.raises(CorpusforgeError, match=message):
        build(tmp_path, {"select.weights.file": tmp_path / "weights"})
    assert not (tmp_path / "out").exists()


def test_weights_that_could_do_nothing_are_refused(tmp_path):
    for recipe, settings, message in [
        ("xlnet", {"select.weights.frequency": -1}, "other than spaced"),
        ("roberta", {"select.weights": "frequency"}, "give either select.weights.file"),
        ("ul2", {"select": {"unit": "word", "weights": {"frequency": 1}}}, "has no effect"),
    ]:
        with pytest.raises(CorpusforgeError, match=message):
            build(tmp_path, settings, recipe)
    with pytest.raises(CorpusforgeError, match="has no corpus"):
        Collator(WORDPIECE, settings={"select.weights.frequency": -1})


class Capitals(Replace):
    extra: int = 0

    def weigh(self, rows, tokens):
        return np.pad(rows["marks"].values & CAPITALISED != 0, (0, self.extra))


def test_a_plugins_weights_get_the_budget_and_the_checks(tmp_path):
    settings = {"corrupt.kind": Capitals, "text.entities": term_lists()["text.entities"]}
    folder = build(tmp_path, settings | {"select.unit": "entity", "select.count": "ceiling"})
    for row in shard_rows(folder):
        capitals = [p for p, mark in enumerate(row["marks"]) if mark & CAPITALISED]
        capitals = [p for p in capitals if true_ids(row)[p] > 103]
        assert set(row["target_positions"]) <= set(capitals) or not capitals
        assert len(row["target_positions"]) <= np.ceil(0.15 * 62)
    assert not off(folder)
    report = corpusforge.inspect(folder, plugins=[Capitals])
    assert not report.failures and "weights" in [f.name for f in report.sections[0].findings]
    with pytest.raises(CorpusforgeError, match=r"Capitals\.weigh is wrong: it gave"):
        build(tmp_path, settings | {"corrupt.extra": 1}, overwrite=True)


def test_inspect_notices_targets_that_ignore_the_weights(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("corpusforge.objectives.corruption.Corrupter.weights_of", lambda *_: None)
        folder = build(tmp_path, {"select.weights.frequency": -1})
    assert "weights" in off(folder)
