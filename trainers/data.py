"""Built folders or a plan as the batches of a run, with their labels named by objective."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.randomness import derive_key
from corpusforge.objectives.schema import IGNORED
from corpusforge.objectives.specs import TAKEN_BY, Objective, Spec
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.loader import Loader
from corpusforge.reading.plan import Plan, open_plan
from corpusforge.reading.plan_file import is_plan
from corpusforge.reading.sampler import PlanSampler
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.trainers.objectives import Batch

_ROW_LABELS = ("next_sentence_label", "sentence_order_label", "sentence_labels")
_TAKEN = ("masked", "replaced", "capitalised", "recurs", "span_boundaries", "pooled")


class Data:
    """The datasets of a run, and the objectives and classes that their tasks need.

    `sources` holds folders, or else one plan.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        weights: Sequence[float] | None = None,
        plugins: Sequence[type] = (),
        temperature: float | None = None,
    ) -> None:
        has_plan = any(map(is_plan, sources))
        if has_plan and (sources[1:] or weights):
            raise CorpusforgeError("a plan has its own sources and shares: give no DIR or --weight")
        if weights and len(weights) != len(sources):
            raise CorpusforgeError(f"give one --weight for each of the {len(sources)} datasets")
        if weights and not all(0 < weight < float("inf") for weight in weights):
            raise CorpusforgeError("each --weight must be above 0")
        if weights and temperature is not None:
            raise CorpusforgeError("give --weight or --temperature, not both")
        named = sources[0] if has_plan else list(sources)
        self.plan = open_plan(named, temperature=temperature, plugins=plugins)
        self.datasets = [source.data for source in self.plan.sources]
        self.first = first = self.datasets[0]
        self.widest = max(self.datasets, key=lambda data: data.manifest.vocabulary_size)
        self.fingerprints = [derive_key(*(s.xxh3_128 for s in d.shards)) for d in self.datasets]
        self._weights: Sequence[Any] = weights or list(self.plan.stages[0].weights.values())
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

    def training(
        self, batch_size: int, steps: int | None, seed: int, after: Mapping[str, Any] | None = None
    ) -> "LoadedBatches":
        """Return the batches of so many steps, or else of the whole plan.

        `after` is the state in which an earlier run left its loader.
        """
        plan = self.plan if self.plan.has_end else open_plan(self._task_weights(steps or 1))
        return LoadedBatches(plan, batch_size, steps=steps, seed=seed, after=after)

    def steps_of(self, epochs: float, batch_size: int) -> int:
        """Return the steps of so many epochs, each of as many rows as all the folders have."""
        if self.plan.has_end or not 0 < epochs < float("inf"):
            raise CorpusforgeError("--epochs must be above 0, and a plan gives tokens in its place")
        return max(round(epochs * PlanSampler(self.plan, batch_size).epoch_steps), 1)

    def validation(self, batch_size: int, batches: int) -> "dict[str, Validation]":
        """Return the validation batches of each source that has that split, by its name."""
        sources = {}
        for name, data, _ in self.plan.sources:
            if any(shard.split == "validation" for shard in data.manifest.shards):
                held_out = data.of_split("validation")
                tasks = [held_out.part(task) for task in data.tasks if task in held_out.tasks]
                loaders = [LoadedBatches(open_plan(task), batch_size) for task in tasks]
                sources[name] = Validation(loaders, batches)
        return sources

    def count_bytes(self, batch: Batch) -> int:
        """Return the bytes of the text that a batch's loss over the vocabulary stands for."""
        if (labels := batch.get("labels")) is None:
            return 0
        if "noise_rate" in batch:  # diffusion weighs its targets to stand for all the text
            labels = labels.where(labels != IGNORED, batch["input_ids"])
        return int(self._token_bytes[labels[labels != IGNORED]].sum())

    @cached_property
    def _token_bytes(self) -> torch.Tensor:
        """How many bytes of text each id spells. A special token spells none."""
        tokenizer = self.widest.files.tokenizer
        sizes = np.diff(read_token_bytes(tokenizer).offsets)
        return torch.from_numpy(sizes * tokenizer.vocabulary.selectable)

    def _task_weights(self, steps: int) -> dict[Dataset, Any]:
        sources = {}
        for data, weight in zip(self.datasets, self._weights, strict=True):
            parts = [data.part(task) for task in data.tasks]
            lengths = [part.tokens / len(part) for part in parts]
            for index, part in enumerate(parts):
                # The loader shares out tokens, and the schedule shares out steps.
                scale = weight * lengths[index] * len(parts) / sum(lengths)
                sources[part] = partial(_task_weight, scale, index, len(parts), steps)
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

    def __init__(self, plan: Plan, batch_size: int, **options: Any) -> None:
        self._parts = [part.data for part in plan.parts]
        model = self._parts[0].batcher.model
        if _model_objective(self._parts[0]) in ("masked", "causal"):
            # `LanguageModel` keeps sequences apart, and counts positions from 0.
            model = replace(model, finds_sequences=True, counts_from_pad=False)
            options |= {"batching": "flat", "compact": True, "model": model}
        self.loader = Loader(plan, batch_size, tensors="numpy", **options)

    def __iter__(self) -> Iterator[Batch]:
        for loaded in self.loader:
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

    def stage_ends(self) -> list[int]:
        return [stage.steps.stop for stage in self.loader.stages]

    def longest_at(self, step: int) -> int:
        """Return the most tokens that a row can have in this step's stage."""
        plan = self.loader.plan
        stage = bisect_right(self.stage_ends(), step)
        return max(plan.sources[n].data.recipe.max_length for n in plan.stages[stage].weights)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)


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
