import json
import resource

import pytest
import torch
from safetensors.torch import load_file, save_file

from corpusforge import CorpusforgeError
from corpusforge.trainers.learner import Learner
from corpusforge.trainers.logs import read_history
from tests.torchrun import torchrun
from tests.trainers.support import (
    batches_of,
    dataset,
    learner_for,
    mean_loss,
    train_briefly,
    two_stages,
)
from tests.trainers.two_processes import KEYS

pytestmark = pytest.mark.usefixtures("no_plots")
CHECKPOINT = "checkpoint/state.safetensors"


def weights(run):
    return {str(p.relative_to(run)): load_file(p) for p in sorted(run.rglob("*.safetensors"))}


def losses(run):
    timed = ("tokens_per_second", "data_wait_share")
    return [{k: v for k, v in entry.items() if k not in timed} for entry in read_history(run)]


def train_until(step, action, *arguments, **options):
    """Do `action` to the learner before that step, which by default stops the run."""

    def step_or_stop(learner, batch, take=Learner.step):
        if learner.steps_done == step:
            action(learner)
        return take(learner, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "step", step_or_stop)
        train_briefly(*arguments, **options)


def interrupt(learner):
    raise KeyboardInterrupt


def stopped_run(run, recipe="bert", step=3):
    with pytest.raises(KeyboardInterrupt):
        train_until(step, interrupt, dataset(recipe), run, KEYS)
    return run / CHECKPOINT


@pytest.mark.parametrize(
    "recipe", ["bert", "electra", "xlnet", "ernie2", "elmo", "ul2", "fim", "mntp", "diffusion"]
)
def test_stopped_and_resumed_equals_unbroken(recipe, tmp_path):
    train_briefly(dataset(recipe), tmp_path / "whole", KEYS)
    for step in 1, 3, 5:
        stopped_run(tmp_path / "broken", recipe, step)
    steps_taken = []
    train_until(0, steps_taken.append, dataset(recipe), tmp_path / "broken", KEYS)
    assert not steps_taken
    torch.testing.assert_close(
        weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0
    )
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")


def test_two_processes_equal_one_even_when_killed_and_resumed_on_one(tmp_path):
    (plan := tmp_path / "plan.json").write_text(json.dumps(two_stages("gpt2")))
    recipes = {"plan": plan} | {r: dataset(r) for r in ("bert", "ernie2", "electra", "xlnet")}
    jobs = [path for recipe, data in recipes.items() for path in (data, tmp_path / recipe)]
    result = torchrun("tests.trainers.two_processes", *jobs)
    assert "SIGKILL" in result.stderr, result.stderr
    assert result.stderr.count("on 2 × cpu") == len(recipes)
    assert (tmp_path / "xlnet" / CHECKPOINT).exists()
    train_briefly(dataset("xlnet"), tmp_path / "xlnet", KEYS, micro_batch=2)
    for recipe, data in recipes.items():
        one, two = tmp_path / f"{recipe}-one", tmp_path / recipe
        train_briefly(data, one, KEYS, micro_batch=2)
        torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=1e-5)
        assert losses(two) == [pytest.approx(entry, abs=1e-4) for entry in losses(one)]


@pytest.mark.parametrize(
    "recipe", ["albert", "roberta", "modernbert", "spanbert", "gpt2", "elmo", "llama", "diffusion"]
)
def test_a_model_that_promises_ddp_every_gradient_gives_them(recipe):
    objectives = learner_for(dataset(recipe)).objectives
    mean_loss(objectives, batches_of(dataset(recipe), 1)[0])[0].backward()
    assert objectives.uses_every_parameter
    assert all(parameter.grad is not None for parameter in objectives.parameters())


@pytest.mark.parametrize("recipe", ["bert", "spanbert", "xlnet", "elmo", "diffusion", "ul2"])
def test_micro_batches_of_unequal_targets_give_the_gradient_of_the_whole(recipe):
    gradients = []
    for micro_batch in 16, 3:
        learner = learner_for(dataset(recipe), micro_batch, clip=1e9)
        learner.optimizer.register_step_pre_hook(
            lambda *_, model=learner.objectives: gradients.append(
                [p.grad for p in model.parameters()]
            )
        )
        for batch in batches_of(dataset(recipe), 2, rows=16):
            learner.step(batch)
    torch.testing.assert_close(gradients[2:], gradients[:2], rtol=1e-4, atol=1e-6)


def test_a_loss_that_is_not_finite_keeps_the_checkpoint_and_a_lower_rate_goes_on(tmp_path):
    def poison(learner):
        learner.objectives.model.bert.pooler.dense.weight.data.fill_(torch.nan)

    with pytest.raises(CorpusforgeError, match=r"not finite by step 4.*last good checkpoint"):
        train_until(3, poison, dataset("bert"), tmp_path)
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / CHECKPOINT).values())
    history = train_briefly(dataset("bert"), tmp_path, {"learning_rate": 1e-5})
    rates = [entry["learning_rate"] for entry in history if entry["split"] == "train"]
    assert min(rates[:2]) > 1e-3 > 1e-5 > max(rates[2:])


def test_a_write_that_fails_keeps_the_checkpoint(tmp_path):
    checkpoint = stopped_run(tmp_path)
    before, limits = checkpoint.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(learner):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))

    try:
        with pytest.raises(CorpusforgeError, match=r"cannot write to.*last good checkpoint"):
            train_until(3, fill_disk, dataset("bert"), tmp_path, KEYS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(checkpoint.parent.iterdir()) == [checkpoint]
    assert checkpoint.read_bytes() == before
    assert train_briefly(dataset("bert"), tmp_path, KEYS)[-1]["step"] == 6


def test_a_damaged_or_newer_checkpoint_is_named(tmp_path):
    checkpoint = stopped_run(tmp_path)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(CorpusforgeError, match=r"state\.safetensors is damaged"):
        train_briefly(dataset("bert"), tmp_path, KEYS)
    save_file({}, checkpoint, {"corpusforge": json.dumps({"format_version": 99})})
    with pytest.raises(CorpusforgeError, match="format version 99"):
        train_briefly(dataset("bert"), tmp_path, KEYS)


def test_a_folder_with_anything_else_is_refused_and_left_alone(tmp_path):
    before = stopped_run(tmp_path / "run").read_bytes()
    with pytest.raises(CorpusforgeError, match="holds a run with steps 6, not 7"):
        train_briefly(dataset("bert"), tmp_path / "run", KEYS | {"steps": 7})
    with pytest.raises(CorpusforgeError, match="holds a run with data"):
        train_briefly(dataset("bert", seed=1), tmp_path / "run", KEYS)
    assert (tmp_path / "run" / CHECKPOINT).read_bytes() == before
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(CorpusforgeError, match="is not a run"):
        train_briefly(dataset("bert"), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "run.json"]


def test_a_finished_run_is_not_trained_again(tmp_path):
    history = train_briefly(dataset("bert"), tmp_path)
    assert train_briefly(dataset("bert"), tmp_path) == history
    with pytest.raises(CorpusforgeError, match="continue it with --from"):
        train_briefly(dataset("bert"), tmp_path, {"learning_rate": 1e-5})


def test_a_run_in_progress_is_locked(tmp_path):
    def start_another(learner):
        train_briefly(dataset("bert"), tmp_path)

    with pytest.raises(CorpusforgeError, match="another run is writing"):
        train_until(1, start_another, dataset("bert"), tmp_path)
