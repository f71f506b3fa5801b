"""How every numba kernel is compiled: on first call, cached on disk, without the GIL."""

import logging
from collections.abc import Callable
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core import event
from numba.extending import register_jitable

from corpusforge import machine

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explains the wait, once. Loading from the cache is no such event."""

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("corpusforge.")
        if is_ours and not _FirstCompilation.has_spoken:
            _FirstCompilation.has_spoken = True
            logging.getLogger(__name__).info("Compiling kernels; later runs will reuse them.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def kernel(function: Function) -> Function:
    """Compile a function that Python or another kernel calls."""
    _stamp(function)
    try:
        compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # nowhere to write the cache
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a small helper into its callers. It may not allocate or return arrays."""
    _stamp(function)
    # Without numba's runtime there is no reference counting, which would dominate a tight loop.
    # Unlike `njit`, this does not compile the helper again for each constant that it is given.
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return cast(Function, register_jitable(**options, **_OPTIONS)(function))


def _stamp(function: Callable[..., Any]) -> None:
    """Put a digest of all that `function` may compile in into its name, which keys the cache.

    numba notices edits to a kernel's own file only, and would keep running old copies of
    the helpers, intrinsics and constants that it imports.
    """
    imported = [
        value.__qualname__ if callable(value) else value
        for value in function.__globals__.values()
        if isinstance(value, Integral)
        or (callable(value) and "is_stamped" in getattr(value, "__dict__", ()))
    ]
    source = b"".join(map(_source, (function.__code__.co_filename, __file__, machine.__file__)))
    function.__qualname__ += "_" + xxhash.xxh32_hexdigest(source + repr(imported).encode())
    vars(function)["is_stamped"] = True


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()
