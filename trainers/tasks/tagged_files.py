"""Sentences with a tag for each word: CoNLL's columns, or records of tokens and tags."""

import re
from itertools import groupby
from typing import NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.records.broken import Place
from corpusforge.trainers.tasks.files import WITH_LISTS, Reading, TaskFile, TaskRecord, read_records

_WORDS, _TAGS = ("tokens", "words"), ("tags", "ner_tags", "labels")
_NO_WORD = re.compile(r"\d+[-.]\d+\t")  # CoNLL-U's ids of contractions and of empty nodes


class Tagged(NamedTuple):
    """A sentence, with a tag for each word."""

    place: Place
    words: list[str]
    tags: list[str]


def read_tagged(file: TaskFile, reading: Reading) -> list[Tagged]:
    words = tuple(name.casefold() for name in reading.text_fields) or _WORDS
    tags = (reading.label_field.casefold(),) if reading.label_field else _TAGS
    first_cells = set(file.text.lstrip().partition("\n")[0].casefold().split())
    has_header = first_cells & set(words) and first_cells & set(tags)
    if file.format not in (*WITH_LISTS, "CSV") and not has_header:
        return _read_conll(file, reading)
    sentences = []
    for record in read_records(file, lambda names: any(name in names for name in words)):
        if isinstance(written := record.get(*tags), str) and written.startswith(("['", '["')):
            raise record.error("the tags are a list printed as text: save the file as JSON Lines")
        sentence = Tagged(record.place, _listed(record, words), _listed(record, tags))
        if len(sentence.words) != len(sentence.tags) or not sentence.words:
            raise record.error(
                f"{len(sentence.words)} tokens and {len(sentence.tags)} tags: give one or more "
                "tokens, and a tag for each"
            )
        sentences.append(sentence)
    is_table = file.format not in WITH_LISTS
    if is_table and len(sentences) > 1 and all(len(sentence.words) == 1 for sentence in sentences):
        raise CorpusforgeError(
            f"{file.name} has one word in each row: put a sentence in each, or write CoNLL, with "
            "no header and a blank line between sentences"
        )
    return sentences


def _listed(record: TaskRecord, names: tuple[str, ...]) -> list[str]:
    """Return the items of a list, or of text with spaces between them."""
    if isinstance(record.get(*names), str):
        return record.text(*names).split()
    items = record.items(*names)
    if classes := record.classes.get(next(n for n in names if record.fields.get(n) is not None)):
        if unnamed := [item for item in items if item not in range(len(classes))]:
            raise record.error(f"the tag {unnamed[0]} is none of the file's {len(classes)} classes")
        items = [classes[int(item)] for item in items]
    return [record.as_text(item, names[0]) for item in items]


def _read_conll(file: TaskFile, reading: Reading) -> list[Tagged]:
    """Read sentences that blank lines end. By default words come first, and tags last."""
    has_tabs = any("\t" in line.strip() for _, line in file.lines())
    rows = [
        (place, [cell for cell in line.rstrip().split("\t" if has_tabs else " ") if cell])
        for place, line in file.lines()
        if not (has_tabs and line.startswith("#") and " " in line.strip() and "\t" not in line)
        and not (file.suffix == "conllu" and _NO_WORD.match(line))
    ]
    sentences, width = [], 0
    for is_word, group in groupby(rows, lambda row: row[1][:1] not in ([], ["-DOCSTART-"])):
        if is_word:
            places, lines = zip(*group, strict=True)
            width = width or max(len(lines[0]), 2)
            for place, cells in zip(places, lines, strict=True):
                if len(cells) != width:
                    raise CorpusforgeError(
                        f"{place}: {len(cells)} columns, not {width}: write a word and its tag on "
                        "each line, and a blank line between sentences"
                    )
            given = (*reading.text_fields, "1")[0], reading.label_field or str(width)
            columns = [_column(file, number, width) for number in given]
            words, tags = ([cells[index].strip() for cells in lines] for index in columns)
            sentences.append(Tagged(places[0], words, tags))
    if width > 2 and all(sentence.words[0].partition("-")[0] == "1" for sentence in sentences):
        raise CorpusforgeError(
            f"{file.name}: the first column numbers the words: give the columns' numbers, as in "
            "--text-field 2 --label-field 4"
        )
    return sentences


def _column(file: TaskFile, number: str, width: int) -> int:
    if not (number.isdecimal() and 1 <= int(number) <= width):
        raise CorpusforgeError(
            f'{file.name} has no column "{number}": without a header, give --text-field and '
            f"--label-field a number from 1 to {width}"
        )
    return int(number) - 1
