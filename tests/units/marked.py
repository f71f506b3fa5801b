"""Texts with their tokens and marks, and what the marks say in words."""

from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pytest

from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PARAGRAPH, PHRASE, SENTENCE, WORD
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records, Spans
from corpusforge.text.settings import Text
from corpusforge.units.annotator import Annotator
from tests.text.support import ALBERT, BERT, BERT_CHINESE, ROBERTA, encoder

WORDPIECE, BPE, UNIGRAM, CHINESE = BERT, ROBERTA, ALBERT, BERT_CHINESE
TOKENIZERS = [WORDPIECE, BPE, UNIGRAM]
MODEL = "en_core_web_sm"
needs_model = pytest.mark.skipif(not find_spec(MODEL), reason=f"needs spaCy's {MODEL}")


def list_file(folder, *lines, name="list.txt"):
    (folder / name).write_text("\n".join(lines), "utf-8")
    return str(folder / name)


def byte_spans(strings, spans):
    """`spans` has a list of character spans for each string."""
    edges, base = [], 0
    for string, own in zip(strings, spans, strict=True):
        edges += [base + len(string[:edge].encode()) for span in own for edge in span]
        base += len(string.encode())
    return Spans(np.array(edges[0::2], np.int64), np.array(edges[1::2], np.int64))


class Marked:
    def __init__(self, strings, tokenizer=WORDPIECE, spans=None, **options):
        strings = [strings] if isinstance(strings, str) else strings
        options = Text(**options)
        self.texts = texts = Texts.from_strings(strings)
        plain = encoder(tokenizer, sentences=options.sentences)
        self.tokens = tokens = plain.tokenize(texts)
        self.offsets, self.plain = tokens.offsets_in(texts), plain.encode(texts).marks

        fields = {field: byte_spans(strings, given) for field, given in (spans or {}).items()}
        annotate = Annotator(options).for_tokenizer(plain.tokenizer)
        documents = plain.encode_records(Records(texts, None, fields), annotate)
        self.marks = documents.marks
        assert np.array_equal(documents.ids, tokens.ids)
        check_invariants(self.marks, self.plain)

    def text(self, first, last):
        start, stop = self.tokens.starts[first], self.tokens.stops[first:last].max()
        return self.texts.data[start:stop].tobytes().decode().strip()

    def ranges(self, begins, continues):
        edges = [*np.flatnonzero(self.marks & continues == 0), len(self.marks)]
        return [(first, last) for first, last in pairwise(edges) if self.marks[first] & begins]

    @property
    def words(self):
        edges = [*np.flatnonzero(self.marks & WORD), len(self.marks)]
        return [word for span in pairwise(edges) if (word := self.text(*span))]

    @property
    def entities(self):
        return [self.text(*span) for span in self.ranges(ENTITY, IN_ENTITY)]

    @property
    def phrases(self):
        return [self.text(*span) for span in self.ranges(PHRASE, IN_PHRASE)]


def check_invariants(marks, plain):
    """What the masking kernels rely on. Every text's first token has PARAGRAPH."""
    word = marks & WORD != 0
    for begins, continues in [(PHRASE, IN_PHRASE), (ENTITY, IN_ENTITY)]:
        first, rest = marks & begins != 0, marks & continues != 0
        follows_unit = np.append(False, first | rest)[:-1]
        assert not (first & rest).any()
        assert word[first].all()
        assert word[follows_unit & ~rest].all()
        assert follows_unit[rest].all()
        assert not (marks[rest] & (SENTENCE | PARAGRAPH)).any()
    assert np.array_equal(marks & PARAGRAPH, plain & PARAGRAPH)
    outside = marks & (IN_PHRASE | IN_ENTITY) == 0
    assert np.array_equal(marks[outside] & SENTENCE, plain[outside] & SENTENCE)
    assert word[marks & SENTENCE != 0].all()
