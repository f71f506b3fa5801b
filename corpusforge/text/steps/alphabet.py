"""Sets of characters, asked of the library, so that its version of Unicode is the one used."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import tokenizers
from tokenizers import Regex, pre_tokenizers

from corpusforge.kernels.arrays import Array, Bools, Int32s, Int64s
from corpusforge.storage.tables import Tables, cached_tables
from corpusforge.text.steps.word_buffer import CODES, Unsupported

_SURROGATES = slice(0xD800, 0xE000)


def codes_of(string: str) -> Int32s:
    return np.frombuffer(string.encode("utf-32-le"), np.int32)


def string_of(codes: Array) -> str:
    return codes.astype(np.int32).tobytes().decode("utf-32-le")


def every_code() -> Int32s:
    """Return all code points below CODES, with a letter in place of each surrogate."""
    codes = np.arange(CODES, dtype=np.int32)
    codes[_SURROGATES] = ord("a")
    return codes


def set_of(codes: Array | list[int]) -> Bools:
    members = np.zeros(CODES + 1, np.bool_)
    members[np.minimum(np.asarray(codes, np.int64), CODES)] = True
    return members[:CODES]


@cache
def matching(pattern: str, below: int = CODES) -> Bools:
    """Return which code points this regex of one character matches. None does from `below` on."""
    try:
        runs = Regex(f"(?:{pattern})+")
    except Exception:  # the library raises nothing narrower
        raise Unsupported(f"a regex with {pattern!r}") from None
    return ~_covered([*_runs(pre_tokenizers.Split(runs, "removed"), below), (below, CODES)])


@cache
def white_space() -> Bools:
    return ~_covered(_runs(pre_tokenizers.WhitespaceSplit()))


@cache
def punctuation() -> Bools:
    return ~_covered(_runs(pre_tokenizers.Punctuation("removed")))


@cache
def digits() -> Bools:
    return _covered(_runs(pre_tokenizers.Digits(individual_digits=False))[1::2])


@cache
def word_characters() -> Bools:
    """Return which code points the pre-tokenizer `Whitespace` keeps in one word with a letter."""
    splitter = pre_tokenizers.Whitespace()
    firsts = string_of(every_code())
    return _covered(
        run for run in _runs(splitter) if len(splitter.pre_tokenize_str("a" + firsts[run[0]])) == 1
    )


def _runs(splitter: pre_tokenizers.PreTokenizer, below: int = CODES) -> list[tuple[int, int]]:
    """Return the spans of the words that this splitter finds among all code points in a row."""

    def ask() -> Tables:
        words = splitter.pre_tokenize_str(string_of(every_code()[:below]))
        return {"runs": np.array([span for _, span in words])}

    key = tokenizers.__version__, splitter.__getstate__(), below
    return list(cached_tables(ask, *key)["runs"].tolist())


def _covered(runs: Iterable[tuple[int, int]]) -> Bools:
    members = np.zeros(CODES, np.bool_)
    for start, stop in runs:
        members[start:stop] = True
    return members


def classify(features: Iterable[Array]) -> tuple[Int64s, Int64s]:
    """Group code points that agree in every feature. Return their classes, and one of each class.

    A feature has a small natural number for each code point.
    """
    table = np.stack(list(features), dtype=np.int32)
    starts = np.flatnonzero(np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0)))
    numbers: dict[bytes, int] = {}  # by runs of equal neighbours, which are far fewer
    by_run = [numbers.setdefault(run.tobytes(), len(numbers)) for run in table[:, starts].T]
    examples = starts[np.unique(by_run, return_index=True)[1]]
    return np.repeat(by_run, np.diff(starts, append=CODES)), examples
