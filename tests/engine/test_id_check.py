"""A build with a wrong kernel publishes the library's ids all the same, and says why."""

from copy import copy
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pytest
import tokenizers

from corpusforge.engine.inputs import raw
from corpusforge.jobs.memory import Resources
from corpusforge.store import identity
from corpusforge.text import checking
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.steps.pipeline import Pipeline
from corpusforge.text.tokenizer import Tokenizer
from tests.building import made_up_texts, write_jsonl
from tests.engine.support import After, build, contents, flip_a_bit, interrupt, tiny_tokenizer
from tests.engine.test_ray import ray_environment
from tests.text import awkward
from tests.text.families import trained
from tests.text.support import PUBLISHED

__all__ = ["ray_environment"]

TEXTS = made_up_texts(60)
TEXTS[40] = f"{TEXTS[40][:300]} 7 {TEXTS[40][300:]}"  # the one digit, in one of several parts


def library():
    return tokenizers.Tokenizer.from_file(str(tiny_tokenizer()))


class WrongEncoder(Encoder):
    """Its kernels read 7 as 8, in any process."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        if self._pipeline:
            self._pipeline, model = copy(self._pipeline), self._pipeline.model
            seven = library().token_to_id("7")

            def wrong_model(words):
                tokens = model(words)
                tokens.ids[tokens.ids == seven] += 1
                return tokens

            self._pipeline.model = wrong_model

    def __reduce__(self):
        return WrongEncoder, super().__reduce__()[1]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "Encoder", WrongEncoder)
    return write_jsonl(tmp_path / "corpus.jsonl", TEXTS)


def assert_library_ids(out, manifest, texts=TEXTS):
    tables = [pa.ipc.open_file(out / part.path).read_all() for part in manifest.corpus.parts]
    expected = library().encode_batch(texts, add_special_tokens=False)
    assert pa.concat_tables(tables)["ids"].to_pylist() == [encoding.ids for encoding in expected]


def test_the_library_takes_over_and_the_log_and_the_summary_say_why(source, out, caplog, command):
    manifest = build(source, out)

    assert len(manifest.corpus.parts) > 3
    assert_library_ids(out, manifest)
    assert " 7 " in caplog.text and "other ids than the tokenizers library" in caplog.text
    assert "other ids than the tokenizers library" in " ".join(command("inspect", out)[1].split())


def test_the_shards_are_those_of_a_right_kernel(source, out, reference, monkeypatch):
    monkeypatch.setattr(identity, "Encoder", Encoder)

    manifest = build(source, out)

    assert not manifest.corpus.notes
    assert all(
        (out / shard.path).read_bytes() == reference[shard.path] for shard in manifest.shards
    )


@pytest.mark.parametrize("way", ["threads", "processes", "ray"])
def test_any_executor_gives_the_same_bytes(source, out, reference, way, monkeypatch):
    if way == "processes":
        monkeypatch.setattr(raw, "tokenising_needs", lambda *_: Resources(holds_gil=True))
    if way == "ray" and not find_spec("ray"):
        pytest.skip("needs Ray")

    manifest = build(source, out, workers=2, executor="ray" if way == "ray" else "local")

    assert manifest.corpus.notes
    assert contents(out) == reference


def test_parts_from_an_interrupted_run_are_checked(source, out, reference, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(raw, "find_difference", lambda *_: interrupt())
        build(source, out)
    monkeypatch.setattr(identity, "Encoder", Encoder)  # so only the kept parts are wrong
    with pytest.raises(KeyboardInterrupt):
        build(source, out, progress=After("Tokenising", 2, interrupt))

    build(source, out)

    assert contents(out) == reference


def test_a_repair_takes_the_same_path(source, out, reference):
    for part in build(source, out).corpus.parts[1:]:
        flip_a_bit(out / part.path)

    build(source, out)

    assert contents(out) == reference


def test_a_difference_in_the_last_input_sends_the_first_to_the_library_too(source, out):
    first = write_jsonl(source.with_name("first.jsonl"), made_up_texts(30, seed=1))

    corpus = build(first, out, validation_input=source).corpus

    assert len(corpus.notes) == 1
    assert all("library" in part.path for part in corpus.parts)


def test_fim_cuts_its_text_without_the_kernels_too(source, out, monkeypatch):
    trained("gpt-2").save(str(path := source.with_name("bytes.json")))
    encode = Pipeline.encode

    def shifted(pipeline, texts):
        tokens = encode(pipeline, texts)
        return tokens._replace(ids=tokens.ids ^ np.uint32(1))

    monkeypatch.setattr(identity, "Encoder", Encoder)
    right = build(source, source.with_name("right"), "fim", tokenizer=path)
    monkeypatch.setattr(Pipeline, "encode", shifted)

    assert build(source, out, "fim", tokenizer=path).shards == right.shards


@pytest.mark.parametrize("text", ["7 and a", "a and 7", "a 7 and"])
def test_one_odd_start_end_or_character_among_many_documents_is_tried(text):
    texts = Texts.from_strings([*made_up_texts(200), text, *made_up_texts(200, seed=1)])
    encoder = WrongEncoder(Tokenizer.load(str(tiny_tokenizer())), Text())

    probes = checking.take_probes(encoder, texts, 24)

    assert checking.find_difference(encoder.tokenizer, probes) == text
    assert sum(len(excerpt) for excerpt, _ in probes) < texts.offsets[-1] / 50


@pytest.mark.parametrize("name", PUBLISHED)
def test_right_ids_are_confirmed_without_the_whole_vocabulary(name, monkeypatch):
    encoder = Encoder(Tokenizer.load(name), Text())
    texts = Texts.from_strings([*TEXTS, *awkward.every_character_at_a_cut(), *awkward.ADDED])
    probes = checking.take_probes(encoder, texts, 24)
    monkeypatch.delattr(Tokenizer, "encode")

    assert len(probes) > 50
    assert checking.find_difference(encoder.tokenizer, probes) is None


def test_an_excerpt_that_cuts_a_word_of_a_closed_vocabulary_stops_no_build():
    closed = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b" * 50: 1}))
    closed.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    encoder = Encoder(Tokenizer("closed", closed.to_str()), Text())

    assert checking.take_probes(encoder, Texts.from_strings(["a a", "b" * 50]), 1) == [
        ("a a", [0, 0])
    ]
