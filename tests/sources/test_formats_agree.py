import gzip
import json
import subprocess
import sys
import threading

import pyarrow as pa
import pytest

import corpusforge
from corpusforge.sources import streams
from corpusforge.sources.plan import Sources, open_sources
from corpusforge.sources.settings import Input
from tests.building import made_up_texts, shard_bytes
from tests.shared import shared_file, shared_texts
from tests.sources.helpers import json_lines, read, refusal, write, write_records
from tests.sources.samples import CONTENTS, PACKERS, RECORDS, TEXTS, arrow, comma_separated, parquet


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", CONTENTS)
def test_every_format_and_compression_gives_the_same_documents(tmp_path, name, suffix):
    path = write(tmp_path / (name + suffix), PACKERS[suffix](CONTENTS[name]))
    assert read(path) == read(path, length=40) == TEXTS


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_joined_archives_are_read_whole_and_truncated_ones_refused(tmp_path, suffix):
    packed = PACKERS[suffix](CONTENTS["lines.jsonl"])
    assert read(write(tmp_path / f"a.jsonl{suffix}", packed * 2)) == TEXTS * 2
    assert f"b.jsonl{suffix}" in refusal(write(tmp_path / f"b.jsonl{suffix}", packed[:-9]))


def test_a_real_corpus_reads_as_pythons_json_reads_it():
    assert read(shared_file("corpora/zh"), length=1 << 20) == shared_texts("zh")


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json", "a.parquet"])
def test_a_large_file_is_cut_into_slices_near_the_asked_length(tmp_path, name):
    records = [{"text": f"{index:0500}"} for index in range(4000)]
    content = {
        "a.jsonl": lambda: json_lines(records),
        "a.jsonl.gz": lambda: gzip.compress(json_lines(records).encode(), 1),
        "a.json": lambda: json.dumps(records),
        "a.parquet": lambda: parquet(pa.Table.from_pylist(records)),
    }[name]()
    slices = open_sources([write(tmp_path / name, content)], Input()).slices(100_000)
    lengths = [own.read().texts.offsets[-1] for own in slices]
    assert sum(lengths) == 2_000_000
    assert 50_000 < min(lengths[:-1]) <= max(lengths) <= 200_000


def test_every_format_gives_the_same_shards(tmp_path, monkeypatch):
    import datasets

    texts = made_up_texts(30)
    table = pa.table({"text": texts})
    for index, text in enumerate(texts):
        write(tmp_path / f"folder/{index:02}.md", text)
    tagged = (f'<doc id="1" title="T">\nT\n\n{text}\n\n</doc>\n' for text in texts)
    inputs = [
        write_records(tmp_path / "a.jsonl", table.to_pylist()),
        f"file://{tmp_path}/a.jsonl",
        write(
            tmp_path / "a.csv.gz", gzip.compress(b"\xef\xbb\xbfTitle\r\n" + comma_separated(texts))
        ),
        write(tmp_path / "a.arrow", arrow(table, pa.ipc.new_stream)),
        write(tmp_path / "wiki_00", "".join(tagged)),
        tmp_path / "folder",
        datasets.Dataset(table).to_iterable_dataset(),
    ]
    # Slices shorter than a document, so that some are empty.
    slices = Sources.slices
    monkeypatch.setattr(Sources, "slices", lambda self, *_, **__: slices(self, 600))
    for index, source in enumerate(inputs):
        corpusforge.build("bert", source, tmp_path / f"{index}", max_length=64, workers=1)
        assert shard_bytes(tmp_path / f"{index}") == shard_bytes(tmp_path / "0") != {}


def test_compressed_files_are_unpacked_at_the_same_time(tmp_path, monkeypatch):
    for name in "ab":
        write(tmp_path / f"{name}.txt.gz", gzip.compress(name.encode()))
    together, chunks = threading.Barrier(2, timeout=60), streams.chunks

    def meet(file):
        together.wait()
        return chunks(file)

    monkeypatch.setattr(streams, "chunks", meet)
    slices = open_sources([tmp_path], Input()).slices(100, threads=2)
    assert [text for own in slices for text in own.read().texts.strings()] == ["a", "b"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_text_field_may_be_nested(tmp_path, name):
    def saved(*records):
        return write_records(tmp_path / name, [{"id": 1, **record} for record in records])

    nested = [{"a": {"n": 1, "b": {"c": text}}} for text in TEXTS]
    assert read(saved(*nested), text_field="a.b.c") == TEXTS
    assert read(saved(nested[0], {"a": None}), text_field="a.b.c") == [TEXTS[0], ""]
    assert read(saved({"a.b": "flat", "a": {"b": "nested"}}), text_field="a.b") == ["flat"]
    assert '(found: "a.n", "a.b")' in refusal(saved(*nested), text_field="a.x")
    assert '"a.b" must be a string' in refusal(saved(*nested), text_field="a.b")


def test_parquet_nulls_are_empty_and_other_types_are_refused(tmp_path):
    path = tmp_path / "a.parquet"
    assert read(write_records(path, [{"text": "a"}, {"text": None}])) == ["a", ""]
    assert read(write(path, parquet(pa.table({"text": pa.array([], pa.string())})))) == []
    assert 'row 1: field "text" must be a string' in refusal(write_records(path, [{"text": 1}]))
    assert '(found: "id", "body")' in refusal(write_records(path, [{"id": 1, "body": "a"}]))
    assert "a.parquet" in refusal(write_records(path, [{"text": b"\xff"}]))
    assert "cannot read" in refusal(write(path, "not Parquet"))


def test_a_dataset_is_read_in_the_order_of_its_indices():
    import datasets

    whole = datasets.Dataset.from_list(RECORDS)
    some = whole.shuffle(seed=0).select(range(11))
    assert read(some) == read(some, length=40) == list(some["text"]) != TEXTS[:11]
    prints = [open_sources([data], Input()).fingerprints() for data in (whole, some, some)]
    assert prints[0] != prints[1] == prints[2]
    assert "--text-field" in refusal(whole, text_field="body")
    assert "one split" in refusal(datasets.DatasetDict(train=whole))


def test_reading_imports_neither_pandas_nor_datasets(tmp_path):
    for name, content in CONTENTS.items():
        write(tmp_path / name, content)
    write(tmp_path / "odd.jsonl", '{"text": null, "score": NaN}')
    write(tmp_path / "a.txt", "a\n\nb")
    program = """
import sys
import corpusforge
from corpusforge.sources.settings import Input
from corpusforge.sources import streams
from corpusforge.sources.plan import open_sources
for own in open_sources(sys.argv[1:], Input(documents="block")).slices():
    own.read()
assert not {"pandas", "datasets", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
