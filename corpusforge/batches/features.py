"""Renames stored columns to a model's arguments, without padding them. Export stops here."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from corpusforge.batches.characters import word_features
from corpusforge.batches.families import ANY_NUMBER, ModelTraits, family_traits
from corpusforge.batches.placement import (
    Placement,
    RunLengths,
    Sparse,
    TokenValues,
    row_runs,
    spread,
)
from corpusforge.batches.squares import CONTEXT
from corpusforge.errors import CorpusforgeError
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Int64s, Lists, offsets_of
from corpusforge.marks import CAPITALISED
from corpusforge.objectives.schema import IGNORED, Rows
from corpusforge.objectives.specs import Objective, Spec

SPAN_EDGES = ("span_left", "span_right")


class Contents(NamedTuple):
    """Describes the rows of some tasks, as far as making their batches depends on it."""

    objective: Objective
    max_length: int
    special_ids: dict[str, int]
    has_targets: bool
    classes: list[list[str]]  # of each task that has a label for its rows
    is_pair_label: bool  # one that a stock model's head for two classes takes
    token_labels: dict[str, list[int]]  # with the tasks that have each
    tasks: dict[str, int]  # their numbers, in a recipe of several
    segments_are_documents: bool
    reuse: int
    keeps_documents_whole: bool = False

    @classmethod
    def of(cls, manifest: Any, names: Collection[str]) -> Self:
        recipe, every = manifest.recipe, manifest.recipe.specs
        specs: dict[str, Spec] = {name: every[name] for name in every if name in names}
        if not specs:  # a corpus, whose documents are exported as a decoder's text
            return cls(
                "causal", recipe.max_length, manifest.special_ids, False, [], False, {}, {}, True, 0
            )
        numbers = {name: list(every).index(name) for name in specs}
        first, labels = next(iter(specs.values())), {k for s in specs.values() for k in s.labels}
        objective = next((s.objective for s in specs.values() if s.corruption), first.objective)
        if objective == "labels":  # an encoder's, unless they came with a causal model's rows
            objective = family_traits(recipe.model).objective or "masked"
        classes = first.rows.classes
        # Under seq2seq, segments describe the text before its corruption.
        are_documents = objective != "seq2seq" and all(
            s.rows.holds_documents for s in specs.values()
        )
        return cls(
            objective=objective,
            max_length=recipe.max_length,
            special_ids=manifest.special_ids,
            has_targets=any(spec.corruption for spec in specs.values()),
            classes=[manifest.classes[name] for name in specs if specs[name].predicts_class],
            is_pair_label=bool(not recipe.tasks and classes and classes.is_binary),
            token_labels={
                label: [numbers[name] for name in specs if label in specs[name].labels]
                for label in sorted(labels)
            },
            tasks=numbers if recipe.tasks else {},
            segments_are_documents=are_documents,
            reuse=first.rows.reuse,
            keeps_documents_whole=are_documents and first.rows.keeps_documents_whole,
        )


class Features(NamedTuple):
    """A model's arguments for some rows, before they are padded or packed."""

    offsets: Int64s  # of the rows, among the tokens
    sequences: Int64s  # the same for what must be kept apart: rows, or their documents
    tokens: dict[str, TokenValues]  # a value for each token
    rows: dict[str, Array]  # a value for each row
    lists: dict[str, Lists]  # for each row, values that have a length of their own


def features_of(rows: Rows, contents: Contents, model: ModelTraits, isolates: bool) -> Features:
    """Return these rows as the model's arguments. With `isolates`, each document is a sequence."""
    ids, offsets = rows["input_ids"]
    sequences = offsets_of(rows["segment_lengths"].values) if isolates else offsets
    features = Features(offsets, sequences, {}, {}, {})
    tokens = features.tokens
    if contents.objective == "words":
        tokens |= word_features(rows)
        return features
    tokens["input_ids"] = ids
    if contents.objective == "seq2seq":
        features.lists["labels"] = rows["decoder_ids"]  # the model shifts them for its decoder
        return features
    if contents.objective == "diffusion":
        specials = np.flatnonzero(_is_special(rows, contents)).searchsorted(offsets)
        features.rows.update(noise_rate=rows["noise_rate"], text_tokens=np.diff(offsets - specials))
    if model.token_types:
        types = rows["segment_types"].values
        if model.token_types < ANY_NUMBER and types.max() >= model.token_types:
            raise CorpusforgeError(
                f"the rows have token type {types.max()}, and the model has {model.token_types} "
                f"types: give its config type_vocab_size={types.max() + 1}"
            )
        tokens["token_type_ids"] = RunLengths(rows["segment_lengths"], types)
    if contents.objective == "causal":
        tokens["labels"] = ids  # the model shifts them
    elif contents.objective == "permuted":
        tokens["ranks"] = ranks = spread(_at_targets(rows, "target_ranks"), offsets, CONTEXT)
        is_special = np.isin(ids, [contents.special_ids[role] for role in ("sep", "cls")])
        ranks[is_special] = rows["special_ranks"].values
        features.lists.update(labels=rows["target_ids"], target_positions=rows["target_positions"])
    elif contents.has_targets:
        tokens["labels"] = _at_targets(rows, "target_ids")
    if contents.classes:
        name = model.pair_label if contents.is_pair_label else "sentence_labels"
        features.rows[name] = rows["label"].astype(np.int64)
    if contents.tasks:
        tokens["task_type_ids"] = row_runs(offsets, rows["task"])
    for label in contents.token_labels:
        if label == "span_boundaries":
            tokens |= _span_edges(rows["target_positions"], offsets, sequences)
        else:
            tokens[f"{label}_labels"] = _token_labels(rows, label, contents)
    return features


def _at_targets(rows: Rows, name: str) -> Sparse:
    return Sparse(rows["target_positions"], rows[name].values)


def _token_labels(rows: Rows, label: str, contents: Contents) -> Array:
    ids, offsets = rows["input_ids"]
    labels, has_label = np.full(len(ids), IGNORED, np.int8), np.ones(len(ids), np.bool_)
    if contents.tasks:
        has_label = np.repeat(np.isin(rows["task"], contents.token_labels[label]), np.diff(offsets))
    if label == "capitalised":
        labels[has_label] = rows["marks"].values[has_label] // CAPITALISED
    else:  # its lists are empty in other tasks' rows
        labels[has_label] = rows[label].values
    labels[_is_special(rows, contents)] = IGNORED
    return labels


def _is_special(rows: Rows, contents: Contents) -> Array:
    """Return which tokens of the rows are special ones, such as [CLS] and [SEP].

    A target is text, whatever stands in its place. So is a token that also serves to pad.
    """
    ids, offsets = rows["input_ids"]
    specials = {n for role, n in contents.special_ids.items() if role not in ("pad", "mask")}
    is_special = np.zeros(len(ids), np.bool_)
    for special in specials:
        is_special |= ids == special
    if "target_ids" in rows:
        positions = rows["target_positions"]
        is_special[positions.values + np.repeat(offsets[:-1], np.diff(positions.offsets))] = False
    return is_special


def loss_weights(rows: Rows, text_tokens: Array, placement: Placement) -> Array:
    """Return the weight of each token in the loss of masked diffusion.

    A target has 1 / (its row's rate × the batch's text tokens), so they add up to about 1.
    """
    targets, text = rows["target_positions"], max(int(text_tokens.sum()), 1)
    weights, counts = np.zeros(placement.shape, np.float32), np.diff(targets.offsets)
    places = targets.values + np.repeat(placement.starts, counts)
    weights.ravel()[places] = np.repeat(1 / (rows["noise_rate"] * text), counts)
    return weights


def _span_edges(targets: Lists, offsets: Int64s, sequences: Int64s) -> dict[str, Sparse]:
    """Return, for each target, the positions just outside its span and its place inside."""
    left, right, within = _find_spans(targets, offsets, sequences)
    return {
        "span_left": Sparse(targets, left, are_positions=True),
        "span_right": Sparse(targets, right, are_positions=True),
        "span_offsets": Sparse(targets, within),
    }


@kernel
def _find_spans(targets: Lists, offsets: Int64s, sequences: Int64s) -> Int64s:
    """Return three arrays by target: the position before its span, after it, and its place in it.

    Neither a span nor its edges leave their sequence. In a row of eight tokens, the targets [2 3 7]
    give [1 1 6], [4 4 7] and [0 1 0].
    """
    edges, positions, sequence = np.empty((3, len(targets.values)), np.int64), targets.values, 0
    for row in range(len(offsets) - 1):
        first, end = targets.offsets[row], targets.offsets[row + 1]
        while first < end:
            while sequences[sequence + 1] <= offsets[row] + positions[first]:
                sequence += 1
            low, high = sequences[sequence] - offsets[row], sequences[sequence + 1] - offsets[row]
            stop = first + 1
            while stop < end and positions[stop - 1] + 1 == positions[stop] < high:
                stop += 1
            for target in range(first, stop):
                edges[0, target] = max(np.int64(positions[first]) - 1, low)
                edges[1, target] = min(np.int64(positions[stop - 1]) + 1, high - 1)
                edges[2, target] = target - first
            first = stop
    return edges
