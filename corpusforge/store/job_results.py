"""The results of finished jobs, which a rerun reads in place of doing their work again."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from corpusforge.storage.location import Location
from corpusforge.store.files import File, Record, write_bytes
from corpusforge.store.manifest import Counts, Part, Shard

_RECEIPTS = "receipts"


class JobResult(Record):
    """The result of a job."""

    part: Part | None = None
    broken: tuple[str, ...] = ()  # the first of the part's broken records
    shard: Shard | None = None  # None also if its windows gave no rows
    counts: Counts = Counts()
    other: File | None = None
    facts: Any = None  # what else the job has to tell, as JSON

    @property
    def file(self) -> File | None:
        return self.part or self.shard or self.other


@dataclass(frozen=True)
class Stage:
    """Where the jobs of one request write."""

    folder: Location

    def recall(self, name: str) -> JobResult | None:
        """What the job of this name gave in an earlier run, if its file is still whole."""
        try:
            receipt = JobResult.model_validate_json((self.folder / _RECEIPTS / name).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        return None if receipt.file and receipt.file.problem_in(self.folder) else receipt

    def receipts(self) -> set[str]:
        """The names of the jobs that have left one."""
        return set((self.folder / _RECEIPTS).names())

    def remember(self, name: str, receipt: JobResult) -> JobResult:
        write_bytes(self.folder, f"{_RECEIPTS}/{name}", receipt.model_dump_json().encode())
        return receipt

    def require_visible(self) -> None:
        if self.folder.path and not self.folder.is_dir():
            raise FileNotFoundError(
                "a worker cannot see that folder, which all machines must share"
            )
