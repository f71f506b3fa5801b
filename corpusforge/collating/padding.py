"""Corrupted rows and their examples' other columns, as one batch for a model."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from corpusforge.batches.batch import Batch, filler_of
from corpusforge.batches.batcher import Batcher, BatchOptions
from corpusforge.batches.families import ModelTraits, family_traits
from corpusforge.batches.features import Contents
from corpusforge.batches.placement import Placement
from corpusforge.collating.examples import Examples
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Int64s
from corpusforge.objectives.corruption import Rows
from corpusforge.objectives.schema import IGNORED


class Padder:
    """Pads rows into a batch. A token stays where its example had it, if the objective allows."""

    def __init__(
        self, contents: Contents, model: ModelTraits, is_guess: bool, multiple: int, tokenizer: Any
    ) -> None:
        """`is_guess` says that no model was given, so `model` is just the recipe's family."""
        self.model = replace(model, token_types=0)  # the examples have their own
        self._contents, self._is_guess, self._multiple = contents, is_guess, multiple
        self._batcher = Batcher(contents, self.model, BatchOptions(model=self.model))
        self._tokenizer = tokenizer  # whose padding_side may change
        self._moves_tokens = contents.objective in ("permuted", "seq2seq")

    @cached_property
    def _packed_batcher(self) -> Batcher:
        model, objective, ids = self.model, self._contents.objective, self._contents.special_ids
        if self._is_guess and objective == "causal":
            model = family_traits("llama")
        elif self._is_guess and objective != "mntp" and not model.isolates_documents:
            is_robertas = (ids.get("cls"), ids.get("pad")) == (0, 1)
            model = replace(family_traits("roberta" if is_robertas else "bert"), token_types=0)
        # Where the model can do without a T × T mask, it gets none.
        is_lean = objective == "causal" or model.reads_bounds
        contents = self._contents._replace(
            segments_are_documents=True, keeps_documents_whole=is_lean
        )
        try:
            if self._moves_tokens:
                raise CorpusforgeError("this recipe corrupts a row as one text")
            return Batcher(contents, model, BatchOptions(isolate_documents=True, model=model))
        except CorpusforgeError as error:
            raise CorpusforgeError(
                "position_ids or seq_lengths pack several documents into a row, but "
                f"{str(error).partition(':')[0]}: give each document as an example of its own"
            ) from None

    def pad(
        self, rows: Rows, given: Examples, labels: Array | None, is_packed: bool
    ) -> tuple[Batch, dict[str, Array]]:
        """Return the objective's arrays and the other columns. `labels` are a causal row's."""
        batcher = self._packed_batcher if is_packed else self._batcher
        text, whole = self._place(rows["input_ids"].offsets, given)
        batch, (by_token, others) = batcher(rows, text), given.other_columns()
        if self._contents.objective == "seq2seq":
            _require_no_token_columns(by_token)
            by_token = {}
        elif self._moves_tokens:
            by_token = {name: given.unpadded(values) for name, values in by_token.items()}
        elif given.is_kept is not None:
            is_text = whole.place(given.is_kept.view(np.uint8), 0)
            padded = whole.place(given.padded.values, batcher.pad)
            batch["input_ids"] = np.where(is_text, batch["input_ids"], padded)
        if labels is not None:
            own = text.place(labels.astype(np.int64), IGNORED)
            batch["labels"] = np.where(batch["labels"] == IGNORED, IGNORED, own)
        if given.own_mask is not None:
            if self._moves_tokens or "position_ids" in batch:
                raise CorpusforgeError(
                    "with this recipe or packed rows, attention_mask must be 1 for all but padding"
                )
            batch["attention_mask"] = _place_column(given.own_mask, whole, 0)
        # Models find packed documents by their positions, so there the batcher's own stand.
        if (positions := by_token.pop("position_ids", None)) is not None and not is_packed:
            positions = positions if self._moves_tokens else given.unpadded(positions)
            batch["position_ids"] = self._place_positions(positions.astype(np.int64), text)
        for name, values in by_token.items():
            others[name] = _place_column(values, whole, filler_of(name, batcher.pad))
        for name in others.keys() & batch.keys():
            raise CorpusforgeError(f"this recipe makes {name} itself: rename or remove the column")
        return batch, {name: _as_model_takes(values) for name, values in others.items()}

    def _place(self, offsets: Int64s, given: Examples) -> tuple[Placement, Placement]:
        """Return the places of the rows' text, and of the rows with the padding they came with."""
        outer = offsets if self._moves_tokens else given.padded.offsets
        lengths = outer[1:] - outer[:-1]
        longest = (
            np.diff(given.padded.offsets) if self._contents.objective == "permuted" else lengths
        )
        whole = Placement.padded(outer, -(-int(longest.max()) // self._multiple) * self._multiple)
        pads_left = getattr(self._tokenizer, "padding_side", "") == "left"
        if pads_left and self._contents.objective != "permuted":  # a `perm_mask` counts from 0
            whole.starts[:] += whole.shape[1] - lengths
        if outer is offsets:
            return whole, whole
        if not np.array_equal(offsets, given.ids.offsets):  # kernels trust a placement
            raise CorpusforgeError(
                "a corruption that changes a row's length needs objective seq2seq"
            )
        return whole._replace(offsets=offsets, starts=whole.starts + given.left_padding), whole

    def _place_positions(self, positions: Int64s, text: Placement) -> Int64s:
        """Pad positions, moving those from 0 past the padding id for a model such as RoBERTa."""
        if self.model.counts_from_pad and not self._is_guess and positions.min(initial=1) == 0:
            positions += 1 + (self._batcher.pad if self.model.pad is None else self.model.pad)
        return text.place(positions, 0)


def _require_no_token_columns(columns: dict[str, Array]) -> None:
    for name, values in columns.items():
        if name != "token_type_ids" or values.any():  # a tokenizer gives zeros unasked
            raise CorpusforgeError(
                f"{name} has a value for each token, but this recipe cuts tokens out of the row: "
                "remove the column"
            )


def _place_column(values: Array, placement: Placement, filler: int) -> Array:
    if values.ndim == 1 and values.dtype.kind in "iu":
        return placement.place(values, filler)
    padding = np.full(
        (1, *values.shape[1:]), filler, bool if values.dtype == bool and not filler else "i1"
    )
    return np.concatenate([values, padding])[placement.place(np.arange(len(values)), -1)]


def _as_model_takes(values: Array) -> Array:
    dtype = {"f": np.float32, "b": np.bool_}.get(values.dtype.kind, np.int64)
    return values.astype(dtype, copy=False)
