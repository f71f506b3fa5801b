"""Masked diffusion: each row draws the rate at which its tokens are masked."""

from typing import Annotated

import numpy as np
from pydantic import Field

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists
from corpusforge.kernels.randomness import reseed, uniform
from corpusforge.objectives.corruption import Corruption, Draw, RowKeys, Rows
from corpusforge.objectives.specs import CorruptionSpec, Fates
from corpusforge.objectives.tokens import TokenTable


class Diffusion(Corruption):
    """Each row draws a rate from `least_rate` to 1, and masks each token with those odds."""

    least_rate: Annotated[float, Field(gt=0, le=1)] = 0.001  # it bounds the loss weight, 1 / rate

    def spec(self, max_length: int) -> CorruptionSpec:
        return CorruptionSpec(
            objective="diffusion",
            uses_select=False,
            fates=Fates(mask=1, keep=0),
            noise_rates=(self.least_rate, 1.0),
        )

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        ids, mask = rows["input_ids"], tokens.roles["mask"]
        positions = np.empty(len(ids.values) + 1, rows["segment_lengths"].values.dtype)
        originals, offsets, rates = _mask_at_random(
            ids, tokens.selectable.by_id, draw.keys, float(self.least_rate), mask, positions
        )
        return {
            "target_positions": Lists(positions[: offsets[-1]], offsets),
            "target_ids": Lists(originals[: offsets[-1]], offsets),
            "noise_rate": rates,
        }


@kernel
def _mask_at_random(
    ids: Lists, selectable: Bools, keys: RowKeys, least: float, mask: int, positions: Array
) -> tuple[Array, Int64s, Array]:
    """Draw a rate for each row, and mask each of its tokens at that rate, in place.

    It fills `positions`, and returns the true ids, their offsets by row, and the rates. The row
    [5 6 7 8] may become [5 MASK 7 MASK], with the positions [1 3] and the true ids [6 8].
    """
    originals, rng = np.empty(len(positions), ids.values.dtype), np.empty(1, np.uint64)
    offsets, rates = np.zeros(len(ids.offsets), np.int64), np.empty(len(keys.rows), np.float32)
    count = np.uint64(0)
    for row in range(len(rates)):
        reseed(rng, keys.shards[row], keys.rows[row], keys.epochs[row])
        rates[row] = least + (1 - least) * uniform(rng)
        text, rate = ids.values[ids.offsets[row] : ids.offsets[row + 1]], rates[row]
        for position in range(len(text)):  # with no branch, which would be a coin toss
            positions[count], originals[count] = position, text[position]
            count += np.uint64((uniform(rng) < rate) & selectable[text[position]])
        offsets[row + 1] = count
        for target in range(offsets[row], offsets[row + 1]):
            text[positions[target]] = mask
    return originals, offsets, rates
