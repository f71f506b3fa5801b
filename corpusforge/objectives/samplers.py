"""Draws units, or spans of them, from one row. Each sampler says how many tokens it took."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Bytes, Int32s
from corpusforge.kernels.bits import bits_equal, list_bits, low_bits
from corpusforge.kernels.randomness import Rng, below, uniform
from corpusforge.marks import WORD
from corpusforge.simd import SCAN_BYTES

FREE, BARRED, CHOSEN = 0, 1, 2  # a token's state; a target's is CHOSEN plus its unit's number
DISJOINT, MERGED, SPACED, APART = range(4)  # the layouts of spans
_PLACES_TRIED = 32  # for a span that must stand apart, before it gets another length
Odds = NDArray[np.float64]  # that a span has at most 1, 2, ... units


class Level(NamedTuple):
    """Describes one kind of unit, such as a word or an entity, by the marks of its tokens."""

    chosen: int  # the state of its targets; single tokens have CHOSEN itself
    joins: int  # a word with one of these marks belongs to the unit before it
    needs: int  # a unit must hold one of these marks, if there are any
    avoids: int  # ... and none of these


class Weighing(NamedTuple):
    """Holds the weights of a row's tokens. A unit has the mean weight of its free tokens."""

    weights: NDArray[np.float64]
    # Node n holds the sum of nodes 2n and 2n + 1. The leaves follow, one for each position.
    tree: NDArray[np.float64]


@inline
def take_units(
    level: Level,
    marks: Bytes,
    state: Bytes,
    share: float,
    left: int,
    order: Int32s,
    weighing: Weighing | None,
    rng: Rng,
) -> tuple[int, bool]:
    """Choose random whole units: `share` tokens on average, and never more than `left`.

    Return the tokens taken, and whether the units ran out. Of words of 2, 1 and 3 tokens, a share
    of 3 takes the first two or the last.

    Random positions nearly always find enough words or tokens, which is quicker than listing them.
    """
    taken, tries, listed = 0, 0 if level.needs else len(marks), 0
    if weighing is not None:
        _weigh_units(level, marks, state, weighing)
    elif level.chosen == CHOSEN and share >= left and not level.avoids:
        while taken < left and tries:  # the same draws as below, where every unit is one token
            at, tries = np.uint64(below(rng, len(marks))), tries - 1
            taken += state[at] == FREE
            state[at] = state[at] or CHOSEN
    while taken < min(share, left):
        if weighing is None and tries == 0:
            listed = _list_units(level, marks, order)
        tries -= 1
        if weighing is not None or tries >= 0:
            start = _draw_position(len(marks), weighing, rng)
            if start < 0:
                return taken, True
            if not _starts_unit(level, marks, start):
                continue
        elif listed:
            listed -= 1
            start = _draw_from(order, listed, rng)
            while not _starts_unit(level, marks, start):
                start -= 1
        else:
            return taken, True
        stop, cost, held = _measure_unit(level, marks, state, start)
        if cost > left - taken or held & level.avoids:
            continue
        # The unit that overshoots the share is taken often enough to meet it on average.
        if taken + cost > share and uniform(rng) * cost >= share - taken:
            break
        choose(state, start, stop, level.chosen)
        taken += cost
    return taken, False


@inline
def take_spans(
    level: Level,
    odds: Odds,
    layout: int,
    marks: Bytes,
    state: Bytes,
    left: int,
    weighing: Weighing | None,
    rng: Rng,
) -> int:
    """Choose spans that start at random units, up to `left` tokens. Return the tokens taken.

    A span that reaches its segment's end goes on at the segment's start, or the first units would
    be chosen far less often than the others. In a segment of six tokens, a span of three that
    starts at 4 takes 4, 5 and 0. One that must stand apart keeps its length while it looks for a
    place, or short spans would be favoured.
    """
    taken = wanted = tries = 0
    if weighing is not None:
        _weigh_units(level, marks, state, weighing)
    for _ in range(2 * len(marks)):
        start = -1 if taken == left else _draw_position(len(marks), weighing, rng)
        if start < 0:
            break
        if state[start] != FREE or not _starts_unit(level, marks, start):
            continue
        if tries == 0:
            wanted, tries = draw_span_length(odds, rng), _PLACES_TRIED if layout == APART else 1
        tries -= 1
        stop, cost, length = _grow_span(
            level, marks, state, start, len(marks), wanted, left - taken
        )
        first = start
        if length and (stop == len(marks) or state[stop] == BARRED):
            while first > 0 and state[first - 1] != BARRED:
                first -= 1
            while not _starts_unit(level, marks, first):
                first += 1
        last, more, _ = _grow_span(level, marks, state, first, start, length, left - taken - cost)
        if layout == APART and (_touches(state, start, stop) or _touches(state, first, last)):
            continue
        if layout == MERGED or cost + more == stop - start + last - first:
            choose(state, start, stop, level.chosen)
            choose(state, first, last, level.chosen)
            taken, tries = taken + cost + more, 0
    return taken


@inline
def _touches(state: Bytes, start: int, stop: int) -> bool:
    """Return whether a range that is not empty has a target just before or after it."""
    before, after = state[max(start - 1, 0)], state[min(stop, len(state) - 1)]
    return bool(start < stop and max(before, after) >= CHOSEN)


@inline
def take_spaced_spans(
    level: Level, odds: Odds, rate: float, marks: Bytes, state: Bytes, left: int, rng: Rng
) -> int:
    """Choose spans from left to right as XLNet does, and return the tokens taken.

    Each span of n units lies at random among n / rate tokens of context. At a rate of 0.25, spans
    of one token take one of the tokens 0 to 3, then one of 5 to 8, and so on.
    """
    taken = position = 0
    while taken < left:
        length = draw_span_length(odds, rng)
        context = max(1, round(length / rate))
        before = below(rng, context)
        start = position + before
        while start < len(marks) and not (
            state[start] == FREE and _starts_unit(level, marks, start)
        ):
            start += 1
        if start >= len(marks):
            break
        stop, cost, _ = _grow_span(level, marks, state, start, len(marks), length, left - taken)
        choose(state, start, stop, level.chosen)
        taken += cost
        position = stop + context - before
    return taken


@inline
def draw_unit(
    level: Level, marks: Bytes, state: Bytes, weighing: Weighing | None, rng: Rng
) -> tuple[int, int, int, int]:
    """Draw one unit that has free tokens. Return its start, its stop, their count, and its marks.

    The count is 0 if it found none.
    """
    if weighing is not None:
        _weigh_units(level, marks, state, weighing)
    for _ in range(len(marks)):
        start = _draw_position(len(marks), weighing, rng)
        if start >= 0 and _starts_unit(level, marks, start):
            stop, cost, held = _measure_unit(level, marks, state, start)
            if cost:
                return start, stop, cost, held
    return 0, 0, 0, 0


@inline
def bar_weightless_units(level: Level, marks: Bytes, state: Bytes, weighing: Weighing) -> bool:
    """Bar the units of weight 0, unless there are no others. Return whether there are others."""
    _weigh_units(level, marks, state, weighing)
    if weighing.tree[1] == 0:
        return False
    weight = 0.0
    for position in range(len(marks)):
        if _starts_unit(level, marks, position):
            weight = weighing.tree[len(marks) + position]
        state[position] = state[position] if weight else BARRED
    return True


@inline
def _weigh_units(level: Level, marks: Bytes, state: Bytes, weighing: Weighing) -> None:
    """Put the weight of each of the level's units in the leaf of its start, and add up the tree."""
    tree, count, start = weighing.tree, len(marks), 0
    while start < count:
        stop, cost, held = _measure_unit(level, marks, state, start)
        total = 0.0
        for position in range(start, stop):
            total += weighing.weights[position] * (state[position] == FREE)
            tree[count + position] = 0.0
        if cost and (held & level.needs or not level.needs):
            tree[count + start] = total / cost
        start = stop
    for node in range(count - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@inline
def _draw_position(count: int, weighing: Weighing | None, rng: Rng) -> int:
    """Draw any of `count` positions, or else take a unit's start out of the tree by its weight.

    An empty tree gives -1.
    """
    if weighing is None:  # numba sees this from the argument's type, and compiles no more
        return below(rng, count)
    tree, node = weighing.tree, 1
    if tree[1] == 0:
        return -1
    lot = uniform(rng) * tree[1]
    while node < count:
        goes_right = (lot >= tree[2 * node]) & (tree[2 * node + 1] > 0)
        lot -= tree[2 * node] * goes_right
        node = 2 * node + goes_right
    position, tree[node] = node - count, 0.0
    while node > 1:
        node >>= 1
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    return position


@inline
def list_long_units(
    level: Level, marks: Bytes, state: Bytes, start: int, end: int, budget: int, order: Int32s
) -> int:
    """List in `order` the free tokens of the units in start:end that are longer than `budget`."""
    listed = 0
    while start < end:
        stop, cost, _ = _measure_unit(level, marks, state, start)
        for position in range(start, stop if cost > budget else start):
            order[listed] = position
            listed += state[position] == FREE
        start = stop
    return listed


@inline
def take_listed_tokens(order: Int32s, count: int, state: Bytes, rng: Rng) -> None:
    """Take `count` of the free tokens in `order`, one by one."""
    for drawn in range(count):
        state[_draw_from(order, len(order) - 1 - drawn, rng)] = CHOSEN


@inline
def take_listed_spans(order: Int32s, count: int, odds: Odds, state: Bytes, rng: Rng) -> None:
    """Take `count` of the free tokens in `order`, in spans that go on from its end at its start."""
    while count:
        first = below(rng, len(order))
        for place in range(first, first + min(draw_span_length(odds, rng), count)):
            position = order[place % len(order)]
            count -= state[position] == FREE
            state[position] = CHOSEN


@inline
def draw_span_length(odds: Odds, rng: Rng) -> int:
    lot, length = uniform(rng), 1
    for shorter in range(len(odds) - 1):
        length += lot >= odds[shorter]
    return length


@inline
def _starts_unit(level: Level, marks: Bytes, position: int) -> bool:
    starts_word = marks[np.uint64(position)] & (WORD | level.joins) == WORD
    return bool(starts_word | (level.chosen == CHOSEN) | (position == 0))


@inline
def _list_units(level: Level, marks: Bytes, order: Int32s) -> int:
    """Put a position of each unit in `order`, and count them."""
    listed, told = 0, level.needs or (0 if level.chosen == CHOSEN else WORD | level.joins)
    for first in range(0, len(marks), SCAN_BYTES):
        bits = bits_equal(marks, first, len(marks), told, 0 if level.needs else told & WORD)
        bits = ~bits & low_bits(len(marks) - first) if level.needs else bits | np.uint64(first == 0)
        listed = list_bits(bits, first, order, listed)
    return listed


@inline
def _measure_unit(level: Level, marks: Bytes, state: Bytes, start: int) -> tuple[int, int, int]:
    """Return where the unit at `start` stops, its count of free tokens, and its marks ORed."""
    at = np.uint64(start)  # an unsigned index spares numba's check for a negative one
    stop, free, held = start + 1, int(state[at] == FREE), np.int64(marks[at])
    while stop < len(marks) and not _starts_unit(level, marks, stop):
        free += state[stop] == FREE
        held |= marks[stop]
        stop += 1
    return stop, free, int(held)


@inline
def _grow_span(
    level: Level, marks: Bytes, state: Bytes, start: int, limit: int, length: int, left: int
) -> tuple[int, int, int]:
    """Add `length` units, short of `limit`, a special or the budget.

    Gives the span's stop, its free tokens, and the number of units that it lacks.
    """
    cost = 0
    while length and start < limit and state[start] != BARRED:
        stop, more, _ = _measure_unit(level, marks, state, start)
        if cost + more > left:
            break
        start, cost, length = stop, cost + more, length - 1
    return start, cost, length


@inline
def choose(state: Bytes, start: int, stop: int, chosen: int) -> None:
    """Give the free tokens from `start` to `stop` the state `chosen`."""
    while start < stop:  # a `for` would be vectorised, which is slower for so few tokens
        at = np.uint64(start)
        state[at] = chosen if state[at] == FREE else state[at]
        start += 1


@inline
def _draw_from(order: Int32s, last: int, rng: Rng) -> int:
    """Take a random entry out of order[:last + 1], leaving the others in order[:last]."""
    place = below(rng, last + 1)
    entry = order[place]
    order[place] = order[last]
    return int(np.int64(entry))
