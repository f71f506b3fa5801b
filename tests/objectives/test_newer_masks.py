"""MNTP, masked diffusion, and rates by phase."""

import numpy as np
import pytest

import corpusforge
from corpusforge.recipes.files import load_recipe
from tests.building import built, shard_rows

PHASES = [{"share": 0.7, "rate": 0.3}, {"share": 0.2, "rate": 0.15}, {"share": 0.1, "rate": 0.05}]


@pytest.mark.parametrize("kind", ["best_fit", "stream"])
def test_mntp_never_masks_what_has_nothing_before_it(kind):
    rows = shard_rows(built("mntp", settings={"select.rate": 1, "rows.kind": kind}))
    for row in rows:
        firsts = np.cumsum([0, *row["segment_lengths"][:-1]])
        ends = np.flatnonzero(np.array(row["input_ids"]) == 0)
        assert set(range(len(row["input_ids"]))) - set(row["target_positions"]) == {*firsts, *ends}


def test_diffusion_weights_average_one_and_rates_are_uniform():
    data = corpusforge.load(built("diffusion"))
    every = np.arange(len(data))
    epochs = [data.rows(every, epoch) for epoch in range(40)]
    rates = np.concatenate([rows["noise_rate"] for rows in epochs])
    counts = np.concatenate([np.diff(rows["target_ids"].offsets) for rows in epochs])
    text = sum(
        len(row["input_ids"]) - 2 * len(row["segment_lengths"]) for row in shard_rows(data.folder)
    )

    assert rates.dtype == np.float32 and 0.001 <= rates.min() < rates.max() <= 1
    assert np.histogram(rates, 5, (0, 1))[0] / len(rates) == pytest.approx(0.2, abs=0.02)
    assert (counts / rates).sum() / (40 * text) == pytest.approx(1, abs=0.02)
    assert (epochs[1]["input_ids"].values == data.manifest.special_ids["mask"]).sum() == len(
        epochs[1]["target_ids"].values
    )


def test_phases_change_the_rate_at_their_shares_of_the_steps():
    recipe = load_recipe("modernbert", {"select.phases": PHASES})
    assert [recipe.stage_at(step, 10) for step in range(11)] == [0] * 7 + [1] * 2 + [2] * 2
    data = corpusforge.load(built("modernbert", settings={"select.phases": PHASES}))
    for stage, phase in enumerate(PHASES):
        data.set_stage(stage)
        rows = data.rows(np.arange(len(data)))
        rate = len(rows["target_ids"].values) / len(rows["input_ids"].values)
        assert rate == pytest.approx(phase["rate"], rel=0.06)
