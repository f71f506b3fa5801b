"""Running one pure function on many items: in threads or processes here, or on Ray."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from multiprocessing import current_process
from traceback import walk_stack
from types import FrameType
from typing import Any, Protocol, TypeVar, runtime_checkable

import psutil

from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.memory import Resources, machine_memory
from corpusforge.storage.retry import giving_up_on_interrupt, mark_reachable
from corpusforge.units.functions import can_travel

Result = TypeVar("Result")
Work = Callable[[Any], Any]
Submit = Callable[[Any, int], Future[Any]]  # an item, and the memory it needs beyond the usual

_GIL_SHARE = 0.2  # of a job's time; `corpusforge bench` measures it
_START_SECONDS = 3  # of a process, until its first job is under way
_HANDOVER = "numba.core.serialize"

_process_work: Work  # in a worker process


class Executor(Protocol):
    """Workers. `start` gives them a function, and returns the way to hand them items."""

    cores: int
    memory: int
    queued_per_worker: int  # items to hand over at a time, so that no worker waits for one

    def start(
        self, work: Work, workers: int, needs: Resources
    ) -> AbstractContextManager[Submit]: ...


@runtime_checkable
class Cluster(Executor, Protocol):
    """Workers on other machines, which also read the input."""

    def stream(
        self, make: Callable[[], Iterator[tuple[Any, Result]]]
    ) -> Iterator[tuple[Any, Callable[[], Result]]]:
        """Yield the pairs that a worker makes. Each second stays there until a job fetches it."""


def count_workers(workers: int | None) -> int:
    if workers is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if workers < 1:
        raise CorpusforgeError(f"--workers is {workers}, but must be at least 1")
    return workers


class LocalExecutor:
    """The cores of this machine: threads, or processes for work that holds the GIL."""

    queued_per_worker = 2

    def __init__(self, cores: int | None = None) -> None:
        self.cores, self.memory = count_workers(cores), machine_memory()

    def start(self, work: Work, workers: int, needs: Resources) -> AbstractContextManager[Submit]:
        if workers == 1:
            return nullcontext(partial(_run_now, work))
        return (_processes if needs.holds_gil else _threads)(work, workers)


def outgrows_threads(executor: Executor, work: Work, workers: int, needs: Resources) -> bool:
    """Return whether threads would queue for the GIL for longer than processes take to start."""
    if not isinstance(executor, LocalExecutor) or needs.holds_gil or current_process().daemon:
        return False
    queueing = _GIL_SHARE - 0.5 / min(workers, executor.cores)  # once it is held half of the time
    return queueing * needs.seconds > _START_SECONDS and can_travel(work)


def _run_now(work: Work, item: Any, memory: int) -> Future[Any]:
    future = Future[Any]()
    with _interrupting_safely():
        future.set_result(work(item))
    return future


@contextmanager
def _interrupting_safely() -> Iterator[None]:
    """Put off a Ctrl-C that comes while numba hands over a kernel's arrays, or it would crash."""
    is_main, deferred = threading.current_thread() is threading.main_thread(), []
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        if not any(own.f_globals.get("__name__") == _HANDOVER for own, _ in walk_stack(frame)):
            raise KeyboardInterrupt
        deferred.append(number)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if deferred:
        raise KeyboardInterrupt


@contextmanager
def _threads(work: Work, workers: int) -> Iterator[Submit]:
    pool = ThreadPoolExecutor(workers)
    try:
        with giving_up_on_interrupt():
            yield lambda item, memory: pool.submit(work, item)
    except Exception:
        pool.shutdown(cancel_futures=True)  # none may still write when the stage is removed
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait


@contextmanager
def _processes(work: Work, workers: int) -> Iterator[Submit]:
    import loky  # unlike multiprocessing, it needs no `__main__` guard in users' scripts

    pool = loky.ProcessPoolExecutor(workers, initializer=_become_worker, initargs=(work,))
    try:
        yield lambda item, memory: pool.submit(_run_kept_work, item)
        pool.shutdown()
    except BrokenExecutor:
        raise ChildProcessError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(kill_workers=True)


def _become_worker(work: Work) -> None:
    global _process_work
    _process_work = work
    mark_reachable("")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_die_with, args=(psutil.Process().parent(),), daemon=True).start()


def _die_with(parent: psutil.Process) -> None:
    while psutil.Process().parent() == parent:  # on Windows, os.getppid() outlives the parent
        time.sleep(1)
    os._exit(1)


def _run_kept_work(item: Any) -> Any:
    return _process_work(item)
