"""Records that hold one text and perhaps spans of it, or a conversation to be read as one."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import view_numbers
from corpusforge.sources.markers import without_end_markers
from corpusforge.sources.records.broken import BadRecord, WrongField
from corpusforge.sources.records.schema import (
    STRING,
    Record,
    RecordSchema,
    is_conversation,
    lengths_of,
    list_in,
    listed,
    require,
    shown,
    string_in,
)
from corpusforge.sources.records.turns import (
    DIALOGUE_FIELDS,
    as_document,
    first_turns,
)
from corpusforge.sources.settings import Input
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records, Spans

SPANS = pa.list_(pa.list_(pa.int64()))
_SYSTEM = "system"  # beside the turns, as ShareGPT has it
_EXCHANGE = ("prompt", "completion")  # as trl has them
NAME_THE_FIELD = "name the text's field with --text-field, as a.b if it is nested"


class TextRecords(RecordSchema):
    """Records with a text field, and a field for each kind of span.

    A conversation is one text. Unless a field is named, it is looked for where there is no text.
    """

    def __init__(self, text_field: str, span_fields: Sequence[str]) -> None:
        self.text_field = text_field
        self.span_fields = list(dict.fromkeys(span_fields))
        # "a.b" is a field of that name if there is one, and otherwise b inside a.
        self.outer, *self.inner = text_field.split(".")
        nested = reduce(lambda kind, name: pa.struct({name: kind}), self.inner[::-1], STRING)
        fields = {**dict.fromkeys(span_fields, SPANS), self.outer: nested, text_field: STRING}
        self.arrow = pa.schema(fields)
        self.description = f'text from field "{text_field}"'
        if span_fields:
            self.description += f", spans from {listed(self.span_fields)}"
        elif text_field == Input().text_field:
            self.stand_ins = [*DIALOGUE_FIELDS, *_EXCHANGE, _SYSTEM]
            self.description += " or from conversations"

    def select(self, found: Collection[str]) -> list[str]:
        has_dialogue = any(name in found for name in DIALOGUE_FIELDS)
        if self.stand_ins and (has_dialogue or all(name in found for name in _EXCHANGE)):
            return list(filter(self.reads, found))
        is_nested = self.outer in found and self.text_field not in found
        if not is_nested and self.text_field not in found:
            _explain_absence(self.text_field, found)
        text = self.outer if is_nested else require(self.text_field, found, NAME_THE_FIELD)
        fix = "every record needs its spans there, or null"
        return [text, *(require(name, found, fix) for name in self.span_fields)]

    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        if not columns.keys() & {self.text_field, self.outer}:
            return None
        strings = self._text_column(columns)
        if strings.null_count or any(columns[name].null_count for name in self.span_fields):
            return None
        texts = Texts.from_arrow([strings])
        spans = {}
        for name in self.span_fields:
            if (converted := _byte_spans(columns[name], texts)) is None:
                return None
            spans[name] = converted
        return Records(texts if spans else without_end_markers(texts), spans=spans)

    def of_string(self, text: str) -> Record:
        return {self.text_field: text}

    def unnested(self, record: Record) -> list[Record]:
        """Return a record for each item of a list above the text, as in {"a": [{"text": ...}]}."""
        if self.text_field in record or self.span_fields:
            return [record]
        return _each_in(record, [self.outer, *self.inner])

    def _text_column(self, columns: Mapping[str, pa.Array]) -> pa.Array:
        flat = columns.get(self.text_field)
        if flat is not None and (self.outer not in columns or flat.null_count < len(flat)):
            return flat
        return reduce(lambda column, _: column.flatten()[0], self.inner, columns[self.outer])

    def _text_in(self, record: Record) -> str:
        if self.stand_ins:
            return self._usual_text_in(record)
        path = self.text_field if self.text_field in record else self.outer
        value = record[path]
        for name in self.inner if path != self.text_field else ():
            if value is None or _names_the_turns(value, name):
                break
            found = [f"{path}.{key}" for key in value] if isinstance(value, dict) else [path]
            path = require(f"{path}.{name}", found, NAME_THE_FIELD)
            value = value[name]
        if isinstance(value, list) and not self.span_fields:
            return as_document(value)
        return string_in({self.text_field: value}, self.text_field)

    def _usual_text_in(self, record: Record) -> str:
        """Return the text, or if that is missing or empty, the first conversation with turns."""
        text = record.get(self.text_field)
        if text is None or text == "":
            try:
                turns = _turns_in(record, has_text_field=self.text_field in record)
            except BadRecord as error:
                raise WrongField(
                    f'no field "{self.text_field}", and {error}; {NAME_THE_FIELD}'
                ) from None
            system = record.get(_SYSTEM) if turns else None
            return as_document([system, *turns] if isinstance(system, str) else turns)
        if is_conversation(text):
            return as_document(text)
        if isinstance(text, list):
            raise WrongField(
                f'field "{self.text_field}" must be a string, not {shown(text)}: give each '
                'document a record of its own, or call the field "turns" if it is a conversation'
            )
        return string_in(record, self.text_field)

    def tidy(self, record: Record) -> Record:
        text = self._text_in(record)
        spans = {
            name: [_tidy_span(span, name, len(text)) for span in list_in(record, name)]
            for name in self.span_fields
        }
        return {self.text_field: text, **spans}


def _turns_in(record: Record, has_text_field: bool) -> list[Any]:
    """Return the turns of a record's first conversation, or else its prompt and completion."""
    names = [name for name in DIALOGUE_FIELDS if name in record]
    if has_text_field:  # beside a text, "turns" may well be a number or a word
        names = [name for name in names if _is_list(record[name])]
    if (turns := first_turns(record, names)) or not all(name in record for name in _EXCHANGE):
        return turns
    prompt, completion = (record[name] or "" for name in _EXCHANGE)
    if isinstance(prompt, str) and isinstance(completion, str):
        return [prompt + completion]  # which goes on where the prompt stops
    parts = (part if isinstance(part, list) else [part] for part in (prompt, completion))
    return [turn for part in parts for turn in part]


def _is_list(value: Any) -> bool:
    """Return whether a value is a list, or a table's cell that holds messages as JSON."""
    return isinstance(value, list) or (isinstance(value, str) and value.startswith('[{"'))


def _each_in(value: Any, path: list[str]) -> list[Any]:
    """Return the value once for each item of the lists along the path, with the item in place."""
    if isinstance(value, list) and not _names_the_turns(value, path[0]):
        return [single for item in value for single in _each_in(item, path)]
    if len(path) == 1 or not isinstance(value, dict) or path[0] not in value:
        return [value]
    return [{path[0]: inner} for inner in _each_in(value[path[0]], path[1:])]


def _names_the_turns(value: Any, name: str) -> bool:
    """Return whether this field of each item is what is said in a conversation."""
    return name in ("content", "value") and is_conversation(value)


def _explain_absence(field: str, found: Collection[str]) -> None:
    """Say so if the record has the field one level down, or a conversation under another name."""
    missing = f'no field "{field}" (found: {listed(found)})'
    for name, value in found.items() if isinstance(found, dict) else ():
        if is_conversation(value):
            raise WrongField(f'{missing}; "{name}" holds a conversation: give --text-field {name}')
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict) and field in inner:
            holder = "the list" if isinstance(value, list) else "the field"
            raise WrongField(
                f'{missing}; {holder} "{name}" has it: give --text-field {name}.{field}'
            )


def _tidy_span(span: Any, field: str, length: int) -> list[int]:
    match span:
        case (
            [int(start), int(end)]
            | [int(start), int(end), _]
            | {"start": int(start), "end": int(end)}
        ) if bool not in (type(start), type(end)):
            if 0 <= start <= end <= length:
                return [start, end]
            problem = "is reversed" if start > end else f"is outside the text's {length} characters"
            raise BadRecord(
                f'span [{start}, {end}] in "{field}" {problem}; spans count code points'
            )
    raise BadRecord(
        f'a span in "{field}" must be [start, end] or {{"start": ..., "end": ...}} '
        f"in whole numbers, not {shown(span)}"
    )


def _byte_spans(column: pa.ListArray, texts: Texts) -> Spans | None:
    """Return spans of characters as spans of bytes, or None if one is not regular."""
    pairs = column.flatten()
    numbers = pairs.flatten()
    if pairs.null_count or numbers.null_count or np.any(lengths_of(pairs) != 2):
        return None
    starts, stops = view_numbers(numbers).reshape(-1, 2).T
    owners = np.repeat(np.arange(len(column)), lengths_of(column))
    # Where each character starts. The first byte of padding stands for the end of the last text.
    positions = np.flatnonzero(texts.data[: texts.offsets[-1] + 1] & 0xC0 != 0x80)
    firsts = np.searchsorted(positions, texts.offsets)
    if np.any((starts < 0) | (starts > stops) | (stops > np.diff(firsts)[owners])):
        return None
    return Spans(positions[firsts[owners] + starts], positions[firsts[owners] + stops])
