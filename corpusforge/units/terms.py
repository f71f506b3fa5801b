"""Terms as a build finds them: in folded text, and among the words of any segmenter."""

from corpusforge.kernels.arrays import Bools, Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.records import Spans
from corpusforge.units.chinese import Segmenter
from corpusforge.units.folding import Folding
from corpusforge.units.matching import TermList


class Terms:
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
        """The matches in order, and their nodes in the trie."""
        return self.trie.find(texts, joined, pre_tokens, self._folding)
