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
_MOST_SPACES = 8  # between a token and the edge
_JOINT, _HTML = re.compile(rb"</s>\s*<s>"), re.compile(rb"</?s>")


class _Edges(NamedTuple):
    opening: re.Pattern[bytes]
    closing: re.Pattern[bytes]
    first_bytes: list[int]  # of the tokens that open
    last_bytes: list[int]  # of those that close


def without_spelt_frames(records: Records, tokenizer: Tokenizer) -> tuple[Records, Counter[str]]:
    """Return the records without the start and end tokens at their edges, and a count of those.

    Dialogues stay as they are, and so do records with spans, whose offsets count every character.
    """
    if records.spans or records.turns:
        return records, Counter()
    edges, (data, offsets), dropped = _edges_of(tokenizer), records.texts, Counter[str]()
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    firsts, lasts = starts.copy(), stops - 1
    for _ in range(_MOST_SPACES):
        firsts += data[firsts] <= ord(" ")
        lasts -= data[lasts] <= ord(" ")
    may_spell = np.isin(data[firsts], edges.first_bytes) | np.isin(data[lasts], edges.last_bytes)
    for index in np.flatnonzero(may_spell):
        opening, closing = _spelt_frame(data[starts[index] : stops[index]].tobytes(), edges)
        starts[index] += len(opening)
        stops[index] -= len(closing)
        dropped.update(part.decode().strip() for part in (opening, closing) if part)
    if dropped:
        records = replace(records, texts=records.texts.spans(starts, stops))
    return records, dropped


def _spelt_frame(text: bytes, edges: _Edges) -> tuple[bytes, bytes]:
    """Return the bytes at each end of the text that spell its frame."""
    opened = edges.opening.match(text)
    opening = opened[0] if opened else b""
    closed = edges.closing.search(text, max(len(opening), len(text) - _EDGE_BYTES))
    closing = closed[0] if closed else b""
    inside = text[len(opening) : len(text) - len(closing)]
    # In HTML, <s> strikes text out. Between the turns of a chat, it follows </s>.
    is_html = _HTML.search(opening + closing) and _HTML.search(_JOINT.sub(b"", inside))
    return (b"", b"") if is_html else (opening, closing)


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
        re.compile(rb"(?:\s*(?:%s))+(?: |\r?\n)?" % opening),
        re.compile(rb"(?: |\r?\n)?(?:(?:%s)\s*)+\Z" % closing),
        [token[0] for token in first],
        [token[-1] for token in last],
    )
