"""A plan as a map-style dataset: the rows that a `Loader` would give, end to end."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from corpusforge.batches.families import FAMILIES
from corpusforge.batches.models import traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Columns, Int64s
from corpusforge.reading.dataset import IndexedRows
from corpusforge.reading.examples import Example
from corpusforge.reading.mixed_rows import read_in_groups
from corpusforge.reading.plan import Part, Plan
from corpusforge.reading.sampler import PlanSampler, Step
from corpusforge.reading.state import State, resumed, saved_state
from corpusforge.reading.training_progress import MaskState, Schedule, TrainingProgress

_WATCHED_READS = 16
_ROWS_AHEAD = 4096  # that are worked out together, while they are read in order


class PlanDataset(IndexedRows):
    """The rows of a plan, to be read in order. Of a plan without an end, it holds one epoch.

    A row's mask follows from its place, so it is the same in any process and after a resume.
    """

    name = "the plan"
    sampler: PlanSampler
    _near: list[Step]  # the steps around the last row that was read

    def __init__(
        self, plan: Plan, batch_size: int | None, seed: int, rate: Schedule | None, model: Any
    ) -> None:
        plan.require_mixable()
        self.plan, self.split = plan, plan.sources[0].data.split
        self._batch_size, self._seed, self._rate = batch_size, seed, rate
        self._reads = deque[int](maxlen=_WATCHED_READS)
        self._lay_out(1 if batch_size is None else batch_size, model)

    def __len__(self) -> int:
        return self.sampler.rows_before(len(self.sampler))

    def _examples(self, rows: Int64s, are_fetched: bool) -> list[Example]:
        if are_fetched:
            self._require_order(rows)
            self.progress.note(rows)
        first = 0 if self.plan.has_end else self.progress.now().epoch * len(self)
        return [self._example(first + row) for row in rows.tolist()]

    def locate(self, place: int) -> tuple[Part, int]:
        """Return the part that a place in the run is read from, and the row's number there."""
        _, part, row, _ = self._pick(place)
        return self.plan.parts[part], row

    def set_epoch(self, epoch: int) -> None:
        """Give the rows of this epoch, unless the plan has an end."""
        self.progress.set_epoch(epoch * self.plan.trains)

    def set_model(self, model: Any) -> None:
        """Make batches for this model. A user's own keeps the family that they named for it."""
        if traits_of(model).family in FAMILIES or not self._model:
            self._lay_out(self.sampler.batch_size, model)
        else:
            self.sampler.rows.require_vocabulary(model)

    def set_batch_size(self, batch_size: int) -> None:
        """Order the rows for batches of this size, where `load` and the plan gave none."""
        self._lay_out(self._batch_size or batch_size, self._model)

    def state_after(self, rows: int) -> dict[str, Any]:
        """Return the state of a `Loader` that has given so many rows."""
        step = self.sampler.step_of(rows - 1) + 1
        return saved_state(self.sampler, self.sampler.seek(step))

    def load_state_dict(self, state: State) -> None:
        """Keep the past of a saved run, or refuse the plan if it has another."""
        self.sampler, self._near = resumed(self.sampler, state)[0], []

    @property
    def callback(self) -> Any:
        """A callback that has a `Trainer` read in order, and tells this dataset of the run."""
        from corpusforge.reading.callback import PlanCallback

        return PlanCallback(self)

    def collate(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return a batch of torch tensors, for `DataLoader` and `Trainer`."""
        from corpusforge.batches.tensors import tensor_maker

        # Trainer has one collator for training and validation, so each example knows its dataset.
        known = [row for row in examples if type(row) is Example]
        pools = [*dict.fromkeys(row.dataset for row in known)] or self.sampler.rows.pools[:1]
        chosen = {"model": self._model} if self._model else {}
        batcher, *others = (pool.batcher_with(**chosen) for pool in pools)
        if any(other.shape != batcher.shape for other in others):
            raise CorpusforgeError(
                "these rows have different keys or lengths, and cannot share a batch: read the "
                "plan in order, in batches that divide its batch_size"
            )
        if len(known) < len(examples) or any(row.is_read for row in known):
            columns = pools[0].edited_rows(examples)
        else:
            columns = _read(known)
        return tensor_maker()(batcher(columns), batcher.model, False).data

    def to_iterable_dataset(self) -> Any:
        """Return a causal plan's rows as a `datasets.IterableDataset`, the type that trl takes."""
        import datasets  # type: ignore[import-untyped]

        if any(batcher.contents.objective != "causal" for batcher in self.sampler.batchers):
            raise CorpusforgeError(
                "only causal rows need no collator: give this dataset to Trainer"
            )
        return datasets.IterableDataset.from_generator(self._records)

    def _records(self) -> Iterator[dict[str, list[int]]]:
        """Yield each row's ids, and the lengths of the sequences that it must keep apart."""
        sampler = self.sampler
        for stage in range(len(sampler.stages)):
            for step in sampler.blocks(stage, rows=256):
                columns: dict[str, Any] = sampler.read(step.picks, step.number)
                ids, batcher = columns["input_ids"], sampler.batcher_of(step.picks)
                bounds = batcher.features(columns).sequences
                for row, (first, last) in enumerate(pairwise(bounds.searchsorted(ids.offsets))):
                    lengths = np.diff(bounds[first : last + 1])
                    yield {"input_ids": ids.at(row).tolist(), "seq_lengths": lengths.tolist()}

    def _lay_out(self, batch_size: int | None, model: Any) -> None:
        size = batch_size if self.plan.trains else 1  # so that no batch is partial
        self.sampler = PlanSampler(self.plan, size, self._seed, rate=self._rate, model=model)
        self._model = None if model is None else traits_of(model)
        self._near = []
        self.progress = TrainingProgress(len(self), None, min)
        if not self.plan.trains:
            self.set_epoch(0)

    def _example(self, place: int) -> Example:
        step, part, row, epoch = self._pick(place)
        pool, first = self.sampler.rows.place_of(part)
        return Example(pool, first + row, MaskState(epoch, *self.sampler.masks_at(step, pool)))

    def _pick(self, place: int) -> tuple[int, int, int, int]:
        """Return the step, part, row and epoch at a place in the run."""
        sampler, near, step = self.sampler, self._near, self.sampler.step_of(place)
        if not (near and near[0].number <= step <= near[-1].number):
            ahead = 1
            if near and 0 < step - near[-1].number < _ROWS_AHEAD:
                start, period = sampler.skip(near[-1].after, step), sampler.period_at(step)
                if not any(map(callable, period.weights.values())):
                    ahead += _ROWS_AHEAD // period.batch_size
            else:
                start = sampler.seek(step)
            stop = min(step + ahead, sampler.stop or step + ahead)
            self._near = near = list(sampler.steps(start, stop))
        part, row, epoch = near[step - near[0].number].picks[place - sampler.rows_before(step)]
        return step, int(part), int(row), int(epoch)

    def _require_order(self, rows: Int64s) -> None:
        """Refuse a shuffle, which would blend the stages. To begin again is no shuffle."""
        self._reads.extend(rows.tolist())
        turns = sum(0 < later < earlier for earlier, later in pairwise(self._reads))
        if turns > 2 and self.plan.stages[1:]:
            self._reads.clear()
            raise CorpusforgeError(
                "a plan's rows are shuffled already, and its stages must be read in order: give "
                "Trainer callbacks=[data.callback], or a DataLoader no shuffle"
            )


def _read(examples: Sequence[Example]) -> Columns:
    """Return the columns of rows that may be of several datasets, stages and epochs."""
    keys = [(row.dataset, not row.mask_state.epoch, *row.mask_state[1:]) for row in examples]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    rows, epochs = np.array([(row.index, row.mask_state.epoch) for row in examples]).T

    def read_group(own: Int64s) -> Columns:
        data, _, stage, rate = keys[own[0]]
        return dict(data.masked_rows(rows[own], epochs[own], stage, rate))

    return read_in_groups(np.array([numbers[key] for key in keys]), read_group)
