import csv
import gzip
import io
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusforge.errors import CorpusforgeError
from corpusforge.trainers.tasks.catalogue import read_examples, task_named
from corpusforge.trainers.tasks.classify import holds_scores
from corpusforge.trainers.tasks.files import Reading
from tests.sources.helpers import read as read_documents
from tests.sources.samples import arrow, parquet
from tests.tasks.support import task_file

LABELLED = pa.table({"text": ["é, b", "c"], "label": [1, 0]})


def read(task, path, **options):
    return read_examples(task_named(task).read, path, Reading(**options))


@pytest.fixture
def written(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "count", "texts", "label"),
    [
        ("sst2/dev.tsv", 872, [0], 1),
        ("mrpc/train.tsv", 3668, [3, 4], 0),
        ("mrpc/dev.tsv", 408, [3, 4], 0),
        ("stsb/train.tsv", 5749, [7, 8], 9),
        ("stsb/dev.tsv", 1500, [7, 8], 9),
        ("lcqmc/dev.tsv", 8802, [0, 1], 2),
    ],
)
def test_native_tables_keep_every_row_and_every_quote(name, count, texts, label):
    lines = gzip.decompress(task_file(name).read_bytes()).decode().rstrip().split("\n")
    rows = [line.split("\t") for line in lines[-count:]]
    examples = read("classify", task_file(name))
    assert [e.texts for e in examples] == [tuple(row[n] for n in texts) for row in rows]
    assert [float(e.label) for e in examples] == [float(row[label]) for row in rows]
    assert holds_scores(examples) == name.startswith("stsb")


def test_the_other_native_files_have_their_known_sizes():
    assert len(read("tag", task_file("wnut17/train.conll"))) == 3394
    assert len(read("tag", task_file("wnut17/dev.conll"))) == 1009
    assert len(read("squad", task_file("squad/dev-v1.1.json"))) == 10570


def test_copa_is_the_same_as_xml_and_as_json_lines():
    def questions(*names):
        return Counter(q[1:] for name in names for q in read("choice", task_file(f"copa/{name}")))

    assert questions("copa-dev.xml") == questions("train.jsonl", "val.jsonl")
    options = ("the sun was rising.", "the grass was cut.")
    assert questions("copa-dev.xml")["My body cast a shadow over the grass because", options, 0]


@pytest.mark.parametrize(("labels", "answers"), [((7, 1, 2), [1, 0, 0]), ((0, 1, 2), [0, 1, 2])])
def test_a_number_is_a_choice_s_text_unless_all_labels_are_places(labels, answers, written):
    table = "question,choice1,choice2,choice3,label\n3+4,5,7,9,{}\n3-2,1,2,3,{}\n1+1,2.0,3,4,{}"
    questions = read("choice", written("sums.csv", table.format(*labels)))
    assert [question.answer for question in questions] == answers


@given(st.lists(st.text('ab ,;"\t\n', max_size=8), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter):
    out = io.StringIO()
    rows = [["label", "text"], *(["x", text] for text in texts), ["y", 'a "quote"']]
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    (path := tmp_path_factory.getbasetemp() / "a.csv").write_text(out.getvalue())
    try:
        examples = read("classify", path)
    except CorpusforgeError as error:
        assert delimiter == "\t" and "one cell or several rows" in str(error)
    else:
        assert [e.texts[0] for e in examples[:-1]] == texts


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", '\ufeffText,Label\r\n"é, b",1\r\n\r\nc,0\r\n,\r\n', {}),
        ("a.csv", "Reviews\n\nid;text;label;\n7;é, b;1E+00;\n8;c;0.0;\n", {}),
        ("a.tsv", "é, b\t1\nc\t0", {}),
        ("a.csv", 'text,label\n"é, b",1\ntext,label\nc,0,\n', {}),
        ("a.parquet", parquet(LABELLED), {}),
        ("a.arrow", arrow(LABELLED, pa.ipc.new_stream), {}),
        ("a.tsv", "gj04\t1\t\té, b\ngj04\t0\t*\tc\n", {}),
        ("a.tsv", "1\té, b\n0\tc", {"text_fields": ["2"], "label_field": "1"}),
        ("a.tsv", "Body\tmood\né, b\t1\nc\t0", {"text_fields": ["Body"], "label_field": "mood"}),
        ("a.tsv", "text\tlabel\né, b\t1\nc\t0".encode("utf-16"), {}),
        ("a.jsonl", '{"text": "é, b", "label": 1}\n\n{"label": "0", "text": "c"}', {}),
        ("a.json", '[{"text": "é, b", "label": 1},\n {"text": "c", "label": 0.0}]', {}),
    ],
)
def test_a_users_own_labelled_files(name, content, options, written):
    examples = read("classify", written(name, content), **options)
    assert [(e.texts, e.label) for e in examples] == [(("é, b",), "1"), (("c",), "0")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "-DOCSTART- -X- O\n\n# SYM O\nOslo NNP B-LOC\n \n\nGo VB O\n"),
        ("a.tsv", "# id = 1\r\n#\tO\r\nOslo\tB-LOC\r\n\t\r\nGo\tO"),
        (
            "a.parquet",
            parquet(pa.table({"tokens": [["#", "Oslo"], ["Go"]], "tags": [["O", "B-LOC"], ["O"]]})),
        ),
        ("a.tsv", "tokens\ttags\n# Oslo\tO B-LOC\nGo\tO"),
        (
            "a.json",
            '{"tokens": ["#", "Oslo"], "tags": ["O", "B-LOC"]} {"words": "Go", "tags": "O"}',
        ),
    ],
)
def test_a_users_own_tagged_files(name, content, written):
    sentences = [sentence[1:] for sentence in read("tag", written(name, content))]
    assert sentences == [(["#", "Oslo"], ["O", "B-LOC"]), (["Go"], ["O"])]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\tlabel\n"Great film"\t1\n Dull film\t0\n', ['"Great film"', " Dull film"]),
        ('text\tlabel\n"Great, film"\t1\nDull film \t0\n', ["Great, film", "Dull film "]),
        ('"text"\t"label"\n"Great film"\t1\n', ["Great film"]),
        ('Reviews\nlabel, text\n1, "Great, film"\n0, Dull\n', ["Great, film", "Dull"]),
    ],
)
def test_a_table_is_read_as_build_reads_it(content, texts, written):
    path = written("a.tsv", content)
    assert [example.texts[0] for example in read("classify", path)] == texts
    assert read_documents(path) == texts


def test_numbers_choose_the_columns_of_conll(written):
    path = written("a.conll", "Oslo NNP B-LOC\nsleeps VBZ O\n")
    assert read("tag", path, label_field="2")[0][1:] == (["Oslo", "sleeps"], ["NNP", "VBZ"])
    for field in "4", "pos":
        with pytest.raises(CorpusforgeError, match="a number from 1 to 3"):
            read("tag", path, label_field=field)
    path = written("a.conllu", "# text = du\n1-2\tdu\t_\t_\n1\tde\tADP\t_\n2\tle\tDET\t_\n")
    (sentence,) = read("tag", path, text_fields=["2"], label_field="3")
    assert sentence[1:] == (["de", "le"], ["ADP", "DET"])


def test_lines_above_the_header_are_counted(written, capsys):
    assert len(read("classify", written("a.csv", "Reviews\n\nof May\ntext,label\na,1"))) == 1
    assert "lines skipped above the header: 2." in capsys.readouterr().err


def test_scores_with_a_decimal_comma_are_not_taken_for_classes(written):
    assert holds_scores(read("classify", written("a.csv", "text;label\na;4,5\nb;0,25\nc;3")))


def test_a_users_own_questions(written):
    record = {"context": "a b", "question": "q", "answers": {"text": ["b"], "answer_start": [2]}}
    table = "question,context,answer,answer_start\nq,a b,b,2"
    for path in (
        written("a.jsonl", json.dumps(record)),
        written("a.csv", table),
        written("a.parquet", parquet(pa.Table.from_pylist([record]))),
    ):
        assert [query[1:] for query in read("squad", path)] == [("1", "q", "a b", ["b"], 2)]
    table = "question,choice1,choice2,choice3,label\nq,a,b,,1\nr,a,b,c,c"
    questions = [question[1:] for question in read("choice", written("b.csv", table))]
    assert questions == [("q", ("a", "b"), 1), ("r", ("a", "b", "c"), 2)]


@pytest.mark.parametrize(
    ("task", "name", "content", "message"),
    [
        ("classify", "a.tsv", "", "holds no examples"),
        ("classify", "a.tsv", "text\tlabel\n", "holds no examples"),
        (
            "classify",
            "a.tsv",
            "text\tlabel\na\t1\nb\n",
            "line 3: the header has 2 cells and this row 1",
        ),
        (
            "classify",
            "a.csv",
            "text,label\na, b,1\n",
            "line 2: the header has 2 cells and this row 3",
        ),
        ("classify", "a.csv", 'text,label\n"a,1\nb,0\n', "line 2: a quoted cell"),
        ("classify", "a.tsv", 'text\tlabel\n"a\t1\nb"\t0\n', "one cell or several rows"),
        ("classify", "a.csv", "text,label\na,\n", "line 2: the label is empty"),
        ("classify", "a.csv", "text,label,label\na,1,0\n", "two columns"),
        ("classify", "a.csv", "body,stars\na,1\nb,1", "among body, stars: give --text-field"),
        ("classify", "a.tsv", "1\ta\t0\n2\tb\t1\n", "cannot tell the text"),
        ("classify", "a.csv", b"text,label\n\xe9,1\n", "--encoding"),
        ("classify", "a.tsv.gz", gzip.compress(b"a\t1\n" * 99, mtime=0)[:-9], "cannot read"),
        ("classify", "a.xlsx", "a", "cannot tell the format"),
        ("classify", "a.jsonl", '{"text": "a", "label": 1}\n{"text": ', "line 2: not valid JSON"),
        ("classify", "a.jsonl", '{"text": "a", "label": 1}\n{"text": "b"}', 'no field "label"'),
        ("classify", "a.jsonl", '{"text": "a", "label": [1, 2]}', "must be text"),
        ("tag", "a.tsv", "words\tlabels\nIn\tO\nOslo\tB-x\n\nGo\tO", "one word in each row"),
        ("tag", "a.csv", "tokens,tags\n['In' 'Oslo'],['O' 'B-x']", "line 2: the tags are a list"),
        ("tag", "a.conll", "a\tO\nb\n", "line 2: 1 columns, not 2"),
        ("tag", "a.conllu", "1\ta\tX\t_\n2\tb\tX\t_\n", "numbers the words"),
        ("tag", "a.jsonl", '{"tokens": ["a", "b"], "tags": ["O"]}', "2 tokens and 1 tags"),
        ("choice", "a.xml", "<copa><item></copa>", "not valid XML"),
        ("choice", "a.csv", "text,choice1,choice2,label\nq,a,b,2", "from 0 to 1"),
        ("squad", "a.json", '{"data": [{"paragraphs": [{"context": "a"}]}]}', 'no field "qas"'),
    ],
)
def test_a_malformed_file_is_refused_in_one_line(task, name, content, message, written):
    with pytest.raises(CorpusforgeError, match=message) as caught:
        read(task, written(name, content))
    assert name in str(caught.value) and "\n" not in str(caught.value)


def test_a_parquet_file_with_damaged_pages_is_refused(written):
    data = bytearray(parquet(LABELLED, row_group_size=1, use_dictionary=False))
    group = pq.read_metadata(pa.BufferReader(data)).row_group(1)
    for column in range(2):
        data[group.column(column).data_page_offset + 1] = 2  # a kind of page that is passed over
    with pytest.raises(CorpusforgeError, match="1 rows where it states 2"):
        read("classify", written("a.parquet", data))


def test_the_classes_that_datasets_saves_are_understood(tmp_path):
    datasets = pytest.importorskip("datasets")
    columns = {"text": ["a", "b"], "label": [-1, 1], "tokens": [["a"], ["b", "c"]]}
    rows = datasets.Dataset.from_dict(columns | {"ner_tags": [[0], [1, 2]], "odd": [[0], [0, -1]]})
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER", "I-PER"]))
    rows = rows.cast_column("ner_tags", tags).cast_column("odd", tags)
    rows = rows.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    rows.to_parquet(tmp_path / "a.parquet")
    rows.save_to_disk(tmp_path / "saved")
    for path in tmp_path / "a.parquet", *tmp_path.glob("saved/*.arrow"):
        assert [sentence.tags for sentence in read("tag", path)] == [["O"], ["B-PER", "I-PER"]]
        assert [(e.texts, e.label) for e in read("classify", path)] == [(("b",), "1")]
        with pytest.raises(CorpusforgeError, match="row 2: the tag -1 is none"):
            read("tag", path, label_field="odd")
