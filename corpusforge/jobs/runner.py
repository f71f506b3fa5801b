"""Where a build's jobs are run, how many at a time, and which need not run again."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.executors import Executor, LocalExecutor, outgrows_threads
from corpusforge.jobs.memory import Budget, Resources, reuse_freed_memory
from corpusforge.jobs.results import SomeResult, Staging
from corpusforge.storage.location import Location
from corpusforge.storage.retry import unreadable_as_os_error

Item = TypeVar("Item")
Result = TypeVar("Result")

_log = logging.getLogger(__name__)


class Progress(Protocol):
    """A listener, which hears of each round of jobs, and of the weight of each that finishes."""

    def begin(self, stage: str, total: int) -> None: ...

    def advance(self, amount: int) -> None: ...


class Silence(Progress):
    """A listener that does nothing."""

    def begin(self, stage: str, total: int) -> None: ...

    def advance(self, amount: int) -> None: ...


class Job(NamedTuple, Generic[Item]):
    """One item to work on."""

    item: Item
    name: str = ""  # stands for this very work, so that a rerun can find its result
    path: str = ""  # the file that it writes, by which a repair picks it
    weight: int = 1  # on the progress bar
    memory: int = 0  # beyond the stage's usual needs


@dataclass(frozen=True)
class WorkerPool:
    """The workers, and how many of them the memory budget lets run."""

    executor: Executor
    workers: int
    budget: Budget
    progress: Progress

    def map(
        self,
        title: str,
        total: int,
        work: Callable[[Item], Result],
        jobs: Iterable[Job[Item]],
        needs: Resources,
    ) -> Iterator[Result]:
        """Yield the results in order. Few items are held at once, and a slow one holds up none."""
        self.budget.require(needs.memory, "one worker")
        self.progress.begin(title, total)
        workers = self.budget.workers(needs, self.workers)
        if workers < self.workers:
            _log.info("Memory allows %d of the %d workers here.", workers, self.workers)
        if outgrows_threads(self.executor, work, workers, needs):
            needs = self.budget.in_processes(needs, workers)
        most, spare = workers * self.executor.queued_per_worker, self.budget.spare(needs, workers)
        results: deque[Future[Result]] = deque()
        running: dict[Future[Result], tuple[int, int]] = {}  # weight and memory

        def finish_some() -> Iterator[Result]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                self.progress.advance(running.pop(future)[0])
                if future.exception():
                    for earlier in results:  # the first in the input is the one to report
                        earlier.result()
            while results and results[0] not in running:
                yield results.popleft().result()

        def has_room(job: Job[Item]) -> bool:
            return len(running) < most and job.memory + sum(m for _, m in running.values()) <= spare

        with self.executor.start(work, workers, needs) as submit:
            for job in jobs:
                self.budget.require(needs.memory + job.memory, "a very long document")
                while running and not has_room(job):
                    yield from finish_some()
                results.append(submit(job.item, job.memory))
                running[results[-1]] = job.weight, job.memory
                if results[-1].done():
                    yield from finish_some()
            while running:
                yield from finish_some()


@dataclass(frozen=True)
class JobRunner:
    """Runs jobs that write a file each into the staging folder, and keeps their results there."""

    pool: WorkerPool
    staging: Staging
    only: Collection[str] | None = None  # in a repair, the files to write
    _seen: set[str] = field(default_factory=set)  # jobs of this run, which a second try recalls

    @property
    def folder(self) -> Location:
        return self.staging.folder

    @property
    def is_repair(self) -> bool:
        return self.only is not None

    def run(
        self,
        title: str,
        work: Callable[[Item], SomeResult],
        jobs: Iterable[Job[Item]],
        needs: Resources,
        result_type: type[SomeResult],
        total: int | None = None,
    ) -> list[SomeResult]:
        """Return the jobs' results in order. Those that an earlier run finished are not run.

        With `total`, the sum of their weights, the jobs are taken from `jobs` only as needed.
        """
        wanted: Iterable[Job[Item]] = (j for j in jobs if self.only is None or j.path in self.only)
        if total is None and not (total := len(wanted := list(wanted))):
            return []
        known = self.staging.finished_jobs()  # one listing, and not a request for each job
        named = (Job((j, j.name in known), weight=j.weight, memory=j.memory) for j in wanted)
        resume = partial(_resume, self.staging, work, result_type)
        outcomes = list(self.pool.map(title, total, resume, named, needs))
        if recalled := sum(was_done and name not in self._seen for _, name, was_done in outcomes):
            _log.info("%s: %d of %d jobs were already done.", title, recalled, len(outcomes))
        self._seen.update(name for _, name, _ in outcomes)
        return [result for result, _, _ in outcomes]


def _resume(
    staging: Staging,
    work: Callable[[Item], SomeResult],
    kind: type[SomeResult],
    named: tuple[Job[Item], bool],
) -> tuple[SomeResult, str, bool]:
    """Return a job's result, its name, and whether an earlier run had done the work."""
    job, is_known = named
    staging.require_visible()
    reuse_freed_memory()
    if is_known and (result := staging.recall(job.name, kind)):
        return result, job.name, True
    with unreadable_as_os_error():
        return staging.remember(job.name, work(job.item)), job.name, False


def open_executor(name: str) -> AbstractContextManager[Executor]:
    """Return the executor that --executor names, which lasts for a `with` block."""
    if name == "local":
        return nullcontext(LocalExecutor())
    if name != "ray":
        raise CorpusforgeError(f"--executor is {name!r}, but must be local or ray")
    try:
        from corpusforge.jobs.cluster import connect
    except ImportError:
        raise CorpusforgeError("--executor ray needs Ray: pip install ray") from None
    return connect()
