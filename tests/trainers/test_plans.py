"""Runs on a plan, held to the rows that a `Loader` gives and to runs that were never stopped."""

import json
import math
import shutil

import pytest
import torch
import transformers
import yaml
from typer.testing import CliRunner

from corpusforge import CorpusforgeError, Loader, build
from corpusforge.cli import app
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Learner
from corpusforge.trainers.pretraining import train
from tests.building import made_up_texts, write_jsonl
from tests.trainers.support import dataset, narrow, tokenizer_for, train_briefly, two_stages
from tests.trainers.test_runs_resume_exactly import (
    CHECKPOINT,
    interrupt,
    losses,
    train_until,
    weights,
)

pytestmark = pytest.mark.usefixtures("no_plots")
BY_PLAN = {"steps": None}


@pytest.fixture
def learnt(monkeypatch):
    """The batches that runs learn from."""
    batches, step = [], Learner.step
    monkeypatch.setattr(
        Learner, "step", lambda own, batch: batches.append(batch) or step(own, batch)
    )
    return batches


def rows_of(batches):
    return [
        tuple(row.tolist())
        for batch in batches
        for row in batch["input_ids"][0].split(batch["lengths"].tolist())
    ]


def stop_at(step, *arguments, **options):
    with pytest.raises(KeyboardInterrupt):
        train_until(step, interrupt, *arguments, **options)


def assert_same_runs(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    assert losses(one) == losses(other)


@pytest.mark.parametrize(
    "recipe",
    [
        "bert",
        "electra",
        "ernie",
        "ernie2",
        "xlnet",
        "t5",
        "bart",
        "llama",
        "mntp",
        "diffusion",
        "elmo",
    ],
)
def test_every_objective_reads_the_loader_s_rows_and_resumes_in_a_stage(recipe, tmp_path, learnt):
    plan = two_stages(recipe)
    train_briefly(plan, tmp_path / "whole", BY_PLAN)
    expected = list(Loader(plan, 8, tensors="numpy"))
    sizes = [len(batch["is_filler"]) for batch in learnt]
    assert sizes == [len(batch.indices) for batch in expected] and set(sizes) == {8, 4}
    for ours, theirs in zip(learnt, expected, strict=True):
        ids = theirs["character_ids" if recipe == "elmo" else "input_ids"]
        own = ours["character_ids" if recipe == "elmo" else "input_ids"].numpy()
        assert own[own != 0].tolist() == ids[ids != 0].tolist()

    stop_at(len(sizes) - 1, plan, tmp_path / "broken", BY_PLAN)
    train_briefly(plan, tmp_path / "broken", BY_PLAN)
    assert_same_runs(tmp_path / "broken", tmp_path / "whole")


def test_a_stage_changes_length_rate_and_micro_batch(tmp_path, learnt, monkeypatch):
    monkeypatch.setattr("corpusforge.trainers.settings._CPU_TOKENS", 128)
    asked, prepare = [], Learner._prepare
    monkeypatch.setattr(Learner, "_prepare", lambda *a: asked.append(a[2]) or prepare(*a))
    plan = two_stages("roberta", rate=0.5)
    plan["sources"] = {
        "short": str(dataset("roberta", validation=0)),
        "long": str(dataset("roberta", max_length=48, validation=0)),
    }
    train_briefly(plan, tmp_path, BY_PLAN)
    for batch, micro_batch in zip(learnt, asked, strict=True):
        is_long, rate = len(batch["lengths"]) == 4, (batch["labels"] >= 0).float().mean()
        assert (batch["lengths"].max() > 32, micro_batch) == (is_long, 2 if is_long else 4)
        assert rate == pytest.approx(0.48 if is_long else 0.14, abs=0.05)


def test_a_resume_with_an_added_source_and_stage_is_the_run_of_the_edited_plan(tmp_path):
    edited, keys = two_stages("gpt2"), BY_PLAN | {"decay": "wsd", "cooldown": 0.3, "warmup": 0}
    plan = {"sources": {"short": edited["sources"]["short"]}, "stages": edited["stages"][:1]}
    stop_at(2, plan, tmp_path / "edited", keys)
    edited["sources"] = dict(reversed(edited["sources"].items()))
    train_briefly(edited, tmp_path / "edited", keys)
    train_briefly(edited, tmp_path / "whole", keys)
    torch.testing.assert_close(
        *(weights(tmp_path / run) for run in ("edited", "whole")), rtol=0, atol=0
    )
    with pytest.raises(CorpusforgeError, match=r"holds a run with another plan.*--from"):
        train_briefly(plan, tmp_path / "edited", keys)


def test_a_finished_run_goes_back_to_the_end_of_a_stage_and_on_with_another(tmp_path, learnt):
    keys = BY_PLAN | {"decay": "wsd", "cooldown": 0.3, "warmup": 0}
    other = two_stages("gpt2", weights={"short": 1, "long": 1}, tokens=900, batch_size=2)
    train_briefly(other, tmp_path / "whole", keys)
    rows = rows_of(learnt[3:])
    train_briefly(two_stages("gpt2"), tmp_path / "first", keys)
    [kept] = (tmp_path / "first").glob("after-stage-*")
    shutil.copytree(kept, tmp_path / "branch")
    learnt.clear()
    train_briefly(other, tmp_path / "branch", keys)
    assert rows_of(learnt) == rows
    assert_same_runs(tmp_path / "branch", tmp_path / "whole")


def test_a_resume_leaves_a_kept_stage_alone_once_it_has_been_trained_on(tmp_path):
    stop_at(3, two_stages("gpt2"), tmp_path, BY_PLAN)
    stop_at(5, two_stages("gpt2"), kept := tmp_path / "after-stage-1", BY_PLAN)
    before = (kept / CHECKPOINT).read_bytes()
    train_briefly(two_stages("gpt2"), tmp_path, BY_PLAN)
    assert (kept / CHECKPOINT).read_bytes() == before


def test_a_longer_plan_keeps_its_warmup_over_two_resumes(tmp_path):
    keys = BY_PLAN | {"decay": "wsd", "warmup": 0.5, "learning_rate": 0.003}
    stop_at(2, two_stages("gpt2"), tmp_path, keys)
    stop_at(4, two_stages("gpt2", tokens=2000), tmp_path, keys)
    history = train_briefly(two_stages("gpt2", tokens=2000), tmp_path, keys)
    rates = [entry["learning_rate"] for entry in history if entry["split"] == "train"]
    assert rates == pytest.approx([0.001, 0.002] + [0.003] * 11)


def test_an_edit_of_the_past_or_of_the_model_is_refused_and_loses_nothing(tmp_path):
    plan, shape = two_stages("gpt2"), {"settings": {"config.n_layer": 1}}
    stop_at(4, plan, tmp_path, BY_PLAN, **shape)
    with pytest.raises(CorpusforgeError, match="the past cannot change"):
        train_briefly(two_stages("gpt2", weights={"short": 1}), tmp_path, BY_PLAN, **shape)
    longer = plan["sources"] | {"longer": str(dataset("gpt2", max_length=1100, validation=0))}
    with pytest.raises(CorpusforgeError, match=r"no .*wpe.* of shape \[1100, 32\], as longer rows"):
        train_briefly(plan | {"sources": longer}, tmp_path, BY_PLAN, **shape)
    assert train_briefly(plan, tmp_path, BY_PLAN, **shape)[-1]["step"] == 6


def test_skipped_steps_leave_the_others_their_rows_however_often_the_run_resumes(tmp_path, learnt):
    plan, skip = two_stages("gpt2"), {"skip_steps": [range(2, 4)]}
    stop_at(2, plan, tmp_path, BY_PLAN)
    with pytest.raises(CorpusforgeError, match="step 2 has learnt from steps within 1:3"):
        train_briefly(plan, tmp_path, BY_PLAN, skip_steps=[range(1, 3)])
    del learnt[2:]
    stop_at(4, plan, tmp_path, BY_PLAN, **skip)
    history = train_briefly(plan, tmp_path, BY_PLAN, **skip)

    whole = list(Data([plan]).training(8, None, seed=0))
    assert rows_of(learnt) == rows_of(whole[:2] + whole[4:])
    assert [entry["step"] for entry in history if entry["split"] == "skipped"] == [3, 4]
    assert [entry["step"] for entry in history if entry["split"] == "train"] == [1, 2, 5, 6]


@pytest.mark.parametrize("keeps_state", [True, False])
def test_runs_that_continue_each_other_read_on(keeps_state, tmp_path, learnt):
    """Whatever their seed and batch size. Released runs saved no state of their loader."""
    folder = dataset("gpt2")
    train_briefly(folder, tmp_path / "1", {"steps": 2}, seed=5)
    if not keeps_state:
        (tmp_path / "1/loader.json").unlink()
    plan = {"sources": {"web": str(folder)}, "stages": [{"tokens": 512, "batch_size": 4}]}
    stop_at(3, plan, tmp_path / "2", BY_PLAN, start=tmp_path / "1")
    learnt.pop()  # which no checkpoint holds
    train_briefly(plan, tmp_path / "2", BY_PLAN, start=tmp_path / "1")
    train_briefly(folder, tmp_path / "3", {"steps": 2}, start=tmp_path / "2")
    assert rows_of(learnt) == rows_of(Data([folder]).training(8, 6, seed=5))


def test_epochs_read_each_row_that_often(tmp_path, learnt):
    folder, keys = dataset("gpt2", documents=4, validation=0), {"steps": None, "batch_size": 1}
    train_briefly(folder, tmp_path, keys, epochs=2, checkpoint_every=999)
    once = rows_of(Data([folder]).training(1, len(Loader(folder, 1)), seed=0))
    assert sorted(rows_of(learnt)) == sorted(2 * once)


def test_each_source_s_bits_per_byte_are_the_stock_model_s_on_its_text(tmp_path):
    sources = {}
    for name, ending in ("prose", ""), ("chinese", " 潮水涨了。"):
        texts = [text + ending for text in made_up_texts(30, 1, seed=len(name))]
        sources[name] = str(tmp_path / name)
        options = {"tokenizer": tokenizer_for("fim"), "max_length": 128, "validation": 0.3}
        build("llama", write_jsonl(tmp_path / "in.jsonl", texts), sources[name], **options)
    (plan := tmp_path / "run.yaml").write_text(
        yaml.safe_dump({"sources": sources, "stages": [{"tokens": "2k"}]})
    )
    result = CliRunner().invoke(app, f"train {plan} --size tiny -o {tmp_path}/run".split())
    assert result.exit_code == 0, result.exception

    last = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "run")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "run")
    for name, folder in sources.items():
        nats = size = 0
        for batch in Loader(folder, 1, split="validation", batching="flat"):
            starts = (batch["position_ids"][0] == 0).nonzero()[1:, 0]
            for ids in batch["input_ids"].tensor_split(starts, 1):
                nats += model(ids, labels=ids).loss.item() * (ids.numel() - 1)
                size += len(tokenizer.decode(ids[0, 1:], skip_special_tokens=True).encode())
        bits = last[f"{name}: next_token/bits_per_byte"]
        assert bits == pytest.approx(nats / math.log(2) / size, rel=1e-4)
        assert f"{bits:.3f}" in next(line for line in result.stdout.splitlines() if name in line)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "a plan has its own sources"),
        ({"epochs": 1}, "a plan gives tokens"),
        ({"settings": {"train.steps": 99}}, "the plan has 6 steps"),
    ],
)
def test_what_a_plan_decides_is_refused(options, message, tmp_path):
    plan = two_stages("gpt2")
    options["settings"] = narrow(Data([plan]), batch_size=8) | options.get("settings", {})
    with pytest.raises(CorpusforgeError, match=message):
        train(plan, tmp_path / "run", size="tiny", **options)
    assert not (tmp_path / "run").exists()


def test_xlnet_goes_on_after_the_runs_of_rows_that_it_had_begun(tmp_path, learnt):
    train_briefly(dataset("xlnet"), tmp_path / "1", {"steps": 2})
    train_briefly(dataset("xlnet"), tmp_path / "2", {"steps": 2}, start=tmp_path / "1")
    whole = list(Data([dataset("xlnet")]).training(8, 10, seed=0))
    for ours, expected in zip(learnt, whole[:2] + whole[8:], strict=True):
        assert torch.equal(ours["input_ids"], expected["input_ids"])
