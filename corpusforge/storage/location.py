"""`Location`: a file or folder on a disk, in an object store, or at any other URL of fsspec.

`locate` picks the kind from the name. Other code uses the methods that all kinds share, and asks
for `path` only to take a short cut that a disk offers.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISDIR
from tempfile import TemporaryDirectory
from typing import IO, Any, ClassVar, NamedTuple, Self, TypeVar, cast

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.retry import RetryingFile, with_retries
from corpusforge.storage.threads import work_ahead
from corpusforge.storage.urls import (
    OBJECT_STORES,
    file_system,
    has_fsspec_package,
    has_ranges,
    is_web,
    local_path,
    object_store,
    open_url,
    read_error,
    redact,
)

Item = TypeVar("Item")
Result = TypeVar("Result")

TRANSFER_BYTES = 8 << 20


class Status(NamedTuple):
    """What a store says about a file or folder."""

    is_file: bool
    size: int | None  # a web server need not say
    modified: float | None = None  # in seconds, by the store's clock


@dataclass(frozen=True)
class Location(ABC):
    """A file or folder that need not exist. It can be pickled, and prints without credentials."""

    root: str = field(repr=False)  # as the user gave it
    below: tuple[str, ...] = ()

    threads: ClassVar[int] = 16  # for requests that are made side by side
    block_bytes: ClassVar[int] = TRANSFER_BYTES  # in one read of a long file
    has_folders: ClassVar[bool] = True  # whether `is_dir` can be trusted

    def __str__(self) -> str:
        return "/".join([redact(self.root).rstrip("/"), *self.below])

    def __truediv__(self, name: str) -> Self:
        return replace(self, below=(*self.below, *filter(None, name.split("/"))))

    @property
    def path(self) -> Path | None:
        """The path on this machine, or None for a URL."""
        return None

    @property
    def has_ranges(self) -> bool:
        """Whether an open file can seek, and fetches only what is read."""
        return True

    @abstractmethod
    def status(self) -> Status | None:
        """Return None if nothing is there."""

    @abstractmethod
    def sizes(self) -> dict[str, int | None]:
        """Return the size of each entry of a folder, by name. A missing folder has none."""

    @abstractmethod
    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the file for reading."""

    def exists(self) -> bool:
        return self.status() is not None

    def is_file(self) -> bool:
        return (status := self.status()) is not None and status.is_file

    def is_dir(self) -> bool:
        return (status := self.status()) is not None and not status.is_file

    def names(self) -> list[str]:
        return sorted(self.sizes())

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read())

    def read_buffer(self) -> pa.Buffer:
        """Return the whole file, which on a disk is mapped and not read."""
        return pa.py_buffer(self.read_bytes())

    def copy_to(self, target: Path) -> None:
        """Give `target` the file's bytes. On one disk, the two share them through a hard link."""
        with self.open() as stream, target.open("wb") as copy:
            shutil.copyfileobj(stream, copy, TRANSFER_BYTES)

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        """Yield the file's own path, or that of a download that lasts until the block ends."""
        with _temporary_file() as path:
            self.copy_to(path)
            yield path

    def map(self, request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `request` to each item, several at a time if each waits for the network."""
        return list(work_ahead(request, items, self.threads, 64 * self.threads))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a store's failure into one line that names this location and shows no secret."""
        try:
            yield
        except (FileNotFoundError, CorpusforgeError):
            raise
        except Exception as error:  # each file system has errors of its own
            raise read_error(str(self), None if self.path else self.root, error) from None

    def writing(self) -> AbstractContextManager[Path]:
        """Yield a local path to write to, which replaces this file if the block ends well."""
        raise self._read_only()

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as partial:
            partial.write_bytes(data)

    def move_to(self, target: Self, may_stay: bool = False) -> None:
        """Replace `target` in one step. `may_stay` spares an object store the removal."""
        raise self._read_only()

    def remove(self) -> None:
        """Remove the file, if it is there."""
        raise self._read_only()

    def remove_tree(self) -> None:
        """Remove the folder with all that it holds, if it is there."""
        raise self._read_only()

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            if not self.names():
                self.remove_tree()

    def _read_only(self) -> CorpusforgeError:
        return CorpusforgeError(f"{self} cannot be written to")


class Disk(Location):
    """A path on this machine."""

    threads, block_bytes = 0, 1 << 18

    def __str__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        return Path(self._text)

    @property
    def _text(self) -> str:
        """The path as a string. To make a `Path` takes longer than to open a file."""
        return os.path.join(self.root, *self.below)  # noqa: PTH118

    def status(self) -> Status | None:
        try:
            found = os.stat(self._text)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError, ValueError):  # the last is for a NUL
            return None
        return Status(not S_ISDIR(found.st_mode), found.st_size, found.st_mtime)

    def sizes(self) -> dict[str, int | None]:
        return {name: (found := (self / name).status()) and found.size for name in self.names()}

    def names(self) -> list[str]:
        return sorted(os.listdir(self.path)) if self.is_dir() else []  # noqa: PTH208

    def open(self) -> IO[bytes]:
        return open(self._text, "rb")  # noqa: PTH123

    def read_buffer(self) -> pa.Buffer:
        with pa.memory_map(str(self)) as source:
            return source.read_buffer()

    def copy_to(self, target: Path) -> None:
        try:
            os.link(self.path, target)
        except OSError:  # another file system, or one without links
            super().copy_to(target)

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        yield self.path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        (path := self.path).parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def move_to(self, target: Self, may_stay: bool = False) -> None:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.replace(target.path)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_tree(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):  # in one step, since another process may be about to use it
            self.path.rmdir()


class ObjectStore(Location):
    """A key in S3, Google Cloud Storage or Azure, reached through pyarrow's own client."""

    @property
    def _key(self) -> str:
        return "/".join([object_store(self.root)[1].rstrip("/"), *self.below])

    def _ask(self, request: Callable[[Any, str], Result]) -> Result:
        """Call `request` with pyarrow's file system and the key, until the store answers."""
        try:
            return with_retries(str(self), lambda: request(object_store(self.root)[0], self._key))
        except pa.ArrowException as error:
            raise OSError(str(error)) from None

    def status(self) -> Status | None:
        info = self._ask(lambda files, key: files.get_file_info(key))
        if info.type.name == "NotFound":
            return None
        return Status(info.is_file, info.size, info.mtime and info.mtime.timestamp())

    def sizes(self) -> dict[str, int | None]:
        from pyarrow.fs import FileSelector

        def list_keys(files: Any, key: str) -> dict[str, int | None]:
            # Google's client lists only those subfolders that have an object of their own.
            selector = FileSelector(key, True, recursive=files.type_name == "gcs")
            found = {
                info.path[len(key) :].strip("/"): info for info in files.get_file_info(selector)
            }
            return {path.partition("/")[0]: info.size for path, info in found.items() if path}

        return self._ask(list_keys)

    def open(self) -> IO[bytes]:
        def connect() -> Any:
            return object_store(self.root)[0].open_input_file(self._key)

        return cast(IO[bytes], RetryingFile(str(self), connect, has_ranges=True))

    @contextmanager
    def writing(self) -> Iterator[Path]:
        def upload(files: Any, key: str) -> None:
            with path.open("rb") as source, files.open_output_stream(key, None) as target:
                shutil.copyfileobj(source, target, TRANSFER_BYTES)

        with _temporary_file() as path:
            yield path
            self._ask(upload)

    def move_to(self, target: Self, may_stay: bool = False) -> None:
        # Not every store can move a file, and a copy is safe to repeat.
        self._ask(lambda files, key: files.copy_file(key, target._key))
        if not may_stay:
            self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._ask(lambda files, key: files.delete_file(key))

    def remove_tree(self) -> None:
        try:
            self._ask(lambda files, key: files.delete_dir(key))
        except OSError:  # each store has its own error for a folder that is not there
            if self.exists():
                raise


class FsspecUrl(Location):
    """Any other URL, such as a web server's or the Hub's. It can only be read."""

    has_folders = False  # a web server knows only of files

    @property
    def has_ranges(self) -> bool:
        return has_ranges(self.root)

    def _ask(self, request: Callable[[Any, str], Result]) -> Result:
        """Call `request` with fsspec's file system and the path, until the store answers."""

        def attempt() -> Result:
            files, root = file_system(self.root)  # found anew, to survive a fork
            return request(files, "/".join([root.rstrip("/"), *self.below]))

        with self.reading():
            return with_retries(str(self), attempt)

    def status(self) -> Status | None:
        try:
            info = self._ask(lambda files, path: files.info(path))
        except FileNotFoundError as error:
            # fsspec reports any failure of the web so. Many servers answer 403 for a missing file.
            cause = error.__cause__
            if is_web(self.root) and cause and getattr(cause, "status", 0) not in (403, 404, 410):
                raise read_error(str(self), self.root, cause) from None
            return None
        return Status(info["type"] != "directory", info["size"])

    def sizes(self) -> dict[str, int | None]:
        try:
            entries = self._ask(lambda files, path: files.ls(path, detail=True))
        except FileNotFoundError:
            return {}
        return {own["name"].rstrip("/").rpartition("/")[2]: own["size"] for own in entries}

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        path = self._ask(lambda files, path: path)
        with self.reading(), open_url(str(self), self.root, path) as stream:
            yield stream

    def read_bytes(self) -> bytes:
        return bytes(self._ask(lambda files, path: files.cat_file(path)))

    def copy_to(self, target: Path) -> None:
        self._ask(lambda files, path: files.get_file(path, str(target)))


Place = str | os.PathLike[str] | Location


def locate(name: Place, prefers_fsspec: bool = False) -> Location:
    """Return the location of a path or URL.

    With `prefers_fsspec`, Google's and Azure's stores are read by fsspec's package for them, with
    its credentials, if that is installed.
    """
    if isinstance(name, Location):
        return name
    if "://" not in (text := os.fspath(name)):
        return on_disk(local_path(text))
    if text.startswith(OBJECT_STORES) and not (prefers_fsspec and has_fsspec_package(text)):
        return ObjectStore(text)
    return FsspecUrl(text)


def locate_output(name: Place) -> Location:
    if isinstance(place := locate(name), FsspecUrl):
        raise CorpusforgeError(
            f"{place} cannot hold a dataset: give a folder, or a URL that starts with "
            + ", ".join(OBJECT_STORES)
        )
    return place


def on_disk(path: Path) -> Disk:
    return Disk(str(path))


@contextmanager
def _temporary_file() -> Iterator[Path]:
    with TemporaryDirectory(prefix="corpusforge-") as folder:
        yield Path(folder, "file")
