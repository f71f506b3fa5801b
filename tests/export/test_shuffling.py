"""By default an export has the same documents in a random order, which the seed alone decides."""

import json
import tracemalloc
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

from corpusforge.export import shuffling
from corpusforge.export.export import export
from corpusforge.kernels.arrays import Lists, offsets_of
from corpusforge.kernels.randomness import generator
from tests.building import built, made_up_texts
from tests.export.readers import needs_readers, read
from tests.export.support import export_in_order, files_in
from tests.export.test_flat_files import END, build


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(shuffling, "_SORTED_BYTES", 4000)
    monkeypatch.setattr(shuffling, "_FILES", 3)


def numbered(lengths, step):
    """Chunks of items that consist of their own number."""
    for first in range(0, len(lengths), step):
        own = lengths[first : first + step]
        numbers = first + np.arange(len(own))
        yield {"input_ids": Lists(np.repeat(numbers, own), offsets_of(own)), "number": numbers}


def order_of(lengths, step, scratch, seed=0):
    order = []
    for chunk in shuffling.shuffled(numbered(lengths, step), generator(seed), scratch):
        numbers, (ids, offsets) = chunk["number"], chunk["input_ids"]
        assert (np.diff(offsets) == lengths[numbers]).all()
        assert (ids == np.repeat(numbers, lengths[numbers])).all()
        order += numbers.tolist()
    return order


def test_neither_memory_nor_chunks_change_the_order(tmp_path, request):
    lengths = np.random.default_rng(0).integers(0, 20, 1000)
    lengths[[3, 4, 700]] = 5000  # each is more than the memory
    at_once = order_of(lengths, 1000, tmp_path)
    request.getfixturevalue("little_memory")

    assert order_of(lengths, 1, tmp_path) == order_of(lengths, 70, tmp_path) == at_once
    assert sorted(at_once) == list(range(1000)) and not list(tmp_path.iterdir())


def test_any_item_is_as_likely_in_any_place(tmp_path):
    orders = [tuple(order_of(np.ones(4, int), 2, tmp_path, seed)) for seed in range(1200)]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 0.001


def test_memory_does_not_grow_with_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffling, "_SORTED_BYTES", 1 << 18)
    monkeypatch.setattr(shuffling, "_FILES", 8)
    order_of(np.ones(4, int), 2, tmp_path)  # compiles the kernels
    lengths = np.full(10_000, 400)  # 32 MB
    tracemalloc.start()
    chunks = shuffling.shuffled(numbered(lengths, 20), generator(0), tmp_path)
    count, peak = sum(len(chunk["number"]) for chunk in chunks), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(lengths) and peak < 3e6


@pytest.mark.parametrize("format", ["nanogpt", "llmc", "olmo", "megatron", "mds", "parquet"])
def test_the_seed_decides_the_bytes(tmp_path, format):
    for name, seed in ("first", 0), ("again", 0), ("other", 1):
        export(built("llama"), tmp_path / name, format, seed=seed)
    first, again, other = (files_in(tmp_path / name) for name in ("first", "again", "other"))
    assert first == again != other and first.keys() == other.keys()


def test_the_folders_of_an_export_are_shuffled_together(tmp_path, little_memory):
    folders = [build(tmp_path / name, made_up_texts(60, 2, ord(name))) for name in "ab"]
    export(folders, tmp_path / "mixed", "datatrove")
    export_in_order(folders, tmp_path / "plain", "datatrove")

    def documents(name):
        ids = np.fromfile(tmp_path / name / "train/00000.ds", "<u2").tolist()
        ends = np.fromfile(tmp_path / name / "train/00000.ds.index", "<u8").tolist()
        return [ids[start:stop] for start, stop in pairwise([0, *ends])]

    places = list(map(documents("plain").index, documents("mixed")))
    assert sorted(places) == list(range(120))
    assert abs(stats.spearmanr(places, range(120)).statistic) < 0.3


@pytest.mark.parametrize("recipe", ["bert", "diffusion", "t5"])
def test_a_sample_keeps_all_its_columns(tmp_path, little_memory, recipe):
    export(built(recipe), tmp_path / "mixed", "parquet")
    export_in_order(built(recipe), tmp_path / "plain", "parquet")
    for split in "train", "validation":
        mixed, plain = (pq.read_table(tmp_path / n / split).to_pylist() for n in ("mixed", "plain"))
        assert mixed != plain and sorted(mixed, key=json.dumps) == sorted(plain, key=json.dumps)


@needs_readers
def test_the_real_readers_find_the_same_documents(tmp_path, little_memory):
    cases = [("megatron", "bert"), ("megatron", "gpt2"), ("mds", "bert"), ("olmo", "gpt2")]
    requests = []
    for format, recipe in cases:
        for shuffle in True, False:
            out = tmp_path / f"{format}-{recipe}-{shuffle}"
            export(built(recipe), out, format, shuffle=shuffle)
            rest = [50257, END] if format == "olmo" else []
            requests += [[format, out / split, *rest] for split in ("train", "validation")]
    answers = [own["documents"][0] if isinstance(own, dict) else own for own in read(*requests)]
    for first in range(0, len(answers), 4):
        for mixed, plain in zip(answers[first : first + 2], answers[first + 2 :], strict=False):
            assert mixed != plain and sorted(mixed, key=json.dumps) == sorted(plain, key=json.dumps)
