"""Single documents of corpus/, read without the rest of their parts."""

from functools import cache
from typing import NamedTuple

import numpy as np

from corpusforge.kernels.arrays import Array, Bools, offsets_of
from corpusforge.reading.folders import Folder
from corpusforge.store.corpus_record import Part
from corpusforge.store.ranges import PartIndex


class Document(NamedTuple):
    ids: Array
    number: int
    hash: int  # of its text
    is_in_split: bool  # and not removed


class DocumentReader:
    """Reads each document once. It checks no checksum, which would mean reading whole parts."""

    def __init__(self, files: Folder, parts: list[Part], split: str = "train") -> None:
        self._files, self._parts, self._split = files, parts, split
        self._firsts = offsets_of([part.documents for part in parts])
        self._indexes: dict[int, tuple[PartIndex, Bools]] = {}
        self.read = cache(self._read)

    def _read(self, document: int) -> Document:
        number = int(np.searchsorted(self._firsts, document, "right")) - 1
        part, place = self._parts[number], document - self._firsts[number]
        with self._files.open(part) as stream:
            if number not in self._indexes:
                verdicts = self._files.verdicts(part, index := PartIndex.read(stream))
                self._indexes[number] = index, verdicts.in_split(self._split)
            index, in_split = self._indexes[number]
            ids = index.layout.ids.read(stream, *index.offsets[place : place + 2].tolist())
        return Document(ids, document, int(index.hashes[place]), bool(in_split[place]))
