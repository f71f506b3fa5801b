"""Reports how often words, phrases and entities of each length are targets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from corpusforge.inspection.chance import could_be
from corpusforge.inspection.findings import Chart, Finding
from corpusforge.inspection.sample import Sample
from corpusforge.inspection.selection import CONTINUES, MARKS
from corpusforge.kernels.arrays import Array
from corpusforge.marks import WORD

_LENGTHS = {"1": 1, "2": 2, "3": 3, "4": 4, "5–8": 8, "9–16": 16, "17+": 2**31}  # up to, in tokens
_MOST_HIDDEN = 0.5  # of a kind's tokens; above it, the model seldom sees them
_LEAST_CHANCE, _MOST_CHANCE = 0.25, 2.0  # times the overall rate; others are worth a look


def unit_rate_findings(sample: Sample) -> Iterator[Finding]:
    """Yield a finding for each kind of unit in the sample. Words are those outside the others."""
    marks, is_text = sample.columns["marks"].values, sample.is_selectable
    overall = float(sample.is_target.sum() / max(is_text.sum(), 1))
    kinds = {"word": (marks & sum(MARKS.values()) == 0, marks & WORD != 0)}
    kinds |= {u: (marks & bits != 0, marks & CONTINUES[u] == 0) for u, bits in MARKS.items()}
    for unit, (belongs, opens) in kinds.items():
        opens[sample.ids.offsets[:-1]] = True
        if (counted := belongs & is_text).any():
            _, firsts, sizes = np.unique(np.cumsum(opens)[counted], True, return_counts=True)
            hidden = np.add.reduceat(sample.is_target[counted], firsts, dtype=np.int64)
            yield _rates(unit, sizes, hidden, overall)


def _rates(unit: str, sizes: Array, hidden: Array, overall: float) -> Finding:
    """Describe units with these numbers of tokens and of targets."""
    bins, lengths = np.searchsorted([*_LENGTHS.values()], sizes), dict[str, Any]()
    for number, label in enumerate(_LENGTHS):
        if (here := bins == number).any():
            tokens, targets = int(sizes[here].sum()), int(hidden[here].sum())
            counts = {"units": int(here.sum()), "tokens": tokens, "targets": targets}
            lengths[label] = {**counts, "rate": targets / tokens}
    rate, rates = float(hidden.sum() / sizes.sum()), [own["rate"] for own in lengths.values()]
    found = f"{rate:.1%}; at length "
    found += ", ".join(f"{label}: {own:.0%}" for label, own in zip(lengths, rates, strict=True))
    least, most = _LEAST_CHANCE * overall, max(_MOST_HIDDEN, _MOST_CHANCE * overall)
    seldom = [
        label
        for label, own in lengths.items()
        if own["rate"] < least and not could_be(own["rate"] * own["units"], own["units"], overall)
    ]
    remarks = [f"seldom or never at length {', '.join(seldom)}"] if seldom else []
    if rate > most and not could_be(rate * len(sizes), len(sizes), overall):
        remarks.append("most are masked in each epoch: lower their share or weights")
    return Finding(
        f"{unit} rates",
        "look" if remarks else "info",
        found,
        "; ".join([f"{overall:.1%} of all text", *remarks]),
        {"rate": rate, "overall_rate": overall, "by_length": lengths},
        Chart(f"{unit} length", "tokens masked", [*lengths], rates, [overall] * len(rates)),
    )
