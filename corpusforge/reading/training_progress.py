"""How far training has come, known to a dataset's copies in loader processes."""

import ctypes
from collections.abc import Callable
from multiprocessing import sharedctypes
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple, TypeVar

import numpy as np

from corpusforge.kernels.arrays import Int64s

Number = TypeVar("Number", int, float)
Schedule = float | Callable[[int], float]  # a number, or a function of the step
_WATCHED_ROWS = 1 << 14


def value_at(schedule: Number | Callable[[int], Number], step: int) -> Number:
    return schedule(step) if callable(schedule) else schedule


class MaskState(NamedTuple):
    """Holds all that a row's mask depends on, besides the row itself."""

    epoch: int = 0
    stage: int = 0
    rate: float | None = None  # if not the recipe's


class SharedNumbers:
    """Holds numbers in shared memory, as a plain attribute would not reach persistent workers."""

    def __init__(self, values: Any) -> None:
        self.raw = sharedctypes.RawArray(ctypes.c_double, len(values))
        self.values[:] = values

    @property
    def values(self) -> np.typing.NDArray[np.float64]:
        return np.frombuffer(memoryview(self.raw))

    def __reduce__(self) -> tuple[Any, ...]:
        # Shared memory can only be handed to a process that is being started.
        if get_spawning_popen():
            return SharedNumbers, ((0,),), vars(self)
        return SharedNumbers, (self.values,)


class BatchCounter:
    """Numbers a run's batches, however far ahead of their steps they are collated.

    A `DataLoader` deals an epoch's batches to its workers in turn, so each has only to count.
    """

    def __init__(self) -> None:
        self._start = SharedNumbers([0, 0])  # a version, and the argument of `begin`
        self._version = self.collated = 0  # in this process

    def begin(self, first: int) -> None:
        """Say that a loader is about to start, with the batch of this number."""
        self._start.values[:] = self._start.values[0] + 1, first

    def next(self, worker: int, workers: int) -> int:
        version, first = map(int, self._start.values)
        if version != self._version:
            self._version, self.collated = version, 0
        self.collated += 1
        return first + (self.collated - 1) * workers + worker


class TrainingProgress:
    """Keeps a dataset's epoch, stage and rate, for all the processes that read it.

    Until someone sets the epoch, a row that is read again begins a new one.
    """

    def __init__(
        self, rows: int, rate: Schedule | None, stage_at: Callable[[int, int], int]
    ) -> None:
        self._rows, self._rate, self._stage_at = rows, rate, stage_at
        self._state = SharedNumbers([0, 0, 0 if rate is None else value_at(rate, 0)])
        self._told = SharedNumbers([False, False])  # the epoch; the step or stage
        self._run = SharedNumbers([0, 0])  # its steps, and the batches in each
        self._seen = SharedNumbers(np.full(min(rows, _WATCHED_ROWS), -1))
        self.batches = BatchCounter()

    def now(self) -> MaskState:
        epoch, stage, rate = self._state.values.tolist()
        return MaskState(int(epoch), int(stage), None if self._rate is None else rate)

    @property
    def is_told_steps(self) -> bool:
        return bool(self._told.values[1])

    def set_epoch(self, epoch: int) -> None:
        self._state.values[0], self._told.values[0] = epoch, True

    def set_stage(self, stage: int) -> None:
        self._state.values[1], self._told.values[1] = stage, True

    def set_step(self, step: int, steps: int = 0) -> None:
        """Given the run's steps, this sets the stage too."""
        if steps:
            self.set_stage(self._stage_at(step := min(step, steps - 1), steps))
        if self._rate is not None:
            self._state.values[2], self._told.values[1] = value_at(self._rate, step), True

    def note(self, rows: Int64s) -> None:
        """Record that these rows were read, and begin a new epoch if one was read in this epoch.

        Each slot holds the first of its rows to be read in the epoch, as epoch × all + row.

        That notices a new epoch of any subset or share of the rows, in any order.
        """
        if self._told.values[0]:
            return
        seen, epoch = self._seen.values, self.now().epoch
        slots = rows % len(seen)
        if (seen[slots] == epoch * self._rows + rows).any():
            self._state.values[0] = epoch = epoch + 1
        is_free = seen[slots] < epoch * self._rows
        seen[slots[is_free]] = epoch * self._rows + rows[is_free]

    def begin(self, step: int, steps: int, batches_per_step: int) -> None:
        """Record that the next batch is the first of this step. No `steps` ends the run."""
        self._run.values[:] = steps, batches_per_step
        self.batches.begin(step * batches_per_step)

    def due(self, read_at: MaskState, worker: int, workers: int) -> MaskState:
        """Return the mask state of the step that this worker's next batch belongs to."""
        steps, batches_per_step = map(int, self._run.values)
        if not steps:
            return read_at
        step = min(self.batches.next(worker, workers) // batches_per_step, steps - 1)
        rate = None if self._rate is None else value_at(self._rate, step)
        return MaskState(read_at.epoch, self._stage_at(step, steps), rate)
