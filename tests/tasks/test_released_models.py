"""Slices of the known scores. benchmarks/released_models.py has the whole files."""

import sys

import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForQuestionAnswering,
    AutoTokenizer,
    pipeline,
)

from benchmarks import gpu_finetuning
from benchmarks.released_models import RUNS
from corpusforge.trainers.tasks.catalogue import read_examples
from corpusforge.trainers.tasks.evaluation import evaluate
from corpusforge.trainers.tasks.files import Reading
from corpusforge.trainers.tasks.prompts import read_passages
from corpusforge.trainers.tasks.squad_files import read_queries
from tests.building import made_up_texts, write_jsonl
from tests.tasks.support import files, pretrained, task_file
from tests.trainers.support import small_tokenizer


def released(name, limit):
    task, model, file, _ = RUNS[name]
    path = task_file(file.removesuffix(".gz"))
    return model, path, *evaluate(task, model, path, limit=limit)


def test_sst2_as_the_pipeline_sees_it():
    model, _, results, predictions = released("sst2", 10)
    theirs = pipeline("text-classification", model)([row["texts"][0] for row in predictions])
    assert [row["prediction"] for row in predictions] == [row["label"] for row in theirs]
    assert results["correct"] >= 9


@torch.no_grad()
def test_lambada_as_the_stock_model_continues_it():
    name, path, _, predictions = released("lambada", 3)
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name),
        AutoTokenizer.from_pretrained(name),
    )
    for passage, row in zip(
        read_examples(read_passages, path, Reading()), predictions, strict=False
    ):
        context, word = tokenizer([passage.texts[0], f" {row['label']}"])["input_ids"]
        logits = model(torch.tensor([context + word[:-1]]), logits_to_keep=len(word)).logits[0]
        assert row["correct"] == (logits.argmax(-1).tolist() == word)
        wanted = logits.log_softmax(-1)[range(len(word)), word].sum()
        assert row["log_probability"] == pytest.approx(float(wanted), abs=1e-3)


@torch.no_grad()
def test_squad_as_the_stock_model_points():
    name, path, results, predictions = released("squad", 3)
    model = AutoModelForQuestionAnswering.from_pretrained(name)
    query = read_examples(read_queries, path, Reading())[2]
    inputs = AutoTokenizer.from_pretrained(name)(query.question, query.passage, return_tensors="pt")
    output = model(inputs["input_ids"])
    first = inputs.token_to_chars(int(output.start_logits.argmax()))
    last = inputs.token_to_chars(int(output.end_logits.argmax()))
    assert predictions[2]["prediction"] == query.passage[first.start : last.end]
    assert results["exact_match"] == 1


def test_the_gpu_benchmarks_print_their_tables_without_seqeval(tmp_path, capsys, monkeypatch):
    for name in "seqeval", "torchmetrics":
        monkeypatch.setitem(sys.modules, name, None)
    corpus = write_jsonl(tmp_path / "corpus.jsonl", made_up_texts(60))
    common = [*map(str, files("sentences")), "--smoke", "--seeds", "1", "--corpus", str(corpus)]
    gpu_finetuning.main(["released", *common, "--model", str(pretrained("bert"))])
    assert capsys.readouterr().out.split()[-1] == "91.5"
    gpu_finetuning.main(
        ["objectives", *common, "--tokenizer", small_tokenizer("bert", "made-up", 60)]
    )
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [["electra", "1"], ["bert", "1"], ["none", "0"]]
