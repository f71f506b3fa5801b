import json
import shlex
import sys

import pytest

from corpusforge.cli import main
from tests.building import write_jsonl
from tests.tasks.support import files, pretrained, tuned
from tests.trainers.support import dataset


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in this process. BERT, GPT2, TAGGER, TRAIN ... stand for small models and files."""
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "odd.jsonl", [{"text": "tide rope", "label": n} for n in (7, 8)])
    write_jsonl(tmp_path / "long.jsonl", ["tide " * 50])
    write_jsonl(tmp_path / "lost.jsonl", [{"context": "a", "question": "b", "answer": "c"}])
    (tmp_path / "typo.conll").write_text("a\tB-x\n\nb\t0\n")
    known = {
        "BERT": lambda: pretrained("bert"),
        "GPT2": lambda: pretrained("gpt2"),
        "TAGGER": lambda: tuned("bert", "tag")[0],
        "ROWS": lambda: dataset("bert"),
        "TRAIN": lambda: files("sentences")[0],
        "DEV": lambda: files("sentences")[1],
        "PAIRS": lambda: files("pairs")[1],
        "SCORES": lambda: files("scores")[1],
        "TAGS": lambda: files("tag")[1],
    }

    def run(line):
        words = [str(known[word]()) if word in known else word for word in shlex.split(line)]
        monkeypatch.setattr(sys, "argv", ["corpusforge", *words])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_results_are_a_table_or_one_object_and_predictions_are_saved(command, tmp_path):
    code, table, _ = command(
        "finetune classify --model BERT --train TRAIN --dev DEV -o run --epochs 0.5 --limit 90 "
        "--label good=fine"
    )
    assert code == 0
    rows = dict(line.rsplit(maxsplit=1) for line in table.splitlines())
    code, out, _ = command("evaluate classify --model run --data DEV --json -o saved.jsonl")
    assert rows["accuracy"] == f"{json.loads(out)['accuracy']:.2%}"
    assert rows["train beyond limit"] == "6" and "cut tokens" not in rows
    saved = (tmp_path / "saved.jsonl").read_text()
    assert saved == (tmp_path / "run" / "predictions.jsonl").read_text()
    assert {json.loads(line)["label"] for line in saved.splitlines()} == {"fine", "bad"}


def test_a_few_shot_run(command):
    _, out, _ = command(
        r"evaluate classify --model GPT2 --data DEV --train TRAIN --shots 2 --max-length 128 "
        r"--template '{text}\nis' --json"
    )
    assert json.loads(out)["shots"] == 2 and json.loads(out)["examples"] == 24


def test_a_masked_model_is_scored_on_a_folder(command, tmp_path):
    _, table, _ = command("evaluate mlm --model BERT --data ROWS")
    rows = dict(line.rsplit(maxsplit=1) for line in table.splitlines())
    results = json.loads(command("evaluate mlm --model BERT --data ROWS --json -o saved.jsonl")[1])
    assert (rows["loss"], rows["masks"]) == (f"{results['loss']:.4f}", results["masks"])
    assert rows["word accuracy"] == f"{results['word_accuracy']:.2%}"
    saved = map(json.loads, (tmp_path / "saved.jsonl").read_text().splitlines())
    assert sum(len(row["ids"]) for row in saved if row["unit"] is None) == results["targets"]


TUNE = "finetune classify --model BERT --train TRAIN -o run --dev"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TUNE} odd.jsonl", 'odd.jsonl, line 1: the label "7" is not among'),
        (f"{TUNE} PAIRS", "holds pairs, and the training data single texts"),
        (f"{TUNE} none.csv", "no such file"),
        (f"{TUNE} DEV --scores", "is no number: write it"),
        (f"{TUNE} DEV --max-length 999", "has 512 positions"),
        (f"{TUNE} DEV --max-length 2", "no room"),
        (f"{TUNE} DEV --epochs 0", "above 0"),
        (f"{TUNE} DEV --join both", "no ELMo"),
        (f"{TUNE} DEV --lm-weight 1", "no causal model"),
        (f"{TUNE} DEV --label god=fine", "matches no label"),
        (f"{TUNE} DEV --label good=BAD", 'both the labels "bad" and "BAD"'),
        (f"{TUNE} DEV --label good=bad", "two classes or more"),
        ("finetune squad --model BERT --train lost.jsonl --dev lost.jsonl -o run", "not in the"),
        ("finetune tag --model BERT --train typo.conll --dev typo.conll -o run", "line 3"),
        ("evaluate classify --model BERT --data DEV", "no head for classify"),
        ("evaluate classify --model TAGGER --data DEV", "fine-tuned for tag"),
        ("evaluate classify --model ./none --data DEV", "no finished run"),
        ("evaluate tag --model TAGGER --data TAGS --shots 1", "takes no prompt"),
        ("evaluate mlm --model BERT --data DEV", "manifest.json"),
        ("evaluate mlm --model BERT --data ROWS --shots 1", "the folder decides"),
        ("evaluate tag --model GPT2 --data TAGS", "no head for tag"),
        ("evaluate lambada --model BERT --data DEV", "needs a causal language model"),
        ("evaluate lambada --model GPT2 --data long.jsonl", "line 1: the prompt has 49 tokens"),
        ("evaluate classify --model GPT2 --data DEV --shots 9", "use fewer --shots"),
        ("evaluate classify --model GPT2 --data DEV --shots 99", "lower --shots"),
        ("evaluate classify --model GPT2 --data odd.jsonl", "give each a word"),
        ("evaluate classify --model GPT2 --data SCORES", "holds scores"),
        ("evaluate classify --model GPT2 --data DEV --template {label}", "must hold {text}"),
        ("evaluate classify --model GPT2 --data DEV -o odd.jsonl", "--overwrite"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_run(line, message, command, tmp_path):
    code, out, errors = command(line)
    assert (code, out) == (1, "")
    assert errors.startswith("error: ") and errors.count("\n") == 1 and message in errors
    assert not (tmp_path / "run").exists()
