"""The lists of --exclude, which name documents by the value of a field."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.filters.columns import is_true, text_column
from corpusforge.kernels.arrays import Bools, Int64s, to_arrow
from corpusforge.storage.location import locate
from corpusforge.store.names import public_name


class Exclusion(NamedTuple):
    """One list of the documents to take down."""

    field: str
    name: str  # of the list, as a manifest may show it
    values: pa.Array  # distinct

    def __str__(self) -> str:
        return f"--exclude {self.field}={self.name}"

    @property
    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128(self.field.encode())
        for buffer in self.values.buffers()[1:]:
            digest.update(buffer)
        return digest.hexdigest()

    def find(self, column: pa.Array) -> tuple[Bools, Int64s]:
        """Return which documents are listed, and the places of their values in the list."""
        column = pc.utf8_trim_whitespace(column)
        # A hash table of one part's values is far quicker to make than one of a long list.
        places = np.flatnonzero(is_true(pc.is_in(self.values, column)))
        return is_true(pc.is_in(column, self.values.take(to_arrow(places)))), places


def read_exclusions(given: Mapping[str, Any] | Sequence[str] | str) -> Iterator[Exclusion]:
    """Read each "FIELD=FILE", or a mapping from fields to files or to the values themselves."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [own.partition("=")[::2] for own in ([given] if isinstance(given, str) else given)]
    for field, source in pairs:
        is_file = isinstance(source, str | os.PathLike)
        if not field or (is_file and not source):
            raise CorpusforgeError("--exclude takes a field and a list, as in url=takedowns.txt")
        found: Iterable[Any] = _read_list(field, os.fspath(source)) if is_file else source
        values = text_column(sorted({str(value).strip() for value in found} - {""}))
        yield Exclusion(field, public_name(os.fspath(source)) if is_file else "a list", values)


def _read_list(field: str, path: str) -> list[str]:
    """Return a file's lines, or the field's column if it is CSV whose header names that."""
    place, advice = locate(path), "a list for --exclude is UTF-8 text, with a value on each line"
    if not place.is_file():
        raise CorpusforgeError(f"there is no file {place}: {advice}")
    with place.reading():
        data = place.read_bytes()
    try:
        text = data.decode("utf-8-sig")
        lines = io.StringIO(text, newline=None).readlines()
        if "\0" in text or text.lstrip().startswith(("{", "[")):
            raise ValueError
        if field not in next(csv.reader(lines), []):
            if path.lower().endswith((".csv", ".tsv")) and set(",;\t") & set("".join(lines[:1])):
                raise ValueError
            return lines
        return [row[field] or "" for row in csv.DictReader(lines)]
    except (ValueError, csv.Error):
        raise CorpusforgeError(
            f"cannot read {place}: {advice}, or CSV with commas and a column {field}"
        ) from None
