"""The span of a passage that answers a question. A long passage is read in sliding windows."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.trainers.objectives import Score, classify
from corpusforge.trainers.tasks.metrics import Outcome, answer_metrics
from corpusforge.trainers.tasks.squad_files import Query, read_queries
from corpusforge.trainers.tasks.task import HeadTask, Item

WINDOW = 384
_ADVANCE, _LONGEST_QUESTION, _LONGEST_ANSWER = 128, 64, 30


class PassageWindow(NamedTuple):
    query: int
    start: int  # in the passage's tokens
    stop: int


class Squad(HeadTask[Query]):
    head, read = "QuestionAnswering", staticmethod(read_queries)

    def make_items(self) -> list[Item]:
        room = self.room(2)
        longest = min(_LONGEST_QUESTION, room // 2)
        questions = self.form.split([query.question for query in self.examples])
        self._passages = self.form.split([query.passage for query in self.examples])
        items = []
        for index, (question, passage) in enumerate(zip(questions, self._passages, strict=True)):
            asked, length = question.ids[:longest], len(passage.ids)
            width = room - len(asked)
            advance = min(self.setup.advance or min(_ADVANCE, -(-width // 2)), width)
            for start in range(0, max(length - width, 0) + advance, advance):
                row = self.form.row(asked, passage.ids[start : start + width])
                items.append(Item([row], PassageWindow(index, start, min(start + width, length))))
        lost = [
            len(question.ids) - longest for question in questions if len(question.ids) > longest
        ]
        self.counts |= {"windows": len(items), "cut_questions": len(lost), "cut_tokens": sum(lost)}
        self.counts["examples_with_empty_text"] = sum(
            not (len(question.ids) and len(passage.ids))
            for question, passage in zip(questions, self._passages, strict=True)
        )
        return items

    def training_items(self) -> list[Item]:
        """Return each window with the answer's first and last token as its target.

        A window that lacks the whole answer points at the token that stands for the row.
        """
        spans = list(map(self._answer_tokens, range(len(self.examples))))
        items, found = [], set()
        for (row,), (query, start, stop) in self.items:
            span, target = spans[query], (self._summary % len(row.ids),) * 2
            if span and start <= span[0] <= span[1] < stop:
                target = (span[0] - start + row.last_text, span[1] - start + row.last_text)
                found.add(query)
            items.append(Item([row], target))
        answered = [query for query in self.examples if query.answers]
        self.counts["answers_in_no_window"] = len(answered) - len(found)
        self.counts["ambiguous_answers"] = sum(
            query.start is None and query.passage.count(query.answers[0]) > 1 for query in answered
        )
        return items

    @property
    def _summary(self) -> int:
        return -1 if self.model.summarises_last else 0

    def _answer_tokens(self, index: int) -> tuple[int, int] | None:
        """Return the first and the last token of this query's answer, or None if it has none."""
        query, spans = self.examples[index], self._passages[index].spans
        if not query.answers:
            return None
        answer = query.answers[0]
        start = query.passage.find(answer) if query.start is None else query.start
        if start < 0 or not query.passage.startswith(answer, start):
            where = "in the passage" if query.start is None else f"at answer_start {start}"
            raise CorpusforgeError(f'{query.place}: "{answer}" is not {where}: correct it')
        first = np.searchsorted(spans[:, 1], start + len(answer) - len(answer.lstrip()), "right")
        return int(first), int(np.searchsorted(spans[:, 0], start + len(answer.rstrip()))) - 1

    def targets(self, items: Sequence[Item]) -> tuple[tuple[Tensor, Tensor], int]:
        ends, count = super().targets(items)
        lengths = torch.tensor([len(item.rows[0].ids) for item in items])
        return (ends, torch.arange(int(lengths.max())) >= lengths[:, None]), 2 * count

    def score(self, logits: Tensor, targets: tuple[Tensor, Tensor]) -> Score:
        ends, is_padding = targets
        logits = logits.masked_fill(is_padding[..., None], -torch.inf)
        return classify(logits.transpose(1, 2).flatten(0, 1), ends.flatten())

    def judge(self, logits: list[Array]) -> Outcome:
        may_abstain = not all(query.answers for query in self.examples)
        windows = groupby(zip(self.items, logits, strict=True), lambda pair: pair[0].target.query)
        guesses = [self._answer(index, list(group), may_abstain) for index, group in windows]
        predictions = [
            {"id": query.id, "question": query.question, "answers": query.answers, "prediction": g}
            for query, g in zip(self.examples, guesses, strict=True)
        ]
        return Outcome(answer_metrics([q.answers for q in self.examples], guesses), predictions)

    def _answer(self, index: int, windows: list[tuple[Item, Array]], may_abstain: bool) -> str:
        spans = self._passages[index].spans
        if not len(spans):
            return ""
        owners = _best_windows([item.target for item, _ in windows], len(spans))
        candidates = []
        for number, (((row,), (_, start, stop)), (scores,)) in enumerate(windows):
            starts, ends = scores[row.last_text : row.last_text + stop - start].T
            score, first, last = best_span(
                np.where(owners[start:stop] == number, starts, -np.inf), ends
            )
            candidates.append((score, start + first, start + last))
        score, first, last = max(candidates)
        if may_abstain and min(scores[self._summary].sum() for _, (scores,) in windows) > score:
            return ""
        return self.examples[index].passage[spans[first, 0] : spans[last, 1]].strip()


def best_span(starts: Array, ends: Array) -> tuple[float, int, int]:
    """Return the score, first and last token of the best span of at most 30 tokens."""
    padded = np.pad(ends, (0, _LONGEST_ANSWER - 1), constant_values=-np.inf)
    scores = starts[:, None] + sliding_window_view(padded, _LONGEST_ANSWER)
    first, extra = divmod(int(scores.argmax()), _LONGEST_ANSWER)
    return float(scores[first, extra]), first, first + extra


def _best_windows(windows: list[PassageWindow], length: int) -> Array:
    """Return, for each token, the window that gives it the most context on its poorer side."""
    owners, best = np.zeros(length, np.int64), np.full(length, -1.0)
    for number, (_, start, stop) in enumerate(windows):
        left = np.arange(stop - start)
        context = np.minimum(left, left[::-1]) + 0.01 * (stop - start)
        owners[start:stop][context > best[start:stop]] = number
        best[start:stop] = np.maximum(best[start:stop], context)
    return owners
