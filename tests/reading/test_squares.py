"""Square masks are made where they are used, and have the values of a plain loop."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import BertConfig, BertForMaskedLM

import corpusforge
from corpusforge.batches.batch import map_arrays
from corpusforge.batches.square_tensors import SquareTensor
from corpusforge.batches.squares import block_mask, permutation_masks
from tests.building import built


@pytest.mark.parametrize("seed", range(20))
def test_a_block_mask_lets_a_token_see_its_sequence_within_reach(seed):
    rng = np.random.default_rng(seed)
    width, first, reach, is_causal = rng.integers(1, 12), seed % 3, rng.integers(0, 13), seed % 2
    owners = np.sort(rng.integers(0, 4, (3, width)))
    positions = np.array([[first + list(o[:n]).count(o[n]) for n in range(width)] for o in owners])

    mask = np.asarray(block_mask(positions, first, reach, is_causal))
    for line, _, i, j in np.ndindex(mask.shape):
        sees = owners[line, i] == owners[line, j] and abs(i - j) <= reach
        assert mask[line, 0, i, j] == (0 if sees and not (is_causal and j > i) else -np.inf)


@pytest.mark.parametrize("seed", range(20))
def test_a_perm_mask_is_the_formats_rule(seed):
    rng = np.random.default_rng(seed)
    length, reuse, ranks = rng.integers(1, 10), rng.integers(0, 6), rng.integers(-1, 4, 9)
    ranks[length:], targets = -1, np.flatnonzero(ranks[:length] > 1)

    masks = permutation_masks(ranks[None], np.append(targets, -1)[None], np.array([length]), reuse)
    for i, j in np.ndindex(9, 9):
        sees = ranks[j] < max(ranks[i], 0) if (i < reuse) == (j < reuse) else j < reuse
        sees = j < length and (sees or (i == j and i not in targets))
        assert np.asarray(masks["perm_mask"])[0, i, j] == (not sees)
    assert np.asarray(masks["target_mapping"])[0].tolist() == [
        *np.eye(9)[targets].tolist(),
        [0] * 9,
    ]


def first_batch(recipe, **options):
    return next(iter(corpusforge.Loader(built(recipe, max_length=32), 2, **options)))


@pytest.mark.parametrize("recipe", ["modernbert", "diffusion", "xlnet"])
def test_no_square_is_made_on_the_host_for_another_device(recipe):
    batch, squares = first_batch(recipe), []
    map_arrays(batch.data, lambda own: squares.append(own) if own.ndim > 2 else None)
    moved = pickle.loads(ForkingPickler.dumps(batch)).to("meta")
    batch.to("meta")

    assert squares and all(own._dense is None for own in squares)
    for square in squares:
        there = square.pin_memory().to("meta", torch.bfloat16)
        assert (type(there), there.shape, there.dtype) == (
            torch.Tensor,
            square.shape,
            torch.bfloat16,
        )
        assert square._dense is None
    assert moved["input_ids"].is_meta


def test_a_square_tensor_behaves_as_its_values(tmp_path):
    values = first_batch("mntp", tensors="numpy")["attention_mask"]
    assert type(values) is np.ndarray and values.dtype == np.float32
    uses = [
        lambda mask: mask.to("cpu"),
        lambda mask: mask.numpy(),
        lambda mask: torch.cat([mask[:1], mask[1:]]),
        lambda mask: torch.zeros(1) + mask,
        lambda mask: mask.data,
        lambda mask: pickle.loads(pickle.dumps(mask)),
        copy.deepcopy,
        lambda mask: torch.save(mask, tmp_path / "mask.pt") or torch.load(tmp_path / "mask.pt"),
    ]
    for use in uses:
        assert np.array_equal(use(first_batch("mntp")["attention_mask"]), values)
    mask = first_batch("mntp")["attention_mask"]
    mask[0] = 7
    assert (pickle.loads(ForkingPickler.dumps(mask))[0] == 7).all()
    mask.squeeze_(1).requires_grad_()
    assert mask.shape == values[:, 0].shape and mask.requires_grad


def test_a_compiled_model_takes_the_batches_of_worker_processes():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForMaskedLM(BertConfig(vocab_size=50368, intermediate_size=8, **sizes)).eval()
    data = corpusforge.load(built("diffusion", max_length=32))
    [batch] = DataLoader([data[0], data[1]], 2, collate_fn=data.collate, num_workers=1)
    inputs = {name: batch[name] for name in ("input_ids", "position_ids")}
    inputs["attention_mask"] = batch["attention_mask"]["full_attention"]
    assert type(inputs["attention_mask"]) is SquareTensor

    found = torch.compile(model, backend="aot_eager")(**inputs).logits
    wanted = model(**{name: tensor.to("cpu") for name, tensor in inputs.items()}).logits
    torch.testing.assert_close(found, wanted)
