"""A user's mistake is one clear line and a non-zero exit, and changes nothing on disk."""

import re

import pytest

import corpusforge
from tests.building import BPE, UNIGRAM, made_up_texts, write_jsonl
from tests.engine.support import arguments, contents, tiny_tokenizer

GOOD = "".join(f'{{"text": "{text}"}}\n' for text in made_up_texts(40))


@pytest.fixture
def refused(command, tmp_path):
    def check(words, pattern):
        before = contents(tmp_path)
        code, summary, messages = command(*words)
        *stages, line = messages.splitlines()

        assert (code, summary) == (1, "")
        assert all(re.match("Compiling|Tokenising|Writing|Counting", stage) for stage in stages)
        assert re.match(f"error: .*{pattern}", line), line
        assert contents(tmp_path) == before

    return check


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (None, r"no such file.*in\.jsonl"),
        ('{"body": "Tide rose.", "id": 1}\n', r'"text".*body.*id'),
        (GOOD + '{"text": "cut\n' + GOOD + "{also\n", r"in\.jsonl\D+41\b"),
        ("", "the corpus is empty"),
        ('{"text": " "}\n', "the corpus is empty"),
        ('{"text": "Tide rose. Boats lifted. Gulls left."}\n', "no honest next_sentence"),
        ('{"text": "图书馆今天关门 a"}\n' * 9, r"turns 88% .* unknown token.*max_unknown=1"),
    ],
    ids=["missing", "field", "broken", "empty", "blank", "one document", "unknown"],
)
def test_bad_input(refused, tmp_path, text, pattern, workers):
    if text is not None:
        (tmp_path / "in.jsonl").write_text(text, "utf-8")
    words = arguments(tmp_path / "in.jsonl", tmp_path / "new" / "out", f"--workers={workers}")
    refused(words, pattern)


@pytest.mark.parametrize(
    ("option", "pattern"),
    [
        ("--set=select.rat=0.2", r"unknown key select\.rat \(known there: .*rate"),
        ("--set=colour=red", "unknown key colour"),
        ("--set=tasks.a.rows.knd=1", r"unknown key tasks\.a\.rows\.knd \(known there: kind"),
        ("--set=select.rate=2", r"select\.rate is 2, but should be less than or equal to 1"),
        ("--set=rows.kind=poems", r"rows\.kind is 'poems'"),
        ("--set=corrupt.mask=0.5", "corrupt: the shares of mask, random, keep must add up to 1"),
        ("--set=select.unit=entity", r"text\.entities"),
        ("--set=seed.x=1", r"seed"),
        ("--set=seed", "--set seed has no value"),
        ("--set=seed=[", "the value of seed is not YAML"),
        ("--max-length=3", "max_length is 3"),
        ("--validation=1", "validation is 1"),
        ("--workers=0", "--workers is 0"),
        ("--memory=lots", "--memory is 'lots'"),
        ("--memory=100MB", r"needs about \d+ MB, more than the 100 MB of --memory"),
        ("--tokenizer=./nothing.json", r"no tokenizer at nothing\.json"),
        ("--output=ftp://me:secret@example.invalid/out", r"ftp://example\.invalid/out cannot hold"),
    ],
)
def test_bad_options(refused, source, out, option, pattern):
    refused(arguments(source, out, option), pattern)


@pytest.mark.parametrize(
    ("yaml", "pattern"),
    [
        (None, "no recipe .*bert, bert-wwm"),
        ("", "has no keys"),
        ("rows: {kind", "is not YAML"),
        ("rows: {}", r"rows\.kind is missing"),
        ("rows: {kind: stream}\nmodel: gpt\nsead: 1", "unknown key sead"),
        ("rows: {kind: stream}\nmodel: gpt\nseed: 1\nseed: 2", "has the key seed twice"),
    ],
)
def test_bad_recipes(refused, source, out, tmp_path, yaml, pattern):
    if yaml is not None:
        (tmp_path / "mine.yaml").write_text(yaml)
    refused(arguments(source, out, recipe=tmp_path / "mine.yaml"), pattern)


def test_a_tokenizer_without_a_mask_token(refused, source, out):
    tokenizer = tiny_tokenizer(("[PAD]", "[UNK]", "[CLS]", "[SEP]"))
    refused(arguments(source, out, "--tokenizer", tokenizer), "no mask token")


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "train"])
def test_an_output_folder_that_holds_something_else(refused, source, out, name):
    out.mkdir()
    write_jsonl(out / name, ["mine"])
    refused(arguments(source, out, "--overwrite"), f"{name}.* corpusforge.*new")


def test_an_output_that_is_a_file(refused, source):
    refused(arguments(source, source, "--overwrite"), "is a file")


def test_verifying_what_is_no_dataset(refused, tmp_path):
    refused(["verify", tmp_path], "is not a built dataset")


def test_two_text_fields(refused, source, out):
    refused(arguments(source, out, "--text-field=title", "--text-field", "text"), "given twice")


def test_an_input_setting_that_does_nothing(refused, source, out):
    refused(arguments(source, out, "--documents=line"), "input.documents is line.*leave it out")


def test_turns_that_would_run_together(refused, command, tmp_path, out):
    source = write_jsonl(tmp_path / "turns.jsonl", [{"turns": ["Is the tide in", "Yes"]}] * 9)
    options = {"settings": {"input.records": "dialogue"}, "validation": 0, "workers": 1}
    for name, tokenizer in ("bpe", BPE), ("unigram", UNIGRAM):
        corpusforge.build("corpus", source, tmp_path / name, tokenizer=tokenizer, **options)
    refused(["build", "roberta", tmp_path / "bpe", "-o", out], "would run together")
    assert command("build", "roberta", tmp_path / "unigram", "-o", out)[0] == 0
