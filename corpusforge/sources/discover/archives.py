"""The members of tar and zip archives."""

import io
import posixpath
import tarfile
import threading
import uuid
import weakref
import zipfile
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any, Self, cast

from corpusforge.sources.streams import open_seekable
from corpusforge.storage.listing import ListedFile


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
        found = {}
        for path, (_, size) in entries.items():
            name = posixpath.normpath(path).lstrip("/")
            label = f"{self.kind}://{name}::{self.location}"
            found[name] = ListedFile(label, path, size, archive=self)
        return found

    def open(self, path: str) -> IO[bytes]:
        return cast(IO[bytes], _Member(_index(self), path))


class _Index:
    """An open archive. Opening it reads its whole index, so its members share that work."""

    def __init__(self, archive: Archive) -> None:
        source = open_seekable(archive.location, archive.compression, in_order=False)
        weakref.finalize(self, source.close)
        self.lock = threading.Lock()
        self.extract: Any
        self.entries: dict[str, tuple[Any, int]]  # what `extract` takes, and the size
        if archive.kind == "zip":
            zipped = zipfile.ZipFile(source)
            self.entries = {i.filename: (i, i.file_size) for i in zipped.filelist if not i.is_dir()}
            self.extract = zipped.open
            return
        # Archives that were joined have blocks of zeros between them.
        tar = tarfile.TarFile(fileobj=source, tarinfo=_CheckedHeader, ignore_zeros=True)
        self.entries = {info.name: (info, info.size) for info in tar if info.isfile()}
        self.extract = tar.extractfile
        if not getattr(tar, "ends_in_zeros", False):
            raise tarfile.ReadError("the archive is cut short")


_index = lru_cache(maxsize=10)(_Index)  # one for each thread that reads ahead, and some to spare


class _CheckedHeader(tarfile.TarInfo):
    """Makes tarfile report a bad or missing header, which it takes for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: Any) -> Self:
        try:
            header = super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            tar.ends_in_zeros = True
            raise
        except tarfile.InvalidHeaderError as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(
                f"the header at byte {tar.offset:,} is damaged ({error})"
            ) from None
        tar.ends_in_zeros = False
        return header


class _Member(io.BufferedIOBase):
    """A member's bytes. Members read by turns, since they move one position in their archive."""

    def __init__(self, index: _Index, path: str) -> None:
        self._index = index
        with index.lock:
            self._stream: IO[bytes] = index.extract(index.entries[path][0])

    def read(self, size: int | None = -1) -> bytes:
        with self._index.lock:
            return self._stream.read(-1 if size is None else size)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True
