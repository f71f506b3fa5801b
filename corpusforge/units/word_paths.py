"""A dictionary of words and their frequencies, and the likeliest path through it."""

import math
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline
from corpusforge.kernels.arrays import Array, Bytes, Int32s, UInt64s
from corpusforge.kernels.hashing import bloom_bits, place_among
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import prefetch
from corpusforge.text.buffers import Texts

CODE_BITS, CODES = 18, 0x30000
NODE = np.dtype([("edge", np.int64), ("weight", np.float64)])
NO_WORD, BANNED = -math.inf, -1e300  # as weights; those of words are 0 or more


class WordTrie(NamedTuple):
    """Holds a dictionary. A word's first code point is its first node, and edges hash the rest.

    A node's weight is the logarithm of its word's frequency. A free one, as 0 is, has the edge 0.
    """

    nodes: Array
    sieve: UInt64s  # a Bloom filter of the edges, small enough to stay in the cache


class Room(NamedTuple):
    """The arrays in which one text is segmented, with an entry for each of its characters."""

    codes: Int32s  # 0 for one that is outside, and after the last
    spelt: Int32s  # in a word that is being added: the same, but never 0
    places: Int32s  # its first byte in the text
    pairs: Int32s  # the node of it and the next
    ends: Int32s  # of the word that starts the best path from here
    singles: Int32s  # a list of those that the path leaves single
    scores: Array  # of that path
    choices: Bytes  # by single, a bit for each state: whether its later predecessor won

    @classmethod
    def fitting(cls, texts: Texts) -> "Room":
        size = int(np.diff(texts.offsets).max(initial=0)) + 3
        return cls._make([*np.zeros((6, size), np.int32), np.empty(size), np.empty(size, np.uint8)])


@inline
def hash_edge(trie: WordTrie, node: int, code: int) -> tuple[int, np.uint64, np.uint64]:
    """Return an edge's first place among the nodes, its row of the sieve, and its bits there."""
    hashed = np.uint64(node << CODE_BITS | code) * GOLDEN
    home = CODES + int(np.int64(place_among(hashed, len(trie.nodes) - CODES)))
    return home, place_among(hashed, len(trie.sieve)), bloom_bits(hashed)


@inline
def _home(trie: WordTrie, node: int, code: int) -> int:
    """Return where to look for a node's child, or 0 if the sieve says that there is none."""
    home, row, bits = hash_edge(trie, node, code)
    return home * int(trie.sieve[row] & bits == bits)


@inline
def probe(nodes: Array, node: int, code: int, child: int) -> int:
    """Return the node of this edge, or else a free node, searching from `child` on."""
    edge = node << CODE_BITS | code
    while min(nodes[np.uint32(child)].edge ^ edge, nodes[np.uint32(child)].edge):
        child = child + 1 if child + 1 < len(nodes) else CODES
    return child


@inline
def _child(trie: WordTrie, node: int, code: int) -> int:
    """Return the child of `node` by this code point, or else a free node, which has no children."""
    return probe(trie.nodes, node, code, _home(trie, node, code))


@inline
def node_of(trie: WordTrie, codes: Int32s, start: int, stop: int) -> int:
    node = int(np.int64(codes[start]))
    for at in range(start + 1, stop):
        node = _child(trie, node, codes[at])
    return node


@inline
def find_path(trie: WordTrie, log_total: float, room: Room, length: int) -> None:
    """Set `room.ends`, by character, to the end of the first word of the likeliest path from it.

    我爱北京 gives [1 2 4 4], which reads as 我, 爱 and 北京.

    The sums keep jieba's order, since their rounding settles ties. Each loop fetches what the next
    one reads, and only words of over two characters branch. Until the last loop, `ends` says where
    to look for those.
    """
    nodes, codes, pairs, ends, scores = trie.nodes, room.codes, room.pairs, room.ends, room.scores
    codes[length] = codes[length + 1] = scores[length] = scores[length + 1] = 0
    seconds, thirds = codes[1:], codes[2:]
    for at in range(length):
        pairs[at] = home = _home(trie, codes[at], seconds[at])
        prefetch(nodes, home)
    for at in range(length):
        pair = probe(nodes, codes[at], seconds[at], pairs[at])
        pairs[at], ends[at] = pair, (home := _home(trie, pair, thirds[at]))
        prefetch(nodes, home)
    best = after_next = 0.0
    for at in range(length - 1, -1, -1):
        node, following = pairs[at], best
        one, two = nodes[np.uint32(codes[at])].weight, nodes[np.uint32(node)].weight
        is_stray = max(one, two) < 0  # a character that starts no word counts as seen once
        alone = (0.0 if is_stray else one) - log_total + following
        paired = two - log_total + after_next
        best, end = max(alone, paired), at + 1 + (paired >= alone)
        if ends[at]:
            stop = at + 2
            while nodes[np.uint32(node)].edge:
                node, stop = _child(trie, node, codes[stop]), stop + 1
                weight = nodes[np.uint32(node)].weight
                score = weight - log_total + scores[np.uint32(stop)]
                if (score >= best) | is_stray & (weight >= 0):
                    best, end, is_stray = score, stop, False
        scores[at] = best = max(best, NO_WORD if codes[at] else 0.0)
        ends[at], after_next = end, following
