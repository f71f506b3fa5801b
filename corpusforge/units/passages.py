"""Cut texts into passages short enough for an analyser, and carry its findings back to bytes."""

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bytes, Int64s
from corpusforge.marks import PARAGRAPH, SENTENCE
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import SPACE, Kinds, before, character_kinds, kind_at
from corpusforge.text.sentences import find_sentences

LONGEST_PASSAGE = 4000  # bytes


def cut_at(texts: Texts, positions: Array) -> Texts:
    """Return the same bytes as non-empty texts, which are also cut at `positions`."""
    offsets = np.sort(np.concatenate([texts.offsets, positions]), kind="stable")
    return Texts(texts.data, offsets[np.diff(offsets, prepend=-1) > 0])


def cut_passages(texts: Texts, by_line: bool = False) -> Texts:
    """Return the paragraphs (or lines), long ones in parts. Each text is cut on its own."""
    kinds = character_kinds()
    starts = find_sentences(texts, kinds, by_line)
    wanted = SENTENCE if by_line else PARAGRAPH
    paragraphs = cut_at(texts, starts.positions[starts.marks & wanted != 0])
    return cut_at(paragraphs, _cut_long(paragraphs, starts.positions.astype(np.int64), kinds))


@kernel
def _cut_long(texts: Texts, sentences: Int64s, kinds: Kinds) -> Int64s:
    """Cut as late as possible: at a sentence start, else after a space, else at any character."""
    data, offsets = texts
    cuts = []
    for text in range(len(offsets) - 1):
        start = offsets[text]
        while offsets[text + 1] - start > LONGEST_PASSAGE:
            limit = before(data, start + LONGEST_PASSAGE + 1)
            sentence = np.searchsorted(sentences, limit, side="right") - 1
            if sentence >= 0 and sentences[sentence] > start:
                start = sentences[sentence]
            else:
                start = _last_word_start(data, start, limit, kinds)
            cuts.append(start)
    return np.array(cuts, np.int64)


@inline
def _last_word_start(data: Bytes, start: int, limit: int, kinds: Kinds) -> int:
    position = limit
    while position > start and not kind_at(data, before(data, position), kinds) & SPACE:
        position = before(data, position)
    return position if position > start else limit


def character_starts(texts: Texts) -> Int64s:
    """Return the byte at which each character starts, and then the end of the last."""
    return np.flatnonzero(texts.data[: texts.offsets[-1] + 1] & 0xC0 != 0x80)
