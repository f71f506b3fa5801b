"""How the engine tells of its progress, without knowing who listens."""

from typing import Protocol


class Progress(Protocol):
    def begin(self, stage: str, total: int) -> None: ...

    def advance(self, amount: int) -> None: ...


class Silence:
    def begin(self, stage: str, total: int) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass
