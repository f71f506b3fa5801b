"""Who reads the input. On a cluster it is the workers, and the driver sees none of the text."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from corpusforge.engine.executors import Cluster, Executor
from corpusforge.engine.memory import Needs
from corpusforge.engine.runner import WorkerPool
from corpusforge.sources.plan import MAX_THREADS, Fingerprint, Piece, Sources


class Parcel(NamedTuple):
    """A piece, wherever it lies."""

    size: int
    length: int
    fetch: Callable[[], Piece]


def on_workers(executor: Executor, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`map`, for work that opens input files."""
    if not (items and isinstance(executor, Cluster)):
        return list(map(work, items))
    with executor.start(work, executor.cores, Needs()) as submit:
        futures = [submit(item, 0) for item in items]
        return [future.result() for future in futures]


def fingerprints(sources: Sources, length: int, executor: Executor) -> list[Fingerprint]:
    if not (isinstance(executor, Cluster) and sources.are_files):
        return sources.fingerprints()
    return list(chain(*on_workers(executor, Sources.fingerprints, sources.lanes(length))))


def count_readers(pool: WorkerPool) -> int:
    """How many lanes are read at once."""
    share = pool.workers // 2 if isinstance(pool.executor, Cluster) else 0
    return min(pool.workers, max(MAX_THREADS, share))


def parcels(lane: Sources, length: int, threads: int, executor: Executor) -> Iterator[Parcel]:
    pieces = partial(_pieces, lane, length, threads)
    if isinstance(executor, Cluster) and lane.are_files:
        return (Parcel(size, text, fetch) for (size, text), fetch in executor.stream(pieces))
    return (Parcel(*sizes, partial(_at_hand, piece)) for sizes, piece in pieces())


def _pieces(lane: Sources, length: int, threads: int) -> Iterator[tuple[tuple[int, int], Piece]]:
    for piece in lane.pieces(length, threads):
        yield (piece.size, sum(portion.length for portion in piece.portions)), piece


def _at_hand(piece: Piece) -> Piece:
    return piece
