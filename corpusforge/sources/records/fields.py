"""The fields other than the text that a build keeps."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.records.schema import STRING, Record, RecordSchema
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records


class WithKeptFields(RecordSchema):
    """Records of another schema, with some more fields kept as text. A record may lack those."""

    def __init__(self, schema: RecordSchema, names: Sequence[str]) -> None:
        if read := [name for name in names if name in schema.arrow.names]:
            raise CorpusforgeError(
                f"field {read[0]} is tokenised: leave it out of --keep-field, --where and --exclude"
            )
        self._schema, self._names, self.description = schema, names, schema.description
        # "a.b" is a field of that name if there is one, and otherwise b inside a.
        self._wanted = {name.split(".")[0]: pa.null() for name in names}
        self._wanted |= dict.fromkeys(names, STRING)
        self.arrow = pa.schema(self._wanted | {field.name: field.type for field in schema.arrow})

    def reads(self, name: str) -> bool:
        return super().reads(name) or self._schema.reads(name)

    def select(self, found: Collection[str]) -> list[str]:
        kept = [name for name in self._wanted if name in found]
        return list(dict.fromkeys(self._schema.select(found) + kept))

    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        if any(name not in columns or columns[name].null_count for name in self._names):
            return None
        records = self._schema.convert({n: c for n, c in columns.items() if self._schema.reads(n)})
        fields = {name: Texts.from_arrow([columns[name]]) for name in self._names}
        return records and replace(records, fields=fields)

    def tidy(self, record: Record) -> Record:
        return {**self._schema.tidy(record), **{n: _as_text(record, n) for n in self._names}}

    def of_string(self, text: str) -> Any:
        return self._schema.of_string(text)

    def unnested(self, record: Record) -> list[Record]:
        return [{**record, **inner} for inner in self._schema.unnested(record)]


def _as_text(record: Record, name: str) -> str:
    value: Any = record
    for key in [name] if name in record else name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
