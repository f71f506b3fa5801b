"""Inputs that are Python's objects: tables, and lists or iterators of texts or records.

The libraries of tables are never imported here, since whoever has such an object has done so.
"""

import json
import math
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.formats.arrow import batch_rows, copied, select, table_slices
from corpusforge.sources.formats.blocks import after, cut_stream
from corpusforge.sources.formats.json import BOUNDARY, JsonReader
from corpusforge.sources.records.fields import as_written
from corpusforge.sources.records.schema import MESSAGES_FIELD, RecordSchema, is_conversation
from corpusforge.sources.slices import SLICE_BYTES, InputSlice
from corpusforge.sources.streams import CHUNK_BYTES, InputFile, StreamChunk
from corpusforge.storage.listing import ListedFile

_LOOKED_AT = 200
_LONG = 60  # bytes
_PATH = re.compile(  # one without spaces, a rooted one, or one with an ending that is no link's
    r"[^\s。，]*[/\\*][^\s。，]*|(~|\.*|\w+:)[/\\].*|(?!.*://).*(\.[a-z][a-z\d]{1,6}|\.[A-Z]{3,5}|/)"
)
_SENTENCE_END = re.compile(r"[.!?。！？।؟][)\]\"'”’]*\s*\Z")


class TableInput:
    """An Arrow table, or a Dataset in the order that select, shuffle and filter left it in."""

    def __init__(self, name: str, dataset: Any, schema: RecordSchema) -> None:
        self.name, self._dataset, self._schema = name, dataset, schema
        # A Dataset's rows may be only some of the table behind it.
        stored = getattr(dataset, "data", dataset)
        size = stored.nbytes * len(dataset) // max(1, stored.num_rows)
        self.location = ListedFile(f"the {name}", "", size)

    def checksum(self) -> str:
        digest = xxhash.xxh3_128()
        for table in self._tables(SLICE_BYTES):
            digest.update(copied(table).to_batches()[0].serialize())
        return digest.hexdigest()

    def slices(self, length: int) -> Iterator[InputSlice]:
        return table_slices(self.location, self._tables(length), self._schema, length)

    def _tables(self, length: int) -> Iterator[pa.Table]:
        columns = select(self._schema, self._dataset.column_names, self.location.label)
        rows = batch_rows(len(self._dataset), self.location.size, length)
        if isinstance(whole := self._dataset, pa.Table):
            tables = (whole.slice(first, rows) for first in range(0, len(whole), rows))
        else:
            tables = whole.with_format("arrow", columns).iter(rows)
        return (table.select(columns) for table in tables)


class SpooledInput:
    """Texts or records, kept as JSON Lines in a temporary file: a second pass might differ."""

    def __init__(self, name: str, examples: Iterable[Any], schema: RecordSchema) -> None:
        self.name, self._reader, self._digest = name, JsonReader(schema), xxhash.xxh3_128()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        label = f"the {name}"
        for row, example in enumerate(examples, 1):
            if isinstance(example, pa.Scalar):
                example = example.as_py()
            if isinstance(example, str) or _is_missing(example):
                example = schema.of_string(example if isinstance(example, str) else "")
            if is_conversation(example):
                example = {MESSAGES_FIELD: example}
            if isinstance(example, Mapping):
                example = {
                    str(k): value if schema.reads(str(k)) else None for k, value in example.items()
                }
                if row == 1:
                    select(schema, list(example), label)
            try:
                line = json.dumps(example, default=_plain).encode() + b"\n"
            except (TypeError, ValueError, RecursionError):
                raise CorpusforgeError(
                    f"{label}, row {row}: the needed fields must hold text, numbers or lists"
                ) from None
            self._file.write(line)
            self._digest.update(line)
        self.location = ListedFile(label, "", self._file.tell())

    def checksum(self) -> str:
        return self._digest.hexdigest()

    def slices(self, length: int) -> Iterator[InputSlice]:
        file = InputFile(self.location, self.name, "JSON Lines", None, "utf-8")
        return cut_stream(file, self._chunks(), after(BOUNDARY, length), length, self._reader.parse)

    def _chunks(self) -> Iterator[StreamChunk]:
        for start in range(0, self.location.size, CHUNK_BYTES):
            self._file.seek(start)
            yield StreamChunk(self._file.read(CHUNK_BYTES), self._file.tell())


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return is_nan or value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def _plain(value: Any) -> Any:
    """Return a plain value in place of one that JSON has no form for."""
    if _is_missing(value):
        return None
    if getattr(value, "dtype", None) in (np.float16, np.float32):
        value = value.astype(str).astype(float)  # as it prints
    return value.tolist() if hasattr(value, "tolist") else bytes.decode(value)


def _is_a(item: Any, package: str, *classes: str) -> bool:
    module = sys.modules.get(package)
    return bool(module) and isinstance(item, tuple(getattr(module, name) for name in classes))


def is_table(item: Any) -> bool:
    return (
        _is_a(item, "datasets", "Dataset", "IterableDataset")
        or _is_a(item, "pandas", "DataFrame")
        or _is_a(item, "polars", "DataFrame", "LazyFrame")
        or _is_a(item, "pyarrow", "Table", "RecordBatch", "RecordBatchReader")
    )


def open_dataset(item: Any, schema: RecordSchema) -> TableInput | SpooledInput:
    if _is_a(item, "datasets", "Dataset"):
        return TableInput("Dataset", item, schema)
    if _is_a(item, "datasets", "IterableDataset"):
        examples = item.with_format(None)
        if schema.kept and item.features:
            kind = pa.struct(own for own in item.features.arrow_schema if schema.reads(own.name))
            examples = (as_written(example, kind) for example in examples)
        return SpooledInput("IterableDataset", examples, schema)
    if _is_a(item, "pandas", "DataFrame"):
        frame = item.rename(columns=str)
        if (frame := frame[select(schema, list(frame), "the DataFrame")]).columns.has_duplicates:
            raise CorpusforgeError("the DataFrame has a needed column twice: keep one")
        with suppress(pa.ArrowException, UnicodeError):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            return TableInput("DataFrame", table, schema)
        # A column mixes types, as spans with labels do.
        narrow = frame.select_dtypes(["float16", "float32"])
        frame = frame.assign(**narrow.astype(str).astype(float))  # as they print
        records = frame.astype(object).where(frame.notna(), None).to_dict("records")
        return SpooledInput("DataFrame", records, schema)
    if _is_a(item, "polars", "DataFrame", "LazyFrame"):
        needed = select(schema, item.collect_schema().names(), "the DataFrame")
        return TableInput("DataFrame", item.lazy().select(needed).collect().to_arrow(), schema)
    if is_table(item):
        return TableInput("table", pa.table(item), schema)
    if isinstance(item, Iterable) and not isinstance(item, Mapping | bytes):
        return SpooledInput("list" if isinstance(item, list | tuple) else "iterator", item, schema)
    raise CorpusforgeError(
        "an input must be a path, a URL, texts, records, a table or one split of a dataset, not "
        + type(item).__name__
    )


def inputs_of(given: Any) -> list[Any]:
    """Return names, tables and iterables of documents, as `open_sources` takes them.

    A mistyped name must never become a corpus. So a list is texts only where that is plain to see,
    and an iterator is texts unless all of it is names.
    """
    is_one = isinstance(given, str | os.PathLike | Mapping) or is_table(given)
    if is_one or not isinstance(given, Iterable):
        return [given]
    if isinstance(given, list | tuple):
        return [given] if _holds_documents(given) else list(given)
    rest = iter(given)
    first = list(islice(rest, _LOOKED_AT))
    if first and all(isinstance(i, os.PathLike) or is_table(i) or _is_path(i) for i in first):
        return [*first, *rest]  # from Path.glob, say
    return [chain(first, rest)]


def _holds_documents(items: Sequence[Any]) -> bool:
    sample = items[:: len(items) // _LOOKED_AT + 1]
    if any(isinstance(item, os.PathLike) or is_table(item) for item in sample):
        return False
    if any(isinstance(item, Mapping) or is_conversation(item) for item in sample):
        return True
    strings = [item for item in sample if isinstance(item, str)]
    paths = list(filter(_is_path, strings))
    has_text = any(_is_text(item, len(items) == 1) for item in strings if item not in paths)
    if has_text and 10 * len(paths) >= len(strings):
        raise CorpusforgeError(
            f"the inputs are texts but for {paths[0]!r:.80}, which looks like a file's name: give "
            "names alone, or texts as [{'text': ...}, ...]"
        )
    if strings and not (has_text or paths):
        raise CorpusforgeError(
            f"no such file or folder: {strings[0]!r:.80}; if these are texts, give iter(texts)"
        )
    return has_text


def _is_path(item: Any) -> bool:
    if not isinstance(item, str):
        return False
    return (len(item) < 256 and bool(_PATH.fullmatch(item))) or os.path.exists(item)  # noqa: PTH110


def _is_text(item: str, is_alone: bool) -> bool:
    """Return whether a string is plainly text. One folder may well be called "Acme Inc."."""
    is_sentence = not is_alone and bool(_SENTENCE_END.search(item))
    return is_sentence or "\n" in item or len(item.encode(errors="replace")) > _LONG
