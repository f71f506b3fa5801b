"""Checks what every row has, whatever its objective: columns that agree, a length, known tokens."""

from math import ceil

import numpy as np

from corpusforge.inspection.chance import could_be, most_to_expect
from corpusforge.inspection.findings import Finding, histogram, in_words, judge, none_of, spread
from corpusforge.inspection.sample import Sample
from corpusforge.kernels.arrays import Int64s
from corpusforge.recipes.recipe import Recipe
from corpusforge.report.wording import percent

_PACKED_PADDING = 0.01
_PACKED_SLACK = 8  # tokens that ending on a word may cost a row, which is over 1% of a short one
_NOTABLE_UNKNOWN, _MOST_UNKNOWN = 0.05, 0.5


def structure(sample: Sample) -> Finding:
    """Check that the columns of each row agree. All other findings rely on this one."""
    sound = "", np.zeros(len(sample), np.bool_)
    fault, faulty = sample.rules.first_fault(sample.columns) or sound
    promised = "columns agree; ids, positions and labels are in range"
    return none_of("structure", promised, faulty, sample.rows, fault)


def lengths(sample: Sample) -> Finding:
    longest, unit = sample.recipe.max_length, "words" if sample.spec.rows.holds_words else "tokens"
    shown = np.diff(sample.columns["input_ids"].offsets)
    found, chart = in_words(shown, ","), histogram(f"length in {unit}", shown, longest)
    return Finding("row length", "info", found, f"at most {longest:,}", spread(shown), chart)


def padding(sample: Sample) -> Finding:
    recipe = sample.recipe
    gaps = np.sort(recipe.max_length - np.diff(sample.columns["input_ids"].offsets))
    share = float(gaps.mean()) / recipe.max_length
    found, values = f"{share:.2%} if padded to {recipe.max_length:,}", {"share": share}
    if not sample.spec.rows.is_full:
        return Finding("padding", "info", found, values=values)
    counts = sample.manifest.counts[sample.data.shards[0].split][sample.task_name]
    windows = counts.text_tokens // recipe.window_tokens + recipe.copies
    last_rows = min(windows, ceil(most_to_expect(windows * len(sample) / counts.rows)))
    gaps = gaps[: max(len(gaps) - last_rows, 0)]
    allowed = max(_PACKED_PADDING * recipe.max_length, _PACKED_SLACK)
    holds = gaps.sum() / _PACKED_SLACK <= most_to_expect(allowed * len(gaps) / _PACKED_SLACK)
    promised = f"under {allowed / recipe.max_length:.0%}, apart from each window's last row"
    return Finding("padding", judge(holds), found, promised, values)


def unknown_tokens(unknown: Int64s, lengths: Int64s, recipe: Recipe, of: str = "row") -> Finding:
    """Check the share of unknown tokens, given their number in each row or document."""
    shares, share = unknown / lengths, float(unknown.sum() / lengths.sum())
    values = {"share": share, "by_row": spread(shares)}
    found = f"{percent(share)}; up to {shares.max():.1%} of a {of}" if share else "none"
    if any(spec.rows.holds_words for spec in recipe.specs.values()):
        promised = "those seen under rows.min_count times, or past the vocabulary"
        return Finding("unknown words", "info", found, promised, values)
    # That key counts characters, of which a known token has more than an unknown one.
    limit = max(recipe.text.max_unknown, _MOST_UNKNOWN)
    holds = shares.mean() <= limit or could_be(shares.sum(), len(shares), limit)
    verdict = judge(holds, is_notable=share > _NOTABLE_UNKNOWN)
    return Finding("unknown tokens", verdict, found, f"at most {limit:.0%}", values)
