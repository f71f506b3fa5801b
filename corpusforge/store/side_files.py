"""What readers need to know of the tokenizer and the corpus, beside the shards."""

from typing import cast

import numpy as np

from corpusforge.kernels.arrays import Array, Bools, Columns, Int64s
from corpusforge.objectives.rows import words
from corpusforge.storage.location import Location
from corpusforge.store.files import File, view_arrow, write_arrow
from corpusforge.store.manifest import Manifest

TOKENS = "tokens.arrow"
WORDS = words.WORDS


def write_tokens(
    folder: Location, selectable: Bools, replacement_weights: Int64s, target_weights: Array | None
) -> File:
    columns: Columns = {
        "selectable": selectable.view(np.uint8),
        "replacement_weight": replacement_weights,
    }
    columns |= {} if target_weights is None else {"target_weight": target_weights}
    return cast(File, write_arrow(folder, TOKENS, [columns]))


def read_tokens(folder: Location, manifest: Manifest) -> tuple[Bools, Int64s, Array | None]:
    """Return whether each id may be a target, its weight as a random token, and any as a target."""
    [columns] = view_arrow(manifest.side_file(TOKENS).checked(folder).read_buffer())
    selectable, weights, *more = (cast(Array, column) for column in columns.values())
    return selectable.astype(np.bool_), weights.copy(), more[0].copy() if more else None
