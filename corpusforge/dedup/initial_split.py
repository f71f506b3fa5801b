"""Where a part's documents stand before any is compared with another."""

from typing import NamedTuple

import numpy as np

from corpusforge.jobs.memory import MB, Resources
from corpusforge.storage.location import Location
from corpusforge.store.corpus import PartView, view_buffer
from corpusforge.store.files import File
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import Part
from corpusforge.store.verdicts import BENCHMARK, KEPT, DocumentStatus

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

    @property
    def memory(self) -> int:
        return _PER_TOKEN * self.part.tokens

    def read(self, folder: Location) -> tuple[PartView, DocumentStatus]:
        """Return the part's documents, and the status that each starts with."""
        part = view_buffer((folder / self.part.path).read_buffer())
        if self.earlier:
            source, file, document, item = self.earlier
            status = DocumentStatus.checked(source, file)
            shifts = np.where(status.reason == BENCHMARK, item, document)
            status.match[:] += shifts * (status.reason != KEPT)
        else:
            status = DocumentStatus.keeping(self.rule.holds(part))
        status.held_out[:] |= self.is_all_held_out
        return part, status
