"""What fine-tuning and evaluation ask of a task: rows, a loss, and a judgement of the outputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.sources.records.broken import Place
from corpusforge.trainers.objectives import Score
from corpusforge.trainers.tasks.files import Reading, TaskFile, is_number
from corpusforge.trainers.tasks.forms import Row
from corpusforge.trainers.tasks.metrics import Outcome
from corpusforge.trainers.tasks.saved_model import Head, SavedModel

Example = TypeVar("Example")


@dataclass(frozen=True)
class Setup:
    """Says what a head means and how its rows are made. The config keeps it, as `finetuning`."""

    task: str
    max_length: int
    labels: list[str] = field(default_factory=list)  # none for scores, choices and spans
    names: dict[str, str] = field(default_factory=dict)  # of labels that files spell otherwise
    texts: int | None = None  # in an example, if known
    both_orders: bool = False
    advance: int | None = None

    def index_of(self, label: str, place: Place) -> int:
        name = self.names.get(label, label)
        if name not in self.labels:
            raise CorpusforgeError(
                f'{place}: the label "{label}" is not among those of the training data '
                f"({', '.join(self.labels[:20])}): correct it, or give --label {label}=NAME"
            )
        return self.labels.index(name)


class Item(NamedTuple):
    """The unit of training: an example with a row for each choice or order, or a window."""

    rows: list[Row]
    target: Any


class HeadTask(Generic[Example]):
    """A task that a head learns. It holds the examples of one file, made ready for one model."""

    head: ClassVar[Head]
    read: Callable[[TaskFile, Reading], list[Example]]

    def __init__(self, examples: list[Example], model: SavedModel, setup: Setup) -> None:
        self.examples, self.model, self.form, self.setup = examples, model, model.form, setup
        self.counts = {"examples": len(examples)}
        self.items = self.make_items()

    @classmethod
    def complete(
        cls, setup: Setup, examples: list[Example], scores: bool | None, both_orders: bool | None
    ) -> Setup:
        """Add what the training examples decide."""
        return setup

    def make_items(self) -> list[Item]:
        raise NotImplementedError

    def training_items(self) -> list[Item]:
        return self.items

    def targets(self, items: Sequence[Item]) -> tuple[Any, int]:
        """Return the tensors that `score` needs, and how many targets they hold."""
        return torch.tensor([item.target for item in items]), len(items)

    def score(self, logits: Tensor, targets: Any) -> Score:
        """Return the loss of these items, from logits with one entry for each of their rows."""
        raise NotImplementedError

    def judge(self, logits: list[Array]) -> Outcome:
        """Return the results and the predictions, from the logits of each item's rows."""
        raise NotImplementedError

    def batch(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        classifies_last = self.model.kind == "xlnet" and self.head == "SequenceClassification"
        return self.form.batch(rows, pads_left=classifies_last)

    def room(self, texts: int) -> int:
        room = self.form.room(self.setup.max_length, texts)
        if room < texts:
            raise CorpusforgeError(
                f"--max-length {self.setup.max_length} leaves no room for text: raise it"
            )
        return room

    def fitted(self, examples: Iterable[Sequence[Sequence[Array]]]) -> list[list[Row]]:
        """Make each example's rows of one or two texts, trimming the longer first to fit.

        What is trimmed is added to `counts`.
        """
        found, lost, empty = [], [], 0
        for rows in examples:
            kept = [_shorten(texts, self.room(len(texts))) for texts in rows]
            found.append([self.form.row(*texts) for texts in kept])
            before, after = (sum(len(text) for row in r for text in row) for r in (rows, kept))
            lost.append(before - after)
            empty += not all(map(len, rows[0]))
        self.counts |= {"cut_examples": int(np.count_nonzero(lost)), "cut_tokens": sum(lost)}
        self.counts["examples_with_empty_text"] = empty
        return found


def _shorten(texts: Sequence[Array], room: int) -> list[Array]:
    if len(texts) == 1:
        return [texts[0][:room]]
    first = texts[0][: max(room - len(texts[1]), (room + 1) // 2)]
    return [first, texts[1][: room - len(first)]]


def label_names(labels: Iterable[str], names: dict[str, str], file: str) -> list[str]:
    """Return the names of the classes, sorted by their labels in the file, and numbers by value."""
    found = sorted(set(labels), key=lambda label: (float(label) if is_number(label) else 0, label))
    if unused := [label for label in names if label not in found]:
        raise CorpusforgeError(
            f"--label {unused[0]}=... matches no label of {file} ({', '.join(found[:20])}): "
            "correct it"
        )
    named = list(dict.fromkeys(names.get(label, label) for label in found))
    spellings = {name.casefold(): name for name in named}
    if twins := [name for name in named if spellings[name.casefold()] != name]:
        name, other = twins[0], spellings[twins[0].casefold()]
        raise CorpusforgeError(
            f'{file} has both the labels "{name}" and "{other}": join them with --label '
            f"{name}={other}, or give one another name"
        )
    if len(named) < 2:
        raise CorpusforgeError(f'every label of {file} is "{named[0]}": give two classes or more')
    return named
