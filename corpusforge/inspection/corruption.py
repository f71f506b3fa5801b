"""Checks what the model sees in place of the targets."""

from collections.abc import Iterator

import numpy as np

from corpusforge.inspection.chance import could_be
from corpusforge.inspection.findings import Chart, Finding, in_words, judge, none_of, spread
from corpusforge.inspection.sample import Sample, owners
from corpusforge.kernels.arrays import Array, Int64s
from corpusforge.objectives.corruptions.targets import run_starts
from corpusforge.objectives.schema import holding
from corpusforge.objectives.specs import Fates

_RATE_BINS = 10
FATES = ("masked", "random", "kept")
MASKED, RANDOM, KEPT = range(len(FATES))


def fates_of(shown: Array, true: Array, roles: dict[str, int]) -> Int64s:
    return np.select([shown == true, shown == roles.get("mask", -1)], [KEPT, MASKED], RANDOM)


def corruption_findings(sample: Sample, odds: Fates) -> Iterator[Finding]:
    shown = sample.columns["input_ids"].values[sample.targets]
    true = sample.columns["target_ids"].values
    fates = fates_of(shown, true, sample.manifest.special_ids)
    yield _shares(sample, odds, fates, true)
    positions = sample.columns["target_positions"]
    barred = (fates == RANDOM) & (sample.tokens.weights[shown] == 0)
    barred |= ~sample.is_selectable[sample.targets]
    promised = "never a target, nor a random token"
    yield none_of("special ids", promised, holding(positions, barred), sample.rows, "used")
    if odds.per == "span":
        is_masked = fates == MASKED
        mixed = (is_masked != np.roll(is_masked, 1)) & ~run_starts(positions)
        promised, faulty = "all of a span is masked, or none", holding(positions, mixed)
        yield none_of("span fates", promised, faulty, sample.rows, "mixed")
    if sample.spec.objective == "permuted":
        yield _ranks(sample)


def _shares(sample: Sample, odds: Fates, fates: Int64s, true: Array) -> Finding:
    promised = [odds.mask, odds.random, odds.keep]
    # A random token may be the true one, and then looks kept.
    coincidences = sample.tokens.weights[true] / sample.tokens.weights.sum()
    if odds.per == "span":
        firsts = np.flatnonzero(run_starts(sample.columns["target_positions"]))
        fates = np.minimum.reduceat(fates, firsts)
        coincidences = np.multiply.reduceat(coincidences, firsts)
    total, counts = max(len(fates), 1), np.bincount(fates, minlength=len(FATES))
    hidden = promised[RANDOM] * coincidences.sum() / total
    expected = np.add(promised, [0, -hidden, hidden])
    holds = all(could_be(n, len(fates), share) for n, share in zip(counts, expected, strict=True))
    shares = dict(zip(FATES, (counts / total).tolist(), strict=True))
    return Finding(
        "corruption",
        judge(holds),
        ", ".join(f"{share:.1%} {fate}" for fate, share in shares.items()),
        " / ".join(f"{share * 100:g}%" for share in promised) + f" of {odds.per}s",
        {"shares": shares, "draws": len(fates)},
        Chart("fate", f"{odds.per}s", list(FATES), list(shares.values()), promised),
    )


def noise_findings(sample: Sample, least: float, most: float) -> Iterator[Finding]:
    """Check that rows draw their masking rates evenly, and are masked at those rates."""
    rates = sample.columns["noise_rate"].astype(np.float64)
    tenths = ((rates - least) / max(most - least, 1e-9) * _RATE_BINS).astype(np.int64)
    counts = np.bincount(np.clip(tenths, 0, _RATE_BINS - 1), minlength=_RATE_BINS)
    is_even = least == most or all(could_be(n, len(rates), 1 / _RATE_BINS) for n in counts)
    labels = [f"{least + (most - least) * (n + 1) / _RATE_BINS:.0%}" for n in range(_RATE_BINS)]
    chart = Chart("rate up to", "rows", labels, (counts / len(rates)).tolist())
    promised = f"uniform from {least:.1%} to {most:.0%}"
    yield Finding(
        "noise rate", judge(is_even), in_words(rates, ".1%"), promised, spread(rates), chart
    )
    free = sample.sums(sample.is_selectable, sample.ids)
    masked = np.diff(sample.columns["target_ids"].offsets)
    # Of so many rows, one may stray further than a single draw would.
    faulty = np.abs(masked - rates * free) > 12 + 7 * np.sqrt(rates * (1 - rates) * free)
    promised = "each token is masked at its row's rate"
    yield none_of("targets per row", promised, faulty, sample.rows, "too many or too few")


def _ranks(sample: Sample) -> Finding:
    """Check that the ranks in each half of an XLNet row are 0, 1, 2, ... in some order.

    Two targets of one rank could not see each other, and a gap would mean a lost one.
    """
    roles, columns = sample.manifest.special_ids, sample.columns
    specials = np.flatnonzero(np.isin(sample.ids.values, [roles["sep"], roles["cls"]]))
    rows = np.concatenate([owners(columns["target_ranks"]), owners(columns["special_ranks"])])
    positions = np.concatenate([sample.targets, specials]) - sample.ids.offsets[rows]
    ranks = np.concatenate([columns["target_ranks"].values, columns["special_ranks"].values])
    halves = 2 * rows + (positions >= sample.reuse)
    order = np.lexsort((ranks, halves))
    wanted = np.arange(len(order)) - np.searchsorted(halves[order], halves[order])
    faulty = np.bincount(rows[order][ranks[order] != wanted], minlength=len(sample)) > 0
    promised = "each half of a row has one order: 0, 1, 2, ..."
    return none_of("ranks", promised, faulty, sample.rows, "repeated or missing")
