"""A context and options, of which one is right: COPA as XML or JSON Lines, and a user's own."""

from itertools import count, takewhile
from typing import NamedTuple
from xml.etree import ElementTree

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.records.broken import Place
from corpusforge.trainers.tasks.files import Reading, TaskFile, TaskRecord, read_records
from corpusforge.trainers.tasks.labelled_files import as_label, read_label

_CONNECTIVES = {"cause": "because", "effect": "so"}


class Question(NamedTuple):
    """A context with its options, and the index of the right one."""

    place: Place
    context: str
    options: tuple[str, ...]
    answer: int


def read_choices(file: TaskFile, reading: Reading) -> list[Question]:
    if file.suffix == "xml":
        records = _copa_items(file)
    else:
        records = read_records(file, lambda names: "choice1" in names)
    if records and "1" in records[0].fields:
        raise records[0].error("no header: name the columns context, choice1, ... and label")
    field = (reading.label_field or "label").casefold()
    # The label 1 may be a place or an option's text. The other rows tell which.
    by_text = any(read_label(r, field) not in map(str, range(len(_options(r)))) for r in records)
    return [_question(r, reading, read_label(r, field), by_text) for r in records]


def _copa_items(file: TaskFile) -> list[TaskRecord]:
    """Return the items of COPA's XML as records in SuperGLUE's layout."""
    try:
        items = ElementTree.fromstring(file.text.lstrip()).iter("item")
    except ElementTree.ParseError as error:
        raise CorpusforgeError(f"{file.name} is not valid XML ({error}): correct it") from None
    records = []
    for number, item in enumerate(items, 1):
        place, answer = Place(file.name, number, "item"), item.get("most-plausible-alternative")
        if answer not in ("1", "2"):
            raise CorpusforgeError(f"{place}: most-plausible-alternative must be 1 or 2")
        tags = {"premise": "p", "choice1": "a1", "choice2": "a2"}
        fields = {name: item.findtext(tag) for name, tag in tags.items()}
        labels = {"question": item.get("asks-for"), "label": int(answer) - 1}
        records.append(TaskRecord(place, fields | labels))
    return records


def _question(record: TaskRecord, reading: Reading, label: str, by_text: bool) -> Question:
    options = _options(record)
    texts = list(map(as_label, options))
    positions = [str(index) for index in range(len(options))]
    if label not in positions and label not in texts:
        raise record.error(
            f"the label is {label}: give the right choice's text, or its place from 0 to "
            f"{len(options) - 1}"
        )
    answer = (texts if by_text and label in texts else positions).index(label)

    asked = str(record.fields.get("question")).strip().casefold()
    if asked in _CONNECTIVES:  # COPA's parts make one sentence
        context = f"{record.text('premise').strip().removesuffix('.')} {_CONNECTIVES[asked]}"
        options = [o if o.startswith(("I ", "I'")) else o[:1].lower() + o[1:] for o in options]
    else:
        usual = [n for n in ("context", "premise", "text", "question") if n in record.fields]
        names = [name.casefold() for name in reading.text_fields] or usual or ["context"]
        context = " ".join(record.text(name).strip() for name in names)
    return Question(record.place, context, tuple(options), answer)


def _options(record: TaskRecord) -> list[str]:
    if "choice1" in record.fields:
        names = takewhile(record.fields.__contains__, (f"choice{n}" for n in count(1)))
        values = [record.fields[name] for name in names]
        while values and values[-1] in ("", None):  # other rows have more choices
            values.pop()
    else:
        values = record.items("choices")
    options = [record.as_text(value, "choices").strip() for value in values]
    if len(options) < 2 or not all(options):
        raise record.error("a question needs two or more choices, and none may be empty")
    return options
