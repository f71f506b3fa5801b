"""A task as the training loop sees it: objectives, and batches that name their items."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from corpusforge.kernels.arrays import Array
from corpusforge.kernels.randomness import derive_key
from corpusforge.objectives.schema import IGNORED
from corpusforge.trainers.models.language_model import NEXT_TOKEN
from corpusforge.trainers.objectives import (
    Batch,
    Inputs,
    Objectives,
    Output,
    Prepared,
    Targets,
    predict,
    runs_in_bf16,
)
from corpusforge.trainers.tasks.inference import logits_of
from corpusforge.trainers.tasks.task import HeadTask, Item


class Tuning(Objectives):
    """Trains on the task's loss, plus `lm_weight` times GPT-1's loss of the next token."""

    compiles = False  # every batch has a shape of its own, and runs are short

    def __init__(
        self, model: Any, task: HeadTask[Any], items: list[Item], lm_weight: float
    ) -> None:
        super().__init__()
        self.model, self._task, self._items = model, task, items
        self.weights = {task.setup.task: 1.0} | ({NEXT_TOKEN: lm_weight} if lm_weight else {})

    def takes_bf16(self) -> bool:
        return runs_in_bf16(self.model, **self._task.batch(self._items[0].rows))

    def prepare(self, batch: Batch) -> Prepared:
        items = [self._items[index] for index in batch["items"].tolist()]
        arguments = self._task.batch([row for item in items for row in item.rows])
        targets, count = self._task.targets(items)
        inputs = {"arguments": arguments, "targets": targets}
        counts, real = {self._task.setup.task: count}, arguments["attention_mask"].bool()
        if NEXT_TOKEN in self.weights:
            following = arguments["input_ids"].masked_fill(~real, IGNORED)[:, 1:]
            inputs[NEXT_TOKEN] = Targets.of(functional.pad(following, (0, 1), value=IGNORED))
            counts[NEXT_TOKEN] = int(real[:, 1:].sum())
        return Prepared(inputs, counts, int(real.sum()))

    def forward(self, inputs: Inputs) -> Output:
        wanted = {"output_hidden_states": True} if NEXT_TOKEN in inputs else {}
        output = self.model(**inputs["arguments"], **wanted)
        scores = {self._task.setup.task: self._task.score(logits_of(output), inputs["targets"])}
        if wanted:
            states, words = output.hidden_states[-1], self.model.get_input_embeddings().weight
            scores[NEXT_TOKEN] = predict(states.flatten(0, 1), inputs[NEXT_TOKEN], words, None)
        return Output(scores)


class Shuffled:
    """Yields full batches from one shuffled epoch after another. Its state is their count."""

    def __init__(self, items: list[Item], size: int, seed: int, rank: int, ranks: int) -> None:
        self._lengths = np.array([max(len(row.ids) for row in item.rows) for item in items])
        self._size, self._seed, self._share, self._done = size, seed, slice(rank, None, ranks), 0

    def __iter__(self) -> Iterator[Batch]:
        count = len(self._lengths)
        while True:
            places = range(self._done * self._size, (self._done + 1) * self._size)
            chosen = np.array([_order(self._seed, p // count, count)[p % count] for p in places])
            by_length = chosen[self._lengths[chosen].argsort(kind="stable")]  # less padding
            self._done += 1
            yield {"items": torch.from_numpy(by_length[self._share])}

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self._done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._done = state["batches"]


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng(derive_key(seed, "order", epoch)).permutation(count)
