"""Records that hold several texts: dialogues, and graded pairs of a query and a title."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Lists, offsets_of, ranges, to_arrow, view_numbers
from corpusforge.sources.records.broken import BadRecord
from corpusforge.sources.records.schema import (
    STRING,
    Record,
    RecordSchema,
    lengths_of,
    list_in,
    listed,
    require,
    shown,
    string_in,
)
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records

ROLE_NAMES = ["user", "assistant", "system"]
ROLES = {
    **dict.fromkeys(["user", "human"], 0),
    **dict.fromkeys(["assistant", "gpt", "bot", "model"], 1),
    **dict.fromkeys(["system", "developer", "tool", "function"], 2),
}
REASONING = ("reasoning_content", "reasoning", "thinking")
CALLS = ("tool_calls", "function_call")
CONTENTS = ("content", "text", "parts")
CONTENT_KEYS = {*CONTENTS, *CALLS}  # a call may stand in place of text
PART_KEYS = ("type", "text", "thinking")
# The null type makes a message with reasoning or a call irregular, so that it reaches `tidy`.
MESSAGES = pa.list_(
    pa.struct({"role": STRING, "content": STRING} | dict.fromkeys(REASONING + CALLS, pa.null()))
)
DIALOGUE_FIELDS = {
    "turns": pa.list_(STRING),
    "messages": MESSAGES,
    "conversations": pa.list_(pa.struct({"from": STRING, "value": STRING})),
    "conversation": MESSAGES,
}
GRADES = {"0": 0, "1": 1, "2": 2, "0.0": 0, "1.0": 1, "2.0": 2}


class Dialogues(RecordSchema):
    """Records with a list of turns, in `field` or in one of the usual fields.

    A speaker who is not in `ROLES` takes a free role, in order. Bare strings alternate.
    """

    def __init__(self, field: str | None) -> None:
        self.fields = [field] if field else list(DIALOGUE_FIELDS)
        self.arrow = pa.schema({field: MESSAGES} if field else DIALOGUE_FIELDS)
        self.tidy_field = field or "messages"
        self.description = f"dialogues from field {' or '.join(map(shown, self.fields))}"

    def select(self, found: Collection[str]) -> list[str]:
        if present := [name for name in self.fields if name in found]:
            return present
        raise BadRecord(
            f"no field {' or '.join(map(shown, self.fields))} (found: {listed(found)}); "
            "name the field that holds the turns with --text-field"
        )

    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        used = [column for column in columns.values() if column.null_count < len(column)]
        dialogues = (used or list(columns.values()))[0]
        turns = dialogues.flatten()
        if len(used) > 1 or dialogues.null_count or turns.null_count:
            return None
        lengths = lengths_of(dialogues)
        if turns.type == STRING:
            roles = ranges(np.zeros_like(lengths), lengths) % 2
        else:
            speakers, turns, *_ = turns.flatten()
            speakers = speakers.dictionary_encode()
            names = speakers.dictionary.to_pylist()
            if speakers.null_count or turns.null_count or not ROLES.keys() >= set(names):
                return None
            roles = np.array([ROLES[name] for name in names])[view_numbers(speakers.indices)]
        return Records(
            Texts.from_arrow([turns]), Lists(roles.astype(np.uint8), offsets_of(lengths))
        )

    def tidy(self, record: Record) -> Record:
        turns = first_turns(record, self.select(record))
        said = [_speaker_and_text(turn, index) for index, turn in enumerate(turns)]
        speakers = dict.fromkeys(speaker for speaker, _ in said)
        taken = {ROLES.get(speaker) for speaker in speakers}
        free = (name for name in ROLE_NAMES if ROLES[name] not in taken)
        roles = {who: who if who in ROLES else next(free, "system") for who in speakers}
        return {self.tidy_field: [{"role": roles[who], "content": text} for who, text in said]}


def first_turns(record: Record, names: list[str]) -> list[Any]:
    """Return the turns in the first of these fields that has any. Another may hold their count."""
    names = [name for name in names if not _is_number(record[name])] or names
    return next(filter(None, (list_in(record, name) for name in names)), [])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and value.isdigit())


def as_document(turns: list[Any]) -> str:
    """Return what is said in a conversation, with a line break between turns and no speakers."""
    return _lines(_speaker_and_text(turn, 0)[1] for turn in turns)


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def _speaker_and_text(turn: Any, index: int) -> tuple[str, str]:
    match turn:
        case str() | None:
            return ROLE_NAMES[index % 2], turn or ""
        case {"role": str(speaker) | int(speaker)} if not CONTENT_KEYS.isdisjoint(turn):
            calls = [_as_json(turn[key]) for key in CALLS if turn.get(key)]
            thought = next((turn[key] for key in REASONING if isinstance(turn.get(key), str)), "")
            content = next((turn[key] for key in CONTENTS if turn.get(key) is not None), None)
            return str(speaker).lower(), _lines([thought, _said(content), *calls])
        case {"from": str(speaker) | int(speaker), "value": content}:
            return str(speaker).lower(), _said(content)
    raise BadRecord(
        f"a turn must be a string, or have role and content, or from and value, not {shown(turn)}"
    )


def _said(content: Any) -> str:
    """Return a turn's content as text. A number, or an object such as a tool's result, is JSON."""
    is_object = isinstance(content, dict) and content.keys().isdisjoint(PART_KEYS)
    return _as_json(content) if is_object or isinstance(content, int | float) else _text_of(content)


def _text_of(content: Any) -> str:
    """Return a turn's text. Of a list of parts, texts, reasoning and tool calls are kept."""
    match content:
        case str() | None:
            return content or ""
        case {"text": str(text)} | {"thinking": str(text)}:
            return text
        case {"type": str(kind)} if kind != "text":
            return _as_json(content) if kind.startswith(("tool", "function")) else ""
        case list() if not any(isinstance(part, list) for part in content):
            return _lines(map(_text_of, content))
    raise BadRecord(f"a turn's content must be a string or a list of parts, not {shown(content)}")


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


class GradedPairs(RecordSchema):
    """Records with a query, a title, and a grade for how well they match."""

    arrow = pa.schema({"query": STRING, "title": STRING, "grade": pa.int64()})
    description = 'graded pairs from fields "query", "title" and "grade"'

    def select(self, found: Collection[str]) -> list[str]:
        fix = "a graded pair needs query, title and grade"
        return [require(name, found, fix) for name in self.arrow.names]

    def convert(self, columns: Mapping[str, pa.Array]) -> Records | None:
        if any(column.null_count for column in columns.values()):
            return None
        grades = view_numbers(columns["grade"])
        if np.any((grades < 0) | (grades > 2)):
            return None
        count = 2 * len(grades)
        in_turn = to_arrow(np.arange(count).reshape(2, -1).T.ravel())
        texts = pa.concat_arrays([columns["query"], columns["title"]]).take(in_turn)
        turns = Lists(np.repeat(grades.astype(np.uint8), 2), np.arange(0, count + 1, 2))
        return Records(Texts.from_arrow([texts]), turns)

    def tidy(self, record: Record) -> Record:
        grade = GRADES.get(str(record["grade"]).strip())
        if grade is None:
            raise BadRecord(
                "grade must be 0 (clicked), 1 (shown but not clicked) or 2 (random), "
                f"not {shown(record['grade'])}"
            )
        return {name: string_in(record, name) for name in ("query", "title")} | {"grade": grade}
