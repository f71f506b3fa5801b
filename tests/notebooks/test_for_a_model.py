"""Rows suit the model that `--for` names, and pairs have the form of their tokenizer's own."""

import json
import shutil

import numpy as np
import pytest
import tokenizers

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.recipes.for_model import settings_for
from corpusforge.text.tokenizer_files import tokenizer_file
from tests.building import BPE, UNIGRAM, WORDPIECE, built, made_up_texts, run_cli, write_jsonl


def form_of(ids, types, specials):
    """Each special token and each run of text, with its type."""
    kinds = [(id if id in specials else None, type) for id, type in zip(ids, types, strict=True)]
    return [kind for n, kind in enumerate(kinds) if kind[0] is not None or kind != kinds[n - 1]]


@pytest.mark.parametrize(
    ("name", "recipe", "settings"),
    [
        (WORDPIECE, "bert", {}),
        (UNIGRAM, "bert", {}),
        ("answerdotai/ModernBERT-base", "bert", {}),
        ("sentence-transformers/all-MiniLM-L6-v2", "bert", {}),
        (BPE, "bert", {}),
        (BPE, "albert", {}),
        (BPE, "bert", {"rows": {"kind": "halves", "single_rate": 0}}),
        (BPE, "bert", {"rows": {"kind": "distance"}}),
        (BPE, "bert", {"rows": {"kind": "discourse"}}),
        (BPE, "bert", {"rows": {"kind": "reordering", "parts": 2}}),
    ],
)
def test_a_pair_is_framed_as_its_tokenizer_frames_one(name, recipe, settings):
    library = tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))
    library.no_padding()
    pair = library.encode("tide", "boats")
    specials = set(np.compress(pair.special_tokens_mask, pair.ids).tolist())
    folder = built(recipe, settings=settings, tokenizer=name, max_length=32)
    data = corpusforge.load(folder)
    batch, lengths = data.batch(range(len(data))), data.lengths(range(len(data)))
    rows = zip(batch["input_ids"].tolist(), batch["token_type_ids"].tolist(), lengths, strict=True)
    forms = [form_of(ids[:n], types[:n], specials) for ids, types, n in rows]
    assert {(*form,) for form in forms if len(form) > 3} == {
        (*form_of(pair.ids, pair.type_ids, specials),)
    }
    assert 28 < lengths.max() <= 32


def model_folder(path, tokenizer, **config):
    shutil.copy(tokenizer_file(tokenizer), path / "tokenizer.json")
    (path / "config.json").write_text(json.dumps(config))
    return path


@pytest.mark.parametrize(
    ("family", "tokenizer", "config"),
    [
        ("xlm-roberta", BPE, {"type_vocab_size": 1, "pad_token_id": 1}),
        ("mpnet", BPE, {}),
        ("bert", WORDPIECE, {"type_vocab_size": 1}),
    ],
)
def test_the_longest_rows_fit_the_model_exactly(family, tokenizer, config, tmp_path):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = {**config, **sizes, "vocab_size": 50265, "max_position_embeddings": 34}
    model_folder(tmp_path, tokenizer, model_type=family, **config)
    manifest = corpusforge.build("bert", made_up_texts(50), tmp_path / "out", model=tmp_path)
    assert manifest.recipe.model == family
    assert corpusforge.inspect(tmp_path / "out", rows=0).failures == []
    data = corpusforge.load(tmp_path / "out")
    model = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(tmp_path))
    batch = data.collate([data[row] for row in data.lengths(range(len(data))).argsort()[-8:]])
    assert batch["input_ids"].shape[1] == manifest.recipe.max_length
    model(**{name: values for name, values in batch.items() if "label" not in name})
    with pytest.raises((IndexError, RuntimeError)):
        model(torch.full((1, manifest.recipe.max_length + 1), 5))


def test_the_command_takes_a_name_on_the_hub_without_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    text = write_jsonl(tmp_path / "text.jsonl", made_up_texts(50))
    done = run_cli("build", "bert-wwm", text, "-o", tmp_path / "out", "--for", BPE)
    assert done.returncode == 0, done.stderr[-500:]
    imported = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"torch", "transformers"}
    recipe = corpusforge.load(tmp_path / "out").recipe
    assert (recipe.model, recipe.tokenizer, recipe.max_length) == ("roberta", BPE, 512)


def test_given_settings_come_first_unless_the_model_cannot_take_them(tmp_path):
    assert settings_for("openai-community/gpt2", {})["max_length"] == 1024
    own = str(tokenizer_file(BPE))
    assert settings_for(BPE, {"max_length": 64, "tokenizer": own}) == {
        "model": "roberta",
        "max_length": 64,
        "tokenizer": own,
    }
    with pytest.raises(CorpusforgeError, match="up to 512 tokens, not 513"):
        settings_for(BPE, {"max_length": 513})
    with pytest.raises(CorpusforgeError, match="learns from masked rows"):
        corpusforge.build("gpt2", made_up_texts(5), tmp_path / "out", model=BPE)
    with pytest.raises(CorpusforgeError, match=r"no folder with a model's config\.json"):
        settings_for(tmp_path, {})
