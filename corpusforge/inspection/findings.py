"""One statistic of a sample, beside what the recipe promised."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from corpusforge.kernels.arrays import Array, Bools
from corpusforge.report.wording import counted

# Only "off" fails --check. "look" keeps every promise, and still may not be what was wanted.
Verdict = Literal["ok", "off", "look", "info"]
_BINS = 24


@dataclass(frozen=True)
class Chart:
    """A bar chart, whose heights are shares of what `of` names, such as rows."""

    axis: str
    of: str
    labels: list[str]
    shares: list[float]
    promised: list[float] | None = None


@dataclass(frozen=True)
class Finding:
    name: str
    verdict: Verdict
    found: str
    promised: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    chart: Chart | None = None


def judge(holds: bool | np.bool_, is_notable: bool = False) -> Verdict:
    """Return the verdict on a promise, which may hold and still be worth a look."""
    return ("look" if is_notable else "ok") if holds else "off"


def none_of(name: str, promised: str, faulty: Bools, rows: Array, fault: str) -> Finding:
    """Return the finding for a promise that every row must keep, given which rows are `faulty`.

    `rows` has their numbers, and `fault` says what is wrong with such a row.
    """
    culprits = np.sort(rows[faulty])[:10].tolist()
    values = {"rows": len(rows), "faulty_rows": int(faulty.sum()), "first_faulty": culprits}
    found = f"true of {counted(len(rows), 'row')}"
    if culprits:
        found = f"{fault} in {faulty.sum():,} of {len(rows):,} rows, such as row {culprits[0]}"
    return Finding(name, judge(not culprits), found, promised, values)


def spread(values: Array) -> dict[str, float]:
    """Return the mean and some quantiles of these values."""
    quantiles = np.quantile(values, [0, 0.05, 0.5, 0.95, 1], method="nearest").tolist()
    names = ("min", "p5", "median", "p95", "max")
    return {"mean": float(values.mean()), **dict(zip(names, quantiles, strict=True))}


def in_words(values: Array, style: str) -> str:
    low, middle, high = (format(spread(values)[name], style) for name in ("min", "median", "max"))
    return f"{low} in every row" if low == high else f"median {middle}, from {low} to {high}"


def histogram(axis: str, values: Array, top: int, suffix: str = "") -> Chart:
    """Chart one whole number from 0 to `top` for each row. The last bar ends at `top`."""
    width = -(-(top + 1) // _BINS)
    highs = np.arange(top, -1, -width)[::-1]
    counts = np.bincount(np.searchsorted(highs, np.minimum(values, top)), minlength=len(highs))
    labels = [
        f"{high}{suffix}" if width == 1 else f"{max(high - width + 1, 0)}–{high}{suffix}"
        for high in highs
    ]
    return Chart(axis, "rows", labels, (counts / len(values)).tolist())


def share_histogram(axis: str, shares: Array, least_top: float) -> Chart:
    percents = np.rint(100 * shares).astype(np.int64)
    return histogram(axis, percents, min(max(round(100 * least_top), percents.max()), 100), "%")
