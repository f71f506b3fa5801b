"""A tokenizer file as a row of steps, as far as kernels do them."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.steps.added import AddedTokens
from corpusforge.text.steps.bpe import Bpe
from corpusforge.text.steps.normalizing import Normalizer
from corpusforge.text.steps.pre_tokenizing import Component, Step, ToBytes, read_pre_tokenizers
from corpusforge.text.steps.unigram import read_unigram
from corpusforge.text.steps.word_buffer import Unsupported, WordBuffer, decode
from corpusforge.text.steps.wordpiece import read_wordpiece
from corpusforge.text.tokenizer import Tokenizer


class Pipeline:
    """Runs a tokenizer's steps as kernels, in order.

    If it has an `obstacle` it cannot tokenise, and holds only the steps that come before that.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.added: AddedTokens | None = None
        self.normalizer: Normalizer | None = None
        self.added_once_normalized: AddedTokens | None = None
        self.steps: list[Step] = []
        self.model: Callable[[WordBuffer], Tokens] | None = None
        self.obstacle: str | None = None
        self.pre_tokenizers = list(flatten(tokenizer.spec["pre_tokenizer"], "pretokenizers"))
        try:
            self._read(tokenizer)
        except Unsupported as obstacle:
            self.obstacle = str(obstacle)

    def _read(self, tokenizer: Tokenizer) -> None:
        spec, specials = tokenizer.spec, tokenizer.vocabulary.specials
        if normalizers := list(flatten(spec["normalizer"], "normalizers")):
            self.normalizer = Normalizer(normalizers)
        added = [token for token in spec["added_tokens"] if token["content"] not in specials]
        if raw := {token["content"]: token for token in added if not token["normalized"]}:
            self.added = AddedTokens(raw)
        late = [token for token in added if token["normalized"]]
        if normalized := {tokenizer.normalize(token["content"]): token for token in late}:
            if len(normalized) < len(late) or "" in normalized:
                raise Unsupported("added tokens that the normaliser empties or makes alike")
            self.added_once_normalized = AddedTokens(normalized)
        for step in read_pre_tokenizers(self.pre_tokenizers):
            self.steps.append(step)
        has_bytes = any(isinstance(step, ToBytes) for step in self.steps)
        match spec["model"]["type"], has_bytes:
            case "BPE", _:
                self.model = Bpe(tokenizer, has_bytes)
            case "Unigram", False:
                self.model = read_unigram(tokenizer)
            case "WordPiece", False:
                self.model = read_wordpiece(tokenizer)
            case kind, _:
                raise Unsupported(f"the model {kind}{' on bytes' if has_bytes else ''}")

    def encode(self, texts: Texts) -> Tokens:
        """Return the tokens that `Tokenizer.encode` gives, except in texts that it declines.

        Such a text has a token DECLINED, and must still go to the library.
        """
        assert self.model
        words = decode(texts)
        for step in self.added, self.normalizer, self.added_once_normalized, *self.steps:
            if step is not None:
                words = step(words, texts)
        return self.model(words)


@lru_cache(maxsize=8)
def read_pipeline(tokenizer: Tokenizer) -> Pipeline:
    return Pipeline(tokenizer)


def flatten(component: Component | None, children: str) -> Iterator[Component]:
    """Yield the steps of a normaliser or a pre-tokenizer, taking them out of any Sequence."""
    if component and component["type"] == "Sequence":
        for child in component[children]:
            yield from flatten(child, children)
    elif component:
        yield component
