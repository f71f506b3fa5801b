"""What the readers hand to the encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corpusforge.kernels.arrays import Int64s, Lists
from corpusforge.text.buffers import Texts


class Spans(NamedTuple):
    """Holds ranges of the bytes of a `Texts`, each inside one text.

    They may overlap, in any order.
    """

    starts: Int64s
    stops: Int64s


@dataclass(frozen=True)
class Records:
    """Holds documents.

    Each is one text, or with `turns` a run of texts that are tokenised apart.
    """

    texts: Texts
    # One uint8 for each text, grouped by document: a turn's role, or a pair's grade twice.
    turns: Lists | None = None
    spans: Mapping[str, Spans] = field(default_factory=dict)  # by the input field that gave them
    broken: Sequence[str] = ()  # records that were skipped, each as "file:line: reason"
    gaps: Sequence[int] = ()  # where records and documents do not pair up: see `slices.moved`
    counts: Sequence[int] = ()  # documents by portion of the input, if there were several
    fields: Mapping[str, Texts] = field(default_factory=dict)  # kept, with a text for each document

    @property
    def documents(self) -> int:
        return len((self.turns or self.texts).offsets) - 1
