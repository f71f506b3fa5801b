"""The quick form of benchmarks/learning.py."""

import math
import random
from collections import Counter

import pytest

from corpusforge import build
from corpusforge.trainers.data import Data, continual_share
from corpusforge.trainers.learner import Execution, Learner
from corpusforge.trainers.pretraining import Design
from tests.building import ROW_RECIPES, built, write_jsonl
from tests.trainers.support import (
    batches_of,
    dataset,
    learner_for,
    one_batch_of_each_task,
    tokenizer_for,
)

# A model of this size learns nothing about whole rows in so few steps.
TOKEN_OBJECTIVES = {
    "masked",
    "span_boundaries",
    "replaced",
    "permuted",
    "next_token",
    "masked_next_token",
    "diffusion",
    "denoising",
    "forward",
    "backward",
    "capitalised",
    "recurs",
}


@pytest.mark.parametrize("recipe", ROW_RECIPES)
def test_validation_loss_falls_on_real_text(recipe):
    corpus, documents = ("zh", 30) if recipe.endswith("zh") else ("en-wiki", 12)
    folder = dataset(recipe, corpus, documents, validation=0.3)
    steps = 140 if recipe == "ernie2" else 25
    learner = learner_for(folder, steps=steps, learning_rate=1e-2)
    [validation] = Data([str(folder)]).validation(16, batches=3).values()
    before = learner.measure(validation)
    for batch in batches_of(folder, steps):
        learner.step(batch)
    after = learner.measure(validation)
    for name in TOKEN_OBJECTIVES & learner.objectives.weights.keys():
        assert after[f"{name}/loss"] < 0.95 * before[f"{name}/loss"], name
    assert TOKEN_OBJECTIVES & learner.objectives.weights.keys()


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        *((name, {}) for name in ("bert", "albert", "electra", "spanbert", "xlnet", "gpt", "elmo")),
        *((name, {}) for name in ("ernie-dialogue", "ernie2", "gpt2")),
        ("roberta", {"rows.kind": "next_sentence"}),
        ("modernbert", {"rows.kind": "reordering"}),
    ],
)
def test_every_head_can_overfit_one_batch(recipe, settings):
    folder = dataset(recipe, settings=settings)
    for batch in one_batch_of_each_task(folder, rows=3):
        # With the weight of 50, the discriminator would leave the generator little of the clip.
        keys = {"learning_rate": 1e-2, "warmup": 0.02, "discriminator_weight": 1}
        learner = learner_for(folder, steps=400, **keys)
        for _ in range(40):
            for _ in range(10):
                learner.step(batch)
            metrics = learner.report()
            worst = max(value for name, value in metrics.items() if name.endswith("/loss"))
            if worst < (0.4 if recipe == "elmo" else 0.1):  # no sentence's first word can be known
                break
        else:
            pytest.fail(f"not learned: {metrics}")


@pytest.mark.parametrize(("recipe", "coins"), [("bert", 1), ("electra", 50), ("gpt2", 0)])
def test_the_first_loss_is_that_of_guessing(recipe, coins):
    learner = learner_for(dataset(recipe))
    expected = math.log(learner.objectives.model.config.vocab_size) + coins * math.log(2)
    assert learner.measure(batches_of(dataset(recipe), 2))["loss"] == pytest.approx(expected, 0.02)


def test_a_released_bert_tells_our_next_sentences_from_our_random_ones():
    """So the pairs, labels and pair head are right, though a brief run stays at chance."""
    data = Data([str(built("bert", "en-wiki", 30))])
    design = Design(data, None, {}, start="google/bert_uncased_L-2_H-128_A-2")
    learner = Learner(design.build(), design.blueprint.train, Execution(16))
    assert learner.measure(data.training(16, 4, seed=0))["next_sentence/accuracy"] > 0.8


@pytest.mark.parametrize(
    ("recipe", "objective"), [("bert", "next_sentence"), ("albert", "sentence_order")]
)
def test_a_new_pair_head_learns_what_held_out_words_give_away(recipe, objective, tmp_path):
    """For BERT, each of eight topics has its own letters. For ALBERT, each place in a document."""
    rng = random.Random(0)

    def sentence(topic, place):
        own = "abcdefghijklmnop"[2 * (topic if recipe == "bert" else place) :][:2]
        return " ".join(rng.choices(own, k=4)).capitalize() + "!"

    texts = [" ".join(sentence(number % 8, place) for place in range(4)) for number in range(1200)]
    source, folder = write_jsonl(tmp_path / "in.jsonl", texts), tmp_path / "out"
    build(recipe, source, folder, tokenizer=tokenizer_for(recipe), max_length=16, validation=0.1)
    learner = learner_for(folder, steps=300, learning_rate=3e-3)
    for batch in batches_of(folder, 300, rows=32):
        learner.step(batch)
    [held_out] = Data([str(folder)]).validation(64, batches=4).values()
    assert learner.measure(held_out)[f"{objective}/accuracy"] > 0.8  # BERT's could be 15 of 16


def test_masking_follows_the_recipe_s_phases():
    phases = [{"share": 0.75, "rate": 0.4}, {"share": 0.25, "rate": 0.1}]
    folder = dataset("roberta", max_length=200, settings={"select.phases": phases})
    rates = [float((batch["labels"] != -100).float().mean()) for batch in batches_of(folder, 8)]
    assert rates == pytest.approx(6 * [0.4] + 2 * [0.1], abs=0.03)


@pytest.mark.parametrize("temperature", [None, 0.5, 0])
def test_temperature_shares_by_a_power_of_the_tokens(temperature):
    small = dataset("gpt2", documents=7, tokenizer=tokenizer_for("gpt2"), validation=0)
    data = Data([str(dataset("gpt2", validation=0)), str(small)], temperature=temperature)
    batches = data.training(50, 8, seed=0)
    list(batches)
    (many, few), (large, little) = batches.state_dict()["cursors"], data.datasets
    power = 1 if temperature is None else temperature
    assert many / few == pytest.approx((large.tokens / little.tokens) ** power, rel=0.1)


def test_the_continual_schedule_is_the_papers_example():
    def steps(task, stage):
        return sum(continual_share(task, 4, step / 200) for step in stage)

    stages = [range(20), range(20, 60), range(60, 120), range(120, 200)]
    table = [[round(steps(task, stage), 6) for stage in stages] for task in range(4)]
    assert table == [[20, 10, 10, 10], [0, 30, 10, 10], [0, 0, 40, 10], [0, 0, 0, 50]]


def test_ernie2_brings_in_its_tasks_in_order_and_gives_each_the_same_steps():
    tasks = [int(batch["task_type_ids"][0, 0]) for batch in batches_of(dataset("ernie2"), 560, 2)]
    assert list(dict.fromkeys(tasks)) == list(range(7))
    assert set(tasks[-140:]) == set(range(7))
    assert all(abs(count - 80) <= 6 for count in Counter(tasks).values())
