import gzip

import pytest

from corpusforge.sources.records.nesting import MAX_DEPTH
from tests.sources.helpers import read, read_skipping, refusal, write, write_records

BROKEN = {
    "a.jsonl": (
        '{"text": "a"}\n{"text": "x\nnull\n\n{"text": 1,\n{"text": "b"}\n{"id": 1}',
        [2, 3, 5, 7],
    ),
    "a.json": ('{\n "text": "a"\n}\n{\n x,\n "in": {"text": "x"}\n}\n{\n "text": "b"\n}', [5]),
    "array.json": ('[{"text": "a"},\n{"text": 1},\n7, {"text": "b"}]', [2, 3]),
    "a.csv": ('Title\n\nid,text\n1,a\n2,x,x\n3,"x" x\n"4\n"\n5,b\n', [5, 6, 7]),
    "wiki_00": ('<doc id="1">\na\n</doc>\n<doc id="2">\nx\n<doc id="3">\nb\n</doc>\n', [4]),
}


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", BROKEN)
def test_each_broken_record_is_listed_with_its_line_and_the_rest_are_read(tmp_path, name, suffix):
    content, lines = BROKEN[name]
    path = write(tmp_path / (name + suffix), gzip.compress(content.encode()) if suffix else content)
    for length in 1, 30, 1 << 20:
        texts, broken = read_skipping(path, length=length)
        assert texts == ["a", "b"]
        assert [entry.partition(": ")[0] for entry in broken] == [f"{path}:{n}" for n in lines]
        message = refusal(path, length=length)
        assert message.startswith(f"{path}, line {lines[0]}: ")
        assert "--skip-broken" in message


@pytest.mark.parametrize(
    ("name", "content", "options", "line"),
    [
        ("a.txt", "café\nx?x\nthé\n", {"documents": "line"}, 2),
        ("a.txt", "café\n\nx\nx?\n\nthé\n", {"documents": "block"}, 4),
        ("a.txt", "café\n<|endoftext|>\nx?\n<|endoftext|>\nthé\n", {}, 3),
        ("a.jsonl", '{"text": "café"}\n{"text": "x?"}\n{"text": "thé"}', {}, 2),
        ("a.json", '["café", "x?", "thé"]', {}, 1),
        ("a.csv", 'id,text\n1,café\n2,"x\nx?"\n3,thé\n', {}, 4),
        ("wiki_00", "".join(f'<doc id="1">\n{t}\n</doc>\n' for t in ("café", "?", "thé")), {}, 5),
    ],
)
def test_a_stray_byte_costs_only_its_own_record(tmp_path, name, content, options, line):
    path = write(tmp_path / name, content.encode().replace(b"?", b"\xff"))
    message = refusal(path, **options)
    assert "--skip-broken" in message and "--encoding" not in message
    for length in 1, 1 << 20:
        texts, [entry] = read_skipping(path, length=length, **options)
        assert texts == ["café", "thé"]
        assert entry.startswith(f"{path}:{line}: not utf-8")


def test_a_tables_broken_rows_are_listed(tmp_path):
    records = [{"text": "a", "spans": [[0, stop]]} for stop in (1, 1, 1, 9, 1)]
    path = write_records(tmp_path / "a.parquet", records)
    texts, [entry] = read_skipping(path, span_fields=["spans"])
    assert texts == ["a"] * 4
    assert entry.startswith(f"{path}:4: span [0, 9]")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b'id,text\n1,"a\n2,b\n3,c\n'),
        ("a.json", b'[{"text": "a"}, {"text": "b}, {"text": "c}, {"text": "d"}]'),
        ("a.txt", b"The tide rose over the bridge.\n" * 999 + bytes(999)),
        ("wiki_00", b'<doc id="1">\n' + b"The tide rose.\n" * 999 + bytes(999) + b"\n</doc>\n"),
        ("a.csv", b"id,text\n" + b"1,The tide rose.\n" * 999 + b"2,The" + bytes(999)),
    ],
)
def test_damage_that_may_reach_good_records_is_never_skipped(tmp_path, name, content):
    assert "--skip-broken" not in refusal(write(tmp_path / name, content), broken_records="skip")


def test_a_record_does_not_run_on_into_the_next_small_file(tmp_path):
    for name, content in enumerate(['{"text": "a"}', '{"text":', '"x"}', '[{"text": "b"}]']):
        write(tmp_path / f"{name}.json", content)
    texts, broken = read_skipping(tmp_path)
    assert texts == ["a", "b"]
    assert {entry.partition(":")[0][-6:] for entry in broken} == {"1.json", "2.json"}


@pytest.mark.parametrize("score", ["1", "NaN"])  # one for each parser
def test_the_limit_on_nesting_is_exact(tmp_path, score):
    def nested(depth):
        inner = "[" * (depth - 1) + "]" * (depth - 1)
        text = '[{\\"\\\\' * 300
        return write(tmp_path / "a.jsonl", f'{{"text": "{text}", "a": {score}, "b": {inner}}}')

    assert read(nested(MAX_DEPTH)) == ['[{"\\' * 300]
    assert "line 1: the record is nested more than 256" in refusal(nested(MAX_DEPTH + 1))
