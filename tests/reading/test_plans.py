"""A plan gives the same rows everywhere, keeps to its shares and caps, and has one past."""

import json
import random
import shutil
from collections import Counter
from itertools import islice

import fsspec
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from corpusforge import CorpusforgeError, load, trace
from corpusforge.cli import app
from corpusforge.reading.plan import open_plan
from corpusforge.reading.sampler import PART, PlanSampler
from tests.building import ROOT, built
from tests.reading.support import global_batches, loader, many_shards, rows_in, with_shards


def folders():
    return {"a": many_shards(), "b": with_shards(10, 20), "c": built("bert", max_length=32)}


def size_of(name):
    return load(folders()[name]).tokens


def plan_of(*stages, names="abc", **caps):
    sources = {n: {"folder": str(folders()[n]), "max_epochs": caps.get(n)} for n in names}
    return {"sources": sources, "stages": list(stages)}


def stage(tokens, batch_size=None, rate=None, **weights):
    return {"tokens": tokens, "weights": weights, "batch_size": batch_size, "rate": rate}


def three_stages():
    last = {"tokens": "2k", "temperature": 0.5, "rate": 0.4, "batch_size": 6}
    return plan_of(stage(3000, a=3, b=1), stage(1000, b=1, c=1), last)


def picks_of(batches):
    """The name, row and epoch of each row of each batch."""
    names = [usage.name for usage in batches.usage()]
    return [
        [(names[s], int(i), int(e)) for s, i, e in zip(b.sources, b.indices, b.epochs, strict=True)]
        for b in batches
    ]


def traced(batches, step):
    return [(name, row) for name, row, _ in batches.trace(step)]


def state_at(step, sources, batch_size=4, **options):
    batches = loader(sources, batch_size, **options)
    assert len(list(islice(batches, step))) == step
    return json.loads(json.dumps(batches.state_dict()))


def resumed(state, sources, batch_size=4, **options):
    batches = loader(sources, batch_size, **options)
    batches.load_state_dict(state)
    return batches


def counts_of(sampler, number):
    rows = np.concatenate([step.picks[:, PART] for step in sampler.blocks(number)])
    return np.bincount(rows, minlength=len(sampler.plan.parts))


def test_stages_have_their_own_tokens_sources_rate_and_batch_size():
    batches = loader(three_stages(), 4)
    read = list(batches)
    assert len(read) == len(batches) == batches.stages[-1].steps.stop
    promised = [(3000, {0, 1}, 4, 0.15), (1000, {1, 2}, 4, 0.15), (2000, {0, 1, 2}, 6, 0.4)]
    for (steps, size), (tokens, sources, rows, rate) in zip(batches.stages, promised, strict=True):
        own = [read[step] for step in steps]
        given = sum(batch["attention_mask"].sum() for batch in own)
        assert given == pytest.approx(tokens, abs=128 * rows)
        assert {source for batch in own for source in batch.sources} == sources
        assert {len(batch.indices) for batch in own} == {size} == {rows}
        assert sum((b["labels"] >= 0).sum() for b in own) / given == pytest.approx(rate, abs=0.03)
    positions = np.concatenate([batch.positions for batch in read])
    assert (positions == np.arange(len(positions))).all()


def test_a_source_keeps_its_place_from_stage_to_stage():
    stages = [stage(2000, a=1, b=2), stage(1500, c=1), stage(9000, 5, a=1, b=1)]
    read = [
        pick[1:]
        for step in picks_of(loader(plan_of(*stages), 4))
        for pick in step
        if pick[0] == "b"
    ]
    alone = loader(folders()["b"], 1, steps=len(read))
    assert len(read) > 30 and read == [step[0][1:] for step in picks_of(alone)]


def test_a_mapping_of_folders_is_a_plan_of_one_stage():
    planned = global_batches(plan_of(stage(9000, a=0.7, b=0.3), names="ab"), 4)
    weights = {folders()["a"]: 0.7, folders()["b"]: 0.3}
    assert planned == global_batches(weights, 4, steps=len(planned))


def test_a_file_at_a_url_is_the_same_plan_as_its_mapping(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPUSFORGE_CACHE", str(tmp_path))
    url, plan, store = f"memory://{tmp_path.name}", three_stages(), fsspec.filesystem("memory")
    for name, source in plan["sources"].items():
        store.put(source["folder"], f"{url}/{name}", recursive=True)
        plan["sources"][name] = f"{url}/{name}"
    store.pipe(f"{url}/run.yaml", yaml.safe_dump(plan).encode())
    assert global_batches(f"{url}/run.yaml", 4, 2) == global_batches(three_stages(), 4)


@pytest.mark.parametrize("plan", [three_stages, lambda: {many_shards(): 1, with_shards(10, 20): 2}])
def test_load_trace_and_blocks_give_the_loader_s_rows(plan):
    batches, data = loader(plan(), 4, seed=5), load(plan(), batch_size=4, seed=5)
    read, sampler = list(batches), PlanSampler(open_plan(plan()), 4, 5)
    assert len(data) == read[-1].positions[-1] + 1
    for batch in read + read[::-7]:
        assert rows_in(data.collate([data[n] for n in batch.positions])) == rows_in(batch)
        origins = [row.origins for row in batches.trace(batch.step)]
        assert origins == [trace(data, n) for n in batch.positions]
    assert trace(plan(), int(batch.positions[0]), batch_size=4, seed=5) == origins[0]
    with pytest.raises(CorpusforgeError, match="give batch_size"):
        trace(plan(), 0)
    blocks = [b for n in range(len(sampler.stages)) for b in sampler.blocks(n, rows=20)]
    rows = [rows_in(sampler.batcher_of(b.picks)(sampler.read(b.picks, b.number))) for b in blocks]
    assert sum(rows, []) == sum(map(rows_in, read), [])  # noqa: RUF017


def test_validation_is_every_row_of_the_sources_that_have_some():
    plan = three_stages()
    plan["sources"]["b"]["folder"] = built("bert", documents=7, validation=0)
    held = [load(folders()[name], "validation") for name in "ac"]
    expected = sorted(row for data in held for row in rows_in(data.batch(range(len(data)))))
    assert sorted(sum(global_batches(plan, 4, split="validation"), [])) == expected  # noqa: RUF017
    data = load(plan, "validation")
    assert sorted(rows_in(data.collate(list(data)))) == expected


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


def test_a_folder_is_no_plan_whatever_its_name(tmp_path):
    folder = shutil.copytree(many_shards(), tmp_path / "wiki.json")
    assert len(load(folder)) == len(loader(folder, 1)) == len(load(many_shards()))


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


def test_the_command_prints_what_the_loader_will_read(tmp_path):
    (file := tmp_path / "run.yaml").write_text(f"""
sources:
  no: {{folder: {folders()["a"]}, max_epochs: 4}}
  2024: {folders()["c"]}
stages:
  - {{tokens: 0.02M, weights: {{no: 3, 2024: 1e0}}, batch_size: 8}}
  - {{tokens: 1e4, sources: [no], rate: 0.1}}
""")
    report = json.loads(CliRunner().invoke(app, ["plan", str(file), "--json"]).stdout)
    first, second = report["stages"]
    epochs = pytest.approx(15000 / size_of("a"))
    assert first["sources"]["no"] == {"tokens": 15000, "share": 0.75, "epochs": epochs}
    assert [own["tokens"] for own in report["sources"].values()] == [25000, 5000]
    assert (first["steps"], second["steps"]) == (len(loader(file, 1).stages[0].steps), None)
    table = CliRunner().invoke(app, ["plan", str(file), "--batch-size", "2"]).stdout
    assert f"{len(loader(file, 2).stages[1].steps)} steps of 2 rows, masking rate 0.1" in table
    assert ["2024", "5,000", "25%", "#" * 5 + "." * 15] in [
        s.split()[:4] for s in table.split("\n")
    ]


@pytest.mark.parametrize(
    ("stages", "options", "message"),
    [
        ([], {}, "stages is"),
        ([{"weights": {"a": 1}}], {}, "tokens is missing"),
        ([{"tokens": "9 million"}], {}, "such as 50000, 900M"),
        ([{"tokens": 900, "weight": {"a": 1}}], {}, "unknown key stage 1's weight"),
        ([stage(900, d=1)], {}, "stage 1 names d"),
        ([stage(900, a=0)], {}, "must be above 0"),
        ([stage(900, a=-1, b=2)], {}, "stage 1's weights.a is -1"),
        ([stage(900, a=1), stage("1e30", a=1)], {}, "stage 2's tokens"),
        ([stage(900, a=1) | {"temperature": 0.5}], {}, "not both"),
        ([{"tokens": 900, "temperature": 2}], {}, "temperature is 2"),
        ([stage(900, rate=15, a=1)], {}, "rate must be"),
        ([stage(900, a=1)], {"batch_size": None}, "stage 1 of the plan has none"),
        ([stage(900, a=1)], {"steps": 99}, "steps, not 99"),
        ([stage(900, a=1)], {"epochs": 2}, "epochs or a plan"),
        ([stage(900, a=1)], {"temperature": 0.5}, "own temperatures"),
    ],
)
def test_a_mistake_is_named(stages, options, message):
    with pytest.raises(CorpusforgeError, match=message):
        loader(plan_of(*stages), **{"batch_size": 4} | options)


def test_different_frames_do_not_begin_a_run_together(caplog):
    ended = built("llama", settings={"text.special_tokens.end": "<|im_end|>"})
    batches = loader([built("llama"), ended], 4)
    with pytest.raises(CorpusforgeError, match=r"different frames.*<\|im_end\|>"):
        next(iter(batches))
    with pytest.raises(CorpusforgeError, match="different frames"):
        load([built("llama"), ended])
    batches.skip(1)
    assert next(iter(batches)).step == 1 and "different frames" in caplog.text
