"""Cuts text without spaces inside its pre-tokens, wherever no token bridges two characters.

No merge of BPE can join what no token spans, so the two sides give the same tokens apart as
together. A clause of Chinese never recurs, but these fragments of it do.
"""

from functools import lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s, offsets_of
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import load_unaligned
from corpusforge.text.characters import after, code_at
from corpusforge.text.safe_cuts import clear_of, features, starts_word
from corpusforge.text.steps.alphabet import classify, set_of
from corpusforge.text.steps.bpe import Bpe
from corpusforge.text.steps.normalizing import GRABS, LEANS
from corpusforge.text.steps.patterns import FIRST_STATE, Automaton
from corpusforge.text.steps.pipeline import Pipeline
from corpusforge.text.steps.pre_tokenizing import Split, ToBytes
from corpusforge.text.steps.word_buffer import CODES

_WIDTH = 3  # bytes of each character beside such a cut, as in Chinese, Japanese and Thai
_FILTER_BITS = 22
_MOST_STATES = 1000
_STUCK, _FRESH = 0, 1  # states: no more cuts in this pre-token, and its start
_SAMPLED, _LEAST_SHARE = 4096, 0.03  # bytes, and how many of them must start such a character


class Bridges(NamedTuple):
    """Says where a pre-token may be cut further, by an automaton that reads it from its start."""

    classes: NDArray[np.uint16]  # by code point, the last for all later ones
    allowed: Bools  # by two classes
    leans: Bools  # by class, as in `CutRule`
    # By state and class: twice the next state, plus one if the regexes allow a cut before it.
    moves: Int32s
    bridged: Bytes  # a bit for each `_place_of` two characters that some token spans


def cut_further(pipeline: Pipeline, data: Bytes, cuts: Int32s) -> Int32s:
    """Return the `cuts` of a `CutRule` with more between them, if this text is worth the search."""
    is_wide = data[cuts[0] : cuts[-1] : (cuts[-1] - cuts[0]) // _SAMPLED + 1] >> 4 == 0xE
    if is_wide.sum() > _LEAST_SHARE * len(is_wide) and (bridges := derive_bridges(pipeline)):
        return _cut_further(bridges, data, cuts)
    return cuts


@kernel
def _cut_further(bridges: Bridges, data: Bytes, old: Int32s) -> Int32s:
    classes, allowed, leans, moves, bridged = bridges
    cuts, count = np.empty(len(old) + (old[-1] - old[0]) // _WIDTH + 1, np.int32), np.uint64(1)
    cuts[0] = old[0]
    for pre_token in range(len(old) - 1):
        position, stop = int(np.int64(old[pre_token])), old[pre_token + 1]
        state, last, has_cut = np.uint32(_FRESH), np.uint16(0), False
        while position < stop:
            kind = classes[np.uint64(min(code_at(data, position), len(classes) - 1))]
            count -= np.uint64(has_cut & leans[kind])
            move = moves[state, kind]
            has_cut = bool(move & allowed[last, kind]) and not _is_bridged(bridged, data, position)
            cuts[count], state, last = position, np.uint32(move >> 1), kind
            count, position = count + np.uint64(has_cut), after(data, position)
        cuts[count] = stop
        count += np.uint64(1)
    return cuts[:count]


@inline
def _is_bridged(bridged: Bytes, data: Bytes, position: int) -> bool:
    """Return whether a token may span this position, with all or part of either character."""
    around, found = load_unaligned(data, position - _WIDTH), 0
    for sides in range(4):
        place = _place_of(around, sides & 1 > 0, sides & 2 > 0)
        found |= bridged[place >> np.uint64(3)] >> np.int64(place & np.uint64(7))
    return bool(found & 1)


@inline
def _place_of(around: np.uint64, has_left: bool, has_right: bool) -> np.uint64:
    """Hash two characters. Of one that a token has only in part, just the inner byte counts."""
    mask = (0xFFFFFF if has_left else 0xFF0000) | (0xFFFFFF if has_right else 0xFF) << 24
    return np.uint64((around & np.uint64(mask)) * GOLDEN >> np.uint64(64 - _FILTER_BITS))


@kernel
def _note_bridges(data: Bytes, offsets: Int64s, bridged: Bytes) -> None:
    for token in range(len(offsets) - 1):
        start, stop = offsets[token], offsets[token + 1]
        for at in range(start + 1, stop):
            if data[at] >> 4 == 0xE and data[at - 1] >= 0x80:
                around = load_unaligned(data, at - _WIDTH)
                place = _place_of(around, at - start >= _WIDTH, stop - at >= _WIDTH)
                bridged[place >> np.uint64(3)] |= 1 << np.int64(place & np.uint64(7))


@lru_cache(maxsize=8)
def derive_bridges(pipeline: Pipeline) -> Bridges | None:
    """Prove from a tokenizer's file where its words may be cut, or return None if nowhere.

    The normaliser must leave both characters alone, and no added token may reach across. Each
    regex must either stop there or go on as if it started afresh, which it may do only in some
    states: Llama 4's reads 中文B as one word, but not after a small letter.
    """
    model, normalizer, steps = pipeline.model, pipeline.normalizer, pipeline.steps
    steps = steps[:-1] if steps and isinstance(steps[-1], ToBytes) else steps
    automata = [step.automaton for step in steps if isinstance(step, Split)]
    if not (isinstance(model, Bpe) and model.spellings) or len(automata) < len(steps):
        return None
    if normalizer and normalizer.treats_starts_apart:
        return None
    codes = np.arange(CODES)
    flags, is_kept = np.zeros(CODES, np.uint8), np.ones(CODES, np.bool_)
    if normalizer:
        flags = normalizer.flags
        is_kept = (flags == 0) & (normalizer.firsts == codes) & ~normalizer.grows
    # The library shifts the spans after a character that it drops, and so the marks.
    is_stuck = (flags & GRABS > 0) | ~model.is_spelt | ~(is_kept | model.is_spelt.all())
    # Under `ignore_merges` a fragment that is a token stays one, even if merges do not make it.
    unmerged = [piece.decode(errors="replace") for piece in model.unmerged]
    is_wide = is_kept & ~is_stuck & (codes >= 0x800) & (codes < 0x10000)
    may_end, may_start = (is_wide & ~set_of([ord(t[side]) for t in unmerged]) for side in (-1, 0))
    own = flags, is_kept, is_stuck, may_end, may_start
    classes, examples = classify([*features(pipeline), *own])

    allowed = np.outer(may_end[examples], may_start[examples]) & starts_word(examples)
    for added in pipeline.added, pipeline.added_once_normalized:
        allowed &= clear_of(added, classes, examples, has_lead=False)
    moves = _follow(automata, examples, is_kept[examples], is_stuck[examples])
    bridged, (data, offsets) = np.zeros(1 << _FILTER_BITS - 3, np.uint8), model.spellings
    _note_bridges(np.pad(data, (_WIDTH, 0)), offsets + _WIDTH, bridged)
    return Bridges(
        np.append(classes, len(examples)).astype(np.uint16),
        np.pad(allowed, (0, 1)),
        np.append(flags[examples] & LEANS > 0, True),
        np.pad(moves, ((0, 0), (0, 1))),
        bridged,
    )


def _follow(automata: list[Automaton], examples: Int64s, is_kept: Bools, is_stuck: Bools) -> Int32s:
    """Return `Bridges.moves` for the classes with these examples.

    A state here is the set of all states in which an attempt of any regex may be. An attempt may
    start at any character, and one that the normaliser changes may lead anywhere.
    """
    firsts = offsets_of([len(automaton.moves) for automaton in automata])
    steps = np.empty((firsts[-1], len(examples)), np.int64)
    restarts = np.empty(steps.shape, np.bool_)
    for automaton, rows in zip(automata, starmap(slice, pairwise(firsts)), strict=True):
        own = automaton.classes[examples]
        steps[rows] = rows.start + (automaton.moves[:, own] >> 1)
        restarts[rows] = automaton.restarts()[:, own]

    states, moves = [np.zeros(len(steps), np.bool_)], [np.full(len(examples), 2 * _STUCK)]
    numbers = {states[0].tobytes(): _FRESH}
    for state in states:  # the list grows
        following = np.outer(~is_kept, np.ones_like(state))
        for reached in steps[state], steps[firsts[:-1] + FIRST_STATE]:
            following[np.arange(len(examples)), reached] = True
        for row in following:
            if row.tobytes() not in numbers and len(states) < _MOST_STATES:
                states.append(row)
                numbers[row.tobytes()] = len(states)
        targets = np.where(is_stuck, _STUCK, [numbers.get(r.tobytes(), _STUCK) for r in following])
        moves.append(2 * targets + restarts[state].all(axis=0))
    return np.array(moves, np.int32)
