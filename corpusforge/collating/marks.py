"""The marks that a build would have stored beside a batch's ids."""

import logging
from typing import Any

import numpy as np

from corpusforge.collating.examples import Examples
from corpusforge.collating.terms import TermFinder
from corpusforge.collating.word_starts import WordFinder
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bytes, Int64s, Lists, offsets_of, ranges
from corpusforge.marks import CAPITALISED, ENTITY, IN_ENTITY, IN_PHRASE, PHRASE, WORD
from corpusforge.recipes.kinds import is_plugin
from corpusforge.recipes.recipe import Recipe
from corpusforge.text.buffers import Tokens
from corpusforge.text.records import Spans
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.annotator import Annotator
from corpusforge.units.chinese import load_segmenter
from corpusforge.units.placing import mark_units

_UNITS = {"phrase": ("phrases", (PHRASE, IN_PHRASE)), "entity": ("entities", (ENTITY, IN_ENTITY))}
_MOST_UNSEGMENTED = 0.25  # of a batch's tokens, as `inspect` allows of a folder's


class Marker:
    """Finds the marks of tokens that the recipe reads, or all of them for a plug-in."""

    def __init__(self, recipe: Recipe, tokenizer: Tokenizer, slow: Any) -> None:
        """`slow` is the user's tokenizer if ours is a stand-in for it, and otherwise None."""
        is_stand_in = slow is not None
        units = recipe.select.units if recipe.select else set()
        infilling = recipe.corruption and recipe.corruption.text_infilling
        permutes = bool(infilling and infilling.permutes_sentences)
        self._needs_all = permutes or is_plugin(recipe.corrupt.kind)
        self._by_line = recipe.text.sentences == "lines"
        needs_words = self._needs_all or units - {"token"}
        self._words = WordFinder(tokenizer, is_stand_in) if needs_words else None
        plain = recipe.text.model_copy(update={"phrases": None, "entities": None})
        self._annotator = Annotator(plain)
        self._spans: list[tuple[str, tuple[int, int]]] = []
        self._terms: list[tuple[TermFinder, tuple[int, int]]] = []
        for unit, (key, bits) in _UNITS.items():
            scheme, _, name = getattr(recipe.text, key).partition(":")
            if scheme == "terms" and self._words:
                reading = tokenizer, slow, self._words, self._annotator.segmenter()
                self._terms.append((TermFinder(name, f"text.{key}", *reading), bits))
            elif unit in units:
                self._spans.append((name, bits))
        self._may_warn = bool(units - {"token"}) and not is_stand_in

    def marks(self, given: Examples, documents: Int64s) -> Bytes:
        """Return each token's marks. `documents` are the offsets of rows or packed documents."""
        ids = Lists(given.ids.values, documents)
        marks = np.full(len(ids.values), WORD, np.uint8)
        if self._words and len(marks):
            if "word_ids" in given.columns:
                words = given.by_token("word_ids", float)  # None becomes NaN
                marks[1:] = words[1:] != words[:-1]
            else:
                marks = self._find_words(self._words, ids)
            marks[documents[: documents.searchsorted(len(marks))]] = WORD
            if self._needs_all:
                found = self._words.sentences_and_capitals(ids, self._by_line)
                marks |= np.where(marks, found, found & CAPITALISED)
            for terms, bits in self._terms:
                terms.mark(ids, self._annotator.segmenter(), bits, marks)
        for name, bits in self._spans:
            if name not in given.columns:
                raise CorpusforgeError(
                    f"this recipe needs {name} in each example, as [start, stop] of tokens: add "
                    "them, and give Trainer the collator's callback or remove_unused_columns=False"
                    "; or give the Collator a term list, as terms:FILE in its settings"
                )
            places = np.arange(len(marks) + 1, dtype=np.int32)
            tokens, bounds = Tokens(ids.values, places[:-1], places[1:]), given.spans(name)
            mark_units(tokens, Spans(*bounds.T.copy()), *bits, marks)
        return marks

    def _find_words(self, words: WordFinder, ids: Lists) -> Bytes:
        """Find the words. If the recipe names no segmenter, Chinese gets that of `bert-wwm-zh`."""
        if segmenter := self._annotator.segmenter():
            return words.marks(ids, segmenter)
        marks, (rows, others) = words.marks(ids), words.find_unspaced(ids)
        if len(rows):
            starts, stops = ids.offsets[rows], ids.offsets[rows + 1]
            places = ranges(starts, stops)
            part = Lists(ids.values[places], offsets_of(stops - starts))
            marks[places] = words.marks(part, load_segmenter("rjieba", ""))
        if self._may_warn and others > _MOST_UNSEGMENTED * len(marks):
            self._may_warn = False
            logging.getLogger("corpusforge").warning(
                "This text has no spaces, so its words are single tokens: give each example "
                'word_ids, or the Collator settings={"text.segmenter": function}.'
            )
        return marks
