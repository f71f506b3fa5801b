"""A plan's export holds the rows that the Loader gives, in its order, as real readers see them."""

import shlex
from functools import cache
from itertools import chain

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import transformers
import yaml
from typer.testing import CliRunner

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.cli import app
from corpusforge.export.configs import CONFIG
from corpusforge.export.export import export
from tests.building import built, made_up_texts, scratch, shard_rows
from tests.export.readers import WINDOW, needs_readers, read
from tests.export.support import files_in
from tests.export.test_flat_files import END, build, packed
from tests.export.test_objectives import documents_of

GPT2 = "openai-community/gpt2"


@cache
def source(recipe, seed, length=WINDOW):
    options = {"tokenizer": GPT2} if recipe == "llama" else {}
    folder, texts = scratch() / f"plan-{recipe}-{seed}", made_up_texts(60, 3, seed)
    return str(build(folder, texts, recipe, max_length=length, validation=0.2, **options))


def plan_of(recipe, **last):
    """Its second stage reads `b` more than once, and its third has longer rows."""
    folders = {"a": source(recipe, 1), "b": source(recipe, 2), "long": source(recipe, 3, 96)}
    stages = [
        {"tokens": 1500, "weights": {"a": 0.7, "b": 0.3}},
        {"tokens": 4000, "weights": {"a": 0.2, "b": 0.8}},
        {"tokens": 900, "weights": {"long": 1}, "batch_size": 2, **last},
    ]
    return {"sources": folders, "stages": stages}


def batches_by_stage(plan, **options):
    loader = corpusforge.Loader(plan, 4, tensors="numpy", **options)
    batches = list(loader)
    return [batches[own.steps.start : own.steps.stop] for own in loader.stages]


def rows_by_stage(plan, **options):
    """The stored rows of the Loader's batches."""
    stored = [shard_rows(folder) for folder in plan["sources"].values()]
    return [
        [stored[part][row] for b in batches for part, row in zip(b.sources, b.indices, strict=True)]
        for batches in batches_by_stage(plan, **options)
    ]


def flat(lists):
    return list(chain.from_iterable(lists))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in "samples", "stages":
        monkeypatch.setattr(f"corpusforge.export.{module}.CHUNK_TOKENS", 700)


@pytest.mark.parametrize("options", [{}, {"seed": 3}, {"shuffle": False}])
@pytest.mark.parametrize("format", ["nanogpt", "llmc"])
def test_a_flat_stage_is_the_loaders_rows_end_to_end(tmp_path, format, options):
    export(plan := plan_of("gpt2"), tmp_path, format, batch_size=4, **options)
    for number, rows in enumerate(rows_by_stage(plan, **options), 1):
        [path] = (tmp_path / f"stage-{number}").glob("train*.bin")
        ids = path.read_bytes()[1024 * (format == "llmc") :]
        assert ids == packed(row["input_ids"] for row in rows)


@needs_readers
def test_the_real_readers_find_the_loaders_rows(tmp_path):
    plan, requests = plan_of("llama"), []
    for format in "megatron", "mds", "datatrove", "olmo":
        export(plan, tmp_path / format, format, batch_size=4)
        rest = [50257, END] if format in ("datatrove", "olmo") else []
        requests += [[format, tmp_path / format / f"stage-{n}/train", *rest] for n in (1, 2, 3)]
    answers = read(*requests)

    for number, rows in enumerate(rows_by_stage(plan)):
        megatron, mds, trove, olmo = answers[number::3]
        samples, ids = flat(map(documents_of, rows)), flat(row["input_ids"] for row in rows)
        assert megatron == [[row["input_ids"]] for row in rows]
        assert mds == samples
        assert olmo["documents"] == [[sample["input_ids"] for sample in samples]]
        assert flat(trove["windows"]) == flat(olmo["windows"]) == ids[: len(ids) // WINDOW * WINDOW]


@pytest.mark.parametrize("recipe", ["bert", "t5"])
def test_parquet_has_the_loaders_masks_of_each_epoch_and_rate(tmp_path, recipe):
    plan = plan_of(recipe, **{"rate": 0.4} if recipe == "bert" else {})
    export(plan, tmp_path / "out", "parquet", batch_size=4)
    stages = batches_by_stage(plan)
    assert max(batch.epochs.max() for batch in stages[1]) > 0

    for number, batches in enumerate(stages, 1):
        folder = str(tmp_path / f"out/stage-{number}")
        train = datasets.load_dataset(folder, cache_dir=str(tmp_path / "cache"))["train"]
        for batch, own in zip(batches, train.iter(len(batches[0].indices)), strict=True):
            assert own.keys() == batch.keys()
            for name, values in batch.items():
                ours = np.array(own[name])
                assert (ours[tuple(map(slice, values.shape))] == values).all()


@needs_readers
def test_megatron_gets_an_encoders_rows_as_sentences_without_masks_or_frames(tmp_path):
    export(plan := plan_of("bert"), tmp_path, "megatron", batch_size=4)
    [documents] = read(["megatron", tmp_path / "stage-2/train"])

    expected = []
    for row in rows_by_stage(plan)[1]:
        ids = np.array(row["input_ids"])
        ids[row["target_positions"]] = row["target_ids"]
        segments = np.split(ids, np.cumsum(row["segment_lengths"])[:-1])
        expected += [[n for n in own.tolist() if n not in (101, 102)] for own in segments]
    assert list(map(flat, documents)) == expected
    stops = [sentence[-1] for document in documents for sentence in document[:-1]]
    assert set(stops) == {1012} and not any(1012 in s[:-1] for d in documents for s in d)


def test_a_stage_has_the_validation_rows_of_its_sources_once(tmp_path):
    export(plan := plan_of("gpt2"), tmp_path, "parquet")
    for stage, names in ("stage-1", ["a", "b"]), ("stage-3", ["long"]):
        samples = pq.read_table(tmp_path / stage / "validation").to_pylist()
        found = [own["input_ids"][: sum(own["attention_mask"])] for own in samples]
        rows = flat(shard_rows(plan["sources"][name], "validation") for name in names)
        assert sorted(found) == sorted(row["input_ids"] for row in rows)


def test_each_task_of_a_stage_gets_its_own_rows(tmp_path):
    plan = {"sources": {"a": built("ernie2")}, "stages": [{"tokens": 20_000}]}
    counts = export(plan, tmp_path, "parquet", batch_size=4).counts
    [batches] = batches_by_stage(plan)

    for task in {batch.task for batch in batches}:
        samples = pq.read_table(tmp_path / "stage-1" / task / "train")["input_ids"].to_pylist()
        expected = flat(batch["input_ids"].tolist() for batch in batches if batch.task == task)
        assert [np.trim_zeros(own) for own in samples] == list(map(np.trim_zeros, expected))
    assert sum(n for path, n in counts.items() if path.endswith("train")) == 4 * len(batches)


def test_the_command_prints_nanotrons_stages_and_a_run_for_each_length(tmp_path):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(plan_of("gpt2")))
    out = tmp_path / "it's: #out"
    words = ["export", tmp_path / "run.yaml", "--format=datatrove", "--batch-size=4", "-o", out]
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0 and result.stdout.endswith((out / CONFIG).read_text())

    runs = list(yaml.safe_load_all((out / CONFIG).read_text()))
    for run, stages, length, batch in zip(runs, [(1, 2), (3,)], (WINDOW, 96), (4, 2), strict=True):
        folders = [out / f"stage-{number}/train" for number in stages]
        sizes = [(folder / "00000.ds").stat().st_size // 2 for folder in folders]
        *starts, stop = np.cumsum([1] + [size // (length + 1) // batch for size in sizes])
        assert run["tokens"] == {"sequence_length": length, "train_steps": stop - 1}
        for stage, folder, start in zip(run["data_stages"], folders, starts, strict=True):
            assert stage["data"]["dataset"] == {"dataset_folder": str(folder)}
            assert stage["start_training_step"] == start


def test_megatrons_options_survive_a_shell(tmp_path):
    export(plan_of("gpt2"), out := tmp_path / "it's $HOME", "megatron", batch_size=4)
    words = shlex.split((out / CONFIG).read_text().splitlines()[-1])
    steps = ((out / "stage-3/train.bin").stat().st_size // 2 - 1) // (2 * 96)
    assert dict(zip(words[::2], words[1::2], strict=True)) == {
        "--train-data-path": str(out / "stage-3/train"),
        "--valid-data-path": str(out / "stage-3/validation"),
        "--seq-length": "96",
        "--global-batch-size": "2",
        "--train-iters": str(steps),
    }


def test_parquets_lines_give_trainer_the_loaders_batches(tmp_path):
    export(plan := plan_of("gpt2"), tmp_path / "out", "parquet", batch_size=4)
    names = {"load_dataset": lambda path: datasets.load_dataset(path, cache_dir=tmp_path / "cache")}
    exec((tmp_path / "out" / CONFIG).read_text(), names)
    settings = transformers.TrainingArguments(
        tmp_path / "run", per_device_train_batch_size=2, use_cpu=True, **names["arguments"]
    )
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=4, n_layer=1, n_head=1))
    trainer = transformers.Trainer(model, settings, train_dataset=names["data"]["train"])

    batches = batches_by_stage(plan)[-1]
    assert settings.max_steps == len(batches)
    for ours, theirs in zip(batches, trainer.get_train_dataloader(), strict=True):
        ids = ours["input_ids"]
        assert theirs["input_ids"][:, : ids.shape[1]].tolist() == ids.tolist()


def test_sources_at_a_url_give_the_same_files(tmp_path, monkeypatch):
    import fsspec

    monkeypatch.setenv("CORPUSFORGE_CACHE", str(tmp_path / "cache"))
    plan = plan_of("gpt2")
    urls = {name: f"memory://{tmp_path.name}/{name}" for name in plan["sources"]}
    for name, url in urls.items():
        fsspec.filesystem("memory").put(plan["sources"][name], url, recursive=True)
    export(plan, tmp_path / "here", "olmo")
    export(plan | {"sources": urls}, tmp_path / "there", "olmo")
    for stage in "stage-1", "stage-2", "stage-3":
        assert files_in(tmp_path / "there" / stage) == files_in(tmp_path / "here" / stage) != {}


def test_what_one_export_cannot_hold_is_refused(tmp_path):
    pairs, single = built("bert"), built("bert", settings={"rows.kind": "packed_sentences"})
    mixed = {"sources": {"pairs": pairs, "single": single}, "stages": [{"tokens": 9000}]}
    for sources, why in [(mixed, "different columns"), ([pairs, "run.yaml"], "give one plan")]:
        with pytest.raises(CorpusforgeError, match=why):
            export(sources, tmp_path / "out", "mds")
    assert not list(tmp_path.iterdir())
