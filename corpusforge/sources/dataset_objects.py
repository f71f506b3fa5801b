"""Inputs that are objects: tables and iterables. Only their users import their libraries."""

import json
import math
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.blocks import after, cut_stream
from corpusforge.sources.json_records import BOUNDARY, JsonReader
from corpusforge.sources.locations import InputLocation
from corpusforge.sources.pieces import PIECE_BYTES, Portion
from corpusforge.sources.shapes import Shape
from corpusforge.sources.streams import Chunk, InputFile
from corpusforge.sources.tables import batch_rows, copied, select, table_portions
from corpusforge.sources.unpacking import CHUNK_BYTES


class Indexed:
    """An Arrow table, or a Dataset in the order that select, shuffle and filter left it in."""

    def __init__(self, name: str, dataset: Any, shape: Shape) -> None:
        self.name, self._dataset, self._shape = name, dataset, shape
        # A Dataset's rows may be only some of the table behind it.
        stored = getattr(dataset, "data", dataset)
        size = stored.nbytes * len(dataset) // max(1, stored.num_rows)
        self.location = InputLocation(f"the {name}", "", size)

    def checksum(self) -> str:
        digest = xxhash.xxh3_128()
        for table in self._tables(PIECE_BYTES):
            digest.update(copied(table).to_batches()[0].serialize())
        return digest.hexdigest()

    def portions(self, length: int) -> Iterator[Portion]:
        return table_portions(self.location, self._tables(length), self._shape, length)

    def _tables(self, length: int) -> Iterator[pa.Table]:
        columns = select(self._shape, self._dataset.column_names, self.location.label)
        rows = batch_rows(len(self._dataset), self.location.size, length)
        if isinstance(whole := self._dataset, pa.Table):
            tables = (whole.slice(first, rows) for first in range(0, len(whole), rows))
        else:
            tables = whole.with_format("arrow", columns).iter(rows)
        return (table.select(columns) for table in tables)


class Spooled:
    """Texts or records, kept as JSON Lines in a temporary file: a second pass might differ."""

    def __init__(self, name: str, examples: Iterable[Any], shape: Shape) -> None:
        self.name, self._reader, self._digest = name, JsonReader(shape), xxhash.xxh3_128()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        label = f"the {name}"
        for row, example in enumerate(examples, 1):
            if isinstance(example, pa.Scalar):
                example = example.as_py()
            if isinstance(example, str) or _is_missing(example):
                example = shape.of_string(example if isinstance(example, str) else "")
            if isinstance(example, Mapping):
                example = {
                    str(k): value if shape.reads(str(k)) else None for k, value in example.items()
                }
                if row == 1:
                    select(shape, list(example), label)
            try:
                line = json.dumps(example, default=_plain).encode() + b"\n"
            except (TypeError, ValueError, RecursionError):
                raise CorpusforgeError(
                    f"{label}, row {row}: the needed fields must hold text, numbers or lists"
                ) from None
            self._file.write(line)
            self._digest.update(line)
        self.location = InputLocation(label, "", self._file.tell())

    def checksum(self) -> str:
        return self._digest.hexdigest()

    def portions(self, length: int) -> Iterator[Portion]:
        file = InputFile(self.location, self.name, "JSON Lines", None, "utf-8")
        return cut_stream(file, self._chunks(), after(BOUNDARY, length), length, self._reader.parse)

    def _chunks(self) -> Iterator[Chunk]:
        for start in range(0, self.location.size, CHUNK_BYTES):
            self._file.seek(start)
            yield Chunk(self._file.read(CHUNK_BYTES), self._file.tell())


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return is_nan or value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def _plain(value: Any) -> Any:
    """Of what JSON has no form for."""
    if _is_missing(value):
        return None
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


def open_dataset(item: Any, shape: Shape) -> Indexed | Spooled:
    if _is_a(item, "datasets", "Dataset"):
        return Indexed("Dataset", item, shape)
    if _is_a(item, "datasets", "IterableDataset"):
        return Spooled("IterableDataset", item.with_format(None), shape)
    if _is_a(item, "pandas", "DataFrame"):
        frame = item.rename(columns=str)
        if (frame := frame[select(shape, list(frame), "the DataFrame")]).columns.has_duplicates:
            raise CorpusforgeError("the DataFrame has a needed column twice: keep one")
        with suppress(pa.ArrowException, UnicodeError):
            return Indexed("DataFrame", pa.Table.from_pandas(frame, preserve_index=False), shape)
        # A column mixes types, as spans with labels do.
        records = frame.astype(object).where(frame.notna(), None).to_dict("records")
        return Spooled("DataFrame", records, shape)
    if _is_a(item, "polars", "DataFrame", "LazyFrame"):
        needed = select(shape, item.collect_schema().names(), "the DataFrame")
        return Indexed("DataFrame", item.lazy().select(needed).collect().to_arrow(), shape)
    if is_table(item):
        return Indexed("table", pa.table(item), shape)
    if isinstance(item, Iterable) and not isinstance(item, Mapping | bytes):
        return Spooled("list" if isinstance(item, list | tuple) else "iterator", item, shape)
    raise CorpusforgeError(
        "an input must be a path, a URL, texts, records, a table or one split of a dataset, not "
        + type(item).__name__
    )
