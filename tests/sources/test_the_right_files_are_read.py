import glob
import gzip
import os
import re
import shutil

import pytest
import xxhash

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import open_sources, require_used
from corpusforge.sources.settings import Input
from tests.building import made_up_texts, write_jsonl
from tests.sources.helpers import read, refusal, write


def plant(root, *names):
    """Files that each hold their own name."""
    for name in names:
        record = f'{{"text": "{name}"}}' if ".json" in name else f"text\n{name}"
        write(root / name, record if re.search(r"\.(json|.sv)", name) else name)


def test_folders_and_globs_are_sorted_and_leave_out_hidden_and_built_files(tmp_path):
    plant(tmp_path, "b.txt", "a/z.md", "a/y.jsonl", ".git/c.txt", ".d.txt", "logo.png")
    plant(tmp_path, "out/README.md", "out/tokenizer.json", "half/.corpusforge/x", "half/e.txt")
    write(tmp_path / "out/manifest.json", '{"format_version": 1, "corpusforge": "0.1.0"}')
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert read(tmp_path) == ["a/y.jsonl", "a/z.md", "b.txt"]
    assert open_sources([tmp_path], Input()).skipped == [
        f"{tmp_path}/{name}" for name in (".d.txt", ".git/", "half/", "logo.png", "out/")
    ]
    (tmp_path / "a" / "loop").unlink()
    assert read(f"{tmp_path}/**") == read(f"{tmp_path}/*") == read(tmp_path)
    assert read(f"{tmp_path}/**/*.json*") == ["a/y.jsonl"]


def test_arguments_keep_their_order_and_a_file_is_read_once(tmp_path):
    plant(tmp_path, "a.txt", "b.txt")
    assert read(tmp_path / "b.txt", tmp_path, f"{tmp_path}/*.txt") == ["b.txt", "a.txt"]


def test_a_literal_path_comes_before_a_glob(tmp_path):
    plant(tmp_path, "a[1].txt", "a1.txt")
    assert read(tmp_path / "a[1].txt") == ["a[1].txt"]


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant(tmp_path, "~draft.txt")
    assert read("~draft.txt") == ["~draft.txt"]


def test_a_readme_is_data_only_among_text_files(tmp_path):
    plant(tmp_path, "set/README.md", "set/LICENSE.txt", "set/data/a.jsonl", "notes/README.md")
    assert read(tmp_path) == ["notes/README.md", "set/data/a.jsonl"]
    assert len(open_sources([tmp_path], Input()).skipped) == 2


def test_records_are_data_even_if_they_are_named_like_a_notice(tmp_path):
    plant(tmp_path, "LICENSE", "README.md", "license_set.jsonl", "readme.jsonl")
    assert read(tmp_path) == read(tmp_path, format="json") == ["license_set.jsonl", "readme.jsonl"]


def test_names_that_are_not_utf_8_reach_the_manifest(tmp_path):
    write(tmp_path / "in" / os.fsdecode(b"\xe9.png"), "")
    write_jsonl(tmp_path / "in" / os.fsdecode(b"caf\xe9.jsonl"), [*made_up_texts(3), {"text": 1}])
    skip = {"input.broken_records": "skip"}
    corpus = corpusforge.build("bert", tmp_path / "in", tmp_path / "out", settings=skip).corpus
    assert corpus.inputs[0]["name"] == "caf?.jsonl" and "caf?.jsonl:4: " in corpus.broken[0]
    assert corpus.skipped == ["?.png"]


def test_what_cannot_be_read_is_named(tmp_path):
    plant(tmp_path, "corpus")
    assert "no such file" in refusal(tmp_path / "a.jsonl")
    assert "no such file" in refusal("")
    assert "input.format" in refusal(tmp_path / "corpus")
    assert read(tmp_path / "corpus", format="text") == ["corpus"]
    assert "nothing to read" in refusal(tmp_path)
    assert "nothing to read" in refusal(tmp_path / "*.txt")
    assert "no input" in refusal()
    (tmp_path / "gone.txt").symlink_to(tmp_path / "nowhere")
    assert "gone.txt" in refusal(tmp_path)
    os.mkfifo(tmp_path / "pipe.jsonl")
    assert "is a pipe" in refusal(tmp_path / "pipe.jsonl")


def test_small_files_share_a_slice(tmp_path):
    plant(tmp_path, *(f"{index}.txt" for index in range(50)))
    assert len(list(open_sources([tmp_path], Input()).slices())) == 1


def test_inputs_are_described_and_fingerprinted_without_their_location(tmp_path):
    packed = gzip.compress(b'{"text": "a"}')
    for name in ["a.jsonl.gz", "b/c.jsonl.gz"]:
        write(tmp_path / name, packed)
    sources = open_sources([tmp_path], Input())
    assert sources.description.startswith('2 JSON Lines files (gzip), text from field "text"')
    assert sources.fingerprints() == [
        {"name": name, "size": len(packed), "xxh3_128": xxhash.xxh3_128_hexdigest(packed)}
        for name in ["a.jsonl.gz", "b/c.jsonl.gz"]
    ]


@pytest.mark.parametrize(
    ("trained", "held_out"),
    [
        ("train.jsonl", "valid.jsonl test.jsonl"),
        ("Train.tsv", "dev.tsv"),
        ("train.txt", "test.txt"),
        ("train/0.txt train/1.txt", "test/0.txt"),
        ("en/train/a.jsonl", "en/validation/a.jsonl"),
        ("split=train/0.jsonl", "split=test/0.jsonl"),
        ("data/train-00000-of-00002.jsonl", "data/valid-00001-of-00002-5e8a61c2d09f.jsonl"),
        ("c4-train.00000-of-01024.json", "c4-validation.00000-of-00008.json"),
        ("ptb.train.txt", "ptb.valid.txt ptb.test.txt"),
        ("train.tsv", "dev_matched.tsv"),
        ("en_train_large.jsonl", "en_test.jsonl"),
        ("train/a.py", "test/a.py"),
    ],
)
def test_splits_are_refused_and_the_advised_glob_gives_the_training_one(
    tmp_path, trained, held_out
):
    folder = tmp_path / "set"
    plant(folder, *trained.split(), *held_out.split())
    archive = shutil.make_archive(tmp_path / "set", "zip", folder)
    for source in folder, f"{folder}/**", f"file://{folder}", archive:
        message = refusal(source)
        assert any(name in message for name in held_out.split())
        assert read(re.search("'(.*)'", message)[1]) == trained.split()
    assert read(folder / held_out.split()[0]) == held_out.split()[:1]


def test_a_split_that_is_named_is_read_and_the_summary_says_so(tmp_path):
    plant(tmp_path, "00.jsonl", "val.jsonl", "test/a.jsonl", "test/b.jsonl")
    assert refusal(tmp_path).endswith(f"to train on, such as '{tmp_path}/00.jsonl'")
    assert read(tmp_path / "test") == ["test/a.jsonl", "test/b.jsonl"]
    named = [tmp_path / "00.jsonl", tmp_path / "val.jsonl"]
    assert read(*named) == ["00.jsonl", "val.jsonl"]
    assert "validation split" in open_sources(named, Input()).description


@pytest.mark.parametrize(
    "names",
    [
        "blood-test.txt night-train.txt tide.txt",
        "blood-test.jsonl latest.jsonl train.jsonl",
        "test-drive.txt train.txt",
        "evaluation.md installation.md reference.md training.md walkthrough.md",
        "driving-test-1-of-2.txt tide.txt",
        "dev/setup.md test.md tide.md validation.md",
        "_index.md _posts/a.md md5.txt",
        "a.py test.py test/b.py tests/c.py train.py train/d.py",
        "test/a.py tests/b.py",
    ],
)
def test_articles_and_programs_may_have_any_name(tmp_path, names):
    plant(tmp_path, *names.split())
    assert sorted(read(tmp_path)) == sorted(names.split())


def test_side_files_are_skipped_and_listed(tmp_path):
    others = "_SUCCESS _temporary/0/part-0.jsonl md5sums.txt SHA256SUMS.txt CHANGELOG.md make.py"
    others += " removed/1_url/00000.jsonl MANIFEST.txt cache-0123456789abcdef.arrow"
    plant(tmp_path, "part-0.jsonl", ".notes/b.jsonl", *others.split())
    write(tmp_path / "part-0.jsonl", '{"text": "part-0.jsonl"}' + " " * 99)
    write(tmp_path / "de_sums.txt", f"{'3f' * 32}  part-0.jsonl\n")
    others += " de_sums.txt"
    for source in str(tmp_path), f"file://{tmp_path}":
        assert read(source) == ["part-0.jsonl"]
        skipped = set(open_sources([source], Input()).skipped)
        assert skipped == {f"{source}/{name}" for name in [".notes/", *others.split()]}
    assert read(tmp_path / ".notes") == [".notes/b.jsonl"]


def test_a_file_beside_its_compressed_copy_is_refused(tmp_path):
    plant(tmp_path, "a.jsonl")
    copy = write(tmp_path / "a.jsonl.gz", gzip.compress(b'{"text": "a.jsonl"}'))
    assert "both a.jsonl and a.jsonl.gz" in refusal(tmp_path)
    assert "copy" in open_sources([tmp_path / "a.jsonl", copy], Input()).description
    assert read(copy) == ["a.jsonl"]


PROGRAM = {
    "Makefile": "all:\n\tcc a.c\n",
    "README.md": "# Tides\r\n\r\n",
    "__init__.py": "",
    "a.py": "\ufeffdef f():\r\n\treturn 1  \r\n\r\n" + "# <|endoftext|>\n" * 60,
    "b.js": '{"text": "a"}\n',
    "en.json": '{"text": "The tide rose at Lake Tarn, and the boats left."}\n',
    "index.html": "<!DOCTYPE html><html></html>\n",
    "md5sum.c": "int main;\n",
    "package.json": '{"name": "tides"}\n',
    "requirements.txt": "numpy\n",
    "test/test.py": "assert f()\n",
}
BINARIES = {
    "a.o": b"\x7fELF\0",
    "a.zip": b"PK\3\4",
    "blob": b"\xc3\x28\xa0",
    "cut.gz": gzip.compress(b"1,2")[:12],
    "cut.json.gz": gzip.compress(b"[1]")[:12],
    "logo.png": b"\x89PNG",
    "samples/a.csv.gz": gzip.compress(b"1,2"),
    "samples/big5.txt": "潮水".encode("big5"),
}


@pytest.mark.parametrize("format", ["auto", "text"])
def test_a_folder_of_code_is_read_byte_for_byte_without_its_binary_files(tmp_path, format):
    for name, content in (PROGRAM | BINARIES).items():
        write(tmp_path / name, content)
    assert read(tmp_path, format=format) == list(PROGRAM.values())
    skipped = open_sources([tmp_path], Input(format=format)).skipped
    assert skipped == [f"{tmp_path}/{name}" for name in BINARIES]
    assert read(tmp_path / "b.js", format=format) == [PROGRAM["b.js"]]


@pytest.mark.parametrize("name", ["data.jsonl", "data.csv", "data.json", "input.txt"])
def test_a_script_beside_data_is_skipped_unless_all_is_said_to_be_code(tmp_path, name):
    plant(tmp_path, name)
    write(tmp_path / "prepare.py", "1\n")
    assert read(tmp_path) == [name]
    assert read(tmp_path, format="code") == [(tmp_path / name).read_text(), "1\n"]


def test_code_stays_exact_among_texts_and_does_not_hide_an_archive(tmp_path):
    write(tmp_path / "a/notes.txt", "The tide rose.\n" * 9)
    write(tmp_path / "a/test.py", "pass\r\n")
    assert read(tmp_path / "a", format="text")[1] == "pass\r\n"
    shutil.make_archive(tmp_path / "b/data", "tar", tmp_path / "a")
    write(tmp_path / "b/download.sh", "wget data.tar\n")
    assert read(tmp_path / "b") == read(tmp_path / "a/notes.txt")


@pytest.mark.parametrize(
    ("key", "value", "idle", "used"),
    [
        ("documents", "line", "a.jsonl", "a.txt"),
        ("text_field", "body", "a.txt", "a.jsonl"),
        ("quotes", "cells", "a.jsonl", "a.tsv"),
        ("encoding", "gbk", "a.parquet", "a.txt"),
    ],
)
def test_a_setting_that_does_nothing_for_these_files_is_refused(tmp_path, key, value, idle, used):
    plant(tmp_path, idle, used)
    options = Input(**{key: value})
    with pytest.raises(CorpusforgeError, match=f"input.{key} is {value}, which does nothing"):
        require_used(options, [open_sources([tmp_path / idle], options)])
    require_used(options, [open_sources([tmp_path], options)])


def test_records_that_are_named_after_their_corpus_are_its_split(tmp_path):
    plant(tmp_path, "web.jsonl", "web.valid.jsonl")
    assert "several splits (one file is web.valid.jsonl)" in refusal(tmp_path)


def test_a_column_of_texts_is_not_advised_to_be_skipped(tmp_path):
    message = refusal(write(tmp_path / "a.json", '{"text": ["Tide rose.", "Boats left."]}'))
    assert "a record of its own" in message and "--skip-broken" not in message


def fill(root, **sizes):
    """Files of about these sizes. In a name, "__" stands for a slash and the last "_" for a dot."""
    for key, size in sizes.items():
        name = ".".join(key.replace("__", "/").rsplit("_", 1))
        text = "tide," * (size // 5)
        write(root / name, f'{{"text": "{text}"}}\n' if ".json" in name else text)


@pytest.mark.parametrize(
    ("sizes", "skipped"),
    [
        ({"prepare_py": 100, "samples__a_jsonl": 9000}, ["prepare.py"]),
        ({"a_py": 9000, "b_py": 9000, "prompts_jsonl": 50}, ["prompts.jsonl"]),
        ({"a_py": 900, "guide_md": 900, "tests__data__a_jsonl": 50}, ["tests/data/a.jsonl"]),
        ({"conf_py": 100, "index_rst": 500, "tides_rst": 500}, ["conf.py"]),
        ({"guide_md": 500, "logo_svg": 9000}, ["logo.svg"]),
        ({"load_py": 100, "1_json": 500, "2_json": 500}, ["load.py"]),
        ({"README_md": 9000, "data__a_jsonl": 50}, ["README.md"]),
        ({"a_jsonl": 9000, "queries_txt": 500, "run_log": 500}, ["run.log"]),
    ],
)
def test_the_side_with_four_fifths_of_the_bytes_is_read(tmp_path, sizes, skipped):
    fill(tmp_path, **sizes)
    sources = open_sources([tmp_path], Input())
    assert sources.skipped == [f"{tmp_path}/{name}" for name in skipped]
    assert len(sources.inputs) == len(sizes) - len(skipped)


@pytest.mark.parametrize(
    "sizes",
    [
        {"a_py": 900, "lib__b_c": 900, "a_jsonl": 900},
        {"prepare_py": 9000, "train_jsonl": 50},
        {"prepare_py": 9000, "data__a_json": 50},
        {"a_txt": 50, "pages__a_html": 500, "pages__b_html": 500},
        {"a_jsonl": 50, "README_txt": 200_000},
        {"a_jsonl": 50, "urls_txt": 200_000},
        {"en__a_jsonl": 50, "en_removed__a_jsonl": 500},
    ],
)
def test_several_kinds_are_listed_with_globs_that_share_out_the_files(tmp_path, sizes):
    fill(tmp_path, **sizes)
    message = refusal(tmp_path)
    assert len(re.findall(r"(bytes|MB) in \d+ file", message)) >= 1
    patterns = re.findall("'(.*?)'", message)
    matches = [path for pattern in patterns for path in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    assert sorted(matches) == sorted(map(str, tmp_path.rglob("*.*")))


def test_images_are_no_text_to_lose_and_an_archive_may_be(tmp_path):
    fill(tmp_path / "in", captions_jsonl=500)
    write(tmp_path / "in/a.png", b"\x89PNG" + bytes(9000))
    assert len(read(tmp_path / "in")) == 1
    fill(tmp_path / "more", a_txt=9000)
    shutil.make_archive(tmp_path / "in/more", "tar", tmp_path / "more")
    assert "more text to skip than to read (archive" in refusal(tmp_path / "in")


def test_an_archive_is_read_and_not_the_lists_of_its_files(tmp_path):
    plant(tmp_path / "articles", "a.txt")
    shutil.make_archive(tmp_path / "in/oa", "gztar", tmp_path / "articles")
    write(tmp_path / "in/oa.2024.filelist.txt", "File\tCitation\n" + "a.txt\tJ Tides. 2003\n" * 9)
    write(tmp_path / "in/oa.2024.filelist.csv", "File,Citation\na.txt,J Tides. 2003\n")
    assert read(tmp_path / "in") == ["a.txt"]


def test_a_test_split_is_refused_beside_files_of_any_size(tmp_path):
    fill(tmp_path, train_txt=500, test_txt=50, books_txt=9000)
    assert "several splits (one file is test.txt)" in refusal(tmp_path)


def test_another_tools_manifest_does_not_hide_its_folder(tmp_path):
    plant(tmp_path, "a/x.jsonl", "b/y.jsonl", "b/tokenizer.json")
    write(tmp_path / "b/manifest.json", '{"files": ["y.jsonl"]}')
    assert read(tmp_path) == read(f"file://{tmp_path}") == ["a/x.jsonl", "b/y.jsonl"]


LISTS = {
    "urls.txt": "https://example.org/a.html\nhttps://example.org/b?page=2\n",
    "labels.json": '["negative", "very positive"]',
    "train_files.txt": "part-0.jsonl\n",
    "id2label.json": '{"0": "negative"}',
    "metadata.csv": "file,author\na.txt,Ann\n",
    "classes.txt": "0\tWorld\n1\tSci/Tech\n",
}


@pytest.mark.parametrize("data", ["a.jsonl", "a.json", "a.csv", "a.txt"])
def test_lists_beside_data_are_skipped_and_listed(tmp_path, data):
    for name, content in LISTS.items():
        write(tmp_path / name, content)
    plant(tmp_path, data)
    assert read(tmp_path) == [data]
    assert len(open_sources([tmp_path], Input()).skipped) == len(LISTS)
    assert read(tmp_path / "labels.json") == ["negative", "very positive"]


def test_a_list_is_told_by_both_its_name_and_its_content(tmp_path):
    write(tmp_path / "a.jsonl", '{"text": "A tide."}')
    write(tmp_path / "index.jsonl", '{"text": "An index"}')
    write(tmp_path / "labels.txt", "Labels peel off.")
    write(tmp_path / "genome.txt", "ACGT" * 15 + "\n" + "ACGT")
    write(tmp_path / "speakers.txt", "Ann Lee\nBo\n")
    write(tmp_path / "tags.txt", "Ann Lee\nBo\n")
    assert open_sources([tmp_path], Input()).skipped == [f"{tmp_path}/tags.txt"]
    assert read(f"{tmp_path}/t*.txt") == ["Ann Lee\nBo"]
