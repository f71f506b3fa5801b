"""Timing a build's stages, without the time that numba spends loading or compiling kernels."""

import time
from collections import defaultdict
from itertools import pairwise
from typing import Self

from numba.core import event

IN_NUMBA, _COMPILING = "numba:compiler_lock", "numba:compile"


class Stopwatch:
    """A listener to a build's progress, which notes when each stage begins."""

    def __init__(self) -> None:
        self._timers = {kind: event.TimingListener() for kind in (IN_NUMBA, _COMPILING)}
        self._laps: list[tuple[str, float]] = []

    def __enter__(self) -> Self:
        for kind, timer in self._timers.items():
            event.register(kind, timer)
        return self

    def __exit__(self, *_: object) -> None:
        for kind, timer in self._timers.items():
            event.unregister(kind, timer)

    def now(self) -> float:
        return time.perf_counter() - self.numba_seconds

    def begin(self, stage: str, total: int) -> None:
        self._laps.append((stage.split()[0].lower(), self.now()))

    def advance(self, amount: int) -> None:
        pass

    def stop(self) -> dict[str, float]:
        """Return the seconds of each stage."""
        self.begin("end", 0)
        stages: defaultdict[str, float] = defaultdict(float)
        for (stage, start), (_, stop) in pairwise(self._laps):
            stages[stage] += stop - start
        return dict(stages)

    @property
    def numba_seconds(self) -> float:
        return self._spent(IN_NUMBA)

    @property
    def compilation_seconds(self) -> float:
        return self._spent(_COMPILING)

    def _spent(self, kind: str) -> float:
        return float(self._timers[kind].duration) if self._timers[kind].done else 0.0
