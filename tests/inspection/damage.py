"""Copies of a built folder whose rows were changed, with checksums to match."""

import json
import shutil
from functools import cache

import pyarrow as pa

from corpusforge.inspection.report import inspect
from corpusforge.store.manifest import read_manifest
from tests.building import describe


def damaged(folder, destination, change, split="train", task=None):
    """`change` edits the list of a shard's rows in place."""
    shutil.copytree(folder, destination / "damaged")
    folder = destination / "damaged"
    manifest = json.loads((folder / "manifest.json").read_text())
    for shard in manifest["shards"]:
        if shard["split"] == split and task in (None, shard["task"]):
            table = pa.ipc.open_file((folder / shard["path"]).read_bytes()).read_all()
            rows = table.to_pylist()
            change(rows)
            with pa.ipc.new_file(folder / shard["path"], table.schema) as writer:
                writer.write_table(pa.Table.from_pylist(rows, table.schema))
            shard.update(describe(folder, shard["path"]), rows=len(rows))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def each(change):
    def change_all(rows):
        for row in rows:
            change(row)

    return change_all


def true_ids(row):
    ids = list(row["input_ids"])
    for position, token in zip(row["target_positions"], row["target_ids"], strict=True):
        ids[position] = token
    return ids


def retarget(row, positions):
    """Make these the targets, with the old ones' fates, so that nothing else changes."""
    ids, shown = true_ids(row), list(row["input_ids"])
    old = [(shown[p], shown[p] == ids[p]) for p in row["target_positions"]]
    row["target_positions"] = positions = sorted(positions)
    row["target_ids"] = [ids[position] for position in positions]
    for position, (token, is_kept) in zip(positions, old * len(positions), strict=False):
        ids[position] = ids[position] if is_kept else token
    row["input_ids"] = ids


def text_positions(folder, row):
    specials = _special_ids(folder)
    return [position for position, token in enumerate(true_ids(row)) if token not in specials]


@cache
def _special_ids(folder):
    return set(read_manifest(folder).special_ids.values())


def findings(folder, split="train", task="main"):
    [section] = [s for s in inspect(folder).sections if (s.split, s.task) == (split, task)]
    return {finding.name: finding for finding in section.findings}


def off(folder):
    sections = inspect(folder).sections
    return {f.name for section in sections for f in section.findings if f.verdict == "off"}
