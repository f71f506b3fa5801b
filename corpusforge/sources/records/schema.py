"""What the fields of a record mean, whichever format holds it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, offsets_of, to_arrow, view_numbers
from corpusforge.sources.records.broken import BadRecord, Place, report
from corpusforge.sources.records.nesting import is_too_deep
from corpusforge.sources.slices import string_array
from corpusforge.text.records import Records

Record = Mapping[str, Any]
STRING = pa.large_string()
MESSAGES_FIELD = "messages"  # which a bare list of messages stands for
SURROGATE = re.compile("[\ud800-\udfff]")


class RecordSchema(ABC):
    """A kind of record: which fields it has, and how they become documents.

    Regular records go from Arrow columns to `Records` whole. A batch that holds any other is
    passed through `tidy` record by record, which makes each regular or says what is wrong.
    """

    arrow: pa.Schema  # the fields that are read, with the types of a regular record
    description: str
    kept: Sequence[str] = ()  # the fields of `arrow` that may hold anything, and are kept as text
    stand_ins: Sequence[str] = ()  # the fields that are read where the text is missing or empty
    skips = False  # whether broken records are left out

    @abstractmethod
    def select(self, found: Collection[str]) -> list[str]:
        """Return the fields to read, out of those `found`."""

    @abstractmethod
    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        """Return the documents in columns typed as `arrow`, or None if a record is irregular."""

    @abstractmethod
    def tidy(self, record: Record) -> Record:
        """Return the regular form of a record."""

    def reads(self, name: str) -> bool:
        return name in self.arrow.names or name in self.stand_ins

    def of_string(self, text: str) -> Any:
        """Return the record that a string in a list of strings stands for, or else the string."""
        return text

    def unnested(self, record: Record) -> list[Record]:
        """Return the records that this one holds."""
        return [record]

    def repair(self, records: Iterable[tuple[int, Any]], place: Callable[[int], Place]) -> Records:
        """Tidy and convert records, and report those that are broken or are a `BadRecord`.

        Each comes with a position, which `place` puts into words.
        """
        regular, broken, gaps = list[Record](), [], []
        for position, record in records:
            before = len(regular)
            try:
                if isinstance(record, BadRecord):
                    raise record
                if is_conversation(record) and self.reads(MESSAGES_FIELD):
                    record = {MESSAGES_FIELD: record}
                if not isinstance(record, dict):
                    raise BadRecord(f"a record must be a JSON object, not {shown(record)}")
                self.select(record)
                regular += [self.tidy(inner) for inner in self.unnested(record)]
            except BadRecord as error:
                broken.append(report(place(position), error, self.skips))
            if len(regular) == before:
                gaps.append(before)
            gaps += [-document for document in range(before + 1, len(regular))]  # see `moved`
        names = regular[0] if regular else self.arrow.names
        columns = {
            name: column_of([record[name] for record in regular], self.arrow.field(name).type)
            for name in names
        }
        converted = self.convert(columns)
        assert converted is not None, "tidy records are regular"
        return replace(converted, broken=broken, gaps=gaps)


def is_conversation(value: Any) -> bool:
    """Return whether a value is a list whose first item says who speaks, and what."""
    match value:
        case [{"role": _, "content": _} | {"from": _, "value": _}, *_]:
            return True
    return False


def column_of(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Return values as an array. `pa.array` would import pandas and refuse lone surrogates."""
    if pa.types.is_list(kind):
        items = column_of([item for value in values for item in value], kind.value_type)
        offsets = offsets_of(list(map(len, values))).astype(np.int32)
        return pa.ListArray.from_arrays(to_arrow(offsets), items)
    if pa.types.is_struct(kind):
        fields = [
            column_of([value.get(field.name) for value in values], field.type) for field in kind
        ]
        return pa.StructArray.from_arrays(fields, fields=list(kind))
    if pa.types.is_null(kind):
        return pa.nulls(len(values))
    if kind == STRING:
        encoded = list(map(utf8, values))
        return string_array(b"".join(encoded), list(map(len, encoded)))
    return to_arrow(np.array(values, np.int64))


def utf8(text: str) -> bytes:
    """Encode a text, with U+FFFD for each lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return SURROGATE.sub("\ufffd", text).encode()


def columns_of(table: pa.Table) -> dict[str, pa.Array]:
    return dict(zip(table.column_names, map(_whole, table.columns), strict=True))


def _whole(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def require(name: str, found: Collection[str], fix: str) -> str:
    if name not in found:
        raise BadRecord(f'no field "{name}" (found: {listed(found)}); {fix}')
    return name


def listed(names: Collection[str]) -> str:
    return ", ".join(map(shown, list(names)[:30])) + (", ..." if len(names) > 30 else "") or "none"


def shown(value: Any) -> str:
    """Return a value as it would look in JSON, cut to fit in a message."""
    text = utf8(json.dumps(value, ensure_ascii=False, default=str)).decode()
    return text if len(text) <= 40 else text[:37] + "..."


def string_in(record: Record, name: str) -> str:
    value = record[name]
    if not isinstance(value, str | None):
        raise BadRecord(f'field "{name}" must be a string, not {shown(value)}')
    return value or ""


def list_in(record: Record, name: str) -> list[Any]:
    """Return a field's list, which a table's cell may hold as JSON."""
    value = record[name]
    is_json = isinstance(value, str) and not is_too_deep(utf8(value))
    try:
        items = json.loads(value or "null") if is_json else value
    except ValueError:
        items = value
    if not isinstance(items, list | None):
        raise BadRecord(f'field "{name}" must be a list, not {shown(value)}')
    return items or []


def lengths_of(lists: pa.ListArray) -> Array:
    return np.diff(view_numbers(lists.offsets)) if len(lists) else np.empty(0, np.int32)
