"""Find the terms of a long list in text: leftmost longest first, and only on word edges."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s, UInt64s
from corpusforge.kernels.bits import SPARE, list_flags
from corpusforge.kernels.hashing import bloom_bits, place_among
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import prefetch
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import Kinds, character_kinds
from corpusforge.text.keys import KeySet, find_key, number_distinct
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.records import Spans
from corpusforge.units.folding import Folding
from corpusforge.units.lexicon import START, STOP, UNLISTED, UNSURE, WORD, Lexicon
from corpusforge.units.word_spans import cut_words, find_words, room_for_words

_FREE = -1
_IS_TERM, _HAS_EDGES, _CUTS_WORDS = 1, 2, 4  # a node's flags
_BATCH = 1024  # pre-tokens
_AT_ONCE = 64  # candidates whose cache misses overlap


class TermList(NamedTuple):
    """A trie over words. Node w is the word numbered w; node len(words) + s is slot s of `edges`.

    All white space is alike, so `New York` matches across a wrapped line, but not `NewYork`.
    """

    words: KeySet
    edges: Int64s  # open addressing; each packs a node, a word, and any space between
    flags: Bytes  # by node
    openings: UInt64s  # a Bloom filter of the terms' first two words

    @classmethod
    def numbered(cls, terms: Texts) -> tuple[Self, Int64s]:
        """Return a list of these terms, none of them blank, and their nodes.

        Equals share a node.
        """
        kinds = character_kinds()
        cuts = cut_words(terms, kinds)
        words, _ = number_distinct(Texts(terms.data, cuts))
        count = len(terms.offsets) - 1
        most_edges = np.count_nonzero(terms.data[cuts[:-1]] != 0x20) - count
        edges = np.full(2 << int(most_edges).bit_length(), _FREE)  # at most half full
        flags = np.zeros(words.size[0] + len(edges), np.uint8)
        trie = cls(words, edges, flags, np.zeros(1 << (count // 4).bit_length(), np.uint64))
        return trie, _add_terms(trie, terms, kinds)

    @classmethod
    def of(cls, terms: list[str]) -> Self:
        return cls.numbered(Texts.from_strings(terms))[0]

    def drop(self, nodes: Bools) -> None:
        self.flags[nodes] &= 0xFF ^ _IS_TERM

    def let_cut_words(self, nodes: Int64s) -> None:
        self.flags[nodes] |= _CUTS_WORDS

    def find(
        self,
        texts: Texts,
        joined: Bools | None = None,
        pre_tokens: PreTokens | None = None,
        folding: Folding | None = None,
    ) -> tuple[Spans, Int64s]:
        """Return the matches in order, and their nodes.

        No match starts or ends at a `joined` byte, except by `let_cut_words`. If `pre_tokens` are
        given, they cut the same bytes, and keep what is learnt of them for the next call.
        """
        _, _, distinct, notes = pre_tokens = pre_tokens or PreTokens.of(texts)
        _, known = notes.get(id(self), (self, Lexicon.empty()))
        alone = self.flags[: self.words.size[0]] & _IS_TERM != 0
        new = distinct.between(known.size, len(distinct.offsets) - 1)
        known = known.extended(new, folding, self.words, alone)
        notes[id(self)] = self, known  # so that no other list gets its id
        cuts, numbers, parts = pre_tokens.parted_as(texts)
        lexicon = known.extended(parts, folding, self.words, alone)
        candidates = _list_candidates(self.openings, lexicon.leads, numbers)
        joined = np.zeros(0, np.bool_) if joined is None else joined
        text = _Text(cuts, numbers, lexicon.offsets, lexicon.rows, joined)
        return _find(self, text, lexicon.leads, candidates, texts.offsets)


class _Text(NamedTuple):
    """The text to search, as kernels take it: its `PreTokens`, and the words of their `Lexicon`."""

    cuts: Int32s
    numbers: Int32s
    offsets: Int32s
    rows: Int32s
    joined: Bools


@inline
def _hash(node: int, word: int) -> np.uint64:
    return np.uint64(node << 32 | word) * GOLDEN


@inline
def _slot_of(edges: Int64s, node: int, step: int) -> int:
    """Return the slot of the edge from `node` by a row's WORD, or else the free slot for it."""
    slot = np.int64(place_among(_hash(node, step >> 1), len(edges)))
    while edges[slot] != node << 32 | step and edges[slot] != _FREE:
        slot = (slot + 1) & (len(edges) - 1)
    return int(slot)


@kernel
def _add_terms(trie: TermList, terms: Texts, kinds: Kinds) -> Int64s:
    """Add each term to the trie, word by word, and return the node where each ends.

    If new is word 0 and york is word 2, "new york" adds an edge from node 0 by the step 5: twice
    the word, plus one for the space before it.
    """
    data, offsets = terms
    nodes = np.empty(len(offsets) - 1, np.int64)
    starts, stops = words = room_for_words(terms)
    for term in range(len(nodes)):
        total = find_words(data, offsets[term], offsets[term + 1], kinds, words)
        node = find_key(trie.words, data, starts[0], stops[0])
        for word in range(1, total):
            number = find_key(trie.words, data, starts[word], stops[word])
            if word == 1:
                state = _hash(node, number)
                trie.openings[place_among(state, len(trie.openings))] |= bloom_bits(state)
            step = 2 * number + (starts[word] > stops[word - 1])
            slot = _slot_of(trie.edges, node, step)
            trie.edges[slot] = node << 32 | step
            trie.flags[node] |= _HAS_EDGES
            node = trie.words.size[0] + slot
        nodes[term] = node
        trie.flags[node] |= _IS_TERM
    return nodes


@kernel
def _list_candidates(openings: UInt64s, leads: Int32s, numbers: Int32s) -> Int32s:
    """Return the pre-tokens in which a term may start, judged by their word and the next one's.

    For the term "new york", the pre-tokens "a", " new" and " york" give [1]. The Bloom filter
    `openings` may let a few others through.
    """
    candidates, count = np.empty(len(numbers) + SPARE, np.int32), 0
    own, flags = np.empty(_BATCH + 1, np.int32), np.empty(_BATCH + SPARE, np.uint8)
    homes, wanted = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint64)
    for first in range(0, len(numbers), _BATCH):
        batch = numbers[first : first + _BATCH + 1]
        for pre_token in range(len(batch)):
            own[pre_token] = leads[np.uint32(batch[pre_token])]
        if len(batch) <= _BATCH:
            own[len(batch)] = UNLISTED
        size = min(len(batch), _BATCH)
        for pre_token in range(size):
            state = _hash(own[pre_token], own[pre_token + 1])
            homes[pre_token], wanted[pre_token] = (
                place_among(state, len(openings)),
                bloom_bits(state),
            )
        for pre_token in range(size):
            wanted[pre_token] &= ~openings[homes[pre_token]]
        for pre_token in range(size):
            opens = (wanted[pre_token] == 0) | (own[pre_token + 1] < UNLISTED)
            flags[pre_token] = (own[pre_token] == UNSURE) | (own[pre_token] >= 0) & opens
        count = list_flags(flags, size, 1, first, candidates, count)
    return candidates[:count]


@kernel
def _find(
    trie: TermList, text: _Text, leads: Int32s, candidates: Int32s, barriers: Int64s
) -> tuple[Spans, Int64s]:
    """Return the leftmost longest matches that start in the `candidates`, and their nodes.

    No match crosses one of the `barriers`. Of the terms "new york", "new york city" and "city",
    only the second is found in "new york city".
    """
    most = count = free = passed = 0
    for pre_token in candidates:
        most += _rows_of(text, pre_token)[1] - _rows_of(text, pre_token)[0]
    starts, stops = np.empty(most, np.int64), np.empty(most, np.int64)
    nodes = np.empty(most, np.int64)
    for first in range(0, len(candidates), _AT_ONCE):
        batch = candidates[first : first + _AT_ONCE]
        for pre_token in batch:
            _expect(trie, text, leads, pre_token)
        for pre_token in batch:
            low, high = _rows_of(text, pre_token)
            for row in range(low, high):
                step, start, stop = _word_at(text, pre_token, row)
                if _rank(pre_token, row) >= free and step >= 0:
                    while barriers[passed] < stop:
                        passed += 1
                    node, stop, last = _longest_term(trie, text, pre_token, row, barriers[passed])
                    if node >= 0:
                        starts[count], stops[count], nodes[count] = start, stop, node
                        count, free = count + 1, last + 1
    return Spans(starts[:count], stops[:count]), nodes[:count]


@inline
def _rank(pre_token: int, row: int) -> int:
    """Return a number that puts words in the order of the text.

    Their bytes would not, since one character may fold to several words.
    """
    return pre_token << 32 | row


# Unsigned indices spare numba's check for negative ones.
@inline
def _rows_of(text: _Text, pre_token: int) -> tuple[int, int]:
    number = np.uint64(text.numbers[np.uint64(pre_token)])
    return int(np.int64(text.offsets[number])), int(np.int64(text.offsets[number + np.uint64(1)]))


@inline
def _word_at(text: _Text, pre_token: int, row: int) -> tuple[int, int, int]:
    """Return the WORD of this row of a pre-token, and its START and STOP in the text."""
    cut, at = np.int64(text.cuts[np.uint64(pre_token)]), np.uint64(row)
    return int(np.int64(text.rows[at, WORD])), cut + text.rows[at, START], cut + text.rows[at, STOP]


@inline
def _expect(trie: TermList, text: _Text, leads: Int32s, pre_token: int) -> None:
    """Ask for the memory that a term of two words needs here."""
    one = np.uint32(text.numbers[pre_token])
    other = np.uint32(text.numbers[min(pre_token + 1, len(text.numbers) - 1)])
    prefetch(text.rows, 3 * text.offsets[one])
    prefetch(text.rows, 3 * text.offsets[other])
    prefetch(text.cuts, pre_token)
    slot = np.int64(place_among(_hash(leads[one], leads[other]), len(trie.edges)))
    prefetch(trie.edges, slot)
    prefetch(trie.flags, trie.words.size[0] + slot)


@inline
def _is_edge(joined: Bools, position: int) -> bool:
    return not (len(joined) and joined[position])


@inline
def _longest_term(
    trie: TermList, text: _Text, pre_token: int, row: int, limit: int
) -> tuple[int, int, int]:
    """Return the node, stop and last word's rank of the longest term that starts at this word.

    With the terms "new york" and "new york city", the first word of "new york state" gives the stop
    8. If no term starts there, all three are -1.
    """
    step, start, stop = _word_at(text, pre_token, row)
    longest, node = (-1, -1, -1), step >> 1
    opens, end = _is_edge(text.joined, start), _rows_of(text, pre_token)[1]
    while True:
        flags = trie.flags[np.uint64(node)]
        if flags & _IS_TERM and (flags & _CUTS_WORDS or (opens and _is_edge(text.joined, stop))):
            longest = (node, stop, _rank(pre_token, row))
        if not flags & _HAS_EDGES:
            return longest
        row, covered = row + 1, stop
        while row == end:
            pre_token += 1
            if pre_token == len(text.numbers):
                return longest
            row, end = _rows_of(text, pre_token)
        step, start, stop = _word_at(text, pre_token, row)
        if stop > limit or step < 0:
            return longest
        slot = _slot_of(trie.edges, node, step | (start > covered))
        if trie.edges[slot] == _FREE:
            return longest
        node = trie.words.size[0] + slot
