"""A regex compiled here finds the library's matches, and the cuts proved from it change none."""

import random
from itertools import product

import pytest
from tokenizers import Regex, pre_tokenizers

from corpusforge.text.buffers import Texts
from corpusforge.text.steps.patterns import compile_pattern
from corpusforge.text.steps.pre_tokenizing import Split
from corpusforge.text.steps.word_buffer import Unsupported, decode

LETTERS = "ab1 \n"
STRINGS = ["".join(letters) for letters in product(LETTERS, repeat=4)]
ATOMS = ["a", "b", " ", r"\s", r"\S", "[ab]", r"\p{N}", "."]
REPEATS = ["", "", "", "?", "*", "+", "{2}", "{1,3}", "{2,}", "+?", "*?", "??"]


def made_up_pattern(rng, depth=0):
    def part():
        match rng.randrange(8):
            case 0 if depth < 2:
                return f"(?:{made_up_pattern(rng, depth + 1)}){rng.choice(REPEATS)}"
            case 1:
                return rng.choice(["(?={})", "(?!{})", "$", "{}++", "{}?+"]).format(atom())
        return atom() + rng.choice(REPEATS)

    def atom():
        return rng.choice(ATOMS)

    options = range(rng.randint(1, 3))
    return "|".join("".join(part() for _ in range(rng.randint(1, 3))) for _ in options)


def words_of(pattern, strings):
    split = pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str
    return [word for string in strings for word, _ in split(string)]


def test_made_up_patterns(count=100):
    rng, texts, compiled, cuts = random.Random(0), Texts.from_strings(STRINGS), 0, 0
    whole = "".join(STRINGS)
    for pattern in [made_up_pattern(rng) for _ in range(count)]:
        try:
            automaton = compile_pattern(pattern)
        except Unsupported:
            continue
        spans = Split(automaton)(decode(texts), texts).spans
        expected = words_of(pattern, STRINGS)
        assert [whole[start:stop] for start, stop, _ in spans] == expected, pattern

        stops, matches = automaton.stops_between(), automaton.always_matches()
        own = {letter: automaton.classes[ord(letter)] for letter in LETTERS}
        safe = {x + y for x, y in product(own, own) if stops[own[x], own[y]] and matches[own[y]]}
        halves = [[s[:2], s[2:]] if s[1:3] in safe else [s] for s in STRINGS]
        assert words_of(pattern, [half for pair in halves for half in pair]) == expected, pattern
        compiled, cuts = compiled + 1, cuts + len(safe)
    assert compiled > 0.4 * count
    assert cuts > count


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"(?<=a)b", r"\ba", "^a", r"(a)\1", "a(?=bc)", "a*", "(?i)a", "a{1,3}+", "a{2}?"),
        *("(?i:ss)", "(?i:s(?:s))", "(?i:(?:as)(?:t))", "(?i:f{1}i)"),  # as ẞ, ﬆ or ﬁ
    ],
)
def test_what_is_not_understood_is_refused(pattern):
    with pytest.raises(Unsupported):
        compile_pattern(pattern)
