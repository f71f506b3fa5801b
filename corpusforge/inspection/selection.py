"""Checks which tokens are targets. The rules are stated again, so that no kernel judges itself."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from corpusforge.inspection.chance import could_be_alike
from corpusforge.inspection.findings import (
    Chart,
    Finding,
    histogram,
    in_words,
    judge,
    none_of,
    share_histogram,
    spread,
)
from corpusforge.inspection.sample import Sample, owners
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists
from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PHRASE, WORD
from corpusforge.objectives.corruptions.targets import run_starts
from corpusforge.objectives.schema import holding
from corpusforge.objectives.selection import LONGEST_WORD, UNITS, Select, Unit
from corpusforge.report.wording import counted

CONTINUES: dict[Unit, int] = {"token": 0, "word": 0, "phrase": IN_PHRASE, "entity": IN_ENTITY}
MARKS: dict[Unit, int] = {"phrase": PHRASE | IN_PHRASE, "entity": ENTITY | IN_ENTITY}
_PLURALS = {"token": "tokens", "word": "words", "phrase": "phrases", "entity": "entities"}
_POSITION_BINS = 16


def stored_units(select: Select) -> list[Unit]:
    """Return the units of the stored masks, finest first.

    Later stages are drawn as they are read.
    """
    return select.stages[:1] if select.stages else [u for u in UNITS if u in select.units]


def selection_findings(sample: Sample, select: Select) -> Iterator[Finding]:
    targets = _Targets(sample, select)
    yield from (targets.count(), targets.rate())
    if not sample.recipe.lacks_corruption:
        yield from (targets.places(), targets.spans())
        yield from () if sample.weights is None else [targets.weights(sample.weights)]
    if select.shares:
        yield from targets.levels(select.shares)
    if targets.units != ["token"]:
        yield targets.whole_units()


class _Targets:
    def __init__(self, sample: Sample, select: Select) -> None:
        self._sample, self._select, self.units = sample, select, stored_units(select)
        self._positions: Lists = sample.columns["target_positions"]
        self._marks = sample.columns["marks"].values
        self._marked = sum(MARKS.get(unit, 0) for unit in self.units)
        self._counts = np.diff(self._positions.offsets)
        self._is_weightless = ~holding(sample.ids, sample.has_weight)  # by row
        self._fewest, self._most = self._budgets()

    def _budgets(self) -> list[Int64s]:
        """Return the least and the greatest budget that each row may have had."""
        sample, select = self._sample, self._select
        free = sample.sums(sample.is_selectable, sample.ids)
        exact = select.rates[0] * free
        bounds = {
            "nearest": [np.rint(select.rates[0] * sample.lengths)] * 2,
            "unbiased": [np.floor(exact), np.ceil(exact)],
            "ceiling": [np.ceil(exact - 1e-9)] * 2,
        }[select.count]
        limit = np.minimum(free, select.cap) if select.cap else free
        limit = np.where(self._is_weightless, np.minimum(limit, 1), limit)
        return [np.minimum(np.maximum(bound, 1), limit).astype(np.int64) for bound in bounds]

    def _cut(self, units: list[Unit]) -> tuple[Int64s, Int64s, Int64s, Int64s]:
        """Cut the rows into the smallest ranges that hold these units whole.

        Return each range's start, its row, and its counts of selectable tokens and of targets.
        """
        sample, joins = self._sample, sum(CONTINUES[unit] for unit in units)
        opens = (self._marks & (WORD | joins) == WORD) | (units == ["token"])
        row_starts = sample.ids.offsets[:-1]
        opens[row_starts] = opens[(row_starts + sample.reuse)[sample.reuse < sample.lengths]] = True
        starts = np.flatnonzero(opens)
        sizes, taken = (
            np.add.reduceat(flags, starts, dtype=np.int32)
            for flags in (sample.is_selectable, sample.is_target & sample.is_selectable)
        )
        return starts, np.searchsorted(row_starts, starts, "right") - 1, sizes, taken

    def count(self) -> Finding:
        """Check each row's number of targets. It may fall short only if no other unit would fit."""
        sample, select, counts = self._sample, self._select, self._counts
        faulty, lacking = (counts < 1) | (counts > self._most), self._lacking()
        starts, rows, sizes, taken = self._cut(self.units)
        may_exceed = select.long_units == "drawn" and self.units != ["token"] and not sample.reuse
        if may_exceed:
            is_alone = (taken == sizes) & (taken == counts[rows]) & (taken > 0)
            faulty[rows[is_alone & (sizes <= min(LONGEST_WORD, select.cap or 2**31))]] = False
        if lacking.max() > 0:
            fits = (taken == 0) & (sizes > 0) & (sizes <= lacking[rows])
            fits &= np.logical_or.reduceat(sample.has_weight, starts)
            fits &= starts - sample.ids.offsets[rows] >= sample.reuse  # the last half fills up
            if select.shares:  # a phrase or entity that a row's edge cut is no unit
                fits &= np.bitwise_or.reduceat(self._marks, starts) & self._marked == 0
            faulty[rows[fits]] = True
        whole = "a row" if select.count == "nearest" else "a row's text"
        promised = f"{select.rates[0] * 100:g}% of {whole}, at least 1"
        promised += f", at most {select.cap}" if select.cap else ""
        promised += ", or one longer unit" if may_exceed and self._most.min() < LONGEST_WORD else ""
        check = none_of("targets per row", promised, faulty, sample.rows, "too many or too few")
        return replace(
            check,
            found=in_words(counts, ",") + (f"; {check.found}" if faulty.any() else ""),
            values=check.values | spread(counts),
            chart=histogram("number of targets", counts, max(counts.max(), self._most.max())),
        )

    def _lacking(self) -> Int64s:
        """Return how far each row falls short of its budget, where nothing else explains that."""
        sample, lacking = self._sample, self._fewest - self._counts
        promises = sample.spec.corruption
        if promises and promises.weighs and sample.recipe.lacks_corruption:
            lacking[:] = 0  # any of its units may have weight 0
        if promises and promises.denoising:
            runs = sample.sums(run_starts(self._positions), self._positions)
            lacking[runs == len(promises.denoising.sentinel_ids)] = 0
        return np.asarray(lacking)

    def weights(self, weights: Array) -> Finding:
        """Check that no unit of weight 0 is a target, and that targets weigh as fresh ones do."""
        sample = self._sample
        starts, rows, _, taken = self._cut(self.units)
        strays = (taken > 0) & ~np.logical_or.reduceat(sample.has_weight, starts)
        faulty = (np.bincount(rows[strays], minlength=len(sample)) > 0) & ~self._is_weightless
        if faulty.any():
            return none_of("weights", "no unit of weight 0", faulty, sample.rows, "such a target")
        usual = max(weights.sum() / sample.is_selectable.sum(), np.finfo(float).tiny)
        both = self._positions, sample.fresh_positions
        totals = [np.bincount(owners(p), weights[sample.places(p)], len(sample)) for p in both]
        ours, fresh = (t.sum() / len(p.values) / usual for t, p in zip(totals, both, strict=True))
        found = f"targets weigh {ours:.2f} times as much as the text"
        if weightless := int(self._is_weightless.sum()):
            found += f"; {counted(weightless, 'row')} with no weight got one target each"
        values = {"ratio": float(ours), "fresh_ratio": float(fresh), "weightless_rows": weightless}
        verdict = judge(could_be_alike(*totals))
        return Finding("weights", verdict, found, f"as in a fresh draw: {fresh:.2f}", values)

    def rate(self) -> Finding:
        lengths, select = self._sample.lengths, self._select
        rate, rates = float(self._counts.sum() / lengths.sum()), self._counts / lengths
        is_capped = bool(select.cap and select.cap < np.rint(select.rates[0] * lengths.max()))
        promised = f"{select.rates[0] * 100:g}%"
        if is_capped:
            promised += f", lowered to {self._most.sum() / lengths.sum():.1%} by select.cap"
        return Finding(
            "target rate",
            "look" if is_capped else "info",
            f"{rate:.1%} in all; {in_words(rates, '.1%')}",
            promised,
            {"rate": rate, "by_row": spread(rates)},
            share_histogram("share of targets", rates, 1.5 * select.rates[0]),
        )

    def places(self) -> Finding:
        sample, bins = self._sample, _POSITION_BINS
        both = self._positions, sample.fresh_positions
        ours, fresh = ((p.values + 0.5) / sample.lengths[owners(p)] for p in both)
        centres = [sample.sums(p.values, p) / np.maximum(np.diff(p.offsets), 1) for p in both]
        halves = [float((places < 0.5).sum() / max(len(places), 1)) for places in (ours, fresh)]
        bars = [np.histogram(p, bins, (0, 1))[0] / max(len(p), 1) for p in (ours, fresh)]
        labels = [f"{100 * n // bins}–{100 * (n + 1) // bins}%" for n in range(bins)]
        return Finding(
            "target places",
            judge(could_be_alike(*centres)),
            f"{halves[0]:.1%} in the first half of their row",
            f"as in a fresh draw: {halves[1]:.1%}",
            {"first_half": halves[0], "fresh_first_half": halves[1]},
            Chart("place in the row", "targets", labels, bars[0].tolist(), bars[1].tolist()),
        )

    def spans(self) -> Finding:
        """Check the lengths of the spans against those of a fresh draw.

        Spans touch, and are cut by budgets and edges, so they are not as long as the recipe says.
        """
        sample, span = self._sample, self._select.span
        unit = self.units[0] if len(self.units) == 1 else "word"
        opens = (self._marks & (WORD | CONTINUES[unit]) == WORD) | (unit == "token")
        if span:  # inside a unit that is longer than the budget, spans count tokens
            starts, rows, sizes, _ = self._cut(self.units)
            opens |= np.repeat(sizes > self._most[rows], np.diff(starts, append=len(opens)))
        longest = min(span.longest + 2, 24) if span else 8
        means, bars, by_row = [], [], []
        for positions in self._positions, sample.fresh_positions:
            firsts = run_starts(positions)
            is_new_unit = firsts | opens[sample.places(positions)]
            sizes = np.bincount(np.cumsum(firsts)[is_new_unit])[1:]
            total = max(len(sizes), 1)
            means.append(float(sizes.sum() / total))
            bars.append(np.bincount(np.minimum(sizes, longest), minlength=longest + 1)[1:] / total)
            by_row.append(sample.sums(firsts, positions))
        promised = f"as in a fresh draw: {means[1]:.2f}"
        values = {"mean": means[0], "fresh_mean": means[1]}
        if span:
            values["drawn_mean"] = span.drawn_mean
            promised += f" ({values['drawn_mean']:.2f} before spans meet or are cut)"
        labels = [*map(str, range(1, longest)), f"{longest}+"]
        chart = Chart(f"length in {_PLURALS[unit]}", "spans", labels, *(b.tolist() for b in bars))
        found = f"{means[0]:.2f} {_PLURALS[unit]} on average"
        verdict = judge(could_be_alike(*by_row))
        if verdict == "ok" and values.get("drawn_mean", 1) > max(means) == 1:
            verdict, found = "look", f"{found}: the budget leaves no room for a span"
        return Finding("span length", verdict, found, promised, values, chart)

    def levels(self, promised: dict[Unit, float]) -> Iterator[Finding]:
        """Report the share of the targets that each kind of unit gave.

        A share that the text cannot fill is passed on, so this never fails.
        """
        numbers = self._sample.columns["target_units"].values
        counts = {unit: int((numbers == UNITS.index(unit)).sum()) for unit in reversed(UNITS)}
        shares = {unit: count / max(len(numbers), 1) for unit, count in counts.items()}
        rates: dict[str, float] = {unit: count / len(self._marks) for unit, count in counts.items()}
        wanted = [promised.get(unit, 0.0) for unit in shares]
        is_starved = any(shares[unit] < share / 2 for unit, share in promised.items())
        yield Finding(
            "levels",
            "look" if is_starved else "info",
            ", ".join(f"{share:.0%} {unit}" for unit, share in shares.items()),
            " / ".join(f"{share:.0%}" for share in wanted) + " of targets, if the text has enough",
            {"shares": shares},
            Chart("level", "targets", list(shares), list(shares.values()), wanted),
        )
        found = ", ".join(f"{rate:.1%} {unit}" for unit, rate in rates.items())
        yield Finding("rate by level", "info", found, values=rates)

    def whole_units(self) -> Finding:
        sample = self._sample
        starts, rows, sizes, taken = self._cut(self.units)
        budgets = self._fewest[rows]
        if sample.reuse:
            is_early = starts - sample.ids.offsets[rows] < sample.reuse
            spent = np.bincount(rows, taken * is_early)[rows]
            budgets = np.where(
                is_early, budgets * sample.reuse / sample.lengths[rows], budgets - spent
            )
        is_short = sizes <= budgets
        split = np.zeros(len(sample), np.bool_)
        if self._select.shares:
            split[self._rows_split_by_a_level(starts, is_short)] = True
        else:
            split[rows[is_short & (taken > 0) & (taken < sizes)]] = True
        names = ", ".join(_PLURALS[unit] for unit in self.units if unit != "token")
        promised = f"{names}: whole, unless longer than the budget"
        return none_of("whole units", promised, split, sample.rows, "split")

    def _rows_split_by_a_level(self, starts: Int64s, is_short: Bools) -> Int64s:
        """Return the rows in which a level took only part of a unit.

        A level takes its units whole, and words and tokens keep out of phrases and entities.

        So an entity may be taken from inside a phrase, but no phrase takes half an entity.
        """
        targets, units = self._sample.targets, self.units
        levels, target_rows = self._sample.columns["target_units"].values, owners(self._positions)
        is_marked = self._marks[targets] & self._marked != 0
        strays = is_marked & (levels <= UNITS.index("word"))
        strays |= (levels == UNITS.index("token")) & ("token" not in units)
        faulty = strays & is_short[np.searchsorted(starts, targets, "right") - 1]
        for level, unit in enumerate(UNITS[1:], 1):
            held = [u for u in units if UNITS.index(u) >= level and unit != "word"]
            own_starts, _, sizes, taken = self._cut(held)
            homes = np.searchsorted(own_starts, targets, "right") - 1
            faulty |= (levels == level) & (taken < sizes)[homes]
        return np.asarray(target_rows[faulty])
