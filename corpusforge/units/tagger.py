"""A small tagger that learns to imitate a slow one, such as spaCy, and then runs in a kernel.

It is an averaged perceptron (Collins, 2002). Each feature of a word has a row of weights, which
votes on the tags of that word and its neighbours. All arithmetic is on integers, so
every machine learns the same weights and finds the same spans.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Int32s, Int64s
from corpusforge.kernels.bits import SPARE, places_with
from corpusforge.kernels.randomness import generator, permutation
from corpusforge.simd import row_adder
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import Kinds, character_kinds
from corpusforge.text.records import Spans
from corpusforge.units.word_features import FEATURES, KEYS, ROWS, find_features
from corpusforge.units.word_spans import WordSpans, find_words

# A word's tag is its place in a unit. The bit _FIRST begins one, and the bit _LAST ends one.
_INSIDE, _FIRST, _LAST, _ALONE, _OUTSIDE = range(5)
_TAGS = 4  # that have weights, since _OUTSIDE always scores 0
_LANES = 2 * _TAGS  # the scores of one word, for two kinds of unit
_BEFORE, _AFTER = 1, 2  # the neighbours on whose tags a word votes
_WIDTH = (_BEFORE + 1 + _AFTER) * _LANES  # of a row of weights: half of a cache line
_EPOCHS = 6
_MARGIN = 30  # by which the right tag must win in training
_HEAVIEST = 127  # so that a weight is one byte, and all of them stay in the cache
_NEVER = -(1 << 40)

_add_votes = row_adder(FEATURES, _WIDTH)


class _Passage(NamedTuple):
    """Holds what is known of each word of the passage that is being tagged."""

    words: WordSpans
    keys: Array  # for `find_features`
    rows: Int32s  # by feature: where its weights start
    scores: Array  # _LANES for each word, and for the votes beyond each end
    ways: Bytes  # its best tag if no unit stays open after it, plus 16 times the best if one does
    tags: Bytes

    @classmethod
    def for_any_of(cls, passages: Texts) -> Self:
        size = SPARE + np.diff(passages.offsets).max(initial=0)
        return cls(
            WordSpans(np.empty(size, np.int32), np.empty(size, np.int32)),
            np.zeros((KEYS, size), np.uint32),
            np.empty((FEATURES, size), np.int32),
            np.empty(size * _LANES, np.int16),
            np.empty(size, np.uint8),
            np.empty(size, np.uint8),
        )


class Tagger(NamedTuple):
    """Finds entities, phrases or both. Each passage of text is tagged on its own."""

    units: tuple[str, ...]
    weights: Array  # ROWS rows of _WIDTH, end to end

    @classmethod
    def fit(cls, passages: Texts, spans: dict[str, Spans]) -> Self:
        """Learn from these spans of each kind of unit, which are in order and disjoint."""
        owners = np.stack([_number_bytes(own, len(passages.data)) for own in spans.values()])
        count = len(passages.offsets) - 1
        order = np.concatenate([permutation(generator("tagger", e), count) for e in range(_EPOCHS)])
        weights, timed = np.zeros(ROWS * _WIDTH, np.int8), np.zeros(ROWS * _WIDTH, np.int64)
        room = _Passage.for_any_of(passages)
        _train(passages, owners, order, weights, timed, character_kinds(), room)
        means = weights - (timed + len(order) // 2) // len(order)  # over the steps, rounded
        return cls(tuple(spans), means.astype(np.int8))

    def find(self, passages: Texts) -> dict[str, Spans]:
        """Return the spans of each kind of unit, in order and disjoint."""
        room = _Passage.for_any_of(passages)
        weights = np.frombuffer(pa.allocate_buffer(len(self.weights)), np.int8)
        weights[:] = self.weights  # now aligned, so that no row straddles two cache lines
        edges = _tag(passages, weights, len(self.units), character_kinds(), room)
        return {
            unit: Spans(places_with(own, _FIRST), places_with(own, _LAST))
            for unit, own in zip(self.units, edges, strict=True)
        }


def agreement(found: Spans, wanted: Spans) -> float:
    """Return the F1 of exact spans: the share of all spans that the other side has too."""
    both = np.intersect1d(found.starts << 32 | found.stops, wanted.starts << 32 | wanted.stops)
    total = len(found.starts) + len(wanted.starts)
    return 2 * len(both) / total if total else 1.0


def _number_bytes(spans: Spans, size: int) -> Int32s:
    """Return for each byte the number of its span, counted from 1, or 0 if it is in none."""
    steps, numbers = np.zeros(size, np.int32), np.arange(1, len(spans.starts) + 1)
    steps[spans.starts] += numbers
    steps[spans.stops] -= numbers
    return np.cumsum(steps, dtype=np.int32)


@kernel
def _tag(passages: Texts, weights: Array, units: int, kinds: Kinds, own: _Passage) -> Bytes:
    """Return for each kind of unit a flag on each byte: _FIRST where one starts, _LAST after it."""
    edges = np.zeros((units, passages.offsets[-1] + 1), np.uint8)
    for passage in range(len(passages.offsets) - 1):
        words = _score(passages, passage, weights, kinds, own)
        for unit in range(units):
            _decode(words, unit, own)
            for word in range(words):
                edges[unit, np.uint32(own.words.starts[word])] |= own.tags[word] & _FIRST
                edges[unit, np.uint32(own.words.stops[word])] = own.tags[word] & _LAST
    return edges


@kernel
def _train(
    passages: Texts,
    owners: Int32s,
    order: Int64s,
    weights: Array,
    timed: Int64s,
    kinds: Kinds,
    own: _Passage,
) -> None:
    """Tag each passage in turn, and move weight from each wrong tag to the right one.

    `timed` sums each change of a weight times the step at which it came, which gives the means.
    """
    right = np.empty_like(own.tags)
    for step, passage in enumerate(order):
        words = _score(passages, passage, weights, kinds, own)
        for unit in range(len(owners)):
            for word in range(words):
                right[word] = _right_tag(owners[unit], own.words.starts, word, words)
                for tag in range(_TAGS):  # a handicap for the right tag, relative to _OUTSIDE
                    lead = int(right[word] == _OUTSIDE) - int(right[word] == tag)
                    own.scores[_lane(word, unit) + tag] += _MARGIN * lead
            _decode(words, unit, own)
            for word in range(words):
                if right[word] != own.tags[word]:
                    _nudge(weights, timed, step, own.rows[:, :words], word, unit, right[word], 1)
                    _nudge(
                        weights, timed, step, own.rows[:, :words], word, unit, own.tags[word], -1
                    )


@inline
def _right_tag(owners: Int32s, starts: Int32s, word: int, words: int) -> int:
    owner = owners[starts[word]]
    if not owner:
        return _OUTSIDE
    goes_on = word + 1 < words and owners[starts[word + 1]] == owner
    if word > 0 and owners[starts[word - 1]] == owner:
        return _INSIDE if goes_on else _LAST
    return _FIRST if goes_on else _ALONE


@inline
def _nudge(
    weights: Array, timed: Int64s, step: int, rows: Int32s, word: int, unit: int, tag: int, by: int
) -> None:
    """Change all the weights that vote on this tag of this word."""
    if tag == _OUTSIDE:
        return
    for voter in range(max(0, word - _AFTER), min(rows.shape[1], word + _BEFORE + 1)):
        for feature in range(FEATURES):
            at = rows[feature, voter] + _lane(word - voter, unit) + tag
            if abs(weights[at] + by) <= _HEAVIEST:
                weights[at] += by
                timed[at] += by * step


@inline
def _lane(word: int, unit: int) -> int:
    """Return where a word's scores start for a kind of unit. In a row, its own word is number 0."""
    return (word + _BEFORE) * _LANES + unit * _TAGS


@inline
def _score(passages: Texts, passage: int, weights: Array, kinds: Kinds, own: _Passage) -> int:
    """Cut a passage into words, sum their features' votes, and return the number of words."""
    data, stop = passages.data, passages.offsets[passage + 1]
    words = find_words(data, passages.offsets[passage], stop, kinds, own.words)
    find_features(data, own.words, words, kinds, own.keys, own.rows, _WIDTH)
    for lane in range(_lane(words + _AFTER, 0)):
        own.scores[lane] = 0
    for word in range(words):
        _add_votes(weights, own.rows, word, own.scores, word * _LANES)
    return words


@inline
def _decode(words: int, unit: int, own: _Passage) -> None:
    """Set the tags with the highest total score that form whole units, by Viterbi's method.

    `closed` is the best total so far that leaves no unit open, and `opened` the best that does.
    Choices are made by arithmetic, since no branch here could be predicted.
    """
    scores, closed, opened = own.scores, 0, _NEVER
    for word in range(words):
        at = _lane(word, unit)
        first = closed + scores[np.uint64(at + _FIRST)]
        inside = opened + scores[np.uint64(at + _INSIDE)]
        last = opened + scores[np.uint64(at + _LAST)]
        alone = closed + scores[np.uint64(at + _ALONE)]
        apart = max(closed, alone)
        ending = _OUTSIDE - max(int(alone > closed), 2 * int(last > apart))  # or _ALONE, or _LAST
        own.ways[word] = ending | _FIRST * int(first >= inside) << 4
        closed, opened = max(apart, last), max(first, inside)
    shift = 0
    for word in range(words - 1, -1, -1):
        own.tags[np.uint64(word)] = tag = own.ways[np.uint64(word)] >> shift & 0xF
        shift = 4 * int(tag | _LAST == _LAST)  # _INSIDE and _LAST follow an open unit
