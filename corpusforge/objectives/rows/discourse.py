"""ERNIE 2.0's discourse task: which connective joined two sentences?

A connective is a few words between the start of a sentence and a comma, as in "For example,".
That holds for many languages, so the classes are counted from the text and not listed here.
"""

import re
from collections import Counter
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Ids, Int32s, Int64s, Lists
from corpusforge.kernels.bits import places_with
from corpusforge.kernels.randomness import Rng
from corpusforge.marks import SENTENCE
from corpusforge.objectives.builder import CorpusView, Fit, RowBuilder
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.rows.detokenizing import as_bytes, decode_ranges
from corpusforge.objectives.rows.dialogues import fit_pair
from corpusforge.objectives.specs import SIDES, Classes, RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Count
from corpusforge.text.keys import number_distinct
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.unicode import known

_COMMA, _ARABIC_COMMA, _WIDE_COMMA = (int.from_bytes(comma.encode()) for comma in ",،，")
_MOST_BYTES = 32
_MOST_WORDS = 4
_SPACE_AFTER_HAN = re.compile("(?<=[\u3040-\u9fff]) ")


class Discourse(RowBuilder):
    """Pairs a sentence with the next, less its connective and comma.

    The connective is the label.
    """

    connectives: Annotated[int, Field(ge=2, le=1000)] = 16
    min_count: Count = 3

    def spec(self, max_length: int) -> RowSpec:
        return RowSpec(
            classes=Classes(),
            segment_names=SIDES,
            leaves_out="connectives, and sentences that none joins",
            needs='sentences that open with a connective and a comma, such as "However,"',
        )

    def fit(self, corpus: CorpusView) -> Fit:
        token_bytes = read_token_bytes(corpus.tokenizer)
        count = partial(_count_connectives, token_bytes=token_bytes)
        found = sum(corpus.count("connectives", count, sample=True), Counter[str]())
        commonest = found.most_common(self.connectives)
        classes = tuple(text for text, uses in commonest if uses >= self.min_count)
        return Fit((token_bytes, classes), classes)

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        token_bytes, connectives = context.state
        classes = {text: label for label, text in enumerate(connectives)}
        bounds, texts, numbers = _openings(window, token_bytes)
        labels = np.array([classes.get(text, -1) for text in texts], np.int64)[numbers]
        before, start, rest, stop = bounds[labels >= 0].T
        a, b = fit_pair(start - before, stop - rest, context.room_in(2))
        return Draft.of_pairs(
            window, context, [start - a, start, rest, rest + b], labels[labels >= 0]
        )


def _count_connectives(window: Window, token_bytes: Lists) -> Counter[str]:
    _, texts, numbers = _openings(window, token_bytes)
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(numbers).tolist(), strict=True):
        if text.replace(" ", "").isalpha() and len(text.split()) <= _MOST_WORDS:
            counts[text] += count
    return counts


def _openings(window: Window, token_bytes: Lists) -> tuple[Int64s, list[str], Int32s]:
    """Find the sentences that have an early comma, and the words before it.

    Return the rows of `_find_early_commas`, the distinct openings, and each sentence's opening.
    """
    sentences = np.append(places_with(window.marks, SENTENCE), len(window.marks))
    bounds = _find_early_commas(window.ids, sentences, token_bytes)
    bounds = bounds[window.passages_at(bounds[:, 0]) == window.passages_at(bounds[:, 3] - 1)]
    starts, stops = bounds[:, 1].copy(), bounds[:, 2].copy()
    keys, numbers = number_distinct(
        decode_ranges(window.ids, starts, stops, token_bytes, _MOST_BYTES, True)
    )
    openings = (known(text.decode(errors="replace")) for text in as_bytes(keys.since(0)))
    texts = [text[:-1].lower().strip() for text in openings]
    texts = [text if text.isascii() else _SPACE_AFTER_HAN.sub("", text) for text in texts]
    return bounds, texts, numbers


@kernel
def _find_early_commas(ids: Ids, sentences: Int64s, token_bytes: Lists) -> Int64s:
    """Return four positions for each sentence but the first that has a comma in its first bytes.

    They are the start of the sentence before, its own start, the token after the comma, and its
    stop. The six tokens of "Go. So, we went" give [0 2 4 6].
    """
    bounds = np.empty((len(sentences), 4), np.int64)
    sizes, count = np.diff(token_bytes.offsets), 0
    tails = np.zeros(len(sizes), np.int32)
    for token in range(len(sizes)):
        for index in range(token_bytes.offsets[token], token_bytes.offsets[token + 1]):
            tails[token] = (tails[token] << 8 | token_bytes.values[index]) & 0xFFFFFF
    for sentence in range(1, len(sentences) - 1):
        start, stop = sentences[sentence], sentences[sentence + 1]
        tail = size = 0  # the last three bytes: a byte-level tokenizer may split a comma
        for position in range(start, stop - 1):
            token = ids[position]
            tail = (tail << 8 * min(sizes[token], 3) | tails[token]) & 0xFFFFFF
            size += sizes[token]
            if size > _MOST_BYTES:
                break
            if tail & 0xFF == _COMMA or tail & 0xFFFF == _ARABIC_COMMA or tail == _WIDE_COMMA:
                bounds[count, 0], bounds[count, 1] = sentences[sentence - 1], start
                bounds[count, 2], bounds[count, 3] = position + 1, stop
                count += 1
                break
    return bounds[:count]
