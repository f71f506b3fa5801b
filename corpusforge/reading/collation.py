"""Rows to padded batches, under the argument names of each model in `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from corpusforge.arrays import Array, Int64s, Lists
from corpusforge.errors import CorpusforgeError
from corpusforge.marks import CAPITALISED
from corpusforge.reading.batch import IGNORED, Batch
from corpusforge.reading.characters import elmo_batch
from corpusforge.reading.layout import PADDED, Layout
from corpusforge.reading.padding import pad, repeat, scatter
from corpusforge.reading.permutations import CONTEXT, perm_mask, target_mapping
from corpusforge.reading.sequences import separate
from corpusforge.recipe import LABELLED_KINDS, Label
from corpusforge.store.manifest import Manifest

Arrays = dict[str, Array]
Rows = Mapping[str, Any]

_HAVE_TOKEN_TYPES = ("bert", "albert", "electra", "ernie", "xlnet")
_BINARY_KINDS = ("next_sentence", "sentence_order", "dialogue")
_SEGMENTS_ARE_DOCUMENTS = {"packed_documents", "packed_sentences", "stream"}


class Collator:
    """Collates rows of these tasks of a dataset."""

    def __init__(self, manifest: Manifest, tasks: Collection[str], layout: Layout = PADDED) -> None:
        self._recipe, self._ids = manifest.recipe, manifest.special_ids
        self._tasks = [self._recipe.all_tasks[name] for name in tasks]
        self.pad = self._ids.get("pad", self._ids.get("end", 0))
        self.layout, self._packs = layout, layout.batching in ("packed", "flat")
        model, kinds = self._recipe.model, {task.rows.kind for task in self._tasks}
        self.has_classes = not kinds.isdisjoint(LABELLED_KINDS)
        self.isolates = layout.isolate_documents
        if self.isolates is None:
            self.isolates = model == "modernbert" and kinds <= _SEGMENTS_ARE_DOCUMENTS
        if self.isolates and (others := kinds - _SEGMENTS_ARE_DOCUMENTS):
            raise CorpusforgeError(f"{min(others)} rows are read whole: drop isolate_documents")
        if (self._packs or self.isolates) and model in ("xlnet", "elmo"):
            raise CorpusforgeError(f"{model} takes one sequence to a line: use padded batches")
        # Rows can share a batch if their collators agree in all of this.
        self.shape = (
            self._recipe.model,
            self._ids,
            layout,
            self.isolates,
            self._packs and self._recipe.max_length,
            [(name, list(self._recipe.all_tasks).index(name)) for name in tasks],
            [manifest.classes.get(name) for name in tasks],
            [(task.masked, task.labels) for task in self._tasks],
            self._recipe.permutes and self._recipe.reuse_length(self._tasks[0].rows),
        )

    def __call__(self, rows: Rows) -> Batch:
        lengths = np.diff(rows["input_ids"].offsets)
        batch = Batch(self._padded(rows, lengths))
        batch.starts = np.arange(len(lengths)) * lengths.max()
        if self._packs or self.isolates:
            sizes = rows["segment_lengths"].values if self.isolates else lengths
            separate(batch, sizes.astype(np.int64), lengths, self._recipe, self.layout, self.pad)
        return batch

    def _padded(self, rows: Rows, lengths: Int64s) -> Arrays:
        recipe, width = self._recipe, int(lengths.max())
        segments = rows["segment_lengths"]
        batch = {
            "input_ids": pad(rows["input_ids"], width, self.pad),
            "attention_mask": repeat(segments, _ones_like(segments), width),
        }
        if recipe.model in _HAVE_TOKEN_TYPES:
            batch["token_type_ids"] = repeat(segments, rows["segment_types"], width)
        if recipe.model == "elmo":
            return elmo_batch(rows, batch["attention_mask"])
        if recipe.model == "gpt":
            batch["labels"] = pad(rows["input_ids"], width, IGNORED)  # the model shifts them
        elif recipe.permutes:
            batch |= self._permutation_inputs(rows, batch["input_ids"], lengths)
        elif any(task.masked for task in self._tasks):
            batch["labels"] = scatter(rows["target_positions"], rows["target_ids"], width, IGNORED)
        if self.has_classes:
            batch[self._label_name()] = rows["label"].astype(np.int64)
        if recipe.tasks:
            batch["task_type_ids"] = batch["attention_mask"] * rows["task"][:, None]
        return batch | self._token_labels(rows, width)

    def _label_name(self) -> str:
        if self._recipe.tasks or self._tasks[0].rows.kind not in _BINARY_KINDS:
            return "sentence_labels"
        return "sentence_order_label" if self._recipe.model == "albert" else "next_sentence_label"

    def _permutation_inputs(self, rows: Rows, input_ids: Int64s, lengths: Int64s) -> Arrays:
        positions, width = rows["target_positions"], input_ids.shape[1]
        ranks = scatter(positions, rows["target_ranks"], width, CONTEXT)
        is_target = ranks != CONTEXT
        is_real = np.arange(width) < lengths[:, None]
        is_special = np.isin(input_ids, [self._ids["sep"], self._ids["cls"]]) & is_real
        ranks[is_special] = rows["special_ranks"].values
        options = self._tasks[0].rows
        reuse = self._recipe.reuse_length(options) if options.kind == "runs" else 0
        most = int(np.diff(positions.offsets).max())
        labels = pad(rows["target_ids"], most, IGNORED)
        if self.layout.compact:
            return {"ranks": ranks, "target_positions": pad(positions, most, -1), "labels": labels}
        return {
            "perm_mask": perm_mask(ranks, is_target, lengths, reuse),
            "target_mapping": target_mapping(positions, width),
            "labels": labels,
        }

    def _token_labels(self, rows: Rows, width: int) -> Arrays:
        labels: set[Label] = {label for task in self._tasks for label in task.labels}
        batch = _span_edges(rows, width) if "span_boundaries" in labels else {}
        for label in sorted(labels - {"span_boundaries"}):
            if label == "recurs":
                values = pad(rows["recurs"], width, 0)
            else:
                values = pad(rows["marks"], width, 0) // CAPITALISED
            has_label = np.array([label in task.labels for task in self._recipe.all_tasks.values()])
            wanted = has_label[rows["task"], None] if self._recipe.tasks else True
            ids = pad(rows["input_ids"], width, -1)
            if "target_ids" in rows:  # a target is text, whatever stands in its place
                ids = np.where(
                    scatter(rows["target_positions"], rows["target_ids"], width, -1) < 0, ids, -2
                )
            is_text = ~np.isin(ids, [-1, *self._ids.values()])
            batch[f"{label}_labels"] = np.where(is_text & wanted, values, IGNORED)
        return batch


def _ones_like(lists: Lists) -> Lists:
    return Lists(np.ones(len(lists.values), np.uint8), lists.offsets)


def _span_edges(rows: Rows, width: int) -> Arrays:
    """At each target: the positions just outside its span, and its place inside. Elsewhere 0."""
    targets = rows["target_positions"]
    positions = targets.values.astype(np.int64)
    opens = np.diff(positions, prepend=-2) != 1
    opens[targets.offsets[:-1][np.diff(targets.offsets) > 0]] = True
    spans = np.cumsum(opens) - 1
    firsts, lasts = positions[opens][spans], positions[np.roll(opens, -1)][spans]
    edges = {
        "span_left": np.maximum(firsts - 1, 0),
        "span_right": np.minimum(lasts + 1, width - 1),
        "span_offsets": positions - firsts,
    }
    return {
        name: scatter(targets, Lists(values, targets.offsets), width, 0)
        for name, values in edges.items()
    }
