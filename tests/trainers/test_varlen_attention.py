"""Flat batches against the stock model on each sequence alone, also through a stand-in kernel."""

from contextlib import nullcontext

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

import corpusforge
from corpusforge.batches import attention
from corpusforge.batches.families import FAMILIES
from tests.trainers.flash import stand_in_kernel
from tests.trainers.support import (
    assert_same_gradients,
    batches_of,
    dataset,
    learner_for,
    tiny_model,
)

LENGTHS = [9, 1, 21, 4]
REFUSED = ["megatron-bert", "mpnet", "longformer", "deberta-v2", "gemma2", "openai-gpt", "t5"]


def flat_batch(kind, lengths=LENGTHS):
    """As the stock collator makes it."""
    rows = [{"input_ids": list(range(5, 5 + n))} for n in lengths]
    batch = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(rows)
    batch["position_ids"] += FAMILIES[kind].counts_from_pad
    return {name: value for name, value in batch.items() if name != "labels"}


def assert_same_as_alone(kind, lengths=LENGTHS, **fields):
    ours, stock = (tiny_model(kind, **fields) for _ in range(2))
    corpusforge.use_varlen_attention(ours)
    batch = flat_batch(kind, lengths)
    states = ours(**batch)[0]
    alone = torch.cat([stock(ids)[0] for ids in batch["input_ids"].split(lengths, 1)], 1)
    torch.testing.assert_close(states, alone, rtol=1e-4, atol=1e-4)
    ((states + alone) * torch.randn_like(alone)).mean().backward()
    assert_same_gradients(ours, stock)


@pytest.mark.parametrize(
    "kind",
    [
        k
        for k, traits in FAMILIES.items()
        if traits.takes_block_masks and k not in ("gpt", *REFUSED)
    ],
)
def test_every_family_that_is_accepted(kind):
    with stand_in_kernel() as calls:
        assert_same_as_alone(kind)
        assert calls and all(attention.verdicts.values())


def test_others_are_refused():
    for kind in REFUSED:
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind))
        with pytest.raises(corpusforge.CorpusforgeError, match="is not known to work"):
            corpusforge.use_varlen_attention(model)


@pytest.mark.parametrize("kind", ["bert", "modernbert", "llama", "mistral"])
@pytest.mark.parametrize("lengths", [LENGTHS, [12, 12]])
def test_without_a_kernel(kind, lengths, monkeypatch):
    monkeypatch.setattr(attention, "_BLOCK", 8)
    assert_same_as_alone(kind, lengths)


@pytest.mark.parametrize("kind", ["modernbert", "mistral"])
def test_other_batches_go_on_as_before(kind):
    ours, stock = tiny_model(kind), tiny_model(kind)
    corpusforge.use_varlen_attention(ours)
    ids = torch.arange(5, 45).view(2, 20)
    for batch in {"input_ids": ids[:1]}, {"input_ids": ids, "attention_mask": ids < 40}:
        torch.testing.assert_close(ours(**batch)[0], stock(**batch)[0])


@pytest.mark.parametrize(
    ("kind", "recipe", "batching"),
    [("modernbert", "modernbert", "flat"), ("llama", "mntp", "padded")],
)
def test_a_users_trainer_learns_the_same_as_with_masks(kind, recipe, batching, tmp_path):
    def weights_after(is_changed):
        auto = "AutoModelForCausalLM" if kind == "llama" else "AutoModelForMaskedLM"
        model = tiny_model(kind, getattr(transformers, auto))
        if is_changed:
            corpusforge.use_varlen_attention(model)
        chosen = batching if is_changed else "padded"
        data = corpusforge.load(dataset(recipe, max_length=200), model=model, batching=chosen)
        assert ("attention_mask" in data.batch([0, 1])) != is_changed
        options = {"max_steps": 2, "optim": "sgd", "learning_rate": 0.1, "save_strategy": "no"}
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, **options)
        parts = {"train_dataset": data, "data_collator": data.collate, "callbacks": [data.callback]}
        transformers.Trainer(model, arguments, **parts).train()
        return model.state_dict()

    torch.testing.assert_close(weights_after(True), weights_after(False))


def test_nothing_has_the_size_of_a_row_squared():
    class Sizes(TorchDispatchMode):
        largest = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            for part in result if isinstance(result, tuple) else [result]:
                self.largest = max(self.largest, part.numel() if torch.is_tensor(part) else 0)
            return result

    for kind in "modernbert", "llama":
        model, batch = tiny_model(kind, vocab_size=4096), flat_batch(kind, [3000, 7])
        corpusforge.use_varlen_attention(model)
        with Sizes() as sizes:
            model(**batch)[0].sum().backward()
        assert sizes.largest < 3000 * 128


@pytest.mark.parametrize(
    ("recipe", "windows", "dropout"),
    [("bert", {(-1, -1)}, 0.1), ("modernbert", {(-1, -1), (4, 4)}, 0), ("llama", {(-1, 0)}, 0)],
)
def test_the_kernel_gets_half_precision_and_the_model_s_dropout(recipe, windows, dropout):
    folder = dataset(recipe, max_length=200)
    learner = learner_for(folder, execution={"precision": "bf16"}, dropout=dropout)
    first, second = batches_of(folder, 2, rows=4)
    with stand_in_kernel() as calls:
        learner.step(first)
        assert list(attention.verdicts.values()) == [True] * len(windows)
        calls.clear()
        learner.step(second)
    assert len(calls) == 2 and set(calls) == {(torch.bfloat16, w, dropout) for w in windows}


def break_down(window):
    raise RuntimeError("FlashAttention only supports\nAmpere GPUs or newer.")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(lambda window: (window[0] + 1, window[1]), "it is off by"), (break_down, "supports Ampere")],
)
def test_a_kernel_that_fails_its_check_is_named_and_not_used(spoil, reason, caplog):
    with stand_in_kernel(spoil):
        assert_same_as_alone("mistral", [200, 30], sliding_window=128)
    [message] = caplog.messages
    assert reason in message


@pytest.mark.parametrize("window", [(-1, -1), (-1, 0), (4, 0), (4, 4)])
@pytest.mark.parametrize(
    ("spoil", "is_sound"),
    [
        (lambda kept, is_backward: kept, True),
        (lambda kept, is_backward: torch.ones_like(kept), False),
        (lambda kept, is_backward: kept.sign(), False),
        (lambda kept, is_backward: kept.roll(int(is_backward), 1), False),
    ],
    ids=["right", "ignored", "unscaled", "another mask going back"],
)
def test_the_check_tries_dropout_on_grouped_keys_and_leaves_the_generator(window, spoil, is_sound):
    bounds, before = torch.tensor([0, 9, 40], dtype=torch.int32), torch.get_rng_state()
    with stand_in_kernel(spoil_dropout=spoil):
        assert attention._is_sound(bounds, torch.bfloat16, 4, 2, 16, *window, 0.1) == is_sound
    assert torch.equal(torch.get_rng_state(), before)


def compiled_graphs(folder, steps, kernel=nullcontext, **keys):
    """The operators of each graph, with their keywords. Its losses must be the eager ones."""
    graphs, losses = [], []

    def backend(graph, examples):
        graphs.append([(str(node.target), node.kwargs) for node in graph.graph.nodes])
        return graph

    torch.compiler.reset()
    for execution in {"compile": True, "backend": backend}, {}:
        learner = learner_for(folder, execution=execution, **keys)
        with kernel():
            for batch in batches_of(folder, steps, rows=16):
                learner.step(batch)
        losses.append(learner.report()["loss"])
    assert losses[0] == pytest.approx(losses[1])
    return graphs


@pytest.mark.parametrize(("recipe", "dropout"), [("bert", 0.1), ("llama", 0), ("modernbert", 0)])
def test_compiled_it_is_one_graph_for_batches_of_any_shape(recipe, dropout):
    graphs = compiled_graphs(dataset(recipe, max_length=200), 5, stand_in_kernel, dropout=dropout)
    assert len(graphs) == 1
    assert all(
        sum("_flash_attention_forward" in name for name, _ in graph) == 2 for graph in graphs
    )


def test_compiled_gpt_keeps_its_causal_kernel():
    [graph] = compiled_graphs(dataset("gpt2"), 1)
    calls = [keywords for name, keywords in graph if "scaled_dot_product_attention" in name]
    assert len(calls) == 2
    assert all(call["is_causal"] and "attn_mask" not in call for call in calls)


def test_a_failed_compilation_goes_on_uncompiled_and_says_so(capsys):
    def backend(graph, examples):
        raise RuntimeError("no compiler")

    losses = []
    for execution in {"compile": True, "backend": backend}, {}:
        learner = learner_for(dataset("gpt2"), execution=execution)
        for batch in batches_of(dataset("gpt2"), 2):
            learner.step(batch)
        losses.append(learner.report())
    assert losses[0] == losses[1]
    [line] = capsys.readouterr().err.splitlines()
    assert "goes on uncompiled" in line and "no compiler" in line
