"""Working ahead of a consumer in threads. The kernels and the network both release the GIL."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

from corpusforge.storage.retry import giving_up_on_interrupt

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that drops the work that has not begun when the block is left.

    An error waits for the work that is running, so that none writes during the cleaning up.
    A generator that is merely abandoned does not wait.
    """
    pool, waits = ThreadPoolExecutor(threads, "corpusforge"), True
    try:
        with giving_up_on_interrupt():
            yield pool
    except GeneratorExit:
        waits = False
        raise
    finally:
        if not sys.is_finalizing():  # the modules that it needs may be gone
            pool.shutdown(waits, cancel_futures=True)


def work_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = 0
) -> Iterator[Result]:
    """Yield `function` of each item in order, while threads make the next `ahead` results.

    By default that is two for each thread. With no threads, this is `map`.
    """
    if not threads:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with thread_pool(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def interleave(readers: Sequence[Iterator[Item]], threads: int) -> Iterator[Item]:
    """Yield an item of each of several readers in turn, while a thread for each makes its next."""
    if min(threads, len(readers)) < 2:
        yield from chain.from_iterable(readers)
        return
    waiting = iter(readers)
    with thread_pool(threads) as pool:
        turns = deque((own, pool.submit(next, own, None)) for own in islice(waiting, threads))
        while turns:
            reader, future = turns.popleft()
            item = future.result()
            if following := next(waiting, None) if item is None else reader:
                turns.append((following, pool.submit(next, following, None)))
            if item is not None:
                yield item
