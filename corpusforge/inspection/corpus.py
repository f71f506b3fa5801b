"""Checks the tokenised documents in `corpus/`, and that validation is a fair sample of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corpusforge.inspection.findings import Finding, in_words, judge, spread
from corpusforge.inspection.shapes import unknown_tokens
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists, UInt64s
from corpusforge.objectives.schema import sums
from corpusforge.reading.folders import Folder
from corpusforge.report.wording import counted, percent
from corpusforge.store.corpus import view_part
from corpusforge.store.corpus_record import Part
from corpusforge.store.identity import hash_ids
from corpusforge.store.manifest import Manifest
from corpusforge.store.verdicts import KEPT

_MOST_PARTS = 64
_SWOLLEN = 2  # times its share of the tokens
_MOST_COPIED = 0.75  # of the tokens of a swollen split


class Documents(NamedTuple):
    """Describes a sample of the documents that are neither empty nor removed."""

    parts_read: int
    hashes: UInt64s  # of their ids, computed afresh
    lengths: Int64s
    unknown: Int64s  # how many of their tokens are the unknown token
    is_held: Bools


def sample_documents(files: Folder) -> Documents:
    """Read parts from all over `corpus/`."""
    parts, unknown = files.manifest.corpus.parts, files.manifest.special_ids.get("unk", -1)

    def read(file: Part) -> list[Array]:
        with files.holding(file) as path:
            part = view_part(path)
        sizes, unknowns = np.diff(part.offsets), sums(Lists(part.ids == unknown, part.offsets))
        held_out, reasons, _ = files.verdicts(file, part)
        columns = hash_ids(part.ids, part.offsets), sizes, unknowns, held_out
        return [column[(sizes > 0) & (reasons == KEPT)] for column in columns]

    found = list(map(read, parts[:: -(-len(parts) // _MOST_PARTS)]))
    return Documents(len(found), *map(np.concatenate, zip(*found, strict=True)))


def corpus_findings(manifest: Manifest, documents: Documents) -> Iterator[Finding]:
    """Yield the findings for a folder that holds documents and no rows."""
    if len(lengths := documents.lengths):
        yield Finding("document length", "info", in_words(lengths, ","), values=spread(lengths))
        yield unknown_tokens(documents.unknown, lengths, manifest.recipe, "document")
    if manifest.holdout.holds_any:
        yield from split_findings(manifest, documents)


def split_findings(manifest: Manifest, documents: Documents) -> Iterator[Finding]:
    holdout, (_, hashes, lengths, _, is_held) = manifest.holdout, documents
    leaked, held = int(np.isin(hashes[is_held], hashes[~is_held]).sum()), int(is_held.sum())
    same = f"{leaked:,} of {counted(held, 'validation document')} have the same ids in training"
    yield Finding(
        "held out",
        judge(not leaked),
        f"{same}: build again from the text" if leaked else same,
        "documents with equal ids are on one side",
        {"documents": held, "leaked": leaked},
    )

    if holdout.has_exceptions:  # no share was promised
        return
    _, firsts = np.unique(hashes[is_held], return_index=True)
    tokens = int(lengths[is_held].sum())
    copied = (tokens - int(lengths[is_held][firsts].sum())) / max(tokens, 1)
    share = manifest.corpus.total("held_out_tokens") / manifest.corpus.total("tokens")
    is_swollen = share > _SWOLLEN * holdout.share
    yield Finding(
        "validation share",
        judge(not is_swollen or copied <= _MOST_COPIED, is_notable=is_swollen),
        f"{percent(share)} of the tokens, and {copied:.0%} of those are in repeated copies",
        f"about {holdout.share * 100:g}%",
        {"share": share, "copied": copied},
    )
