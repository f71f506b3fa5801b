"""`corpusforge.load`: a built folder as a map-style dataset with its own collator."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from corpusforge.arrays import Array, Columns, Int64s, Lists
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.masking import RowKeys
from corpusforge.paths import local_path
from corpusforge.reading.batch import Batch
from corpusforge.reading.checks import require_choice
from corpusforge.reading.collation import Collator
from corpusforge.reading.folders import Folder
from corpusforge.reading.layout import PADDED, Layout
from corpusforge.reading.passes import Clock, Moment, Timetable
from corpusforge.reading.redrawing import Redrawer
from corpusforge.reading.rows import ShardRows
from corpusforge.reading.schedules import Schedule, stage_at, value_at

CACHE_BYTES = 20 * 10**9
Indices = Sequence[int] | Array


def load(
    folder: str | os.PathLike[str],
    split: str = "train",
    *,
    task: str | None = None,
    rate: Schedule | None = None,
    batching: Literal["padded", "packed", "flat"] = "padded",
    isolate_documents: bool | None = None,
    local_attention: int = PADDED.local_attention,
    cache: str | os.PathLike[str] | None = None,
    cache_bytes: int = CACHE_BYTES,
) -> "Dataset":
    """Open one split of a built folder or its URL. docs/reading.md has the options."""
    require_choice("batching", batching, ("padded", "packed", "flat"))
    layout = Layout(batching, isolate_documents, local_attention)
    if "://" not in str(folder):
        return Dataset(Folder(local_path(folder)), split, task, rate, layout)
    from corpusforge.reading.remote import RemoteFolder

    files = RemoteFolder(str(folder), cache, int(cache_bytes))
    return Dataset(files, split, task, rate, layout)


class Dataset:
    """The first pass reads the stored masks. Later ones draw their own, unless they are static."""

    def __init__(
        self,
        files: Folder,
        split: str,
        task: str | None,
        rate: Schedule | None,
        layout: Layout,
        mapped_shards: int | None = None,
    ) -> None:
        self.files, self.name, self.folder = files, files.name, files.path
        self.manifest, self.recipe = files.manifest, files.manifest.recipe
        self.split, self.rate, self.layout = split, rate, layout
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
        self._stored = ShardRows(files, shards, mapped_shards or files.mapped_shards)
        self._keys = np.array([shard.key for shard in shards])
        self._masked = np.array([self.recipe.all_tasks[shard.task].masked for shard in shards])
        self._is_dynamic = self.recipe.masks == "dynamic" and split == "train"
        self.collator = Collator(self.manifest, self.tasks, layout)
        self._redrawer, self._clock, self._timetable = Redrawer(files), Clock(), Timetable()
        self.set_step(0)

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: int) -> "Example":
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list["Example"]:
        """`DataLoader` calls this, so the rows of a batch share one moment."""
        count, moment = len(self), self._clock.now()
        if not all(-count <= operator.index(index) < count for index in indices):
            raise IndexError(f"no row {max(indices, key=abs)} among {count}")
        return [Example(self, int(index) % count, moment) for index in indices]

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, split={self.split!r}, rows={len(self)})"

    def set_epoch(self, epoch: int) -> None:
        self._clock.set(self._clock.now()._replace(epoch=epoch))

    def set_stage(self, stage: int) -> None:
        """Mask by this entry of the recipe's `select.stages`."""
        self._require_stage(stage)
        self._clock.set(self._clock.now()._replace(stage=stage))

    def set_step(self, step: int) -> None:
        """Mask at the rate that `rate` gives for this step."""
        if self.rate is not None:
            self._clock.set(self._clock.now()._replace(rate=self._valid(value_at(self.rate, step))))

    def rows(self, indices: Indices, epoch: int | Array | None = None) -> Columns:
        """The columns of these rows as they are in this epoch, flat and unpadded."""
        now = self._clock.now()
        return self.masked_rows(indices, now.epoch if epoch is None else epoch, now.stage, now.rate)

    def masked_rows(
        self, indices: Indices, epoch: int | Array, stage: int, rate: float | None
    ) -> Columns:
        """`rows`, as a pure function."""
        self._require_stage(stage)
        indices = np.ascontiguousarray(indices, np.int64)
        columns = self._stored.take(indices)
        epochs = np.full(len(indices), epoch if self._is_dynamic else 0, np.int64)
        stage = stage if self._is_dynamic else 0
        if self._masked.any() and (stage or rate is not None or epochs.any()):
            shards = self._stored.shards_of(indices)
            keys = RowKeys(self._keys[shards], indices - self._stored.first_rows[shards], epochs)
            rate = None if rate is None else self._valid(rate)
            self._redrawer.redraw(columns, keys, self._masked[shards], stage, rate)
        return columns

    def lengths(self, indices: Indices) -> Int64s:
        return self._stored.lengths(np.asarray(indices, np.int64))

    def batch(self, indices: Indices, epoch: int | Array | None = None) -> Batch:
        """These rows as padded numpy arrays, named as the recipe's model names its arguments."""
        return self.collator(self.rows(indices, epoch))

    def collate(self, examples: Sequence["Example"]) -> dict[str, Any]:
        """A batch of torch tensors, for `DataLoader` and `Trainer`."""
        import torch

        # Trainer has one collator for training and validation, so each example knows its dataset.
        data, (_, stage, rate) = examples[0].dataset, examples[0].moment
        if any(example.dataset is not data for example in examples):
            raise CorpusforgeError(
                "a batch must come from one dataset: mix with corpusforge.Loader"
            )
        worker = torch.utils.data.get_worker_info()
        if due := data._timetable.take(*((worker.id, worker.num_workers) if worker else (0, 1))):
            stage = stage_at(*due, data.recipe.stage_count)
            rate = None if data.rate is None else value_at(data.rate, due[0])
        indices = [example.index for example in examples]
        epochs = np.array([example.moment.epoch for example in examples])
        batch = data.collator(data.masked_rows(indices, epochs, stage, rate))
        return dict(batch.map(torch.from_numpy))

    @property
    def callback(self) -> Any:
        """Tells this dataset of a `transformers.Trainer`'s epoch and step."""
        from corpusforge.reading.callback import ProgressCallback

        return ProgressCallback(self.collator, self._timetable, self.set_epoch, self._follow)

    def _follow(self, step: int, steps: int) -> None:
        step = min(step, steps - 1)
        self.set_stage(stage_at(step, steps, self.recipe.stage_count))
        self.set_step(step)

    def part(self, task: str, mapped_shards: int) -> "Dataset":
        """One task's rows, for a reader that needs only a few shards at a time."""
        return Dataset(self.files, self.split, task, self.rate, self.layout, mapped_shards)

    def require_rate(self, rate: Schedule | None) -> None:
        if rate is None:
            return
        if self.recipe.select is None:
            raise CorpusforgeError(f"{self.name} has no masks, so it takes no rate")
        if callable(rate) and self.split != "train":
            raise CorpusforgeError("validation masks never change: give rate as a number")
        self._valid(value_at(rate, 0))

    def _valid(self, rate: float) -> float:
        highest = 0.5 if self.recipe.permutes else 1
        if not 0 < rate <= highest:
            raise CorpusforgeError(f"rate must be above 0 and at most {highest}, not {rate}")
        return float(rate)

    def _require_stage(self, stage: int) -> None:
        stages = self.recipe.stage_count
        if not 0 <= stage < stages:
            raise CorpusforgeError(f"the recipe's stages are 0 to {stages - 1}, not {stage}")


class Example(Mapping[str, Any]):
    """One row's columns, read on first use. `Trainer` would strip them from a real dict."""

    def __init__(self, dataset: Dataset, index: int, moment: Moment) -> None:
        self.dataset, self.index, self.moment = dataset, index, moment

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return {
            name: column.values if isinstance(column, Lists) else int(column[0])
            for name, column in self.dataset.masked_rows([self.index], *self.moment).items()
        }

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"Example({self._columns})"
