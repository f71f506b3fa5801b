"""The columns of a row, and the one validator of them. docs/format.md says what they mean."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Bools, Lists, offsets_of
from corpusforge.marks import WORD
from corpusforge.objectives.specs import Spec

IGNORED = -100  # the label that `transformers` leaves out of its losses
_RANKED = "sep", "cls"
Rows = Mapping[str, Any]
Faults = Iterator[tuple[str, Bools]]  # a fault, and which rows have it


class Column(NamedTuple):
    type: str  # numpy's, or "id" or "position", which have 16 bits where that is enough
    one_for_each: str | None = None  # value of that column; "row": the column holds no lists


COLUMNS = {
    "input_ids": Column("id"),
    "marks": Column("uint8"),
    "segment_lengths": Column("position"),
    "segment_types": Column("uint8", "segment_lengths"),
    "segment_documents": Column("int64", "segment_lengths"),
    "word_lengths": Column("uint8", "input_ids"),
    "word_bytes": Column("uint8"),
    "label": Column("int16", "row"),
    "task": Column("uint8", "row"),
    "recurs": Column("uint8"),
    "target_positions": Column("position"),
    "target_ids": Column("id", "target_positions"),
    "target_units": Column("uint8", "target_positions"),
    "target_ranks": Column("position", "target_positions"),
    "special_ranks": Column("position"),
    "noise_rate": Column("float32", "row"),
    "original_ids": Column("id"),
    "decoder_ids": Column("id"),
    "denoiser": Column("uint8", "row"),
}
_ALWAYS = "input_ids", "marks", "segment_lengths", "segment_types", "segment_documents"
_NEEDED = {
    "masked": ("target_positions", "target_ids"),
    "permuted": ("target_positions", "target_ids", "target_ranks", "special_ranks"),
    "mntp": ("target_positions", "target_ids"),
    "diffusion": ("target_positions", "target_ids", "noise_rate"),
    "seq2seq": ("original_ids", "decoder_ids"),
    "words": ("word_lengths", "word_bytes"),
}


def conform(rows: Rows, vocabulary_size: int, longest: int) -> dict[str, Any]:
    """Return the columns in the types in which they are stored."""
    widths = {"id": vocabulary_size - 1, "position": longest}
    conformed: dict[str, Any] = {}
    for name, column in rows.items():
        if name not in COLUMNS:
            raise CorpusforgeError(f"rows have no column {name}, only {', '.join(COLUMNS)}")
        kind = COLUMNS[name].type
        dtype = kind if kind not in widths else "uint16" if widths[kind] < 2**16 else "uint32"
        if COLUMNS[name].one_for_each == "row":
            conformed[name] = np.asarray(column, dtype)
        else:
            conformed[name] = Lists(np.asarray(column.values, dtype), column.offsets)
    return conformed


@dataclass(frozen=True)
class RowValidator:
    """Checks rows against what holds for every sound row of one task."""

    spec: Spec
    max_length: int
    vocabulary_size: int
    classes: int
    selectable: Bools  # by id
    roles: Mapping[str, int]
    documents: int = 2**63 - 1

    def first_fault(self, rows: Rows) -> tuple[str, Bools] | None:
        """Return the first fault that any row has, and which rows have it, or else None."""
        return next(((fault, has) for fault, has in self._faults(rows) if has.any()), None)

    def _faults(self, rows: Rows) -> Faults:
        """Yield each possible fault with the rows that have it.

        A check may rely on earlier ones.
        """
        ids, spec = rows["input_ids"], self.spec
        lengths = np.diff(ids.offsets)
        needed = [*_ALWAYS, *_NEEDED.get(spec.objective, ()), *(["label"] if self.classes else [])]
        for name in [*needed, *{"recurs"}.intersection(spec.labels)]:
            yield f"no column {name}", np.full(len(lengths), name not in rows)
        for name, column in rows.items():
            is_whole = _rows_in(column) == len(lengths) and name in COLUMNS
            yield f"a column {name} that does not fit", np.full(len(lengths), not is_whole)
        if spec.corruption and spec.corruption.uses_select and "target_positions" in rows:
            yield "no target", np.diff(rows["target_positions"].offsets) == 0
        for name, column in rows.items():
            if (other := COLUMNS[name].one_for_each or "") in rows:
                differs = np.diff(column.offsets) != np.diff(rows[other].offsets)
                yield f"{name} that do not match its {other}", differs
            if COLUMNS[name].type == "id":
                yield "an id outside the vocabulary", _outside(column, self.vocabulary_size)
        yield "a row that is empty or too long", (lengths < 1) | (lengths > self.max_length)
        text = rows.get("original_ids", ids)  # which marks, segments and targets describe
        if spec.objective != "seq2seq":  # token types and document masks follow the segments
            fault = "a row of another length than its text, which needs objective seq2seq"
            yield fault, lengths != np.diff(text.offsets)
        yield from token_faults(text, rows["marks"])
        sizes = sums(rows["segment_lengths"])
        yield "segments that do not add up to the row", sizes != np.diff(text.offsets)
        if "decoder_ids" in rows:
            yield "no target", np.diff(rows["decoder_ids"].offsets) == 0
        if "noise_rate" in rows:
            rates = rows["noise_rate"]
            yield "a noise_rate outside (0, 1]", ~((rates > 0) & (rates <= 1))
        yield "an unknown document", _outside(rows["segment_documents"], self.documents)
        if self.classes:
            yield "an unknown label", (rows["label"] < 0) | (rows["label"] >= self.classes)
        if "recurs" in spec.labels:
            flags = np.diff(rows["recurs"].offsets)
            yield "recurs that do not match its input_ids", flags != lengths
        if "word_bytes" in rows:
            differs = np.diff(rows["word_bytes"].offsets) != sums(rows["word_lengths"])
            yield "word_bytes that do not match its word_lengths", differs
        if spec.objective == "permuted":
            ranked = Lists(np.isin(ids.values, [self.roles[role] for role in _RANKED]), ids.offsets)
            differs = sums(ranked) != np.diff(rows["special_ranks"].offsets)
            yield "special_ranks that do not match its specials", differs
        if spec.corruption and "target_positions" in rows:
            yield from self._target_faults(rows["target_positions"], rows["target_ids"], sizes)

    def _target_faults(self, positions: Lists, ids: Lists, lengths: Array) -> Faults:
        counts = np.diff(positions.offsets)
        beyond = positions.values >= np.repeat(lengths, counts)
        yield "a target beyond the row's end", holding(positions, beyond)
        falls = np.diff(positions.values.astype(np.int64), prepend=0) <= 0
        falls[positions.offsets[:-1][counts > 0]] = False
        yield "targets that do not ascend", holding(positions, falls)
        yield "a special or unknown id as a target", holding(ids, ~self.selectable[ids.values])


def token_faults(ids: Lists, marks: Lists) -> Faults:
    """Yield the faults of marks that do not suit their ids, in rows or in a corpus's documents."""
    lengths = np.diff(ids.offsets)
    yield "marks that do not match its tokens", np.diff(marks.offsets) != lengths
    first_marks = np.append(marks.values, np.uint8(0))[marks.offsets[:-1]]
    yield "a start that is not a word's", (lengths > 0) & (first_marks & WORD == 0)


def sums(lists: Lists) -> Array:
    return np.diff(offsets_of(lists.values)[lists.offsets])


def holding(lists: Lists, flags: Bools) -> Bools:
    """Return which lists have a flagged value."""
    return np.diff(np.searchsorted(np.flatnonzero(flags), lists.offsets)) > 0


def _outside(lists: Lists, limit: int) -> Bools:
    return holding(lists, (lists.values < 0) | (lists.values >= limit))


def _rows_in(column: Array | Lists) -> int:
    """Return the number of rows in a column, or -1 if its offsets do not describe its values."""
    if not isinstance(column, Lists):
        return len(column)
    is_sound = (np.diff(column.offsets, prepend=0, append=len(column.values)) >= 0).all()
    return len(column.offsets) - 1 if is_sound else -1
