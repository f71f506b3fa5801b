"""Multiple choice: each option is scored with its context, as a pair, and the best is chosen."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from corpusforge.kernels.arrays import Array
from corpusforge.trainers.objectives import Score, classify
from corpusforge.trainers.tasks.choice_files import Question, read_choices
from corpusforge.trainers.tasks.metrics import Outcome, choice_metrics
from corpusforge.trainers.tasks.task import HeadTask, Item


class Choice(HeadTask[Question]):
    head, read = "SequenceClassification", staticmethod(read_choices)

    def make_items(self) -> list[Item]:
        contexts = self.form.split([question.context for question in self.examples])
        options = iter(self.form.split([o for question in self.examples for o in question.options]))
        rows = self.fitted(
            [(context.ids, next(options).ids) for _ in question.options]
            for question, context in zip(self.examples, contexts, strict=True)
        )
        return list(map(Item, rows, (question.answer for question in self.examples)))

    def targets(self, items: Sequence[Item]) -> tuple[tuple[Tensor, Tensor], int]:
        answers, count = super().targets(items)
        options = torch.tensor([len(item.rows) for item in items])
        return (answers, torch.arange(int(options.max())) < options[:, None]), count

    def score(self, logits: Tensor, targets: tuple[Tensor, Tensor]) -> Score:
        answers, exists = targets
        scores = logits.new_full(exists.shape, -torch.inf).masked_scatter(exists, logits)
        return classify(scores, answers)

    def judge(self, logits: list[Array]) -> Outcome:
        return judge_choices(self.examples, [rows[:, 0].tolist() for rows in logits])


def judge_choices(questions: list[Question], scores: list[list[float]]) -> Outcome:
    predictions = [
        {
            "context": question.context,
            "choices": question.options,
            "label": question.answer,
            "prediction": int(np.argmax(row)),
            "scores": row,
        }
        for question, row in zip(questions, scores, strict=True)
    ]
    return Outcome(choice_metrics([question.answer for question in questions], scores), predictions)
