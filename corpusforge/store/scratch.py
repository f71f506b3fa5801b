"""Ranges of the files through which one round of jobs hands its results to the next."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from corpusforge.storage.location import TRANSFER_BYTES, Location, on_disk
from corpusforge.store.ranges import open_part


class Range(NamedTuple):
    path: str
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def read(self, folder: Location) -> bytes:
        if not self.size:
            return b""
        with open_part(folder / self.path) as stream:
            stream.seek(self.start)
            if len(data := stream.read(self.size)) < self.size:
                raise EOFError
        return data


def read_ranges(folder: Location, ranges: Iterable[Range]) -> list[bytes]:
    return folder.map(lambda own: own.read(folder), ranges)


@contextmanager
def local_copy(folder: Location, ranges: Iterable[Range]) -> Iterator[Location]:
    """Yield a folder from which these ranges can be read in small steps, at no request each."""
    if folder.path:
        yield folder
        return

    def fetch(own: Range) -> None:
        (path := Path(local, own.path)).parent.mkdir(exist_ok=True)
        path.touch()
        with path.open("r+b") as copy:
            copy.seek(own.start)  # what comes before is a hole
            for start in range(own.start, own.stop, TRANSFER_BYTES):
                step = Range(own.path, start, min(start + TRANSFER_BYTES, own.stop))
                copy.write(step.read(folder))

    with TemporaryDirectory(prefix="corpusforge-") as local:
        folder.map(fetch, ranges)
        yield on_disk(Path(local))
