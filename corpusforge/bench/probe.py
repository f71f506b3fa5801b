"""Sampling how much of a build more workers cannot share. It needs Linux."""

import os
import sys
import threading
import time
from typing import Self

from numba.core import event

from corpusforge.bench.stopwatch import IN_NUMBA

_PAUSE_SECONDS = 0.002


class Probe(event.Listener):  # type: ignore[misc]
    """A thread that wakes often. If it then has to sleep again, another one holds the GIL.

    Shares are of CPU time, so other programs hardly move them. Loading kernels is left out.
    """

    def __init__(self) -> None:
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._starts = self._ends = 0
        self._all = self._held = self._main = 0.0
        self._is_over = False

    def __enter__(self) -> Self:
        event.register(IN_NUMBA, self)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._thread.join()
        event.unregister(IN_NUMBA, self)

    def on_start(self, started: event.Event) -> None:
        self._starts += 1

    def on_end(self, ended: event.Event) -> None:
        self._ends += 1

    @property
    def gil_share(self) -> float | None:
        """The share of the time for which the GIL was held, if there was one worker."""
        return self._held / self._all if self._all else None

    @property
    def serial_share(self) -> float | None:
        """The main thread's share of the time, which with several workers is what none shares."""
        seconds = self._all + os.times().children_user + os.times().children_system
        return self._main / seconds if self._all else None

    def _sample(self) -> None:
        if sys.platform == "linux":
            from resource import RUSAGE_THREAD, getrusage

            main = time.pthread_getcpuclockid(threading.main_thread().ident or 0)

            def read() -> tuple[float, float, int, int]:
                others = time.process_time() - time.thread_time()
                sleeps = getrusage(RUSAGE_THREAD).ru_nvcsw
                return others, time.clock_gettime(main), sleeps, self._ends

            last = read()
            while not self._is_over:
                time.sleep(_PAUSE_SECONDS)
                now = read()
                if self._starts == last[-1]:
                    seconds, main_seconds, sleeps, _ = (
                        a - b for a, b in zip(now, last, strict=True)
                    )
                    self._all += seconds
                    self._main += main_seconds
                    self._held += seconds * (sleeps > 1)
                last = now
