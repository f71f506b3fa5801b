"""The tasks that have a head, and how the examples and predictions of any task are filed."""

import json
import os
from collections.abc import Callable
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.trainers.runs import AnyPath
from corpusforge.trainers.tasks.choice import Choice
from corpusforge.trainers.tasks.classify import Classify
from corpusforge.trainers.tasks.files import Reading, TaskFile, open_file
from corpusforge.trainers.tasks.saved_model import SavedModel
from corpusforge.trainers.tasks.squad import WINDOW, Squad
from corpusforge.trainers.tasks.tag import Tag
from corpusforge.trainers.tasks.task import Example, HeadTask

_TASKS: dict[str, type[HeadTask[Any]]] = {
    "classify": Classify,
    "tag": Tag,
    "squad": Squad,
    "choice": Choice,
}


def task_named(name: str) -> type[HeadTask[Any]]:
    if name not in _TASKS:
        raise CorpusforgeError(f"no task {name} has a head: choose from {', '.join(_TASKS)}")
    return _TASKS[name]


def row_length(task: str, model: SavedModel, asked: int | None) -> int:
    length = model.max_length(asked)
    return min(length, WINDOW) if task == "squad" and asked is None else length


def read_examples(
    read: Callable[[TaskFile, Reading], list[Example]], path: AnyPath, reading: Reading
) -> list[Example]:
    file = open_file(os.fspath(path), reading)
    if not (examples := read(file, reading)):
        raise CorpusforgeError(f"{file.name} holds no examples: give a file that does")
    return examples


def as_json_lines(predictions: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in predictions).encode()
