"""The weight of each token id in the draw of targets: from a file, or from its frequency."""

import io
import json
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Int64s
from corpusforge.section import Section
from corpusforge.storage.decoding import decode_text
from corpusforge.storage.location import locate
from corpusforge.text.tokenizer import Tokenizer


class Weights(Section):
    """The `select.weights` section of a recipe."""

    file: str | None = None
    frequency: Annotated[float, Field(ge=-4, le=4)] | None = None  # the power of each id's count

    @model_validator(mode="before")
    @classmethod
    def _has_one_source(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or sum(v is not None for v in fields.values()) != 1:
            raise ValueError(
                "give either select.weights.file, or select.weights.frequency as a power, such "
                "as -0.5 to favour rare tokens"
            )
        return fields

    def of_counts(self, counts: Int64s) -> Array:
        """Return the weights of ids with these counts. One that was never seen counts as one."""
        assert self.frequency is not None
        # Rounded, since the last digits of a power differ between machines.
        return np.asarray(np.maximum(counts, 1) ** float(self.frequency), np.float32).astype(float)

    def read(self, tokenizer: Tokenizer) -> Array | None:
        """Return the file's weight for each id of the tokenizer, or None if there is no file."""
        if self.file is None:
            return None
        place, vocabulary = locate(self.file), tokenizer.vocabulary
        try:
            weights = checked_weights(_parse(place.read_bytes(), tokenizer))
            # A recipe may have added special tokens since the file was made.
            if len(weights) > vocabulary.size or vocabulary.selectable[len(weights) :].any():
                raise ValueError(
                    f"it has {len(weights):,} weights, and {tokenizer.name} {vocabulary.size:,} ids"
                )
            weights = np.pad(weights, (0, vocabulary.size - len(weights)))
            if not weights[vocabulary.selectable].any():
                raise ValueError("no token that can be a target has a weight above 0")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise CorpusforgeError(
                f"cannot use {place} as select.weights.file ({reason}): give a number for each id, "
                "as .npy or text or a JSON list, or a JSON object of tokens and their weights"
            ) from None
        return weights


def checked_weights(weights: Any) -> Array:
    """Return a copy of the weights as floats, or raise ValueError."""
    found = np.asarray(weights)
    if found.ndim != 1 or found.dtype.kind not in "biuf":
        raise ValueError("weights must be a flat list of numbers")
    with np.errstate(over="ignore"):
        floats: Array = found.astype(np.float64)
        if not (floats.min(initial=0) >= 0 and np.isfinite(floats.sum())):
            raise ValueError("weights must be finite, and 0 or more")
    return floats


def _parse(data: bytes, tokenizer: Tokenizer) -> Any:
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return np.load(io.BytesIO(data), allow_pickle=False)
    text = decode_text(data)
    if not text.lstrip().startswith(("[", "{")):
        return [float(line) for line in text.splitlines() if line.strip()]
    if not isinstance(found := json.loads(text), dict):
        return found
    weights, ids = [1.0] * tokenizer.vocabulary.size, tokenizer.ids
    for token, weight in found.items():
        if token not in ids:
            raise ValueError(f"{token!r} is no token of {tokenizer.name}")
        weights[ids[token]] = weight
    return weights
