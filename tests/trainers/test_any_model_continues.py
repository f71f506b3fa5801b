"""Tiny random models stand for released ones. Each is held to its own loss."""

import math

import pytest
import torch
import transformers
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM

from corpusforge import CorpusforgeError
from corpusforge.recipes.files import load_recipe
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import Execution, Learner
from corpusforge.trainers.pretraining import Design
from corpusforge.trainers.settings import suited_rate
from corpusforge.trainers.tasks.finetuning import Schedule, finetune
from tests.tasks.support import files
from tests.trainers.support import (
    assert_same_gradients,
    batches_of,
    dataset,
    mean_loss,
    sequences_of,
    tiny_model,
    tokenizer_for,
    train_briefly,
)

pytestmark = pytest.mark.usefixtures("no_plots")
LOADERS = {
    "masked": AutoModelForMaskedLM,
    "causal": AutoModelForCausalLM,
    "seq2seq": AutoModelForSeq2SeqLM,
}


def release(kind, recipe, path, **fields):
    """A model of this kind for these rows, with the small tokenizer and nothing added to it."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=tokenizer_for(recipe), pad_token="[PAD]"
    )
    loader = LOADERS[next(iter(load_recipe(recipe).specs.values())).model_objective]
    tiny_model(kind, loader, vocab_size=len(tokenizer), **fields).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return loader


def continued(folder, start):
    return Design(Data([str(folder)]), None, {}, start).build().eval()


@pytest.mark.parametrize(
    ("kind", "recipe", "route"),
    [
        ("xlm-roberta", "roberta", "Roberta"),
        ("distilbert", "diffusion", "Padded"),
        ("mpnet", "modernbert", "Padded"),
        ("deberta-v2", "roberta", "Padded"),
        ("llama", "fim", "LanguageModel"),
        ("llama", "mntp", "LanguageModel"),
        ("granite", "llama", "FlatDecoder"),
        ("mistral", "mntp", "FlatDecoder"),
        ("bloom", "llama", "Padded"),
        ("t5", "ul2", "Seq2Seq"),
        ("bart", "t5", "Seq2Seq"),
    ],
)
def test_loss_and_gradients_are_those_of_the_stock_model(kind, recipe, route, tmp_path):
    folder = dataset(recipe, max_length=200)
    loader = release(kind, recipe, tmp_path / "start")
    train_briefly(folder, tmp_path / "run", {"steps": 1}, start=tmp_path / "start")
    ours, stock = continued(folder, tmp_path / "run"), loader.from_pretrained(tmp_path / "run")
    assert type(ours).__name__ == route
    [batch] = batches_of(folder, 1, rows=4)

    total = count = 0
    for sequence in sequences_of(batch):
        ids, labels = sequence["input_ids"], sequence["labels"]
        targets = (labels != -100).sum()
        if recipe == "diffusion":
            losses = functional.cross_entropy(stock(ids).logits[0], labels[0], reduction="none")
            total += (losses * sequence["loss_weights"]).sum()
        elif targets:
            total += stock(ids, labels=labels).loss * targets
        count += targets
    expected = total if recipe == "diffusion" else total / count
    loss, _ = mean_loss(ours, batch)
    torch.testing.assert_close(loss, expected)
    (loss + expected).backward()
    assert_same_gradients(ours.model, stock)


@pytest.mark.parametrize("recipe", ["bert", "spanbert"])
def test_the_general_route_gives_what_a_family_s_own_does(recipe, tmp_path):
    folder = dataset(
        recipe, max_length=200, settings={"rows.short_rate": 0.5} if recipe == "bert" else {}
    )
    release("bert", recipe, tmp_path)
    design = Design(Data([str(folder)]), None, {}, tmp_path)
    fast, design.family = design.build().eval(), "stock"
    general = design.build().eval()
    if recipe == "bert":  # its heads stand in for the stock pooler and pair head
        general.heads.of("pooled")[0].load_state_dict(fast.model.bert.pooler.dense.state_dict())
        general.heads.of("next_sentence").load_state_dict(fast.pair_head().state_dict())
    else:
        general.heads.load_state_dict(fast.heads.state_dict())
    [batch] = batches_of(folder, 1, rows=16)
    assert len(general.prepare(batch).inputs["groups"]) > 1
    torch.testing.assert_close(*(mean_loss(way, batch)[1].scores for way in (general, fast)))


@pytest.mark.parametrize(
    ("kind", "recipe"),
    [("bert", "bert"), ("albert", "albert"), ("electra", "electra"), ("deberta-v2", "roberta")],
)
def test_an_added_token_grows_the_embeddings(kind, recipe, tmp_path):
    start, run = tmp_path / "start", tmp_path / "run"
    release(kind, recipe, start)
    tokenizer = transformers.AutoTokenizer.from_pretrained(start)
    tokenizer.add_tokens(["harbour rope"])
    tokenizer.save_pretrained(tmp_path / "more")
    folder = dataset(recipe, tokenizer=str(tmp_path / "more"))
    before = transformers.AutoModel.from_pretrained(start).get_input_embeddings().weight
    grown = continued(folder, start).model.get_input_embeddings().weight
    assert len(grown) == len(before) + 1 and torch.equal(grown[:-1], before)

    first = train_briefly(folder, run, {"steps": 1}, start=start)
    saved = transformers.AutoTokenizer.from_pretrained(run)
    assert saved.encode("harbour rope", add_special_tokens=False) == [len(before)]
    again = train_briefly(folder, tmp_path / "again", {"steps": 1}, start=run)
    assert again[0]["loss"] == pytest.approx(first[-1]["loss"])


def test_mntp_makes_a_decoder_look_ahead_and_causal_rows_undo_that(tmp_path):
    def looks_ahead(run):
        logits = AutoModelForCausalLM.from_pretrained(run)(torch.tensor([[8, 9], [8, 10]])).logits
        return not torch.allclose(*logits[:, 0])

    release("llama", "llama", tmp_path / "0")
    for number, recipe in enumerate(["mntp", "llama"]):
        run = tmp_path / str(number + 1)
        train_briefly(dataset(recipe), run, {"steps": 1}, start=tmp_path / str(number))
        assert looks_ahead(run) == (recipe == "mntp")


@pytest.mark.parametrize(
    ("kind", "own", "recipe", "message"),
    [
        ("openai-gpt", "llama", "mntp", "cannot attend in both directions"),
        ("t5", "t5", "roberta", "is a seq2seq model: give --from a masked one"),
        ("distilbert", "roberta", "t5", "is a masked model: give --from a seq2seq one"),
        ("mpnet", "roberta", "roberta", "has 30 positions"),
    ],
)
def test_a_model_that_cannot_learn_the_rows_is_refused(kind, own, recipe, message, tmp_path):
    release(kind, own, tmp_path, max_position_embeddings=32)
    with pytest.raises(CorpusforgeError, match=message):
        continued(dataset(recipe), tmp_path)


@pytest.mark.parametrize("kind", ["deberta", "deberta-v2", "esm"])
def test_a_gpu_s_precision_and_another_dropout_suit_odd_models_too(kind, tmp_path, capsys):
    release(kind, "roberta", tmp_path / "start")
    options = {"start": tmp_path / "start", "precision": "bf16", "validation_batches": 1}
    train_briefly(dataset("roberta"), tmp_path / "run", {"steps": 1, "dropout": 0.2}, **options)
    assert f"× cpu in {'fp32' if kind == 'deberta' else 'bf16'}" in capsys.readouterr().err
    dev, schedule = files("sentences")[1], Schedule(epochs=0.1, precision="bf16")
    finetune("classify", tmp_path / "run", dev, dev, tmp_path / "tuned", schedule=schedule)
    assert ("trains in fp32" in capsys.readouterr().err) == (kind == "deberta")


def test_uniform_logits_give_diffusion_the_loss_of_guessing():
    data = Data([str(dataset("diffusion", max_length=200))])
    design = Design(data, "tiny", {"config.initializer_range": 1e-6})
    learner = Learner(design.build(), design.blueprint.train, Execution(5))
    guess = math.log(learner.objectives.model.config.vocab_size)
    assert learner.measure(data.training(16, 4, seed=0))["loss"] == pytest.approx(guess, rel=0.05)


@pytest.mark.parametrize(("width", "rate"), [(128, 1e-4), (256, 1e-4), (768, 5e-5), (1536, 2.5e-5)])
def test_a_narrow_trained_model_gets_no_rate_that_undoes_its_training(width, rate):
    assert suited_rate(1e-4, width, continues=True) == rate
