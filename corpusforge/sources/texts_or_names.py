"""Whether the strings that a program gives as input are texts, or the names of files."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.dataset_objects import is_table

_LOOKED_AT = 200
_LONG = 60  # bytes
_PATH = re.compile(  # one without spaces, a rooted one, or one with an ending that is no link's
    r"[^\s。，]*[/\\*][^\s。，]*|(~|\.*|\w+:)[/\\].*|(?!.*://).*(\.[a-z][a-z\d]{1,6}|\.[A-Z]{3,5}|/)"
)
_SENTENCE_END = re.compile(r"[.!?。！？।؟][)\]\"'”’]*\s*\Z")


def inputs_of(given: Any) -> list[Any]:
    """Return names, tables and iterables of documents, as `open_sources` takes them.

    A mistyped name must never become a corpus. So a list is texts only where that is plain to see,
    and an iterator is texts unless all of it is names.
    """
    is_one = isinstance(given, str | os.PathLike | Mapping) or is_table(given)
    if is_one or not isinstance(given, Iterable):
        return [given]
    if isinstance(given, list | tuple):
        return [given] if _holds_documents(given) else list(given)
    rest = iter(given)
    first = list(islice(rest, _LOOKED_AT))
    if first and all(isinstance(i, os.PathLike) or is_table(i) or _is_path(i) for i in first):
        return [*first, *rest]  # from Path.glob, say
    return [chain(first, rest)]


def _holds_documents(items: Sequence[Any]) -> bool:
    sample = items[:: len(items) // _LOOKED_AT + 1]
    if any(isinstance(item, os.PathLike) or is_table(item) for item in sample):
        return False
    if any(isinstance(item, Mapping) for item in sample):
        return True
    strings = [item for item in sample if isinstance(item, str)]
    paths = list(filter(_is_path, strings))
    has_text = any(_is_text(item, len(items) == 1) for item in strings if item not in paths)
    if has_text and 10 * len(paths) >= len(strings):
        raise CorpusforgeError(
            f"the inputs are texts but for {paths[0]!r:.80}, which looks like a file's name: give "
            "names alone, or texts as [{'text': ...}, ...]"
        )
    if strings and not (has_text or paths):
        raise CorpusforgeError(
            f"no such file or folder: {strings[0]!r:.80}; if these are texts, give iter(texts)"
        )
    return has_text


def _is_path(item: Any) -> bool:
    if not isinstance(item, str):
        return False
    return (len(item) < 256 and bool(_PATH.fullmatch(item))) or os.path.exists(item)  # noqa: PTH110


def _is_text(item: str, is_alone: bool) -> bool:
    """Return whether a string is plainly text. One folder may well be called "Acme Inc."."""
    is_sentence = not is_alone and bool(_SENTENCE_END.search(item))
    return is_sentence or "\n" in item or len(item.encode(errors="replace")) > _LONG
