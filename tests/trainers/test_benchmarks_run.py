import json
import re

import pytest
import transformers

from benchmarks import evidence, learning
from benchmarks.gpu import __main__ as gpu
from tests.building import made_up_texts, write_jsonl
from tests.trainers.flash import stand_in_kernel
from tests.trainers.support import tiny_model, tokenizer_for

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def corpus(tmp_path):
    return str(write_jsonl(tmp_path / "corpus.jsonl", made_up_texts(60)))


def test_learning_prints_its_table(corpus, capsys):
    options = "--recipe ernie --steps 2 --max-length 32 --validation-batches 1"
    learning.main([corpus, "--tokenizer", tokenizer_for("bert"), *options.split()])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-2:]] == ["ernie"] * 2


def visit(tmp_path, *options):
    """The exit status, and the saved results by part and job."""
    corpus = write_jsonl(tmp_path / "one book.jsonl", [" ".join(made_up_texts(200))])
    saved = tmp_path / "results.jsonl"
    status = gpu.main([str(corpus), "--smoke", "--in-process", "--results", str(saved), *options])
    results = map(json.loads, saved.read_text().splitlines())
    return status, {(result["part"], result["job"]): result for result in results}


def test_the_gpu_benchmark_is_rehearsed(tmp_path):
    status, results = visit(tmp_path)
    assert status == 0
    assert all(results["recipes", recipe]["ok"] for recipe in gpu.RECIPES)
    assert all(results[race, "both"]["times the stock model"] > 0 for race in gpu.RACES)
    assert results["builds", "all cores"]["times one core"] > 0


def test_the_gpu_benchmark_finds_a_kernel_that_ignores_dropout(tmp_path):
    with stand_in_kernel(spoil_dropout=lambda kept, is_backward: kept * 0 + 1):
        status, results = visit(tmp_path, "--only", "kernel")
    verdicts = [(job[-3:], own["ok"]) for (part, job), own in results.items() if part == "kernel"]
    assert status == 1
    assert sorted(verdicts) == [("0.0", True)] * 8 + [("0.1", False)] * 8


def test_a_failure_keeps_its_traceback_and_the_next_part_runs(tmp_path, capsys):
    status, results = visit(tmp_path, "--only", "kernel", "--only", "recipes", "--recipe", "gpt2")
    tracebacks = [own["traceback"] for (part, _), own in results.items() if part == "kernel"]
    assert status == 1  # a CPU has no such kernel
    assert "in _flash" in tracebacks[0] and tracebacks[0] in capsys.readouterr().out
    assert results["recipes", "gpt2"]["ok"]


def test_the_evidence_covers_every_finding(corpus, tmp_path, capsys):
    tiny_model("bert", transformers.AutoModelForPreTraining).save_pretrained(tmp_path)
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "mask")}
    tokenizer = transformers.BertTokenizer(tokenizer_file=tokenizer_for("bert"), **roles)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "terms").write_text("Lake Tarn")
    options = f"--model {tmp_path} --entities terms:{tmp_path}/terms --plot {tmp_path}/plot.png"
    sizes = "--steps 2 --seeds 1 --rows 4 --max-length 32 --test-batches 1"
    evidence.main([corpus, *options.split(), *sizes.split()])
    assert len(re.findall(r": (.* beat .*|no difference)$", capsys.readouterr().out, re.M)) == 6
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_difference_within_the_spread_is_no_difference():
    assert evidence.verdict("loss", {"a": [1, 2.1], "b": [2, 9]}) == "no difference"
    assert evidence.verdict("loss", {"a": [1, 1.9], "b": [2, 9]}) == "a beat b"
    assert evidence.verdict("accuracy", {"a": [1, 1.9], "b": [2, 9]}) == "b beat a"
