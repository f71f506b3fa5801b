import random

import pytest
import tokenizers
from typer.testing import CliRunner

import corpusforge
from corpusforge.cli import app
from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.files import bundled_recipes, load_recipe
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.tokenizer import Tokenizer
from tests.building import made_up_texts, shard_rows, write_jsonl
from tests.text import awkward

CHINESE = "图书馆今天关门，明天开门。"
TEXTS = [*made_up_texts(30), *[CHINESE * 3] * 10]
every_kind = pytest.mark.parametrize("kind", ["wordpiece", "bpe", "unigram"])


def runs(letters, length, count):
    return ["".join(random.Random(seed).choices(letters, k=length)) for seed in range(count)]


HARD = {
    "proteins": runs("ACDEFGHIKLMNPQRSTVWY", 200, 40),
    "genome": runs("ACGT", 30_000, 1),
    "thai": runs("กขคงจัิู่้", 300, 10),
    "large alphabet": [chr(code) for code in range(0xAC00, 0xAC00 + 900)],
    "rare characters": [*TEXTS, *awkward.every_character_at_a_cut(), "[MASK] [UNK] ▁ ##a"],
}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")


def train(*arguments):
    command = ["tokenizer", *map(str, arguments)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (0, "")
    return result.stderr


@every_kind
def test_a_trained_tokenizer_serves_every_recipe_and_transformers(tmp_path, kind):
    from transformers import PreTrainedTokenizerFast

    corpus, path = write_jsonl(tmp_path / "a.jsonl", TEXTS), tmp_path / "new" / "tokenizer.json"
    train(corpus, "-o", path, "--kind", kind, "--vocab-size", 400)

    ours = Tokenizer.load(str(path))
    assert ours.spec["model"]["type"].lower() == kind
    assert ours.vocabulary.size <= 400
    assert read_pipeline(ours).obstacle is None
    roles = ours.vocabulary.roles
    assert len(set(roles.values())) == len(roles) == (5 if kind == "bpe" else 6)
    for name in bundled_recipes():
        assert roles.keys() >= set(load_recipe(name).roles)

    theirs = PreTrainedTokenizerFast(tokenizer_file=str(path))
    for text in CHINESE, TEXTS[0]:
        first, *ids, last = theirs(text).input_ids
        assert (first, last) == (roles["cls"], roles["sep"])
        assert theirs.decode(ids).replace(" ", "") == text.replace(" ", "")

    out = tmp_path / "out"
    corpusforge.build("gpt2", corpus, out, tokenizer=path, max_length=64, validation=0, workers=1)
    stored = {token for row in shard_rows(out) for token in row["input_ids"]}
    encoded = theirs(TEXTS, add_special_tokens=False).input_ids
    assert stored == {roles["end"], *(token for ids in encoded for token in ids)}


def lost_characters(corpus, path):
    options = {"tokenizer": path, "validation": 0, "workers": 1, "max_length": 64}
    manifest = corpusforge.build("gpt2", corpus, corpus.parent / "out", **options)
    return manifest.corpus.total("lost_characters")


@every_kind
@pytest.mark.parametrize("name", HARD)
def test_a_trained_tokenizer_reads_its_own_text(tmp_path, kind, name):
    corpus, path = write_jsonl(tmp_path / "a.jsonl", HARD[name]), tmp_path / "t.json"
    train(corpus, "-o", path, "--kind", kind, "--vocab-size", 1000)

    library = tokenizers.Tokenizer.from_file(str(path))
    library.encode_special_tokens = True
    ids = {token for encoding in library.encode_batch(HARD[name]) for token in encoding.ids}
    assert library.token_to_id("[UNK]") not in ids
    assert lost_characters(corpus, path) == 0


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
@pytest.mark.parametrize("rare", [15, 50])
def test_characters_outside_the_sample_get_ids_or_are_named(tmp_path, kind, rare):
    texts = [*made_up_texts(300), *(f"a{chr(0xAC00 + n)}" for n in range(rare))]
    corpus, path = write_jsonl(tmp_path / "a.jsonl", texts), tmp_path / "t.json"

    said = train(corpus, "-o", path, "--kind", kind, "--vocab-size", 500, "--sample-mb", 0.005)

    assert ("rare characters" in said) == (lost_characters(corpus, path) > 0) == (rare > 25)


@every_kind
def test_a_prompt_with_a_mask_has_the_tokens_of_a_masked_row(tmp_path, kind):
    from transformers import PreTrainedTokenizerFast

    sentences = ["The tide rose.", "Gulls, (boats) and the tide!"]
    corpus, path = write_jsonl(tmp_path / "a.jsonl", [*TEXTS, *sentences]), tmp_path / "t.json"
    train(corpus, "-o", path, "--kind", kind, "--vocab-size", 600)
    theirs = PreTrainedTokenizerFast(tokenizer_file=str(path), mask_token="[MASK]")

    prompts = 0
    for text in *sentences, CHINESE:
        ids, spans = (
            (row := theirs(text, return_offsets_mapping=True)).input_ids,
            row.offset_mapping,
        )
        for index, (start, stop) in list(enumerate(spans))[1:-1]:
            word = text[start:stop].strip()
            is_whole = word and spans[index - 1][1] <= start and not text[stop : stop + 1].isalpha()
            if is_whole:
                prompt = f"{text[: stop - len(word)]}[MASK]{text[stop:]}"
                masked = [*ids[:index], theirs.mask_token_id, *ids[index + 1 :]]
                # Where the space is a token by itself, a mask stands for the start of the word.
                if text[start - 1] != " " or kind == "wordpiece":
                    assert theirs(prompt).input_ids == masked, prompt
                    prompts += 1
    assert prompts > 8


def test_the_sample_comes_from_all_of_the_input(tmp_path):
    words = ["early", "middle", "late"]
    corpus = write_jsonl(tmp_path / "a.jsonl", [w.upper() for w in words for _ in range(2000)])
    train(corpus, "-o", tmp_path / "t.json", "--sample-mb", 0.001, "--lowercase")
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "t.json")).get_vocab().keys() >= set(words)


def test_the_input_options_of_a_build_apply(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.write_text(f'{{"a": {{"b": "{CHINESE}"}}}}\nbroken\n', "gbk")
    how = ["--text-field", "a.b", "--encoding", "gbk", "--set", "input.format=json"]
    said = train(corpus, "-o", tmp_path / "t.json", *how, "--skip-broken")
    assert f"Skipped broken records: 1\n  {corpus}:2: not valid JSON" in said
    assert "馆" in (tmp_path / "t.json").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.jsonl", "-o", "old.json"], "--overwrite"),
        (["a.jsonl", "-o", "a.jsonl", "--overwrite"], "one of the inputs"),
        (["file://a.jsonl", "-o", "a.jsonl", "--overwrite"], "one of the inputs"),
        (["a.jsonl", "-o", "."], "must name a file"),
        (["empty.txt", "-o", "t.json"], "no text"),
        (["a.jsonl", "-o", "t.json", "--kind", "bpe", "--vocab-size", 20], "--vocab-size"),
        (["a.jsonl", "-o", "t.json", "--kind", "unigram", "--vocab-size", 20], "--vocab-size"),
        (["a.jsonl", "-o", "t.json", "--vocab-size", 40], "cannot hold the characters.*--kind bpe"),
        (["a.jsonl", "-o", "t.json", "--set", "seed=1"], "input.text_field"),
        (["a.jsonl", "-o", "t.json", "--set", "input.format=pdf"], "input.format is 'pdf', but"),
    ],
)
def test_a_mistake_changes_no_file(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "a.jsonl", TEXTS)
    (tmp_path / "old.json").write_text("mine")
    (tmp_path / "empty.txt").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CorpusforgeError, match=cause):
        train(*arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
