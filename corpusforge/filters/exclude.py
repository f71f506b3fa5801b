"""The lists of --exclude, which name documents by the value of a field."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.filters.columns import is_true, list_items, text_column
from corpusforge.kernels.arrays import Bools, Int64s, to_arrow
from corpusforge.sources.formats.csv_layout import find_header
from corpusforge.storage.decoding import decode_text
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
        owners, items, _ = list_items(column)
        keys = _as_keys(pa.concat_arrays([column, items]))
        # A hash table of one part's values is far quicker to make than one of a long list.
        places = np.flatnonzero(is_true(pc.is_in(self.values, keys)))
        found = is_true(pc.is_in(keys, self.values.take(to_arrow(places))))
        found[owners[found[len(column) :]]] = True
        return found[: len(column)], places


def _as_keys(values: pa.Array) -> pa.Array:
    """Return values as they are compared. pandas turns the id 7 into 7.0 if another is missing."""
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(values), r"^(-?\d+)\.0$", r"\1")


def read_exclusions(given: Mapping[str, Any] | Sequence[str]) -> Iterator[Exclusion]:
    """Read each "FIELD=FILE", or a mapping from fields to files or to the values themselves."""
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else (str(own).partition("=")[::2] for own in given)
    )
    for field, source in pairs:
        is_file = isinstance(source, str | os.PathLike)
        if not field or not (source if is_file else isinstance(source, Iterable)):
            raise CorpusforgeError("--exclude takes a field and a list, as in url=takedowns.txt")
        found: Iterable[Any] = _read_list(field, os.fspath(source)) if is_file else source
        values = _as_keys(text_column(sorted({str(own).strip() for own in found} - {""}))).unique()
        yield Exclusion(field, public_name(os.fspath(source)) if is_file else "a list", values)


def _read_list(field: str, path: str) -> list[str]:
    """Return a file's lines, or the field's column if it is a table whose header names that."""
    place, advice = locate(path), "a list for --exclude is UTF-8 text, with a value on each line"
    if not place.is_file():
        raise CorpusforgeError(f"there is no file {place}: {advice}")
    with place.reading():
        data = place.read_bytes()
    try:
        text = decode_text(data).lstrip()
        if "\0" in text or text.startswith(("{", "[")):
            raise ValueError
        if (column := _column_in(text, field)) is not None:
            return column
        lines = [line.strip() for line in text.split("\n")]
        signs_of_a_table = ',;\t"' if path.lower().endswith((".csv", ".tsv")) else "\t"
        if set(signs_of_a_table) & set("".join(lines)):
            raise ValueError
        return lines
    except ValueError:
        raise CorpusforgeError(
            f"cannot read {place}: {advice}, or well-formed CSV with a column {field}"
        ) from None


def _column_in(text: str, field: str) -> list[str] | None:
    """Return the cells under the header that names the field, or None if there is no header."""
    data, wanted = text.encode(), field.casefold()
    header = find_header(data, ",;\t", lambda names: wanted in map(str.casefold, names))
    if not header or (len(header.names) == 1 and b"\n" in data[: header.start]):  # only a value
        return None
    names = header.names if field in header.names else list(map(str.casefold, header.names))
    column = names.index(field if field in names else wanted)
    lines = io.StringIO(data[header.start :].decode())
    rows = [cells for _, cells in replace(header, quoting=True).rows(lines)]
    if None in rows:
        raise ValueError
    return [cells[column] for cells in rows if cells and column < len(cells)]
