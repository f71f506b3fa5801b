"""Reads the input in groups of files: here, or on a cluster's workers, which keep the text."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from corpusforge.jobs.executors import Cluster, Executor
from corpusforge.jobs.memory import Resources
from corpusforge.jobs.runner import WorkerPool
from corpusforge.sources.plan import Fingerprint, Sources
from corpusforge.sources.slices import MAX_THREADS, InputSlice

Fetch = Callable[[], InputSlice]  # brings a slice from wherever it lies
Sizes = tuple[int, int]  # a slice's `size` and `length`


def on_workers(executor: Executor, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map work that opens input files, on the workers if they are a cluster's."""
    if not (items and isinstance(executor, Cluster)):
        return list(map(work, items))
    with executor.start(work, executor.cores, Resources()) as submit:
        futures = [submit(item, 0) for item in items]
        return [future.result() for future in futures]


def fingerprints(sources: Sources, length: int, executor: Executor) -> list[Fingerprint]:
    if not (isinstance(executor, Cluster) and sources.are_files):
        return sources.fingerprints()
    return list(chain(*on_workers(executor, Sources.fingerprints, sources.file_groups(length))))


def count_readers(pool: WorkerPool, sources: Sources) -> int:
    """Return how many file groups are read at once."""
    if isinstance(pool.executor, Cluster):
        return min(pool.workers, max(MAX_THREADS, pool.workers // 2))
    has_pages = any(getattr(item, "format", "") == "Parquet" for item in sources.inputs)
    # One page of Parquet may take a sixth of the budget while it is decoded.
    return 1 if has_pages and pool.budget.is_binding else min(pool.workers, MAX_THREADS)


def slices_of(
    group: Sources, length: int, threads: int, executor: Executor
) -> Iterator[tuple[Sizes, Fetch]]:
    """Yield the slices of a file group. On a cluster they stay with the worker that cut them."""
    slices = partial(_sized_slices, group, length, threads)
    if isinstance(executor, Cluster) and group.are_files:
        return executor.stream(slices)
    return ((sizes, partial(_itself, own)) for sizes, own in slices())


def _sized_slices(group: Sources, length: int, threads: int) -> Iterator[tuple[Sizes, InputSlice]]:
    return (((own.size, own.length), own) for own in group.slices(length, threads))


def _itself(own: InputSlice) -> InputSlice:
    return own
