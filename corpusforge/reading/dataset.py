"""A built folder as a map-style dataset with its own collator."""

import copy
import logging
import operator
import os
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from corpusforge.batches.batch import Batch
from corpusforge.batches.batcher import Batcher, BatchOptions
from corpusforge.batches.families import FAMILIES, family_traits
from corpusforge.batches.features import Contents
from corpusforge.batches.models import stock_model_in, traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Columns, Int64s
from corpusforge.objectives.corruption import Corrupter, RowKeys, restore
from corpusforge.objectives.schema import RowValidator
from corpusforge.objectives.tokens import TokenTable
from corpusforge.reading.examples import Example, as_columns
from corpusforge.reading.folders import Folder
from corpusforge.reading.rows import ShardRows
from corpusforge.reading.training_progress import Schedule, TrainingProgress, value_at
from corpusforge.recipes.for_model import require_vocabulary
from corpusforge.recipes.kinds import is_plugin
from corpusforge.storage.cache import CACHE_BYTES
from corpusforge.store.invariants import row_rules
from corpusforge.store.side_files import read_tokens

_BATCHES_AHEAD = 100  # that a loop may read before it first tells the step
_FETCHER = "torch.utils.data._utils.fetch"
Indices = Sequence[int] | Array


def open_split(
    folder: str | os.PathLike[str],
    split: str = "train",
    *,
    cache: str | os.PathLike[str] | None = None,
    cache_bytes: int = CACHE_BYTES,
    **options: Any,
) -> "Dataset":
    """Open one split of a built folder or its URL, and warn if it lacks a plug-in.

    `options` are those of `Dataset`.
    """
    data = Dataset(Folder(folder, cache, cache_bytes), split, **options)
    if data.missing_plugin:
        logging.getLogger("corpusforge").warning(data.missing_plugin)
    return data


class IndexedRows(ABC):
    """The base of map-style datasets that tell a `DataLoader`'s reading from a user's look."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _examples(self, rows: Int64s, are_fetched: bool) -> list[Example]: ...

    def __getitem__(self, index: int) -> Example:
        # A DataLoader comes this way through a dataset that wraps this one. A look is no epoch.
        frames = traceback.walk_stack(sys._getframe())
        is_fetched = any(frame.f_globals.get("__name__") == _FETCHER for frame, _ in frames)
        return self.__getitems__([index], is_fetched)[0]

    def __getitems__(self, indices: Sequence[int], are_fetched: bool = True) -> list[Example]:
        """`DataLoader` calls this, so the rows of a batch share one mask state."""
        count, rows = len(self), np.fromiter(map(operator.index, indices), np.int64)
        if ((rows < -count) | (rows >= count)).any():
            raise IndexError(f"no row {max(indices, key=abs)} among {count}")
        return self._examples(rows % count, are_fetched)


class Dataset(IndexedRows):
    """The rows of one split of a built folder.

    The first epoch reads the stored masks. Later ones draw their own, unless they are static.
    """

    def __init__(
        self,
        files: Folder,
        split: str,
        task: str | None = None,
        rate: Schedule | None = None,
        options: BatchOptions = BatchOptions(),  # noqa: B008
        plugins: Sequence[type] = (),
        mapped_shards: int | None = None,
    ) -> None:
        self.files, self.name, self.folder = files, files.name, files.local.path
        files.manifest.require_rows(files.name)
        self.manifest, self._plugins, recipe = files.manifest, plugins, files.manifest.recipe
        self.recipe = recipe.with_plugins(plugins) if plugins else recipe
        self.specs, self._corruption = self.recipe.specs, self.recipe.corruption
        self.split, self.rate, self.options = split, rate, options
        shards = [shard for shard in self.manifest.shards if shard.split == split]
        if not shards:
            splits = " and ".join(sorted({shard.split for shard in self.manifest.shards}))
            raise CorpusforgeError(f"{self.name} has no split {split!r}, only {splits}")
        self.tasks = list(dict.fromkeys(shard.task for shard in shards))
        if task is not None:
            if task not in self.tasks:
                raise CorpusforgeError(
                    f"{self.name} has no {split} rows of task {task!r}, only "
                    + ", ".join(self.tasks)
                )
            shards, self.tasks = [shard for shard in shards if shard.task == task], [task]
        files.require([*self.manifest.side_files, *shards])
        self.require_rate(rate)
        self.shards, self.tokens = shards, sum(shard.tokens for shard in shards)
        self._read_from(ShardRows([(files, shards)], mapped_shards or files.mapped_shards))
        self._is_dynamic = self.recipe.masks == "dynamic" and split == "train"
        self._contents = Contents.of(self.manifest, self.tasks)
        self.batcher = self.batcher_with()
        self.follows_steps = split == "train" and (callable(rate) or self.recipe.stage_count > 1)
        self._untold = 0

    @staticmethod
    def joined(datasets: Sequence["Dataset"], mapped_shards: int) -> "Dataset":
        """Return a reader of these datasets' rows, numbered on. It treats all like the first."""
        joined = copy.copy(datasets[0])
        joined._read_from(ShardRows([(own.files, own.shards) for own in datasets], mapped_shards))
        return joined

    def _read_from(self, stored: ShardRows) -> None:
        self._stored, self._keys = stored, np.array([shard.key for shard in stored.shards])
        self._masked = np.array([bool(self.specs[s.task].corruption) for s in stored.shards])

    @cached_property
    def progress(self) -> TrainingProgress:
        """The epoch, stage and rate. They take shared memory, which a plan's sources never need."""
        return TrainingProgress(len(self), self.rate, self.recipe.stage_at)

    def __len__(self) -> int:
        return len(self._stored)

    def _examples(self, rows: Int64s, are_fetched: bool) -> list[Example]:
        if are_fetched:
            self.progress.note(rows)
        mask_state = self.progress.now()
        return [Example(self, row, mask_state) for row in rows.tolist()]

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, split={self.split!r}, rows={len(self)})"

    def set_epoch(self, epoch: int) -> None:
        """Give this epoch's dynamic masks. From now on, only this call changes the epoch."""
        self.progress.set_epoch(epoch)

    def set_stage(self, stage: int) -> None:
        """Mask by this entry of the recipe's `select.stages` or `select.phases`."""
        self._require_stage(stage)
        self.progress.set_stage(stage)

    def set_step(self, step: int) -> None:
        """Mask at the rate that `rate` gives for this step. Batches read ahead keep their masks."""
        self.progress.set_step(step)

    def rows(self, indices: Indices, epoch: int | Array | None = None) -> Columns:
        """Return the columns of these rows as they are in this epoch, flat and unpadded."""
        now = self.progress.now()
        return self.masked_rows(indices, now.epoch if epoch is None else epoch, now.stage, now.rate)

    def masked_rows(
        self, indices: Indices, epoch: int | Array, stage: int, rate: float | None
    ) -> Columns:
        """Return what `rows` would at this epoch, stage and rate, whatever the progress is."""
        self._require_stage(stage)
        indices = np.ascontiguousarray(indices, np.int64)
        columns: dict[str, Any] = self._stored.take(indices)
        epochs = np.full(len(indices), epoch if self._is_dynamic else 0, np.int64)
        stage = stage if self._is_dynamic else 0
        if self._masked.any() and (stage or rate is not None or epochs.any()):
            shards = self._stored.shards_of(indices)
            keys = RowKeys(self._keys[shards], indices - self._stored.first_rows[shards], epochs)
            rate = None if rate is None else self._valid(rate)
            restore(columns)
            self._corrupter.corrupt(columns, keys, self._masked[shards], stage, rate)
            if self._plugin_rules and (fault := self._plugin_rules.first_fault(columns)):
                raise CorpusforgeError(f"{self.recipe.corrupt.kind} made {fault[0]}")
        return columns

    @cached_property
    def _plugin_rules(self) -> RowValidator | None:
        """The rules for a user's corruption, whose rows the kernels that place them would trust."""
        if not is_plugin(self.recipe.corrupt.kind) or len(self.tasks) > 1:
            return None
        return row_rules(self.manifest, self.tasks[0], self._corrupter.tokens.selectable.by_id)

    @cached_property
    def _corrupter(self) -> Corrupter:
        tokens = TokenTable(
            self.manifest.special_ids, *read_tokens(self.files.local, self.manifest)
        )
        return cast(Corrupter, self.recipe.corrupter(tokens))

    @property
    def draws_masks(self) -> bool:
        """Whether epochs after the first have masks of their own."""
        return self._is_dynamic and bool(self._masked.any())

    @property
    def missing_plugin(self) -> str | None:
        """The advice to give if later epochs need a plug-in that is missing, or else None."""
        if not (self.draws_masks and self.recipe.lacks_corruption):
            return None
        return (
            f"{self.name} has only its first epoch's masks without the plug-in "
            f"{self.recipe.corrupt.kind}: give its class in plugins=[...], or name it with --plugin"
        )

    def lengths(self, indices: Indices) -> Int64s:
        """Return how many tokens each of these rows has."""
        return self._stored.lengths(np.asarray(indices, np.int64))

    def batch(self, indices: Indices, epoch: int | Array | None = None) -> Batch:
        """Return these rows as numpy arrays, named as the model names its arguments."""
        return self.batcher(self.rows(indices, epoch))

    def collate(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return a batch of torch tensors, for `DataLoader` and `Trainer`.

        `data[i]` maps a row's columns to arrays, and they may be edited before they come here.
        """
        from corpusforge.batches.tensors import tensor_maker

        # Trainer has one collator for training and validation, so each example knows its dataset.
        data, *others = {row.dataset for row in examples if type(row) is Example} or {self}
        if others:
            raise CorpusforgeError(
                "a batch must come from one dataset: load them as a list or a plan"
            )
        batcher = data.batcher
        if data is not self and self.options.model:
            batcher = data.batcher_with(model=self.options.model)
        return tensor_maker()(batcher(data._rows_of(examples)), batcher.model, False).data

    def _rows_of(self, examples: Sequence[Any]) -> Columns:
        from torch.utils.data import get_worker_info

        worker, first = get_worker_info(), examples[0]
        share = (worker.id, worker.num_workers) if worker else (0, 1)
        read_at = first.mask_state if type(first) is Example else self.progress.now()
        _, stage, rate = self.progress.due(read_at, *share)
        if self.follows_steps and not self.progress.is_told_steps:
            self._untold += 1
            if self._untold > _BATCHES_AHEAD or read_at.epoch:
                raise CorpusforgeError(
                    f"the masks of {self.name} change with the step: give Trainer data.callback, "
                    "or call data.set_step or data.set_stage from the start"
                )
        if not all(type(row) is Example and not row.is_read for row in examples):
            return self.edited_rows(examples)
        epochs = np.array([row.mask_state.epoch for row in examples])
        return self.masked_rows([row.index for row in examples], epochs, stage, rate)

    def edited_rows(self, examples: Sequence[Mapping[str, Any]]) -> Columns:
        """Return the columns of rows that their user may have changed."""
        return as_columns(examples, self._stored.take(np.zeros(1, np.int64)), self.manifest)

    def batcher_with(self, **changes: Any) -> Batcher:
        """Return a batcher for these rows, with some of the dataset's options replaced."""
        options = replace(self.options, **changes)
        return Batcher(self._contents, options.model or family_traits(self.recipe.model), options)

    @property
    def callback(self) -> Any:
        """A callback that tells this dataset of a `Trainer`'s model, epoch and step."""
        from corpusforge.reading.callback import ProgressCallback

        return ProgressCallback(self)

    def set_model(self, model: Any) -> None:
        """Make batches for this model. A user's own keeps the family that they named for it."""
        self.require_vocabulary(model)
        traits = traits_of(model)
        if traits.family in FAMILIES or not self.options.model:
            self.batcher = self.batcher_with(model=traits)
            self.options = self.batcher.options

    def require_vocabulary(self, model: Any) -> None:
        """Refuse a model that is known to give other meanings to these ids."""
        if self._contents.objective != "words":
            require_vocabulary(stock_model_in(model) or model, lambda: self.files.tokenizer)

    def part(self, task: str, mapped_shards: int | None = None) -> "Dataset":
        """Return one task's rows, for a reader that may need only a few shards at a time."""
        settings = self.rate, self.options, self._plugins
        return Dataset(self.files, self.split, task, *settings, mapped_shards)

    def of_split(self, split: str) -> "Dataset":
        """Return another split of the same folder, with the same options."""
        return Dataset(self.files, split, None, self.rate, self.options, self._plugins)

    def require_rate(self, rate: Schedule | None) -> None:
        """Refuse a masking rate that these rows cannot be given."""
        if rate is None:
            return
        if not (self._corruption and self._corruption.uses_select):
            raise CorpusforgeError(f"{self.name} has no masks by select, so it takes no rate")
        if callable(rate) and self.split != "train":
            raise CorpusforgeError("validation masks never change: give rate as a number")
        self._valid(value_at(rate, 0))

    def _valid(self, rate: float) -> float:
        highest = self._corruption.highest_rate if self._corruption else 1
        if not 0 < rate <= highest:
            raise CorpusforgeError(f"rate must be above 0 and at most {highest:g}, not {rate}")
        return float(rate)

    def _require_stage(self, stage: int) -> None:
        stages = self.recipe.stage_count
        if not 0 <= stage < stages:
            raise CorpusforgeError(f"the recipe's stages are 0 to {stages - 1}, not {stage}")
