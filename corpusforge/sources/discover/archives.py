"""The members of tar and zip archives."""

import io
import math
import posixpath
import re
import tarfile
import threading
import uuid
import weakref
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import IO, Any, NamedTuple, cast

from corpusforge.sources.streams import open_seekable
from corpusforge.storage.listing import ListedFile

_STEM = re.compile(r"(.*/)?.[^.]*|", re.DOTALL)  # a path without its endings
_TAR_END = 2 * tarfile.BLOCKSIZE  # the zeros that end a tar


@dataclass(frozen=True)
class Archive:
    """A tar or zip file, which any process can open again."""

    location: ListedFile
    kind: str  # "tar" or "zip"
    compression: str | None
    listing: uuid.UUID = field(default_factory=uuid.uuid4)  # a later one sees later contents

    @property
    def is_copied(self) -> bool:
        """Return whether each process that opens it reads all of it."""
        return bool(self.compression) or not self.location.has_ranges

    def members(self) -> dict[str, ListedFile]:
        """Return the files by name, without links. Each label is a URL for just that member."""
        with self.location.reading(Exception):
            entries = _index(self).entries
        return {
            name: ListedFile(f"{self.kind}://{name}::{self.location}", name, own.size, archive=self)
            for name, own in entries.items()
        }

    def open(self, path: str) -> IO[bytes]:
        return cast(IO[bytes], _Member(_index(self), path))


class _Entry(NamedTuple):
    """A file as its archive lists it."""

    path: str
    size: int
    open: Callable[[], Any]


class _Index:
    """An open archive. Opening it reads its whole index, so its members share that work.

    A name may be there several times. The second a.txt is then called a_(2).txt, and so on.
    """

    def __init__(self, archive: Archive) -> None:
        source = open_seekable(archive.location, archive.compression, in_order=False)
        weakref.finalize(self, source.close)
        self.lock = threading.Lock()
        self.entries, seen = dict[str, _Entry](), Counter[str]()
        for entry in (_zip_entries if archive.kind == "zip" else _tar_entries)(source):
            name = path = posixpath.normpath(entry.path).lstrip("/")
            while name in self.entries:
                seen[path] += 1
                name = _STEM.sub(rf"\g<0>_({seen[path] + 1})", path, count=1)
            self.entries[name] = entry


_index = lru_cache(maxsize=10)(_Index)  # one for each thread that reads ahead, and some to spare


def _zip_entries(source: IO[bytes]) -> list[_Entry]:
    """Return a zip's files. zipfile reads only the last index, and does not count its entries."""
    zipped = zipfile.ZipFile(source)
    found = zipped.filelist
    stated = zipfile._EndRecData(source)[zipfile._ECD_ENTRIES_TOTAL]  # type: ignore[attr-defined]
    if stated not in (len(found), len(found) & 0xFFFF, 0xFFFF):  # some writers count in 16 bits
        raise zipfile.BadZipFile(f"its index has {len(found)} members where it states {stated}")
    if min((info.header_offset for info in found), default=0):
        raise zipfile.BadZipFile("it is damaged, or several zips were joined: give them one by one")
    for info in found:  # Windows PowerShell parts folders with backslashes
        info.filename = info.filename.replace("\\", "/")
    files = (info for info in found if info.file_size or not info.is_dir())
    return [_Entry(info.filename, info.file_size, partial(zipped.open, info)) for info in files]


def _tar_entries(source: IO[bytes]) -> Iterator[_Entry]:
    """Yield the files of a tar, or of several that were joined.

    tarfile takes any bad or zeroed header for the end. A true end is two blocks of zeros, which
    most writers pad to a record of 10,240 bytes. The file may also be padded to a power of two.
    """
    start, is_last = 0, False
    record = max(tarfile.RECORDSIZE, math.gcd(source.seek(0, io.SEEK_END), 1 << 24))
    while not is_last:
        source.seek(start)
        tar = tarfile.TarFile(fileobj=source)
        yield from (_Entry(i.name, i.size, partial(tar.extractfile, i)) for i in tar if i.isfile())
        source.seek(tar.offset)
        after = source.read(record + _TAR_END)
        zeros = (len(after) - len(after.lstrip(b"\0"))) // tarfile.BLOCKSIZE * tarfile.BLOCKSIZE
        is_last, end = not after.strip(b"\0\r\n"), tar.offset + zeros
        is_padded = is_last or (end - start) % tarfile.RECORDSIZE == 0
        if zeros != _TAR_END and not (is_padded and 0 < zeros < record + _TAR_END):
            raise tarfile.ReadError(f"it is damaged, zeroed or cut short at byte {tar.offset:,}")
        start = end


class _Member(io.BufferedIOBase):
    """A member's bytes. Members read by turns, since they move one position in their archive."""

    def __init__(self, index: _Index, path: str) -> None:
        self._index = index
        with index.lock:
            self._stream: IO[bytes] = index.entries[path].open()

    def read(self, size: int | None = -1) -> bytes:
        with self._index.lock:
            return self._stream.read(-1 if size is None else size)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True
