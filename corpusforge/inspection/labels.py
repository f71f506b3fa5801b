"""Checks the rows' classes: how many of each, and whether anything but the text gives them away."""

from collections.abc import Iterator

import numpy as np

from corpusforge.inspection.chance import accuracy_margin, could_be
from corpusforge.inspection.findings import Chart, Finding, Verdict, judge, none_of
from corpusforge.inspection.sample import Sample, owners
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists
from corpusforge.marks import CAPITALISED
from corpusforge.objectives.specs import Classes

_CLASSES_NAMED = 4
_MOST_BARS = 33
_DEPTH = 5
_SMALLEST_LEAF = 20


def label_findings(sample: Sample) -> Iterator[Finding]:
    spec = sample.spec.rows.classes
    if spec and (classes := sample.manifest.classes[sample.task_name]):
        labels = sample.columns["label"].astype(np.int64)
        groups = np.array(spec.groups or [0] * len(classes))
        yield _balance(spec, classes, groups, labels)
        for group in np.unique(groups[labels]):
            if not spec.groups or (groups == group).sum() > 1:
                name = f"label from {group} lengths" if spec.groups else "label from lengths"
                yield _giveaway(sample, spec, name, labels, groups[labels] == group)
        if not sample.reuse:  # a run goes on through any number of documents
            yield _partners(sample, spec.foreign, classes, labels)
    for name in sorted({"capitalised", "recurs"}.intersection(sample.spec.labels)):
        share = float(token_labels(sample, name)[sample.is_known_text].mean())
        yield Finding(name, "info", f"{share:.1%} of tokens", values={"share": share})


def token_labels(sample: Sample, name: str) -> Bools:
    column, bit = ("marks", CAPITALISED) if name == "capitalised" else ("recurs", 1)
    return np.asarray(sample.columns[column].values & bit != 0)


def _balance(spec: Classes, classes: list[str], groups: Int64s, labels: Int64s) -> Finding:
    counts = np.bincount(labels, minlength=len(classes))
    shares, totals = counts / len(labels), np.bincount(groups, counts)[groups]
    verdict: Verdict = "info"
    promised, expected = "", None
    if spec.odds:
        verdict = judge(all(map(could_be, counts, totals, spec.odds)))
        expected = (np.array(spec.odds) * totals / len(labels))[:_MOST_BARS].tolist()
        promised = " / ".join(f"{share * 100:.3g}%" for share in spec.odds)
        promised = "equal shares, for each number of parts" if spec.groups else promised
    named = np.sort(np.argsort(-counts, kind="stable")[:_CLASSES_NAMED])
    found = ", ".join(f'{shares[label]:.1%} "{classes[label]}"' for label in named)
    return Finding(
        "classes",
        verdict,
        f"{found}, ..." if len(classes) > _CLASSES_NAMED else found,
        promised,
        {"shares": dict(zip(classes, shares.tolist(), strict=True))},
        Chart("class", "rows", classes[:_MOST_BARS], shares[:_MOST_BARS].tolist(), expected),
    )


def _giveaway(sample: Sample, spec: Classes, name: str, labels: Int64s, wanted: Bools) -> Finding:
    """Check that the labels of the `wanted` rows cannot be guessed from their lengths."""
    _, labels, sizes = np.unique(labels[wanted], return_inverse=True, return_counts=True)
    accuracy = held_out_accuracy(_lengths(sample)[wanted], labels)
    chance = 1 / len(sizes)
    # A chunk that is met again, in another copy, is no new evidence.
    copies = sample.recipe.copies if sample.data.split == "train" else 1
    meetings = 1 + (copies - 1) * len(sample) / len(sample.data)
    limit = min(chance + accuracy_margin(sizes / meetings), 1)
    verdict: Verdict = judge(accuracy <= limit)
    promised = f"chance: {chance:.1%}, or up to {limit:.1%} in a sample this size"
    if limit == 1:
        verdict, promised = "info", f"chance: {chance:.1%}, but these are too few rows to judge"
    if spec.odds is None:
        verdict, promised = "info", f"chance would be {chance:.1%}"
    values = {"accuracy": accuracy, "chance": chance, "limit": limit}
    return Finding(name, verdict, f"{accuracy:.1%} of unseen rows guessed", promised, values)


def _lengths(sample: Sample) -> Array:
    """Return, for each row, the lengths that a model could tell without reading it."""
    segments: Lists = sample.columns["segment_lengths"]
    sizes, firsts = segments.values.astype(np.int64), segments.offsets[:-1]
    first, last = sizes[firsts], sizes[segments.offsets[1:] - 1]
    if sample.reuse:  # the ends of documents cut its A and B into segments
        types = sample.columns["segment_types"].values
        first, last = (sample.sums(sizes * (types == side), segments) for side in (0, 1))
    extremes = [extreme.reduceat(sizes, firsts) for extreme in (np.minimum, np.maximum)]
    features = [first, last, first - last, sample.lengths]
    if not sample.reuse:
        features += [*extremes, np.diff(segments.offsets)]
    return np.column_stack(features)


def is_mixed(sources: Lists) -> Bools:
    """Return which lists hold more than one distinct value."""
    rows = owners(sources)
    differs = sources.values != sources.values[sources.offsets[rows]]
    return np.bincount(rows[differs], minlength=len(sources.offsets) - 1) > 0


def _partners(sample: Sample, foreign: int | None, classes: list[str], labels: Int64s) -> Finding:
    promised = "a row is from one document"
    if foreign is not None:
        promised = f'from another document if "{classes[foreign]}", and only then'
    faulty = is_mixed(sample.columns["segment_documents"]) != (labels == foreign)
    return none_of("partners", promised, faulty, sample.rows, "wrong")


def held_out_accuracy(features: Array, labels: Int64s) -> float:
    """Return the balanced accuracy of a small decision tree that guesses labels 0, 1, ...

    Each half of the rows is guessed by a tree that has learnt from the other half.
    """
    sizes = np.bincount(labels)
    weights, guesses = 1 / sizes[labels], np.zeros_like(labels)
    halves = np.arange(0, len(labels), 2), np.arange(1, len(labels), 2)

    def guess(known: Int64s, asked: Int64s, depth: int) -> None:
        votes = np.eye(len(sizes))[labels[known]] * weights[known, None]
        guesses[asked] = votes.sum(axis=0).argmax()
        if depth and (cut := _best_cut(features[known], votes)):
            is_low = features[:, cut[0]] <= cut[1]
            for side in is_low, ~is_low:
                guess(known[side[known]], asked[side[asked]], depth - 1)

    for known, asked in halves, halves[::-1]:
        guess(known, asked, _DEPTH)
    return float(weights[guesses == labels].sum() / len(sizes))


def _best_cut(features: Array, votes: Array) -> tuple[int, int] | None:
    """Return the feature and threshold that split the rows with the least Gini impurity, if any."""
    best, highest = None, 0.0
    for feature, values in enumerate(features.T):
        order = np.argsort(values)
        lasts = np.flatnonzero(np.diff(values[order]))
        lasts = lasts[(lasts + 1 >= _SMALLEST_LEAF) & (lasts < len(values) - _SMALLEST_LEAF)]
        if len(lasts):
            left = np.cumsum(votes[order], axis=0)[lasts]
            sides = left, votes.sum(axis=0) - left
            purities = np.add(*((side**2).sum(axis=1) / side.sum(axis=1) for side in sides))
            if purities.max() > highest:
                best, highest = (feature, values[order[lasts[purities.argmax()]]]), purities.max()
    return best
