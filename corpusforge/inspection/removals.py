"""A few of the documents that were removed, beside what they matched."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.reading.folders import Folder
from corpusforge.reading.tracing import Removed, removed_from
from corpusforge.store.corpus import view_part
from corpusforge.text.token_bytes import decode_bytes

_PAIRS = 3  # for each reason
_SEARCHED = 10_000  # removed documents
_TOKENS = 24
_LEAD = 6  # tokens before the first that differs
_TEXTS = {"exact": 1, "near": 2, "benchmark": 0}  # that are worth quoting
_VERBS = {"exact": "copies", "near": "nearly copies", "benchmark": "shares words with"}


class Pair(NamedTuple):
    removed: Removed
    texts: list[str]  # of the document, and of the one that it copies, where they first differ

    @property
    def lines(self) -> list[tuple[str, str]]:
        origin, reason, match = self.removed
        return [("Removed", f"{origin} {_VERBS[reason]} {match}"), *(("", t) for t in self.texts)]


def removed_pairs(files: Folder) -> list[Pair]:
    corpus = files.manifest.corpus
    if not (corpus.verdicts and files.has_corpus):
        return []
    tokenizer, firsts = files.tokenizer, offsets_of([part.documents for part in corpus.parts])

    def ids_of(document: int) -> Array:
        number = int(np.searchsorted(firsts, document, "right")) - 1
        with files.holding(corpus.parts[number]) as path:
            part = view_part(path)
        return Lists(part.ids, part.offsets).at(document - firsts[number])

    def quote(ids: Array) -> str:
        return " ".join(decode_bytes(tokenizer, ids).decode(errors="ignore").split())

    def pair(found: Removed) -> Pair:
        shown = [found.origin, found.match][: _TEXTS[found.reason]]
        ids = [ids_of(origin.document) for origin in shown]
        differs = (n for n, column in enumerate(zip(*ids, strict=False)) if column[0] != column[-1])
        start = max(0, next(differs, min(map(len, ids)) if ids[1:] else 0) - _LEAD)
        return Pair(found, [quote(own[start : start + _TOKENS]) for own in ids])

    some = list(islice(removed_from(files), _SEARCHED))
    by_reason = ([found for found in some if found.reason == reason] for reason in _VERBS)
    return [pair(found) for own in by_reason for found in own[:: len(own) // _PAIRS or 1][:_PAIRS]]
