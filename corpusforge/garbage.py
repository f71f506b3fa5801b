"""Keeps Python's garbage collector from walking a large vocabulary and numba again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

RARELY = 200_000  # new objects between two collections; Python's default is a few thousand at most


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, around short work that makes many objects and no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def rare_collection() -> Iterator[None]:
    """Collect garbage less often, around long work that keeps objects for each of many files."""
    before = gc.get_threshold()
    is_frequent = 0 < before[0] < RARELY  # otherwise the caller, or another build, has seen to it
    if is_frequent:
        gc.set_threshold(RARELY)
    try:
        yield
    finally:
        if is_frequent:
            gc.set_threshold(*before)
