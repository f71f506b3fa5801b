"""Whether validation is a fair sample of the corpus, of which nothing is in training."""

from collections.abc import Iterator

import numpy as np

from corpusforge.inspection.findings import Finding, judge
from corpusforge.reading.folders import Folder
from corpusforge.report.wording import counted, percent
from corpusforge.store.corpus import view_part
from corpusforge.store.identity import hash_ids
from corpusforge.store.verdicts import KEPT

_MOST_PARTS = 64
_SWOLLEN = 2  # times its share of the tokens
_MOST_COPIED = 0.75  # of the tokens of a swollen split


def split_findings(files: Folder) -> Iterator[Finding]:
    """Judge the split from parts all over `corpus/`, whose ids are hashed afresh."""
    manifest = files.manifest
    parts, holdout = manifest.corpus.parts, manifest.holdout
    if not (holdout.holds_any and files.has_corpus):
        return
    found = []
    for file in parts[:: -(-len(parts) // _MOST_PARTS)]:
        with files.holding(file) as path:
            part = view_part(path)
        sizes = np.diff(part.offsets)
        held_out, reasons, _ = files.verdicts(file, part)
        columns = hash_ids(part.ids, part.offsets), sizes, held_out
        found.append([column[(sizes > 0) & (reasons == KEPT)] for column in columns])
    hashes, lengths, is_held = map(np.concatenate, zip(*found, strict=True))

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
        "ok" if not is_swollen else "off" if copied > _MOST_COPIED else "look",
        f"{percent(share)} of the tokens, and {copied:.0%} of those are in repeated copies",
        f"about {holdout.share * 100:g}%",
        {"share": share, "copied": copied},
    )
