"""A tokenizer's regex as a finite automaton over classes of characters.

A state is the list of ways still open to a backtracking matcher, in the order that it would try
them. So the automaton finds the same matches, and shows where no match can go on.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from itertools import repeat
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Bools, Int32s
from corpusforge.text.steps.alphabet import classify, matching, set_of
from corpusforge.text.steps.word_buffer import CODES, Unsupported

LONGEST_RUN = 20_000  # characters that a regex may read again from each of them, as `\s+$` does
_DEAD, FIRST_STATE = 0, 1  # states
_MATCH = 0  # the node that ends a match
_MOST_STATES = 2000
_KELVIN = 0x212A  # the last character that is an ASCII letter but for its case
_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|x[0-7][0-9a-fA-F]|u[0-9a-fA-F]{4}|[sSdDwWhHrntfv\W_])"
_ATOM = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\\\[\]]|\[(?:\\.|[^\\\[\]])+\])+\]|[^\\\[()|?*+{{^$]", re.S
)
_REPEAT = re.compile(r"([?*+])([?+]?)|\{(\d{1,3})(,?)(\d{0,3})\}")
_BOUNDS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
# Without case, ß or a ligature matches two letters, even across a plain group or a count of one.
_SEAM = r"(?:\(\?:|\)|\{[01,]+\})*"
_TWO_IN_ONE = re.compile(f"s{_SEAM}[st]|f{_SEAM}[fil]", re.I)


class Automaton(NamedTuple):
    classes: Int32s  # by code point
    # By state and class: twice the next state, plus one if a match can end before this character.
    # The last class is the end of the word.
    moves: Int32s

    def stops_between(self) -> Bools:
        """Return, for each two classes, whether every match takes the second for the word's end."""
        ends_here = self.moves[:, :-1] == self.moves[:, -1:]
        return np.array([ends_here[states].all(axis=0) for states in self.moves.T[:-1] >> 1])

    def stops_before(self, earlier: int, later: int) -> Bools:
        """Return, for each third class, whether every match stops between these two before it."""
        states = self.moves[:, earlier] >> 1
        steps, ends = self.moves[states, later], self.moves[states, -1]
        return np.asarray(
            (self.moves[steps >> 1, :-1] == 0).all(axis=0) & (steps & 1 == ends).all()
        )

    def restarts(self) -> Bools:
        """Return, by state and class, whether a cut before that class changes no other match.

        Either the attempt stops there anyway, or it has a match that goes on as a new one would.
        """
        alike, count = np.zeros(len(self.moves), np.int64), 0  # states that no text tells apart
        while alike.max() + 1 > count:
            count, futures = alike.max() + 1, 2 * alike[self.moves >> 1] + (self.moves & 1)
            alike = np.unique(futures, axis=0, return_inverse=True)[1].ravel()
        steps, ends = self.moves[:, :-1], self.moves[:, -1:]
        goes_on = (alike[steps >> 1] == alike[steps[FIRST_STATE] >> 1]) & self.always_matches()
        return np.asarray((steps == ends) | goes_on & (ends & 1 > 0))

    def ignores(self) -> Bools:
        """Return, for each class, whether no match holds it or tells it from the word's end."""
        return np.asarray((self.moves[:, :-1] == self.moves[:, -1:]).all(axis=0))

    def always_matches(self) -> Bools:
        """Return, for each class, whether every attempt that starts with it finds a match."""
        return np.asarray((self.moves[self.moves[FIRST_STATE, :-1] >> 1] & 1).all(axis=1))


@inline
def next_match(
    automaton: Automaton, codes: Int32s, start: int, stop: int, patience: int
) -> tuple[int, int, int]:
    """Return the start and end of the first match in this range, and the patience that is left.

    `[0-9]+` in "ab12c" gives 2 and 4. With no match, both are `stop`. An attempt that reads far
    past its match uses up patience, and none is made once that is gone.
    """
    classes, moves = automaton
    while start < stop and patience > 0:
        if moves[FIRST_STATE, np.uint32(classes[np.uint32(codes[np.uint64(start)])])]:
            state, end, position = np.uint32(FIRST_STATE), start, start
            while position < stop and state != _DEAD:
                move = moves[state, np.uint32(classes[np.uint32(codes[np.uint64(position)])])]
                end = position if move & 1 else end
                state, position = np.uint32(move >> 1), position + 1
            end = stop if moves[state, moves.shape[1] - 1] & 1 else end
            patience -= (position - end) * (position - end > LONGEST_RUN)
            if end > start:
                return start, end, patience
        start += 1
    return stop, stop, patience


@lru_cache(maxsize=32)
def compile_pattern(pattern: str) -> Automaton:
    return build_automaton(pattern, {})


def build_automaton(pattern: str, named: Mapping[str, Bools]) -> Automaton:
    """Compile a regex, in which each letter that is `named` stands for that set of characters."""
    graph = _Graph(pattern, named)
    classes, examples = classify(graph.sets.values())
    columns = [{a for a, members in graph.sets.items() if members[code]} for code in examples]
    states, moves = [(), (graph.entry,)], []
    numbers = {state: number for number, state in enumerate(states)}
    for state in states:  # the list grows
        for atoms in [*columns, None]:
            following, has_matched = graph.step(state, atoms)
            if following not in numbers:
                numbers[following] = len(states)
                states.append(following)
            moves.append(2 * numbers[following] + has_matched)
        if len(states) > _MOST_STATES:
            raise Unsupported("a regex that has too many states")
    return Automaton(classes.astype(np.int32), np.array(moves, np.int32).reshape(len(states), -1))


def characters_in(pattern: str) -> Bools:
    """Return which code points a match of this regex can hold or look at."""
    return reduce(np.logical_or, _Graph(pattern, {}).sets.values())


def regex_of(pattern: Mapping[str, str]) -> str:
    """Return the "Regex" of a pattern in a tokenizer file, or its plain "String" as a regex."""
    escaped = (c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in pattern.get("String", ""))
    return pattern.get("Regex") or "".join(escaped)


class _Read(NamedTuple):
    atom: str
    then: int


class _Peek(NamedTuple):
    atom: str
    is_wanted: bool
    passes_at_end: bool
    then: int


class _Part(NamedTuple):
    """A parsed part of a regex, such as a character, a group or a repetition."""

    lead_to: Callable[[int], int]  # adds its nodes before a given one, and says where they start
    may_be_empty: bool
    atom: str | None = None  # if it is one character


class _Graph:
    """The pattern as nodes that read a character, peek at one, or list choices, the best first."""

    def __init__(self, pattern: str, named: Mapping[str, Bools]) -> None:
        self._rest, self._named = pattern, named
        self._nodes: list[_Read | _Peek | list[int]] = [[]]
        self.sets: dict[str, Bools] = {}  # by atom
        whole = self._choices(is_caseless=False)
        if whole.may_be_empty:
            raise Unsupported("a regex that can match nothing")
        self.entry = whole.lead_to(_MATCH)

    def step(self, state: tuple[int, ...], atoms: set[str] | None) -> tuple[tuple[int, ...], bool]:
        """Return the state after a character of these atoms, and whether a match ends before it.

        For the end of the word, `atoms` is None.
        """
        waiting, seen, following = list(state[::-1]), set(), []
        while waiting and waiting[-1] != _MATCH:  # a match puts an end to the worse ways
            if (number := waiting.pop()) in seen:
                continue
            seen.add(number)
            match self._nodes[number]:
                case _Read(atom, then):
                    if atoms and atom in atoms:
                        following.append(then)
                case _Peek(atom, is_wanted, passes_at_end, then):
                    passes = passes_at_end if atoms is None else (atom in atoms) == is_wanted
                    if passes:
                        waiting.append(then)
                case choices:
                    waiting += choices[::-1]
        return tuple(dict.fromkeys(following)), bool(waiting)

    def _add(self, node: _Read | _Peek | list[int]) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _take(self, *openings: str) -> str:
        found = next(filter(self._rest.startswith, openings), "")
        self._rest = self._rest[len(found) :]
        return found

    def _refuse(self) -> Unsupported:
        return Unsupported(f"a regex with {self._rest[:12]!r}")

    def _choices(self, is_caseless: bool) -> _Part:
        options = [self._sequence(is_caseless)]
        while self._take("|"):
            options.append(self._sequence(is_caseless))
        return _Part(
            lambda then: self._add([option.lead_to(then) for option in options]),
            any(option.may_be_empty for option in options),
        )

    def _sequence(self, is_caseless: bool) -> _Part:
        parts = []
        while self._rest[:1] not in ("", "|", ")"):
            if is_caseless and _TWO_IN_ONE.match(self._rest):
                raise self._refuse()
            parts.append(self._repeated(self._single(is_caseless)))
        return _chain(parts)

    def _single(self, is_caseless: bool) -> _Part:
        if self._take("$"):
            return self._peek(self._name(r"\n"), is_wanted=True, passes_at_end=True)
        if opening := self._take("(?=", "(?!"):
            is_wanted = opening == "(?="
            part = self._peek(self._atom(is_caseless), is_wanted, passes_at_end=not is_wanted)
        elif opening := self._take("(?:", "(?i:", "("):
            part = self._choices(is_caseless or opening == "(?i:")
        else:
            atom = self._atom(is_caseless)
            return _Part(lambda then: self._add(_Read(atom, then)), False, atom)
        if not self._take(")"):
            raise self._refuse()
        return part

    def _atom(self, is_caseless: bool) -> str:
        found = _ATOM.match(self._rest)
        if not found or (is_caseless and not re.fullmatch(r"['’a-zA-Z]|\[[a-zA-Z]+\]", found[0])):
            raise self._refuse()
        atom = self._take(found[0])
        return self._name(f"(?i:{atom})" if is_caseless and atom not in "'’" else atom)

    def _name(self, atom: str) -> str:
        if atom in self._named:
            self.sets[atom] = self._named[atom]
        elif len(atom) == 1 and atom != ".":
            self.sets[atom] = set_of([ord(atom)])
        else:
            self.sets[atom] = matching(atom, _KELVIN + 1 if atom.startswith("(?i:") else CODES)
        return atom

    def _peek(self, atom: str, is_wanted: bool, passes_at_end: bool) -> _Part:
        return _Part(lambda then: self._add(_Peek(atom, is_wanted, passes_at_end, then)), True)

    def _repeated(self, part: _Part) -> _Part:
        if not (found := _REPEAT.match(self._rest)):
            return part
        sign, mood, least, comma, most = found.groups()
        if (part.may_be_empty and sign != "?") or (mood == "+" and not part.atom):
            raise self._refuse()
        self._take(found[0])
        low, high = _BOUNDS[sign] if sign else (int(least), int(most or least))
        high = None if comma and not most else high
        if high is not None and high < low:
            raise self._refuse()

        def choose(again: int, then: int) -> list[int]:
            if mood == "+" and part.atom:  # possessive: it leaves only where it cannot go on
                then = self._add(_Peek(part.atom, False, True, then))
            return [then, again] if mood == "?" else [again, then]

        def lead_to(then: int) -> int:
            if high is None:
                entry = self._add([])
                self._nodes[entry] = choose(part.lead_to(entry), then)
                return entry
            entry = then
            for _ in range(high - low):
                entry = self._add(choose(part.lead_to(entry), then))
            return entry

        return _chain([*repeat(part, low), _Part(lead_to, True)])


def _chain(parts: list[_Part]) -> _Part:
    return _Part(
        lambda then: reduce(lambda node, part: part.lead_to(node), reversed(parts), then),
        all(part.may_be_empty for part in parts),
    )
