"""The Ray executor. Ray runs a job again if its worker or node dies, which is safe for ours."""

import logging
import os
import pickle
import platform
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.executors import Submit, Work
from corpusforge.jobs.memory import PROCESS, Resources
from corpusforge.kernels.arrays import Bytes
from corpusforge.storage.retry import mark_reachable, unreadable_as_os_error
from corpusforge.version import __version__

_RETRIES = 8
_STREAMED_AHEAD = 8  # objects, two for each pair
_OPEN_TO_OTHER_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # it applies on Linux too
_FOLLOWS_UV = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_OBJECT_STORE = 200 * 10**6  # of a local cluster; Ray puts what does not fit on the disk

_kept: dict[bytes, Work] = {}  # in a worker: the work of the current stage, with its word table


@contextmanager
def connect() -> Iterator["RayExecutor"]:
    """Use the program's own connection, or the cluster at RAY_ADDRESS, or start a local one."""
    if ray.is_initialized():
        yield RayExecutor({})
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": True}
    # Under `uv run`, Ray would by default upload the current folder, with any corpus in it.
    follows_uv = os.environ.get(_FOLLOWS_UV, "0").lower() in ("1", "true")
    with (
        tempfile.TemporaryDirectory() as home,
        patch(f"ray._private.ray_constants.{_FOLLOWS_UV}", follows_uv),
    ):
        try:
            if address == "local":
                _start_local(Path(home), quiet)
            else:
                try:
                    ray.init(address, **quiet)
                except (ConnectionError, ValueError):
                    raise CorpusforgeError(
                        f"no Ray cluster answers at RAY_ADDRESS={address}: start it, or unset that"
                    ) from None
            yield RayExecutor({"HOME": str(Path.home())} if address == "local" else {})
        finally:
            ray.shutdown()


def _start_local(home: Path, options: dict[str, Any]) -> None:
    # Even with usage reports off, Ray asks the clouds' metadata services where it runs, unless
    # this file is in the home folder. Jobs get the real home back.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", _OPEN_TO_OTHER_MACHINES: "0"}
    with (
        patch.dict(os.environ, environment),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # that variable, once read
    ):
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE,
            **options,
        )


class RayExecutor:
    """The nodes of a Ray cluster. Each job reserves the memory that it needs."""

    queued_per_worker = 1  # Ray would start any further ones at once

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        nodes = [n["Resources"] for n in ray.nodes() if n["Alive"]]  # type: ignore[no-untyped-call]
        self.cores = max(1, int(sum(node.get("CPU", 0) for node in nodes)))
        self.memory = int(sum(node.get("memory", 0) for node in nodes))
        self._largest_node = int(max(node.get("memory", 0) for node in nodes))

    @contextmanager
    def start(self, work: Work, workers: int, needs: Resources) -> Iterator[Submit]:
        # As an array it reaches each job without a copy, and a worker unpickles it only once.
        pickled = pickle.dumps((Path.cwd(), self._environment, work))
        shared = ray.put(np.frombuffer(pickled, np.uint8))
        key, running = os.urandom(8), set[Any]()
        run = ray.remote(max_retries=_RETRIES)(_run)

        def submit(item: Any, memory: int) -> Future[Any]:
            memory = min(PROCESS + needs.memory + memory, self._largest_node)
            running.add(result := run.options(memory=memory).remote(__version__, key, shared, item))
            future: Future[Any] = result.future()
            future.add_done_callback(lambda _: running.discard(result))
            return future

        try:
            yield submit
        except RayTaskError as error:
            if isinstance(error.cause, CorpusforgeError | OSError | MemoryError):
                raise error.cause from None
            raise
        except RayError as error:
            raise ChildProcessError(f"Ray gave up on a job ({type(error).__name__})") from error
        finally:
            for result in list(running):
                ray.cancel(result, force=True)

    def stream(self, make: Callable[[], Iterator[tuple[Any, Any]]]) -> Iterator[tuple[Any, Any]]:
        options: dict[str, Any] = {
            "num_cpus": 0,  # it mostly waits for the jobs, which must not lack a CPU
            "scheduling_strategy": "SPREAD",
            "_generator_backpressure_num_objects": _STREAMED_AHEAD,
        }
        run = ray.remote(max_retries=_RETRIES, **options)(_stream)
        objects: Any = run.remote(__version__, Path.cwd(), self._environment, make)
        try:
            for first in objects:
                about = ray.get(first)  # or the stream's error
                yield about, partial(_fetch, next(objects))
        except GeneratorExit:
            if ray.is_initialized():
                ray.cancel(objects, force=True)
            raise


def _run(release: str, key: bytes, pickled: Bytes, item: Any) -> Any:
    _require_release(release)
    if key not in _kept:
        _kept.clear()
        folder, environment, _kept[key] = pickle.loads(pickled.data)
        _settle(folder, environment)
    with unreadable_as_os_error():
        return _kept[key](item)


def _stream(release: str, folder: Path, environment: dict[str, str], make: Any) -> Iterator[Any]:
    _require_release(release)
    _settle(folder, environment)
    with unreadable_as_os_error():
        for about, held in make():
            yield about
            yield held


def _fetch(reference: Any) -> Any:
    return ray.get(reference)


def _require_release(release: str) -> None:
    if release != __version__:  # it could write other rows
        raise ChildProcessError(
            f"node {platform.node()} has corpusforge {__version__}, and the driver {release}"
        )


def _settle(folder: Path, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    mark_reachable("")
    with suppress(OSError):  # relative paths start there; URLs need no shared folder
        os.chdir(folder)
