import gzip
import io
import json
import random
import tarfile
import zipfile
from contextlib import suppress

import pyarrow as pa
import pytest

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.store.origins import Origins
from tests.sources.helpers import read, read_records, read_skipping, refusal, write
from tests.sources.samples import PACKERS, arrow, parquet

TEXTS = [f"Tide {number}." for number in range(4)]


def tar_of(texts, name=None):
    """Each member takes 1,024 bytes."""
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w") as archive:
        for text in texts:
            member = tarfile.TarInfo(name or f"{text}txt")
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


def zip_of(texts, name=None):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        for text in texts:
            archive.writestr(name or f"{text}txt", text)
    return sink.getvalue()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_members_of_one_name_are_all_read(tmp_path):
    joined = b"".join(tar_of([text], "d.x/a.txt") for text in TEXTS)
    for kind, data in ("tar", joined), ("zip", zip_of(TEXTS, "d.x/a.txt")):
        path = write(tmp_path / f"a.{kind}", data)
        assert read(path) == read(f"{kind}://d.x/*.txt::{path}") == TEXTS


@pytest.mark.parametrize(("start", "stop"), [(4096, 30720), (4096, 8192), (4100, 30720)])
def test_a_tar_with_zeroed_members_is_refused(tmp_path, start, stop):
    data = bytearray(tar_of([f"Tide {number}." for number in range(20)]))
    data[start:stop] = bytes(stop - start)
    assert "zeroed" in refusal(write(tmp_path / "a.tar", data), broken_records="skip")


def test_a_tar_may_end_as_any_writer_ends_it(tmp_path):
    bare = tar_of(TEXTS)[:4096]
    for size in 4608, 5120, 10240, 1 << 15, 1 << 20:
        assert read(write(tmp_path / "a.tar", bare.ljust(size, b"\0"))) == TEXTS
    assert read(write(tmp_path / "a.tar", tar_of(TEXTS[:2])[:3072] + tar_of(TEXTS[2:]))) == TEXTS


def test_no_flipped_bit_in_a_zips_index_drops_a_member(tmp_path):
    data = zip_of(TEXTS)
    for at in range(first := data.index(b"PK\1\2"), first + 46):
        path = write(tmp_path / "a.zip", data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])
        with suppress(CorpusforgeError):
            assert read(path) == TEXTS


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.zip", zip_of),
        ("a.parquet", lambda texts: parquet(pa.table({"text": texts}))),
        ("a.feather", lambda texts: arrow(pa.table({"text": texts}), pa.ipc.new_file)),
    ],
)
def test_joined_files_that_end_in_an_index_are_refused(tmp_path, name, pack):
    assert "joined" in refusal(write(tmp_path / name, pack(TEXTS[:2]) + pack(TEXTS[2:])))


@pytest.mark.parametrize("is_legacy", [False, True])
def test_an_arrow_stream_is_read_to_its_end_marker(tmp_path, is_legacy):
    data = arrow(pa.table({"text": TEXTS}), pa.ipc.new_stream, 1, use_legacy_format=is_legacy)
    empty = arrow(pa.table({"text": TEXTS})[:0], pa.ipc.new_stream)
    assert read(write(tmp_path / "a.arrow", data + empty + data)) == TEXTS * 2
    for stop in range(0, len(data), 8):
        assert "a.arrow" in refusal(write(tmp_path / "a.arrow", data[:stop]))
    for stop in range(8, len(data) // 2, 8):
        assert "a.arrow" in refusal(write(tmp_path / "a.arrow", data[:stop].ljust(999, b"\0")))


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
@pytest.mark.parametrize("padding", [4, 80_000])
def test_compressed_streams_may_be_padded(tmp_path, padding, suffix):
    streams = [PACKERS[suffix](f"{text}\n".encode()) + bytes(padding) for text in TEXTS]
    assert read(write(tmp_path / f"a.txt{suffix}", b"".join(streams)), documents="line") == TEXTS
    assert read(write(tmp_path / "a.tgz", gzip.compress(tar_of(TEXTS)) + bytes(padding))) == TEXTS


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
            b'"id": 3}\n',
            b'"text": "abc"}\n',
            b"3}\n",
            b'{"id": 1, "meta": {"text": "inner"}\n',
            b'cut", "meta": {"text": "inner"}}\n',
        ],
    ),
    "a.csv": (
        b"id,text\n",
        [b"1,%d\n", b'"1\n",%d\r\n'],
        [b"1,\xe9\n", b'1,"a" b\n', b"1,2,3\n", b'1,"\xe9\n\xe9"\n'],
    ),
    "lines.txt": (b"", [b"%d\n"], [b"caf\xc3\n", b"\xe9 \xe9\n"]),
    "stories.txt": (b"", [b"%d<|endoftext|>"], [b"a\n\xe9.<|endoftext|>", b"\xe9.<|endoftext|>\n"]),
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


def test_skipping_keeps_the_sequences_around_a_broken_one(tmp_path):
    path = write(tmp_path / "a.fasta", b">a\nMK\n>b\n\xe9\n>c\n\xe9\n>d\nMV\n")
    [run] = read_records(path, broken_records="skip")
    assert (run.texts.strings(), len(run.broken), run.gaps) == (["MK", "MV"], 2, [1, 1])


def test_a_record_is_kept_wherever_the_one_before_it_was_cut(tmp_path):
    record = {"id": 12, "meta": {"id": 1, "text": "in"}, "tags": [True, "é"], "text": 'a {"b"}\n'}
    line, good = json.dumps(record), json.dumps(record | {"text": "good"})
    for broken in [line[:stop] for stop in range(1, len(line))] + ["\0" * 99]:
        path = write(tmp_path / "a.jsonl", f"{good}\n" * 99 + f"{broken}{good}\n{good}")
        texts, entries = read_skipping(path)
        assert (texts, len(entries)) == (["good"] * 101, 1), broken


@pytest.mark.parametrize("rest", ['"id": 3}', '"text": "abc"}', '", "id": 3}'])
def test_the_rest_of_a_record_on_the_first_line_is_no_document(tmp_path, rest):
    texts, broken = read_skipping(write(tmp_path / "a.jsonl", rest + '\n{"text": "a"}'))
    assert (texts, len(broken)) == (["a"], 1)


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
