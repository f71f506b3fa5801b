"""Add Chinese words, phrases and entities to the marks, from the sources that a recipe names."""

from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bools, Bytes, Int64s
from corpusforge.kernels.bits import places_with
from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PARAGRAPH, PHRASE, SENTENCE
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import character_kinds
from corpusforge.text.encoder import Annotate
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.records import Records, Spans
from corpusforge.text.settings import Function, Text
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.chinese import Segmenter, load_segmenter, load_tagger
from corpusforge.units.folding import Folding
from corpusforge.units.functions import OwnSegmenter, can_travel, find_spans, fingerprint_of
from corpusforge.units.passages import cut_at, cut_passages
from corpusforge.units.placing import join_words, leftmost_longest, mark_units, split_words
from corpusforge.units.resources import read_list, require_package
from corpusforge.units.spacy_pipeline import load_pipeline
from corpusforge.units.tagger import Tagger
from corpusforge.units.terms import Terms, load_terms

_AS_WRITTEN = Folding()
_MARKS = {"phrases": (PHRASE, IN_PHRASE), "entities": (ENTITY, IN_ENTITY)}


class Annotator:
    """Adds a recipe's Chinese words, phrases and entities to the marks. Threads may share it.

    A `learned:` source runs its spaCy pipeline on everything, unless a `tagger` stands in for it.
    An annotator is pickled as its options, its tagger and its fingerprint.
    """

    def __init__(
        self, options: Text, tagger: Tagger | None = None, expected: dict[str, str] | None = None
    ) -> None:
        """Check the sources. A worker's copy is given the build's fingerprint as `expected`."""
        self._options, self._tagger = options, tagger
        self._by_line = options.sentences == "lines"
        self._tagged = list(self._sources("jieba"))
        self._fields = self._sources("field")
        self._terms = {
            kind: read_list(path, f"text.{kind}") for kind, path in self._sources("terms").items()
        }
        self._functions = _functions_in(options)
        self._packages = {"jieba", "rjieba"} & {options.segmenter or ""}
        if self._packages:
            require_package("jieba")  # whose tables both read
        self._packages |= {"rjieba"} if self._tagged else set()
        for package in self._packages:
            require_package(package)
        own = self._functions.get("segmenter")
        self._own_segmenter = OwnSegmenter(own) if own else None
        self._dictionary = ""
        if options.dictionary is not None:
            if not self._packages:
                raise CorpusforgeError(
                    "text.dictionary needs a segmenter: add --set text.segmenter=rjieba"
                )
            self._dictionary = read_list(options.dictionary, "text.dictionary", "words")
        # Only a loaded pipeline can say what it is able to find, so this one load is not put off.
        self.to_learn: dict[str, str] = {} if tagger else self._sources("learned")
        names = self._sources("spacy") | self.to_learn
        self._pipelines = {
            kind: load_pipeline(name, frozenset(k for k in names if names[k] == name))
            for kind, name in names.items()
        }

        self.span_fields: list[str] = list(dict.fromkeys(self._fields.values()))
        self.is_slow: bool = bool(self._pipelines or self._functions)
        self.holds_gil: bool = bool(self._tagged or self.is_slow)
        self.holds_gil &= all(map(can_travel, self._functions.values()))  # else threads take turns
        found = self.fingerprint() if expected else {}
        self._differing = [key for key, value in (expected or {}).items() if found[key] != value]

    def __reduce__(self) -> tuple[Any, ...]:
        return Annotator, (self._options, self._tagger, self.fingerprint())

    def with_tagger(self, tagger: Tagger) -> "Annotator":
        """Return a copy in which a tagger stands in for spaCy, and no other source has changed."""
        others = {key: own for key, own in self.fingerprint().items() if key not in self.to_learn}
        return Annotator(self._options, tagger, others)

    def _sources(self, scheme: str) -> dict[str, str]:
        """Return what follows `scheme:`, for each kind of unit whose source starts with it."""
        sources = {kind: (getattr(self._options, kind) or "").partition(":") for kind in _MARKS}
        return {kind: name for kind, (prefix, _, name) in sources.items() if prefix == scheme}

    def fingerprint(self) -> dict[str, str]:
        """Return versions and checksums of all that marks depend on, besides options and text."""
        files = {**self._terms, **({"dictionary": self._dictionary} if self._dictionary else {})}
        return {
            **{package: version(package) for package in sorted(self._packages)},
            **{key: xxhash.xxh3_64_hexdigest(text.encode()) for key, text in files.items()},
            **{kind: pipeline.fingerprint() for kind, pipeline in self._pipelines.items()},
            **{key: fingerprint_of(function) for key, function in self._functions.items()},
        }

    def load(self, tokenizer: Tokenizer) -> None:
        """Load now what the first text would otherwise wait for."""
        self._term_lists(Folding.of(tokenizer))

    def _term_lists(self, folding: Folding) -> dict[str, Terms]:
        segmenter = self.segmenter()
        return {kind: load_terms(text, folding, segmenter) for kind, text in self._terms.items()}

    def segmenter(self) -> Segmenter | None:
        if self._own_segmenter:
            return self._own_segmenter
        library = self._options.segmenter
        return load_segmenter(library, self._dictionary) if library else None

    def for_tokenizer(self, tokenizer: Tokenizer) -> Annotate:
        return partial(self.annotate, folding=Folding.of(tokenizer))

    def annotate(
        self,
        records: Records,
        pre_tokens: PreTokens,
        tokens: Tokens,
        marks: Bytes,
        folding: Folding = _AS_WRITTEN,
    ) -> None:
        """Edit `marks`, in which words and sentences are already set."""
        self._require_same_sources()
        if not len(marks):
            return
        texts, kinds = records.texts, character_kinds()
        joined = None
        if segmenter := self.segmenter():
            joined = segmenter.joined(cut_passages(texts, self._by_line))
            join_words(tokens, joined, marks)
        found = {
            kind: leftmost_longest(texts.data, spans, kinds)
            for kind, spans in (self._given(records) | self._analyse(texts)).items()
        }
        if self._tagger:
            found |= self._tagger.find(cut_passages(texts, self._by_line))
        for kind in self._fields:
            split_words(texts.data, tokens, found[kind], kinds, marks)
        for kind, spans in self._match(texts, pre_tokens, tokens, marks, joined, folding).items():
            found[kind] = spans
            if joined is not None:
                cuts = joined[spans.starts] | joined[spans.stops]
                cutting = Spans(spans.starts[cuts], spans.stops[cuts])
                split_words(texts.data, tokens, cutting, kinds, marks)
        for kind, spans in found.items():
            mark_units(tokens, spans, *_MARKS[kind], marks)

    def teach(self, passages: Texts) -> dict[str, Spans]:
        """Return spaCy's spans in some passages, for each kind of unit that is to be learned."""
        self._require_same_sources()
        found = self._run_spacy(self.to_learn, passages, np.array([0, len(passages.offsets) - 1]))
        kinds = character_kinds()
        return {kind: leftmost_longest(passages.data, found[kind], kinds) for kind in self.to_learn}

    def _require_same_sources(self) -> None:
        if self._differing:  # raised here, since an error while unpickling only kills the worker
            raise CorpusforgeError(
                f"a worker's {self._differing[0]} and the build's differ: give every machine the "
                "same term lists, dictionary and analysers, and leave them unchanged while it runs"
            )

    def _given(self, records: Records) -> dict[str, Spans]:
        for kind, field in self._fields.items():
            if field not in records.spans:
                raise CorpusforgeError(
                    f"the input has no spans in a field {field}: add them, or change text.{kind}"
                )
        return {kind: records.spans[field] for kind, field in self._fields.items()}

    def _analyse(self, texts: Texts) -> dict[str, Spans]:
        found = {k: find_spans(f, texts) for k, f in self._functions.items() if k in _MARKS}
        if not self._tagged and not self._pipelines:
            return found
        passages = cut_passages(texts, self._by_line)
        tagged = load_tagger(self._dictionary).find(passages) if self._tagged else {}
        found |= {kind: tagged[kind] for kind in self._tagged}
        documents = np.searchsorted(passages.offsets, texts.offsets)
        return found | self._run_spacy(self._pipelines, passages, documents)

    def _run_spacy(self, kinds: Iterable[str], passages: Texts, groups: Int64s) -> dict[str, Spans]:
        found: dict[str, Spans] = {}
        for kind in kinds:
            if kind not in found:  # one pass may give both kinds
                found |= self._pipelines[kind].find(passages, groups)
        return found

    def _match(
        self,
        texts: Texts,
        pre_tokens: PreTokens,
        tokens: Tokens,
        marks: Bytes,
        joined: Bools | None,
        folding: Folding,
    ) -> dict[str, Spans]:
        if not self._terms:
            return {}
        barrier = SENTENCE if self._by_line else PARAGRAPH
        paragraphs = cut_at(texts, tokens.starts[places_with(marks, barrier)])
        lists = self._term_lists(folding).items()
        return {kind: terms.find(paragraphs, joined, pre_tokens)[0] for kind, terms in lists}


def _functions_in(options: Text) -> dict[str, Function]:
    sources = {key: getattr(options, key) or "" for key in ("segmenter", *_MARKS)}
    for key, source in sources.items():
        if source.startswith("python:") and not isinstance(source, Function):
            raise CorpusforgeError(
                f"text.{key} is {source}, and no name is ever imported: give the function itself, "
                f'as in corpusforge.build(..., settings={{"text.{key}": function}})'
            )
    return {key: source for key, source in sources.items() if isinstance(source, Function)}
