"""Which tokens of a row become targets.

A row has a budget of tokens, which is spent on whole units, level by level. What no whole unit
can fill goes to the tokens of units that are longer than the entire budget. Where those are most
of a row, as a protein is, a recipe's spans are spans of these tokens. So that every unit has a
chance, one is drawn beforehand, and is taken first if it would otherwise find no room.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from operator import not_
from typing import Annotated, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Array, Bytes, Int32s, Int64s
from corpusforge.kernels.bits import low_bits
from corpusforge.kernels.randomness import Rng, mix, uniform
from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PHRASE
from corpusforge.objectives.samplers import (
    BARRED,
    CHOSEN,
    FREE,
    SPACED,
    Level,
    Odds,
    Weighing,
    bar_weightless_units,
    choose,
    draw_unit,
    list_long_units,
    take_listed_spans,
    take_listed_tokens,
    take_spaced_spans,
    take_spans,
    take_units,
)
from corpusforge.objectives.tokens import Selectable
from corpusforge.objectives.weights import Weights
from corpusforge.section import Section, Share, require_whole
from corpusforge.simd import SCAN_BYTES, bytes_within, trailing_zeros

Unit = Literal["token", "word", "phrase", "entity"]
UNITS: tuple[Unit, ...] = get_args(Unit)  # their positions are stored in `target_units`
Layout = Literal["disjoint", "merged", "spaced", "apart"]
_NEAREST, _UNBIASED, _CEILING = range(3)
_NO_CAP = 2**62
LONGEST_WORD = 16  # in tokens; even an ordinary one can be most of a very short row
_STARTS = {"token": 0, "word": 0, "phrase": PHRASE, "entity": ENTITY}
_CONTINUES = {"token": 0, "word": 0, "phrase": IN_PHRASE, "entity": IN_ENTITY}


class Span(Section):
    """The `select.span` section of a recipe: how many neighbouring units are selected together."""

    lengths: Literal["inverse", "geometric", "poisson"]
    longest: Annotated[int, Field(ge=1, le=1000)]
    p: Annotated[float, Field(gt=0, lt=1)] = 0.2
    mean: float = Field(3.0, gt=0, le=100, exclude_if=lambda mean: mean == 3)
    layout: Layout = "disjoint"

    def idle_keys(self) -> dict[str, str]:
        keys = {"p": "geometric", "mean": "poisson"}
        return {k: f"span.lengths is {self.lengths}" for k in keys if keys[k] != self.lengths}

    @property
    def weights(self) -> list[float]:
        """The probability of each length, from 1 on."""
        weight_of: Callable[[int], float] = {
            "inverse": lambda n: 1 / n,
            "geometric": lambda n: (1 - self.p) ** n,
            "poisson": lambda n: math.exp(n * math.log(self.mean) - math.lgamma(n + 1)),
        }[self.lengths]
        weights = list(map(weight_of, range(1, self.longest + 1)))
        return [weight / sum(weights) for weight in weights]

    @property
    def drawn_mean(self) -> float:
        """The mean length in units, before spans meet or are cut."""
        return sum(length * weight for length, weight in enumerate(self.weights, 1))


Rate = Annotated[float, Field(gt=0, le=1)]


class Phase(Section):
    share: Annotated[float, Field(gt=0, le=1)]  # of the steps
    rate: Rate


class Select(Section):
    """The `select` section of a recipe: which tokens become targets."""

    unit: Unit | None = None
    shares: dict[Unit, Share] | None = None
    stages: Annotated[list[Unit], Field(min_length=1)] | None = None
    span: Span | None = None
    rate: Rate = 0.15
    phases: Annotated[list[Phase], Field(min_length=1)] | None = Field(None, exclude_if=not_)
    count: Literal["nearest", "unbiased", "ceiling"] = "nearest"
    cap: Annotated[int, Field(ge=1, le=65_535)] | None = None
    weights: Weights | None = Field(default=None, exclude_if=not_)
    long_units: Literal["drawn", "skipped"] = "drawn"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(choice is not None for choice in (self.unit, self.shares, self.stages)) != 1:
            raise ValueError("give exactly one of unit, shares and stages")
        if self.shares is not None:
            require_whole(self.shares)
            if self.span:
                raise ValueError("span needs a single unit, not shares")
        if self.phases:
            require_whole({f"phase {n}": phase.share for n, phase in enumerate(self.phases, 1)})
            if self.stages:
                raise ValueError("give phases or stages, not both")
        if self.weights and self.span and self.span.layout == "spaced":
            raise ValueError("weights need a span.layout other than spaced, which draws no units")
        return self

    def idle_keys(self) -> dict[str, str]:
        idle = {"rate": "each of select.phases has its own"} if self.phases else {}
        return idle | ({"long_units": "every unit is one token"} if self.units == {"token"} else {})

    @property
    def units(self) -> set[Unit]:
        mixed = [unit for unit, share in (self.shares or {}).items() if share]
        return {self.unit} if self.unit else {*mixed, *(self.stages or ())}

    @property
    def stage_count(self) -> int:
        """The number of stages. A phase counts as a stage that changes the rate, not the unit."""
        return len(self.stages or self.phases or ()) or 1

    @property
    def rates(self) -> list[float]:
        """The masking rate of each stage. Stored and validation masks have the first."""
        return [phase.rate for phase in self.phases or ()] or [self.rate] * self.stage_count

    def stage_at(self, step: int, steps: int) -> int:
        stage = step * self.stage_count // steps
        if self.phases:
            ends = [round(end * steps) for end in accumulate(phase.share for phase in self.phases)]
            stage = bisect_right(ends, step)
        return min(stage, self.stage_count - 1)


class Spanning(NamedTuple):
    """A recipe's `Span` in the form that kernels take."""

    layout: int
    odds: Odds

    @classmethod
    def of(cls, span: Span) -> Self:
        return cls(get_args(Layout).index(span.layout), np.cumsum(span.weights))


class Selection(NamedTuple):
    """A recipe's `Select` in the form that kernels take. Arrays are by level, coarsest first."""

    rate: float
    rounding: int
    cap: int
    units: Int64s
    shares: NDArray[np.float64]
    joins: Int64s  # these three are explained at `Level`
    needs: Int64s
    avoids: Int64s
    spanning: Spanning | None
    names_units: bool  # in the column `target_units`
    draws_long_units: bool

    @classmethod
    def of(cls, select: Select, stage: int = 0) -> Self:
        if select.shares:
            units = [unit for unit in reversed(UNITS) if select.shares.get(unit)]
            units += [] if units[-1] in ("word", "token") else ["word"]  # takes up any shortfall
            shares = [select.shares.get(unit, 0.0) for unit in units]
            needs = [_STARTS[unit] for unit in units]
            # A level never breaks a unit of a coarser one: it grows to hold it, or keeps away.
            inside = np.bitwise_or.accumulate([_CONTINUES[unit] for unit in units])
            marked = int(inside[-1]) | sum(needs)
            joins = [int(bits) if need else 0 for bits, need in zip(inside, needs, strict=True)]
            avoids = [0 if need else marked for need in needs]
        else:
            units = [select.stages[stage] if select.stages else select.unit or "token"]
            shares, joins, needs, avoids = [1.0], [_CONTINUES[units[0]]], [0], [0]
        return cls(
            float(select.rates[stage]),
            ("nearest", "unbiased", "ceiling").index(select.count),
            select.cap or _NO_CAP,
            np.array([UNITS.index(unit) for unit in units]),
            np.array(shares, np.float64),
            np.array(joins),
            np.array(needs),
            np.array(avoids),
            Spanning.of(select.span) if select.span else None,
            select.shares is not None,
            select.long_units == "drawn" and units != ["token"],
        )

    def at_rate(self, rate: float | None) -> Self:
        """Return this selection at another rate, without the cap, which would defeat it."""
        return self if rate is None else self._replace(rate=float(rate), cap=_NO_CAP)


@inline
def bar_tokens(ids: Array, selectable: Selectable, state: Bytes) -> int:
    """Set each token's `state` to FREE or BARRED, and return the number of free ones.

    Up to SCAN_BYTES bytes after `state` are read.
    """
    low, high, free = np.int32(selectable.low), np.int32(selectable.high), len(ids)
    for position in range(len(ids)):
        token = np.int32(ids[position])
        state[position] = FREE if (token >= low) & (token <= high) else BARRED
    for block in range(0, len(ids), SCAN_BYTES):
        doubtful = bytes_within(state, block, BARRED, BARRED) & low_bits(len(ids) - block)
        while doubtful:
            position = block + trailing_zeros(doubtful)
            state[position] = FREE if selectable.by_id[ids[position]] else BARRED
            free -= state[position] == BARRED
            doubtful &= doubtful - np.uint64(1)
    return free


@inline
def draw_budget(selection: Selection, length: int, free: int, rng: Rng) -> int:
    """Return how many targets a row gets, given its length and its number of free tokens."""
    if selection.rounding == _NEAREST:
        budget = int(np.rint(selection.rate * length))
    elif selection.rounding == _UNBIASED:
        budget = int(selection.rate * free + uniform(rng))
    else:
        budget = math.ceil(selection.rate * free - 1e-9)  # 0.15 * 20 is not exactly 3
    return min(max(budget, 1), selection.cap, free)


@inline
def apply_weights(
    selection: Selection, marks: Bytes, state: Bytes, weighing: Weighing, budget: int
) -> int:
    """Bar the row's units of weight 0, and return its budget.

    Every row needs a target, so one with no weight at all gets equal weights and a budget of 1.
    """
    if bar_weightless_units(_whole_units(selection), marks, state, weighing):
        return budget
    weighing.weights[:] = 1.0
    return min(budget, 1)


@inline
def select_tokens(
    selection: Selection,
    marks: Bytes,
    state: Bytes,
    budget: int,
    free: int,
    may_exceed: bool,
    order: Int32s,
    weighing: Weighing | None,
    rng: Rng,
) -> int:
    """Mark `budget` of the row's `free` tokens as chosen in `state`, and return how many it did.

    `order` is room to work in. Of whole words of 1 and 5 tokens, a budget of 3 takes the first, and
    two tokens of the second. If the second is drawn beforehand and it `may_exceed`, it takes that.
    """
    left, levels, owed = budget, len(selection.units), 0.0
    if selection.draws_long_units and budget:
        most = max(budget, min(LONGEST_WORD, selection.cap) * may_exceed)
        left -= _take_long_unit(selection, marks, state, budget, most, free, order, weighing, rng)
        if left <= 0:
            return budget - left
    left -= _take_any_spans(selection, selection.spanning, marks, state, left, weighing, rng)
    # A second sweep offers what is left to every level, since the last may run out of units.
    for turn in range(levels if levels == 1 else 2 * levels):
        if left == 0:
            return budget
        share = selection.shares[turn] * budget + owed if turn < levels - 1 else left
        level = _level(selection, turn % levels)
        taken, exhausted = take_units(level, marks, state, share, left, order, weighing, rng)
        left -= taken
        owed = share - taken if exhausted else 0.0
    end, short = len(marks) if left else 0, budget if left < budget else 0  # a row needs a target
    listed = list_long_units(_whole_units(selection), marks, state, 0, end, short, order)
    _take_listed(selection.spanning, order[:listed], min(left, listed), state, rng)
    return budget - left + min(left, listed)


@inline
def _take_long_unit(
    selection: Selection,
    marks: Bytes,
    state: Bytes,
    budget: int,
    most: int,
    free: int,
    order: Int32s,
    weighing: Weighing | None,
    rng: Rng,
) -> int:
    """Draw one unit, take it if its level may have no room for it, and return the tokens taken.

    It is taken whole if it has at most `most` tokens, and otherwise gives `budget` of them.
    """
    whole, untouched = _whole_units(selection), rng[0]
    rng[0] = mix(untouched)  # a stream of its own, so that other rows are as if none were drawn
    start, stop, cost, held = draw_unit(whole, marks, state, weighing, rng)
    rng[0] = untouched
    index, room = _level_holding(selection, held), float(budget)
    for earlier in range(index if selection.shares[index] else 0):
        room -= selection.shares[earlier] * budget
    level = _level(selection, index)
    is_cut = level.needs != 0 and held & level.needs == 0  # so that its level will never draw it
    if (cost <= room + 1e-9 and not is_cut) or budget < cost == free or level.chosen == CHOSEN:
        return 0
    if cost <= most:
        choose(state, start, stop, level.chosen)
        return cost
    listed = list_long_units(whole, marks, state, start, stop, budget, order)
    _take_listed(selection.spanning, order[:listed], budget, state, rng)
    return budget


@inline
def _take_listed(
    spanning: Spanning | None, order: Int32s, count: int, state: Bytes, rng: Rng
) -> None:
    if spanning is None:
        return take_listed_tokens(order, count, state, rng)
    if len(order) <= max(len(state) // 2, LONGEST_WORD):
        return take_listed_tokens(order, count, state, rng)
    return take_listed_spans(order, count, spanning.odds, state, rng)


@inline
def _take_any_spans(
    selection: Selection,
    spanning: Spanning | None,
    marks: Bytes,
    state: Bytes,
    left: int,
    weighing: Weighing | None,
    rng: Rng,
) -> int:
    if spanning is None:  # numba sees this from the argument's type, and compiles no more
        return 0
    level = _level(selection, 0)
    if spanning.layout == SPACED:
        return take_spaced_spans(level, spanning.odds, selection.rate, marks, state, left, rng)
    return take_spans(level, spanning.odds, spanning.layout, marks, state, left, weighing, rng)


@inline
def _level_holding(selection: Selection, held: int) -> int:
    """Return the last level with one of the marks `held`, or else the first that needs none."""
    found, index, coarser = -1, 0, 0
    while selection.needs[index]:
        # Of a unit that the row's edge has cut, only the marks that continue it may be left.
        own = selection.needs[index] | selection.joins[index] & ~coarser
        found, coarser = index if held & own else found, selection.joins[index]
        index += 1
    return index if found < 0 else found


@inline
def _whole_units(selection: Selection) -> Level:
    """Return a level whose units hold those of all the others, and cover the row."""
    widest = _level(selection, _level_holding(selection, 0xFF))
    return Level(widest.chosen, widest.joins, 0, 0)


@inline
def _level(selection: Selection, index: int) -> Level:
    unit, joins = selection.units[index], selection.joins[index]
    return Level(CHOSEN + unit, joins, selection.needs[index], selection.avoids[index])
