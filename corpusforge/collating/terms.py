"""The terms of a list in rows of ids, which come without their text."""

from typing import Any

import numpy as np

from corpusforge.collating.word_starts import WordFinder
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bytes, Lists, offsets_of
from corpusforge.objectives.schema import holding
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import character_kinds
from corpusforge.text.records import Spans
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.chinese import Segmenter
from corpusforge.units.folding import Folding
from corpusforge.units.passages import cut_at, cut_passages
from corpusforge.units.placing import mark_units, split_words
from corpusforge.units.resources import read_list
from corpusforge.units.terms import Terms, terms_in


class TermFinder:
    """Marks a list's terms in the text that the ids spell.

    The terms are tokenised and spelt in the same way, so "U.S." is found in WordPiece's "u . s .".
    """

    def __init__(
        self,
        path: str,
        key: str,
        tokenizer: Tokenizer,
        slow: Any,
        words: WordFinder,
        segmenter: Segmenter | None,
    ) -> None:
        """`key` is the recipe's that names the file, and `slow` the tokenizer behind a stand-in."""
        ids = _tokenised(terms_in(read_list(path, key)), tokenizer, slow)
        is_lost = holding(ids, ids.values == tokenizer.vocabulary.roles.get("unk", -1))
        spelt = zip(words.spell(*ids)[0].strings(), is_lost, strict=True)
        if not (terms := [term.strip() for term, lost in spelt if term.strip() and not lost]):
            raise CorpusforgeError(f"{tokenizer.name} can spell no term of {path}, for {key}")
        self._words, self._terms = words, Terms(terms, Folding.of(tokenizer), segmenter)

    def mark(
        self, ids: Lists, segmenter: Segmenter | None, bits: tuple[int, int], marks: Bytes
    ) -> None:
        """Give each match the `bits` that begin and continue a unit, in `marks`."""
        texts, tokens = self._words.spell(*ids)
        passages = cut_passages(cut_at(texts, tokens.starts[self._words.is_boundary[ids.values]]))
        joined = segmenter.joined(passages) if segmenter else None
        spans, _ = self._terms.find(passages, joined)
        if joined is not None:
            cuts = joined[spans.starts] | joined[spans.stops]
            cutting = Spans(spans.starts[cuts], spans.stops[cuts])
            split_words(texts.data, tokens, cutting, character_kinds(), marks)
        mark_units(tokens, spans, *bits, marks)


def _tokenised(terms: list[str], tokenizer: Tokenizer, slow: Any) -> Lists:
    if slow is None:
        tokens = tokenizer.encode(texts := Texts.from_strings(terms))
        return Lists(tokens.ids, tokens.offsets_in(texts))
    rows = slow(terms, add_special_tokens=False)["input_ids"]
    return Lists(np.concatenate(rows).astype(np.uint32), offsets_of(list(map(len, rows))))
