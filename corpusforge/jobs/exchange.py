"""How one round of jobs hands its results to the next: through sections of scratch files.

Each job writes one file with a section for each reader, and each reader takes its own section of
every file. So there are as many files as writers, however many readers there are.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from corpusforge.kernels.arrays import Int64s
from corpusforge.storage.location import Location
from corpusforge.store.files import File, write_chunks
from corpusforge.store.job_results import JobResult
from corpusforge.store.scratch import Range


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
