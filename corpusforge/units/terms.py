"""Term lists as a build finds them: in folded text, and among the words of any segmenter.

A list's file is UTF-8, with a term on each line. Anything after a tab is ignored.
"""

import re
from collections.abc import Iterable

from corpusforge.kernels.arrays import Bools, Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.records import Spans
from corpusforge.units.chinese import Segmenter
from corpusforge.units.folding import Folding
from corpusforge.units.matching import TermList
from corpusforge.units.resources import once

_TERM = re.compile(r"^[^\S\t\n]*(\S[^\t\n]*)", re.MULTILINE)


class Terms:
    """Finds a list's terms in text, ignoring the differences that `folding` names."""

    def __init__(self, terms: list[str], folding: Folding, segmenter: Segmenter | None) -> None:
        self._folding = folding
        folded = folding.fold(Texts.from_strings(terms)).texts
        if not all(forms := [form.strip() for form in folded.strings()]):
            # The trie takes no blank term, so one that folds to nothing stays, and is never found.
            folded = Texts.from_strings(f or t for f, t in zip(forms, terms, strict=True))
        self.trie, self.nodes = TermList.numbered(folded)
        if segmenter:
            self.trie.let_cut_words(self.nodes[segmenter.overruled_by(folded)])

    def find(
        self, texts: Texts, joined: Bools | None = None, pre_tokens: PreTokens | None = None
    ) -> tuple[Spans, Int64s]:
        """Return the matches in order, and their nodes in the trie."""
        return self.trie.find(texts, joined, pre_tokens, self._folding)


@once
def load_terms(listed: str, folding: Folding, segmenter: Segmenter | None) -> Terms:
    return Terms(terms_in(listed), folding, segmenter)


def terms_in(listed: str) -> list[str]:
    """Return the terms in the text of a list's file."""
    return [term.rstrip() for term in _TERM.findall(listed)]


def format_terms(terms: Iterable[tuple[str, int]]) -> str:
    """Return the text of a file that lists these terms and their counts."""
    return "".join(f"{term}\t{count}\n" for term, count in terms)
