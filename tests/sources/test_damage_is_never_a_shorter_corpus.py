import io
import json
import lzma
import random
import tarfile

import pyarrow as pa
import pytest

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.store.origins import Origins
from tests.sources.helpers import read, read_records, refusal, write
from tests.sources.samples import PACKERS, parquet

TEXTS = [f"Tide {number}." for number in range(4)]


def tar_of(texts):
    """Each member takes 1,024 bytes."""
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w") as archive:
        for text in texts:
            member = tarfile.TarInfo(f"{text}txt")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return sink.getvalue()


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:2050] + b"?" + data[2051:],
        lambda data: data[:2048] + bytes(512) + data[2560:],
        lambda data: data[:2048],
        lambda data: data[:2100],
        lambda data: data[:2563],
    ],
)
def test_a_tar_with_a_bad_or_missing_header_is_refused(tmp_path, damage, suffix):
    path = write(tmp_path / f"a.tar{suffix}", PACKERS[suffix](damage(tar_of(TEXTS))))
    assert f"cannot read {path}" in refusal(path, broken_records="skip")


def test_joined_tars_are_read_whole(tmp_path):
    assert read(write(tmp_path / "a.tar", tar_of(TEXTS[:2]) + tar_of(TEXTS[2:]))) == TEXTS


@pytest.mark.parametrize("padding", [4, 40_000])
def test_xz_streams_may_be_padded(tmp_path, padding):
    streams = [lzma.compress(f"{text}\n".encode()) + bytes(padding) for text in TEXTS]
    assert read(write(tmp_path / "a.txt.xz", b"".join(streams)), documents="line") == TEXTS


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_damaged_second_stream_is_refused(tmp_path, suffix):
    first, second = (PACKERS[suffix](text.encode()) for text in TEXTS[:2])
    for rest in b"?" + second[1:], second[:3], second[:-3]:
        assert "cannot read" in refusal(write(tmp_path / f"a.txt{suffix}", first + rest))


@pytest.mark.parametrize("length", [1, 1 << 20])
@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path, length, use_dictionary):
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    data = parquet(pa.table({"text": TEXTS}), use_dictionary=use_dictionary, **options)
    path = write(tmp_path / "a.parquet", data.replace(b"Tide 2", b"Tile 2"))
    assert "checksum" in refusal(path, length=length)


def test_a_parquet_page_beyond_the_memory_is_refused_before_it_is_decoded(tmp_path):
    texts = pa.array([f"{number:01000}" for number in range(500)])

    def count(table, **options):
        path = write(tmp_path / "a.parquet", parquet(table, **options))
        [files] = open_sources([path], Input()).file_groups(10_000, longest=100_000)
        return sum(own.read().documents for own in files.slices(10_000))

    for table in pa.table({"text": texts}), pa.table({"text": texts.dictionary_encode()}):
        with pytest.raises(CorpusforgeError, match="decoded whole: raise --memory"):
            count(table)
    small_pages = {"use_dictionary": False, "write_batch_size": 10, "data_page_size": 1}
    assert count(pa.table({"text": texts}), **small_pages) == 500


# By file: its start, a good record, and ways to break one.
KINDS = {
    "a.jsonl": (
        b"",
        [b'{"text": "%d"}\n', b' {"text": "%d"}\r\n'],
        [
            b'{"text": "caf\xc3\n',
            b'{"text": "caf\xe9"}\n',
            b'{"text": "cut\n',
            b'"}\n',
            b"]\n",
            b'{"text":\n',
            b'{"text": "a"\n',
        ],
    ),
    "a.csv": (
        b"id,text\n",
        [b"1,%d\n", b'"1\n",%d\r\n'],
        [b"1,\xe9\n", b'1,"a" b\n', b"1,2,3\n", b'1,"\xe9\n\xe9"\n'],
    ),
    "lines.txt": (b"", [b"%d\n"], [b"caf\xc3\n", b"\xe9 \xe9\n"]),
    "stories.txt": (b"", [b"%d<|endoftext|>"], [b"a\n\xe9.<|endoftext|>", b"\xe9.<|endoftext|>\n"]),
    "a.fasta": (b"", [b">a\n%d\n"], [b">a\n\xe9\n"]),
    "wiki_00": (
        b"",
        [b'<doc id="1">\n%d\n</doc>\n'],
        [b'<doc id="1">\n\xe9\n</doc>\n', b'<doc id="1">\na\n'],
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_skipping_loses_no_good_record_and_counts_each_broken_one(tmp_path, name):
    start, good, bad = KINDS[name]
    options = {"broken_records": "skip", "documents": "line" if "lines" in name else "file"}
    for seed in range(30):
        rng = random.Random(seed)
        kept = [n for n in range(12) if n == 0 or rng.random() < 0.5]
        records = [rng.choice(good) % n if n in kept else rng.choice(bad) for n in range(12)]
        path = write(tmp_path / name, start + b"".join(records))
        for length in 9, 1 << 20:
            runs = read_records(path, length=length, **options)
            assert [text for run in runs for text in run.texts.strings()] == list(map(str, kept))
            assert sum(len(run.broken) for run in runs) == 12 - len(kept)
        assert runs[0].gaps == [sum(k < n for k in kept) for n in range(12) if n not in kept]


def test_a_record_may_give_several_documents_or_none(tmp_path):
    lines = (json.dumps({"a": [{"b": "x"}] * count}) for count in (2, 0, 1, 3))
    [run] = read_records(write(tmp_path / "a.jsonl", "\n".join(lines)), text_field="a.b")
    assert run.gaps == [-1, 2, -4, -5]


def test_a_trace_gives_the_record_that_holds_a_list(tmp_path):
    counts = [2, 0, 1, 3]
    lines = [
        json.dumps({"a": [{"b": f"Tide {n} {i}."} for i in range(c)]}) for n, c in enumerate(counts)
    ]
    for name in "a", "b":
        write(tmp_path / f"in/{name}.jsonl", "\n".join([*lines[:3], "{cut", lines[3]]))
    options = {"text_field": "a.b", "settings": {"input.broken_records": "skip"}, "validation": 0}
    corpus = corpusforge.build(
        "gpt2", tmp_path / "in", tmp_path / "out", max_length=8, **options
    ).corpus
    origins = Origins(corpus, None)
    assert [origins.of(document).record for document in range(12)] == [1, 1, 3, 5, 5, 5] * 2
