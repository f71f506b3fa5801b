"""A tag for each word, read from its first token. A long sentence goes on in further rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.objectives.schema import IGNORED
from corpusforge.trainers.objectives import Score, Targets, classify
from corpusforge.trainers.tasks.forms import TokenizedText
from corpusforge.trainers.tasks.metrics import ENTITY_TAG, Outcome, tag_metrics
from corpusforge.trainers.tasks.tagged_files import Tagged, read_tagged
from corpusforge.trainers.tasks.task import HeadTask, Item, Setup, label_names

_OUTSIDE = "O"


class RowWords(NamedTuple):
    """The words of one sentence that start in one row, with their tags."""

    sentence: int
    numbers: Array  # in the sentence
    positions: Array  # in the row
    tags: Array


class Tag(HeadTask[Tagged]):
    head, read = "TokenClassification", staticmethod(read_tagged)

    @classmethod
    def complete(
        cls, setup: Setup, examples: list[Tagged], scores: bool | None, both_orders: bool | None
    ) -> Setup:
        places = {tag: example.place for example in examples[::-1] for tag in example.tags}
        labels = label_names(places, setup.names, examples[0].place.file)
        if any(map(ENTITY_TAG.fullmatch, labels)):
            for tag, place in places.items():
                if not _suits_entities(setup.names.get(tag, tag)):
                    raise CorpusforgeError(
                        f'{place}: this sentence has the tag "{tag}" among tags of entities: '
                        "write O, or one such as B-person"
                    )
        return replace(setup, labels=labels)

    def make_items(self) -> list[Item]:
        items, room, continued, lost = [], self.room(1), 0, 0
        texts = self.form.split([" ".join(example.words) for example in self.examples])
        for index, (example, tokens) in enumerate(zip(self.examples, texts, strict=True)):
            tags = np.array([self.setup.index_of(tag, example.place) for tag in example.tags])
            numbers, firsts = _first_tokens(example.words, tokens)
            continued += len(tokens.ids) > room
            while len(numbers):
                start = firsts[0] if len(tokens.ids) > room else 0
                row, inside = self.form.row(tokens.ids[start : start + room]), firsts < start + room
                if start + room < len(tokens.ids) and inside.sum() > 1:  # the last word may be cut
                    inside[inside.sum() - 1] = False
                positions = firsts[inside] - start + row.last_text
                items.append(
                    Item([row], RowWords(index, numbers[inside], positions, tags[numbers[inside]]))
                )
                numbers, firsts = numbers[~inside], firsts[~inside]
                lost += max(int(firsts[0] if len(firsts) else len(tokens.ids)) - start - room, 0)
        words = sum(len(example.words) for example in self.examples)
        self.counts |= {
            "words": words,
            "continued_sentences": continued,
            "cut_tokens": int(lost),  # of words that are longer than a row
            "words_without_tokens": words - sum(len(item.target.numbers) for item in items),
        }
        return items

    def targets(self, items: Sequence[Item]) -> tuple[Targets, int]:
        rows = [torch.full((len(item.rows[0].ids),), IGNORED) for item in items]
        for row, (_, words) in zip(rows, items, strict=True):
            row[words.positions] = torch.from_numpy(words.tags)
        targets = Targets.of(pad_sequence(rows, batch_first=True, padding_value=IGNORED))
        return targets, len(targets.labels)

    def score(self, logits: Tensor, targets: Targets) -> Score:
        return classify(logits.flatten(0, 1).index_select(0, targets.places), targets.labels)

    def judge(self, logits: list[Array]) -> Outcome:
        labels, names = self.setup.labels, self.setup.names
        truth = [[names.get(tag, tag) for tag in example.tags] for example in self.examples]
        guesses = [[_OUTSIDE] * len(tags) for tags in truth]
        for (_, words), (row,) in zip(self.items, logits, strict=True):
            for number, best in zip(words.numbers, row[words.positions].argmax(-1), strict=True):
                guesses[words.sentence][number] = labels[best]
        predictions = [
            {"tokens": example.words, "tags": tags, "prediction": guess}
            for example, tags, guess in zip(self.examples, truth, guesses, strict=True)
        ]
        return Outcome(tag_metrics(truth, guesses, all(map(_suits_entities, labels))), predictions)


def _suits_entities(tag: str) -> bool:
    return tag == _OUTSIDE or bool(ENTITY_TAG.fullmatch(tag))


def _first_tokens(words: list[str], tokens: TokenizedText) -> tuple[Array, Array]:
    """Return the numbers of the words that have a token, and the first token of each.

    A word has none if the tokenizer drops all its characters.
    """
    lengths = np.array([len(word) for word in words])
    stops = np.cumsum(lengths + 1) - 1
    firsts = np.searchsorted(tokens.spans[:, 1], stops - lengths, "right")
    starts = np.append(tokens.spans[:, 0], stops[-1])[firsts]
    numbers = np.flatnonzero((starts < stops) & (lengths > 0))
    return numbers, firsts[numbers]
