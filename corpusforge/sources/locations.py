"""Where an input's bytes are: on this machine or behind a URL, whose secrets are never shown."""

import io
import lzma
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, Protocol, cast

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.retry import RetryingFile, with_retries
from corpusforge.storage.urls import file_system, is_web, read_error

_READ_ERRORS = (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException)
_VERSION_KEYS = ("ETag", "blob_id", "xet_hash", "md5Hash", "crc32c", "etag")


class Container(Protocol):
    """An archive."""

    @property
    def location(self) -> "InputLocation": ...

    @property
    def is_copied(self) -> bool: ...

    def open(self, path: str) -> IO[bytes]: ...


class InputLocation(NamedTuple):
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
        return not (self.archive or (self.url and (is_web(self.url) or "::" in self.url)))

    @property
    def stored(self) -> "InputLocation":
        """This file, or the archive that holds it."""
        return self.archive.location.stored if self.archive else self

    def open(self, ahead: int = 0) -> IO[bytes]:
        """The file without a buffer. A remote read fetches what it asks for, or `ahead` bytes."""
        if self.archive:
            return self.archive.open(self.path)
        if self.url is None:
            return open(self.path, "rb", buffering=0)  # noqa: PTH123 (a Path costs as much again)
        files, is_stream = file_system(self.url)[0], is_web(self.url)
        options = {"block_size": 0} if is_stream else {"cache_type": "none"}
        # This holds on to `files`, since an archive closes along with its file system.
        connect = partial(files.open, self.path, "rb", **options)
        file = RetryingFile(self.label, connect, not is_stream)
        return cast(IO[bytes], _ReadAhead(file, self.size, ahead) if ahead else file)

    def error(self, cause: Exception, *expected: type[Exception]) -> Exception:
        """A library's complaint as one line that names the input. A bug stays what it is."""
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
    """`io.BufferedReader` would drop its bytes whenever Arrow seeks the end for the size."""

    def __init__(self, file: RetryingFile, size: int, ahead: int) -> None:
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
    """A file's name need not be UTF-8, but the manifest must. Other bytes become "?"."""
    return text.encode(errors="replace").decode()


def listed_version(info: Mapping[str, Any]) -> str | None:
    return next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)


def stored_version(location: InputLocation) -> str | None:
    """What the store says now that the content is, without a download."""
    if location.url is None or location.commit:
        return location.version
    version, size = with_retries(location.label, partial(_ask, location.url, location.path))
    require_listed_size(location, size)
    return version


def require_listed_size(location: InputLocation, size: int | None) -> None:
    """Ranges are planned from the listing, and would miss what has been added since."""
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
