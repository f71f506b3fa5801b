"""Chinese words from a segmenter, and names and idioms from jieba's part-of-speech tags."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s, offsets_of
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import UNSPACED, Kinds, after, character_kinds, kind_at
from corpusforge.text.records import Spans
from corpusforge.units.matching import TermList
from corpusforge.units.passages import character_starts
from corpusforge.units.resources import once
from corpusforge.units.segmenting import ENOUGH, flag_words, load_model

_GROUP_BYTES = 1 << 20  # of passages that are searched together, which bounds the memory
_TAGS = {
    "entities": ("nr", "nrfg", "nrt", "ns", "nt", "nz"),  # people, places, bodies, other names
    "phrases": ("i", "l"),  # idioms and set phrases
}
# Straight after a Latin letter only one of jieba's own is a tag, so "machine learning" is a word.
_TAG = r"(?:(?<![A-Za-z\s])|(?=\s+(?:[a-z]{1,2}|eng|nrfg|nrt)$))\s+([a-z]+)"
_ENTRY = re.compile(rf"(.+?)(?:\s+([0-9]+))?(?:{_TAG})?")
_SEGMENTABLE = re.compile(r"[\u4e00-\u9fd5a-zA-Z0-9]+")  # at anything else, jieba may cut first
_SURE_LENGTH = 3  # characters; two side by side are often there by chance
_MAX_FREQUENCY = 1 << 40  # rjieba adds them up in 64 bits


class _Entry(NamedTuple):
    """One line of a user's dictionary."""

    word: str
    frequency: int | None  # None: just enough to stay whole. 0: never a word.
    tag: str | None


def _parse(dictionary: str) -> list[_Entry]:
    lines = (_ENTRY.fullmatch(line.strip()) for line in dictionary.splitlines())
    return [
        _Entry(line[1], min(int(line[2]), _MAX_FREQUENCY) if line[2] else None, line[3])
        for line in lines
        if line
    ]


class Segmenter(ABC):
    """Finds the words of text that has no spaces, as ranges of its bytes."""

    _unseen: TermList | None = None

    @abstractmethod
    def _flag(self, passages: Texts, guesses: bool) -> Bools:
        """Flag bytes as `joined` does. Without `guesses`, only words that it knows count."""

    def joined(self, passages: Texts) -> Bools:
        """Return, for each byte, whether it lies in a Chinese word and is not that word's first."""
        joined = self._flag(passages, guesses=True)
        if self._unseen:
            for first, last in passages.groups(_GROUP_BYTES):
                spans, _ = self._unseen.find(passages.between(first, last))
                _join(spans, joined[passages.offsets[first] :])
        return joined

    def overruled_by(self, terms: Texts) -> Bools:
        """Return which terms to believe over its cuts: those that it does not know as words."""
        overrules = _are_chinese(
            terms.data, Spans(terms.offsets[:-1], terms.offsets[1:]), character_kinds()
        )
        chinese = terms.take(np.flatnonzero(overrules))
        characters, words = (
            np.diff(np.searchsorted(starts, chinese.offsets))
            for starts in (character_starts(chinese), np.flatnonzero(~self._flag(chinese, False)))
        )
        overrules[overrules] = (characters >= _SURE_LENGTH) & (words > 1)
        return overrules


class Jieba(Segmenter):
    """Segments as jieba or rjieba does, with one user dictionary, given as the text of its file."""

    def __init__(self, library: str, dictionary: str) -> None:
        entries = _parse(dictionary)
        frequencies = [ENOUGH if e.frequency is None else e.frequency for e in entries]
        self._model = load_model(library == "rjieba", [e.word for e in entries], frequencies)
        self._unseen = _unseen_words(entry for entry in entries if entry.frequency != 0)

    def _flag(self, passages: Texts, guesses: bool) -> Bools:
        return flag_words(self._model, passages, guesses)


class Tagger:
    """Finds names and idioms by jieba's part-of-speech tags, with one user dictionary.

    rjieba computes them: jieba's own tagger reads a kilobyte a second of Traditional Chinese.
    """

    def __init__(self, dictionary: str) -> None:
        import rjieba

        entries, self._library = _parse(dictionary), rjieba.Jieba()
        for entry in entries:
            self._library.add_word(*entry)
        # rjieba would keep the old tag of a word that it already knows.
        self._own_tags = {entry.word: entry.tag for entry in entries if entry.tag}
        self._unseen = {
            kind: _unseen_words(e for e in entries if e.tag in tags and e.frequency != 0)
            for kind, tags in _TAGS.items()
        }

    def find(self, passages: Texts) -> dict[str, Spans]:
        """Return the spans of the entities and of the phrases. They may overlap."""
        tagged = chain.from_iterable(
            self._library.tag(passage) if is_chinese else [(passage, "")]
            for passage, is_chinese in _flag_chinese(passages)
        )
        words = np.fromiter(
            ((len(word), self._own_tags.get(word, tag)) for word, tag in tagged),
            [("length", np.int64), ("tag", "S5")],
        )
        starts, stops = _word_spans(passages, words["length"])
        found = {}
        for kind, tags in _TAGS.items():
            # Single characters are left out, as jieba takes such common ones as 於 for surnames.
            wanted = np.isin(words["tag"], np.array(tags, "S")) & (words["length"] > 1)
            parts = [Spans(starts[wanted], stops[wanted])]
            if unseen := self._unseen[kind]:
                parts.append(unseen.find(passages)[0])
            found[kind] = Spans(*np.hstack(parts))
        return found


load_segmenter = once(Jieba)
load_tagger = once(Tagger)


def flag_by(cut: Callable[[str], Iterable[str]], passages: Texts) -> Bools:
    """Flag bytes as `Segmenter.joined` does, by a function whose words spell out a passage."""
    words = chain.from_iterable(
        cut(passage) if is_chinese else [passage] for passage, is_chinese in _flag_chinese(passages)
    )
    lengths = np.fromiter(map(len, words), np.int32)
    joined = np.zeros(len(passages.data), np.bool_)
    _join_chinese(passages.data, lengths, character_kinds(), joined)
    return joined


def _unseen_words(entries: Iterable[_Entry]) -> TermList | None:
    """List the words that the libraries may never look up, such as 卡尔·马克思 and covid-19."""
    words = [entry.word for entry in entries if not _SEGMENTABLE.fullmatch(entry.word)]
    return TermList.of(words) if words else None


def _flag_chinese(texts: Texts) -> Iterable[tuple[str, bool]]:
    spans = Spans(texts.offsets[:-1], texts.offsets[1:])
    return zip(texts.strings(), _are_chinese(texts.data, spans, character_kinds()), strict=True)


def _word_spans(passages: Texts, lengths: Int64s) -> Spans:
    """Return the spans of words that spell out the passages, from their lengths in characters."""
    edges = character_starts(passages)[offsets_of(lengths)]
    return Spans(edges[:-1], edges[1:])


@kernel
def _are_chinese(data: Bytes, spans: Spans, kinds: Kinds) -> Bools:
    """Return whether each span has a character of an unspaced script."""
    found = np.empty(len(spans.starts), np.bool_)
    for span in range(len(found)):
        position, stop = spans.starts[span], spans.stops[span]
        while position < stop and not kind_at(data, position, kinds) & UNSPACED:
            position = after(data, position)
        found[span] = position < stop
    return found


@kernel
def _join_chinese(data: Bytes, lengths: Int32s, kinds: Kinds, joined: Bools) -> None:
    """Flag each Chinese word's bytes but its first. `lengths` has all words', in characters."""
    stop = 0
    for length in lengths:
        start, kind = stop, 0
        for _ in range(length):
            kind, stop = kind | kind_at(data, stop, kinds), after(data, stop)
        while kind & UNSPACED and (start := start + 1) < stop:
            joined[start] = True


@kernel
def _join(words: Spans, joined: Bools) -> None:
    for word in range(len(words.starts)):
        start, stop = words.starts[word], words.stops[word]
        for position in range(start + 1, stop):
            joined[position] = True
        joined[start] = joined[stop] = False
