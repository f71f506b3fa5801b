"""A plan gives the same rows everywhere, and its mistakes are named."""

import json
import shutil

import fsspec
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from corpusforge import CorpusforgeError, load, trace
from corpusforge.cli import app
from corpusforge.export.export import export
from corpusforge.reading.plan import open_plan
from corpusforge.reading.sampler import PlanSampler
from tests.building import built
from tests.reading.plans import folders, picks_of, plan_of, size_of, stage, three_stages
from tests.reading.support import global_batches, loader, many_shards, rows_in, with_shards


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


def test_a_folder_is_no_plan_whatever_its_name(tmp_path):
    folder = shutil.copytree(many_shards(), tmp_path / "wiki.json")
    assert len(load(folder)) == len(loader(folder, 1)) == len(load(many_shards()))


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


def test_one_folder_under_two_names_is_refused(tmp_path):
    plan = plan_of(stage(900, a=1, b=1))
    plan["sources"]["b"] = shutil.copytree(folders()["a"], tmp_path / "copy")
    for use in load, lambda plan: list(loader(plan, 4)), lambda p: export(p, tmp_path / "o", "mds"):
        with pytest.raises(CorpusforgeError, match="a and b have the same rows"):
            use(plan)


def test_one_task_with_two_lists_of_classes_is_refused():
    other = built("ernie2", settings={"tasks.reordering.rows.parts": 2})
    sources = [load(folder, task="reordering") for folder in (built("ernie2"), other)]
    with pytest.raises(CorpusforgeError, match="different classes"):
        next(iter(loader(sources, 4)))
