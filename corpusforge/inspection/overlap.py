"""Finds passages of validation that are also in training: near-copies, quotations, boilerplate."""

import numpy as np

from corpusforge.inspection.findings import Finding, share_histogram, spread
from corpusforge.inspection.sample import Sample
from corpusforge.kernels.arrays import Bools, UInt64s
from corpusforge.report.wording import counted, percent

_DOUBLINGS = 4
_PASSAGE = 1 << _DOUBLINGS  # tokens
_NOTABLE = 0.05


def shared_passages(validation: Sample, train: Sample) -> Finding:
    """Report the share of validation's runs of 16 tokens that the training sample has too.

    A build promises nothing here, so this never fails.
    """
    (asked, is_passage), (known, is_known) = _hash_passages(validation), _hash_passages(train)
    known = np.sort(known[is_known])
    is_shared = is_passage & (
        np.searchsorted(known, asked) < np.searchsorted(known, asked, "right")
    )
    shared, passages = (validation.sums(flags, validation.ids) for flags in (is_shared, is_passage))
    share, by_row = float(shared.sum() / max(passages.sum(), 1)), shared / np.maximum(passages, 1)
    searched = len(train) / len(train.data)
    found = f"{share:.2%} of its runs of {_PASSAGE} tokens are in "
    found += "training" if searched == 1 else f"the {percent(searched)} of training that was read"
    worst = int(validation.rows[by_row.argmax()]) if share else None
    if share:
        found += f"; {counted(int((shared > 0).sum()), 'row')}, above all row {worst}"
    return Finding(
        "shared passages",
        "look" if share > _NOTABLE else "info",
        found,
        values={"share": share, "searched": searched, "worst_row": worst, "by_row": spread(by_row)},
        chart=share_histogram("share that is in training", by_row, 1),
    )


def _hash_passages(sample: Sample) -> tuple[UInt64s, Bools]:
    """Return the hash of the 16 tokens from each token on, and whether they are text of one row."""
    hashes, is_text = sample.true_ids.astype(np.uint64), sample.is_known_text.copy()
    is_text[sample.ids.offsets[1:] - 1] = False
    for doubling in range(_DOUBLINGS):
        mixed = hashes * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9 + 2 * doubling)
        hashes = mixed + np.roll(hashes, -(1 << doubling))
        is_text &= np.roll(is_text, -(1 << doubling))
    return hashes, is_text
