"""Building into a folder that holds a dataset."""

import json
import shutil

import pytest

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.store.manifest import read_manifest
from tests.building import made_up_texts, write_jsonl
from tests.engine.support import (
    After,
    arguments,
    build,
    contents,
    interrupt,
    published,
    tiny_tokenizer,
)


def test_a_finished_build_reruns_as_a_no_op_on_other_workers(source, out, written, command):
    build(source, out)
    times = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    written.clear()
    code, summary, messages = command(*arguments(source, out, "--workers=3"))

    assert code == 0 and "is built already" in messages and "60 documents" in summary
    assert not written and times == {path: path.stat().st_mtime_ns for path in out.rglob("*")}


def test_moved_files_and_training_settings_change_only_the_manifest(source, out, written):
    before = build(source, out)
    tokenizer = shutil.copy(tiny_tokenizer(), out.with_name("moved.json"))
    written.clear()
    moved = source.rename(source.with_name("moved.jsonl"))
    after = build(moved, out, settings={"train.steps": 7}, tokenizer=tokenizer)

    assert not written and after == read_manifest(out) and after.files == before.files
    assert (after.recipe.train.steps, after.corpus.inputs[0]["name"]) == (7, "moved.jsonl")
    assert not list(out.glob("README.old*")) and not (out / ".corpusforge").exists()


@pytest.mark.parametrize("change", ["input", "recipe", "tokenizer"])
def test_a_change_is_named_and_needs_overwrite(source, out, tmp_path, change):
    options = {"tokenizer": shutil.copy(tiny_tokenizer(), tmp_path / "tokenizer.json")}
    build(source, out, **options)
    before = contents(out)
    if change == "recipe":
        options["settings"], named = {"select.rate": 0.2}, r"select.rate 0.15 \(now 0.2\)"
    else:
        path = source if change == "input" else options["tokenizer"]
        path.write_text(path.read_text().replace("tide", "tidy", 1))
        named = "other input" if change == "input" else "another tokenizer"

    with pytest.raises(CorpusforgeError, match=f"built with {named}.*--overwrite"):
        build(source, out, **options)
    assert contents(out) == before
    build(source, out, overwrite=True, **options)
    build(source, tmp_path / "fresh", **options)
    assert contents(out) == contents(tmp_path / "fresh") != before


def test_unfinished_work_on_other_input_is_not_used(source, out, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build(source, out, progress=After("Tokenising", 3, interrupt))
    source.write_text(source.read_text().replace("tide", "tidy", 1))

    build(source, out)
    build(source, tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")


def test_an_input_that_changes_during_the_build_is_refused(source, out):
    def edit():
        source.write_text(source.read_text().replace("tide", "tidy"))

    with pytest.raises(CorpusforgeError, match=r"corpus\.jsonl changed during the build"):
        build(source, out, progress=After("Tokenising", 2, edit))
    assert not out.exists()


def test_an_input_that_is_away_for_a_while_costs_no_finished_work(source, out, reference, written):
    away = source.with_name("away")
    with pytest.raises(CorpusforgeError, match="cannot read"):
        build(source, out, progress=After("Tokenising", 2, lambda: source.rename(away)))
    away.rename(source)
    written.clear()

    build(source, out)
    assert contents(out) == reference and written[0] == "corpus/part-00002.arrow"


def test_overwrite_removes_only_what_corpusforge_wrote(source, out):
    build(source, out)
    mine = {"notes.txt": b"1", "train/notes.txt": b"2", "validation/notes.txt": b"3"}
    for path, data in mine.items():
        (out / path).write_bytes(data)

    manifest = build(source, out, overwrite=True, validation=0, settings={"window_tokens": 10**6})
    files = {path for path, data in contents(out).items() if data}
    assert files == {"manifest.json", "README.md", *mine, *(file.path for file in manifest.files)}
    assert mine.items() <= contents(out).items()


def test_overwrite_stops_at_a_stranger_in_its_way_and_keeps_its_work(source, out, written):
    build(source, out, validation=0)
    (out / "validation").mkdir()
    (stranger := out / "validation" / "shard-00000.arrow").write_bytes(b"mine")
    before = contents(out)

    with pytest.raises(CorpusforgeError, match="was not written by corpusforge"):
        build(source, out, overwrite=True)
    assert published(out) == before
    stranger.unlink()
    written.clear()
    assert "validation" in build(source, out, overwrite=True).counts and not written


def test_overwrite_never_takes_an_input(source, out):
    build(source, out)
    inside = shutil.copy(source, out / "train")
    before = contents(out)
    for given in inside, out:
        with pytest.raises(CorpusforgeError, match="is in the output folder"):
            build(given, out, overwrite=True, seed=1)
    assert contents(out) == before


def test_a_manifest_cannot_point_overwrite_at_other_files(source, out):
    build(source, out)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["shards"][0]["path"] = "../corpus.jsonl"
    (out / "manifest.json").write_text(json.dumps(manifest))

    with pytest.raises(CorpusforgeError, match="is damaged"):
        build(source, out, overwrite=True, seed=1)
    assert source.exists()


def test_a_failing_overwrite_leaves_the_old_dataset(source, out, tmp_path):
    build(source, out)
    before, broken = contents(out), write_jsonl(tmp_path / "broken.jsonl", made_up_texts(50))
    broken.write_text(broken.read_text() + "{oops\n")

    with pytest.raises(CorpusforgeError, match="51"):
        build(broken, out, overwrite=True)
    assert contents(out) == before


def test_an_interrupted_overwrite_survives_a_forgotten_option(source, out, written):
    build(source, out)
    before = contents(out)
    with pytest.raises(KeyboardInterrupt):
        build(source, out, seed=1, overwrite=True, progress=After("Writing train", 1, interrupt))
    with pytest.raises(CorpusforgeError, match="--overwrite"):
        build(source, out, seed=1)
    assert published(out) == before
    written.clear()

    build(source, out, seed=1, overwrite=True)
    assert written[0] == "train/shard-00001.arrow"


def test_a_rerun_into_the_input_folder_leaves_the_manifest_as_it_was(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", made_up_texts(5))
    manifests = []
    for _ in range(2):
        corpusforge.build("gpt2", tmp_path, tmp_path / "out", max_length=64)
        manifests.append((tmp_path / "out/manifest.json").read_bytes())

    assert manifests[0] == manifests[1]
