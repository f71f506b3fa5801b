"""End-of-text markers, which other tools write between documents."""

import re

import numpy as np

from corpusforge.text.buffers import Texts

# After a word and a space, or in quotes, a marker is being spoken of, and is text.
_MARKER = rb"""<(?<![\w,:=] <)(?<![`'"(]<)\|end_?of_?text\|>"""
_LINE = rb"<(?<![^\n]<)(?:/s|eos|\|end_?of_?text\|)>[ \t]*(?=\n|\Z)"
BETWEEN = re.compile(rb"(?:%s|%s) *" % (_MARKER, _LINE))
BOUNDARY = re.compile(rb"<(?<=[\n.!?]<)\|end_?of_?text\|>\r?\n")  # some of the ends of BETWEEN
_LAST = re.compile(rb"(?:%s|<(?<![\w,:=] <)(?:/s|eos)>)\s?\Z" % _MARKER)
_LONGEST = 20


def without_end_markers(texts: Texts) -> Texts:
    """Return records' texts without an end-of-text marker at their end, whatever the tokenizer.

    A build then drops its own tokenizer's start and end tokens, in `text/spelt_frames.py`.
    """
    starts, stops = texts.offsets[:-1], texts.offsets[1:]
    closing = (texts.data[stops - 1] == ord(">")) | (texts.data[stops - 2] == ord(">"))
    ends = stops.copy()
    for index in np.flatnonzero(closing):
        text = texts.data[starts[index] : stops[index]].tobytes()
        last = _LAST.search(text, max(0, len(text) - _LONGEST))
        if last and not (last[0].startswith(b"</s>") and b"<s>" in text):  # an element of HTML
            ends[index] = starts[index] + len(text[: last.start()].rstrip())
    return texts if np.array_equal(ends, stops) else texts.spans(starts, ends)
