import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from transformers import GPT2LMHeadModel

from corpusforge.errors import CorpusforgeError
from corpusforge.trainers.learner import Learner
from corpusforge.trainers.logs import read_history
from corpusforge.trainers.tasks.catalogue import read_examples, task_named
from corpusforge.trainers.tasks.evaluation import evaluate
from corpusforge.trainers.tasks.files import Reading
from corpusforge.trainers.tasks.metrics import answer_metrics, class_metrics, tag_metrics
from corpusforge.trainers.tasks.saved_model import SavedModel
from corpusforge.trainers.tasks.squad import best_span
from corpusforge.trainers.tasks.task import Setup
from corpusforge.trainers.tasks.tuning import Shuffled, Tuning
from tests.building import BPE, write_jsonl
from tests.tasks.support import files, pretrained, task_file, task_of, tune, tuned
from tests.trainers.support import dataset, mean_loss, train_briefly


def prepared(task, model, path, max_length=32, limit=None):
    kind = task_named(task)
    examples = read_examples(kind.read, path, Reading())[:limit]
    setup = kind.complete(Setup(task, max_length), examples, None, False)
    return kind(examples, SavedModel(str(model)), setup)


def test_gpts_loss_is_the_stock_classifiers_plus_half_the_stock_language_models(tmp_path):
    tune(pretrained("gpt2"), "pairs", tmp_path)
    task = prepared("classify", tmp_path, files("pairs")[1])
    model = task.model.load(task.head).eval()
    ours, _ = mean_loss(Tuning(model, task, task.items, 0.5), {"items": torch.arange(24)})

    tokenizer, labels = task.model.tokenizer, torch.tensor([item.target for item in task.items])
    columns = map(list, zip(*(example.texts for example in task.examples), strict=True))
    batch = tokenizer(*columns, padding=True, return_tensors="pt")
    words = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    language = GPT2LMHeadModel.from_pretrained(tmp_path)(**batch, labels=words).loss
    torch.testing.assert_close(ours, model(**batch, labels=labels).loss + 0.5 * language)


def test_gpts_new_tokens_do_not_outscore_a_vocabulary_of_low_logits(tmp_path):
    """A released GPT-2's lie far below zero. The same shift of all of them changes no loss."""
    losses = []
    for shift in 0, 2:
        start = shutil.copytree(pretrained("gpt2"), tmp_path / f"start-{shift}")
        model = GPT2LMHeadModel.from_pretrained(start)
        model.transformer.ln_f.bias.data -= 1
        model.transformer.wte.weight.data += shift  # which the layer norms take away again
        model.save_pretrained(start)
        tune(start, "sentences", tmp_path / str(shift), epochs=0.1)
        losses.append(read_history(tmp_path / str(shift))[1]["next_token/loss"])
    assert losses[1] == pytest.approx(losses[0], abs=1e-2)


@pytest.mark.parametrize("shape", ["scores", "tag", "squad", "choice"])
def test_padding_changes_no_loss(shape):
    task = prepared(task_of(shape), tuned("bert", shape)[0], files(shape)[1])
    tuning = Tuning(task.model.load(task.head).eval(), task, task.training_items(), 0)

    def loss(items):
        return tuning(tuning.prepare({"items": items}).inputs).scores[task.setup.task].loss

    together, alone = loss(torch.arange(8)), sum(map(loss, torch.arange(8).split(1)))
    torch.testing.assert_close(together, alone, rtol=1e-3, atol=1e-5)


def test_each_pass_holds_every_item_once_over_all_processes():
    items = prepared("classify", pretrained("bert"), files("pairs")[1]).items
    streams = [iter(Shuffled(items, 8, seed=0, rank=rank, ranks=2)) for rank in (0, 1)]
    passes = [torch.cat([next(s)["items"] for _ in range(3) for s in streams]) for _ in range(2)]
    assert [sorted(order.tolist()) for order in passes] == [list(range(24))] * 2
    assert not torch.equal(*passes)


def test_a_stopped_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    model, step = pretrained("bert"), Learner.step
    unbroken = tune(model, "sentences", tmp_path / "a", epochs=2)

    def failing(learner, batch):
        if learner.steps_done == 8:
            raise KeyboardInterrupt
        return step(learner, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", failing)
        tune(model, "sentences", tmp_path / "b", epochs=2)
    assert (tmp_path / "b" / "checkpoint").exists()
    assert tune(model, "sentences", tmp_path / "b", epochs=2) == unbroken
    weights = [load_file(tmp_path / name / "model.safetensors") for name in "ab"]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

    assert tune(model, "sentences", tmp_path / "b", epochs=2) == unbroken
    with pytest.raises(CorpusforgeError, match="holds a run with train"):
        tune(model, "sentences", tmp_path / "b", epochs=2, limit=90)


def test_a_model_trained_anew_does_not_get_the_old_ones_results(tmp_path):
    start = shutil.copytree(pretrained("bert"), tmp_path / "start")
    runs = [
        lambda: tune(start, "sentences", tmp_path / "tuned", epochs=0.1),
        lambda: train_briefly(dataset("bert"), tmp_path / "continued", {"steps": 1}, start=start),
    ]
    for run in runs:
        run()
    shutil.copy(tmp_path / "continued" / "model.safetensors", start)
    for run in runs:
        with pytest.raises(CorpusforgeError, match="checksum of the starting weights"):
            run()


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=45))
def test_the_best_span_is_the_best_of_all_that_are_allowed(scores):
    starts, ends = np.array(scores, float).T
    spans = [(a, b) for a in range(len(scores)) for b in range(a, min(a + 30, len(scores)))]
    score, first, last = best_span(starts, ends)
    assert (first, last) in spans
    assert score == starts[first] + ends[last] == max(starts[a] + ends[b] for a, b in spans)


def test_pointing_at_the_targets_gives_back_the_real_answers():
    """With byte-level tokens and short windows, so that most passages need several."""
    task = prepared("squad", BPE, task_file("squad/train-subset-v1.1.json"), 128, limit=200)
    logits = []
    for (row,), (first, last) in task.training_items():
        logits.append(np.zeros((1, len(row.ids), 2)))
        logits[-1][0, first, 0] = logits[-1][0, last, 1] = 1
    assert task.counts["windows"] > 300 and task.counts["answers_in_no_window"] == 0
    assert task.judge(logits).results["exact_match"] > 0.97  # some answers end inside a token


def test_pointing_at_the_targets_gives_back_the_real_tags():
    task = prepared("tag", BPE, task_file("wnut17/dev.conll"), max_length=16)
    logits = []
    for item in task.items:
        assert len(item.rows[0].ids) <= 16
        logits.append(np.zeros((1, 16, len(task.setup.labels))))
        (places, tags), _ = task.targets([item])
        logits[-1][0, places, tags] = 1
    assert task.counts["continued_sentences"] > 500 and task.counts["words_without_tokens"] == 0
    results = task.judge(logits).results
    assert results["f1"] == results["accuracy"] == 1 and results["entities"] == 836


def test_a_question_without_an_answer_can_be_declined(tmp_path):
    questions = [{"context": "tide rope", "question": "wind?", "answer": a} for a in ("", "rope")]
    task = prepared("squad", pretrained("bert"), write_jsonl(tmp_path / "a.jsonl", questions))
    items = task.training_items()
    logits = [np.eye(len(row.ids))[list(ends)].T[None] for (row,), ends in items]
    assert [row["prediction"] for row in task.judge(logits).predictions] == ["", "rope"]


def test_all_that_is_cut_or_left_out_is_counted(tmp_path):
    pairs = [{"text": "tide " * n, "text_pair": "[SEP]", "label": "good"} for n in (40, 2, 2)]
    data = write_jsonl(tmp_path / "pairs.jsonl", pairs)
    results, _ = evaluate("classify", tuned("bert", "pairs")[0], data, limit=2)
    counts = [results[key] for key in ("examples", "cut_examples", "cut_tokens", "beyond_limit")]
    assert counts == [2, 1, 40 + len("[SEP]") + 3 - 32, 1]  # as text, [SEP] is five tokens

    total = {"text": "Total", "text_pair": "", "label": "good", "question": "", "answer": ""}
    data = write_jsonl(tmp_path / "total.jsonl", [total | {"context": "Total"}])
    for shape in "pairs", "squad":
        results, _ = evaluate(task_of(shape), tuned("bert", shape)[0], data)
        assert results["examples_with_empty_text"] == 1

    sentence = {"tokens": ["\u200b", "tide", "." * 33, "rope"], "tags": "O O O O"}
    data = write_jsonl(tmp_path / "tags.jsonl", [sentence])
    results, predictions = evaluate("tag", tuned("bert", "tag")[0], data)
    assert (results["words_without_tokens"], results["cut_tokens"]) == (1, 3)
    assert len(predictions[0]["prediction"]) == 4

    results = tune(pretrained("bert"), "squad", tmp_path / "run", limit=10, max_length=5)
    assert results["train_beyond_limit"] == 86 and results["cut_questions"] == 24
    assert results["train_answers_in_no_window"] == 10
    assert json.loads((tmp_path / "run" / "results.json").read_text()) == results


def test_metrics_on_cases_worked_out_on_paper():
    found = class_metrics([1, 1, 1, 0], [1, 0, 0, 0], 2)
    assert (found["accuracy"], found["f1"], found["majority_accuracy"]) == (0.5, 0.5, 0.75)
    assert found["matthews"] == pytest.approx(1 / 3)
    found = tag_metrics([["B-a", "L-a", "O", "U-b"]], [["U-a", "O", "O", "U-b"]], True)
    assert (found["f1"], found["entities"], found["accuracy"]) == (0.5, 2, 0.5)
    found = answer_metrics([["x", "The Lake"], ["old stone bridge"], []], ["lake!", "bridge", ""])
    assert found == pytest.approx({"exact_match": 2 / 3, "f1": 2.5 / 3})
