import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.formats import csv as csv_records
from tests.sources.helpers import read, refusal, write

TEXTS = ["Tide, rose;\n\nboats\tlifted", '"Gulls," she said', "NA", "", "007", "图书馆"]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "delimiter"),
    [("a.csv", ","), ("a.csv", ";"), ("a.csv", "\t"), ("a.tsv", "\t"), ("a.tsv", ",")],
)
def test_what_pythons_csv_writes_is_read_back(tmp_path, name, delimiter, newline, quoting):
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    writer.writerows([["Our articles", ""], [], ["Id", " TEXT"], ["", ""], *enumerate(TEXTS), []])
    path = write(tmp_path / name, "\ufeff" + content.getvalue().replace("\n", newline))
    assert read(path) == read(path, length=1) == TEXTS


@pytest.mark.parametrize(
    "texts",
    [
        ['"Gulls," she said', "plain"],
        ['"Well, yes"', "well, no"],
        ['"Never closed', "plain"],
        ['"Whole"', "plain"],
        ['"Well, yes"', 'a 5" disk'],
    ],
)
def test_quotes_in_a_tsv_without_quoting_are_text(tmp_path, texts):
    rows = "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    assert read(write(tmp_path / "a.tsv", f"id\ttext\n{rows}")) == texts


def test_a_tsv_that_can_be_read_in_two_ways_is_refused_until_one_is_named(tmp_path):
    path = write(tmp_path / "a.tsv", 'id\ttext\n1\t"It opens\n2\tand closes"\n')
    assert "input.quotes" in refusal(path)
    assert read(path, quotes="text") == ['"It opens', 'and closes"']
    assert read(path, quotes="cells") == ["It opens\n2\tand closes"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\nyes, and; no\n"two\nlines"', ["yes, and; no", "two\nlines"]),
        ("Text\nid,text\n1,a\n", ["a"]),
        ("Text,text\na,b\n", ["b"]),
        ('id,text\n1,a 5" disk\n', ['a 5" disk']),
        ('id, text\n1, a\n2, "b, c"\n3, " d"\n', ["a", "b, c", " d"]),
        ("id,text\n1, a\n", [" a"]),
        ('id,"Date\n(UTC)",text\n1,2,a\n', ["a"]),
        ('\ufeff"Date\r\n(UTC)";text\r\n2;a\r\n', ["a"]),
        ('"Report\nid,text\n1,"a"\n', ["a"]),
        ("Report, 2024\nid;text\n1;a\n", ["a"]),
        (",Report,\n,id,text\n,1,a\n", ["a"]),
        ("id,text", []),
        ("", []),
    ],
)
def test_the_header_is_found(tmp_path, content, texts):
    assert read(write(tmp_path / "a.csv", content)) == texts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('id,text\n1,"a\nb"\n2,c,d\n', "line 4: the header has 2 cells and this row 3"),
        ('id,text\n1,"a\n2,b\n', "line 2: a quoted cell"),
        ('id,text\n1,a\n2,"b" c\n', "line 3: a quoted cell"),
        ("kind;body\ntext;a\n", '(found: "kind", "body")'),
        (",kind,body\n0,text,a\n1,image,b\n", '(found: "", "kind", "body")'),
        ('id,body\n1,"A long\ntext\nwraps"\n2,b\n', '(found: "id", "body")'),
        ('id,body\n1,"Use\nsound, text, film\nand, so, on"\n', '(found: "id", "body")'),
        ("id\tbody\n1\tUse sound, text, film\n2\ta, b, c\n", '(found: "id", "body")'),
        ('id,"a\nb",text\n1,2\n', "line 3: the header has 3 cells and this row 2"),
        ("text,text\na,b\n", "two columns"),
        ("```csv\ntext\nTide.\n```\n", "inside a Markdown fence"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, content, cause):
    assert cause in refusal(write(tmp_path / "a.csv", content))


@pytest.mark.parametrize("rows", ['0,"Tide rose."\n1,"Boats left."\n', "Tide rose.\nBoats left.\n"])
def test_a_table_without_a_header_is_refused(tmp_path, rows):
    assert "the header is missing" in refusal(write(tmp_path / "a.csv", rows))


def test_a_header_may_have_years_and_sentences(tmp_path):
    assert read(write(tmp_path / "a.csv", "text,2019,Tell us more.\na,1,b\n")) == ["a"]
    path = write(tmp_path / "b.csv", "id,Tell us more.\n1,b\n")
    assert read(path, text_field="Tell us more.") == ["b"]
    assert '"body", "2019"' in refusal(write(path, "body,2019\na,1\n"))


def test_joined_tables_may_repeat_their_header(tmp_path):
    path = write(tmp_path / "a.csv", "\ufeffid,text\r\n1,a\r\n\ufeffid,text\r\n2,text\r\n")
    assert read(path) == read(path, length=1) == ["a", "text"]


@pytest.mark.parametrize("columns", [25_000, 60_000])
def test_a_very_wide_table_is_read(tmp_path, columns):
    header = ",".join(f"c{index}" for index in range(columns))
    path = write(tmp_path / "a.csv", f"{header},text\n" + f"{'0,' * columns}Tide rose.\n" * 2)
    assert read(path) == ["Tide rose."] * 2


@given(
    st.lists(
        st.sampled_from(["a", "é", " ", '"', '""', ",", ",", "\n", "\r\n", "text"]), max_size=14
    )
)
def test_both_parsers_give_the_same_rows(tmp_path_factory, parts):
    path = write(tmp_path_factory.getbasetemp() / "both.csv", "a,text\n" + "".join(parts))

    def outcome(**options):
        try:
            return read(path, **options)
        except CorpusforgeError as error:
            return str(error)

    with patch.object(csv_records, "_regular_table", return_value=None):
        by_python = outcome()
    assert outcome() == outcome(length=1) == by_python


@pytest.mark.parametrize("texts", [["a", "b", "a"], []])
def test_a_stream_of_categories_from_polars_is_read(tmp_path, texts):
    polars = pytest.importorskip("polars")
    polars.DataFrame({"text": texts}, {"text": polars.Categorical}).write_ipc_stream(
        tmp_path / "a.arrow"
    )
    assert read(tmp_path / "a.arrow") == texts
