"""How one round of jobs hands its results to the next: through sections of scratch files.

Each job writes one file with a section for each reader, and each reader takes its own section of
every file. So there are as many files as writers, however many readers there are.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import numpy as np

from corpusforge.jobs.results import JobResult
from corpusforge.kernels.arrays import Int64s
from corpusforge.storage.location import TRANSFER_BYTES, Location, on_disk
from corpusforge.store.files import File, write_chunks
from corpusforge.store.ranges import open_part


class Range(NamedTuple):
    """The bytes start:stop of a scratch file."""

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


class ScratchFile(JobResult):
    """A file of sections, of which number n is the bytes offsets[n]:offsets[n + 1]."""

    file: File
    offsets: list[int]


def write_sections(
    folder: Location, path: str, sections: Iterable[Iterable[bytes | memoryview]]
) -> ScratchFile:
    """Write a scratch file. Each section is given as its chunks, which may be made lazily."""
    offsets = [0]

    def chunks() -> Iterator[bytes | memoryview]:
        for section in sections:
            offsets.append(offsets[-1])
            for chunk in section:
                offsets[-1] += len(chunk)
                yield chunk

    return ScratchFile(file=write_chunks(folder, path, chunks()), offsets=offsets)


class Exchange(NamedTuple):
    """The scratch files of one round, in a form that is small enough to send to every job."""

    paths: list[str]
    offsets: list[Int64s]

    @classmethod
    def of(cls, files: list[ScratchFile]) -> Self:
        return cls([own.file.path for own in files], [np.array(own.offsets) for own in files])

    def section(self, file: int, number: int) -> Range:
        return Range(self.paths[file], *self.offsets[file][number : number + 2].tolist())

    def sections_for(self, reader: int, readers: int) -> list[Range]:
        """Return what a reader takes from all files, whose sections go to the readers in turn."""
        return [
            self.section(file, number)
            for file, offsets in enumerate(self.offsets)
            for number in range(reader, len(offsets) - 1, readers)
        ]

    def spans(self, first: int = 0, stop: int = -1) -> list[Range]:
        """Return one range of each file that covers these sections, by default all of them."""
        files = zip(self.paths, self.offsets, strict=True)
        return [Range(path, int(offsets[first]), int(offsets[stop])) for path, offsets in files]
