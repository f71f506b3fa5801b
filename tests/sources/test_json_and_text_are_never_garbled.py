import gzip
import json

import pytest

from corpusforge.sources.formats import json as json_records
from tests.sources.helpers import json_lines, read, refusal, write, write_records

GOOD = '{"text": "é"}\n'


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        ('{"text": "a", "score": NaN}', ["a"]),
        ('{"text": "a\\ud83d b\\ud83d\\ude42", "id": "\\udc00"}', ["a\ufffd b🙂"]),
        ('{"text": null}', [""]),
        ('{"id": [1], "text": "a"}{"id": {}, "text": "b"}', ["a", "b"]),
        ('\ufeff{"text": "a"}', ["a"]),
        ('{"text": "a\u2028b\\r\\n"}', ["a\u2028b\r\n"]),
        (" \t", []),
        pytest.param(f'{{"text": "{"a" * 3_000_000}"}}', ["a" * 3_000_000], id="long"),
    ],
)
def test_odd_lines_of_real_corpora_are_read(tmp_path, line, texts):
    path = write(tmp_path / "a.jsonl", f"{GOOD}{line}\n{GOOD}")
    assert read(path) == read(path, length=1 + len(line) // 50) == ["é", *texts, "é"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_indented_records_are_regular(tmp_path, monkeypatch, indent, end):
    texts = [f"{n} }}\n{{ é" * (n % 30) for n in range(100)]
    records = (json.dumps({"meta": [{}, {}], "text": text}, indent=indent) for text in texts)
    path = write(tmp_path / "a.jsonl", "\n".join(records).replace("\n", end))
    monkeypatch.delattr(json_records.JsonReader, "_parse_each")  # the slow way
    assert read(path, length=1 << 20) == texts


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"null", "must be a JSON object, not null"),
        (b'[{"text": "a"}]', "must be a JSON object"),
        (
            b'{"id": 1, "body": "a"}',
            '(found: "id", "body"); name the text\'s field with --text-field',
        ),
        (b'{"text": 7}', "must be a string, not 7"),
        (b'{"text": "a', "not valid JSON"),
        (b'{"text": "a"', "not valid JSON"),
        (b'{"text": "a",', "not valid JSON"),
        (b"{'text': 'a'}", "not valid JSON"),
        (b'{"text": "caf\xe9"}', "not utf-8"),
        pytest.param(
            b'{"text": "a", "b": ' + b"[" * 100_000, "nested more than 256 deep", id="deep"
        ),
    ],
)
def test_a_broken_line_is_named(tmp_path, line, cause, suffix):
    content = GOOD.encode() * 40 + b"\n" + line + b"\n" + GOOD.encode()
    path = write(tmp_path / f"a.jsonl{suffix}", gzip.compress(content) if suffix else content)
    for length in (50, 1 << 20):
        message = refusal(path, length=length)
        assert message.startswith(f"{path}, line 42: ")
        assert cause in message


def test_a_broken_array_is_refused(tmp_path):
    path = tmp_path / "a.json"
    assert "not closed" in refusal(write(path, '[{"text": "a"}, {"text": "b"}'))
    assert "line 3" in refusal(write(path, '[\n{"text": "a"},\n{"body": "b"}\n]'))
    assert read(write(path, "[]")) == []


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_files_split_by_file_block_or_line(tmp_path, newline):
    text = " \nOne.\n  Two.\n\n \t\nThree\ufeff.\n\nFour."
    path = write(tmp_path / "a.txt", f"\ufeff{text}\n \n".replace("\n", newline))
    for length in (1, 1 << 20):
        assert read(path, length=length) == [text]
        lines = ["One.", "  Two.", "Three\ufeff.", "Four."]
        assert read(path, length=length, documents="line") == lines
        assert read(path, length=length, documents="block") == ["One.\n  Two.", *lines[2:]]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16-le"])
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.txt.gz"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, name, encoding):
    text = "图书馆" * 50_000
    content = {"a.jsonl": json_lines([{"text": text}]), "a.csv": f"text\n{text}"}.get(name, text)
    data = content.encode(encoding)
    path = write(tmp_path / name, gzip.compress(data) if name.endswith(".gz") else data)
    assert read(path, encoding=encoding) == [text]
    for wrong in ("utf-8", "ascii"):
        message = refusal(path, encoding=wrong)
        assert name in message
        assert "--encoding" in message


def test_a_cut_off_character_and_an_unknown_encoding_are_refused(tmp_path):
    path = write(tmp_path / "a.txt", "图书".encode("gbk")[:-1])
    assert "--encoding" in refusal(path, encoding="gbk")
    assert "unknown --encoding" in refusal(path, encoding="base64")


STORIES = ["Tide rose.\nBoats left.", "Gulls <|endoftext|> came", "Say `<|endoftext|>`"]


@pytest.mark.parametrize(
    "separator",
    ["\n<|endoftext|>\n", "\r\n\r\n<|endoftext|>\r\n\r\n", "\n<|end_of_text|> ", "\n</s>\n"],
)
def test_end_of_text_markers_part_the_documents_of_a_text_file(tmp_path, separator):
    content = separator.join([*STORIES, ""])
    path = write(tmp_path / "a.txt", content)
    for length in 1, 1 << 20:
        assert read(path, length=length) == read(path, length=length, documents="block") == STORIES
        assert read(path, length=length, documents="line") == "\n".join(STORIES).split("\n")
    assert read(path, format="code") == [content]
    assert len(read(write(tmp_path / "manual.md", content))) == 1
    assert read(write(path, "One.<|endoftext|>Two. <|endoftext|> Three")) == [
        "One.",
        "Two.",
        "Three",
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_marker_that_ends_a_record_is_dropped_unless_it_is_spoken_of(tmp_path, name):
    marked = ["Done.<|endoftext|>", "Done. <|endoftext|>\n", "Done.\n<|end_of_text|>", "Done.</s>"]
    kept = ["", "It ends in <|endoftext|>", "<s>Struck.</s>", "<b>a</b>", *STORIES]
    path = write_records(tmp_path / name, [{"text": text} for text in marked + kept])
    assert read(path) == ["Done."] * 4 + kept


@pytest.mark.parametrize("name", ["a.txt", "wiki.train.tokens"])
def test_wikitext_gives_a_document_for_each_article(tmp_path, name):
    articles = [
        f"= {title} = \n \n It is old . \n \n = = Tides = = \n \n So x \n = y = \n holds ."
        for title in ("Quay", "Pier", "Dock")
    ]
    path = write(tmp_path / name, "".join(f" \n {article} \n" for article in articles))
    assert read(path) == read(path, length=1) == read(path, format="text") == articles


def test_joined_text_files_lose_all_their_byte_order_marks(tmp_path):
    path = write(tmp_path / "a.txt", "\ufeffOne.\r\n\ufeffTwo.\n")
    for length in 1, 1 << 20:
        assert read(path, length=length, documents="line") == ["One.", "Two."]
        assert read(path, length=length) == ["One.\nTwo."]


@pytest.mark.parametrize("length", [1, 1 << 20])
def test_a_list_of_strings_is_a_list_of_documents(tmp_path, length):
    texts = ["Tide rose.", '", "', "", "Boats\nleft."]
    for name, content in {
        "a.json": json.dumps(texts),
        "b.json": json.dumps(texts, indent=1),
        "c.jsonl": json_lines(texts),
    }.items():
        assert read(write(tmp_path / name, content), length=length) == texts


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_records_inside_a_list_are_read_by_their_path(tmp_path, name):
    record = {"version": 1, "data": [{"text": "Tide rose."}, {"text": "Boats left."}]}
    path = write_records(tmp_path / name, [record])
    assert read(path, text_field="data.text") == ["Tide rose.", "Boats left."]
    assert "--skip-broken" not in refusal(path)
    if name == "a.json":
        assert refusal(path).endswith('the list "data" has it: give --text-field data.text')


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("edge", [" ", ""])
def test_wikitext_may_lose_its_spaces_or_change_its_line_ends(tmp_path, edge, newline):
    lines = [line for n in range(3) for line in (f"= T{n} =", "", "= = Part = =", "", "Old .", "")]
    content = "".join(f"{edge}{line}{edge}{newline}" for line in lines)
    for length in 1, 1 << 20:
        texts = read(write(tmp_path / "a.txt", content), length=length)
        assert [text[:6] for text in texts] == ["= T0 =", "= T1 =", "= T2 ="]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", ["a.fa", "a.fasta.gz", "a.txt", "uniref"])
def test_fasta_gives_its_sequences(tmp_path, name, newline):
    proteins = ["MKVLAAGIVGLLLAQPSWA" * 4, "MSTNPKPQRKTKRNTNRRPQ*", "acgtN"]
    lines = [line for p in proteins for line in (">sp|P1 A > B", p[:60] + " ", "; a note", p[60:])]
    content = newline.join(lines).encode()
    path = write(tmp_path / name, gzip.compress(content) if name.endswith(".gz") else content)
    assert read(path) == read(path, length=1) == proteins
    assert "FASTA starts with a header" in refusal(write(tmp_path / "b.fa", "MKV\n>a\nMKV"))


def test_fasta_may_be_joined_commented_and_numbered(tmp_path):
    path = write(tmp_path / "a.fa", ">a #1\nACGT>b desc\nGG\n# a > b\n 61 acgt acgt ; note\n")
    assert read(path) == read(path, length=1) == ["ACGT", "GGacgtacgt"]


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
@pytest.mark.parametrize(("gap", "end"), [("\n\n", "Thanks"), ("\n", "We thank all.")])
def test_prose_below_a_quotation_is_no_fasta(tmp_path, name, gap, end):
    text = gap.join(["> Quote of the day", "ACKNOWLEDGEMENTSANDTHANKS", end])
    assert read(write(tmp_path / name, text)) == [text]
