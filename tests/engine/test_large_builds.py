"""What only a very large build meets, with the thresholds brought down to a small one."""

import re
import shutil

import pytest
from huggingface_hub.utils import filter_repo_objects

from benchmarks.store_requests import units_at_scale
from corpusforge import load
from corpusforge.engine import shards
from corpusforge.engine.inputs import raw
from corpusforge.engine.rows import regrouping, sparse_indexes
from corpusforge.engine.rows.passages import SplitText
from corpusforge.engine.verify import verify
from corpusforge.recipes.files import load_recipe
from corpusforge.storage.location import Disk
from corpusforge.store import subfolders
from tests.building import ROOT, made_up_texts, records_for, shard_bytes, write_jsonl
from tests.engine.support import After, build, contents, flip_a_bit, interrupt, interrupt_move


@pytest.mark.parametrize(
    ("recipe", "settings", "groups"),
    [("bert", {"copies": 2}, 100), ("roberta", {}, 3), ("elmo", {"window_tokens": 1024}, 5)],
)
def test_regrouping_changes_no_byte(recipe, settings, groups, tmp_path, out, monkeypatch):
    texts = [*made_up_texts(60), *made_up_texts(2, 300, seed=1), ""]
    source = write_jsonl(tmp_path / "in.jsonl", texts + texts[:5])
    build(source, tmp_path / "direct", recipe, settings, dedup="exact")
    limits = {"_MANY_PARTS": 0, "_MANY_DOCUMENTS": 0, "_JOB_BYTES": 20_000, "_MOST_GROUPS": groups}
    for name, value in limits.items():
        monkeypatch.setattr(regrouping, name, value)
    read = SplitText.read
    monkeypatch.delattr(SplitText, "read")

    for stage in "Regrouping train", "Writing train":
        with pytest.raises(KeyboardInterrupt):
            build(source, out, recipe, settings, dedup="exact", progress=After(stage, 2, interrupt))
    build(source, out, recipe, settings, dedup="exact", workers=2)
    assert contents(out) == contents(tmp_path / "direct")

    monkeypatch.setattr(SplitText, "read", read, raising=False)
    flip_a_bit(out / "train/shard-00001.arrow")
    build(source, out, recipe, settings, dedup="exact")
    assert contents(out) == contents(tmp_path / "direct")


@pytest.mark.parametrize("recipe", ["roberta", "ernie-dialogue"])
@pytest.mark.parametrize("kept", [0, 1 << 20])
def test_a_block_is_found_in_any_group_of_a_large_part(recipe, kept, tmp_path, out, monkeypatch):
    records = records_for(recipe, "made-up", 120)
    if recipe == "roberta":
        records[50:50] = [*made_up_texts(2, 300, seed=1), *[""] * 20]
    source = write_jsonl(tmp_path / "in.jsonl", records + records[:30] + records[-3:])
    options = {"settings": {"window_tokens": 2048}, "dedup": "exact", "validation": 0.1}
    build(source, tmp_path / "small parts", recipe, **options)
    monkeypatch.setattr(raw, "SLICE_BYTES", 1 << 22)
    monkeypatch.setattr(sparse_indexes, "_GROUP", 8)
    monkeypatch.setattr(sparse_indexes, "_KEPT_BYTES", kept)

    assert len(build(source, out, recipe, **options).corpus.parts) == 1
    assert shard_bytes(out) == shard_bytes(tmp_path / "small parts")


def test_a_terabyte_with_near_copies_is_planned_in_few_reads(source, out, monkeypatch):
    monkeypatch.undo()  # the pieces have their usual size
    manifest = build(source, out, dedup="near", validation=0.01)
    size = 4 * manifest.corpus.total("tokens")
    units = units_at_scale(manifest, size, load_recipe("bert").window_tokens, 2000)
    assert units["range"] < 160_000 and units["scratch file"] < 3000


def test_a_large_input_has_larger_parts_and_the_same_shards(source, out, monkeypatch):
    usual = build(source, out.with_name("usual")).corpus.parts
    monkeypatch.setattr(raw, "_WANTED_SLICES", 2)
    assert len(build(source, out).corpus.parts) <= 3 < len(usual)
    assert shard_bytes(out) == shard_bytes(out.with_name("usual"))


def test_a_full_folder_is_published_as_subfolders(source, out, monkeypatch, tmp_path):
    flat = build(source, tmp_path / "flat")
    monkeypatch.setattr(subfolders, "MOST_ENTRIES", 4)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        interrupt_move(patched, Disk, "train/001")
        build(source, out)
    manifest = build(source, out)
    whole = contents(out)
    assert "corpus/001/part-00004.arrow" in whole and not verify(out)
    assert max(len(list(folder.iterdir())) for folder in out.glob("*/*/")) == 4
    assert [file.xxh3_128 for file in manifest.files] == [file.xxh3_128 for file in flat.files]

    (stray := out / "train/001/mine.arrow").touch()
    assert verify(out) == [f"{stray} is not part of the dataset: move it away"]
    stray.unlink()

    for file in manifest.corpus.parts[-1], manifest.shards[5]:
        flip_a_bit(out / file.path)
    build(source, out)
    assert contents(out) == whole
    (out / "manifest.json").unlink()
    build(source, out)
    assert contents(out) == whole

    again = build(out, tmp_path / "again", tokenizer=None)
    assert again.files == manifest.files
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    rows = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")
    assert len(rows["train"]) == len(load(out)) == len(load(tmp_path / "flat"))

    monkeypatch.setattr(subfolders, "MOST_ENTRIES", 9000)
    build(source, out, seed=1, overwrite=True)
    assert not list(out.glob("*/*/"))


def test_the_documented_uploads_hold_a_vast_folder_within_the_limits(source, out, monkeypatch):
    many = build(source, earlier := out.with_name("earlier"))
    monkeypatch.setattr(shards, "_MOST_SHARDS", {"train": 3, "validation": 1})
    monkeypatch.setattr(subfolders, "MOST_ENTRIES", 1)
    monkeypatch.setattr(raw, "SLICE_BYTES", 4000)
    assert len(build(source, out).shards) == 4 < len(many.shards) and not verify(earlier)

    files, page = [p for p, data in contents(out).items() if data], ROOT / "docs/building.md"
    uploads = re.findall(r"hf upload.* --(in|ex)clude '(.*)'", page.read_text())
    for number, (kind, pattern) in enumerate(uploads):
        key = "allow_patterns" if kind == "in" else "ignore_patterns"
        repository = list(filter_repo_objects(files, **{key: pattern}))
        assert 0 < len(repository) <= 10 * subfolders.MOST_ENTRIES
        for path in repository:
            (copy := out.with_name("download") / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(out / path, copy)
        assert number or len(load(out.with_name("download"))) == len(load(out))
    assert contents(out.with_name("download")) == contents(out)
