"""Turns rows into a batch that suits a model, or refuses if the model would misread them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from corpusforge.batches.batch import Batch, filler_of
from corpusforge.batches.characters import spell_words
from corpusforge.batches.families import ModelTraits
from corpusforge.batches.features import Contents, Features, features_of, loss_weights
from corpusforge.batches.placement import Placement, count_within, pad, row_runs
from corpusforge.batches.squares import block_mask, permutation_masks
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Int64s
from corpusforge.objectives.schema import IGNORED, Rows
from corpusforge.objectives.specs import TAKEN_BY

Batching = Literal["padded", "bucketed", "packed", "flat"]
_READ_BLOCK_MASKS = (None, "eager", "sdpa", "flex_attention", "corpusforge_varlen")
_WIDEST_SQUARE = 16_384  # a T × T array of this width takes 1 GiB for each line
_POOL_EACH_LINE = ("BertForPreTraining", "AlbertForPreTraining", "ErnieForPreTraining")
_GIVE_MODEL = "give model=, with your model or its config"
_GIVE_BOUNDS = "give as model= one with flash attention or corpusforge.use_varlen_attention(model)"
NOT_FOR_A_DISCRIMINATOR = (
    "ElectraForPreTraining would take the masked tokens' ids for its yes-or-no labels: use "
    "`corpusforge train`, or give the batches to the generator, ElectraForMaskedLM"
)


@dataclass(frozen=True)
class BatchOptions:
    """The choices that shape a batch without changing its rows."""

    batching: Batching = "padded"
    isolate_documents: bool | None = None  # by default, as the model's family does
    local_attention: int | None = None  # ModernBERT's key of that name, in place of a config
    compact: bool = False  # leave out the (B, T, T) arrays, for the consumer to make on the GPU
    model: ModelTraits | None = None  # by default, the recipe's family


class Batcher:
    """Turns stored rows into batches for one model. It refuses options that cannot be right."""

    def __init__(self, contents: Contents, model: ModelTraits, options: BatchOptions) -> None:
        self.contents, self.model, self.options = contents, model, options
        ids = contents.special_ids
        if options.local_attention and self.model.reach and not self.model.has_config:
            self.model = replace(self.model, reach=options.local_attention // 2)
        self.pad = ids.get("pad", ids.get("end", 0))
        model_pad = self.pad if self.model.pad is None else self.model.pad
        self._first_position = model_pad + 1 if self.model.counts_from_pad else 0
        by_default = self.model.isolates_documents and contents.segments_are_documents
        asked, is_whole = options.isolate_documents, contents.keeps_documents_whole
        self.isolates = by_default or is_whole if asked is None else asked
        # A causal model looks ahead only if its mask lets it, or its attention is told to.
        self._looks_ahead = contents.objective == "mntp"
        self._shares_lines = self.isolates or options.batching in ("packed", "flat")
        self._steers = self._shares_lines or self._looks_ahead
        self._needs_mask = not model.finds_sequences or (
            self._looks_ahead and not (model.reads_bounds or options.compact)
        )
        # Block masks suit more models, but these rows are too many or too long for them.
        is_lean = is_whole or self._looks_ahead or contents.max_length > _WIDEST_SQUARE
        self._has_bounds = options.batching == "flat" or (
            is_lean and not (self._needs_mask or options.compact)
        )
        if problem := self._problem_of_labels() or (self._steers and self._problem_of_lines()):
            raise CorpusforgeError(problem)
        is_flat = options.batching == "flat" and not options.compact
        room = contents.max_length if is_flat or options.batching == "packed" else 0
        # Rows can share a batch if their batchers agree in this.
        self.shape = (
            contents._replace(max_length=room, segments_are_documents=self.isolates),
            self.model,
            replace(options, model=None),
        )

    def features(self, rows: Rows) -> Features:
        features = features_of(rows, self.contents, self.model, self.isolates)
        if self._shares_lines and self.contents.objective == "causal":
            # Or the model would predict each first token from the sequence before it.
            features.tokens["labels"] = labels = rows["input_ids"].values.astype(np.int64)
            labels[features.sequences[:-1]] = IGNORED
        return features

    def placement(self, offsets: Int64s) -> Placement:
        if self.options.batching == "packed":
            return Placement.packed(offsets, self.contents.max_length)
        return (Placement.flat if self.options.batching == "flat" else Placement.padded)(offsets)

    def __call__(self, rows: Rows, placement: Placement | None = None) -> Batch:
        features = self.features(rows)
        placement = placement or self.placement(features.offsets)
        batch = Batch(features.rows, placement.starts)
        for name, values in features.tokens.items():
            batch[name] = placement.place(values, filler_of(name, self.pad))
        for name, lists in features.lists.items():
            batch[name] = pad(lists, filler_of(name, self.pad))
        if self.contents.objective == "words":
            batch["character_ids"] = spell_words(rows, placement)
        elif self.contents.objective == "permuted" and not self.options.compact:
            _require_narrow(placement)
            ranks, targets = batch.pop("ranks"), batch.pop("target_positions")
            lengths = np.diff(features.offsets)
            batch.update(permutation_masks(ranks, targets, lengths, self.contents.reuse))
        elif self.contents.objective == "diffusion":
            batch["loss_weights"] = loss_weights(rows, batch["text_tokens"], placement)
        if self._steers:
            self._keep_apart(batch, placement, features.sequences)
        if not ((self._steers and self._has_bounds) or "attention_mask" in batch):
            ones = np.ones(len(batch.starts), np.uint8)
            batch["attention_mask"] = placement.place(row_runs(features.offsets, ones), 0)
        return batch

    def _keep_apart(self, batch: Batch, placement: Placement, sequences: Int64s) -> None:
        """Add the positions, and the bounds or the mask, that keep the sequences apart."""
        model, first, width = self.model, self._first_position, placement.shape[1]
        batch["position_ids"] = positions = placement.place(count_within(sequences, first), first)
        is_causal = self.contents.objective == "causal"
        if self._has_bounds:
            if not placement.is_flat:  # each place of padding is a sequence of its own
                sequences = np.append(np.flatnonzero(positions == first), positions.size)
            # These two go by the positions, and DataParallel would cut the bounds apart.
            if placement.is_flat or model.attention not in ("sdpa", "eager"):
                bounds, longest = sequences.astype(np.int32), int(np.diff(sequences).max())
                batch.update(cu_seq_lens_q=bounds, cu_seq_lens_k=bounds)
                batch.update(max_length_q=longest, max_length_k=longest)
            if is_causal or self._looks_ahead:  # with a cache, no model looks for sequences
                batch["use_cache"] = False
            if self._looks_ahead:
                batch["is_causal"] = False
        elif not self.options.compact:
            _require_narrow(placement)
            # A model uses the mask that it is given as it is, so that must hold its window.
            reach = model.reach + self._looks_ahead if model.reach else width  # as under SDPA
            mask = block_mask(positions, first, reach, is_causal)
            batch["attention_mask"] = mask
            if model.reach and model.has_global_layers:
                full = block_mask(positions, first, width, is_causal)
                batch["attention_mask"] = {"full_attention": full, "sliding_attention": mask}

    def _problem_of_labels(self) -> str | None:
        """Return why the model would misread these rows or their labels, or None."""
        model, contents = self.model, self.contents
        if model.objective not in (None, contents.objective, TAKEN_BY.get(contents.objective)):
            return (
                f"{model.family} is a {model.objective} model, and these rows are for a "
                f"{contents.objective} one: give such a model, or build with another recipe"
            )
        if self.isolates and not contents.segments_are_documents:
            return "these rows are read whole: drop isolate_documents"
        if model.architecture == "ElectraForPreTraining":
            return NOT_FOR_A_DISCRIMINATOR
        if model.architecture in _POOL_EACH_LINE and contents.classes and self._shares_lines:
            return f'{model.architecture} classifies one row of each line: use batching="padded"'
        return None

    def _problem_of_lines(self) -> str | None:
        """Return why the model could not tell apart the sequences that share a line, or None."""
        model, options, ids = self.model, self.options, self.contents.special_ids
        if self._looks_ahead and self._needs_mask and not model.takes_block_masks:
            return f"{model.family} is not known to look ahead when told to: give another model="
        if not (model.takes_block_masks or model.finds_sequences):
            return (
                f"{model.family} is not known to keep apart the sequences that share a line: "
                'use batching="padded" and isolate_documents=False'
            )
        if options.batching == "flat" and self._needs_mask:
            return (
                f"the rows of a flat batch see each other in {model.family}: use "
                f'batching="packed", or {_GIVE_BOUNDS}'
            )
        # A tokenizer of RoBERTa's kind under BERT's recipe, or the reverse, could be for either.
        is_robertas = (ids.get("cls"), ids.get("pad")) == (0, 1)
        is_sure = options.model or model.objective == "causal" or model.isolates_documents
        if model.counts_from_pad:
            is_sure = model.pad is not None
        if not is_sure and is_robertas != model.counts_from_pad:
            return (
                f"the tokenizer is not of the family {model.family}, so the first position is "
                f"unknown: {_GIVE_MODEL}"
            )
        if self._has_bounds or options.compact:
            return None
        if not model.takes_block_masks or model.attention not in _READ_BLOCK_MASKS:
            reader = model.attention if model.takes_block_masks else model.family
            return f'{reader} cannot read block masks: use batching="flat"'
        if model.reach == 0:
            return f"block masks must hold the window that {model.family} may have: {_GIVE_MODEL}"
        if model.reach and options.local_attention and options.local_attention // 2 != model.reach:
            return f"local_attention is not the model's {2 * model.reach}: leave it out"
        return None


def _require_narrow(placement: Placement) -> None:
    if (width := placement.shape[1]) > _WIDEST_SQUARE:
        raise CorpusforgeError(
            f"a mask for {width:,} tokens would take {width**2 / 2**28:,.0f} GiB for each row: "
            f"{_GIVE_BOUNDS}, or use compact=True and make your own"
        )
