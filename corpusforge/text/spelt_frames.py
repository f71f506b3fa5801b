"""Records that spell their frame, as "<s>The tide rose.</s>" does, and would get it twice."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from corpusforge.text.records import Records
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.vocabulary import start_tokens

_USUAL_OPENERS = ("<|startoftext|>", "<|start_of_text|>", "<|begin_of_text|>")
_EDGE_BYTES = 256  # that are searched at each end
_GOES_ON, _LEADS_UP = re.compile(rb" [a-z]"), re.compile(rb"[\w,:=] \Z")


class _Edges(NamedTuple):
    opening: re.Pattern[bytes]
    closing: re.Pattern[bytes]
    first_bytes: list[int]  # of the tokens that open
    last_bytes: list[int]  # of those that close


def without_spelt_frames(records: Records, tokenizer: Tokenizer) -> tuple[Records, Counter[str]]:
    """Return the records without the start and end tokens at their edges, and a count of those.

    Dialogues stay as they are, and so do records with spans, whose offsets count every character.
    """
    edges, (data, offsets), dropped = _edges_of(tokenizer), records.texts, Counter[str]()
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    lasts = stops - 1
    for _ in "\r\n":  # a line break may follow the end token
        lasts -= data[lasts] <= ord(" ")
    may_spell = np.isin(data[starts], edges.first_bytes) | np.isin(data[lasts], edges.last_bytes)
    for index in () if records.spans or records.turns else np.flatnonzero(may_spell):
        opening, closing = _spelt_frame(data[starts[index] : stops[index]].tobytes(), edges)
        starts[index] += len(opening)
        stops[index] -= len(closing)
        dropped.update(part.decode().strip() for part in (opening, closing) if part)
    if dropped:
        records = replace(records, texts=records.texts.spans(starts, stops))
    return records, dropped


def _spelt_frame(text: bytes, edges: _Edges) -> tuple[bytes, bytes]:
    """Return the text's frame. A token without its partner may be part of a sentence, or HTML."""
    opened = edges.opening.match(text)
    start = opened.end() if opened else 0
    closed = edges.closing.search(text, max(start, len(text) - _EDGE_BYTES))
    if opened and closed:
        return opened[0], closed[0]
    if opened:
        is_element = opened[1].endswith(b"<s>") and b"</s>" in text
        return b"" if is_element or _GOES_ON.match(text, opened.end(1)) else opened[0], b""
    if closed:
        is_element = closed[1].startswith(b"</s>") and b"<s>" in text
        before = text[max(0, closed.start(1) - 2) : closed.start(1)]
        return b"", b"" if is_element or _LEADS_UP.match(before) else closed[0]
    return b"", b""


@lru_cache(maxsize=8)
def _edges_of(tokenizer: Tokenizer) -> _Edges:
    """Return the tokens of any recipe's frame, since a corpus serves them all."""
    vocabulary = tokenizer.vocabulary
    roles = {role: tokenizer.tokens[index] for role, index in vocabulary.roles.items()}
    openers = {*start_tokens(tokenizer.spec), roles.get("start"), roles.get("cls")} - {None}
    closers = {roles.get("end"), roles.get("sep")}
    usual = {t for t in _USUAL_OPENERS if t in vocabulary.markers or t not in tokenizer.added}
    # With no start token, people put the end token first, as GPT-2's bos_token is.
    first = [t.encode() for t in vocabulary.markers & (openers or closers) | usual]
    last = [t.encode() for t in vocabulary.markers & closers]
    opening, closing = (b"|".join(map(re.escape, sorted(own))) or b"(?!)" for own in (first, last))
    return _Edges(
        re.compile(rb"((?:%s)(?: ?(?:%s))*)(?: |\r?\n)?" % (opening, opening)),
        re.compile(rb"(?: |\r?\n)?((?:%s)(?: ?(?:%s))*)\s{0,2}\Z" % (closing, closing)),
        [token[0] for token in first],
        [token[-1] for token in last],
    )
