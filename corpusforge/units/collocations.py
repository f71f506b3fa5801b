"""Likely phrases and names in a sample, from counts of word n-grams and from capital letters."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int32s, Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import (
    DIGIT,
    LETTER,
    SPACE,
    Kinds,
    after,
    before,
    character_kinds,
    kind_at,
    skip,
)
from corpusforge.text.keys import number_distinct
from corpusforge.text.records import Spans
from corpusforge.text.sentences import find_sentences
from corpusforge.text.unicode import known
from corpusforge.units.word_spans import cut_words

_MAX_WORDS = 5
_MIN_PHRASE_NPMI = 0.3
_MIN_NAME_NPMI = 0.6
# Function words are frequent and short, while a field's key words are frequent and long. So the
# rate that makes a function word is this times the square of its bytes.
_FUNCTION_WORD_RATE = 0.00005
_FUNCTION_WORD_SHARE = 0.25  # one may end an n-gram that accounts for this share of its uses
_CONNECTORS = tuple(b"-.&")
# A letter alone, or the pronoun I with anything joined to it but a name: I'll, I'M and I-I.
_NO_NAME = re.compile(r".$|I['’ʼ´](?![A-Z][a-z])|I(-I)+\b")


class SampleWords(NamedTuple):
    """The words and punctuation of a sample, in order."""

    vocabulary: list[str]
    ids: Int32s
    starts: Int64s
    stops: Int64s
    continues: Bools  # it is a word, as is the one before, and they share a sentence

    def spans(self, firsts: Array, lasts: Array) -> Spans:
        return Spans(self.starts[firsts], self.stops[lasts])


def read_words(sample: Texts, joined: Bools) -> SampleWords:
    """Cut a sample into words and punctuation. `well-known`, `U.S.` and `1,000` are words.

    `joined` flags the bytes inside Chinese words.
    """
    kinds = character_kinds()
    opens = np.zeros(len(sample.data), np.bool_)
    opens[sample.offsets] = opens[find_sentences(sample, kinds, False).positions] = True
    cuts = cut_words(sample, kinds)
    cuts = cuts[opens[cuts] | ~(joined | _inside_compounds(sample, opens, kinds))[cuts]]
    keys, ids = number_distinct(Texts(sample.data, cuts))
    vocabulary = keys.since(0).strings()

    visible = np.flatnonzero(np.array([not word.isspace() for word in vocabulary], np.bool_)[ids])
    ids, starts, stops = ids[visible], cuts[visible], cuts[visible + 1]
    is_word = np.array([known(word[0]).isalnum() for word in vocabulary], np.bool_)[ids]
    continues = is_word & np.roll(is_word, 1)
    firsts = np.searchsorted(starts, np.flatnonzero(opens))
    continues[firsts[firsts < len(ids)]] = False
    return SampleWords(vocabulary, ids, starts, stops, continues)


@kernel
def _inside_compounds(sample: Texts, opens: Bools, kinds: Kinds) -> Bools:
    """Flag the bytes where a word must not be cut, though punctuation starts or ends there.

    In "well-known" those are the hyphen and the k. In "Al's" it is only the s, which leaves 's a
    word of its own. `opens` flags the starts of sentences.
    """
    data, last = sample.data, sample.offsets[-1]
    inside = np.zeros(len(data), np.bool_)
    for position in range(1, last):
        is_apostrophe = _is_apostrophe(data, position)
        in_number = data[position] == ord(",") and kind_at(data, position + 1, kinds) & DIGIT != 0
        if not (is_apostrophe or in_number or data[position] in _CONNECTORS):
            continue
        if not kind_at(data, before(data, position), kinds) & LETTER:
            continue
        following = after(data, position)
        if kind_at(data, following, kinds) & LETTER:
            is_short = not kind_at(data, after(data, following), kinds) & LETTER
            possessive = is_apostrophe and data[following] == ord("s") and is_short
            inside[position], inside[following] = not possessive, True
        elif data[position] == ord(".") and data[following] == 0x20:  # as in an abbreviation
            inside[position] = not opens[skip(data, following, last, SPACE, kinds)]
    return inside


@inline
def _is_apostrophe(data: Bytes, position: int) -> bool:
    curly = data[position] == 0xE2 and data[position + 1] == 0x80 and data[position + 2] == 0x99
    return bool(curly or data[position] == 0x27)


def _collocations(
    words: SampleWords, min_count: int, min_npmi: float
) -> Iterator[tuple[Array, Array]]:
    """Yield, for each length, the first and last words of the n-grams that hold together.

    An n-gram is as strong as its weakest split in two, measured by normalised pointwise mutual
    information: log(P(whole) / P(left) P(right)) / -log P(whole), which is at most 1.
    """
    total = len(words.ids)
    # counts[n - 1][i] is the count of the n-gram that starts at word i.
    counts = [np.bincount(words.ids).astype(np.float32)[words.ids]]
    firsts, grams = np.arange(total), words.ids.astype(np.int64)
    is_function = counts[0] >= _FUNCTION_WORD_RATE * total * (words.stops - words.starts) ** 2
    can_add = np.append(words.continues & (counts[0] >= min_count), False)
    for length in range(2, _MAX_WORDS + 1):
        # Only a frequent n-gram can grow into a frequent one, so each round is smaller.
        grows = (counts[-1][firsts] >= min_count) & can_add[firsts + length - 1]
        firsts = firsts[grows]
        lasts = firsts + length - 1
        pairs = grams[grows] << 32 | words.ids[lasts]
        _, grams, gram_counts = np.unique(pairs, return_inverse=True, return_counts=True)
        count = gram_counts.astype(np.float32)[grams]
        by_chance = np.zeros(len(firsts), np.float32)
        for left in range(1, length):
            split = counts[left - 1][firsts] * counts[length - left - 1][firsts + left] / total
            np.maximum(by_chance, split, out=by_chance)
        holds = (count >= min_count) & (
            np.log(count / by_chance) >= min_npmi * np.log(total / count)
        )
        for edge in (firsts, lasts):
            holds &= ~is_function[edge] | (count >= _FUNCTION_WORD_SHARE * counts[0][edge])
        yield firsts[holds], lasts[holds]
        counts.append(np.zeros(total, np.float32))
        counts[-1][firsts] = count


def find_phrases(words: SampleWords, min_count: int) -> Spans:
    """Return the span of every occurrence of a collocation. They may overlap."""
    return words.spans(*np.hstack(list(_collocations(words, min_count, _MIN_PHRASE_NPMI))))


def find_names(words: SampleWords, min_count: int) -> Spans:
    """Return runs of capitalised words, and collocations that link two, like `Bank of England`."""
    is_name = _are_capitalised_by_choice(words)
    extends = is_name & np.roll(is_name, 1) & words.continues
    begins, ends = is_name & ~extends, is_name & ~np.roll(extends, -1)
    runs = np.stack([np.flatnonzero(begins), np.flatnonzero(ends)])
    run_of = np.cumsum(begins)
    firsts, lasts = np.hstack(list(_collocations(words, min_count, _MIN_NAME_NPMI)))
    links = begins[firsts] & ends[lasts] & (run_of[firsts] < run_of[lasts])
    return words.spans(*np.hstack([runs, [firsts[links], lasts[links]]]))


def _are_capitalised_by_choice(words: SampleWords) -> Bools:
    """Return which words have a capital that their place does not explain.

    After punctuation, a capital counts only if the word usually has one elsewhere too.
    """
    vocabulary, ids = list(map(known, words.vocabulary)), words.ids
    capitalised = np.array([w[0].isupper() and not _NO_NAME.match(w) for w in vocabulary], np.bool_)
    counts = np.bincount(ids[words.continues], minlength=len(vocabulary))
    count_of = dict(zip(vocabulary, counts.tolist(), strict=True))
    usually = counts >= np.array([count_of.get(word.lower(), 0) for word in vocabulary])
    chosen: Bools = capitalised[ids] & (words.continues | usually[ids])
    return chosen
