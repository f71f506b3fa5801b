"""`ListedFile`: an input as a listing found it, on a disk, at a URL or in an archive.

It has the size and version that the file had then, so that a change during a build is noticed.
"""

import io
import lzma
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, Protocol, cast

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.retry import with_retries
from corpusforge.storage.urls import file_system, has_ranges, open_url, read_error

_READ_ERRORS = (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException)
_VERSION_KEYS = ("ETag", "blob_id", "xet_hash", "md5Hash", "crc32c", "etag")


class Container(Protocol):
    """An archive, which opens its members."""

    @property
    def location(self) -> "ListedFile": ...

    @property
    def is_copied(self) -> bool: ...

    def open(self, path: str) -> IO[bytes]: ...


class ListedFile(NamedTuple):
    """One file of a listing. A build may hold millions, and sends them to its workers."""

    label: str  # for messages
    path: str  # as its file system knows it; a local one has no links
    size: int
    url: str | None = None  # the argument that gives the file system, credentials and all
    version: str | None = None  # the store's own checksum, if its listing has one
    commit: str | None = None  # of the Hub repository that `path` is fixed to
    archive: Container | None = None  # that it is a member of

    def __repr__(self) -> str:
        return self.label

    @property
    def has_ranges(self) -> bool:
        """Whether any part is cheap to read. It need not be on a web server or in an archive."""
        return not self.archive and (not self.url or has_ranges(self.url))

    @property
    def stored(self) -> "ListedFile":
        """This file, or the archive that holds it."""
        return self.archive.location.stored if self.archive else self

    def open(self, ahead: int = 0) -> IO[bytes]:
        """Open the file unbuffered. A remote read fetches at least `ahead` bytes."""
        if self.archive:
            return self.archive.open(self.path)
        if self.url is None:
            return open(self.path, "rb", buffering=0)  # noqa: PTH123 (a Path costs as much again)
        file = open_url(self.label, self.url, self.path)
        return cast(IO[bytes], _ReadAhead(file, self.size, ahead) if ahead else file)

    def error(self, cause: Exception, *expected: type[Exception]) -> Exception:
        """Return a library's complaint as one line that names the file. A bug stays as it is."""
        is_expected = self.url or self.archive or isinstance(cause, (*_READ_ERRORS, *expected))
        if isinstance(cause, CorpusforgeError) or not is_expected:
            return cause
        return read_error(self.label, self.url, cause)

    @contextmanager
    def reading(self, *expected: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as cause:  # the errors of remote file systems share no base class
            raise self.error(cause, *expected) from None


class _ReadAhead(io.BufferedIOBase):
    """A buffer over a remote file. `io.BufferedReader` drops its own when Arrow seeks the end."""

    def __init__(self, file: IO[bytes], size: int, ahead: int) -> None:
        self._file, self._size, self._ahead = file, size, ahead
        self._held, self._start, self._position = b"", 0, 0

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._size - self._position)
        size = left if size is None or size < 0 else min(size, left)
        if size and not 0 <= self._position - self._start <= len(self._held) - size:
            self._start = self._file.seek(self._position)
            self._held = self._file.read(min(max(size, self._ahead), left))
        offset = self._position - self._start
        data = self._held[offset : offset + size]
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


def storable(text: str) -> str:
    """Return a file's name for the manifest, with "?" for each byte that is not UTF-8."""
    return text.encode(errors="replace").decode()


def listed_version(info: Mapping[str, Any]) -> str | None:
    return next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)


def stored_version(location: ListedFile) -> str | None:
    """Return the store's present checksum of the file, if it has one, without a download."""
    if location.url is None or location.commit:
        return location.version
    version, size = with_retries(location.label, partial(_ask, location.url, location.path))
    require_listed_size(location, size)
    return version


def require_listed_size(location: ListedFile, size: int | None) -> None:
    """Refuse a file whose size has changed, since its ranges were planned from the listing."""
    if location.has_ranges and size not in (location.size, None):
        raise changed_error(location)


def changed_error(name: object) -> CorpusforgeError:
    return CorpusforgeError(f"{name} changed during the build: rerun once the file is complete")


def _ask(url: str, path: str) -> tuple[str | None, int | None]:
    files = file_system(url)[0]
    if url.startswith("s3://"):  # pyarrow's listing leaves the version out
        with files.fs.open_input_file(path) as stream:
            version = str(stream.metadata().get("ETag", b""), "ascii").strip('"')
            return version or None, stream.size()
    files.invalidate_cache()
    info = files.info(path)
    return listed_version(info), info.get("size")
