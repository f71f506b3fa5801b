"""When two documents are the same. That decides the split, exact copies, samples and leaks.

A document's identity is a hash of the ids that its text would have without its final white space,
and with special tokens read as plain text. Most documents have those very ids.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists, UInt64s, offsets_of, ranges
from corpusforge.kernels.gathering import gather, gather_from
from corpusforge.kernels.randomness import GOLDEN, mix
from corpusforge.marks import PARAGRAPH
from corpusforge.store.corpus import ERASED, PartView
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import EncodedDocuments, Encoder
from corpusforge.text.records import Records
from corpusforge.text.settings import Text
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer

_TAIL_BYTES = 48  # that are tokenised again, before the final white space
_ANCHOR = 2  # tokens of a tail that must be the document's own, before those that change
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r"))


@dataclass(frozen=True)
class Identifier:
    """Finds the identities of documents that one encoder has tokenised."""

    encoder: Encoder
    plain: Encoder  # which reads the markers as text
    markers: list[int]  # the special tokens that `encoder` keeps

    @classmethod
    def of(cls, tokenizer: Tokenizer, text: Text) -> Self:
        encoder = plain = Encoder(tokenizer, text)
        if markers := [tokenizer.ids[token] for token in text.keep_special_tokens]:
            as_text = tokenizer.with_roles(text.special_tokens, ())
            plain = Encoder(as_text.without_kernels() if tokenizer.by_library else as_text, text)
        return cls(encoder, plain, markers)

    def of_records(self, records: Records, documents: EncodedDocuments) -> UInt64s:
        """Return the identities of newly tokenised documents."""
        ids = Lists(documents.ids, documents.offsets)
        if records.turns:
            return self._of_turns(records.texts, records.turns.offsets, ids)
        return self._of_texts(records.texts, ids)

    def of_part(self, part: PartView) -> UInt64s:
        """Return the identities in the part of a release that stored none, by decoding it."""
        ids = Lists(part.ids, part.offsets.astype(np.int64))
        if len(part.turn_labels.values):
            starts = np.append(np.flatnonzero(part.marks & PARAGRAPH), len(part.ids))
            found = self._of_turns(self._decode(part.ids, starts), part.turn_labels.offsets, ids)
        else:
            found = self._of_texts(self._decode(*ids), ids)
        # A takedown leaves the identity in place of the tokens.
        return (
            np.where(part.hashes == ERASED, part.id_hashes, found) if part.id_hashes.size else found
        )

    def _decode(self, ids: Array, offsets: Array) -> Texts:
        values, bounds = read_token_bytes(self.encoder.tokenizer)
        lengths = np.diff(bounds)[ids]
        data = gather(values, bounds[ids], lengths)
        return Texts.join([data], np.diff(offsets_of(lengths)[offsets]))

    def _of_turns(self, turns: Texts, groups: Array, ids: Lists) -> UInt64s:
        """Return the identities of dialogues, in which each turn loses its final white space."""
        hashes, groups = hash_ids(*ids), groups.astype(np.int64)
        spaces = offsets_of(_IS_SPACE[turns.data[turns.offsets[1:] - 1]])[groups]
        if len(due := np.flatnonzero(self._has_marker(ids) | (np.diff(spaces) > 0))):
            own = ranges(groups[due], groups[due + 1])
            trimmed = turns.spans(*_find_tails(turns, own, np.ones(len(own), np.bool_), _IS_SPACE))
            plain = _ids_of(self.plain, trimmed)
            hashes[due] = hash_ids(plain.values, plain.offsets[offsets_of(np.diff(groups)[due])])
        return hashes

    def _of_texts(self, texts: Texts, ids: Lists) -> UInt64s:
        hashes, has_marker = hash_ids(*ids), self._has_marker(ids)
        ends_in_space = _IS_SPACE[texts.data[texts.offsets[1:] - 1]]
        if len(due := np.flatnonzero(has_marker | ends_in_space)):
            hashes[due] = self._hash_again(texts, ids, due, has_marker[due])
        return hashes

    def _has_marker(self, ids: Lists) -> Bools:
        found = np.zeros(len(ids.offsets) - 1, np.bool_)
        if self.markers:
            places = np.flatnonzero(np.isin(ids.values, self.markers))
            found[np.searchsorted(ids.offsets, places, "right") - 1] = True
        return found

    def _hash_again(self, texts: Texts, ids: Lists, due: Int64s, is_whole: Bools) -> UInt64s:
        """Return the identities of the documents `due`, by tokenising their tails or their whole.

        If a tail gives [a b c] as it is, and [a b d e] when trimmed, then d and e replace the
        document's last token. So the tail may begin anywhere, even inside a word.
        """
        starts, stops = _find_tails(texts, due, is_whole, _IS_SPACE)
        given = _ids_of(self.encoder, texts.spans(starts, texts.offsets[due + 1]))
        wanted = _ids_of(self.plain, texts.spans(starts, stops))
        sizes, given_sizes = np.diff(ids.offsets)[due], np.diff(given.offsets)
        most = np.minimum(given_sizes, np.diff(wanted.offsets))
        shared = _agreeing(
            given.values, given.offsets[:-1], wanted.values, wanted.offsets[:-1], most
        )
        kept, added = np.maximum(sizes - given_sizes + shared, 0), np.diff(wanted.offsets) - shared
        runs = (ids.offsets[due], wanted.offsets[:-1] + shared), (kept, added)
        owners, arrays = (
            np.tile([0, 1], len(due)),
            [ids.values, wanted.values.astype(ids.values.dtype)],
        )
        spliced = gather_from(arrays, owners, *(np.column_stack(run).ravel() for run in runs))
        hashes = hash_ids(spliced, offsets_of(kept + added))

        # In a long run, as of dashes, the last tokens depend on where the tail began.
        count = np.minimum(np.minimum(sizes, given_sizes), given_sizes - shared + _ANCHOR)
        ours, theirs = ids.offsets[due + 1] - count, given.offsets[1:] - count
        is_astray = _agreeing(ids.values, ours, given.values, theirs, count) < count
        if (again := is_astray & ~is_whole).any():
            hashes[again] = self._hash_again(texts, ids, due[again], again[again])
        return hashes


def _ids_of(encoder: Encoder, texts: Texts) -> Lists:
    documents = encoder.encode(texts)
    return Lists(documents.ids, documents.offsets)


def _agreeing(one: Array, starts: Array, other: Array, others: Array, most: Int64s) -> Int64s:
    """Return for how many tokens each pair of runs agrees, from their starts and up to `most`."""
    differs = one[ranges(starts, starts + most)] != other[ranges(others, others + most)]
    firsts, places = offsets_of(most), np.append(np.flatnonzero(differs), len(differs))
    agreeing: Int64s = places[np.searchsorted(places, firsts[:-1])] - firsts[:-1]
    return agreeing.clip(max=most)


@kernel
def _find_tails(
    texts: Texts, due: Int64s, is_whole: Bools, is_space: Bools
) -> tuple[Int64s, Int64s]:
    """Return where each tail starts, which is at a character, and where its white space does."""
    starts, stops = texts.offsets[due], texts.offsets[due + 1]
    for index in range(len(due)):
        stop = stops[index]
        while stop > starts[index] and is_space[texts.data[stop - 1]]:
            stop -= 1
        if stop > starts[index]:  # a text of white space alone stays as it is
            stops[index] = stop
        if not is_whole[index]:
            starts[index] = max(starts[index], stops[index] - _TAIL_BYTES)
        while starts[index] < stops[index] and texts.data[starts[index]] & 0xC0 == 0x80:
            starts[index] += 1
    return starts, stops


@kernel
def hash_ids(ids: Array, offsets: Array) -> UInt64s:
    """Return a 64-bit hash of each document. It decides the split, so it must never change."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for document in range(len(hashes)):
        own = ids[offsets[document] : offsets[document + 1]]
        state, whole = mix(np.uint64(len(own))), len(own) // 4
        for step in range(whole):  # four at a time, since each step waits for the one before
            first = np.uint64(own[4 * step]) | np.uint64(own[4 * step + 1]) << np.uint64(32)
            second = np.uint64(own[4 * step + 2]) | np.uint64(own[4 * step + 3]) << np.uint64(32)
            state = (state ^ first ^ second * GOLDEN) * GOLDEN
            state ^= state >> np.uint64(32)
        for token in own[4 * whole :]:
            state = mix(state ^ np.uint64(token))
        hashes[document] = mix(state)
    return hashes
