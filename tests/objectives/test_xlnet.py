from itertools import pairwise

import numpy as np
import pytest

import corpusforge
from corpusforge.batches.squares import permutation_masks
from corpusforge.kernels.arrays import Lists
from corpusforge.store.manifest import read_manifest
from tests.building import built, shard_rows
from tests.objectives.reading import all_rows, joined, places, segments, token_balance

torch = pytest.importorskip("torch")


def test_the_order_3_2_4_1_gives_the_known_matrix():
    masks = permutation_masks(np.array([[3, 1, 0, 2]]), np.arange(4)[None], np.array([4]), 0)
    blocked = np.asarray(masks["perm_mask"])
    assert ["".join(map(str, row)) for row in blocked[0].astype(int)] == [
        "1000",
        "1101",
        "1111",
        "1001",
    ]


def test_a_row_of_512_has_85_targets_that_keep_their_tokens():
    for row in all_rows(built("xlnet", "en-wiki", 40, max_length=512)):
        positions = row["target_positions"]
        assert (len(row["input_ids"]), len(positions)) == (512, 85)
        assert sum(position < 256 for position in positions) == 43
        assert [row["input_ids"][position] for position in positions] == row["target_ids"]


def test_rows_of_a_run_continue_each_other_and_cover_the_text():
    folder = built("xlnet")
    rows = shard_rows(folder)
    assert len(rows) % 8 == 0
    for start in range(0, len(rows), 8):
        for row, following in pairwise(rows[start : start + 8]):
            a = sum(
                n
                for n, t in zip(row["segment_lengths"], row["segment_types"], strict=True)
                if t == 0
            )
            assert row["input_ids"][64 : a - 1] == following["input_ids"][: a - 65]
    assert token_balance(folder, all_rows(folder))[0] == 0


def test_b_continues_a_in_half_of_the_rows():
    folder = built("xlnet", "en-wiki", 40)
    rows = [row for row in all_rows(folder) if row["segment_types"] == [0, 1, 2]]
    assert np.mean([row["label"] for row in rows]) == pytest.approx(0.5, abs=0.02)
    for row in rows:
        (first, a), (second, b), _ = segments(folder, row)
        if len(a) + len(b) == 125:
            assert (first == second and bool(places(folder, first, a + b))) == (row["label"] == 0)


def influences(batch, row):
    """[i, j] says whether target j's token reaches the logits of target i, in two real layers."""
    from transformers import XLNetConfig, XLNetLMHeadModel

    torch.manual_seed(0)
    config = XLNetConfig(
        vocab_size=50, d_model=16, n_layer=2, n_head=2, d_inner=16, initializer_range=0.5
    )
    model = XLNetLMHeadModel(config).eval()
    positions = batch["target_mapping"][row].argmax(axis=1)[batch["labels"][row] != -100]
    inputs = {k: torch.from_numpy(v[[row] * (len(positions) + 1)]) for k, v in batch.items()}
    inputs["input_ids"] %= 49
    inputs["input_ids"][np.arange(len(positions)) + 1, positions] = 49
    inputs.pop("labels")
    with torch.no_grad():
        logits = model(**inputs).logits[:, : len(positions)]
    return ((logits[1:] - logits[0]).abs().amax(dim=2) > 1e-6).T.numpy(), positions


@pytest.mark.parametrize("epoch", [0, 1])
def test_a_target_sees_exactly_the_targets_before_it(epoch):
    data = corpusforge.load(built("xlnet", max_length=61))
    batch, ranks = data.batch(range(8), epoch), data.rows(range(8), epoch)["target_ranks"]
    assert not batch["perm_mask"].all(axis=2).any()
    for row in range(8):
        seen, positions = influences(batch, row)
        order = ranks.at(row) + 1000 * (positions >= 30)
        assert (seen == (order[None, :] < order[:, None])).all()


def test_rows_of_7_and_12_tokens_batch_together():
    def lists(*rows):
        return Lists(
            np.array(joined(rows), np.uint16),
            np.cumsum([0, *map(len, rows)]),
        )

    manifest = read_manifest(built("xlnet", max_length=61))
    sep, cls = manifest.special_ids["sep"], manifest.special_ids["cls"]
    rows = {
        "input_ids": lists([*range(10, 15), sep, cls], [*range(20, 30), sep, cls]),
        "segment_lengths": lists([7], [12]),
        "segment_types": lists([0], [0]),
        "target_positions": lists([1], [2, 5]),
        "target_ids": lists([11], [22, 25]),
        "target_ranks": lists([1], [3, 0]),
        "special_ranks": lists([2, 0], [1, 2]),
    }
    batch = corpusforge.load(built("xlnet", max_length=61)).batcher(rows)
    assert batch["perm_mask"][0, :, 7:].all()
    assert batch["labels"].tolist() == [[11, -100], [22, 25]]
    assert influences(batch, 0)[0].tolist() == [[False]]
    assert influences(batch, 1)[0].tolist() == [[False, True], [False, False]]
