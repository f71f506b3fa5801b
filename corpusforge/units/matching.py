"""Find the terms of a long list in text: leftmost longest first, and only on word edges."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.arrays import Bools, Bytes, Int32s, Int64s, UInt64s
from corpusforge.bits import list_flags
from corpusforge.jit import inline, kernel
from corpusforge.machine import prefetch
from corpusforge.text.buffers import Texts, eight_bytes
from corpusforge.text.characters import SPACE, Kinds, character_kinds, kind_at
from corpusforge.text.keys import KeySet, expect_key, find_key, number_distinct
from corpusforge.text.records import Spans
from corpusforge.units.words import cut_words, find_words, room_for_words

_FREE = -1
_IS_TERM, _HAS_EDGES = 1, 2  # a node's flags
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)

Trail = np.uint64  # a quick hash of a run of words, known before any of them is looked up
_NO_WORDS = np.uint64(0)


class TermList(NamedTuple):
    """A trie over words. Node w is the word numbered w; node len(words) + s is slot s of `edges`.

    All white space is alike, so `New York` matches across a wrapped line, but not `NewYork`.
    """

    words: KeySet
    edges: Int64s  # open addressing by trail; each packs a node, a word, and any space between
    flags: Bytes  # by node
    singles: UInt64s  # Bloom filters, which spare most words a look-up: of the one-word terms,
    pairs: UInt64s  # and of the first two words of the others

    @classmethod
    def numbered(cls, terms: Texts) -> tuple[Self, Int64s]:
        """The list of these terms, none of them blank, and each one's node. Equals share a node."""
        kinds = character_kinds()
        cuts = cut_words(terms, kinds)
        words, numbers = number_distinct(Texts(terms.data, cuts))
        count = len(terms.offsets) - 1
        most_edges = np.count_nonzero(terms.data[cuts[:-1]] != 0x20) - count
        edges = np.full(2 << int(most_edges).bit_length(), _FREE)  # at most half full
        flags = np.zeros(words.size[0] + len(edges), np.uint8)
        singles, pairs = (np.zeros(most // 3 + 1, np.uint64) for most in (words.size[0], count))
        trie = cls(words, edges, flags, singles, pairs)
        return trie, _add_terms(trie, terms, cuts, numbers, kinds)

    @classmethod
    def of(cls, terms: list[str]) -> Self:
        return cls.numbered(Texts.from_strings(terms))[0]

    def drop(self, nodes: Bools) -> None:
        self.flags[nodes] &= 0xFF ^ _IS_TERM

    def find(self, texts: Texts, joined: Bools | None = None) -> tuple[Spans, Int64s]:
        """The matches in order, and their nodes. None starts or stops at a `joined` byte."""
        joined = np.zeros(0, np.bool_) if joined is None else joined
        return _find(self, texts, joined, character_kinds())


@inline
def _trail_of(data: Bytes, start: int, stop: int) -> Trail:
    """Of one word, by its first and last eight bytes."""
    state = eight_bytes(data, start, stop) * _GOLDEN
    ending = eight_bytes(data, max(start, stop - 8), stop)
    return (state ^ state >> _HALF ^ ending) * _GOLDEN


@inline
def _extend(trail: Trail, word: Trail) -> Trail:
    return trail * np.uint64(9) + word


@inline
def _home(table: UInt64s | Int64s, trail: Trail) -> np.uint64:
    return (trail >> _HALF) * np.uint64(len(table)) >> _HALF


@inline
def _filter_bits(trail: Trail) -> np.uint64:
    one, last = np.uint64(1), np.uint64(63)
    return one << (trail >> np.uint64(26) & last) | one << (trail >> np.uint64(32) & last)


@inline
def _may_hold(bloom: UInt64s, trail: Trail) -> bool:
    return not _filter_bits(trail) & ~bloom[_home(bloom, trail)]


@inline
def _edge(node: int, word: int, spaced: bool) -> int:
    return node << 32 | word << 1 | spaced


@inline
def _slot_of(edges: Int64s, trail: Trail, edge: int) -> int:
    """The slot that holds the edge at the end of this trail, or the free slot where it belongs."""
    slot = int(np.int64(_home(edges, trail)))
    while edges[slot] != edge and edges[slot] != _FREE:
        slot = (slot + 1) & (len(edges) - 1)
    return slot


@kernel
def _add_terms(trie: TermList, terms: Texts, cuts: Int64s, words: Int32s, kinds: Kinds) -> Int64s:
    nodes = np.empty(len(terms.offsets) - 1, np.int64)
    piece = 0
    for term in range(len(nodes)):
        node, spaced, trail, length = -1, False, _NO_WORDS, 0
        while cuts[piece] < terms.offsets[term + 1]:
            is_space = kind_at(terms.data, cuts[piece], kinds) & SPACE != 0
            if not is_space:
                trail = _extend(trail, _trail_of(terms.data, cuts[piece], cuts[piece + 1]))
                length += 1
                if length == 2:
                    trie.pairs[_home(trie.pairs, trail)] |= _filter_bits(trail)
                node = words[piece] if node < 0 else _grow(trie, node, trail, words[piece], spaced)
            spaced = is_space
            piece += 1
        if length == 1:
            trie.singles[_home(trie.singles, trail)] |= _filter_bits(trail)
        nodes[term] = node
        trie.flags[node] |= _IS_TERM
    return nodes


@inline
def _grow(trie: TermList, node: int, trail: Trail, word: int, spaced: bool) -> int:
    edge = _edge(node, word, spaced)
    slot = _slot_of(trie.edges, trail, edge)
    trie.edges[slot] = edge
    trie.flags[node] |= _HAS_EDGES
    return int(trie.words.size[0] + slot)


@kernel
def _find(trie: TermList, texts: Texts, joined: Bools, kinds: Kinds) -> tuple[Spans, Int64s]:
    data, offsets = texts
    words = room_for_words(texts)
    candidates, flags = np.empty_like(words.starts), np.empty(len(words.starts), np.uint8)
    found, count = np.empty((offsets[-1], 3), np.int64), 0  # little of it is ever touched
    for text in range(len(offsets) - 1):
        total, free = find_words(data, offsets[text], offsets[text + 1], kinds, words), 0
        for index in range(_list_candidates(trie, data, words, total, flags, candidates)):
            first = candidates[index]
            if first >= free and _is_edge(joined, words.starts[first]):
                node, last = _longest_term(trie, data, words, first, total, joined)
                if node >= 0:
                    found[count, 0], found[count, 1] = words.starts[first], words.stops[last]
                    found[count, 2], count, free = node, count + 1, last + 1
    return Spans(found[:count, 0].copy(), found[:count, 1].copy()), found[:count, 2].copy()


@inline
def _list_candidates(
    trie: TermList, data: Bytes, words: Spans, total: int, flags: Bytes, candidates: Int64s
) -> int:
    """List and count the words at which a term may start, and ask for the memory that will say."""
    starts, stops = words
    following = _NO_WORDS
    for word in range(total - 1, -1, -1):
        at = np.uint64(word)  # an unsigned index spares numba's check for a negative one
        trail = _trail_of(data, starts[at], stops[at])
        flags[at] = _may_hold(trie.singles, trail) | _may_hold(
            trie.pairs, _extend(trail, following)
        )
        following = trail
    count = list_flags(flags, total, 1, 0, candidates, 0)
    for index in range(count):
        trail = _NO_WORDS
        for word in candidates[index], min(candidates[index] + 1, total - 1):
            expect_key(trie.words, data, starts[word], stops[word])
            trail = _extend(trail, _trail_of(data, starts[word], stops[word]))
        prefetch(trie.edges, _home(trie.edges, trail))
        prefetch(trie.flags, trie.words.size[0] + np.int64(_home(trie.edges, trail)))
    return count


@inline
def _is_edge(joined: Bools, position: int) -> bool:
    return not (len(joined) and joined[position])


@inline
def _longest_term(
    trie: TermList, data: Bytes, words: Spans, word: int, total: int, joined: Bools
) -> tuple[int, int]:
    """The node and the last word of the longest term that starts at this word, or -1 twice."""
    starts, stops = words
    longest, node = (-1, -1), find_key(trie.words, data, starts[word], stops[word])
    trail = _trail_of(data, starts[word], stops[word])
    while node >= 0:
        if trie.flags[node] & _IS_TERM and _is_edge(joined, stops[word]):
            longest = (node, word)
        word += 1
        if word == total or not trie.flags[node] & _HAS_EDGES:
            break
        number = find_key(trie.words, data, starts[word], stops[word])
        if number < 0:
            break
        trail = _extend(trail, _trail_of(data, starts[word], stops[word]))
        slot = _slot_of(trie.edges, trail, _edge(node, number, starts[word] > stops[word - 1]))
        node = -1 if trie.edges[slot] == _FREE else trie.words.size[0] + slot
    return longest
