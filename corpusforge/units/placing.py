"""Turn spans of bytes into marks on tokens, whatever found the spans."""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes
from corpusforge.marks import CAPITALISED, PARAGRAPH, SENTENCE, WORD
from corpusforge.text.buffers import Tokens
from corpusforge.text.characters import ATTACHED, SPACE, UPPER, Kinds, before, kind_at, skip
from corpusforge.text.records import Spans


@kernel
def join_words(tokens: Tokens, joined: Bools, marks: Bytes) -> None:
    """Clear WORD on each token that is parted from those before by `joined` bytes alone."""
    covered = 0
    for token in range(len(marks)):
        start = tokens.starts[token]
        while covered <= start and joined[covered]:
            covered += 1
        if covered > start and not marks[token] & SENTENCE:
            marks[token] = marks[token - 1] & CAPITALISED
        covered = max(covered, tokens.stops[token])


@kernel
def leftmost_longest(data: Bytes, spans: Spans, kinds: Kinds) -> Spans:
    """Return the spans in order, trimmed of white space, without those that lose an overlap.

    The earlier span wins, and then the longer. In "new york city", the spans 4:13, 0:3 and 0:9
    leave only 0:8.
    """
    starts, stops = spans.starts.copy(), spans.stops.copy()
    for span in range(len(starts)):
        starts[span] = skip(data, starts[span], stops[span], SPACE, kinds)
        while stops[span] > starts[span]:
            last = before(data, stops[span])
            if not kind_at(data, last, kinds) & SPACE:
                break
            stops[span] = last
    order = np.argsort((starts << 32) - stops, kind="mergesort")
    count = covered = 0
    for span in order:
        if covered <= starts[span] < stops[span]:
            order[count], covered = span, stops[span]
            count += 1
    return Spans(starts[order[:count]], stops[order[:count]])


@kernel
def split_words(data: Bytes, tokens: Tokens, spans: Spans, kinds: Kinds, marks: Bytes) -> None:
    """Start a word at the first token of each of the ordered `spans`, and after its last."""
    token = 0
    for span in range(len(spans.starts)):
        while token < len(marks) and tokens.stops[token] <= spans.starts[span]:
            token += 1
        _start_word(data, tokens, token, kinds, marks)
        while token < len(marks) and tokens.starts[token] < spans.stops[span]:
            token += 1
        _start_word(data, tokens, token, kinds, marks)


@inline
def _start_word(data: Bytes, tokens: Tokens, token: int, kinds: Kinds, marks: Bytes) -> None:
    """Start a word at this token, unless that parts a character, or a word from its space."""
    if token == len(marks) or marks[token] & WORD:
        return
    start, covered = tokens.starts[token], tokens.stops[token - 1]
    kind = kind_at(data, start, kinds)
    after_space = skip(data, tokens.starts[token - 1], covered, SPACE, kinds) >= covered
    if start < covered or kind & ATTACHED or after_space:
        return
    capital = CAPITALISED if kind & UPPER else 0
    marks[token] = WORD | capital
    token += 1
    while token < len(marks) and not marks[token] & WORD:
        marks[token] = capital
        token += 1


@kernel
def mark_units(tokens: Tokens, spans: Spans, begins: int, continues: int, marks: Bytes) -> None:
    """Mark the words that each span touches as one unit. The spans are in order and disjoint.

    Two spans that touch the same word become one unit, and a paragraph start begins a new one.

    Over the tokens New, Yo, ##rk and is, the span "New Yo" gives New the mark `begins`, and gives
    Yo and ##rk the mark `continues`.
    """
    first = marked = np.uint64(0)  # unsigned, to spare numba's check for negative indices
    one, total = np.uint64(1), np.uint64(len(marks))
    for span in range(len(spans.starts)):
        start, stop = spans.starts[span], spans.stops[span]
        while first < total and tokens.stops[first] <= start:
            first += one
        if first == total or tokens.starts[first] >= stop:
            continue  # the tokenizer dropped these characters
        token = marked
        if first >= marked:
            token = first
            while not marks[token] & WORD:
                token -= one
            marks[token] |= begins
            token += one
        while token < total and (tokens.starts[token] < stop) | (marks[token] & WORD == 0):
            if marks[token] & PARAGRAPH:
                marks[token] |= begins
            else:
                marks[token] = marks[token] & ~SENTENCE | continues
            token += one
        marked = token
