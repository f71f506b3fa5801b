"""Copies, exact or near. MinHash (Broder, 1997) proposes pairs, and their shingles are compared.

A *shingle* is five words in a row. A document's *sketch* is its identity, and then the
smallest hashes of its shingles in order: all of them, unless it has over `SAMPLE`.
"""

import re
from typing import NamedTuple

import numpy as np

from corpusforge.dedup.words import WORD, Words, hash_letters
from corpusforge.errors import CorpusforgeError
from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Ids, Int64s, Lists, UInt64s
from corpusforge.kernels.randomness import GOLDEN, mix

THRESHOLD = 0.7  # the least Jaccard similarity of a near copy
SHINGLE = 5  # words
SAMPLE = 1024  # shingles, which estimate a similarity with a standard error of 0.015 at most
NO_KEY = 0
_HEAD = 2  # entries of a sketch, for the identity
_SAME = 2.0  # the similarity of an exact copy
_MOST_HASHES = 10_000


class Bands(NamedTuple):
    """How MinHashes are grouped. Two documents are compared if all of one band's are equal."""

    number: int = 0
    hashes: int = 0  # in each


def parse_bands(bands: str | None) -> Bands:
    """Return the bands that --bands gives. The default finds 99% of pairs of similarity 0.8."""
    match = re.fullmatch(r"([1-9]\d{0,4})x([1-9]\d{0,4})", str(bands or "16x6"))
    if not match or int(match[1]) * int(match[2]) > _MOST_HASHES:
        raise CorpusforgeError(
            f"--bands is {bands!r}, but must be like 14x8, for 14 bands of 8 hashes, and "
            f"have at most {_MOST_HASHES:,} hashes in all"
        )
    return Bands(int(match[1]), int(match[2]))


def shingles_of(words: Words) -> Lists:
    """Return the hashes of each document's shingles. A text of under five words is one shingle."""
    return Lists(*_shingles(words))


@kernel
def _shingles(words: Words) -> tuple[UInt64s, Int64s]:
    letters, starts, weights, offsets = words
    hashes, firsts, count = np.empty(len(weights), np.uint64), np.zeros_like(offsets), 0
    for word in range(len(hashes)):
        hashes[word] = hash_letters(letters, starts[word], starts[word + 1])
    for document in range(len(offsets) - 1):
        start, stop, end, weight = offsets[document], offsets[document], offsets[document + 1], 0
        while stop < end:
            while stop < end and weight < SHINGLE * WORD:
                stop, weight = stop + 1, weight + weights[np.uint64(stop)]
            state = np.uint64(0)
            for word in range(start, stop):
                state = (state ^ state >> np.uint64(29)) * GOLDEN + hashes[np.uint64(word)]
            hashes[count], count = mix(state), count + 1  # over a word that is not needed again
            start, weight = start + 1, weight - weights[np.uint64(start)]
        firsts[document + 1] = count
    return hashes[:count], firsts


@kernel
def band_keys(shingles: Lists, bands: int, rows: int) -> UInt64s:
    """Return, for each document, the keys of its bands.

    With 2 bands of 3 rows, each of 6 hash functions keeps its least value over the low halves of
    the document's shingles, and each 3 values are mixed into one key.
    """
    documents, size = len(shingles.offsets) - 1, bands * rows
    keys = np.full((documents, bands), NO_KEY, np.uint64)
    factors, least = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for index in range(size):
        factors[index] = mix(np.uint64(index + 1) * GOLDEN) | np.uint64(1)
    for document in range(documents):
        own = shingles.values[shingles.offsets[document] : shingles.offsets[document + 1]]
        if not len(own):
            continue
        least[:] = 0xFFFFFFFF
        for at in range(0, len(own), 4):
            a, b, c, d = _odd(own, at), _odd(own, at + 1), _odd(own, at + 2), _odd(own, at + 3)
            _lower(least, factors, a, b, c, d)
        for band in range(bands):
            key = mix(np.uint64(band + 1))
            for index in range(band * rows, (band + 1) * rows):
                key = mix(key + least[index])
            keys[document, band] = key
    return keys


@inline
def _odd(shingles: UInt64s, index: int) -> np.uint32:
    return np.uint32(shingles[min(index, len(shingles) - 1)] | np.uint64(1))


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


def shared_keys(keys: Int64s, documents: Int64s) -> tuple[Int64s, Int64s]:
    """Return the documents whose keys occur more than once, and for each the number of its bucket.

    The keys [9, 4, 7, 4, 9] of documents 0 to 4 give [1, 3, 0, 4] and the buckets [0, 0, 1, 1].
    """
    order = np.argsort(keys)
    keys = keys[order]
    repeats = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
    is_shared = repeats | np.roll(repeats, -1)
    return documents[order[is_shared]], np.cumsum(~repeats[is_shared]) - 1


def sketches_of(identities: UInt64s, shingles: Lists | None) -> Lists:
    """Return the documents' sketches, and use up `shingles`.

    They have the high halves of the hashes, so that no accident of the bands can confirm itself.
    """
    keys, offsets = shingles or (identities[:0], np.zeros(len(identities) + 1, np.int64))
    keys >>= np.uint64(32)
    keys |= np.repeat(
        np.arange(len(identities), dtype=np.uint64) << np.uint64(32), np.diff(offsets)
    )
    keys.sort()
    return Lists(*_sketches(identities, keys, offsets))


@kernel
def _sketches(identities: UInt64s, keys: UInt64s, offsets: Int64s) -> tuple[Ids, Int64s]:
    values, firsts = (
        np.empty(len(keys) + _HEAD * len(identities), np.uint32),
        np.zeros_like(offsets),
    )
    for document, identity in enumerate(identities):
        first = firsts[document]
        values[first], values[first + 1], count = identity, identity >> np.uint64(32), _HEAD
        for index in range(offsets[document], offsets[document + 1]):
            if count == _HEAD or (count < _HEAD + SAMPLE and keys[index] != keys[index - 1]):
                values[first + count], count = keys[index], count + 1
        firsts[document + 1] = first + count
    return values[: firsts[-1]], firsts


class Candidates(NamedTuple):
    """Some documents that share a key with another."""

    documents: Int64s
    buckets: Lists  # by document
    sketches: Lists


class Kept(NamedTuple):
    """The candidates that have stayed so far. All start as zeros."""

    slots: Int64s  # by bucket: the slot of its latest. Slot 0 is no document's.
    documents: Int64s  # by slot; the first counts the slots in use
    ends: Int64s  # by slot, of its sketch
    sketches: Ids


@kernel
def keep_first(
    kept: Kept, candidates: Candidates, may_go: bool, may_stay: bool
) -> tuple[Int64s, Bools]:
    """Return, for each candidate, the kept document that it copies or -1, and if exactly.

    If documents 0 and 2 of three share a bucket and have one sketch, the matches are [-1, -1, 0].
    Without `may_go` all stay, and without `may_stay` none is remembered.
    """
    documents, buckets, sketches = candidates
    matches, is_exact = np.full(len(documents), -1), np.zeros(len(documents), np.bool_)
    tried = np.empty(_MOST_HASHES + 1, np.int64)
    for index, document in enumerate(documents):
        own = buckets.values[buckets.offsets[index] : buckets.offsets[index + 1]]
        sketch = sketches.values[sketches.offsets[index] : sketches.offsets[index + 1]]
        best, most = 0, THRESHOLD
        for count, bucket in enumerate(own):
            slot = tried[count] = kept.slots[bucket]
            if may_go and slot and slot not in tried[:count]:
                other = kept.sketches[kept.ends[slot - 1] : kept.ends[slot]]
                similarity = _similarity(sketch, other)
                if similarity > most or (similarity == most and (slot < best or not best)):
                    best, most = slot, similarity
        if best:
            matches[index], is_exact[index] = kept.documents[best], most == _SAME
        elif may_stay:
            kept.documents[0] = slot = kept.documents[0] + 1
            kept.documents[slot], kept.ends[slot] = document, kept.ends[slot - 1] + len(sketch)
            for place, value in enumerate(sketch):
                kept.sketches[kept.ends[slot - 1] + place] = value
            for bucket in own:
                kept.slots[bucket] = slot
    return matches, is_exact


@inline
def _similarity(one: Ids, other: Ids) -> float:
    """Return the Jaccard similarity of two sketches, up to where a sample of shingles ends."""
    if one[0] == other[0] and one[1] == other[1]:
        return _SAME
    here, there, shared = _HEAD, _HEAD, 0
    while here < len(one) and there < len(other):
        a, b = one[np.uint64(here)], other[np.uint64(there)]
        here, there, shared = here + (a <= b), there + (b <= a), shared + (a == b)
    both = here + there if max(here, there) == _HEAD + SAMPLE else len(one) + len(other)
    return shared / max(1, both - 2 * _HEAD - shared)
