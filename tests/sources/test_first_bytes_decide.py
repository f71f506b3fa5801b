"""What a file's first bytes say leads to a reader, or to a message whose advice works."""

import gzip
import re
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from tests.sources.helpers import read, refusal, write
from tests.sources.samples import CONTENTS, PACKERS, TEXTS

LINES = CONTENTS["lines.jsonl"]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n"
PAGE = b"\n<!DOCTYPE html><html>Not found</html>"


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_the_compression_is_that_of_the_bytes(tmp_path, name, suffix):
    assert read(write(tmp_path / name, PACKERS[suffix](LINES))) == TEXTS


@pytest.mark.parametrize("name", ["groups.parquet", "file.arrow", "stream.arrow"])
def test_a_table_is_read_under_any_name(tmp_path, name):
    for alias in "a.txt", "download":
        assert read(write(tmp_path / alias, CONTENTS[name])) == TEXTS
    assert "leave input.format out" in refusal(tmp_path / "download", format="text")


@pytest.mark.skipif(not shutil.which("zstd"), reason="needs the zstd program")
def test_zstd_with_its_longest_window_is_read(tmp_path):
    packed = subprocess.check_output(["zstd", "--long=31"], input=LINES)
    assert read(write(tmp_path / "a.jsonl.zst", packed)) == TEXTS


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.jsonl.gz", "a.csv", "a.parquet", "a.zip"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (POINTER, "git lfs pull"),
        (PAGE, "is a web page"),
        (gzip.compress(PAGE), "is a web page"),
        (gzip.compress(b"WARC/1.0\r\nWARC-Type: conversion\r\n\r\nTide."), "WET.*datatrove"),
        (gzip.compress(gzip.compress(LINES)), "unpack it once"),
        (b"%PDF-1.7\n", "is a PDF"),
        (b"7z\xbc\xaf'\x1c", "7z"),
        (b"PK\3\4" + bytes(26) + b"[Content_Types].xml", "save it as CSV"),
        (bytes(99), "NUL bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_text_is_named_whatever_its_name(tmp_path, name, content, cause):
    path = write(tmp_path / name, content)
    for source in path, tmp_path:
        assert re.search(f"{name} .*{cause}", refusal(source))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["The tide rose.", "Вода поднялась."])
def test_wide_text_without_a_mark_is_refused_until_its_encoding_is_given(tmp_path, encoding, text):
    path = write(tmp_path / "a.txt", text.encode(encoding))
    assert "NUL" in refusal(path) and "--encoding" in refusal(path)
    assert "--encoding" in refusal(path, encoding="utf-16")
    assert read(path, encoding=encoding) == [text]


@pytest.mark.parametrize(
    ("content", "formats"),
    [
        ('[{"text": "Tide rose."}]', ["json", "text"]),
        ('[\n  {\n    "text": "Tide rose."\n  }\n]', ["json", "text"]),
        ('["Tide rose.", "Tide rose."]', ["json", "text"]),
        ('<doc id="1" title="T">\nTide rose.\n</doc>', ["wikiextractor", "text"]),
        ("{'text': 'Tide rose.'}\n{'text': 'Boats left.'}", ["text"]),
        ("<html>Tide rose.</html>", ["text"]),
    ],
)
def test_records_and_markup_are_not_taken_for_prose(tmp_path, content, formats):
    path = write(tmp_path / "a.txt", content)
    assert re.findall(r"input.format=(\w+)", refusal(path)) == formats
    for format in formats:
        assert set(read(path, format=format)) == {content if format == "text" else "Tide rose."}


@pytest.mark.parametrize(
    "text",
    [
        "PAR1 is a receptor.",
        "BZh is not a word.",
        "[1] Tide tables.",
        '["Sic"] he wrote.',
        "{Draft} The tide.",
        "<p>Use <html> first.",
        "A stray\0 byte.",
        "version 2 of the chart",
        "One.\n\tTwo.\n\tThree.",
        "1.\tTide\n2.\tBoats\n•\tGulls",
        "Ann:\tTide?\nBo:\tYes.",
        "Images, text, sound\nAll are data.",
        "> A quote\n------------------------\nIts source.",
        "\n= Notes =\n\nOne.\n\n= More =\n\nTwo.",
    ],
)
def test_prose_that_only_resembles_them_is_read(tmp_path, text):
    assert read(write(tmp_path / "a.txt", text)) == [text]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_read_like_a_folder(tmp_path, kind):
    for name, content in CONTENTS.items():
        write(tmp_path / "set" / "data" / name, content)
    for name in "README.md", "__MACOSX/a.txt", "logo.png":
        write(tmp_path / "set" / name, "not data")
    path = shutil.make_archive(tmp_path / "in" / "a", kind, tmp_path / "set")
    protocol = kind[-3:]
    for source in path, tmp_path / "in", f"file://{path}", f"{protocol}://data::{path}":
        assert read(source, length=500) == TEXTS * len(CONTENTS)
    assert (
        read(f"{protocol}://data/a.csv::{path}") == read(f"{protocol}://*/*.csv::{path}") == TEXTS
    )
    sources = open_sources([path], Input())
    assert sources.paths == [path]
    assert sources.skipped[0] == f"{protocol}://README.md::{path}" and len(sources.skipped) == 3
    assert sources.fingerprints() == open_sources([tmp_path / "set"], Input()).fingerprints()
    assert (len(sources.file_groups(1)) == 1) == (
        kind in ("gztar", "xztar")
    )  # so one worker unpacks it


def test_an_archive_in_an_archive_and_a_damaged_one_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.jsonl", LINES)
    with tarfile.open(tmp_path / "b.tar", "w") as archive:
        archive.add(tmp_path / "a.zip", "a.zip")
    assert "only other archives: unpack it" in refusal(tmp_path / "b.tar")
    for name in "a.zip", "b.tar":
        cut = write(tmp_path / f"cut-{name}", (tmp_path / name).read_bytes()[:700])
        assert f"cannot read {cut}" in refusal(cut)


@pytest.mark.parametrize(
    "text",
    [
        '["tide", "boat"] is a list of two words.',
        '{"tide": 1} is an object, and isn\'t an array.\nIt has one key.',
        "{'tide': 1}, in Python, is a dict",
        "<!DOCTYPE html> starts every page.",
        "<html> and </html> enclose a page:\nits head and its body.",
        "GIF89a added animation.",
    ],
)
def test_prose_may_start_by_speaking_of_a_format(tmp_path, text):
    assert read(write(tmp_path / "a.txt", text)) == [text]


@pytest.mark.parametrize("start", ["<!-- from a cache -->\n<!DOCTYPE html>", "<head></head>"])
def test_a_web_page_may_start_in_other_ways(tmp_path, start):
    page = f"{start}<body>Not found</body>"
    assert "web page" in refusal(write(tmp_path / "a.txt", page))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("title", ["", "Tides\t\r\n\t\r\n"])
def test_a_sheet_that_is_saved_as_text_is_a_table(tmp_path, encoding, title):
    sheet = title + 'id\tText\r\n1\t"Tide, ""rose""\nagain."\r\n2\tA café.\r\n'
    path = write(tmp_path / "a.txt", sheet.encode(encoding))
    assert read(tmp_path, encoding=encoding) == ['Tide, "rose"\nagain.', "A café."]
    assert "\t" in read(path, encoding=encoding, format="text")[0]
    assert read(write(path, "id\ttext\r\n")) == []


@pytest.mark.parametrize(
    ("content", "format", "field"),
    [("id\tbody\n1\tTide.\n", "tsv", "body"), ("id,text\n1,Tide.\n", "csv", "text")],
)
def test_other_tables_are_not_taken_for_prose(tmp_path, content, format, field):
    path = write(tmp_path / "a.txt", content)
    assert f"input.format={format}" in refusal(path)
    assert read(path, format=format, text_field=field) == ["Tide."]
