"""A task file as text, or as records that know their line, through the readers of `build`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.sources.discover.listings import list_files
from corpusforge.sources.discover.signatures import read_head
from corpusforge.sources.formats.arrow import arrow_tables
from corpusforge.sources.formats.blocks import Block, require_no_hole
from corpusforge.sources.formats.csv import rows_in
from corpusforge.sources.formats.csv_layout import (
    DELIMITERS,
    LINE,
    find_header,
    first_row,
    with_quoting,
)
from corpusforge.sources.formats.json import ARRAY, values_in, without_brackets
from corpusforge.sources.formats.parquet import parquet_table
from corpusforge.sources.names import named_format, suffix_of
from corpusforge.sources.records.broken import BadRecord, Place
from corpusforge.sources.records.schema import SURROGATE, shown
from corpusforge.sources.streams import (
    NAME_THE_ENCODING,
    InputFile,
    chunks,
    codec_name,
)

WITH_LISTS = ("JSON", "JSON Lines", "Parquet", "Arrow")  # formats whose fields may hold lists
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")


@dataclass(frozen=True)
class Reading:
    """What a user can say about a file."""

    encoding: str = "utf-8"
    text_fields: Sequence[str] = ()
    label_field: str | None = None


class TaskFile(NamedTuple):
    """A file of examples. Its text has \\n for every line break, and is empty if it is binary."""

    source: InputFile
    text: str

    @property
    def name(self) -> str:
        return self.source.location.label

    @property
    def suffix(self) -> str:
        return suffix_of(self.source.name)

    @property
    def format(self) -> str:
        return self.source.format

    def lines(self) -> Iterator[tuple[Place, str]]:
        for number, line in enumerate(self.text.split("\n"), 1):
            yield Place(self.name, number), line


class TaskRecord(NamedTuple):
    """The fields of one example, and where it stands."""

    place: Place
    fields: dict[str, Any]  # by their names in lower case
    classes: Mapping[str, list[str]] = {}  # by field, the names that its numbers stand for

    @classmethod
    def of(cls, place: Place, content: Any) -> "TaskRecord":
        if isinstance(content, BadRecord):
            raise CorpusforgeError(f"{place}: {content}")
        if not isinstance(content, dict):
            raise CorpusforgeError(f"{place}: a record must be a JSON object, not {shown(content)}")
        return cls(place, {key.strip().casefold(): value for key, value in content.items()})

    def error(self, problem: str) -> CorpusforgeError:
        return CorpusforgeError(f"{self.place}: {problem}")

    def get(self, *names: str) -> Any:
        """Return the first of these fields that the record has."""
        for name in names:
            if self.fields.get(name) is not None:
                return self.fields[name]
        found = ", ".join(name for name, value in self.fields.items() if value is not None)
        raise self.error(f'no field "{names[0]}" (found: {found}): add it, or rename one')

    def text(self, *names: str) -> str:
        return self.as_text(self.get(*names), names[0])

    def as_text(self, value: Any, name: str) -> str:
        if not isinstance(value, str | int | float) or value != value:
            raise self.error(f'"{name}" must be text, not {shown(value)}')
        return SURROGATE.sub("\ufffd", value) if isinstance(value, str) else json.dumps(value)

    def items(self, *names: str) -> list[Any]:
        if not isinstance(value := self.get(*names), list):
            raise self.error(f'"{names[0]}" must be a JSON list, not {shown(value)}')
        return value


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


def open_file(argument: str, reading: Reading) -> TaskFile:
    listing = list_files(argument)
    if listing.kind != "file":
        raise CorpusforgeError(f"{listing.label} is a {listing.kind}: name one file")
    ((name, location),) = listing.files.items()
    head = read_head(location, codec_name(reading.encoding))
    file = InputFile(location, name, named_format(name) or "", head.compression, head.encoding)
    if (found := head.signature) and found.kind == "table":
        return TaskFile(file._replace(format=found.name), "")
    if found and found.kind == "archive":
        raise CorpusforgeError(f"{location} is a {found.name} archive: name one file in it")
    if found and found.kind not in ("records", "prose"):
        raise CorpusforgeError(f"{location} {found.problem}")
    try:
        text = b"".join(data for data, _ in chunks(file)).decode("utf-8-sig")
    except UnicodeError:
        raise CorpusforgeError(f"{location}: not utf-8 text; {NAME_THE_ENCODING}") from None
    text = re.sub("\r\n?", "\n", text)
    require_no_hole(Block(file, text.encode()))
    return TaskFile(file, text)


def read_records(file: TaskFile, is_header: Callable[[Collection[str]], bool]) -> list[TaskRecord]:
    """Return JSON objects or a table's rows. Without a header, the columns are "1", "2", ..."""
    if file.format in ("Parquet", "Arrow"):
        return _columnar_records(file.source)
    block = Block(file.source, file.text.encode())
    if file.format in ("JSON", "JSON Lines"):
        values, place = values_in(block := without_brackets(block))
        if block.file.format == ARRAY:  # which may all be on one line
            return [
                TaskRecord.of(
                    place(at) if isinstance(value, BadRecord) else Place(file.name, n, "record"),
                    value,
                )
                for n, (at, value) in enumerate(values, 1)
            ]
        return [TaskRecord.of(place(offset), value) for offset, value in values]
    if file.format not in ("CSV", "TSV", "text"):
        raise CorpusforgeError(
            f"cannot tell the format of {file.name}: its name must end in .csv, .tsv or .jsonl"
        )
    return _table_records(file, block.data, is_header)


def _columnar_records(file: InputFile) -> list[TaskRecord]:
    records: list[TaskRecord] = []
    with file.location.reading():
        for table in arrow_tables(file, list) if file.format == "Arrow" else [parquet_table(file)]:
            classes = _class_names(table.schema)
            for row in table.to_pylist():
                place = Place(file.location.label, len(records) + 1, "row")
                records.append(TaskRecord.of(place, row)._replace(classes=classes))
    return records


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each column that `datasets` saved as a ClassLabel, or as lists of one."""
    classes = {}
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # another program's file
        for name, kind in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            item = kind[0] if isinstance(kind, list) else kind.get("feature", kind)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                classes[name.strip().casefold()] = list(item["names"])
    return classes


def _table_records(
    file: TaskFile, data: bytes, is_header: Callable[[Collection[str]], bool]
) -> list[TaskRecord]:
    delimiters = DELIMITERS["CSV" if file.format == "CSV" else "TSV"]
    layout = find_header(data, delimiters, lambda names: is_header([n.casefold() for n in names]))
    if layout:
        if titles := sum(bool(line.strip()) for line in LINE.findall(data, 0, layout.start)) - 1:
            say(f"{file.name}: lines skipped above the header: {titles}.")
        names = [name.casefold() for name in layout.names]
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise CorpusforgeError(f'{file.name}: two columns are "{twice[0]}": rename one')
    elif layout := first_row(data, delimiters):
        # Only in a header does a quote show that cells are quoted.
        layout = replace(layout, start=0, quoting=layout.delimiter != "\t")
        names = [str(number + 1) for number in range(len(layout.names))]
    else:
        return []
    body = Block(file.source, data[layout.start :], line=data.count(b"\n", 0, layout.start) + 1)
    layout = with_quoting(layout, lambda _: [body.data], file.name, "save it as CSV or JSON Lines")
    return [
        TaskRecord.of(
            Place(file.name, line),
            row if isinstance(row, BadRecord) else dict(zip(names, row, strict=False)),
        )
        for line, row in rows_in(body, layout)
    ]
