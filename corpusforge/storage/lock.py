"""One writer at a time in a folder. A killed writer's lock needs no cleaning up."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.location import Location

_LOCK = "lock"  # the name of each lock's file begins with this
RENEWAL_SECONDS = 5.0
_MISSED_RENEWALS = 6

_log = logging.getLogger(__name__)

IsHeld = Callable[[], bool]


@contextmanager
def locked(workspace: Location, writer: str, output: object) -> Iterator[IsHeld]:
    """Hold the lock in `workspace`, the hidden folder of a `writer` such as "build" or "export".

    This yields a test of whether the lock is still held: in an object store, a writer that stalls
    loses it. Afterwards the workspace, and any folder that was made for it, goes if it is empty.
    """
    refusal = CorpusforgeError(f"another {writer} is writing to {output}: wait for it")
    path = workspace.path
    with _file_lock(path, refusal) if path else _lease(workspace, refusal) as is_held:
        yield is_held


@contextmanager
def _file_lock(folder: Path, refusal: Exception) -> Iterator[IsHeld]:
    created = [path for path in folder.parents if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (lock := FileLock(folder / _LOCK)).acquire(timeout=0)
    except (Timeout, FileNotFoundError):  # a writer that is just ending removes the folder
        raise refusal from None
    try:
        yield lambda: True
    finally:
        with suppress(OSError):  # Windows keeps a file that is open
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):  # stops at the first folder that is not empty
            for path in folder, *created:
                path.rmdir()


@contextmanager
def _lease(folder: Location, refusal: Exception) -> Iterator[IsHeld]:
    """Write a claim, look for those of others, and keep renewing it. Object stores have no locks.

    Of two writers, at least one sees the other's claim. Only the server's clock is read.
    """
    name, released = f"{_LOCK}-{os.urandom(8).hex()}", threading.Event()

    def keep_renewing() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(OSError):  # the next one may get through
                if claim.is_file():
                    _write(claim)

    _write(claim := folder / name)
    (renewer := threading.Thread(target=keep_renewing, daemon=True)).start()
    try:
        rivals = [folder / own for own in folder.names() if own.startswith(_LOCK) and own != name]
        if not all(_outlasts(claim, rival) for rival in rivals):
            raise refusal
        yield claim.is_file
    finally:
        released.set()
        renewer.join()
        with suppress(OSError):  # then it expires
            claim.remove()
        folder.remove_if_empty()


def _write(claim: Location) -> None:
    claim.write_bytes(b"corpusforge is building here\n")


def _outlasts(claim: Location, rival: Location) -> bool:
    """Wait until the rival's claim is renewed or has expired, and return whether it expired."""
    first, lifetime = _written(rival), _MISSED_RENEWALS * RENEWAL_SECONDS
    _log.info("Checking that no other build is at work here (up to %.0f s).", lifetime)
    while last := _written(rival):
        now = _written(claim)
        if last != first or now is None:
            return False
        if now - last > lifetime:
            rival.remove()
        time.sleep(RENEWAL_SECONDS / 5)
    return True


def _written(claim: Location) -> float | None:
    return status.modified if (status := claim.status()) else None
