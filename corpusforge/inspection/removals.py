"""A few of the documents that were removed, beside what they matched."""

from itertools import islice
from typing import NamedTuple

from corpusforge.inspection.documents import DocumentReader
from corpusforge.kernels.arrays import Array
from corpusforge.reading.folders import Folder
from corpusforge.reading.tracing import Removed, removed_from
from corpusforge.text.token_bytes import decode_bytes

_PAIRS = 3  # for each reason
_SEARCHED = 10_000  # removed documents
_TOKENS = 24
_LEAD = 6  # tokens before the first that differs
_TEXTS = {"exact": 1, "near": 2, "benchmark": 0}  # that are worth quoting
_VERBS = {"exact": "copies", "near": "nearly copies", "benchmark": "shares words with"}


class Pair(NamedTuple):
    """A removed document, with quotations from it and from its match."""

    removed: Removed
    texts: list[str]  # of the document, and of the one that it copies, where they first differ

    @property
    def lines(self) -> list[tuple[str, str]]:
        origin, reason, match = self.removed
        return [("Removed", f"{origin} {_VERBS[reason]} {match}"), *(("", t) for t in self.texts)]


def removed_pairs(files: Folder) -> list[Pair]:
    """Return a few examples for each reason of removal."""
    corpus = files.manifest.corpus
    can_match = any(set(counts.removed) & set(_VERBS) for counts in corpus.counts_by_input())
    if not (can_match and files.has_corpus):
        return []
    tokenizer, reader = files.tokenizer, DocumentReader(files, corpus.parts)

    def quote(ids: Array) -> str:
        return " ".join(decode_bytes(tokenizer, ids).decode(errors="ignore").split())

    def pair(found: Removed) -> Pair:
        shown = [found.origin, found.match][: _TEXTS[found.reason]]
        ids = [reader.read(origin.document).ids for origin in shown if origin]
        differs = (n for n, column in enumerate(zip(*ids, strict=False)) if column[0] != column[-1])
        start = max(0, next(differs, min(map(len, ids)) if ids[1:] else 0) - _LEAD)
        return Pair(found, [quote(own[start : start + _TOKENS]) for own in ids])

    some = list(islice((found for found in removed_from(files) if found.match), _SEARCHED))
    by_reason = ([found for found in some if found.reason == reason] for reason in _VERBS)
    return [pair(found) for own in by_reason for found in own[:: len(own) // _PAIRS or 1][:_PAIRS]]
