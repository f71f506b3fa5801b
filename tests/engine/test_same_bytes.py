"""Neither the workers, the file format nor the cutting of the input shows in the shards."""

import gzip
from itertools import chain, pairwise
from threading import Lock

import pyarrow as pa
import pyarrow.parquet
import pytest

from corpusforge.engine.inputs import raw
from corpusforge.jobs import executors
from corpusforge.jobs.memory import Resources
from corpusforge.sources import streams
from tests.building import made_up_texts, records_for, run_cli, shard_bytes, write_jsonl
from tests.engine.support import arguments, build, contents

TEXTS = [*made_up_texts(30, 2), "", *made_up_texts(3, 300, seed=1), *made_up_texts(30, seed=2)]


@pytest.mark.parametrize("recipe", ["bert", "roberta", "ernie-dialogue"])
def test_workers_and_piece_sizes_change_no_shard(recipe, tmp_path, monkeypatch):
    records = records_for(recipe, "made-up", 150) if recipe == "ernie-dialogue" else TEXTS
    source, shards, parts = write_jsonl(tmp_path / "in.jsonl", records), [], set()
    for workers, piece_bytes in (1, 1 << 22), (4, 1 << 22), (4, 700), (1, 9000):
        monkeypatch.setattr(raw, "SLICE_BYTES", piece_bytes)
        out = tmp_path / f"{workers}-{piece_bytes}"
        parts.add(len(build(source, out, recipe, workers=workers).corpus.parts))
        shards.append(shard_bytes(out))

    assert len(parts) == 3 and len(shards[0]) > 5
    assert all(other == shards[0] for other in shards)


def test_four_workers_write_the_same_folder(source, out, reference):
    build(source, out, workers=4)
    assert contents(out) == reference


def test_a_large_build_with_many_workers_takes_processes_and_writes_the_same_folder(
    source, out, reference, monkeypatch
):
    started, processes = [], executors._processes
    monkeypatch.setattr(executors, "_processes", lambda *a: started.append(a) or processes(*a))
    monkeypatch.setattr(executors, "_GIL_SHARE", 1)
    monkeypatch.setattr(executors, "_START_SECONDS", 0)
    build(source, out, workers=2)

    assert contents(out) == reference
    assert len(started) == 3  # the corpus and both splits


def test_threads_stay_for_few_workers_small_stages_and_work_that_cannot_be_pickled():
    def outgrows(workers, seconds, work=abs):
        executor = executors.LocalExecutor(workers)
        return executors.outgrows_threads(executor, work, workers, Resources(seconds=seconds))

    assert outgrows(16, 100)
    assert not (outgrows(2, 10**6) or outgrows(16, 5) or outgrows(16, 100, Lock().acquire))


def test_plain_gzipped_and_parquet_copies_give_the_same_shards(tmp_path):
    plain = write_jsonl(tmp_path / "in.jsonl", TEXTS)
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    pyarrow.parquet.write_table(pa.table({"text": TEXTS}), tmp_path / "in.parquet", 7)
    for kind in "jsonl", "jsonl.gz", "parquet":
        build(tmp_path / f"in.{kind}", tmp_path / kind)
        assert shard_bytes(tmp_path / kind) == shard_bytes(tmp_path / "jsonl") != {}


def test_large_compressed_files_unpack_side_by_side_and_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "SLICE_BYTES", 300)
    (tmp_path / "in").mkdir()
    groups = [made_up_texts(count, 30, seed) for seed, count in enumerate([12, 9, 3, 5])]
    for name, texts in zip(
        ["a.jsonl.gz", "b.jsonl.gz", "c.jsonl", "d.jsonl.gz"], groups, strict=True
    ):
        data = write_jsonl(path := tmp_path / "in" / name, texts).read_bytes()
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    build(write_jsonl(tmp_path / "all.jsonl", chain(*groups)), tmp_path / "plain")
    build(tmp_path / "in", tmp_path / "one")
    order, chunks = [], streams.chunks

    def noted(file, *_):
        for chunk in chunks(file, 100):
            order.append(file.name)
            yield chunk

    monkeypatch.setattr(streams, "chunks", noted)
    build(tmp_path / "in", tmp_path / "two", workers=2)
    assert sum(one != other for one, other in pairwise(order)) > 8
    assert contents(tmp_path / "two") == contents(tmp_path / "one")
    assert shard_bytes(tmp_path / "two") == shard_bytes(tmp_path / "plain")


def test_another_seed_gives_other_shards(source, out, reference):
    build(source, out, seed=1)
    assert all(data != reference.get(path) for path, data in shard_bytes(out).items())


def test_a_new_process_gives_the_same_shards_and_imports_nothing_heavy(
    source, out, reference, monkeypatch
):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = run_cli(*arguments(source, out))

    assert result.returncode == 0, result.stderr
    assert shard_bytes(out).items() <= reference.items()
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"torch", "pandas", "transformers", "datasets", "spacy", "jieba", "ray"}
