"""BART's rows, against the paper's figures and a released BART's loss on a plain imitation."""

import random
import re
from collections import Counter
from itertools import groupby

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from scipy.stats import poisson
from tokenizers import Tokenizer

import corpusforge
from corpusforge.export.export import export
from corpusforge.trainers.data import Data
from corpusforge.trainers.pretraining import Design, count_parameters
from tests.building import built, made_up_texts, shard_rows, term_lists, write_jsonl
from tests.inspection.damage import damaged, each, findings, off
from tests.trainers.support import tokenizer_for, train_briefly

BART, START, END, MASK = "facebook/bart-base", 0, 2, 50264
FULL_STOP = 4


def numbered_rows(count, sentences=20, length=25):
    """Rows in which no word comes twice, so that an input says exactly what became of them."""
    vocabulary = Tokenizer.from_pretrained(BART).get_vocab()
    words, capitals = (
        sorted(n for token, n in vocabulary.items() if re.fullmatch(pattern, token))
        for pattern in ("Ġ[a-z]{5,}", "Ġ[A-Z][a-z]{5,}")
    )
    inner = iter(words)
    parts = [
        [capitals[n], *(next(inner) for _ in range(length - 2)), FULL_STOP]
        for n in range(sentences)
    ]
    return [[START, *(token for part in parts for token in part), END]] * count


def collated(rows, **settings):
    batch = corpusforge.Collator(BART, "bart", settings=settings, return_tensors="np")(
        rows, epoch=0
    )
    assert batch["labels"].tolist() == rows
    masks = batch["attention_mask"].astype(bool)
    return [ids[mask].tolist() for ids, mask in zip(batch["input_ids"], masks, strict=True)]


def spans_in(shown, text):
    """Return the length of the span behind each mask of a row whose sentences kept their order."""
    lengths, place = [], 0
    for before, token in zip([None, *shown], shown, strict=False):
        if token != MASK:
            found = text.index(token, place)
            lengths += [found - place] * (before == MASK)
            assert before == MASK or found == place
            place = found + 1
    return lengths


def test_spans_are_poisson_3_and_hide_30_percent():
    rows = [[START, *range(1000, 1510), END]] * 1000
    shown = collated(rows, **{"corrupt.permute_sentences": False})
    spans = [spans_in(row, rows[0]) for row in shown]
    assert {sum(row) for row in spans} == {153}
    assert [len(row) for row in spans] == [row.count(MASK) for row in shown]
    counts = Counter(length for row in spans for length in row)
    shares = [counts[length] / counts.total() for length in range(10)]
    # A row's end and its budget each cut a span or so, of 51.
    assert shares == pytest.approx(poisson(3).pmf(range(10)), abs=0.015)
    assert 153_000 / counts.total() == pytest.approx(3, abs=0.1)


def test_every_order_of_sentences_is_as_likely():
    rows = numbered_rows(1200, sentences=3)
    home = {token: (place - 1) // 25 for place, token in enumerate(rows[0][1:-1], 1)}
    orders = Counter()
    for row in collated(rows):
        assert (row[0], row[-1]) == (START, END)
        words = [token for token in row[1:-1] if token not in (MASK, FULL_STOP)]
        orders[tuple(sentence for sentence, _ in groupby(words, home.get))] += 1
    assert len(orders) == 6
    assert list(orders.values()) == pytest.approx([200] * 6, abs=50)


def test_no_insertion_makes_a_row_too_long():
    rows = [[START, *range(1000, 1030), END]] * 200
    settings = {"max_length": 32, "select.span": None, "corrupt.insert": 0.5}
    assert max(map(len, collated(rows, **settings))) == 32


def test_sentences_stay_in_their_documents_and_each_epoch_has_new_noise():
    data = corpusforge.load(built("bart", settings={"rows.cross_documents": True}))
    rows = np.arange(len(data))
    first, second = data.rows(rows, epoch=0), data.rows(rows, epoch=1)
    assert (first["decoder_ids"].values == second["decoder_ids"].values).all()
    assert (np.diff(second["segment_lengths"].offsets) > 1).any()
    for row in rows:
        shown, text = second["input_ids"].at(row), second["original_ids"].at(row).copy()
        assert len(text) < 30 or shown.tolist() != first["input_ids"].at(row).tolist()
        text[second["target_positions"].at(row)] = MASK
        documents = [
            [sorted(part[part != MASK]) for part in np.split(ids, np.flatnonzero(ids == END))]
            for ids in (shown, text)
        ]
        assert documents[0] == documents[1]


def test_the_reader_draws_the_stored_noise_again_and_takes_a_rate():
    folder, rows = built("bart"), np.arange(50)
    stored = [row["input_ids"] for row in shard_rows(folder)[:50]]
    again, lighter = (corpusforge.load(folder, rate=rate).rows(rows, 0) for rate in (0.3, 0.1))
    assert [again["input_ids"].at(row).tolist() for row in rows] == stored
    hidden = len(lighter["target_ids"].values) / len(lighter["original_ids"].values)
    assert hidden == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"select.unit": "word", "select.rate": 0.35, "select.span.mean": 3.5},
        {"select.shares": {"entity": 0.5, "word": 0.5}, "select.span": None},
        {"corrupt.permute_sentences": False, "corrupt.insert": 0},
        {"rows": {"kind": "stream"}},
        {"select.rate": 0.9},
        {"select.weights.frequency": -0.5},
    ],
)
def test_inspect_passes_other_settings(settings, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [*made_up_texts(60), "Short.", "a " * 200])
    settings = term_lists() | settings
    corpusforge.build("bart", source, tmp_path / "out", max_length=48, settings=settings)
    assert not off(tmp_path / "out")


def test_inspect_passes_rows_that_open_inside_a_sentence():
    order = findings(built("bart", "en-wiki", 12, max_length=24, validation=0))["sentence order"]
    assert order.values["moved"] / order.values["movable"] == pytest.approx(0.55, abs=0.15)


def _unshuffled(row):
    hidden = set(row["target_positions"])
    masked = [MASK if place in hidden else token for place, token in enumerate(row["original_ids"])]
    row["input_ids"] = masked


def _without_masks(row):
    row["input_ids"] = [token for token in row["input_ids"] if token != MASK]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (_unshuffled, "sentence order"),
        (_without_masks, "reconstruction"),
        (lambda row: row["input_ids"].reverse(), "reconstruction"),
        (lambda row: row["input_ids"].pop(0), "reconstruction"),
        (lambda row: row["decoder_ids"].pop(0), "reconstruction"),
    ],
)
def test_inspect_finds_damage(change, name, tmp_path):
    assert name in off(damaged(built("bart"), tmp_path, each(change)))


def imitation(text, rng):
    """The paper's text infilling, in plain Python."""
    tokens = text[1:-1]
    owed, spans = round(0.3 * len(tokens)), []
    while owed:
        spans.append(min(int(poisson(3).ppf(rng.random())), owed))
        owed -= spans[-1]
    rng.shuffle(spans)
    kept, shown = len(tokens) - sum(spans), []
    gaps = dict(zip(rng.sample(range(kept + 1), len(spans)), spans, strict=True))
    for gap in range(kept + 1):
        if gap in gaps:
            shown, tokens = [*shown, MASK], tokens[gaps[gap] :]
        shown, tokens = shown + tokens[:1], tokens[1:]
    return [START, *shown, END]


def released_loss(model, inputs, texts):
    with torch.no_grad():
        losses = [
            model(torch.tensor([shown]), labels=torch.tensor([text])).loss.item()
            for shown, text in zip(inputs, texts, strict=True)
        ]
    return np.average(losses, weights=list(map(len, texts)))


def test_a_released_bart_has_the_loss_that_it_has_on_an_imitation():
    """Sentences keep their order here, as the luck of a few shuffles would swamp all else."""
    settings = {"corrupt.permute_sentences": False}
    rows = shard_rows(built("bart", "en-wiki", 30, settings, max_length=96, validation=0))
    rows = [row for row in rows if len(row["decoder_ids"]) > 70][:12]
    texts, rng = [row["decoder_ids"] for row in rows], random.Random(0)
    model = transformers.BartForConditionalGeneration.from_pretrained(BART)
    ours = released_loss(model, [row["input_ids"] for row in rows], texts)
    theirs = released_loss(model, [imitation(text, rng) for text in texts], texts)
    assert ours == pytest.approx(theirs, abs=0.2)  # both are about 1, with standard errors of 0.08


def test_a_new_bart_has_the_released_size():
    with torch.device("meta"):
        model = Design(Data([str(built("bart"))]), "base", {}).build().model
    assert count_parameters(model) == 139_420_416


def test_a_run_learns_to_repair_its_rows_and_generates_them(tmp_path):
    """With a tokenizer whose ids are not BART's, so that no default of its config can serve."""
    texts = made_up_texts(2, sentences=1, seed=3)
    source, run = write_jsonl(tmp_path / "in.jsonl", texts * 4), tmp_path / "run"
    options = {"tokenizer": tokenizer_for("bart"), "max_length": 32, "validation": 0}
    corpusforge.build("bart", source, tmp_path / "data", **options)
    train_briefly(
        tmp_path / "data", run, {"steps": 120, "learning_rate": 0.01}, checkpoint_every=120
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(run)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(run)
    for text in texts:
        words, clean = text.split(), tokenizer(text).input_ids
        noisy = tokenizer(" ".join([*words[:2], "[MASK]", *words[4:]]), return_tensors="pt")
        assert model.generate(**noisy, max_length=32)[0, 1:].tolist() == clean
        assert model.generate(**noisy, max_length=4)[0, -1] == clean[-1]


def test_exports_hold_the_stored_inputs_and_targets(tmp_path):
    export(built("bart"), tmp_path, "parquet")
    exported = [
        (np.compress(row["attention_mask"], row["input_ids"]).tolist(), row["labels"])
        for row in pq.read_table(tmp_path / "train").to_pylist()
    ]
    pairs = [(shown, [label for label in labels if label != -100]) for shown, labels in exported]
    rows = shard_rows(built("bart"))
    assert sorted(pairs) == sorted((row["input_ids"], row["original_ids"]) for row in rows)
