"""Built folders as the batches of a run, with their labels named by objective."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.specs import TAKEN_BY, Objective, Spec
from corpusforge.reading.dataset import Dataset, load
from corpusforge.reading.loader import Loader
from corpusforge.trainers.objectives import Batch

_ROW_LABELS = ("next_sentence_label", "sentence_order_label", "sentence_labels")
_TAKEN = ("masked", "replaced", "capitalised", "recurs", "span_boundaries", "pooled")


class Data:
    """The datasets of a run, and the objectives and classes that their tasks need."""

    def __init__(
        self,
        folders: Sequence[str],
        weights: Sequence[float] | None = None,
        plugins: Sequence[type] = (),
        temperature: float | None = None,
    ) -> None:
        self.datasets = [load(folder, plugins=plugins) for folder in folders]
        self.first = first = self.datasets[0]
        if weights and len(weights) != len(folders):
            raise CorpusforgeError(f"give one --weight for each of the {len(folders)} datasets")
        if weights and not all(0 < weight < float("inf") for weight in weights):
            raise CorpusforgeError("each --weight must be above 0")
        if weights and temperature is not None:
            raise CorpusforgeError("give --weight or --temperature, not both")
        if not 0 <= (power := 1 if temperature is None else temperature) <= 1:
            raise CorpusforgeError("--temperature must be from 0 (equal shares) to 1 (by tokens)")
        self._weights = weights or [data.tokens**power for data in self.datasets]
        self.objective = first.batcher.contents.objective
        self.model_objective = _model_objective(first)
        for other in self.datasets[1:]:
            if _design_of(other) != _design_of(first):
                raise CorpusforgeError(
                    f"{first.name} and {other.name} were built for different models, objectives or "
                    "lists of tasks: train on them one after the other, with --from"
                )
        self.specs: list[Spec] = []
        self.pairs: list[str] = []  # the objectives that a stock head for two classes can take
        self.classes: dict[str, list[str]] = {}
        for data in self.datasets:
            for name in data.tasks:
                self._add_task(data, name)

    def training(self, batch_size: int, steps: int, seed: int) -> "LoadedBatches":
        sources: dict[Dataset, Any] = {}
        for data, weight in zip(self.datasets, self._weights, strict=True):
            parts = [data.part(task) for task in data.tasks]
            lengths = [part.tokens / len(part) for part in parts]
            for index, part in enumerate(parts):
                # The loader shares out tokens, and the schedule shares out steps.
                scale = weight * lengths[index] * len(parts) / sum(lengths)
                sources[part] = partial(_task_weight, scale, index, len(parts), steps)
        return LoadedBatches(sources, batch_size, steps=steps, seed=seed)

    def validation(self, batch_size: int, batches: int) -> "dict[str, Validation]":
        """Return the validation batches of each folder that has that split, by its name."""
        sources = {}
        for data in self.datasets:
            held_out = {s.task for s in data.manifest.shards if s.split == "validation"}
            if parts := [Dataset(data.files, "validation", t) for t in data.tasks if t in held_out]:
                loaders = [LoadedBatches({part: 1}, batch_size) for part in parts]
                sources[data.name] = Validation(loaders, batches)
        return sources

    def _add_task(self, data: Dataset, name: str) -> None:
        self.specs.append(spec := data.specs[name])
        if spec.rows.classes and spec.predicts_class:
            objective, classes = _row_objective(data, name), data.manifest.classes[name]
            if spec.rows.classes.is_binary and objective == _kind_of(data, name):
                self.pairs.append(objective)
            if self.classes.setdefault(objective, classes) != classes:
                raise CorpusforgeError(
                    f"the datasets have different classes for {objective}: build one dataset "
                    "from all the text"
                )


class LoadedBatches:
    """Yields a `Loader`'s batches as tensors, in the form that `Objectives` take."""

    def __init__(self, parts: dict[Dataset, Any], batch_size: int, **options: Any) -> None:
        self._parts = list(parts)
        model = self._parts[0].batcher.model
        if _model_objective(self._parts[0]) in ("masked", "causal"):
            # `LanguageModel` keeps sequences apart, and counts positions from 0.
            model = replace(model, finds_sequences=True, counts_from_pad=False)
            options |= {"batching": "flat", "compact": True, "model": model}
        self._loader = Loader(parts, batch_size, tensors="numpy", **options)

    def __iter__(self) -> Iterator[Batch]:
        for loaded in self._loader:
            # The bounds of the sequences are found again for each micro-batch.
            arrays = {k: v for k, v in loaded.items() if isinstance(v, np.ndarray)}
            batch = {k: v for k, v in arrays.items() if not k.startswith("cu_seq_lens")}
            for name in batch.keys() & _ROW_LABELS:
                objective = _row_objective(self._parts[loaded.sources[0]], loaded.task)
                batch[f"{objective}_labels"] = batch.pop(name)
            if "attention_mask" not in batch:
                batch["lengths"] = np.diff(loaded.starts, append=batch["input_ids"].size)
            batch["resets_memory"] = np.full(len(loaded.starts), loaded.resets_memory)
            batch["is_filler"] = loaded.positions < 0
            yield {name: torch.from_numpy(array) for name, array in batch.items()}

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loader.load_state_dict(state)


class Validation:
    """Yields the same first batches of each task every time that it is read."""

    def __init__(self, parts: Sequence[LoadedBatches], batches: int) -> None:
        self._parts, self._batches = parts, batches

    def __iter__(self) -> Iterator[Batch]:
        for part in self._parts:
            yield from (b for b in islice(part, self._batches) if not b["is_filler"].any())


def continual_share(task: int, tasks: int, progress: float) -> float:
    """Return a task's share of the steps in ERNIE 2.0's schedule, at this fraction of the run.

    Stage k brings in task k and revisits the earlier ones, and all tasks get the same total. Four
    tasks of 50 steps take 20/10/10/10, 0/30/10/10, 0/0/40/10 and 0/0/0/50 in the stages.
    """
    clock = progress * tasks * (tasks + 1)  # in revisits; stage k is k of them and k + 2 new
    stage = min(int((int(4 * clock + 1) ** 0.5 - 1) / 2), tasks - 1)
    if task > stage:
        return 0.0
    return (stage + 2 if task == stage else 1) / (2 * stage + 2)


def _task_weight(scale: float, task: int, tasks: int, steps: int, step: int) -> float:
    return scale * continual_share(task, tasks, step / steps)


def _design_of(data: Dataset) -> tuple[str, ...]:
    return data.recipe.model, data.batcher.contents.objective, *data.recipe.tasks


def _model_objective(data: Dataset) -> Objective:
    objective = data.batcher.contents.objective
    return TAKEN_BY.get(objective, objective)


def _kind_of(data: Dataset, task: str) -> str:
    return data.recipe.all_tasks[task].rows.kind.rpartition(":")[2]  # a plug-in's class


def _row_objective(data: Dataset, task: str) -> str:
    if not data.recipe.tasks:
        return _kind_of(data, task)
    return f"{task}_task" if task in _TAKEN else task
