"""Tokenizers trained here, in the shape of each family and component. No downloads."""

import logging
import pickle
import random
from functools import cache

import pytest
import tokenizers
from hypothesis import example, given, settings
from tokenizers import models
from tokenizers import pre_tokenizers as pre

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.safe_cuts import derive_cut_rule
from corpusforge.text.settings import Text
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.steps.word_buffer import DECLINED
from corpusforge.text.tokenizer import Tokenizer
from tests.building import made_up_texts, write_jsonl
from tests.text import awkward
from tests.text.families import QUICK, SLOW, trained
from tests.text.support import assert_both_paths_right, assert_library_ids, pieces, reference

FRAGMENTS = [*awkward.WORDS, *awkward.COMBINING, *[" ", "\n", "the", "<new>", "a-b", "\r"] * 5]
CROWDED = ["".join(random.Random(seed).choices(FRAGMENTS, k=6)) for seed in range(300)]


def ours(library):
    return Tokenizer("trained", library.to_str())


@cache
def paths_and_reference(name):
    tokenizer = ours(trained(name))
    by_library = Encoder(tokenizer, Text(), cut_text=False)
    return Encoder(tokenizer, Text()), by_library, reference(trained(name))


@pytest.mark.parametrize("name", QUICK | SLOW)
@settings(max_examples=20)
@given(strings=awkward.documents)
@example(strings=awkward.every_character_at_a_cut())
@example(strings=CROWDED)
@example(strings=["", "the the  the <new> the \n <new>  a<new>1 a-b ti; \u0301 b", "", " "])
def test_every_path_gives_the_librarys_ids_and_the_same_marks(name, strings):
    assert_both_paths_right(strings, *paths_and_reference(name))


@pytest.mark.parametrize("name", QUICK)
def test_code_and_any_script_are_cut_and_need_no_library(name):
    encoder = paths_and_reference(name)[0]
    pipeline = read_pipeline(encoder.tokenizer)
    string = "def f(x):\n    return x[0] + 12 图书馆，今日。 नमस्ते, ไทย 😀!"

    assert encoder.slow_path is None
    assert DECLINED not in pipeline.encode(Texts.from_strings([string])).ids
    assert len(pieces([string], derive_cut_rule(pipeline))) >= 5


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("gpt-2", "it|'s| a|-|b|).|\n | c1|图|，|书"),
        ("llama 3", "it|'s| a|-b|).\n | c1|图|，书"),
        ("llama 4", "it's| a|-b|).\n|c"),
        ("bert", "one|,| b| (|图|书|。|\n|c"),
        ("albert", "one,| b| | c|\n|图书"),
    ],
)
def test_cuts_follow_from_the_file(name, marked):
    rule = derive_cut_rule(read_pipeline(paths_and_reference(name)[0].tokenizer))
    assert pieces([marked.replace("|", "")], rule) == marked.split("|")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("word level", "the model WordLevel, so the tokenizers library takes each new word"),
        ("look behind", "so the tokenizers library takes whole documents"),
        ("gpt-2", None),
    ],
)
def test_a_build_says_when_it_takes_the_slow_path_and_why(name, reason, tmp_path, caplog):
    trained(name).save(str(path := tmp_path / "tokenizer.json"))
    source = write_jsonl(tmp_path / "in.jsonl", made_up_texts(20))

    with caplog.at_level(logging.WARNING, "corpusforge"):
        options = {"tokenizer": path, "settings": {"text.max_unknown": 1}}
        corpusforge.build("gpt2", source, tmp_path / "out", **options)

    assert ("slow path" in caplog.text) == bool(reason)
    assert (reason or "") in caplog.text


@pytest.mark.parametrize("name", ["gpt-2", "llama 2"])
def test_saved_truncation_padding_and_dropout_are_off(name, tmp_path):
    library = tokenizers.Tokenizer.from_str(trained(name).to_str())
    library.enable_truncation(4)
    library.enable_padding(length=16)
    library.model.dropout = 0.5
    library.save(str(tmp_path / "tokenizer.json"))
    strings = ["the", "the unrepeatable kayaking " * 30, "kayaking" * 30]

    documents = Encoder(Tokenizer.load(str(tmp_path)), Text()).encode(Texts.from_strings(strings))

    assert_library_ids(documents, strings, reference(trained(name)))


@pytest.mark.parametrize("model", [models.WordPiece, models.WordLevel])
def test_a_special_token_left_whole_by_the_pre_tokenizer_is_still_plain_text(model):
    library = tokenizers.Tokenizer(model({"[UNK]": 0, "[SEP]": 1, "a": 2}, unk_token="[UNK]"))
    library.pre_tokenizer = pre.WhitespaceSplit()
    library.add_special_tokens(["[UNK]", "[SEP]"])

    documents = Encoder(ours(library), Text()).encode(Texts.from_strings(["a [SEP] a"]))

    assert documents.ids.tolist() == [2, 0, 2]


def test_a_failure_of_the_library_is_one_line_and_leaves_the_table_sound():
    library = tokenizers.Tokenizer(models.WordLevel({"a": 0, "b": 1}, unk_token="absent"))
    library.pre_tokenizer = pre.WhitespaceSplit()
    encoder = Encoder(ours(library), Text())

    with pytest.raises(CorpusforgeError, match=r"^tokenizer trained fails on this text: .*$"):
        encoder.encode(Texts.from_strings(["a b c"]))

    assert encoder.encode(Texts.from_strings(["a b"])).ids.tolist() == [0, 1]


def test_an_encoder_survives_pickling():
    encoder, _, library = paths_and_reference("gpt-2")
    strings = ["the <new> </s> kayaking"]

    documents = pickle.loads(pickle.dumps(encoder)).encode(Texts.from_strings(strings))

    assert_library_ids(documents, strings, library)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "no tokenizer at"), ("{}", "is not a tokenizer.json file")]
)
def test_a_missing_or_broken_file_is_one_line(content, message, tmp_path):
    path = tmp_path / "mine.json"
    if content:
        path.write_text(content)

    with pytest.raises(CorpusforgeError, match=message) as error:
        Tokenizer.load(str(path))

    assert "mine.json" in str(error.value)
    assert "\n" not in str(error.value)
