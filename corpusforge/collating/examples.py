"""A batch of tokenised examples, in whatever form it comes, as flat arrays."""

from array import array
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists, offsets_of, view_numbers

# These columns are for the collator, and no model takes them.
INSTRUCTIONS = ("special_tokens_mask", "word_ids", "phrase_spans", "entity_spans", "seq_lengths")
_NOT_PASSED_ON = {"input_ids", "labels", "attention_mask", "offset_mapping", *INSTRUCTIONS}
_UNREADABLE = TypeError, ValueError, OverflowError, IndexError, RuntimeError


class Examples:
    """A batch's examples: `padded` has the ids as given, and `ids` lacks each row's padding.

    Without an `attention_mask`, that padding is the id `pad`, if there is one. A pad token with
    another role, `shared_pad`, is padding only where it repeats at the end of a row.
    """

    def __init__(self, given: Any, pad: int | None, shared_pad: int | None = None) -> None:
        self.columns = _columns(given)
        if "input_ids" not in self.columns:
            others = f", only {', '.join(self.columns)}" if self.columns else ""
            raise CorpusforgeError(f"the examples have no input_ids{others}: tokenise them first")
        if "target_positions" in self.columns:
            raise CorpusforgeError(
                "the rows of a built folder are masked already: in place of a Collator, give the "
                "`collate` and `callback` of the dataset that `load` returned"
            )
        lists = _flatten(self.columns["input_ids"])
        if lists is None or lists.values.ndim > 1 or lists.values.dtype.kind == "f":
            raise CorpusforgeError(
                "a batch needs one or more examples, each with input_ids as a flat list of whole "
                "numbers, as tokenizer(text) gives without return_tensors"
            )
        # Corruptions write to these, and Arrow's memory is the caller's.
        ids = lists.values.astype(np.uint32, copy=_is_arrow(self.columns["input_ids"]))
        self.ids = self.padded = Lists(ids, lists.offsets)
        self.is_kept: Bools | None = None  # by token of `padded`: whether it is in `ids`
        self.left_padding: Int64s | int = 0  # by row
        has_mask = "attention_mask" in self.columns
        padding = 2**32 - 1 if pad is None else pad
        mask = self.by_token("attention_mask", np.uint8) if has_mask else ids != padding
        if not has_mask and pad is None and shared_pad is not None:
            mask[1:] = (ids[1:] != shared_pad) | (ids[:-1] != shared_pad)
            mask[lists.offsets[lists.offsets < len(ids)]] = True
        is_plain = (mask == 1).all() if has_mask else mask.all()
        if not is_plain:
            is_kept, self.left_padding = _find_padding(mask != 0, lists.offsets)
            self._keep(is_kept)
            is_plain = not has_mask or (mask[is_kept] == 1).all()
        self.own_mask = None if is_plain else mask  # one that says more than where the padding is

    def _keep(self, kept: Bools) -> None:
        values, offsets = self.ids
        self.ids = Lists(values[kept], np.flatnonzero(kept).searchsorted(offsets))
        if self.is_kept is None:
            self.is_kept = kept
        else:
            self.is_kept[self.is_kept.copy()] = kept

    def drop_last(self, token: int) -> None:
        """Take this token off the end of each row that has more than it."""
        values, offsets = self.ids
        kept, lasts = np.ones(len(values), np.bool_), offsets[1:][np.diff(offsets) > 1] - 1
        kept[lasts] = values[lasts] != token
        self._keep(kept)

    def unpadded(self, values: Array) -> Array:
        """Given a value for each token of `padded`, keep those of `ids`."""
        return values if self.is_kept is None else values[self.is_kept]

    def find_by_token(self, name: str, dtype: type | None = None) -> Array | None:
        """Return the column's values, if it has a number for each token."""
        lists = _flatten(self.columns[name], dtype)
        fits = lists is not None and lists.values.ndim == 1 and self._matches_tokens(lists)
        return self.unpadded(lists.values) if lists and fits else None

    def by_token(self, name: str, dtype: type | None = None) -> Array:
        """Return the column's number for each token of `ids`."""
        if (values := self.find_by_token(name, dtype)) is None:
            raise CorpusforgeError(f"{name} must have one value for each of a row's input_ids")
        return values

    def _matches_tokens(self, lists: Lists) -> bool:
        return lists.offsets.tobytes() == self.padded.offsets.tobytes()

    def spans(self, name: str) -> Array:
        """Return the column's spans as sorted rows of (start, stop) among the tokens of `ids`."""
        edges, found = self.padded.offsets.tolist(), []
        for row, spans in enumerate(_rows_of(self.columns[name])):
            for start, stop, *_ in () if spans is None else spans:
                if not 0 <= start <= stop <= edges[row + 1] - edges[row]:
                    raise CorpusforgeError(
                        f"span [{start}, {stop}] in {name} is outside its row's "
                        f"{edges[row + 1] - edges[row]} tokens: these spans count tokens"
                    )
                found.append((edges[row] + int(start), edges[row] + int(stop)))
        return self._without_padding(np.array(sorted(found), np.int64).reshape(-1, 2))

    def _without_padding(self, places: Int64s) -> Int64s:
        return places if self.is_kept is None else offsets_of(self.is_kept)[places]

    def documents(self) -> Lists | None:
        """Return the lengths of each row's documents, if any row packs several."""
        offsets, starts = self.ids.offsets, []
        if "position_ids" in self.columns:
            positions = self.by_token("position_ids")
            falls = np.flatnonzero(positions[1:] <= positions[:-1]) + 1
            # A position that only repeats starts no document, unless it is the lowest.
            is_lower = positions[falls] < positions[falls - 1]
            starts.append(falls[is_lower | (positions[falls] == positions.min(initial=2**31))])
        for row, lengths in enumerate(_rows_of(self.columns.get("seq_lengths", ()))):
            ends, (first, last) = np.cumsum(lengths), self.padded.offsets[row : row + 2]
            if ends.dtype.kind in "iu" and np.sum(lengths) == last - first:
                starts.append(self._without_padding(first + ends.astype(np.int64)))
            elif np.sum(lengths) == offsets[row + 1] - offsets[row]:
                starts.append(offsets[row] + ends.astype(np.int64))
            else:
                raise CorpusforgeError("a row's seq_lengths must add up to its number of tokens")
        if not starts:
            return None
        edges = np.union1d(offsets, np.concatenate(starts))
        is_packed = len(edges) > len(set(offsets))
        return Lists(np.diff(edges), edges.searchsorted(offsets)) if is_packed else None

    def other_columns(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the model's other columns: those by token of `padded`, and those by row."""
        by_token, by_row = {}, {}
        for name, column in self.columns.items():
            if name in _NOT_PASSED_ON or _is_text(column):
                continue
            if (lists := _flatten(column)) and self._matches_tokens(lists):
                by_token[name] = lists.values
                continue
            with suppress(*_UNREADABLE):
                values = np.array(_rows_of(column))
                if values.dtype.kind in "biuf" and name != "token_type_ids":
                    by_row[name] = values
                    continue
            raise CorpusforgeError(
                f"{name} cannot be padded: give it one value for each of a row's input_ids, or "
                "as many numbers in every example, or remove it"
            )
        return by_token, by_row


def _columns(given: Any) -> Mapping[str, Any]:
    if isinstance(given, pa.Table | pa.RecordBatch):
        return dict(zip(given.column_names, given.columns, strict=True))
    if isinstance(given, Mapping):
        return given
    if _is_arrow(given) or not (len(given) and isinstance(given[0], Mapping)):
        return {"input_ids": given}
    try:
        return {name: [example[name] for example in given] for name in max(given, key=len)}
    except KeyError as error:
        raise CorpusforgeError(f"only some examples have {error}: give it to all") from None


def _is_arrow(column: Any) -> bool:
    return isinstance(column, pa.Array | pa.ChunkedArray)


def _rows_of(column: Any) -> Any:
    return column.to_pylist() if _is_arrow(column) else column


def _is_text(column: Any) -> bool:
    """Return whether a column has strings, or lists of them, and not numbers."""
    if _is_arrow(column):
        return "string" in str(column.type) and "struct" not in str(column.type)
    if isinstance(column, list | tuple):
        first = next((v for v in column if not (v is None or (type(v) is list and not v))), None)
        return _is_text(first)
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "OU" and _is_text(column.tolist())
    return isinstance(column, str)


def _flatten(column: Any, dtype: type | None = None) -> Lists | None:
    """Join the rows of a column, if they are lists of numbers or of vectors of one size.

    `dtype` is float for a column that may hold None, and uint8 for one that usually fits.
    """
    with suppress(*_UNREADABLE):
        if _is_arrow(column) and (lists := _flatten_arrow(column, dtype)):
            return lists
        rows = column.numpy() if hasattr(column, "numpy") else _rows_of(column)
        lengths = list(map(len, rows))
        offsets = np.array([0, *accumulate(lengths)], np.int64)
        if type(rows[0]) is list and rows[0] and type(rows[0][0]) is int and dtype is not float:
            with suppress(TypeError, ValueError, OverflowError):
                return Lists(_join_whole_numbers(rows, dtype), offsets)
        if dtype is float or not all(lengths):  # an empty list would make floats of all
            kind = float if dtype is float else None
            rows = [np.asarray(row, kind) for row in rows if len(row)] or [offsets[:0]]
        values = np.concatenate(rows)
        if len(offsets) > 1 and values.dtype.kind in "biuf":
            return Lists(values, offsets)
    return None


def _join_whole_numbers(rows: list[list[int]], dtype: type | None) -> Array:
    """Join lists of numbers that are not negative, several times as fast as numpy does."""
    if dtype is np.uint8:
        return np.frombuffer(bytearray().join(map(bytearray, rows)), np.uint8)
    values = array("I")
    for row in rows:
        values.fromlist(row)
    return np.frombuffer(values, np.uint32)


def _flatten_arrow(column: Any, dtype: type | None) -> Lists | None:
    """Join an Arrow column of plain lists. Nulls become NaN if `dtype` is float."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not isinstance(column, pa.ListArray | pa.LargeListArray) or not len(column):
        return None
    offsets = view_numbers(column.offsets).astype(np.int64)
    inner = column.values[offsets[0] : offsets[-1]]
    is_whole = pa.types.is_integer(inner.type) and not inner.null_count
    values = view_numbers(inner) if is_whole else inner.to_numpy(zero_copy_only=False)
    is_plain = values.dtype.kind in "biuf" and (dtype is float or not inner.null_count)
    return Lists(values, offsets - offsets[0]) if is_plain else None


@kernel
def _find_padding(is_shown: Bools, offsets: Int64s) -> tuple[Bools, Int64s]:
    """Flag each row's tokens from the first that is shown to the last, and count those before."""
    is_kept, before = np.zeros(len(is_shown), np.bool_), np.empty(len(offsets) - 1, np.int64)
    for row in range(len(before)):
        start, stop = offsets[row], offsets[row + 1]
        while stop > start and not is_shown[stop - 1]:
            stop -= 1
        while start < stop and not is_shown[start]:
            start += 1
        is_kept[start:stop], before[row] = True, start - offsets[row]
    return is_kept, before
