"""A user's own function as the segmenter, or as the source of phrases or entities."""

import dis
import io
import operator
import pickle
import sys
import threading
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import xxhash
from numba.extending import is_jitted

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bools
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Spans
from corpusforge.text.settings import Function
from corpusforge.units.chinese import Segmenter, flag_by
from corpusforge.units.passages import character_starts

_ONE_AT_A_TIME = threading.RLock()  # MeCab and its like cannot be shared among threads


class OwnSegmenter(Segmenter):
    """Finds words with a user's function."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def _flag(self, passages: Texts, guesses: bool) -> Bools:
        return flag_by(self._cut, passages)

    def _cut(self, passage: str) -> Iterator[str]:
        """Yield the function's words, and on its own each character that it leaves out."""
        position = 0
        for word in _call(self._function, passage):
            start = passage.find(word, position) if isinstance(word, str) else -1
            if start < 0:
                raise CorpusforgeError(
                    f"the segmenter {self._function} gave {word!r:.60}: it must give the text's "
                    "words as strings, unchanged and in order"
                )
            yield from [*passage[position:start], word]
            position = start + len(word)
        yield from passage[position:]


def find_spans(function: Function, texts: Texts) -> Spans:
    bounds, first = [], 0
    for text in texts.strings():
        for span in _call(function, text):
            try:
                pair = (span["start"], span["end"]) if isinstance(span, dict) else span[:2]
                start, end = map(operator.index, pair)
            except (TypeError, ValueError, KeyError):
                start, end = 0, -1
            if not 0 <= start <= end <= len(text):
                raise CorpusforgeError(
                    f"{function} gave {span!r:.60} for a text of {len(text)} characters: it must "
                    "give (start, end) pairs that count those characters"
                )
            bounds.append((first + start, first + end))
        first += len(text)
    return Spans(*character_starts(texts)[np.array(bounds, np.int64).reshape(-1, 2).T.copy()])


def _call(function: Function, text: str) -> list[Any]:
    with _ONE_AT_A_TIME:
        found = function.call(text)
        if isinstance(found, str) or not hasattr(found, "__iter__"):
            raise CorpusforgeError(f"{function} must return a list, not {found!r:.60}")
        return list(found)


def can_travel(function: object) -> bool:
    """Return whether this function can be pickled for another process."""
    from loky.backend.reduction import dumps

    try:
        dumps(function)
    except Exception:  # pickling runs the objects' own code
        return False
    return True


def fingerprint_of(function: Function) -> str:
    """Return a hash of the function's code and of the values that it uses.

    It is taken once, before any use has filled the function's caches.
    """
    if not function.fingerprint:
        inner = getattr(function.call, "func", function.call)
        function.fingerprint = fingerprint(function.call, getattr(inner, "__module__", None))
    return function.fingerprint


def fingerprint(value: Any, home: str | None) -> str:
    """Return a hash of a function or class, with the code of `home` and the values that it uses."""
    return xxhash.xxh3_64_hexdigest(b"\0".join(_describe(value, home, {})))


def _describe(value: Any, home: str | None, seen: dict[int, Any]) -> Iterator[bytes]:
    """Yield the code of the functions of the module `home`, and the values that they use."""
    inner: list[Any] = []
    value = value.py_func if is_jitted(value) else value
    if isinstance(value, FunctionType) and value.__module__ == home:
        if id(value) not in seen:
            seen[id(value)], known = value, value.__globals__
            inner = [value.__code__, value.__defaults__, value.__kwdefaults__]
            inner += [cell.cell_contents for cell in value.__closure__ or ()]
            inner += [known[name] for name in _names_in(value.__code__) if name in known]
    elif isinstance(value, type) and value.__module__ == home:
        if id(value) not in seen:
            seen[id(value)], inner = value, [*value.__bases__, *_members(value)]
    elif isinstance(value, CodeType):
        inner = [value.co_code, value.co_names, *value.co_consts]
    elif isinstance(value, MethodType):
        inner = [value.__func__, value.__self__]
    elif isinstance(value, partial):
        inner = [value.func, *value.args, value.keywords]
    else:
        yield _pickled(value)
        if isinstance(call := type(value).__call__, FunctionType):
            inner = [call]
    for part in inner:
        yield from _describe(part, home, seen)


def _members(kind: type) -> Iterator[Any]:
    """Yield a class's methods and public values, without what Python and pydantic add to it."""
    for name, member in sorted(vars(kind).items()):
        function = getattr(member, "fget", None) or getattr(member, "__wrapped__", member)
        if isinstance(function, FunctionType):
            yield function
        elif not name.startswith(("_", "model_")):
            yield member


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the global names that the code reads, and not those of attributes."""
    steps = dis.get_instructions(code)
    yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()


class _SteadyPickler(pickle.Pickler):
    """Writes the same bytes in every process, also for values whose usual pickles differ."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if type(value) is dict and {*map(type, value.values())} == {int}:
            return sorted(map(repr, value.items()))  # a tokenizer's vocabulary comes in any order
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            data = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return f"{value.dtype} {value.shape} {xxhash.xxh3_64_hexdigest(data)}"  # no address
        return None


def _pickled(value: Any) -> bytes:
    try:
        _SteadyPickler(file := io.BytesIO()).dump(value)
        return file.getvalue()
    except Exception:  # a module, or an object that holds a file or a library's state
        return f"{type(value).__qualname__} {getattr(value, '__version__', '')}".encode()
