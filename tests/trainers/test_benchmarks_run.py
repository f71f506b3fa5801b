import re

import pytest
import transformers

from benchmarks import evidence, gpu, learning
from tests.building import made_up_texts, write_jsonl
from tests.trainers.support import tiny_model, tokenizer_for

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def corpus(tmp_path):
    return str(write_jsonl(tmp_path / "corpus.jsonl", made_up_texts(60)))


def test_learning_prints_its_table(corpus, capsys):
    options = "--recipe ernie --steps 2 --max-length 32 --validation-batches 1"
    learning.main([corpus, "--tokenizer", tokenizer_for("bert"), *options.split()])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-2:]] == ["ernie"] * 2


def test_the_gpu_benchmark_is_rehearsed(tmp_path, capsys):
    corpus = write_jsonl(tmp_path / "one book.jsonl", [" ".join(made_up_texts(200))])
    gpu.main([str(corpus), "--smoke", "--in-process"])
    printed = capsys.readouterr().out
    verdicts = dict(re.findall(r"^(\S+) .*  (ok|FAILED.*)$", printed, re.MULTILINE))
    assert verdicts == dict.fromkeys(gpu.RECIPES, "ok")
    assert re.findall(r"^(\w+): [\d.]+× the stock model", printed, re.MULTILINE) == [*gpu.RACES]
    assert re.search(r"^1 .* 1\.0×$", printed, re.MULTILINE)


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
