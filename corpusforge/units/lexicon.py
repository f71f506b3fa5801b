"""The words of each distinct pre-token of text, by their numbers in a term list."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, Int32s, enlarged
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import Kinds, character_kinds
from corpusforge.text.keys import KeySet, find_key
from corpusforge.units.folding import Folding
from corpusforge.units.word_spans import find_words, room_for_words

WORD, START, STOP = range(3)  # the columns of a row
UNLISTED, BLANK, UNSURE = -1, -2, -3  # a term may go on through a pre-token below UNLISTED
_GROUP_BYTES = 1 << 18  # of pre-tokens that are read together


class Lexicon(NamedTuple):
    """Holds the words of each distinct pre-token, so that each is cut and looked up only once."""

    # By pre-token: its word's number, UNLISTED or BLANK; UNSURE for a term, or for several.
    leads: Int32s
    offsets: Int32s  # pre-token p has rows offsets[p]:offsets[p + 1]
    rows: Int32s  # twice a word's number, plus one after a space; its bytes in the pre-token
    size: int  # pre-tokens

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int32), np.zeros(1, np.int32), np.empty((0, 3), np.int32), 0)

    def extended(self, new: Texts, folding: Folding | None, words: KeySet, alone: Bools) -> Self:
        """Return a lexicon with the `new` pre-tokens added. `alone` says which words are terms."""
        lexicon = self
        for first, last in new.groups(_GROUP_BYTES):
            lexicon = lexicon._with(new.between(first, last), folding, words, alone)
        return lexicon

    def _with(self, new: Texts, folding: Folding | None, words: KeySet, alone: Bools) -> Self:
        new, size = Texts(new.data, new.offsets.astype(np.int64)), self.size + len(new.offsets) - 1
        folded = folding.fold(new) if folding else None
        leads, counts, rows = _read(
            folded.texts if folded else new, words, alone, character_kinds()
        )
        origins, ends = new.offsets[:-1].repeat(counts), new.offsets[1:].repeat(counts)
        for side in START, STOP:
            # A word takes in the removed characters after it, but not those of the next pre-token.
            places = folded.unfold(rows[:, side]) if folded else rows[:, side]
            rows[:, side] = np.minimum(places, ends) - origins
        used = self.offsets[self.size]
        grown = type(self)(
            enlarged(self.leads, size),
            enlarged(self.offsets, size + 1),
            enlarged(self.rows, used + len(rows)),
            size,
        )
        grown.leads[self.size : size] = leads
        grown.offsets[self.size + 1 : size + 1] = used + np.cumsum(counts)
        grown.rows[used : used + len(rows)] = rows
        return grown


@kernel
def _read(
    pre_tokens: Texts, words: KeySet, alone: Bools, kinds: Kinds
) -> tuple[Int32s, Int32s, Int32s]:
    """Cut each pre-token into words, and return a `Lexicon`'s leads, counts of rows, and rows.

    The rows' bytes are those of `pre_tokens`. If new is word 0 and york is word 1, then " new",
    "york," and " " have the leads [0 UNSURE BLANK] and the counts [1 2 0].
    """
    data, offsets = pre_tokens
    leads, counts = np.empty(len(offsets) - 1, np.int32), np.empty(len(offsets) - 1, np.int32)
    rows, count = np.empty((offsets[-1], 3), np.int32), 0
    starts, stops = spans = room_for_words(pre_tokens)
    for pre_token in range(len(leads)):
        covered = offsets[pre_token]
        counts[pre_token] = find_words(data, covered, offsets[pre_token + 1], kinds, spans)
        for word in range(counts[pre_token]):
            rows[count, WORD] = starts[word] > covered
            rows[count, START], rows[count, STOP] = starts[word], stops[word]
            count, covered = count + 1, stops[word]
    for row in range(count):  # a loop of its own, in which the cache misses overlap
        rows[row, WORD] += 2 * find_key(words, data, rows[row, START], rows[row, STOP])
    row = 0
    for pre_token in range(len(leads)):
        if counts[pre_token] == 1:
            number = rows[row, WORD] >> 1
            leads[pre_token] = UNSURE if number >= 0 and alone[number] else number
        else:
            leads[pre_token] = UNSURE if counts[pre_token] else BLANK
        row += counts[pre_token]
    return leads, counts, rows[:count]
