"""XLNet's corruption: targets keep their tokens, and get ranks that say who may see them."""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Lists
from corpusforge.kernels.randomness import below, reseed
from corpusforge.objectives.corruption import Corruption, Draw, RowKeys, Rows
from corpusforge.objectives.corruptions.targets import draw_targets
from corpusforge.objectives.specs import CorruptionSpec, Fates
from corpusforge.objectives.tokens import TokenTable


class Permute(Corruption):
    """The targets keep their tokens, and are predicted in a random order."""

    def spec(self, max_length: int) -> CorruptionSpec:
        if max_length >= 2**16:
            raise ValueError("corrupt.kind: permute takes a max_length of up to 65,535")
        return CorruptionSpec(
            objective="permuted", roles=("cls", "sep"), highest_rate=0.5, fates=Fates()
        )

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        targets, roles = draw_targets(rows, tokens, draw), tokens.roles
        positions, specials = targets["target_positions"], (roles["sep"], roles["cls"])
        ranks = _draw_ranks(rows["input_ids"], positions, draw.keys, *specials, draw.reuse)
        return {**targets, "target_ranks": ranks[0], "special_ranks": ranks[1]}


@kernel
def _draw_ranks(
    ids: Lists, targets: Lists, keys: RowKeys, sep: int, cls: int, reuse: int
) -> tuple[Lists, Lists]:
    """Return the ranks of the targets, and of [SEP] and [CLS], in a random order for each half.

    The first half is the first `reuse` tokens. With a reuse of 2 and the targets a and c, the row
    [a b SEP c SEP CLS] may give the targets [0 2] and the special tokens [3 0 1].
    """
    target_ranks = np.empty(len(targets.values), np.uint16)
    special_ranks = np.empty(len(ids.values) + 1, np.uint16)  # first their positions
    special_offsets, rng = np.zeros(len(ids.offsets), np.int64), np.empty(1, np.uint64)
    order = np.empty(2**16, np.uint16)
    for row in range(len(ids.offsets) - 1):
        reseed(rng, keys.shards[row] + 1, keys.rows[row], keys.epochs[row])
        target, special = targets.offsets[row], special_offsets[row]
        row_ids, last = ids.values[ids.offsets[row] : ids.offsets[row + 1]], special
        for position in range(len(row_ids)):
            if (row_ids[position] == sep) | (row_ids[position] == cls):
                special_ranks[last] = position
                last += 1
        special_offsets[row + 1] = last
        for end in (reuse, len(row_ids)):
            targeted = _count_below(targets.values, target, targets.offsets[row + 1], end)
            count = targeted + _count_below(special_ranks, special, last, end)
            for rank in range(count):
                other = below(rng, rank + 1)
                order[rank] = order[other]
                order[other] = rank
            for index in range(targeted):
                target_ranks[target + index] = order[index]
            for index in range(targeted, count):
                special_ranks[special + index - targeted] = order[index]
            target, special = target + targeted, special + count - targeted
    specials = Lists(special_ranks[: special_offsets[-1]], special_offsets)
    return Lists(target_ranks, targets.offsets), specials


@inline
def _count_below(values: Array, start: int, stop: int, limit: int) -> int:
    count = 0
    for index in range(start, stop):
        count += values[index] < limit
    return count
