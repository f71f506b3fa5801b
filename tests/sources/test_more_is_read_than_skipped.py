"""Mixed folders: the corpus is read, or the refusal names it. It is never passed over."""

import bz2
import gzip
import io
import re
import zipfile

import pytest

import corpusforge
from corpusforge.commands.text_input import read_texts
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from tests.engine.support import tiny_tokenizer
from tests.sources.helpers import read, read_skipping, refusal, write

SENTENCE = "The tide rose over the bridge."
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 300000000\n"
NOISE = bytes(range(256)) * 80


def prose(size):
    return f"{SENTENCE}\n" * (size // 31)


def records(count, field="text"):
    return f'{{"{field}": "{SENTENCE}"}}\n' * count


def code(size):
    return "x = f(1)\n\n" * (size // 10)


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def folder(root, files):
    for name, content in files.items():
        write(root / name, content)
    return root


def names_read(source, **options):
    return [file.name for file in open_sources([source], Input(**options)).inputs]


def only_text(value):
    return value if isinstance(value, str) and len(value) < 30 else ""


@pytest.mark.parametrize("companion", ["download.sh", "README.md"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("corpus.7z", b"7z\xbc\xaf" + NOISE),
        ("corpus.jsonl.lz4", b"\x04\x22\x4d\x18" + NOISE),
        ("a.pdf", b"%PDF-1.4\n" + NOISE),
        ("a.docx", zipped({"[Content_Types].xml": NOISE})),
        ("a.dat", prose(9000).encode("utf-16")),
        ("a.sqlite", b"SQLite format 3\0" + NOISE),
        ("a.orc", b"ORC\0\0" + NOISE),
        ("a.unheard", NOISE),
        ("a.tokens", prose(9000)),
        ("part.00000", records(300)),
    ],
    ids=only_text,
)
def test_what_goes_with_a_corpus_is_not_read_in_its_place(tmp_path, companion, name, content):
    message = refusal(folder(tmp_path, {companion: code(500), name: content}))
    assert f"in 1 file: '{tmp_path}/**/*.{name.split('.')[-1]}'" in message


@pytest.mark.parametrize("skips", ["stop", "skip"])
@pytest.mark.parametrize("name", ["en/0.parquet", "data/train.json.gz", "a.zip", "a.7z", "a.txt"])
@pytest.mark.parametrize("other", ["load.py", "a.jsonl"])
def test_a_checkout_without_its_large_files_says_to_pull_them(tmp_path, other, name, skips):
    folder(tmp_path, {other: records(99), "README.md": prose(900), name: POINTER})
    assert "git lfs pull" in refusal(tmp_path, broken_records=skips)


@pytest.mark.parametrize(
    ("wanted", "beside"),
    [
        ({"data/a.jsonl": records(160)}, {"load.py": code(3000), "README.md": prose(9000)}),
        ({"a.jsonl": records(9)}, {"DATASHEET.md": prose(900), "CONTRIBUTING.md": prose(900)}),
        ({"a.jsonl": records(9)}, {"images.zip": zipped({"a.png": NOISE}), "index.bin": NOISE}),
        ({"a.md": prose(900)}, {"a.drawio": "<mxfile>" * 999, "model.safetensors": POINTER}),
        ({"a.md": prose(900)}, {"package.json": '{"name": "x"}', "a/_category_.json": "{}"}),
        ({"a.md": prose(900)}, {"a.js": code(90), "package-lock.json": records(3000, "a")}),
        ({"en/a.jsonl": records(9)}, {"en_removed/a.jsonl": records(5)}),
        ({"dups_removed/a.jsonl": records(9)}, {"README.md": prose(90)}),
        ({"a/a.jsonl": records(9), "stopwords_removed/a.jsonl": records(5)}, {}),
        ({"a.jsonl": records(1), "changes.txt": prose(900), "license-to-kill.txt": prose(900)}, {}),
        ({"a.py": code(9000), "database/notes.txt": "Tide.\n"}, {"a.so": NOISE}),
        ({"a.py": code(900), "a.ipynb": prose(9000), "test.yaml": "a", "train.yaml": "b"}, {}),
        ({"a.py": code(9000), "train.en": prose(900)}, {"test.en": prose(90), "part": records(9)}),
    ],
)
def test_an_ordinary_folder_is_read_and_the_rest_is_listed(tmp_path, wanted, beside):
    sources = open_sources([folder(tmp_path, wanted | beside)], Input())
    assert {file.name for file in sources.inputs} == set(wanted)
    assert set(sources.skipped) == {f"{tmp_path}/{name}" for name in beside}


@pytest.mark.parametrize(
    "beside",
    [
        {"metadata.jsonl": records(500, "caption")},
        {"a.db": b"SQLite format 3\0" + NOISE},
        {"tool": NOISE, **{f"news/{n}": prose(200) for n in range(9)}},
        {"more.zip": zipped({"a.png": NOISE, "b.txt": prose(2000)})},
        {
            "saved/state.json": '{"_data_files": []}',
            "saved/dataset_info.json": "{}",
            "saved/more/b.jsonl": records(99),
        },
        {"saved/dataset_dict.json": '{"splits": ["train"]}', "saved/b.jsonl": records(99)},
    ],
)
def test_skipped_text_is_weighed_wherever_it_lies(tmp_path, beside):
    assert "more text to skip" in refusal(folder(tmp_path, {"a.txt": prose(999), **beside}))


def test_splits_of_an_unknown_type_are_splits_beside_a_script_too(tmp_path):
    folder(tmp_path, {"prep.py": code(500), "train.en": prose(9000), "test.en": prose(900)})
    assert "input.format" in refusal(tmp_path)
    assert "several splits (one file is test.en)" in refusal(tmp_path, format="text")


@pytest.mark.parametrize("other", [{"test.jsonl": records(1)}, {"a.py": code(90)}])
def test_archives_side_by_side_keep_the_rules_of_one_folder(tmp_path, other):
    folder(tmp_path, {"a.zip": zipped({"train.jsonl": records(9)}), "b.zip": zipped(other)})
    globs = re.findall("'(.*?)'", refusal(tmp_path))
    assert list(map(names_read, globs)) == [["train.jsonl"], list(other)]
    write(tmp_path / "b.zip", zipped({"a.png": NOISE}))
    assert names_read(tmp_path) == ["train.jsonl"]


def test_a_built_folder_is_listed_as_skipped_or_named_as_built(tmp_path):
    folder(tmp_path, {"a.txt": SENTENCE, "out/.corpusforge/a": "", "out/README.md": SENTENCE})
    for source in str(tmp_path), f"file://{tmp_path}":
        assert open_sources([source], Input()).skipped == [f"{source}/out/"]
        assert "is a built folder" in refusal(f"{source}/out")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.jsonl.gz", b""),
        ("b.txt.gz", b"\x1f\x8b"),
        ("b.txt.bz2", bz2.compress(b"Tide.")[:9]),
        ("b.jsonl.gz", bytes(8) + gzip.compress(NOISE)[8:]),
        ("b.txt.gz", bytes(8) + gzip.compress(NOISE)[8:]),
        ("b.jsonl", records(9).encode("utf-16-le")),
    ],
    ids=only_text,
)
def test_a_damaged_file_of_many_records_is_never_skipped(tmp_path, name, content):
    folder(tmp_path, {"a.jsonl": records(999), name: content})
    for source in tmp_path, tmp_path / name:
        assert name in refusal(source, broken_records="skip")


def test_a_text_file_that_is_none_is_one_broken_record(tmp_path):
    folder(tmp_path, {"a.txt": SENTENCE, "b.txt": NOISE, "c.txt": "<html></html>", "d.txt": "Ebb."})
    texts, broken = read_skipping(tmp_path)
    assert texts == [SENTENCE, "Ebb."] == read(f"{tmp_path}/[ad].txt")
    assert len(broken) == 2 and "c.txt:1: the file is a web page" in broken[1]
    assert "b.txt" in refusal(tmp_path)
    assert "b.txt" in refusal(tmp_path, documents="line", broken_records="skip")


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("b.jsonl", records(300, "body"), 300),
        ("b.txt", f"é{prose(9000)}".encode("cp1252"), 1),
        ("b.txt", NOISE, 1),
    ],
    ids=only_text,
)
def test_broken_records_may_not_outweigh_the_others(tmp_path, name, content, count):
    def build(good):
        source = folder(tmp_path / "in", {"a.jsonl": records(good), name: content})
        options = {"tokenizer": tiny_tokenizer(), "settings": {"input.broken_records": "skip"}}
        return corpusforge.build("corpus", source, tmp_path / f"out{good}", **options).corpus

    with pytest.raises(CorpusforgeError, match=f"skip more than it reads.*{name}:1"):
        build(3)
    with pytest.raises(CorpusforgeError, match=f"skip more than it reads.*{name}:1"):
        list(read_texts(open_sources([tmp_path / "in"], Input(broken_records="skip")), 1))
    corpus = build(600)
    assert (corpus.total("documents"), corpus.total("broken_records")) == (600, count)
