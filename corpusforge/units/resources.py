"""The files and packages that units depend on: checked at once, and loaded once per process."""

import csv
import re
import threading
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from typing import ParamSpec, TypeVar

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.decoding import decode_text
from corpusforge.storage.urls import local_path

Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")
_QUOTED_CELL = re.compile(r'^"((?:[^"\t\n]|"")+)"(?=\t|$)', re.MULTILINE)


def once(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """Keep the last few results. Threads that ask at the same time wait for the first."""
    lock = threading.Lock()
    cached: Callable[..., Loaded] = lru_cache(maxsize=4)(load)

    def shared(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Loaded:
        with lock:
            return cached(*arguments, **keywords)

    return shared


def require_package(name: str) -> None:
    if find_spec(name) is None:
        raise CorpusforgeError(f"these units need {name}, which is missing: pip install {name}")


def read_list(path: str, setting: str, entries: str = "terms") -> str:
    """Return the text of a term list or a dictionary, which the recipe's `setting` names.

    A list that a spreadsheet saved comes with tabs between its cells, and without added quotes.
    """
    try:
        text = decode_text(local_path(path).read_bytes())
    except OSError as error:
        raise CorpusforgeError(f"cannot read {path} ({error.strerror}): check {setting}") from None
    except UnicodeError:
        raise CorpusforgeError(f"{path}, for {setting}, is not UTF-8: save it as UTF-8") from None
    if not re.search(r"(?m)^[^\S\t\n]*\S", text):
        raise CorpusforgeError(f"{path}, for {setting}, has no {entries}: write one on each line")
    for separator in ";," if str(path).lower().endswith(".csv") else "":
        rows = list(filter(None, csv.reader(text.split("\n"), delimiter=separator)))
        if all(len(row) > 1 for row in rows):
            return "\n".join(map("\t".join, rows))
    return _QUOTED_CELL.sub(lambda cell: cell[1].replace('""', '"'), text)
