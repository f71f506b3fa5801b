"""The fields other than the text that a build keeps."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.records.schema import STRING, Record, RecordSchema, column_of
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records

_NARROW_FLOATS = {pa.float16(): np.float16, pa.float32(): np.float32}


class WithKeptFields(RecordSchema):
    """Records of another schema, with some more fields kept as text. A record may lack those."""

    def __init__(self, schema: RecordSchema, names: Sequence[str]) -> None:
        if read := [name for name in names if name in schema.arrow.names]:
            raise CorpusforgeError(
                f"field {read[0]} is tokenised: leave it out of --keep-field, --where and --exclude"
            )
        self._schema, self.kept, self.description = schema, names, schema.description
        self.stand_ins = schema.stand_ins
        # "a.b" is a field of that name if there is one, and otherwise b inside a.
        self._wanted = [*(name.split(".")[0] for name in names), *names]
        self.arrow = pa.schema([*pa.schema(dict.fromkeys(names, STRING)), *schema.arrow])

    def reads(self, name: str) -> bool:
        return name in self._wanted or self._schema.reads(name)

    def select(self, found: Collection[str]) -> list[str]:
        kept = [name for name in self._wanted if name in found]
        return list(dict.fromkeys(self._schema.select(found) + kept))

    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        records = self._schema.convert({n: c for n, c in columns.items() if n not in self.kept})
        fields = {name: Texts.from_arrow([columns[name]]) for name in self.kept}
        return records and replace(records, fields=fields)

    def tidy(self, record: Record) -> Record:
        kept = {name: as_text(_value_in(record, name)) for name in self.kept}
        return {**self._schema.tidy(record), **kept}

    def of_string(self, text: str) -> Any:
        return self._schema.of_string(text)

    def unnested(self, record: Record) -> list[Record]:
        return [{**record, **inner} for inner in self._schema.unnested(record)]


def _value_in(record: Record, name: str) -> Any:
    value: Any = record
    for key in [name] if name in record else name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_text(value: Any) -> str:
    """Return the text that a value is kept as, whichever format held it. A missing one has none."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value)
    if isinstance(value, (bool, list, dict)):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def as_written(value: Any, kind: pa.DataType) -> Any:
    """Return a value of an Arrow type with its narrow floats as they print: 3.1, not 3.0999999."""
    if isinstance(value, float) and kind in _NARROW_FLOATS:
        return float(str(_NARROW_FLOATS[kind](value)))
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return value | {own.name: as_written(value.get(own.name), own.type) for own in kind}
    if isinstance(value, list) and pa.types.is_map(kind):
        return [(key, as_written(item, kind.item_type)) for key, item in value]
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [as_written(item, kind.value_type) for item in value]
    return as_written(value, kind.value_type) if pa.types.is_dictionary(kind) else value


def values_of(column: pa.ChunkedArray) -> list[Any]:
    """Return a column's values as they print. One without narrow floats is spared the search."""
    values: list[Any] = column.to_pylist()
    return [as_written(v, column.type) for v in values] if "float" in str(column.type) else values


def with_kept_as_text(table: pa.Table, schema: RecordSchema) -> pa.Table:
    """Return a table with a column of text for each kept field, in place of what held those."""
    if not schema.kept:
        return table
    others = {name.split(".")[0] for name in schema.kept}.difference(schema.arrow.names)
    names = [name for name in table.column_names if name not in {*others, *schema.kept}]
    kept = [_text_column(table, name) for name in schema.kept]
    return pa.Table.from_arrays([*map(table.column, names), *kept], [*names, *schema.kept])


def _text_column(table: pa.Table, name: str) -> pa.ChunkedArray | pa.Array:
    outer, *inner = [name] if name in table.column_names else name.split(".")
    column = table[outer] if outer in table.column_names else pa.nulls(len(table))
    for key in inner:
        is_there = pa.types.is_struct(column.type) and key in column.type.names
        column = pc.struct_field(column, [key]) if is_there else pa.nulls(len(table))
    if column.type in (pa.string(), STRING, pa.bool_()) or pa.types.is_integer(column.type):
        return pc.coalesce(column.cast(STRING), column_of([""], STRING)[0])
    return column_of(list(map(as_text, values_of(column))), STRING)
