"""A plan has one past, whatever is edited, skipped or begun after it."""

import json
from collections import Counter
from itertools import islice

import pytest

from corpusforge import CorpusforgeError
from corpusforge.reading.plan import open_plan
from corpusforge.reading.sampler import PlanSampler
from tests.building import ROOT
from tests.reading.plans import folders, picks_of, plan_of, resumed, stage, state_at, three_stages
from tests.reading.support import loader, many_shards


def traced(batches, step):
    return [(name, row) for name, row, _ in batches.trace(step)]


@pytest.mark.parametrize("options", [{}, {"batching": "bucketed"}, {"batching": "packed"}])
def test_a_plan_resumes_at_every_step(options):
    unbroken = picks_of(loader(three_stages(), 4, **options))
    for step in range(len(unbroken) + 1):
        batches = resumed(state_at(step, three_stages(), **options), three_stages(), **options)
        assert picks_of(batches) == unbroken[step:]
        assert traced(batches, step // 2) == [pick[:2] for pick in unbroken[step // 2]]


def test_a_plan_that_steps_cut_short_resumes_in_its_first_stage():
    unbroken = picks_of(loader(three_stages(), 4))
    state = state_at(2, three_stages(), steps=4)
    assert picks_of(resumed(state, three_stages(), steps=len(unbroken) - 1)) == unbroken[2:-1]


def test_runs_of_rows_are_whole_in_every_stage():
    sources = {
        name: many_shards("xlnet", n, **{"rows.run_length": 4})
        for name, n in (("a", 200), ("b", 50))
    }
    plan = {"sources": sources, "stages": [stage(5000, a=1, b=1), stage(5000, 3, b=1)]}
    unbroken = picks_of(batches := loader(plan, 2))
    assert [len(steps) % 4 for steps, _ in batches.stages] == [0, 0]
    for step in 3, batches.stages[1].steps.start, len(batches) - 1:
        assert picks_of(resumed(state_at(step, plan, 2), plan, 2)) == unbroken[step:]


FIRST = stage(6000, a=1, b=1)
EDITS = {
    "a later stage": lambda: plan_of(FIRST, stage(4000, 6, 0.3, b=1, a=9), names="ab"),
    "a longer stage": lambda: plan_of(stage(30000, a=2, b=2), names="ab"),
    "a source, in front": lambda: plan_of(FIRST, stage(4000, a=1, b=1, c=1), names="cba"),
    "a cap": lambda: plan_of(FIRST, {"tokens": 9000, "temperature": 0}, names="ab", b=1.5),
}


@pytest.mark.parametrize("batching", ["padded", "bucketed"])
@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_no_row_is_lost_or_repeated_and_trace_is_true(edit, batching):
    plan = plan_of(FIRST, stage(2000, a=1), names="ab")
    first = loader(plan, 4, batching=batching)
    for step in 5, len(first.stages[0].steps):
        read = picks_of(loader(plan, 4, batching=batching))[:step]
        second = resumed(state_at(step, plan, batching=batching), EDITS[edit](), batching=batching)
        read += picks_of(second)
        third = resumed(
            json.loads(json.dumps(second.state_dict())), EDITS[edit](), batching=batching
        )
        for number, picks in enumerate(read):
            assert sorted(traced(third, number)) == sorted(pick[:2] for pick in picks)
        own = [pick[1:] for picks in read for pick in picks if pick[0] == "a"]
        alone = picks_of(loader(folders()["a"], 1, steps=len(own)))
        assert len(read) == len(third) and sorted(own) == sorted(step[0][1:] for step in alone)


@pytest.mark.parametrize(
    ("first", "names", "message"),
    [
        (stage(6000, a=2, b=1), "ab", "other weights: the past cannot change"),
        (stage(6000, a=1, b=1, c=1), "abc", "other weights"),
        (stage(6000, rate=0.3, a=1, b=1), "ab", "rate=None, not 0.3"),
        (stage(6000, 8, a=1, b=1), "ab", "batch_size=4, not 8"),
        (stage(600, a=1, b=1), "ab", "the plan ends at step 2,"),
        (stage(6000, a=1), "a", "other data"),
    ],
)
def test_another_past_is_refused_and_leaves_the_loader_as_it_was(first, names, message):
    batches = loader(plan_of(first, names=names), 4)
    before = batches.state_dict()
    with pytest.raises(CorpusforgeError, match=message):
        batches.load_state_dict(state_at(5, plan_of(FIRST, names="ab")))
    assert batches.state_dict() == before


def test_the_refusal_says_when_a_later_stage_has_moved_into_the_past():
    shortened = plan_of(stage(600, a=1, b=1), stage(6000, c=1))
    with pytest.raises(CorpusforgeError, match="the plan now has stage 2 there"):
        resumed(state_at(5, plan_of(FIRST)), shortened)


def test_the_refusal_says_where_to_end_the_stage_so_that_new_weights_begin_at_once():
    state = state_at(5, plan_of(FIRST))
    with pytest.raises(CorpusforgeError, match=r"at least \d+ tokens") as error:
        resumed(state, plan_of(stage(6000, c=1)))
    tokens = int(str(error.value).partition("at least ")[2].split()[0])
    batches = resumed(state, plan_of(stage(tokens, a=1, b=1), stage(6000, c=1)))
    assert batches.stages[1].steps.start == 5 and set(next(iter(batches)).sources) == {2}


def test_an_added_source_does_not_enter_a_temperature_that_has_begun(caplog):
    stages = [{"tokens": 6000, "temperature": 0.3}] * 2
    unbroken = picks_of(first := loader(plan_of(*stages, names="ab"), 4))
    read = picks_of(resumed(state_at(5, plan_of(*stages, names="ab")), plan_of(*stages)))
    end = len(first.stages[0].steps)
    assert read[: end - 5] == unbroken[5:end] and "c" in {pick[0] for pick in read[-1]}
    assert "stage 1 keeps the shares that it began with" in caplog.text


@pytest.mark.parametrize("batching", ["padded", "bucketed"])
@pytest.mark.parametrize("before", ["one folder", "weights"])
def test_folders_resume_with_new_weights_and_sources(before, batching):
    a, b, c = folders().values()
    old, new = b if before == "one folder" else {a: 1, b: 1}, {c: 1, a: 1, b: 6}
    options = {"steps": 90, "batching": batching}
    read = picks_of(loader(old, 4, **options))[:9]
    read += picks_of(batches := resumed(state_at(9, old, **options), new, **options))
    for step in range(0, 90, 4):
        assert sorted(traced(batches, step)) == sorted(pick[:2] for pick in read[step])
    assert Counter(pick[0] for pick in read[-1])[str(c)] > 0
    own = [pick for picks in read for pick in picks if pick[0] == str(b)]
    epochs = Counter(epoch for *_, epoch in own)
    assert len(set(own)) == len(own) and {epochs[n] for n in range(3)} <= {28, 30}


@pytest.mark.parametrize(
    ("batching", "cursors", "rows"),
    [
        (
            "padded",
            [35, 13, 20, 17, 16, 30, 9],
            [[1, 10, 8, 0], [32, 22, 43, 28], [29, 18, 21, 23]],
        ),
        (
            "bucketed",
            [31, 9, 20, 17, 12, 30, 9],
            [[1, 10, 8, 8], [32, 43, 22, 28], [18, 29, 23, 21]],
        ),
    ],
)
def test_a_released_mixture_s_state_resumes_on_the_rows_that_release_read(batching, cursors, rows):
    stored = ROOT / "tests/stored/version-1"
    states = json.loads((stored / "states.json").read_text())
    first, second = states["bert-wwm"]["state"], states["ernie2"]["state"]
    state = first | {"step": 35, "cursors": cursors, "bucketing": batching == "bucketed"}
    state |= {
        "data": first["data"] + second["data"],
        "weights": [0.3] + [0.7] * 6,
        "rate": [None] * 7,
    }
    sources = {stored / "bert-wwm": 0.3, stored / "ernie2": 0.7}
    batches = resumed(state, sources, steps=40, batching=batching)
    assert [batch.indices.tolist() for batch in islice(batches, 3)] == rows


def test_trace_is_true_or_silent_about_steps_that_other_functions_weighed():
    a, b, _ = folders().values()
    old, new = {a: lambda _: 0.5, b: lambda _: 0.5}, {a: lambda _: 0.1, b: lambda _: 0.9}
    state, unbroken = state_at(10, old, steps=11), picks_of(loader(old, 4, steps=11))
    assert traced(resumed(state, old, steps=11), 3) == [pick[:2] for pick in unbroken[3]]
    [last] = picks_of(changed := resumed(state, new, steps=11))
    assert traced(changed, 10) == [pick[:2] for pick in last]
    with pytest.raises(CorpusforgeError, match="other functions"):
        changed.trace(3)


def test_skipped_steps_are_never_read_and_the_others_are_as_before():
    unbroken, batches = picks_of(loader(three_stages(), 4)), loader(three_stages(), 4)
    batches.load_state_dict(state_at(3, three_stages()))
    batches.skip(6)
    assert picks_of(resumed(batches.state_dict(), three_stages())) == unbroken[9:]
    assert traced(batches, 5) == [pick[:2] for pick in unbroken[5]]
    with pytest.raises(CorpusforgeError, match="are left"):
        batches.skip(len(unbroken))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_running_loop_follows_a_rollback_and_a_skip(workers):
    unbroken = [batch.indices.tolist() for batch in loader(three_stages(), 4)]
    batches, seen = loader(three_stages(), 4, workers=workers), []
    for batch in batches:
        assert batch.indices.tolist() == unbroken[batch.step]
        seen.append(batch.step)
        if len(seen) == 2:
            batches.skip(1)
        elif len(seen) == 4:
            batches.load_state_dict(state_at(1, three_stages()))
            batches.skip(5)
    assert seen == [0, 1, 3, 4, *range(6, len(unbroken))]


def test_a_far_step_is_found_where_reading_leads():
    sampler = PlanSampler(open_plan(plan_of(stage("200k", a=1, c=2), stage("200k", b=1, a=1))))
    steps = list(sampler.steps(sampler.start, len(sampler)))
    assert len(steps) > 5000
    for number in 5000, 1, 4999, 1024, len(steps) - 1:
        assert (sampler.seek(number).cursors == steps[number - 1].after.cursors).all()


def test_a_new_run_goes_on_through_the_data_of_those_before_it():
    a, b, _ = folders().values()
    read, state = [], None
    for sources, size, seed in (a, 4, 0), (b, 2, 1), (plan_of(stage(900, a=1)), 3, 2), (a, 5, 3):
        batches = loader(sources, size, steps=2, seed=seed, after=state)
        start = batches.state_dict()
        picks, state = picks_of(batches), json.loads(json.dumps(batches.state_dict()))
        assert picks_of(resumed(start, sources, size, steps=2, seed=seed)) == picks
        read += [pick[1] for step in picks for pick in step if sources != b]
    assert read == [step[0][1] for step in picks_of(loader(a, 1, steps=24))]
