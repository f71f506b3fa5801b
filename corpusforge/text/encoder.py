"""Turns documents into ids and marks."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from corpusforge.kernels.arrays import Array, Bytes, Growing, Int64s, Lists, UInt64s, offsets_of
from corpusforge.marks import PARAGRAPH, SENTENCE, WORD
from corpusforge.text.buffers import Texts, Tokens, hash_texts
from corpusforge.text.characters import character_kinds
from corpusforge.text.cuts import NO_CUTS
from corpusforge.text.long_pre_tokens import ANY_ROOM
from corpusforge.text.marking import count_characters, mark_starts
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.records import Records
from corpusforge.text.safe_cuts import derive_cut_rule
from corpusforge.text.sentences import Starts, find_sentences
from corpusforge.text.settings import Text
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.word_table import WordTable

Annotate = Callable[[Records, PreTokens, Tokens, Bytes], None]  # adds units to the marks


class EncodedDocuments(NamedTuple):
    """The ids and marks of some documents, end to end, with a hash of each document."""

    ids: Array  # of the vocabulary's type
    marks: Bytes
    offsets: Int64s  # document d has tokens offsets[d]:offsets[d + 1]
    hashes: UInt64s
    turn_labels: Lists  # by document: one for each turn, which is marked as a paragraph
    characters: int
    lost_characters: int


class Encoder:
    """Tokenises and marks documents. Threads may share it, as each gets its own word table."""

    def __init__(self, tokenizer: Tokenizer, options: Text, cut_text: bool = True) -> None:
        self.tokenizer, self._options = tokenizer, options
        cut_text &= not tokenizer.by_library
        self._cut_text, pipeline = cut_text, read_pipeline(tokenizer) if cut_text else None
        self._rule = derive_cut_rule(pipeline) if pipeline else NO_CUTS
        self._pipeline = pipeline if pipeline and pipeline.model else None
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.tokenizer, self._options, self._cut_text)

    @property
    def slow_path(self) -> str | None:
        """What the library has to tokenise, and why; None if the kernels take this file."""
        if not (obstacle := read_pipeline(self.tokenizer).obstacle):
            return None
        unit = "each new word" if self._rule.cuts.any() else "whole documents"
        return f"no kernel does {obstacle}, so the tokenizers library takes {unit}"

    def tokenize(self, texts: Texts) -> Tokens:
        return self._table().encode(texts)

    def encode(self, texts: Texts) -> EncodedDocuments:
        return self.encode_records(Records(texts))

    def encode_records(
        self, records: Records, annotate: Annotate | None = None, room: int = ANY_ROOM
    ) -> EncodedDocuments:
        """Tokenise and mark these records, and let `annotate` add phrases and entities.

        Text without a cut is refused if it needs more than `room` bytes of memory.
        """
        texts = records.texts
        ids, marks, offsets, lost = self._mark(records, annotate, room)
        turn_labels = Lists(np.empty(0, np.uint8), np.zeros_like(offsets))
        documents = texts
        if records.turns is not None:
            labels, groups = records.turns
            spoken = np.diff(offsets) > 0
            marks &= 0xFF ^ PARAGRAPH
            marks[offsets[:-1][spoken]] |= PARAGRAPH
            turn_labels = Lists(labels[spoken], offsets_of(spoken)[groups])
            documents, offsets = Texts(texts.data, texts.offsets[groups]), offsets[groups]
        hashes = hash_texts(documents)
        characters = count_characters(texts.data[: texts.offsets[-1]])
        return EncodedDocuments(ids, marks, offsets, hashes, turn_labels, characters, lost)

    def _mark(
        self, records: Records, annotate: Annotate | None, room: int
    ) -> tuple[Array, Bytes, Int64s, int]:
        """Return the ids, their marks, each text's offset, and the number of lost characters."""
        texts = records.texts
        kinds, by_line, sentences = character_kinds(), self._options.sentences == "lines", None
        offsets, count, lost, parts = np.zeros_like(texts.offsets), 0, 0, []
        dtypes = self.tokenizer.vocabulary.dtype, np.uint8, np.int32, np.int32
        all_ids, all_marks, starts, stops = map(Growing, dtypes)
        for chunk, pre_tokens in self._table().look_up(texts, room):
            # As late as can be, since in a first build a helper is still compiling it.
            sentences = sentences or find_sentences(texts, kinds, by_line)
            reached = mark_starts(texts.data, chunk, sentences, kinds)
            sentences = Starts(sentences.positions[reached:], sentences.marks[reached:])
            all_ids.add(chunk.ids)
            all_marks.add(chunk.marks)
            ending = slice(*texts.offsets.searchsorted(chunk.cuts[[0, -1]], "right"))
            offsets[ending] = count + chunk.tokens_before(texts.offsets[ending])
            count, lost = count + len(chunk.ids), lost + chunk.lost_characters
            if annotate:
                parts.append(pre_tokens)
                tokens = chunk.tokens()
                starts.add(tokens.starts)
                stops.add(tokens.stops)
        ids, marks = all_ids.joined(), all_marks.joined()
        marks[offsets[:-1][np.diff(offsets) > 0]] |= WORD | SENTENCE | PARAGRAPH
        if annotate:
            pre_tokens = PreTokens.join(parts, texts)
            del parts  # which are as large again
            annotate(records, pre_tokens, Tokens(ids, starts.joined(), stops.joined()), marks)
        return ids, marks, offsets, lost

    def _table(self) -> WordTable:
        if not hasattr(self._thread, "table"):
            self._thread.table = WordTable(self.tokenizer, self._rule, self._pipeline)
        table: WordTable = self._thread.table
        return table
