"""A user's own function as the segmenter or the source of spans."""

import json
import random
import re
import threading

import pytest

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.marks import ENTITY, IN_ENTITY, WORD
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.annotator import Annotator
from corpusforge.units.functions import fingerprint as fingerprint_value
from tests.building import BPE, made_up_texts, shard_bytes, shard_rows

WORDS = ["としょかん", "きょう", "あした", "ひらく", "やすみ", "みなと"]
JAPANESE = ["".join(random.Random(n).choices(WORDS, k=60)) + "。" for n in range(40)]


def build(folder, texts, **settings):
    workers = settings.pop("workers", 1)
    settings = {"select.unit": "word", **{k.replace("_", "."): v for k, v in settings.items()}}
    options = {"max_length": 128, "validation": 0, "workers": workers}
    return corpusforge.build("roberta", texts, folder, settings=settings, **options)


def units_in(folder, begins, continues):
    library, units = Tokenizer.load(BPE)._library, []
    for row in shard_rows(folder):
        ids = row["input_ids"]
        for position, id in zip(row["target_positions"], row["target_ids"], strict=True):
            ids[position] = id
        for id, mark in zip(ids, row["marks"], strict=True):
            if mark & begins:
                units.append([id])
            elif continues(mark):
                units[-1].append(id)
    return {library.decode(ids).strip() for ids in units} - {""}


def test_a_segmenter_gives_whole_words_that_the_check_accepts(tmp_path):
    build(tmp_path / "none", JAPANESE)
    assert "train, word boundaries" in corpusforge.inspect(tmp_path / "none", rows=0).failures
    build(tmp_path / "own", JAPANESE, text_segmenter=re.compile("|".join(WORDS)).findall)
    assert corpusforge.inspect(tmp_path / "own", rows=0).failures == []
    assert units_in(tmp_path / "own", WORD, lambda mark: True) == {*WORDS, "。"}


def test_spans_count_characters(tmp_path):
    def places(text):
        return [(*match.span(), "PLACE") for match in re.finditer("Lake Tarn", text)]

    texts = [f"🦜 {text}" for text in made_up_texts(30)]
    build(tmp_path, texts, text_entities=places, select_unit="entity")
    assert units_in(tmp_path, ENTITY, lambda mark: mark & IN_ENTITY) == {"Lake Tarn"}


def test_workers_take_a_lambda_and_a_function_that_cannot_be_pickled(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusforge.engine.inputs.raw._SLOW_SLICE_BYTES", 10_000)
    lock, find = threading.Lock(), re.compile("|".join(WORDS)).findall
    build(tmp_path / "one", JAPANESE, text_segmenter=find)
    for name, function in {"a": lambda t: find(t), "b": lambda t: lock and find(t)}.items():
        build(tmp_path / name, JAPANESE, text_segmenter=function, workers=2)
        assert shard_bytes(tmp_path / name) == shard_bytes(tmp_path / "one")


def test_an_edit_to_the_function_or_to_what_it_uses_is_noticed():
    def fingerprint(body="helper(text)", pattern="a", words="{'x', 'y'}"):
        cell = {"__name__": "cell", "re": re}
        helper = "def helper(text): return [w for w in PATTERN.findall(text) if w in WORDS]"
        values = f"PATTERN, WORDS = re.compile('{pattern}'), {words}"
        exec(f"{values}\n{helper}\ndef cut(text): return {body}", cell)
        return Annotator(Text(segmenter=cell["cut"])).fingerprint()["segmenter"]

    edits = {"body": "helper(text)[1:]", "pattern": "b", "words": "{'x'}"}
    assert fingerprint() == fingerprint(words="{'y', 'x'}")
    assert len({fingerprint(), *(fingerprint(**{k: v}) for k, v in edits.items())}) == 4


def test_a_tensor_or_a_vocabulary_counts_by_its_contents():
    torch = pytest.importorskip("torch")

    def count(*values):
        return len({fingerprint_value([value], None) for value in values})

    ones = torch.ones(4)
    assert count(ones, ones.clone(), torch.ones(8)[::2]) == 1
    assert count(ones, ones * 2, ones.reshape(2, 2), ones.view(torch.int32)) == 4
    assert count({"a": 1, "b": 2}, {"b": 2, "a": 1}) == 1
    assert count({"a": 1, "b": 2}, {"a": 2, "b": 1}) == 2
    assert count({"a": "x", "b": "y"}, {"b": "y", "a": "x"}) == 2  # rules may apply in order


def test_a_manifest_holds_only_its_name_which_nothing_imports(tmp_path):
    build(tmp_path / "a", JAPANESE, text_segmenter=list)
    recipe = json.loads((tmp_path / "a/manifest.json").read_text())["recipe"]
    assert recipe["text"]["segmenter"] == "python:list"
    assert corpusforge.load(tmp_path / "a").batch([0], epoch=1)["labels"].max() > 0
    corpusforge.build("albert", tmp_path / "a", tmp_path / "b", settings={"rows.kind": "halves"})
    with pytest.raises(CorpusforgeError, match="give the function itself"):
        corpusforge.build(recipe, JAPANESE, tmp_path / "c")


@pytest.mark.parametrize(
    ("key", "function", "message"),
    [
        ("text_segmenter", lambda text: ["other"], "unchanged and in order"),
        ("text_segmenter", lambda text: text, "must return a list"),
        ("text_entities", lambda text: None, "must return a list"),
        ("text_entities", lambda text: [(0, len(text) + 1)], "count those characters"),
        ("text_entities", lambda text: ["みなと"], "count those characters"),
    ],
)
def test_a_wrong_answer_is_named(key, function, message, tmp_path):
    with pytest.raises(CorpusforgeError, match=message):
        build(tmp_path, JAPANESE, **{key: function})
