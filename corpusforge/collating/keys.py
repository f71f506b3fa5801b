"""What the masks of a collator's call follow from, beside its seed and the batch's ids."""

import os
import sys
from contextvars import ContextVar

import numpy as np

from corpusforge.reading.training_progress import SharedNumbers

Key = tuple[int | str, ...]
TRAINERS_KEY: ContextVar[Key | None] = ContextVar("key", default=None)  # set by the callback


def epoch_key(epoch: int) -> Key:
    return "epoch", epoch


def global_key(from_torch: bool) -> Key:
    """Draw from the generator that the stock collator would use, which `set_seed` seeds."""
    if not from_torch:
        return (int(np.random.randint(2**62, dtype=np.int64)),)
    import torch

    return (int(torch.randint(2**62, (), device="cpu")),)


class CallCounter:
    """Keys that no two calls share, and that a rerun repeats.

    A `DataLoader` starts its workers anew in each epoch, from the same copy of the collator. So
    shared memory counts how often each has started.
    """

    def __init__(self) -> None:
        self._starts, self._process = SharedNumbers(np.zeros(256)), 0
        self._worker = self._start = self._count = 0

    def next(self) -> Key:
        if self._process != os.getpid():
            data, starts = sys.modules.get("torch.utils.data"), self._starts.values
            worker = data and data.get_worker_info()
            self._worker = (worker.id + 1) % len(starts) if worker else 0
            starts[self._worker] += 1
            self._process, self._start, self._count = os.getpid(), int(starts[self._worker]), 0
        self._count += 1
        return self._worker, self._start, self._count
