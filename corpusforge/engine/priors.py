"""What is known of a part's documents before any is compared with another."""

from typing import NamedTuple

import numpy as np

from corpusforge.storage.location import Location
from corpusforge.store.corpus import PartView, view_buffer
from corpusforge.store.files import File
from corpusforge.store.holdout import Hashed, Holdout
from corpusforge.store.manifest import Part
from corpusforge.store.verdicts import BENCHMARK, KEPT, Verdicts

_PER_TOKEN = 24  # bytes, to hold a part and its words


class Prior(NamedTuple):
    part: Part
    first: int  # the number of its first document
    rule: Holdout
    is_all_held_out: bool
    is_promised: bool  # its validation was chosen before this build, and so outranks copies
    # A built folder, its verdicts, and the numbers here of its first document and benchmark item.
    earlier: tuple[Location, File, int, int] | None = None

    @property
    def memory(self) -> int:
        return _PER_TOKEN * self.part.tokens

    def view(self, folder: Location) -> PartView:
        return view_buffer((folder / self.part.path).read_buffer())

    def verdicts(self, part: Hashed) -> Verdicts:
        if self.earlier:
            folder, file, document, item = self.earlier
            found = Verdicts.checked(folder, file)
            shifts = np.where(found.reason == BENCHMARK, item, document)
            found.match[:] += shifts * (found.reason != KEPT)
        else:
            found = Verdicts.keeping(self.rule.holds(part))
        found.held_out[:] |= self.is_all_held_out
        return found
