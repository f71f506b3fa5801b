"""How every numba kernel is compiled: on first call, cached on disk, without the GIL."""

import gc
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core import compiler, event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import lower_builtin, type_callable

from corpusforge import simd

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_CHECKSUM_BYTES = 16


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


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Keeps a kernel's machine code on disk. What cannot be read or written is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _KernelFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # numba would import all that it needs only to compile
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            self._save_overload(signature, compiled)


class _KernelFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Has a file with a checksum for each key, which is a signature and a kind of processor.

    numba numbers its files in an index. Two processes that compile at once may take one number for
    different keys, and every later process would then run the wrong code.
    """

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        with self._open_for_write(self._path(key)) as file:
            file.writelines([self._checksum(content), content])

    def load(self, key: Any) -> Any:
        with self._path(key).open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if checksum != self._checksum(content):
            return None
        own_key, data = pickle.loads(content)
        return data if own_key == key else None

    def _path(self, key: Any) -> Path:
        return Path(self._data_path(self._data_name(xxhash.xxh32_intdigest(repr(key).encode()))))

    def _checksum(self, content: bytes) -> bytes:
        """Return a digest that also changes with numba's version and the kernel's source file."""
        return xxhash.xxh3_128_digest(repr((self._version, self._source_stamp)).encode() + content)


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    """Leaves unoptimised the long code that unpacks a kernel's arguments, which runs only once."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if module.name == "wrapper" and not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _HelperCode(JITCodeLibrary):  # type: ignore[misc]
    """Is neither optimised nor made machine code, since both happen in the kernel that calls it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _KernelCode(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


def kernel(function: Function) -> Function:
    """Compile a function that Python or another kernel calls."""
    _stamp(function)
    compiled = numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError):  # nowhere to write the cache
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def awaits_caching(kernel: Any) -> bool:
    """Return whether this kernel has a cache on disk in which it is not yet."""
    folder = kernel.stats.cache_path
    return bool(folder) and not any(Path(folder).glob(f"*.{kernel.__qualname__}-*.nbc"))


def inline(function: Function) -> Function:
    """Compile a small helper into its callers. It may not allocate or return arrays."""
    _stamp(function)

    @cache
    def compiled(kinds: tuple[Any, ...]) -> Any:
        typing, target = cpu_target.typing_context, cpu_target.target_context
        flags = compiler.Flags()
        # Without numba's runtime there is no reference counting, which would dominate a tight loop.
        flags.nrt, flags.forceinline, flags.error_model = False, True, _OPTIONS["error_model"]
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        code = _HelperCode(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, code)

    # Left to itself, numba would compile it again for each constant, width of integer and caller.
    @type_callable(function)  # type: ignore[untyped-decorator]
    def find_signature(context: Any) -> Any:
        @wraps(function)
        def widened(*kinds: Any) -> Any:
            plain = map(numba.types.unliteral, kinds)
            wide = [numba.int64 if kind == numba.int32 else kind for kind in plain]
            return compiled(tuple(wide)).signature

        return widened

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        helper = compiled(signature.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, arguments)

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
