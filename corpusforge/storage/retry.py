"""Waiting for a store that throttles or is down. `place` is always a URL without its secrets."""

import io
import logging
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from math import inf
from typing import IO, Any, TypeVar

from corpusforge.errors import CorpusforgeError

Result = TypeVar("Result")

PATIENCE_SECONDS = 600.0  # for one request; the pauses and notices are shares of this
SILENCE_SECONDS = 60.0  # after which a connection counts as lost

_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
# pyarrow tells its errors apart only in their text, and web clients are not imported for this.
_BUSY = re.compile(
    r"AWS Error (SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT)"
    r"|(HTTP status|Azure Error: \[\w*\]) (408|429|50[0234])"
    r"|Status\((UNAVAILABLE|RESOURCE_EXHAUSTED|INTERNAL|DEADLINE_EXCEEDED)"
    r"|- key '.*': (Please reduce your request rate|We encountered an internal error)"
)
_LOST = re.compile(
    r"AWS Error NETWORK_CONNECTION|CURL error|Azure Error: \[\] \D"
    r"|\b(Connection|Timeout|Transport|ClientConnection|ClientPayload)Error\b"
)

_log = logging.getLogger(__name__)
_expected: set[str] = set()
_troubles: dict[str, str] = {}  # of the stores whose last request failed
_last_notices: dict[str, float] = {}
_giving_up, _given_up_at = threading.Condition(), -inf


def mark_reachable(place: str) -> None:
    """Note that this store has answered, so that it is waited for. "" stands for all stores."""
    _expected.add(_store_of(place))


def with_retries(place: str, request: Callable[[], Result]) -> Result:
    """Repeat `request` for as long as waiting may help. It must be safe to repeat."""
    store, began, deadline = _store_of(place), time.monotonic(), None

    def is_given_up() -> bool:
        """Return whether waiting ended during this request, or so lately that it only cleans up."""
        return _given_up_at > began - PATIENCE_SECONDS / 300

    for attempt in count():
        if is_given_up() and (trouble := _troubles.get(store)):
            raise TimeoutError(f"{store} {trouble}, and waiting did not help")
        try:
            result = request()
            break
        except Exception as error:
            if not (trouble := _trouble(error, bool(_expected & {store, ""}))):
                raise
        _troubles[store], now, interval = trouble, time.monotonic(), PATIENCE_SECONDS / 20
        deadline = deadline or now + PATIENCE_SECONDS
        if now > deadline or is_given_up():
            give_up()
            raise TimeoutError(f"{store} {trouble}, and waiting did not help")
        if (attempt or now > began + interval) and now > _last_notices.get(store, -inf) + interval:
            _last_notices[store] = now
            _log.warning("%s %s. Waiting for up to %.0f s more.", store, trouble, deadline - now)
        pause = PATIENCE_SECONDS / max(4000 >> attempt, 40) * random.uniform(0.5, 1)
        with giving_up_on_interrupt(), _giving_up:
            _giving_up.wait_for(is_given_up, pause)
    _expected.add(store)
    _troubles.pop(store, None)
    return result


@contextmanager
def giving_up_on_interrupt() -> Iterator[None]:
    """Let Ctrl-C in this block end the waiting of all threads."""
    try:
        yield
    except KeyboardInterrupt:
        give_up()
        raise


@contextmanager
def unreadable_as_os_error() -> Iterator[None]:
    """Turn a failure to read back into an OSError, after which a build keeps its finished work.

    The file may be back for the next run, and only an error's type survives pickling.
    """
    try:
        yield
    except CorpusforgeError as error:
        if error.__suppress_context__ and isinstance(error.__context__, OSError):
            raise OSError(str(error)) from None
        raise


def give_up(does: bool = True) -> None:
    """End the waiting of all threads, or with False let them wait again."""
    global _given_up_at
    with _giving_up:
        _given_up_at = time.monotonic() if does else -inf
        _giving_up.notify_all()


def _store_of(place: str) -> str:
    return "/".join(place.split("/")[:3])


def _trouble(error: BaseException | None, is_expected: bool) -> str | None:
    """Return what is wrong with the store, in words, or None if waiting would not help."""
    while error:
        response = getattr(error, "response", None)
        status = getattr(error, "status", getattr(response, "status_code", None))
        text = " ".join([*(kind.__name__ for kind in type(error).__mro__), str(error)])
        if status not in _BUSY_STATUSES and _LOST.search(text):
            return "does not answer" if is_expected else None
        if status in _BUSY_STATUSES or _BUSY.search(text):
            return "is throttling or failing"
        error = error.__cause__  # fsspec reports any failure of the web as a missing file
    return None


class RetryingFile(io.RawIOBase):
    """A remote file that is opened again, at the same byte, when a read fails."""

    def __init__(self, place: str, connect: Callable[[], IO[bytes]], has_ranges: bool) -> None:
        self._place, self._connect, self._has_ranges = place, connect, has_ranges
        self._stream: IO[bytes] | None = None
        self._position = self._reached = 0  # the reader's, and the stream's
        self._use(lambda stream: None)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._has_ranges

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        """Move only the reader. At Google each seek is a request, and fails at the file's end."""
        if not self._has_ranges:
            raise io.UnsupportedOperation("seek")
        self._position = offset + (self._use(_size) if whence == 2 else self._position * whence)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        sizes = [] if size is None or size < 0 else [size]
        data = self._use(lambda stream: stream.read(*sizes) if self._catch_up(stream) else b"")
        self._position += len(data)
        self._reached += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _use(self, action: Callable[[IO[bytes]], Result]) -> Result:
        def attempt() -> Result:
            try:
                if self._stream is None:
                    self._stream, self._reached = self._connect(), 0
                return action(self._stream)
            except Exception:
                self._disconnect()
                raise

        return with_retries(self._place, attempt)

    def _catch_up(self, stream: IO[bytes]) -> bool:
        """Move the stream to the reader's position, and return whether there is more to read."""
        if self._has_ranges and self._reached != self._position:
            if self._position >= _size(stream):
                return False
            stream.seek(self._position)
            self._reached = self._position
        while (left := self._position - self._reached) > 0:
            if not (skipped := len(stream.read(min(left, 1 << 22)))):
                raise OSError(f"{self._place} became shorter while it was read")
            self._reached += skipped
        return True

    def _disconnect(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with suppress(OSError):
                stream.close()


def _size(stream: Any) -> int:
    if callable(size := getattr(stream, "size", None)):  # pyarrow's; fsspec's is a number
        return int(size())
    if size is None:
        place, size = stream.tell(), stream.seek(0, 2)
        stream.seek(place)
    return int(size)
