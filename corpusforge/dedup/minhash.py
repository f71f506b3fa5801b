"""Copies, exact or by MinHash (Broder, 1997). Keys propose them, and sketches confirm them."""

import re
from typing import NamedTuple

import numpy as np

from corpusforge.dedup.words import WordHashes
from corpusforge.errors import CorpusforgeError
from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Ids, Int64s, Lists, UInt64s
from corpusforge.kernels.randomness import GOLDEN, mix
from corpusforge.text.buffers import Texts, hash_texts

SHINGLE = 5  # words
NO_KEY = 0
_CHECK = 8  # bytes that open a sketch: a hash of the ids. One byte of each MinHash follows.
_SAME = 1 << 30
_RARELY = 0.05
_FINEWEB = "14x8"
_MOST_HASHES = 10_000


class Bands(NamedTuple):
    """How MinHashes are grouped. Two documents are compared if all of one band's are equal."""

    number: int = 0
    hashes: int = 0  # in each

    @property
    def sketch_size(self) -> int:
        return _CHECK + self.number * self.hashes

    @property
    def least_similarity(self) -> float:
        """The Jaccard similarity below which the bands rarely propose a pair anyway."""
        return float((1 - (1 - _RARELY) ** (1 / self.number)) ** (1 / self.hashes))

    @property
    def least_agreement(self) -> int:
        return round(self.least_similarity * self.number * self.hashes) if self.number else _SAME


def parse_bands(bands: str | None) -> Bands:
    """Return the bands that --bands gives, such as "14x8"."""
    match = re.fullmatch(r"([1-9]\d{0,4})x([1-9]\d{0,4})", str(bands or _FINEWEB))
    if not match or int(match[1]) * int(match[2]) > _MOST_HASHES:
        raise CorpusforgeError(
            f"--bands is {bands!r}, but must be like {_FINEWEB}, for 14 bands of 8 hashes, and "
            f"have at most {_MOST_HASHES:,} hashes in all"
        )
    return Bands(int(match[1]), int(match[2]))


def check_bytes(ids: Array, offsets: Array) -> Bytes:
    """Return 8 bytes for each document. With the hash that is its key, they stand for its ids."""
    texts = Texts.join([ids.view(np.uint8)], np.diff(offsets).astype(np.int64) * ids.itemsize)
    return hash_texts(texts).view(np.uint8).reshape(-1, _CHECK)


@kernel
def min_hashes(words: WordHashes, bands: int, rows: int) -> tuple[UInt64s, Bytes]:
    """Return, for each document, the keys of its bands and a byte of each hash.

    "a b c d e f" has the shingles "a b c d e" and "b c d e f". With 2 bands of 3 rows, each of 6
    hash functions keeps its least value over those two, and each 3 values are mixed into one key.
    """
    documents, size = len(words.offsets) - 1, bands * rows
    keys, low = (
        np.full((documents, bands), NO_KEY, np.uint64),
        np.zeros((documents, size), np.uint8),
    )
    factors, least = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for index in range(size):
        factors[index] = mix(np.uint64(index + 1) * GOLDEN) | np.uint64(1)
    for document in range(documents):
        own = words.hashes[words.offsets[document] : words.offsets[document + 1]]
        if not len(own):
            continue
        least[:] = 0xFFFFFFFF
        width = min(SHINGLE, len(own))
        last = len(own) - width
        for start in range(0, last + 1, 4):
            a, b = _shingle(own, start, width), _shingle(own, min(start + 1, last), width)
            c = _shingle(own, min(start + 2, last), width)
            _lower(least, factors, a, b, c, _shingle(own, min(start + 3, last), width))
        for band in range(bands):
            key = mix(np.uint64(band + 1))
            for index in range(band * rows, (band + 1) * rows):
                key = mix(key + least[index])
                low[document, index] = mix(np.uint64(least[index]))
            keys[document, band] = key
    return keys, low


@inline
def _shingle(hashes: UInt64s, start: int, width: int) -> np.uint32:
    state = np.uint64(0)
    for index in range(start, start + width):
        state = (state ^ state >> np.uint64(29)) * GOLDEN + hashes[np.uint64(index)]
    return np.uint32(mix(state) | np.uint64(1))


@inline
def _lower(
    least: Ids, factors: Ids, a: np.uint32, b: np.uint32, c: np.uint32, d: np.uint32
) -> None:
    """Lower each hash's least value by four shingles, in a loop that becomes vector instructions.

    Each odd factor is one hash function, since it permutes the odd 32-bit numbers.
    """
    for index in range(len(least)):
        factor = factors[index]
        first = min(np.uint32(factor * a), np.uint32(factor * b))
        second = min(np.uint32(factor * c), np.uint32(factor * d))
        least[index] = min(least[index], first, second)


def shared_keys(keys: UInt64s) -> tuple[Int64s, Int64s]:
    """Return where the keys are that occur more than once, and for each the number of its bucket.

    The keys [9, 4, 7, 4, 9] give the places [1, 3, 0, 4] and the buckets [0, 0, 1, 1].
    """
    order = np.argsort(keys)
    keys = keys[order]
    repeats = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
    is_shared = repeats | np.roll(repeats, -1)
    return order[is_shared], np.cumsum(~repeats[is_shared]) - 1


class Kept(NamedTuple):
    """The documents that have stayed so far, of those that share a key. All start as zeros."""

    slots: Int64s  # by bucket: the slot of its latest. Slot 0 is no document's.
    documents: Int64s  # by slot; the first counts the slots in use
    sketches: Bytes  # by slot


@kernel
def keep_first(
    kept: Kept,
    first: int,
    buckets: Lists,
    sketches: Bytes,
    may_go: bool,
    may_stay: bool,
    least_agreement: int,
) -> tuple[Int64s, Bools]:
    """Return, for each document from `first` on, the kept one that it copies or -1, and if exactly.

    If documents 0 and 2 share a bucket and have one sketch, the matches are [-1, -1, 0].
    Without `may_go` all stay, and without `may_stay` none is remembered.
    """
    matches, is_exact = np.full(len(sketches), -1), np.zeros(len(sketches), np.bool_)
    for document, sketch in enumerate(sketches):
        own = buckets.values[buckets.offsets[document] : buckets.offsets[document + 1]]
        best, most = 0, least_agreement - 1
        for bucket in own:
            slot = kept.slots[bucket]
            if may_go and slot and slot != best:
                agreement = _agreement(sketch, kept.sketches[slot])
                if agreement > most or (agreement == most and slot < best):
                    best, most = slot, agreement
        if best:
            matches[document], is_exact[document] = kept.documents[best], most == _SAME
        elif may_stay and len(own):
            kept.documents[0] = slot = kept.documents[0] + 1
            kept.documents[slot] = first + document
            for index, byte in enumerate(sketch):
                kept.sketches[slot, index] = byte
            for bucket in own:
                kept.slots[bucket] = slot
    return matches, is_exact


@inline
def _agreement(one: Bytes, other: Bytes) -> int:
    checked = equal = 0
    for index in range(_CHECK):
        checked += one[index] == other[index]
    for index in range(_CHECK, len(one)):
        equal += one[index] == other[index]
    return _SAME if checked == _CHECK else equal
