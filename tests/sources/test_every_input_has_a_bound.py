"""Slices follow the decoded size, and what is past a limit is refused before it is held."""

import gzip
import shutil
import zipfile

import numpy as np
import pyarrow as pa
import pytest

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import open_sources
from corpusforge.sources.records.schema import RecordSchema
from corpusforge.sources.settings import Input
from tests.sources.helpers import json_lines, refusal, write, write_records
from tests.sources.samples import arrow, parquet

LONG = "The tide rose. " * 400
EQUAL = pa.table({"text": [LONG] * 400})
SKEWED = pa.table({"text": [*map(str, range(500)), *[LONG] * 400]})
# Its first page has no repeats, and its dictionary is full only after them.
FILLING = pa.table(
    {"text": [*map(str, range(20)), *[LONG] * 400, *(f"{n}{LONG}" for n in range(9))]}
)
SMALL_PAGES = {"write_batch_size": 2, "data_page_size": 1, "dictionary_pagesize_limit": 20_000}
CATEGORY = pa.table({"text": EQUAL["text"].dictionary_encode()})
SPARE_ENTRIES = pa.table({"text": SKEWED["text"].dictionary_encode()})[500:]
VIEWS = pa.table({"text": pa.array([LONG], pa.string_view())})
SWELLING = {
    "groups.parquet": lambda: parquet(EQUAL, row_group_size=10),
    "one group.parquet": lambda: parquet(EQUAL),
    "skewed.parquet": lambda: parquet(SKEWED),
    "copies, then plain.parquet": lambda: parquet(FILLING, **SMALL_PAGES),
    "pages of version 2.parquet": lambda: parquet(FILLING, **SMALL_PAGES, data_page_version="2.0"),
    "category.parquet": lambda: parquet(CATEGORY),
    "filtered category.parquet": lambda: parquet(SPARE_ENTRIES),
    "prefixes.parquet": lambda: parquet(
        EQUAL, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "turns.parquet": lambda: parquet(pa.table({"turns": [[LONG] * 4] * 100})),
    "category.arrow": lambda: arrow(CATEGORY, pa.ipc.new_file, rows=None),
    "skewed.arrow": lambda: arrow(SKEWED, pa.ipc.new_stream, rows=None, compression="zstd"),
    "views.arrow": lambda: arrow(pa.concat_tables([VIEWS] * 400), pa.ipc.new_stream),
    "a.jsonl.gz": lambda: gzip.compress(json_lines(EQUAL.to_pylist()).encode(), 1),
    "strings.json": lambda: str([LONG] * 400).replace("'", '"'),
}


@pytest.mark.parametrize("name", SWELLING)
def test_slices_follow_the_decoded_size(tmp_path, name):
    options = Input(records="dialogue" if "turns" in name else "text")
    slices = list(open_sources([write(tmp_path / name, SWELLING[name]())], options).slices(50_000))
    lengths = np.array([own.read().texts.offsets[-1] for own in slices])
    assert lengths.sum() >= 400 * len(LONG) and lengths.max() <= 100_000
    stated = [own.length for own in slices]
    assert np.all(lengths <= stated)


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"write_page_checksum": True},
        {"use_dictionary": False},
        SMALL_PAGES,
        SMALL_PAGES | {"data_page_version": "2.0", "write_page_checksum": True},
        SMALL_PAGES | {"version": "1.0", "write_statistics": False},
        {"use_content_defined_chunking": True, "write_page_index": True},  # as `datasets` writes
    ],
)
def test_row_groups_without_repeats_are_left_to_the_workers(tmp_path, rows, options):
    texts = [f"{index} {LONG[: 1_500_000 // rows]}" for index in range(2 * rows)]
    data = parquet(pa.table({"text": texts}), row_group_size=rows, **options)
    [own] = open_sources([write(tmp_path / "a.parquet", data)], Input()).slices()
    assert [content for _, content in own.contents] == [(0, 0), (rows, 1)]
    assert own.read().texts.strings() == texts


def test_a_row_group_of_nothing_but_nulls_is_not_taken_for_small(tmp_path):
    data = parquet(pa.table({"text": pa.nulls(50_000, pa.string())}), use_dictionary=False)
    slices = open_sources([write(tmp_path / "a.parquet", data)], Input()).slices(5000)
    assert max(own.read().documents for own in slices) < 10_000


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_rows_are_repaired_a_few_at_a_time_and_keep_their_numbers(tmp_path, name, monkeypatch):
    texts, broken = [f"Row {row}." for row in range(9000)], [5, 3000, 3001, 8999]
    cells = ["[" if row in broken else f'["{text}"]' for row, text in enumerate(texts)]
    table = pa.table({"turns": cells})
    data = (
        parquet(table, use_dictionary=False)
        if name == "a.parquet"
        else arrow(table, pa.ipc.new_file, rows=None)
    )
    path, counts, repair = write(tmp_path / name, data), [], RecordSchema.repair

    def count_and_repair(shape, records, *rest):
        counts.append(len(records := list(records)))
        return repair(shape, records, *rest)

    monkeypatch.setattr(RecordSchema, "repair", count_and_repair)
    [own] = open_sources([path], Input(records="dialogue", broken_records="skip")).slices()
    records, extents = own.read_with_counts()
    assert records.texts.strings() == [text for row, text in enumerate(texts) if row not in broken]
    assert [int(entry.split(":")[1]) for entry in records.broken] == [6, 3001, 3002, 9000]
    assert extents[0] == (0, 8996, [5, 2999, 2999, 8996])
    assert max(counts) == 1024
    assert "row 6:" in refusal(path, records="dialogue")


@pytest.mark.parametrize("length", [1000, 1 << 20])
def test_a_file_with_a_page_that_pyarrow_passes_over_is_refused(tmp_path, length):
    table = pa.table({"text": [f"Row {row}." for row in range(3000)]})
    data = bytearray(parquet(table, use_dictionary=False, data_page_size=1, write_batch_size=100))
    data[5] = 2  # the first page's type: an index
    message = refusal(write(tmp_path / "a.parquet", bytes(data)), length=length)
    assert message.endswith("a.parquet is damaged: it has 2900 rows where it states 3000")


def test_a_document_over_the_limit_is_refused(tmp_path):
    def count(path, **options):
        groups = open_sources([path], Input(**options)).file_groups(10_000, longest=100_000)
        return sum(
            len(own.read().texts.offsets) - 1 for group in groups for own in group.slices(10_000, 1)
        )

    text = "word\n" * 100_000
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.py", text)
    for path in (
        write(tmp_path / "a.txt", text),
        write(tmp_path / "a.txt.gz", gzip.compress(text.encode())),
        write(tmp_path / "a.csv", f'text\n"{text}"'),
        write(tmp_path / "a.arrow", arrow(pa.table({"text": [text]}), pa.ipc.new_file)),
        write_records(tmp_path / "a.jsonl", [{"text": text}]),
        write_records(tmp_path / "a.parquet", [{"text": text}]),
        f"file://{tmp_path}/a.jsonl",
        tmp_path / "a.zip",
    ):
        with pytest.raises(CorpusforgeError, match=r"(MB;|whole:) raise --memory"):
            count(path)
    assert count(tmp_path / "a.txt", documents="line") == 100_000


def test_a_bomb_is_refused_within_the_memory_that_was_given(tmp_path):
    path = write(tmp_path / "a.txt.gz", gzip.compress(b"tide " * 1_000_000, 1) * 400)
    with pytest.raises(CorpusforgeError, match="larger than 60 MB; raise --memory"):
        corpusforge.build("gpt2", path, tmp_path / "out", memory="720MB", workers=1)


def test_unpacking_leaves_room_in_the_temporary_folder(tmp_path, monkeypatch):
    path = write(tmp_path / "a.parquet.gz", gzip.compress(parquet(EQUAL)))
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100))
    assert "set TMPDIR" in refusal(path)


def test_a_header_without_end_is_refused(tmp_path):
    assert "first 4 MiB" in refusal(write(tmp_path / "a.csv", "text," + "c" * (5 << 20)))
