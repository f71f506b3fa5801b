"""`verify` names what is damaged, and the build redoes just that."""

import json

import pyarrow as pa
import pytest

from corpusforge import CorpusforgeError
from corpusforge.engine.verify import verify
from tests.building import describe, made_up_texts, shard_bytes, write_jsonl
from tests.engine.support import arguments, build, contents, flip_a_bit
from tests.sources.web import serving

SHARD, PART = "train/shard-00002.arrow", "corpus/part-00001.arrow"


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("paths", "damage", "named"),
    [
        ([SHARD], flip_a_bit, "does not match its checksum"),
        (["validation/shard-00000.arrow"], cut_short, "bytes, not"),
        ([PART], flip_a_bit, "does not match its checksum"),
        (["tokenizer.json", "tokens.arrow", PART, SHARD], lambda path: path.unlink(), "is missing"),
    ],
)
def test_damage_is_named_and_only_that_is_redone(
    source, out, command, written, paths, damage, named
):
    build(source, out)
    before = contents(out)
    assert command("verify", out)[:2] == (0, "")
    for path in paths:
        damage(out / path)

    code, report, messages = command("verify", out)
    assert code == 1 and "rerun its build" in messages
    assert [line.split()[0] for line in report.splitlines()] == [str(out / path) for path in paths]
    assert all(named in line for line in report.splitlines())

    written.clear()
    code, _, messages = command(*arguments(source, out))
    assert code == 0 and f"Repaired {len(paths)} of " in messages
    assert written == [path for path in paths if "/" in path] and contents(out) == before


def test_a_folder_on_a_web_server_is_verified_and_built_from(source, out, tmp_path):
    build(source, out)
    files = {f"data/{path}": data for path, data in contents(out).items() if data}
    with serving(files) as server:
        url = f"http://{server.host}/data"
        assert verify(url) == [] == verify(out.as_uri())
        once = sum(len(data) for path, data in files.items() if not path.endswith("README.md"))
        assert server.downloaded == once
        build(url, tmp_path / "again")
        assert shard_bytes(tmp_path / "again") == shard_bytes(out)

        server.files[f"data/{SHARD}"] = files[f"data/{SHARD}"][::-1]
        assert verify(url) == [f"{url}/{SHARD} does not match its checksum"]


def test_repair_knows_that_validation_was_folded_into_training(source, out):
    assert build(source, out, validation=0.0001).notes
    before = contents(out)
    flip_a_bit(out / SHARD)

    build(source, out, validation=0.0001)
    assert contents(out) == before


def rewrite(out, column, change):
    """Change row 3 of a shard and give the manifest its new checksum, as a faulty writer would."""
    table = pa.ipc.open_file((out / SHARD).read_bytes()).read_all()
    rows = table.to_pylist()
    rows[3][column] = change(rows[3][column])
    with pa.ipc.new_file(out / SHARD, table.schema) as writer:
        writer.write_table(pa.Table.from_pylist(rows, table.schema))
    manifest = json.loads((out / "manifest.json").read_text())
    next(s for s in manifest["shards"] if s["path"] == SHARD).update(describe(out, SHARD))
    (out / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("column", "change", "fault"),
    [
        ("input_ids", lambda ids: [*ids[:-1], 60000], "an id outside the vocabulary"),
        ("marks", lambda marks: marks[1:], "marks that do not match its tokens"),
        ("segment_lengths", lambda n: [n[0] + 1, n[1]], "segments that do not add up to the row"),
        ("label", lambda _: 2, "an unknown label"),
        ("target_positions", lambda _: [], "no target"),
        ("target_positions", lambda places: places[::-1], "targets that do not ascend"),
        ("target_positions", lambda places: [*places[:-1], 64], "a target beyond the row's end"),
        ("target_ids", lambda ids: ids[1:], "target_ids that do not match its target_positions"),
        ("target_ids", lambda ids: [3, *ids[1:]], "a special or unknown id as a target"),
    ],
)
def test_a_wrong_row_is_found_behind_a_right_checksum(source, out, column, change, fault):
    build(source, out)
    rewrite(out, column, change)
    assert verify(out) == [f"{out / SHARD} has {fault}, in row 3"]


def test_a_file_that_cannot_be_made_again_needs_overwrite(source, out, reference):
    build(source, out)
    rewrite(out, "label", lambda label: 1 - label)
    (out / SHARD).unlink()

    with pytest.raises(CorpusforgeError, match=r"comes out differently.*--overwrite"):
        build(source, out)
    build(source, out, overwrite=True)
    assert contents(out) == reference


def test_a_stray_shard_and_a_lost_one_are_found(source, out):
    build(source, out)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["shards"] = [shard for shard in manifest["shards"] if shard["path"] != SHARD]
    (out / "manifest.json").write_text(json.dumps(manifest))

    sums, stray = verify(out)
    assert "train rows, but its shards" in sums and stray.startswith(f"{out / SHARD} is not part")


@pytest.mark.parametrize("recipe", ["albert", "xlnet", "gpt", "elmo", "modernbert"])
def test_other_kinds_of_rows_are_sound_and_can_be_repaired(recipe, tmp_path, out):
    source = write_jsonl(tmp_path / "in.jsonl", made_up_texts(40, 40))
    settings = {"text.special_tokens.end": "[SEP]", "window_tokens": 8192}
    shard = build(source, out, recipe, settings).shards[1]
    before = contents(out)
    assert verify(out) == []

    flip_a_bit(out / shard.path)
    build(source, out, recipe, settings)
    assert contents(out) == before
