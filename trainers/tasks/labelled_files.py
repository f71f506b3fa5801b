"""Sentences or pairs with a class or a score: GLUE's files, LCQMC's, and a user's own."""

import unicodedata
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.sources.records.broken import Place
from corpusforge.trainers.tasks.files import Reading, TaskFile, TaskRecord, is_number, read_records

_MRPC, _QQP, _LCQMC = ("#1 string", "#2 string"), ("question1", "question2"), ("1", "2")
_TEXTS = (
    *(_MRPC, _QQP, ("sentence1", "sentence2"), ("premise", "hypothesis"), ("question", "sentence")),
    *(("text", "text_pair"), ("text1", "text2"), ("text_a", "text_b")),
    *(("sentence",), ("text",), ("text_a",)),
)
_LABELS = ("gold_label", "label", "is_duplicate", "quality", "score")


class Columns(NamedTuple):
    """The fields that hold the texts and the label."""

    texts: tuple[str, ...]
    label: str

    @property
    def is_paraphrase(self) -> bool:
        return self.texts in (_MRPC, _QQP, _LCQMC)


_HEADERLESS = {2: Columns(("1",), "2"), 3: Columns(_LCQMC, "3"), 4: Columns(("4",), "2")}  # CoLA


class Labelled(NamedTuple):
    """A sentence or a pair, with its class or score."""

    place: Place
    texts: tuple[str, ...]
    label: str
    columns: Columns


def read_labelled(file: TaskFile, reading: Reading) -> list[Labelled]:
    if len(reading.text_fields) > 2:
        raise CorpusforgeError("give --text-field once for sentences, or twice for pairs")
    records = read_records(file, lambda names: _is_header(names, reading))
    if not records:
        return []
    columns = _named_columns(records[0].fields, reading) or _headerless_columns(records, reading)
    # In a column of classes, `datasets` writes -1 for a row that has none.
    kept = [r for r in records if columns.label not in r.classes or r.get(columns.label) != -1]
    if len(kept) < len(records):
        say(f"{file.name}: rows skipped for having no label (-1): {len(records) - len(kept)}.")
    return [
        Labelled(
            record.place,
            tuple(record.text(name) for name in columns.texts),
            read_label(record, columns.label),
            columns,
        )
        for record in kept
    ]


def read_label(record: TaskRecord, *names: str) -> str:
    if not (label := as_label(record.text(*names))):
        raise record.error("the label is empty: fill it in, or remove the row")
    return label


def as_label(text: str) -> str:
    """Return the one spelling of a label. A spreadsheet's 1.0 is the label 1."""
    label = unicodedata.normalize("NFC", text.strip())
    if is_number(label) and not (label.isascii() and label.isdigit()):  # a code keeps its zeros
        number = Decimal(label)
        return str(int(number)) if number == int(number) else label
    return label


def _is_header(names: Collection[str], reading: Reading) -> bool:
    columns = _named_columns(names, reading)
    return columns is not None and not is_number(columns.label)


def _named_columns(names: Collection[str], reading: Reading) -> Columns | None:
    given = tuple(name.casefold() for name in reading.text_fields)
    texts = [pair for pair in ([given] if given else _TEXTS) if all(n in names for n in pair)]
    wanted = [reading.label_field.casefold()] if reading.label_field else _LABELS
    labels = [name for name in wanted if name in names]
    return Columns(texts[0], labels[0]) if texts and labels else None


def _headerless_columns(records: list[TaskRecord], reading: Reading) -> Columns:
    """Return the usual columns if the first label is a number or recurs, and no text is an id."""
    first, *others = (record.fields for record in records)
    is_table = "1" in first
    columns = _HEADERLESS.get(len(first))
    if columns and is_table and not (reading.text_fields or reading.label_field):
        label = first[columns.label]
        is_data = is_number(label) or any(row[columns.label] == label for row in others)
        is_cola = all(
            row.get("3", "").strip() in ("", "*", "?", "??", "*?", "?*") for row in others
        )
        has_ids = any(all(is_number(r.fields[name]) for r in records) for name in columns.texts)
        if is_data and not has_ids and (len(first) < 4 or is_cola):
            return columns
    found = ", ".join(name[:30] for name in (first.values() if is_table else first))
    raise records[0].error(
        f"cannot tell the text and the label among {found}: give --text-field and --label-field, "
        "each with a name or, in a table without a header, a column's number"
    )
