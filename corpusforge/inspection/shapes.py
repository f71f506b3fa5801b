"""What every row has, whatever its objective: columns that agree, a length, and known tokens."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from corpusforge.arrays import Array, Bools
from corpusforge.inspection.chance import could_be, most_to_expect
from corpusforge.inspection.findings import (
    Finding,
    Verdict,
    histogram,
    in_words,
    judge,
    none_of,
    spread,
)
from corpusforge.inspection.sample import Sample, owners
from corpusforge.report.wording import percent

_PACKED_PADDING = 0.01
_PACKED_SLACK = 8  # tokens that ending on a word may cost a row, which is over 1% of a short one
_NOTABLE_UNKNOWN = 0.05
_SAME_LENGTHS = {
    "input_ids": ("marks", "word_lengths"),
    "segment_lengths": ("segment_types", "segment_documents"),
    "target_positions": ("target_ids", "target_units", "target_ranks"),
}


def structure(sample: Sample) -> Finding:
    """All other findings rely on this one."""
    faulty = np.logical_or.reduce(list(_faults(sample)))
    promised = "columns agree; ids, positions and labels are in range"
    return none_of("structure", promised, faulty, sample.rows, "broken")


def _faults(sample: Sample) -> Iterator[Bools]:
    columns, manifest, lengths = sample.columns, sample.manifest, sample.lengths
    yield (lengths < 1) | (lengths > sample.recipe.max_length)
    for name, others in _SAME_LENGTHS.items():
        for other in columns.keys() & others:
            yield np.diff(columns[name].offsets) != np.diff(columns[other].offsets)
    segments, documents = columns["segment_lengths"], columns["segment_documents"]
    yield sample.sums(segments.values, segments) != lengths
    corpus = manifest.pair_corpora.get(sample.task_name, manifest.corpus)
    yield sample.rows_with(_outside(documents.values, corpus.total("documents")), documents)
    for name in columns.keys() & {"input_ids", "target_ids"}:
        yield sample.rows_with(columns[name].values >= manifest.vocabulary_size, columns[name])
    if classes := manifest.classes[sample.task_name]:
        yield _outside(columns["label"], len(classes))
    if "recurs" in sample.task.labels:
        yield np.diff(columns["recurs"].offsets) != lengths
    if sample.task.masked:
        positions = columns["target_positions"]
        beyond = positions.values >= lengths[owners(positions)]
        yield sample.rows_with(beyond | (np.diff(sample.targets, prepend=-1) <= 0), positions)
    if sample.recipe.permutes:
        is_ranked = np.isin(sample.ids.values, [manifest.special_ids[r] for r in ("sep", "cls")])
        yield sample.sums(is_ranked, sample.ids) != np.diff(columns["special_ranks"].offsets)


def _outside(values: Array, limit: int) -> Bools:
    return (values < 0) | (values >= limit)


def lengths(sample: Sample) -> Finding:
    longest, unit = sample.recipe.max_length, "words" if sample.recipe.model == "elmo" else "tokens"
    found, chart = (
        in_words(sample.lengths, ","),
        histogram(f"length in {unit}", sample.lengths, longest),
    )
    return Finding(
        "row length", "info", found, f"at most {longest:,}", spread(sample.lengths), chart
    )


def padding(sample: Sample) -> Finding:
    recipe, rows = sample.recipe, sample.task.rows
    gaps = np.sort(recipe.max_length - sample.lengths)
    share = float(gaps.mean()) / recipe.max_length
    found, values = f"{share:.2%} if padded to {recipe.max_length:,}", {"share": share}
    if rows.kind != "packed_documents" or not rows.cross_documents:
        return Finding("padding", "info", found, values=values)
    counts = sample.manifest.counts[sample.data.shards[0].split][sample.task_name]
    windows = counts.text_tokens // recipe.window_tokens + recipe.copies
    last_rows = min(windows, ceil(most_to_expect(windows * len(sample) / counts.rows)))
    gaps = gaps[: max(len(gaps) - last_rows, 0)]
    allowed = max(_PACKED_PADDING * recipe.max_length, _PACKED_SLACK)
    holds = gaps.sum() / _PACKED_SLACK <= most_to_expect(allowed * len(gaps) / _PACKED_SLACK)
    promised = f"under {allowed / recipe.max_length:.0%}, apart from each window's last row"
    return Finding("padding", judge(holds), found, promised, values)


def unknown_tokens(sample: Sample) -> Finding:
    unknown = sample.sums(sample.true_ids == sample.unknown_id, sample.ids)
    shares, share = unknown / sample.lengths, float(unknown.sum() / sample.lengths.sum())
    values = {"share": share, "by_row": spread(shares)}
    found = f"{percent(share)}; up to {shares.max():.1%} of a row" if share else "none"
    if sample.recipe.model == "elmo":
        promised = f"those seen under {sample.task.rows.min_count} times, or past the vocabulary"
        return Finding("unknown words", "info", found, promised, values)
    limit = sample.recipe.text.max_unknown
    verdict: Verdict = "look" if share > _NOTABLE_UNKNOWN else "ok"
    if shares.mean() > limit and not could_be(shares.sum(), len(sample), limit):
        verdict = "off"
    return Finding("unknown tokens", verdict, found, f"at most {limit:.0%}", values)
