"""Checks what a trainer will be given: a batch, and the masks of a later epoch."""

from collections.abc import Iterator
from itertools import product
from typing import cast

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.inspection.findings import Finding, none_of
from corpusforge.inspection.sample import Sample
from corpusforge.kernels.arrays import Int64s, Lists
from corpusforge.objectives.corruption import Rows, restore
from corpusforge.objectives.schema import holding

_ROWS_REMASKED = 256
_EPOCHS, _FEWEST_STUCK = 8, 3  # a row with two choices repeats one so often once in 128 times
_NOTABLE, _MOST_STUCK = 0.1, 0.5  # shares of the rows
_ROWS_COLLATED = 2  # a batch may hold a T × T array for each
_WIDEST_MASK = 8192  # wider ones would take gigabytes, or be refused


def batch_findings(sample: Sample) -> Iterator[Finding]:
    rows, promised = sample.rows[:_ROWS_COLLATED], f"as {sample.recipe.model} takes it"
    try:
        is_long = sample.recipe.max_length > _WIDEST_MASK
        batcher = sample.data.batcher_with(compact=True) if is_long else sample.data.batcher
        names = ", ".join(batcher(sample.data.rows(rows, epoch=0)))
    except CorpusforgeError as error:
        yield Finding("batch", "off", str(error), promised)
    else:
        yield Finding("batch", "ok", names, promised)
    if sample.spec.corruption and sample.recipe.masks == "dynamic":
        yield _dynamic_masks(sample)


def _dynamic_masks(sample: Sample) -> Finding:
    name, promised = "dynamic masks", "a later epoch has other masks, on the same text"
    if sample.recipe.lacks_corruption:
        return Finding(name, "info", f"not drawn: give --plugin {sample.recipe.corrupt.kind}")
    rows = sample.rows[:_ROWS_REMASKED]
    stored: Rows = sample.data.rows(rows, epoch=0)
    fresh: Rows = sample.data.rows(rows, epoch=1)
    if fault := sample.rules.first_fault(fresh):
        return none_of(name, promised, fault[1], rows, fault[0])
    stored, fresh = dict(stored), dict(fresh)
    restore(stored)
    restore(fresh)
    changed = holding(stored["input_ids"], stored["input_ids"].values != fresh["input_ids"].values)
    stuck, with_choice = _count_stuck(sample, rows)
    if changed.any() or stuck < _FEWEST_STUCK or stuck < _NOTABLE * with_choice:
        return none_of(name, promised, changed, rows, "changed text")
    found = f"{stuck} of {with_choice} rows have the same targets in every epoch"
    return Finding(name, "off" if stuck > _MOST_STUCK * with_choice else "look", found, promised)


def _count_stuck(sample: Sample, rows: Int64s) -> tuple[int, int]:
    """Count the rows whose targets stay the same over several epochs, and those with a choice."""
    names = ["target_positions"] if sample.has_targets else ["input_ids", "decoder_ids"]
    epochs = [sample.data.rows(rows, epoch=epoch) for epoch in range(1, _EPOCHS + 1)]
    columns = [
        [cast(Lists, epoch[name]) for epoch in epochs] for name in names if name in epochs[0]
    ]
    is_stuck = np.ones(len(rows), np.bool_)
    for column, row in product(columns, range(len(rows))):
        is_stuck[row] &= len({lists.at(row).tobytes() for lists in column}) == 1
    free = sample.sums(sample.has_weight, sample.ids)[: len(rows)]
    has_choice = free > (np.diff(columns[0][0].offsets) if sample.has_targets else 2)
    return int((is_stuck & has_choice).sum()), int(has_choice.sum())
