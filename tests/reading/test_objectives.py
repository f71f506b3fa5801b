"""Rows for T5, Llama, MNTP and diffusion in stock models, and rows of 131,072 tokens."""

import math
import tracemalloc

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional
from torch.utils.data import Subset

import corpusforge
from corpusforge import CorpusforgeError, Loader, load
from corpusforge.batches.families import FAMILIES
from tests.building import built, made_up_texts, shard_rows, write_jsonl
from tests.reading.recording import arguments
from tests.reading.support import loader
from tests.reading.test_models import flash_stand_in, model_of, states
from tests.trainers.support import dataset, small_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")
CAUSAL = [name for name, t in FAMILIES.items() if t.objective == "causal" and t.finds_sequences]
CAUSAL.remove("gpt")


def folder_of(recipe):
    if recipe in ("t5", "ul2", "fim"):
        return built(recipe, max_length=32)
    settings = {"text.special_tokens.mask": "[MASK]"} if recipe == "mntp" else {}
    return dataset(recipe, settings=settings, max_length=48)


def documents_in(data, batch):
    """Where each is in the flattened batch, and its ids."""
    for index, start in zip(batch.indices, batch.starts, strict=True):
        for size in data[index]["segment_lengths"].tolist():
            yield (
                slice(start, start + size),
                batch["input_ids"].flatten()[None, start : start + size],
            )
            start += size


def several_documents(data, model, **options):
    batches = Loader(data, 3, model=model, workers=0, **options)
    return next(b for b in batches if len(list(documents_in(data, b))) > 3)


@pytest.mark.parametrize("family", CAUSAL)
def test_whole_documents_do_not_see_each_other_though_there_is_no_mask(family):
    data, model = load(folder_of("llama")), model_of(family)
    batch = several_documents(data, model)
    assert len(batch["input_ids"]) == 3 and "attention_mask" not in batch
    together = states(model, batch)
    bounds = several_documents(data, family)["cu_seq_lens_q"].tolist()  # for any attention
    for place, ids in documents_in(data, batch):
        alone = states(model, {"input_ids": ids})
        torch.testing.assert_close(together[place], alone, atol=1e-3, rtol=0)
        assert batch["labels"].flatten()[place].tolist() == [-100, *ids[0, 1:].tolist()]
        assert bounds[bounds.index(place.start) + 1] == place.stop


@pytest.mark.parametrize("family", [name for name in CAUSAL if FAMILIES[name].takes_block_masks])
def test_mntp_looks_ahead_within_each_document(family):
    data, model = load(folder_of("mntp")), model_of(family)
    batch = several_documents(data, model)
    before, (place, _) = states(model, batch), next(documents_in(data, batch))
    batch["input_ids"].view(-1)[place.stop - 1] = 7
    moved = (states(model, batch) - before).abs().amax(1) > 1e-5
    assert moved[place.stop - 2] and moved.sum() == moved[place].sum()


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_mntp_s_loss_is_that_of_the_position_before_each_target(family):
    data, model = load(folder_of("mntp")), model_of(family, "AutoModelForCausalLM")
    batch, losses = several_documents(data, model), []
    for place, ids in documents_in(data, batch):
        logits, labels = model(ids, is_causal=False).logits[0], batch["labels"].flatten()[place]
        assert labels[0] == -100
        losses += [functional.cross_entropy(logits[:-1], labels[1:], reduction="sum")]
    torch.testing.assert_close(model(**batch).loss, sum(losses) / (batch["labels"] >= 0).sum())


def test_mntp_has_no_mask_only_where_attention_reads_the_bounds():
    data, model = load(folder_of("mntp")), model_of("llama")
    expected = states(model, masked := several_documents(data, model))
    with pytest.raises(CorpusforgeError, match="see each other in llama"):
        Loader(data, 3, model=model, batching="flat")
    with pytest.raises(CorpusforgeError, match="mamba is not known to look ahead"):
        Loader(data, 3, model="mamba")
    transformers.AttentionInterface.register("varlen_stand_in", flash_stand_in)
    model.config._attn_implementation = "varlen_stand_in"
    flat = several_documents(data, model, batching="flat")
    assert flat["is_causal"] is False
    places = torch.cat([torch.arange(p.start, p.stop) for p, _ in documents_in(data, masked)])
    torch.testing.assert_close(states(model, flat), expected[places], atol=1e-3, rtol=0)


def test_a_released_llama_has_its_loss_on_our_batches():
    data = load(built("llama", "en-wiki", 30, max_length=128, validation=0))
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M", dtype=torch.float32
    )
    batch = several_documents(data, model)
    with torch.no_grad():
        output = model(**batch)
        place, ids = list(documents_in(data, batch))[-1]
        alone = model(ids).logits[0]
    torch.testing.assert_close(output.logits.flatten(0, 1)[place], alone, atol=1e-2, rtol=0)
    assert 2 < output.loss < 4  # labels that are shifted twice give 10


def test_t5_s_labels_are_the_stored_targets_at_their_own_width():
    batch = load(folder_of("t5")).batch(range(8))
    assert batch.keys() == {"input_ids", "attention_mask", "labels"}
    for number, row in enumerate(shard_rows(folder_of("t5"))[:8]):
        ids, mask, labels = (batch[k][number] for k in ("input_ids", "attention_mask", "labels"))
        assert ids[mask > 0].tolist() == row["input_ids"]
        assert labels[labels != -100].tolist() == row["decoder_ids"]
    for options in {"batching": "packed"}, {"isolate_documents": True}, {"rate": 0.3}:
        with pytest.raises(CorpusforgeError):
            load(folder_of("t5"), **options)


@pytest.mark.parametrize("batching", ["padded", "packed"])
def test_under_diffusion_uniform_logits_give_the_log_of_the_vocabulary(batching):
    batches = Loader(folder_of("diffusion"), 32, steps=60, batching=batching, compact=True)
    losses = [
        corpusforge.weighted_loss(
            torch.zeros(*b["labels"].shape, 200), b["labels"], b["loss_weights"]
        )
        for b in batches
    ]
    assert np.mean(losses) == pytest.approx(math.log(200), rel=0.03)


def test_a_model_s_own_unweighted_loss_is_refused():
    model = model_of("modernbert", "AutoModelForMaskedLM")
    with pytest.raises(CorpusforgeError, match="have loss_weights"):
        model(**next(iter(Loader(folder_of("diffusion"), 2, model=model))).to("cpu"))


@pytest.mark.parametrize("recipe", ["t5", "ul2", "llama", "fim", "mntp", "diffusion"])
def test_trainer_has_the_right_loss_over_accumulated_batches(recipe, tmp_path):
    data = load(folder_of(recipe))
    size, family = data.manifest.vocabulary_size, data.recipe.model
    kind = {"t5": "Seq2SeqLM", "llama": "CausalLM", "modernbert": "MaskedLM"}[family]
    keys = {"d_kv": 8, "d_ff": 16, "decoder_start_token_id": 0} if family == "t5" else {}
    model = model_of(family, f"AutoModelFor{kind}", vocab_size=size, **keys)
    model.train = lambda mode=True: setattr(model, "training", mode)  # no dropout
    own = load(data.folder, model=model)
    if recipe == "diffusion":
        halves = [own.collate([own[i], own[i + 1]]) for i in (0, 2)]
        labels = [(half.pop("labels"), half.pop("loss_weights")) for half in halves]
        logits = [model(**half).logits for half in halves]
        expected = sum(map(corpusforge.weighted_loss, logits, *zip(*labels, strict=True))) / 2
    else:
        expected = model(**own.collate([dict(own[i]) for i in range(4)])).loss
    options = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    options |= {"train_sampling_strategy": "sequential", "per_device_eval_batch_size": 2}
    trainer = transformers.Trainer(
        model,
        arguments(tmp_path, max_steps=1, save_strategy="no", learning_rate=0, **options),
        train_dataset=data,
        data_collator=data.collate,
        callbacks=[data.callback],
    )
    assert trainer.train().training_loss == pytest.approx(expected.item(), rel=1e-4)
    held_out = trainer.evaluate(Subset(data, range(4)))["eval_loss"]
    assert held_out == pytest.approx(expected.item(), rel=0.1)


@pytest.mark.parametrize("recipe", ["t5", "ul2", "mntp", "diffusion"])
def test_each_epoch_has_new_noise_and_a_resumed_run_has_the_same(recipe):
    unbroken = loader(folder_of(recipe), 8, shuffle=False, epochs=2, compact=True)
    batches, states_after = zip(*((b, unbroken.state_dict()) for b in unbroken), strict=True)
    assert batches[0]["labels"].tolist() != batches[len(batches) // 2]["labels"].tolist()
    resumed = loader(folder_of(recipe), 8, shuffle=False, epochs=2, compact=True)
    resumed.load_state_dict(states_after[-3])
    torch.testing.assert_close(list(resumed), list(batches[-2:]))


def test_phases_set_the_rate_by_their_shares_of_the_run():
    phases = [{"share": 0.75, "rate": 0.5}, {"share": 0.25, "rate": 0.1}]
    batches = loader(dataset("roberta", settings={"select.phases": phases}), 32, steps=4)
    counts = [
        ((b["labels"] >= 0).sum(), np.isin(b["input_ids"], [0, 2, 3], invert=True)) for b in batches
    ]
    rates = [targets / is_text.sum() for targets, is_text in counts]
    assert rates == pytest.approx([0.5, 0.5, 0.5, 0.1], abs=0.03)


@pytest.mark.parametrize("recipe", ["llama", "roberta", "diffusion"])
def test_long_rows_make_nothing_square(recipe, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [" ".join(made_up_texts(700))] * 2 + ["The tide."])
    options = {"tokenizer": small_tokenizer("bert", "made-up", 60), "validation": 0, "workers": 1}
    corpusforge.build(recipe, source, tmp_path / "out", max_length=131_072, **options)
    model = model_of("llama" if recipe == "llama" else "bert")
    for batching in "padded", "packed", "flat":
        data = load(tmp_path / "out", model=model, batching=batching)
        data.batch([0], 1)
        tracemalloc.start()
        batch = data.batch(range(len(data)), 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert batch["input_ids"].shape[1] > 2**16 and peak < 2**25
        assert (batch["input_ids"] != 0).sum() == data.tokens
    if recipe != "llama":
        with pytest.raises(CorpusforgeError, match="GiB for each row"):
            load(tmp_path / "out", model="modernbert").batch(range(len(data)))
