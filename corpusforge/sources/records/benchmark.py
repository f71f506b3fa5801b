"""The records of a benchmark, in which every piece of text is an item."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa

from corpusforge.sources.records.broken import BadRecord, Place, report
from corpusforge.sources.records.schema import STRING, Record, RecordSchema, utf8
from corpusforge.sources.slices import texts_of
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records

_LONGEST_NAME = 12  # characters, which are too few to be sought


class EveryString(RecordSchema):
    """Each string in a record is a document, wherever it is. A record may be any value."""

    _KEY = "any string"  # no field has this name, so no record counts as regular
    arrow = pa.schema({_KEY: STRING})
    description = "every string"

    def select(self, found: Collection[str]) -> list[str]:
        return list(found)

    def reads(self, name: str) -> bool:
        return True

    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        strings = columns[self._KEY]
        return None if strings.null_count else Records(Texts.from_arrow([strings]))

    def repair(self, records: Iterable[tuple[int, Any]], place: Callable[[int], Place]) -> Records:
        strings, broken = list[str](), []
        for position, record in records:
            if isinstance(record, BadRecord):
                broken.append(report(place(position), record, self.skips))
            else:
                _collect([record], strings)
        return Records(texts_of(list(map(utf8, strings))), broken=broken)

    def tidy(self, record: Record) -> Record:
        return record

    def of_string(self, text: str) -> Record:
        return {self._KEY: text}


def _collect(values: Iterable[Any], strings: list[str]) -> None:
    """Append the strings in order, with each key that is more than a field's name."""
    for value in values:
        if isinstance(value, str):
            strings.append(value)
        elif isinstance(value, dict):
            strings += filter(_is_text, value)
            _collect(value.values(), strings)
        elif isinstance(value, list | tuple):
            _collect(value, strings)
        elif isinstance(value, bytes):
            with suppress(UnicodeDecodeError):  # as an image is
                strings.append(value.decode())


@lru_cache
def _is_text(key: str) -> bool:
    return len(key) > _LONGEST_NAME and (" " in key or not key.isascii())
