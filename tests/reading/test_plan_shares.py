"""A plan keeps to its shares, and never passes a cap."""

import random

import numpy as np
import pytest

from corpusforge import CorpusforgeError
from corpusforge.reading.mixed_rows import PART
from corpusforge.reading.plan import open_plan
from corpusforge.reading.sampler import PlanSampler
from tests.reading.plans import plan_of, size_of, stage
from tests.reading.support import loader


def counts_of(sampler, number):
    rows = np.concatenate([step.picks[:, PART] for step in sampler.blocks(number)])
    return np.bincount(rows, minlength=len(sampler.plan.parts))


def test_shares_hold_and_the_smallest_gets_its_rows():
    weights = {"a": 0.7, "b": 0.00004, "c": 0.29996}
    sampler = PlanSampler(open_plan(plan_of(stage("10M", **weights))), 64)
    lengths = np.array([part.data.tokens / part.size for part in sampler.plan.parts])
    tokens = counts_of(sampler, 0) * lengths
    assert tokens == pytest.approx(np.array([*weights.values()]) * 10**7, rel=0.001, abs=lengths[1])


@pytest.mark.parametrize("seed", range(30))
def test_no_row_is_read_more_often_than_its_cap_allows(seed):
    """The last stage takes all that is left, so every cap is met exactly."""
    rng = random.Random(seed)
    caps = {name: rng.choice([0.5, 1, 2]) for name in "abc"}
    total = sum(size_of(name) * cap for name, cap in caps.items())
    stages = [{"tokens": int(total * share), "temperature": rng.random()} for share in (0.6, 0.4)]
    sampler = PlanSampler(open_plan(plan_of(*stages, **caps)), rng.choice([1, 2, 7, 16]))
    counts = counts_of(sampler, 0) + counts_of(sampler, 1)
    limits = [part.size * cap for part, cap in zip(sampler.plan.parts, caps.values(), strict=True)]
    assert (counts <= limits).all() and counts.sum() >= sum(limits) - 2 * sampler.batch_size - 3


def test_what_a_capped_source_cannot_give_goes_to_the_others():
    def unimax(budget, sizes):
        """Algorithm 1 of Chung et al., 2023."""
        given = {}
        for name in sorted(sizes, key=sizes.get):
            given[name] = min(budget / (len(sizes) - len(given)), sizes[name])
            budget -= given[name]
        return [given[name] for name in sizes]

    sizes = {name: 2 * size_of(name) for name in "abc"}
    for budget in 1000, 4 * sizes["b"], sum(sizes.values()):
        plan = open_plan(plan_of({"tokens": budget, "temperature": 0}, a=2, b=2, c=2))
        assert plan.tokens[0] == pytest.approx(unimax(budget, sizes))


@pytest.mark.parametrize("mixture", [{"weights": {"a": 1, "b": 2}}, {"sources": ["b"]}])
def test_a_broken_cap_is_refused_with_the_budget_that_fits(mixture):
    def with_budget(tokens):
        return open_plan(plan_of(stage(1000, b=1), {"tokens": tokens, **mixture}, b=1.5))

    with pytest.raises(CorpusforgeError, match=r"stage 2.*at most \d+ tokens") as error:
        with_budget("1M")
    fitting = int(str(error.value).partition("at most ")[2].split()[0])
    assert with_budget(fitting).epochs[1] == pytest.approx(1.5, abs=0.001)
    with pytest.raises(CorpusforgeError, match="max_epochs"):
        with_budget(fitting + 1)


@pytest.mark.parametrize("seed", range(30))
def test_caps_hold_where_sources_take_turns_or_machines_share_a_batch(seed):
    """Packed rows of two lengths cannot share a batch."""
    rng = random.Random(seed)
    caps = {name: rng.choice([0.5, 1, 1.5]) for name in "abc"}
    total = sum(size_of(name) * cap for name, cap in caps.items())
    stages = [{"tokens": int(total * share), "temperature": rng.random()} for share in (0.6, 0.4)]
    plan = open_plan(plan_of(*stages, **caps))
    size, machines = rng.choice([4, 6, 8]), rng.choice([1, 2])
    sampler = PlanSampler(plan, size, machines=machines, batch_options={"batching": "packed"})
    counts = counts_of(sampler, 0) + counts_of(sampler, 1)
    limits = [part.size * cap for part, cap in zip(sampler.plan.parts, caps.values(), strict=True)]
    assert sampler.takes_turns and (counts <= limits).all()
    assert counts.sum() >= sum(limits) - 4 * size - 3 * machines


def test_a_stage_below_one_batch_is_rounded_up_only_within_its_cap():
    assert len(loader(plan_of(stage(100, b=1), b=1), 30)) == 1
    with pytest.raises(CorpusforgeError, match="stage 1 less than one batch of 31 rows"):
        loader(plan_of(stage(100, b=1), b=1), 31)
    with pytest.raises(CorpusforgeError, match="stage 2 less than one batch"):
        loader(plan_of(stage(100, b=1), stage(100, b=1), b=1), 16)
