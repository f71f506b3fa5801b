"""What becomes of a broken record: it stops the build, or on request is listed and left out."""

from typing import NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.locations import storable


class Place(NamedTuple):
    file: str
    number: int  # from 1
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}"


class Faults:
    def __init__(self, skips: bool) -> None:
        self._skips = skips
        self._found: list[tuple[Place, str]] = []

    def add(self, place: Place, problem: str) -> None:
        if not self._skips:
            raise CorpusforgeError(f"{place}: {problem} (--skip-broken leaves such records out)")
        self._found.append((place, problem))

    def entries(self) -> list[str]:
        found = sorted(self._found)
        return [f"{storable(place.file)}:{place.number}: {problem}" for place, problem in found]
