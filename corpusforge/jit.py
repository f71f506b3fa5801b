"""How every numba kernel is compiled: on first call, cached on disk, without the GIL."""

import gc
import logging
from collections.abc import Callable
from functools import cache, wraps
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core import event
from numba.extending import lower_builtin, type_callable

from corpusforge import simd

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _Compiling(event.Listener):  # type: ignore[misc]
    """Tells the user once that kernels are compiling, and pauses the garbage collector for it.

    Loading a kernel from the cache does not count as compiling.
    """

    has_spoken, depth, was_collecting = False, 0, False  # numba's lock guards these

    def on_start(self, started: event.Event) -> None:
        if not _is_ours(started):
            return
        if not _Compiling.has_spoken:
            _Compiling.has_spoken = True
            logging.getLogger(__name__).info("Compiling kernels; later runs will reuse them.")
        if self.depth == 0:
            self.was_collecting = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, ended: event.Event) -> None:
        if _is_ours(ended):
            self.depth -= 1
            if self.depth == 0 and self.was_collecting:
                gc.enable()


def _is_ours(compiling: event.Event) -> bool:
    return str(compiling.data["dispatcher"].py_func.__module__).startswith("corpusforge.")


event.register("numba:compile", _Compiling())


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
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    compiled = numba.njit(**options, **_OPTIONS)(function)

    # Left to itself, numba would compile it again for each constant, width of integer and caller.
    @type_callable(function)  # type: ignore[untyped-decorator]
    def find_signature(context: Any) -> Any:
        @wraps(function)
        def widened(*kinds: Any) -> Any:
            plain = map(numba.types.unliteral, kinds)
            wide = [numba.int64 if kind == numba.int32 else kind for kind in plain]
            return context.resolve_function_type(numba.typeof(compiled), tuple(wide), {})

        return widened

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_function(numba.typeof(compiled), signature)(builder, arguments)

    return function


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
    source = b"".join(map(_source, (function.__code__.co_filename, __file__, simd.__file__)))
    function.__qualname__ += "_" + xxhash.xxh32_hexdigest(source + repr(imported).encode())
    vars(function)["is_stamped"] = True


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()
