"""jieba's hidden Markov model, which joins single characters into words that it does not know."""

import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Array, Bools
from corpusforge.units.word_paths import Room

FIRST_HAN, LAST_HAN = 0x4E00, 0x9FD5
_BEGIN, _END, _MIDDLE, _SINGLE = range(4)  # the states: a character's place in its word
_FIRST, _ENDED_SINGLE = 4, 5  # more bits of a choice: it starts a run; how the run before ended
_NEVER = -3.14e100  # jieba's logarithm of 0
_PORT_DECIMALS = 6


class Markov(NamedTuple):
    """The probabilities of jieba's hidden Markov model, as logarithms."""

    firsts: Array  # by state
    steps: Array  # by state and next state
    emissions: Array  # by Han character and state


def read_markov(home: Path, is_port: bool) -> Markov:
    first, step, emit = (
        pickle.loads((home / "finalseg" / f"prob_{name}.p").read_bytes())
        for name in ("start", "trans", "emit")
    )
    states, han = "BEMS", list(map(chr, range(FIRST_HAN, LAST_HAN + 1)))
    steps = [[step[state].get(following, _NEVER) for following in states] for state in states]
    emissions = np.array([[emit[state].get(c, _NEVER) for c in han] for state in states]).T.copy()
    if is_port:
        emissions = np.where(emissions > _NEVER, emissions.round(_PORT_DECIMALS), _NEVER)
    return Markov(np.array([first[state] for state in states]), np.array(steps), emissions)


@inline
def guess_words(markov: Markov, room: Room, count: int, flags: Bools) -> None:
    """Join the path's `count` single characters into words by Viterbi's algorithm, in `flags`.

    In 网易杭研大厦 the dictionary leaves 杭 and 研 single, and this joins them.
    All the runs of singles go through one loop, with no branch between them.
    """
    codes, places, singles, choices = room.codes, room.places, room.singles, room.choices
    firsts, steps, emissions = markov
    begin = end = middle = single = 0.0
    last = -2
    for index in range(count):
        at = singles[index]
        is_han = (codes[at] >= FIRST_HAN) & (codes[at] <= LAST_HAN)
        emits = emissions[np.uint32((codes[at] - FIRST_HAN) * is_han)]
        goes_on = is_han & (at == last + 1)
        b, b_bit = _enter(_BEGIN, end, single, steps, emits)
        e, e_bit = _enter(_END, begin, middle, steps, emits)
        m, m_bit = _enter(_MIDDLE, begin, middle, steps, emits)
        s, s_bit = _enter(_SINGLE, end, single, steps, emits)
        first_bits = (not goes_on) << _FIRST | (single >= end) << _ENDED_SINGLE
        choices[index] = b_bit | e_bit | m_bit | s_bit | first_bits
        begin = b if goes_on else firsts[_BEGIN] + emits[_BEGIN]
        end = e if goes_on else firsts[_END] + emits[_END]
        middle = m if goes_on else firsts[_MIDDLE] + emits[_MIDDLE]
        single = s if goes_on else firsts[_SINGLE] + emits[_SINGLE]
        last = at if is_han else -2
    state = _SINGLE if single >= end else _END
    for index in range(count - 1, -1, -1):
        is_first = choices[index] >> _FIRST & 1
        opens = is_first | (state == _BEGIN) | (state == _SINGLE)
        flags[places[singles[index]]] = not opens
        is_later = choices[index] >> (_ENDED_SINGLE if is_first else state) & 1
        state = (_END if opens else _BEGIN) + 2 * is_later


@inline
def _enter(state: int, one: float, other: float, steps: Array, emits: Array) -> tuple[float, int]:
    """Return a state's better score from its two predecessors, and its bit if the later won."""
    earlier = _END if state in (_BEGIN, _SINGLE) else _BEGIN
    one = one + steps[earlier, state] + emits[state]
    other = other + steps[earlier + 2, state] + emits[state]
    return max(one, other), (other >= one) << state
