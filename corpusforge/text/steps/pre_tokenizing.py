"""Pre-tokenizers, each as a few steps: split the words, put a prefix, or turn to bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Int32s
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import utf8_byte, utf8_width
from corpusforge.text.steps import alphabet
from corpusforge.text.steps.patterns import (
    Automaton,
    build_automaton,
    compile_pattern,
    next_match,
    regex_of,
)
from corpusforge.text.steps.word_buffer import (
    CODES,
    DECLINED,
    MISSING,
    START,
    STOP,
    TOKEN,
    Unsupported,
    WordBuffer,
    put_character,
    put_word,
    word_at,
)
from corpusforge.text.token_bytes import BYTE_ALPHABET

Component = dict[str, Any]

SPACE = 0x20
_PASSES = 8  # over a long word, before its regex is taken to need quadratic time
BYTE_CODES = alphabet.codes_of("".join(BYTE_ALPHABET))
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Split(NamedTuple):
    """The step that splits words at the matches of a regex."""

    automaton: Automaton
    cuts_before: bool = True  # each match
    cuts_after: bool = True
    keeps_matches: bool = True
    keeps_the_rest: bool = True

    def __call__(self, words: WordBuffer, texts: Texts) -> WordBuffer:
        return words._replace(spans=_split(self, words))


@dataclass(frozen=True)
class Prefix:
    """Write `space` for each space, and put the character `code` before some words."""

    code: int
    # As Metaspace has it, a word that starts with `code` gets no other, unless "everywhere".
    where: Literal["everywhere", "always", "first", "never"]
    space: int = SPACE

    def __call__(self, words: WordBuffer, texts: Texts) -> WordBuffer:
        codes, places, spans = words
        if self.space != SPACE:
            codes[np.flatnonzero(codes == SPACE)] = self.space
        if self.where == "never":
            return words
        firsts, wanted = spans[:, START], spans[:, TOKEN] == MISSING
        if self.where != "everywhere":
            wanted &= codes[firsts] != self.code
        if self.where == "first":
            wanted &= np.isin(places[firsts, START], texts.offsets, kind="table")
        return _add_prefix(words, self.code, wanted)


class ToBytes:
    """The step that replaces each character by the bytes of its UTF-8."""

    def __call__(self, words: WordBuffer, texts: Texts) -> WordBuffer:
        return _to_bytes(words)


Step = Split | Prefix | ToBytes


def read_pre_tokenizers(components: list[Component]) -> Iterator[Step]:
    """Yield these pre-tokenizers' steps, and raise `Unsupported` at one that has no kernel."""
    has_bytes = False
    for component in components:
        for step in _steps_of(component):
            if has_bytes and not isinstance(step, Split):
                raise Unsupported(f"{component['type']} after ByteLevel")
            if has_bytes and isinstance(step, Split):
                classes, moves = step.automaton
                step = step._replace(automaton=Automaton(classes[BYTE_CODES], moves))
            has_bytes |= isinstance(step, ToBytes)
            yield step


def code_of(character: str) -> int:
    if len(character) != 1 or ord(character) >= CODES:
        raise Unsupported(f"the prefix {character!r}")
    return ord(character)


def _steps_of(component: Component) -> Iterator[Step]:
    match component:
        case {"type": "ByteLevel"}:
            if component["add_prefix_space"]:
                yield Prefix(SPACE, "always")
            if component["use_regex"]:
                yield Split(compile_pattern(_GPT2))
            yield ToBytes()
        case {"type": "Metaspace"}:
            code = code_of(component["replacement"])
            yield Prefix(code, component["prepend_scheme"], space=code)
            if component["split"]:
                yield _split_at(alphabet.set_of([code]), "MergedWithNext")
        case {"type": "BertPreTokenizer"}:
            yield _split_at(alphabet.white_space(), "Removed")
            yield _split_at(alphabet.punctuation(), "Isolated")
        case {"type": "WhitespaceSplit"}:
            yield _split_at(alphabet.white_space(), "Removed")
        case {"type": "Whitespace"}:
            words = alphabet.word_characters()
            named = {"w": words, "o": ~words & ~alphabet.white_space()}
            yield Split(build_automaton("w+|o+", named), keeps_the_rest=False)
        case {"type": "Punctuation", "behavior": behavior}:
            yield _split_at(alphabet.punctuation(), behavior)
        case {"type": "Digits", "individual_digits": is_each}:
            yield _split_at(alphabet.digits(), "Isolated" if is_each else "Contiguous")
        case {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": is_inverted}:
            automaton = compile_pattern(regex_of(pattern))
            if is_inverted and behavior == "Removed":
                yield Split(automaton, keeps_the_rest=False)
            elif behavior == "Contiguous" or (is_inverted and behavior != "Isolated"):
                raise Unsupported(f"the behaviour {behavior} of Split")
            else:
                yield _behaving(automaton, behavior)
        case _:
            raise Unsupported(f"the pre-tokenizer {component['type']}")


def _split_at(characters: Bools, behavior: str) -> Split:
    pattern = "c+" if behavior == "Contiguous" else "c"
    return _behaving(build_automaton(pattern, {"c": characters}), behavior)


def _behaving(automaton: Automaton, behavior: str) -> Split:
    cuts = behavior != "MergedWithPrevious", behavior != "MergedWithNext"
    return Split(automaton, *cuts, keeps_matches=behavior != "Removed")


@kernel
def _split(split: Split, words: WordBuffer) -> Int32s:
    parts = np.empty((len(words.codes) + 1, 3), np.int32)
    return parts[: _split_into(split, words.codes, words.spans, parts)]


@inline
def _split_into(split: Split, codes: Int32s, spans: Int32s, parts: Int32s) -> int:
    """Split each word at the regex's matches. Write the new words into `parts`, and count them.

    At a hyphen, "a-b" becomes a, - and b. Without `cuts_after` it becomes a and -b, and without
    `keeps_matches` a and b. A word on which the regex takes too long is declined.
    """
    count = 0
    for word in range(len(spans)):
        start, stop, token = word_at(spans, word)
        end = start if token == MISSING else stop
        first, earlier, patience = start, count, _PASSES * (stop - start)
        while end < stop:
            found, end, patience = next_match(split.automaton, codes, end, stop, patience)
            if split.cuts_before:
                if split.keeps_the_rest:
                    count = put_word(parts, count, start, found, token)
                start = found
            if split.cuts_after:
                if split.keeps_matches:
                    count = put_word(parts, count, start, end, token)
                start = end
        if patience <= 0:
            count, start, token = earlier, first, DECLINED
        count = put_word(parts, count, start, stop, token)
    return count


@kernel
def _add_prefix(words: WordBuffer, prefix: int, wanted: Bools) -> WordBuffer:
    """Put the character `prefix` before each wanted word.

    It stands for the same bytes as the word's first character: "hi" becomes "▁hi" with the places
    0:1, 0:1 and 1:2.
    """
    old_codes, old_places, spans = words
    size, count = len(old_codes) + len(spans), 0
    codes, places = np.empty(size, np.int32), np.empty((size, 2), np.int32)
    for word in range(len(spans)):
        start, stop, first = np.uint64(spans[word, START]), np.uint64(spans[word, STOP]), count
        low, high = old_places[start, START], old_places[start, STOP]
        put_character(codes, places, count, prefix, low, high)
        count += wanted[word]
        for old in range(start, stop):
            low, high = old_places[old, START], old_places[old, STOP]
            count = put_character(codes, places, count, old_codes[old], low, high)
        spans[word, START], spans[word, STOP] = first, count
    return WordBuffer(codes[:count], places[:count], spans)


@kernel
def _to_bytes(words: WordBuffer) -> WordBuffer:
    """Replace each character by its bytes of UTF-8, each of which keeps the character's place.

    "é!" becomes [0xC3 0xA9 0x21], with the places 0:2, 0:2 and 2:3.
    """
    old_codes, old_places, spans = words
    size = 0
    for code in old_codes:
        size += utf8_width(code)
    if size == len(old_codes):
        return words
    codes, places, count = np.empty(size, np.int32), np.empty((size, 2), np.int32), 0
    moved = np.empty(len(old_codes) + 1, np.int32)
    for old in range(len(old_codes)):
        code, low, high = old_codes[old], old_places[old, START], old_places[old, STOP]
        moved[old] = count
        for index in range(utf8_width(code)):
            count = put_character(codes, places, count, utf8_byte(code, index), low, high)
    moved[len(old_codes)] = count
    for word in range(len(spans)):
        spans[word, START], spans[word, STOP] = moved[spans[word, START]], moved[spans[word, STOP]]
    return WordBuffer(codes, places, spans)
