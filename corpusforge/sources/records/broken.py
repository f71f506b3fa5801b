"""What becomes of a broken record: it stops the build, or on request is listed and left out."""

from typing import NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.listing import storable


class Place(NamedTuple):
    """Where a record is, as a message names it."""

    file: str
    number: int  # from 1
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}"


class BadRecord(Exception):
    """What is wrong with a record. A reader may yield one in place of the record."""


class UnskippableRecord(BadRecord):
    """A fault that stops every build, since good records could be lost with it."""


class WrongField(BadRecord):
    """The settings ask for a field that the records are seen to have under another name."""


def report(place: Place, problem: BadRecord, skips: bool) -> str:
    """Return the entry that lists a skipped record, or stop the build if it may not be skipped."""
    if skips and not isinstance(problem, UnskippableRecord):
        return f"{storable(place.file)}:{place.number}: {problem}"
    advice = " (--skip-broken leaves such records out)" if type(problem) is BadRecord else ""
    raise CorpusforgeError(f"{place}: {problem}{advice}") from None
