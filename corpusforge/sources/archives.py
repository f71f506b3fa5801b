"""The members of tar and zip archives, read through fsspec."""

import io
import posixpath
import threading
import uuid
import weakref
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any, cast

from corpusforge.sources.locations import InputLocation
from corpusforge.sources.unpacking import open_seekable


@dataclass(frozen=True)
class Archive:
    location: InputLocation
    kind: str  # "tar" or "zip"
    compression: str | None
    listing: uuid.UUID = field(default_factory=uuid.uuid4)  # a later one sees later contents

    @property
    def is_copied(self) -> bool:
        """Whether each process that opens it reads all of it."""
        return bool(self.compression) or not self.location.has_ranges

    def members(self) -> dict[str, InputLocation]:
        """By name. Each label is a URL that gives just that member. Links are left out."""
        with self.location.reading(Exception):
            entries = _opened(self)[0].dir_cache
        found = {}
        for path, entry in entries.items():
            if entry["type"] == "file" and not entry.get("linkname"):
                name = posixpath.normpath(path).lstrip("/")
                label = f"{self.kind}://{name}::{self.location}"
                found[name] = InputLocation(label, path, entry["size"], archive=self)
        return found

    def open(self, path: str) -> IO[bytes]:
        files, lock = _opened(self)
        with lock:
            return cast(IO[bytes], _Member(files, files.open(path, "rb"), lock))


@lru_cache(maxsize=10)  # one for each thread that reads ahead, and some to spare
def _opened(archive: Archive) -> tuple[Any, threading.Lock]:
    """To open an archive is to read its whole index, so its members share that work."""
    import fsspec

    source = open_seekable(archive.location, archive.compression, in_order=False)
    # Given a name, fsspec would take the compression from it.
    files = fsspec.filesystem(archive.kind, fo=_Member(None, source, threading.Lock()))
    weakref.finalize(files, source.close)
    if archive.kind == "tar":  # tarfile searches a list for each member
        files.tar.getmember = {member.name: member for member in files.tar}.__getitem__
    files.exists("?")  # this fills dir_cache
    return files, threading.Lock()


class _Member(io.BufferedIOBase):
    """Members read by turns, since they move one position in their archive."""

    def __init__(self, owner: object, stream: IO[bytes], lock: threading.Lock) -> None:
        self._owner, self._stream, self._lock = owner, stream, lock

    def read(self, size: int | None = -1) -> bytes:
        with self._lock:
            return self._stream.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._lock:
            return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
