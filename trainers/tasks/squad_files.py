"""Questions on a passage: SQuAD 1.1 and 2.0, or one record for each question."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from corpusforge.sources.records.broken import Place
from corpusforge.trainers.tasks.files import Reading, TaskFile, TaskRecord, read_records
from corpusforge.trainers.tasks.labelled_files import read_label


class Query(NamedTuple):
    """A question on a passage, with its answers."""

    place: Place
    id: str
    question: str
    passage: str
    answers: list[str]  # none if the passage has no answer
    start: int | None  # of the first answer, in characters


def read_queries(file: TaskFile, reading: Reading) -> list[Query]:
    records = read_records(file, lambda names: "context" in names and "question" in names)
    if len(records) == 1 and "data" in records[0].fields:
        records = list(_flatten(records[0]))
    return [_query(record, number) for number, record in enumerate(records, 1)]


def _flatten(root: TaskRecord) -> Iterator[TaskRecord]:
    place = Place(root.place.file, 1, "question")
    for article in root.items("data"):
        for content in TaskRecord.of(place, article).items("paragraphs"):
            paragraph = TaskRecord.of(place, content)
            for question in paragraph.items("qas"):
                fields = TaskRecord.of(place, question).fields
                yield TaskRecord(place, fields | {"context": paragraph.get("context")})
                place = place._replace(number=place.number + 1)


def _query(record: TaskRecord, number: int) -> Query:
    if "1" in record.fields:
        raise record.error("no header: name the columns context, question and answer")
    answers = _answers(record)
    start = None
    if answers and answers[0].fields.get("answer_start") not in (None, ""):
        written = read_label(answers[0], "answer_start")
        if not written.isdecimal():
            raise record.error(f"answer_start is {written}: give a count of characters")
        start = int(written)
    return Query(
        record.place,
        record.text("id") if "id" in record.fields else str(number),
        record.text("question").strip(),
        record.text("context"),
        [answer.text("text") for answer in answers],
        start,
    )


def _answers(record: TaskRecord) -> list[TaskRecord]:
    """Return the answers in SQuAD's list, in the lists of `datasets`, or in a single `answer`."""
    found: list[Any]
    if "answer" in record.fields:
        is_empty = record.fields["answer"] is None or not record.text("answer").strip()
        found = [] if is_empty else [record.fields | {"text": record.text("answer")}]
    elif isinstance(record.get("answers"), dict):
        columns = TaskRecord.of(record.place, record.get("answers"))
        found = [{"text": text} for text in columns.items("text")]
        if found and columns.fields.get("answer_start"):
            found[0]["answer_start"] = columns.items("answer_start")[0]
    else:
        found = [{"text": a} if isinstance(a, str) else a for a in record.items("answers")]
    return [TaskRecord.of(record.place, answer) for answer in found]
