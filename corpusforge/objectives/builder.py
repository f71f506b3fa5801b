"""What a row builder is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from corpusforge.kernels.randomness import Rng
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.specs import RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Kind
from corpusforge.text.tokenizer import Tokenizer

Counted = TypeVar("Counted")


class CorpusView(Protocol):
    """The training text as `RowBuilder.fit` sees it, before any row is made."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def count(
        self, what: str, count: Callable[[Window], Counted], *, sample: bool
    ) -> Iterator[Counted]:
        """Map a picklable function over all windows, or over a sample of them."""


class Fit(NamedTuple):
    """Holds what a row builder has learnt from the corpus."""

    state: Any = None  # picklable; `build` finds it in its context
    classes: tuple[str, ...] = ()  # if the text decides them
    vocabulary_size: int | None = None  # if the rows' ids are not the tokenizer's
    files: Mapping[str, bytes] = MappingProxyType({})  # to keep beside the shards, by name


class RowBuilder(Kind):
    """Turns documents into rows. Its fields are the keys of a recipe's `rows`."""

    def spec(self, max_length: int) -> RowSpec:
        """Return what it promises of rows of this length, or raise ValueError if it cannot."""
        return RowSpec()

    def bind(self, tokenizer: Tokenizer, max_length: int) -> Self:
        """Return a copy with the keys that follow from the tokenizer, or raise ValueError."""
        return self

    def fit(self, corpus: CorpusView) -> Fit:
        """Learn from the whole training text what `build` needs, such as a vocabulary."""
        return Fit()

    @abstractmethod
    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        """Return the rows of one window, in any order. All randomness must come from `rng`."""
