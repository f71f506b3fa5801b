"""Named entities and noun chunks from a spaCy pipeline."""

import threading
from collections.abc import Set
from importlib.metadata import version
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Spans
from corpusforge.units.passages import character_starts
from corpusforge.units.resources import once, require_package

_ATTRIBUTES = {"entities": "ents", "phrases": "noun_chunks"}
_RECOGNISERS = {"ner", "beam_ner"}
_SYNTAX = {"tagger", "morphologizer", "attribute_ruler", "parser", "beam_parser", "senter"}
_EXTRAS = {"lemmatizer", "trainable_lemmatizer", "textcat", "textcat_multilabel", "entity_linker"}
_PASSAGES_PER_BATCH = 32
_MAX_LEXEMES = 500_000  # spaCy keeps every word it has seen, so it is loaded afresh past this


class SpacyPipeline:
    """Runs a spaCy pipeline with only the components that these kinds of unit need."""

    def __init__(self, name: str, kinds: frozenset[str]) -> None:
        self._name, self._kinds = name, kinds
        self._lock = threading.Lock()
        self._nlp = _load(name, kinds)

    def fingerprint(self) -> str:
        """Return its version, and a checksum since training it again keeps the version."""
        digest = xxhash.xxh3_64()
        for path in sorted(self._nlp.path.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
        meta = self._nlp.meta
        name = f"{meta['lang']}_{meta['name']} {meta['version']}"
        return f"{name} {digest.hexdigest()}, spaCy {version('spacy')}"

    def find(self, passages: Texts, groups: Int64s) -> dict[str, Spans]:
        """Return the spans of each kind of unit. Group g is the passages groups[g]:groups[g + 1].

        No batch mixes groups, because rounding in the model depends on what shares a batch.
        """
        found: dict[str, list[tuple[int, int]]] = {kind: [] for kind in self._kinds}
        base = 0
        with self._lock:
            for first, last in pairwise(groups):
                if len(self._nlp.vocab) > _MAX_LEXEMES:
                    self._nlp = _load(self._name, self._kinds)
                strings = passages.strings(first, last)
                docs = self._nlp.pipe(map(str.rstrip, strings), batch_size=_PASSAGES_PER_BATCH)
                for string, doc in zip(strings, docs, strict=True):
                    for kind, spans in found.items():
                        units = getattr(doc, _ATTRIBUTES[kind]) if len(doc) else ()
                        spans += [(base + unit.start_char, base + unit.end_char) for unit in units]
                    base += len(string)
        byte_of = character_starts(passages)
        edges = {kind: np.array(spans, np.int64).reshape(-1, 2) for kind, spans in found.items()}
        return {kind: Spans(byte_of[at[:, 0]], byte_of[at[:, 1]]) for kind, at in edges.items()}


load_pipeline = once(SpacyPipeline)


def _load(name: str, kinds: Set[str]) -> Any:
    require_package("spacy")
    if not Path(name).is_dir() and not (name.isidentifier() and find_spec(name)):
        fix = f"python -m spacy download {name}" if name.isidentifier() else "check the path"
        raise CorpusforgeError(f"no spaCy pipeline {name}: {fix}")
    import spacy

    try:
        nlp = spacy.load(name)
    except Exception as error:  # loading runs the pipeline's own code
        cause = " ".join(str(error).split())
        raise CorpusforgeError(f"spaCy cannot load {name}, so install it again: {cause}") from None
    _check_abilities(nlp, name, kinds)
    _disable_unused(nlp, kinds)
    return nlp


def _check_abilities(nlp: Any, name: str, kinds: Set[str]) -> None:
    assigned = {field for part in nlp.pipe_names for field in nlp.get_pipe_meta(part).assigns}
    rulers = (nlp.get_pipe(part) for part in nlp.pipe_names)
    recognises = "doc.ents" in assigned or any(getattr(r, "annotate_ents", False) for r in rulers)
    if "entities" in kinds and not recognises:
        lack = "has no entity recogniser (ner), so it finds no entities"
    elif "phrases" in kinds and "token.dep" not in assigned:
        lack = "has no parser, so it finds no phrases"
    elif "phrases" in kinds and nlp.vocab.get_noun_chunks is None:
        lack = f"finds no phrases, as spaCy has no noun chunks for the language {nlp.lang}"
    else:
        return
    raise CorpusforgeError(f"spaCy pipeline {name} {lack}: choose another pipeline or source")


def _disable_unused(nlp: Any, kinds: Set[str]) -> None:
    factories = {part: nlp.get_pipe_meta(part).factory for part in nlp.pipe_names}
    known = _RECOGNISERS | _SYNTAX | _EXTRAS | {"tok2vec", "transformer", "curated_transformer"}
    if not known.issuperset(factories.values()):
        return  # a rule or a custom component may read anything
    unused = set(_EXTRAS)
    if "entities" not in kinds:
        unused |= _RECOGNISERS
    if "phrases" not in kinds:
        unused |= _SYNTAX
    off = {part for part, factory in factories.items() if factory in unused}
    for part, component in nlp.pipeline:
        listeners = getattr(component, "listening_components", None)
        if part in off or (listeners and off.issuperset(listeners)):
            nlp.disable_pipe(part)
