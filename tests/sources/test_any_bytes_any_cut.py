import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.records.nesting import MAX_DEPTH, is_too_deep
from tests.sources.helpers import json_lines, read, write, write_records
from tests.sources.samples import CONTENTS, arrow, comma_separated

NAMES = ["a.jsonl", "a.json", "a.csv", "a.tsv", "a.txt", "wiki_00", "a.jsonl.gz", "a.csv.xz"]
FRAGMENTS = [
    *(bytes([byte]) for byte in b'{}[]",:;\\\t\r\n 01a\0\xff'),
    *(b'{"text": "a"}\n', b'{"text":', b"null", b"NaN", b"\\ud83d", b"\xef\xbb\xbf", b"\n\n"),
    *(b'{"turns": ["a"]}\n', b'{"messages": [', b'{"role": "user", "content":', b"a,b\n"),
    *(b'{"query": "a", "title": "b", "grade":', b'{"text": "a", "spans": [[0, 1]]}\n'),
    *(b'<doc id="1" title="a">\n', b"a\n", b"\n</doc>\n", b"&amp;", b'{"a": {"b":', b"}\n"),
]
HEADERS = [b"", b"", b"text\n", b"text, spans\n", b"id\ttext\n", b"turns\n", b"query,title,grade\n"]
OPTIONS = [
    {},
    {"documents": "block"},
    {"documents": "line"},
    {"broken_records": "skip"},
    {"broken_records": "skip", "records": "dialogue"},
    {"text_field": "a.b"},
    {"quotes": "cells"},
    {"encoding": "gbk"},
    {"encoding": "utf-16"},
    {"records": "dialogue"},
    {"records": "graded_pair"},
    {"span_fields": ["spans"]},
]
contents = st.tuples(
    st.sampled_from(HEADERS),
    st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(b"".join) | st.binary(max_size=40),
).map(b"".join)
texts = st.lists(
    st.text(st.sampled_from('{}[]",;\\\t\n a图🙂'), max_size=12), min_size=1, max_size=12
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


def outcome(path, **options):
    try:
        return read(path, **options)
    except CorpusforgeError as error:
        assert str(path) in str(error)
        assert "\n" not in str(error)
        return None


@settings(max_examples=120)
@given(contents, st.sampled_from(OPTIONS), st.integers(1, 20))
def test_any_bytes_give_documents_or_a_clear_error_however_they_are_cut(
    folder, content, options, length
):
    for name in NAMES:
        path = write(folder / name, content)
        whole = outcome(path, **options)
        assert outcome(path, length=length, **options) == whole
        assert (
            outcome(f"file://{path}", length=length, **options) == whole
        )  # cut as remote ones are


@settings(max_examples=25)
@given(texts, st.integers(1, 200))
def test_the_size_of_slices_never_changes_the_documents(folder, texts, length):
    records = [{"id": index, "text": text} for index, text in enumerate(texts)]
    for path in (
        write_records(folder / "a.jsonl", records),
        write_records(folder / "a.parquet", records),
        write(folder / "a.jsonl.gz", gzip.compress(json_lines(records).encode())),
        write(folder / "a.json", json.dumps(records, indent=1)),
        write(folder / "a.csv", comma_separated(texts)),
        write(folder / "a.arrow", arrow(pa.table({"text": texts}), pa.ipc.new_file)),
    ):
        assert read(path, length=length) == read(f"file://{path}", length=length) == texts


@settings(max_examples=150)
@given(st.sampled_from(sorted(CONTENTS)), st.randoms(use_true_random=True), st.binary(max_size=4))
def test_a_damaged_file_gives_documents_or_a_clear_error(folder, name, random, patch):
    content = CONTENTS[name]
    start = random.randrange(len(content))
    rest = content[start + len(patch) :] if patch else b""
    texts = outcome(write(folder / name, content[:start] + patch + rest))
    assert texts is None or all(isinstance(text, str) for text in texts)


@settings(max_examples=50)
@given(st.lists(st.text('[]{}"\\a', max_size=20), min_size=1), st.integers(-2, 2))
def test_brackets_in_strings_are_not_nesting(strings, excess):
    value = strings
    for level in range(MAX_DEPTH - 1 + excess):
        value = {strings[level % len(strings)]: value}
    assert is_too_deep(json.dumps(value).encode()) == (excess > 0)
