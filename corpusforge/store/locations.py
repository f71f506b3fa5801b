"""A built folder on disk or at a URL. A `Url` answers the few calls of a `Path` that we make."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar, cast

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.locations.outages import PatientFile, giving_up_on_interrupt, patiently
from corpusforge.locations.paths import local_path
from corpusforge.locations.urls import (
    OBJECT_STORES,
    file_system,
    is_web,
    object_store,
    read_error,
    redact,
)

Item = TypeVar("Item")
Result = TypeVar("Result")

TRANSFER_BYTES = 8 << 20
_REQUESTS = 16  # at a time


@dataclass(frozen=True)
class Url:
    """It prints without the credentials and the query that `root` may hold."""

    root: str = field(repr=False)
    below: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "/".join([redact(self.root).rstrip("/"), *self.below])

    def __truediv__(self, name: str) -> Self:
        return replace(self, below=(*self.below, *filter(None, name.split("/"))))

    @property
    def name(self) -> str:
        return self.below[-1]

    @property
    def _key(self) -> str:
        return "/".join([object_store(self.root)[1].rstrip("/"), *self.below])

    def _ask(self, request: Callable[[Any, str], Result]) -> Result:
        """`request` is given pyarrow's file system and the key."""
        try:
            return patiently(str(self), lambda: request(object_store(self.root)[0], self._key))
        except pa.ArrowException as error:
            raise OSError(str(error)) from None

    def reach(self, request: Callable[[Any, str], Result]) -> Result:
        """`request` is given fsspec's file system and the path, found anew to survive a fork."""

        def attempt() -> Result:
            files, root = file_system(self.root, is_built=True)
            return request(files, "/".join([root.rstrip("/"), *self.below]))

        try:
            return patiently(str(self), attempt)
        except (FileNotFoundError, CorpusforgeError):
            raise
        except Exception as error:  # each file system has errors of its own
            raise read_error(str(self), self.root, error) from None

    def info(self) -> Any:
        """A `pyarrow.fs.FileInfo`."""
        return self._ask(lambda files, key: files.get_file_info(key))

    def exists(self) -> bool:
        return bool(self.info().type.name != "NotFound")

    def is_file(self) -> bool:
        return bool(self.info().is_file)

    def is_dir(self) -> bool:
        return bool(self.info().type.name == "Directory")

    def iterdir(self) -> Iterator[Self]:
        from pyarrow.fs import FileSelector

        def names(files: Any, key: str) -> set[str]:
            # Google's client lists only those subfolders that have an object of their own.
            selector = FileSelector(key, True, recursive=files.type_name == "gcs")
            paths = (info.path for info in files.get_file_info(selector))
            return {path[len(key) :].strip("/").partition("/")[0] for path in paths}

        return (self / name for name in sorted(self._ask(names)) if name)

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        def connect() -> Any:
            return object_store(self.root)[0].open_input_file(self._key)

        return cast(IO[bytes], PatientFile(str(self), connect, has_ranges=True))

    def upload(self, source: IO[bytes]) -> None:
        def write(files: Any, key: str) -> None:
            source.seek(0)
            with files.open_output_stream(key, compression=None) as target:
                shutil.copyfileobj(source, target, TRANSFER_BYTES)

        self._ask(write)

    def write_bytes(self, data: bytes) -> None:
        self.upload(io.BytesIO(data))

    def read_bytes(self) -> bytes:
        with self.open("rb") as stream:
            return bytes(stream.read())

    def unlink(self, missing_ok: bool) -> None:
        with suppress(*[FileNotFoundError] * missing_ok):
            self._ask(lambda files, key: files.delete_file(key))

    def rmdir(self) -> None:
        if any(self.iterdir()):
            raise OSError(f"{self} is not empty")
        self.remove_tree()

    def remove_tree(self) -> None:
        try:
            self._ask(lambda files, key: files.delete_dir(key))
        except OSError:  # each store has its own error for a folder that is not there
            if self.exists():
                raise

    def copy_to(self, target: "Url") -> None:
        """Inside the store. Not every store can move a file, and a copy is safe to repeat."""
        self._ask(lambda files, key: files.copy_file(key, target._key))


class ReadOnlyUrl(Url):
    """In any other file system of fsspec, such as a web server, which need not serve ranges."""

    def info(self) -> Any:
        from pyarrow.fs import FileInfo, FileType

        try:
            found = self.reach(lambda files, path: files.info(path))
        except FileNotFoundError:
            return FileInfo(str(self), FileType.NotFound)
        if found["type"] == "directory":
            return FileInfo(str(self), FileType.Directory)
        size = len(self.read_bytes()) if found["size"] is None else found["size"]
        return FileInfo(str(self), FileType.File, size=size)

    def iterdir(self) -> Iterator[Self]:
        entries = self.reach(lambda files, path: files.ls(path, detail=False))
        return (self / entry.rstrip("/").rpartition("/")[2] for entry in entries)

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115 (it is the result)
        whole = {"block_size": 0} if is_web(self.root) else {}

        def download(files: Any, path: str) -> None:
            copy.truncate(copy.seek(0))
            with files.open(path, "rb", **whole) as stream:
                shutil.copyfileobj(stream, copy, TRANSFER_BYTES)

        self.reach(download)
        copy.seek(0)
        return copy


Location = Path | Url
Folder = TypeVar("Folder", bound=Location)


def locate(name: str | os.PathLike[str]) -> Location:
    text = os.fspath(name)
    if "://" not in text:
        return local_path(text)
    return Url(text) if text.startswith(OBJECT_STORES) else ReadOnlyUrl(text)


def locate_output(name: str | os.PathLike[str]) -> Location:
    if isinstance(place := locate(name), ReadOnlyUrl):
        raise CorpusforgeError(
            f"{place} cannot hold a dataset: give a folder, or a URL that starts with "
            + ", ".join(OBJECT_STORES)
        )
    return place


def size_of(path: Location) -> int | None:
    """None, unless it is a file."""
    if isinstance(path, Url):
        return int(info.size) if (info := path.info()).is_file else None
    return path.stat().st_size if path.is_file() else None


def names_in(folder: Location) -> list[str]:
    """Empty, unless it is a folder."""
    try:
        return sorted(entry.name for entry in folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def move(source: Location, target: Location, may_stay: bool = False) -> None:
    """Within one built folder. The target changes in one step."""
    if isinstance(source, Url) and isinstance(target, Url):
        source.copy_to(target)
        if not may_stay:  # a whole folder is removed with far fewer requests
            source.unlink(missing_ok=True)
    elif isinstance(source, Path) and isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    else:
        raise TypeError(f"{source} and {target} are not in one folder")


def remove_tree(folder: Location) -> None:
    if isinstance(folder, Url):
        folder.remove_tree()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def map_requests(
    folder: Location, request: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """`map` for work on files in `folder`: several at a time, if each waits for the network."""
    if isinstance(folder, Path):
        return list(map(request, items))
    with ThreadPoolExecutor(_REQUESTS) as pool, giving_up_on_interrupt():
        return list(pool.map(request, items))
