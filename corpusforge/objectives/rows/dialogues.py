"""Rows made of turns: dialogues that are real or have a turn replaced, and graded pairs."""

from dataclasses import replace

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Ids, Int64s, UInt64s, offsets_of, ranges
from corpusforge.kernels.bits import places_with
from corpusforge.kernels.randomness import Rng, permutation, uniform
from corpusforge.marks import PARAGRAPH
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.chunks import Chunks, cut_chunks
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.rows.negatives import deal_negatives
from corpusforge.objectives.specs import Classes, RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Share
from corpusforge.sources.records.turns import ROLE_NAMES

_SYSTEM = 2  # the role of instructions and tool output, which are replaced only as a last resort


class Dialogue(RowBuilder):
    """Makes rows [CLS] turn [SEP] turn [SEP] ..., real (label 0) or with one foreign turn (1).

    The stand-in has the role and, as nearly as can be, the length of the turn that it replaces. The
    longer of the two is trimmed before the label is drawn.
    """

    negative_rate: Share = 0.5

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            records="dialogue",
            classes=Classes(
                names=("real", "a turn replaced"),
                odds=(1 - self.negative_rate, self.negative_rate),
                foreign=1,
            ),
            segment_names=tuple(ROLE_NAMES),
            token_types=len(ROLE_NAMES),
            leaves_out="replaced or trimmed turns, and dialogues of one turn",
            needs="at least two different dialogues of two turns or more",
        )

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        length = context.max_length
        turn_offsets = _turn_offsets(window)
        rooms = np.full(len(turn_offsets) - 1, (length - 3) // 2)  # any two turns fit in a row
        turns = cut_chunks(window.marks, turn_offsets, rooms, 0.0, False, rng)
        whole = np.cumsum(window.marks[turns.starts] & PARAGRAPH != 0) - 1  # the uncut turn
        roles, sizes = window.turn_labels.values[whole].astype(np.int64), turns.stops - turns.starts
        turn_counts = np.diff(window.turn_labels.offsets)
        passages = np.repeat(np.arange(len(window.hashes)), turn_counts)[whole]
        firsts, lasts = _group_turns(sizes, passages, length - 1)

        members, offsets = ranges(firsts, lasts), offsets_of(lasts - firsts)
        chosen = _choose_turns(roles[members], offsets, rng)
        alike = permutation(rng, len(sizes))
        for key in sizes, roles:  # sixteen-bit keys are sorted in linear time
            alike = alike[np.argsort(key.astype(np.uint16)[alike], kind="stable")]
        places = np.empty_like(alike)
        places[alike] = np.arange(len(alike))
        owners = window.hashes[passages]
        stand_ins = _find_stand_ins(window.ids, turns, owners, alike, places[members[chosen]])

        starts, stops = turns.starts[members], turns.stops[members]
        kept = np.minimum(sizes[members[chosen]], sizes[stand_ins])
        labels = deal_negatives(rng, lasts - firsts, self.negative_rate)
        starts[chosen] = np.where(labels, turns.starts[stand_ins], starts[chosen])
        stops[chosen] = starts[chosen] + kept
        draft = Draft.framed(window, context, (offsets, starts, stops), labels)
        return replace(draft, types=roles[members]).take(np.flatnonzero(stand_ins >= 0))


class GradedPair(RowBuilder):
    """Makes rows [CLS] query [SEP] title [SEP], labelled by grade. The longer side is trimmed."""

    file: str | None = None

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            records="graded_pair",
            file=self.file,
            classes=Classes(names=("clicked", "shown but not clicked", "random")),
            segment_names=("query", "title"),
            leaves_out="trimmed to fit, or an empty query or title",
            needs="records with a query, a title and a grade",
        )

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        edges, turns = _turn_offsets(window), window.turn_labels
        queries = turns.offsets[:-1][np.diff(turns.offsets) == 2]
        starts, splits, stops = edges[queries], edges[queries + 1], edges[queries + 2]
        a, b = fit_pair(splits - starts, stops - splits, context.room_in(2))
        grades = turns.values[queries].astype(np.int64)
        return Draft.of_pairs(window, context, [starts, starts + a, splits, splits + b], grades)


def fit_pair(a: Int64s, b: Int64s, room: int) -> tuple[Int64s, Int64s]:
    """Return the lengths of A and B once the longer has been trimmed until both fit in `room`."""
    a = np.minimum(a, np.maximum(room - b, room // 2))
    return a, np.minimum(b, room - a)


def _turn_offsets(window: Window) -> Int64s:
    return np.append(places_with(window.marks, PARAGRAPH), len(window.marks))


@kernel
def _group_turns(sizes: Int64s, passages: Int64s, room: int) -> tuple[Int64s, Int64s]:
    """Group turns into rows, and return `firsts` and `lasts`: row r has firsts[r]:lasts[r].

    A last turn that would be alone gets the one before it again.
    """
    firsts, lasts = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    count = last = 0
    while last < len(sizes):
        first, free = last, room
        while last < len(sizes) and passages[last] == passages[first] and sizes[last] < free:
            free -= sizes[last] + 1
            last += 1
        if last - first == 1 and first > 0 and passages[first - 1] == passages[first]:
            first -= 1
        if last - first > 1:
            firsts[count], lasts[count] = first, last
            count += 1
    return firsts[:count], lasts[:count]


@kernel
def _choose_turns(roles: Int64s, offsets: Int64s, rng: Rng) -> Int64s:
    """Draw the turn of each row that may be replaced. A system turn is the last resort."""
    chosen = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(chosen)):
        lowest = 2.0
        for turn in range(offsets[row], offsets[row + 1]):
            lot = uniform(rng) + (roles[turn] == _SYSTEM)
            if lot < lowest:
                lowest, chosen[row] = lot, turn
    return chosen


@kernel
def _find_stand_ins(
    ids: Ids, turns: Chunks, owners: UInt64s, alike: Int64s, places: Int64s
) -> Int64s:
    """Return, for each of these places in `alike`, the nearest turn there that can replace it.

    That turn has another owner and another text. It is -1 if there is none.
    """
    stand_ins = np.full(len(places), -1, np.int64)
    for row, place in enumerate(places):
        turn = alike[place]
        for step in range(2, 2 * len(alike)):
            near = place + step // 2 * (1 if step % 2 else -1)
            if not 0 <= near < len(alike):
                continue
            if owners[alike[near]] != owners[turn] and _differ(ids, turns, turn, alike[near]):
                stand_ins[row] = alike[near]
                break
    return stand_ins


@inline
def _differ(ids: Ids, turns: Chunks, one: int, other: int) -> bool:
    """Return whether two turns differ within the length of the shorter."""
    ours, theirs = turns.starts[one], turns.starts[other]
    while ours < turns.stops[one] and theirs < turns.stops[other]:
        if ids[ours] != ids[theirs]:
            return True
        ours, theirs = ours + 1, theirs + 1
    return False
