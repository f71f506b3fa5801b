"""Where a part's documents stand before any is compared with another."""

from typing import NamedTuple

import numpy as np

from corpusforge.filters.filters import PartConditions
from corpusforge.jobs.memory import MB, Resources
from corpusforge.kernels.arrays import UInt64s
from corpusforge.storage.location import Location
from corpusforge.store.corpus import ERASED, PartView, view_buffer
from corpusforge.store.corpus_record import Part, Removal
from corpusforge.store.files import File
from corpusforge.store.holdout import Holdout
from corpusforge.store.identity import Identifier
from corpusforge.store.verdicts import BENCHMARK, EXCLUDE, DocumentStatus

PART_READER = Resources(100 * MB)  # what a job needs beside the `memory` of its part
_PER_TOKEN = 24  # bytes, to hold a part and its words


class InitialSplit(NamedTuple):
    """One part, with the rule or the earlier build that puts its documents on their sides."""

    part: Part
    first: int  # the number of its first document
    rule: Holdout
    is_all_held_out: bool
    is_promised: bool  # its validation was chosen before this build, and so outranks copies
    # A built folder, its file of verdicts, and the numbers here of its first document and item.
    earlier: tuple[Location, File, int, int] | None = None
    where: PartConditions | None = None

    @property
    def memory(self) -> int:
        return _PER_TOKEN * self.part.tokens

    def read(self, folder: Location) -> tuple[PartView, DocumentStatus]:
        """Return the part's documents, and the status that each starts with."""
        return self.read_with_counts(folder)[:2]

    def read_with_counts(self, folder: Location) -> tuple[PartView, DocumentStatus, list[Removal]]:
        """Return the documents, their status, and what each condition of --where took away."""
        part = view_buffer((folder / self.part.path).read_buffer())
        if self.earlier:
            source, file, document, item = self.earlier
            status = DocumentStatus.parse(file.read(source))
            shifts = np.where(status.reason == BENCHMARK, item, document)
            status.match[:] += shifts * (status.match >= 0)
        else:
            status = DocumentStatus.keeping(self.rule.holds(part))
        status.held_out[:] |= self.is_all_held_out
        is_erased = part.hashes == ERASED
        status.reason[is_erased], status.match[is_erased] = EXCLUDE, -1
        removals = self.where.remove(part, status, self.is_all_held_out) if self.where else []
        return part, status, removals

    def identities(self, part: PartView, identifier: Identifier | None) -> UInt64s:
        """Return those of the part's documents, which an earlier release did not store."""
        if identifier and not self.part.is_identified:
            return identifier.of_part(part)
        return part.id_hashes
