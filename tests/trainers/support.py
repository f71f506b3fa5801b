"""Datasets with a vocabulary of a few hundred tokens, and models small enough for many tests."""

import re
import string
from collections import Counter
from functools import cache

import tokenizers
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner
from corpusforge.trainers.pretraining import Design, train
from tests.building import built, records_for, scratch, write_jsonl

_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_BERT = {"hidden_size": 32, "intermediate_size": 64}
_NARROW = {
    "albert": {**_BERT, "embedding_size": 16},
    "electra": {**_BERT, "embedding_size": 16},
    "modernbert": {**_BERT, "local_attention": 8},
    "gpt": {"n_embd": 32},
    "t5": {"d_model": 32, "d_ff": 64, "d_kv": 16},
    "bart": {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64},
    "xlnet": {"d_model": 32, "d_inner": 64},
    "elmo": {"hidden_size": 16, "cells": 32, "filters": [8, 8, 16]},
}


@cache
def small_tokenizer(recipe_input, corpus, documents):
    """WordPiece with the corpus's 400 commonest words, and its characters."""
    records = records_for(recipe_input, corpus, documents)
    text = " ".join(r if isinstance(r, str) else str(r["turns"]) for r in records).lower()
    words = Counter(re.findall(r"[a-z]{2,}|[^\x00-\x7f]", text))
    letters = string.ascii_lowercase + string.digits
    tokens = [*_SPECIALS, *letters, *string.punctuation, *(f"##{letter}" for letter in letters)]
    tokens += [word for word, _ in words.most_common(400)]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = tokenizers.decoders.WordPiece()
    tokenizer.add_special_tokens(_SPECIALS)
    path = scratch() / f"{recipe_input}-{corpus}-{documents}.json"
    tokenizer.save(str(path))
    return str(path)


@cache
def tokenizer_for(recipe, corpus="made-up", documents=60):
    """The small one, with sentinels for T5. FIM needs one that loses nothing."""
    is_real_dialogue = recipe == "ernie-dialogue" and corpus != "made-up"
    path = small_tokenizer(recipe if is_real_dialogue else "bert", corpus, documents)
    if recipe == "fim":
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        texts, specials = records_for(recipe, corpus, documents), ["[PAD]", "<|endoftext|>"]
        tokenizer.train_from_iterator(texts, 400, show_progress=False, special_tokens=specials)
    elif recipe in ("t5", "ul2"):
        tokenizer = tokenizers.Tokenizer.from_file(path)
        tokenizer.add_special_tokens([f"<extra_id_{number}>" for number in range(40)])
    else:
        return path
    tokenizer.save(path := f"{path}-{recipe}.json")
    return path


def dataset(recipe, corpus="made-up", documents=60, settings=None, **options):
    """Rows of 32 tokens. ERNIE 2.0 gets a file of graded pairs, and so has all seven tasks."""
    tokenizer = tokenizer_for(recipe, corpus, documents)
    settings = {"text.max_unknown": 1, **(settings or {})}
    if recipe == "ernie2":
        settings["tasks.relevance.rows.file"] = _graded_pairs()
    options = {"max_length": 32, "tokenizer": tokenizer, **options}
    return built(recipe, corpus, documents, settings, **options)


@cache
def _graded_pairs():
    words = ["tide", "boats", "gulls", "harbour", "lantern", "rope", "sailor", "morning", "wind"]
    records = [
        {
            "query": f"the {a}",
            "title": f"a {b} of the {c}",
            "grade": (a == b) + 2 * (a not in (b, c)),
        }
        for a in words
        for b in words
        for c in words[:3]
    ]
    return str(write_jsonl(scratch() / "graded.jsonl", records))


def narrow(data, **train_keys):
    shape = _NARROW.get(data.first.recipe.model, _BERT)
    settings = {f"config.{key}": value for key, value in shape.items()}
    return settings | {f"train.{key}": value for key, value in train_keys.items()}


def design_for(folder, config=None, **train_keys):
    data = Data([str(folder)])
    settings = narrow(data, **train_keys) | {f"config.{k}": v for k, v in (config or {}).items()}
    return Design(data, "tiny", settings)


def learner_for(folder, micro_batch=64, execution=None, **train_keys):
    design = design_for(folder, **train_keys)
    return Learner(
        design.build(), design.blueprint.train, Execution(micro_batch, **execution or {})
    )


def batches_of(folder, count, rows=8):
    return list(Data([str(folder)]).training(rows, count, seed=0))


def padded(batch):
    """An encoder's flat batch as a stock model takes it."""
    if "lengths" not in batch:
        return batch
    batch = batch | {"attention_mask": torch.ones_like(batch["input_ids"])}
    return batch | {
        name: pad_sequence(
            values[0].split(batch["lengths"].tolist()), True, -100 * ("label" in name)
        )
        for name, values in batch.items()
        if values.ndim == 2
    }


def sequences_of(batch):
    """Each row, or each document that is kept apart, as a batch of its own without padding."""
    if "lengths" not in batch:
        return [
            {"input_ids": ids[real.bool()][None], "labels": labels[labels != -100][None]}
            for ids, real, labels in zip(
                batch["input_ids"], batch["attention_mask"], batch["labels"], strict=True
            )
        ]
    starts = (batch["position_ids"][0] == 0).nonzero()[1:, 0]
    columns = {k: v.tensor_split(starts, 1) for k, v in batch.items() if v.ndim == 2}
    return [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]


def tiny_model(kind, loader=transformers.AutoModel, **fields):
    """Random, and lively enough that attention matters. It has a window where its kind can."""
    known = transformers.AutoConfig.for_model(kind)
    sizes = {
        "vocab_size": 256,
        **dict.fromkeys(["num_hidden_layers", "decoder_layers", "num_experts_per_tok"], 2),
        **dict.fromkeys(["num_attention_heads", "decoder_attention_heads", "num_experts"], 2),
        **dict.fromkeys(["hidden_size", "embedding_size", "word_embed_proj_dim"], 16),
        **dict.fromkeys(["intermediate_size", "moe_intermediate_size", "hidden_dim", "d_ff"], 16),
        **dict.fromkeys(["ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim"], 16),
        **dict.fromkeys(["head_dim", "d_kv", "rotary_dim", "local_attention"], 8),
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
        **{"num_key_value_heads": 1, "initializer_range": 0.3, "init_std": 0.3},
        **({"sliding_window": 5} if "sliding_window" in vars(known) else {}),
    }
    chosen = {key: value for key, value in sizes.items() if hasattr(known, key)}
    chosen |= {"decoder_start_token_id": 0} if known.is_encoder_decoder else {}
    torch.manual_seed(0)
    return loader.from_config(transformers.AutoConfig.for_model(kind, **chosen | fields)).eval()


def one_batch_of_each_task(folder, rows=8):
    batches = batches_of(folder, 60 if Data([str(folder)]).first.recipe.tasks else 1, rows)
    return list({tuple(sorted(batch)): batch for batch in batches}.values())


def train_briefly(folders, run, keys=None, **options):
    """Six steps of eight rows, with a checkpoint after every second one."""
    folders = folders if isinstance(folders, list) else [folders]
    keys = {"steps": 6, "batch_size": 8, **(keys or {})}
    keys = {key: value for key, value in keys.items() if value is not None}
    if "start" in options:
        settings = {f"train.{key}": value for key, value in keys.items()}
    else:
        settings, options = narrow(Data(folders[:1]), **keys), {"size": "tiny", **options}
    settings |= options.pop("settings", {})
    options = {"checkpoint_every": 2, "validation_batches": 3, **options}
    return train(folders, run, settings=settings, **options)


def two_stages(recipe, **second):
    """Three steps of 8 short rows and three of 4 long ones, if the rows are full."""
    long = dataset(recipe, max_length=48, seed=1)  # or ELMo's sentences would give the same rows
    return {
        "sources": {"short": str(dataset(recipe)), "long": str(long)},
        "stages": [
            {"tokens": 800, "weights": {"short": 1}},
            {"tokens": 600, "weights": {"long": 1}, "batch_size": 4} | second,
        ],
    }


def mean_loss(objectives, batch, memory=None):
    """What a step would minimise, and the output."""
    inputs, counts, _ = objectives.prepare(batch)
    output = objectives(inputs if memory is None else inputs | {"memory": memory})
    weights = objectives.weights
    return sum(weights[k] * score.loss / counts[k] for k, score in output.scores.items()), output


def assert_same_gradients(ours, stock):
    theirs = dict(stock.named_parameters())
    compared = [name for name, value in theirs.items() if value.grad is not None]
    assert len(compared) > 10
    for name in compared:
        torch.testing.assert_close(
            ours.get_parameter(name).grad, theirs[name].grad, rtol=1e-3, atol=2e-5, msg=name
        )
