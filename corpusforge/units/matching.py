"""Find the terms of a long list in text: leftmost longest first, and only on word edges."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.arrays import Bools, Bytes, Int32s, Int64s, UInt64s
from corpusforge.jit import inline, kernel
from corpusforge.randomness import mix
from corpusforge.text.buffers import Texts, eight_bytes
from corpusforge.text.characters import SPACE, Kinds, character_kinds, kind_at
from corpusforge.text.keys import KeySet, find_key, number_distinct
from corpusforge.text.records import Spans
from corpusforge.units.words import cut_words, find_words, room_for_words

_FREE = -1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ALONE = np.uint64(0)  # in place of the sketch of a second word


class TermList(NamedTuple):
    """A trie over words. Node w is the word numbered w; node len(words) + s is slot s of `edges`.

    All white space is alike, so `New York` matches across a wrapped line, but not `NewYork`.
    """

    words: KeySet
    edges: Int64s  # open addressing; each packs a node, a word, and whether a space parts them
    is_term: Bools  # by node
    has_edges: Bools
    openings: UInt64s  # a Bloom filter of the terms' first two words, which spares most look-ups

    @classmethod
    def numbered(cls, terms: Texts) -> tuple[Self, Int64s]:
        """The list of these terms, none of them blank, and each one's node. Equals share a node."""
        kinds = character_kinds()
        cuts = cut_words(terms, kinds)
        words, numbers = number_distinct(Texts(terms.data, cuts))
        most_edges = np.count_nonzero(terms.data[cuts[:-1]] != 0x20) - (len(terms.offsets) - 1)
        edges = np.full(2 << int(most_edges).bit_length(), _FREE)  # at most half full
        is_term, has_edges = np.zeros((2, words.size[0] + len(edges)), np.bool_)
        openings = np.zeros(len(terms.offsets) // 3 + 1, np.uint64)
        trie = cls(words, edges, is_term, has_edges, openings)
        return trie, _add_terms(trie, terms, cuts, numbers, kinds)

    @classmethod
    def of(cls, terms: list[str]) -> Self:
        return cls.numbered(Texts.from_strings(terms))[0]

    def find(self, texts: Texts, joined: Bools | None = None) -> tuple[Spans, Int64s]:
        """The matches in order, and their nodes. None starts or stops at a `joined` byte."""
        joined = np.zeros(0, np.bool_) if joined is None else joined
        return _find(self, texts, joined, character_kinds())


@inline
def _sketch(data: Bytes, start: int, stop: int) -> np.uint64:
    """A quick hash of a word's length and first eight bytes."""
    state = eight_bytes(data, start, stop) * _GOLDEN
    return (state ^ (state >> np.uint64(32))) + np.uint64(stop - start)


@inline
def _opening(openings: UInt64s, first: np.uint64, second: np.uint64) -> tuple[np.uint64, np.uint64]:
    """An index in the filter, and the two bits there that stand for these sketches."""
    state, one, half = (first * np.uint64(3) + second) * _GOLDEN, np.uint64(1), np.uint64(32)
    bits = one << (state >> np.uint64(26) & np.uint64(63))
    bits |= one << (state >> np.uint64(20) & np.uint64(63))
    return (state >> half) * np.uint64(len(openings)) >> half, bits


@inline
def _may_open(openings: UInt64s, first: np.uint64, second: np.uint64) -> bool:
    index, bits = _opening(openings, first, second)
    return bool(openings[index] & bits == bits)


@inline
def _edge(node: int, word: int, spaced: bool) -> int:
    return node << 32 | word << 1 | spaced


@inline
def _slot_of(edges: Int64s, edge: int) -> int:
    """The slot that holds the edge, or the free slot where it belongs."""
    last = len(edges) - 1
    slot = int(np.int64(mix(np.uint64(edge)))) & last
    while edges[slot] != edge and edges[slot] != _FREE:
        slot = (slot + 1) & last
    return slot


@kernel
def _add_terms(trie: TermList, terms: Texts, cuts: Int64s, words: Int32s, kinds: Kinds) -> Int64s:
    nodes = np.empty(len(terms.offsets) - 1, np.int64)
    piece = 0
    for term in range(len(nodes)):
        node, spaced, first, second = -1, False, _ALONE, _ALONE
        while cuts[piece] < terms.offsets[term + 1]:
            is_space = kind_at(terms.data, cuts[piece], kinds) & SPACE != 0
            sketch = _sketch(terms.data, cuts[piece], cuts[piece + 1])
            if not is_space and node < 0:
                node, first = words[piece], sketch
            elif not is_space:
                second = sketch if node < trie.words.size[0] else second
                edge = _edge(node, words[piece], spaced)
                slot = _slot_of(trie.edges, edge)
                trie.edges[slot], trie.has_edges[node] = edge, True
                node = trie.words.size[0] + slot
            spaced = is_space
            piece += 1
        index, bits = _opening(trie.openings, first, second)
        trie.openings[index] |= bits
        nodes[term], trie.is_term[node] = node, True
    return nodes


@kernel
def _find(trie: TermList, texts: Texts, joined: Bools, kinds: Kinds) -> tuple[Spans, Int64s]:
    data, offsets = texts
    words = room_for_words(texts)
    candidates = np.empty_like(words.starts)
    found, count = np.empty((offsets[-1], 3), np.int64), 0  # little of it is ever touched
    for text in range(len(offsets) - 1):
        total, free = find_words(data, offsets[text], offsets[text + 1], kinds, words), 0
        for index in range(_list_candidates(trie.openings, data, words, total, candidates)):
            first = candidates[index]
            if first >= free and _is_edge(joined, words.starts[first]):
                node, last = _longest_term(trie, data, words, first, total, joined)
                if node >= 0:
                    found[count, 0], found[count, 1] = words.starts[first], words.stops[last]
                    found[count, 2], count, free = node, count + 1, last + 1
    return Spans(found[:count, 0].copy(), found[:count, 1].copy()), found[:count, 2].copy()


@inline
def _list_candidates(
    openings: UInt64s, data: Bytes, words: Spans, total: int, candidates: Int64s
) -> int:
    """List and count the words at which a term may start."""
    count = np.uint64(0)  # an unsigned index spares numba's check for a negative one
    second = _sketch(data, words.starts[0], words.stops[0]) if total else _ALONE
    for word in range(total):
        following = np.uint64(min(word + 1, total - 1))
        first, second = second, _sketch(data, words.starts[following], words.stops[following])
        candidates[count] = word
        count += np.uint64(_may_open(openings, first, _ALONE) | _may_open(openings, first, second))
    return int(np.int64(count))


@inline
def _is_edge(joined: Bools, position: int) -> bool:
    return not (len(joined) and joined[position])


@inline
def _longest_term(
    trie: TermList, data: Bytes, words: Spans, word: int, total: int, joined: Bools
) -> tuple[int, int]:
    """The node and the last word of the longest term that starts at this word, or -1 twice."""
    longest, node = (-1, -1), find_key(trie.words, data, words.starts[word], words.stops[word])
    while node >= 0:
        if trie.is_term[node] and _is_edge(joined, words.stops[word]):
            longest = (node, word)
        word += 1
        if word == total or not trie.has_edges[node]:
            break
        number = find_key(trie.words, data, words.starts[word], words.stops[word])
        if number < 0:
            break
        slot = _slot_of(trie.edges, _edge(node, number, words.starts[word] > words.stops[word - 1]))
        node = -1 if trie.edges[slot] == _FREE else trie.words.size[0] + slot
    return longest
