"""Classification and regression: a class or a score for a sentence or a pair."""

from dataclasses import replace

import torch
from torch import Tensor

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.trainers.objectives import Score, classify
from corpusforge.trainers.tasks.files import is_number
from corpusforge.trainers.tasks.labelled_files import Labelled, read_labelled
from corpusforge.trainers.tasks.metrics import Outcome, class_metrics, score_metrics
from corpusforge.trainers.tasks.task import HeadTask, Item, Setup, label_names

_NEAR = 0.5  # the training log counts a score as right within this distance


class Classify(HeadTask[Labelled]):
    head, read = "SequenceClassification", staticmethod(read_labelled)

    @classmethod
    def complete(
        cls, setup: Setup, examples: list[Labelled], scores: bool | None, both_orders: bool | None
    ) -> Setup:
        first, labels = examples[0], [example.label for example in examples]
        if scores is None:
            scores = holds_scores(examples)
        if both_orders and len(first.texts) == 1:
            raise CorpusforgeError(f"{first.place.file} has no pairs: leave out --both-orders")
        if both_orders is None:
            both_orders = len(first.texts) == 2 and (scores or first.columns.is_paraphrase)
        names = [] if scores else label_names(labels, setup.names, first.place.file)
        return replace(setup, labels=names, texts=len(first.texts), both_orders=both_orders)

    def make_items(self) -> list[Item]:
        first = self.examples[0]
        if self.setup.texts not in (None, len(first.texts)):
            counts = len(first.texts), self.setup.texts
            found, wanted = ("single texts" if n == 1 else "pairs" for n in counts)
            raise CorpusforgeError(
                f"{first.place.file} holds {found}, and the training data {wanted}: name the "
                "columns with --text-field"
            )
        targets = list(map(self._target, self.examples))
        columns = [self.form.split(c) for c in zip(*(e.texts for e in self.examples), strict=True)]
        texts = ([tokens.ids for tokens in row] for row in zip(*columns, strict=True))
        rows = self.fitted([ids, ids[::-1]] if self.setup.both_orders else [ids] for ids in texts)
        return list(map(Item, rows, targets))

    def _target(self, example: Labelled) -> float:
        if self.setup.labels:
            return self.setup.index_of(example.label, example.place)
        if not is_number(example.label):
            raise CorpusforgeError(
                f'{example.place}: the score "{example.label}" is no number: write it as in 3.5, '
                "or fine-tune with --classes"
            )
        return float(example.label)

    def score(self, logits: Tensor, targets: Tensor) -> Score:
        # GPT-1 adds the two orders. Their mean is the same model, and right for one order too.
        logits = logits.float().unflatten(0, (len(targets), -1)).mean(1)
        if self.setup.labels:
            return classify(logits, targets)
        errors = logits[:, 0] - targets
        return Score(errors.square().sum(), torch.sum(errors.abs() <= _NEAR))

    def judge(self, logits: list[Array]) -> Outcome:
        truth, labels = [item.target for item in self.items], self.setup.labels
        means = [rows.mean(0) for rows in logits]
        if labels:
            return judge_classes(self.examples, labels, truth, [int(m.argmax()) for m in means])
        guesses = [float(mean[0]) for mean in means]
        predictions = [
            {"texts": example.texts, "label": score, "prediction": guess}
            for example, score, guess in zip(self.examples, truth, guesses, strict=True)
        ]
        return Outcome(score_metrics(truth, guesses), predictions)


def holds_scores(examples: list[Labelled]) -> bool:
    """Return whether the labels are scores: named `score`, or numbers that are not all whole."""
    # 4,5 is taken for a score, to be refused as one, and not for one of many classes.
    labels = {example.label.replace(",", ".") for example in examples}
    numbers = [float(label) for label in labels if is_number(label)]
    has_fractions = 2 * len(numbers) > len(labels) and any(number % 1 for number in numbers)
    return has_fractions or examples[0].columns.label == "score"


def judge_classes(
    examples: list[Labelled], labels: list[str], truth: list[int], guesses: list[int]
) -> Outcome:
    predictions = [
        {"texts": example.texts, "label": labels[right], "prediction": labels[guess]}
        for example, right, guess in zip(examples, truth, guesses, strict=True)
    ]
    return Outcome(class_metrics(truth, guesses, len(labels)), predictions)
