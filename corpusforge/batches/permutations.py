"""XLNet's inputs, made from the stored ranks."""

import numpy as np
from numpy.typing import NDArray

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Int64s

CONTEXT = -1  # the rank of tokens that all may see
Floats = NDArray[np.float32]


@kernel
def perm_mask(ranks: Int64s, is_target: NDArray[np.bool_], lengths: Int64s, reuse: int) -> Floats:
    """Return XLNet's mask, in which [b, i, j] is 1 where token i of row b cannot see token j.

    The first `reuse` tokens see none of the later ones.

    The order 3, 2, 4, 1 has ranks [3 1 0 2], and gives the rows 1000, 1101, 1111, 1001.
    """
    rows, width = ranks.shape
    blocked = np.ones((rows, width, width), np.float32)
    for row in range(rows):
        for viewer in range(width):
            line, own = blocked[row, viewer], ranks[row, viewer]
            first, last = (0, min(reuse, lengths[row])) if viewer < reuse else (reuse, lengths[row])
            line[: min(first, lengths[row])] = 0
            for seen in range(first, last):
                line[seen] = (ranks[row, seen] != CONTEXT) & (ranks[row, seen] >= own)
            if viewer < lengths[row] and not is_target[row, viewer]:
                line[viewer] = 0
    return blocked


def permutation_masks(
    ranks: Int64s, targets: Int64s, lengths: Int64s, reuse: int
) -> dict[str, Floats]:
    """Return XLNet's `perm_mask` and `target_mapping` for these ranks and target positions.

    `target_mapping[b, p]` is one-hot at the position of target p, or all zero.
    """
    rows, places = np.nonzero(targets >= 0)
    mapping = np.zeros((*targets.shape, ranks.shape[1]), np.float32)
    is_target = np.zeros(ranks.shape, np.bool_)
    mapping[rows, places, targets[rows, places]] = is_target[rows, targets[rows, places]] = True
    return {"perm_mask": perm_mask(ranks, is_target, lengths, reuse), "target_mapping": mapping}
