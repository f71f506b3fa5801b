"""The results of finished jobs, which a rerun reads in place of doing their work again."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from corpusforge.storage.location import Location
from corpusforge.store.files import File, Record, write_bytes

_RESULTS = "results"


class JobResult(Record):
    """What a job answers: the file that it wrote, if any. Each kind of job adds its own fields."""

    file: File | None


SomeResult = TypeVar("SomeResult", bound=JobResult)


@dataclass(frozen=True)
class Staging:
    """The folder in which a build's files wait to be published, each with its job's result."""

    folder: Location

    def recall(self, name: str, kind: type[SomeResult]) -> SomeResult | None:
        """Return what the job of this name gave in an earlier run, if its file is still whole."""
        try:
            result = kind.model_validate_json((self.folder / _RESULTS / name).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        return None if result.file and result.file.problem_in(self.folder) else result

    def finished_jobs(self) -> set[str]:
        """Return the names of the jobs that have left a result."""
        return set((self.folder / _RESULTS).names())

    def remember(self, name: str, result: SomeResult) -> SomeResult:
        write_bytes(self.folder, f"{_RESULTS}/{name}", result.model_dump_json().encode())
        return result

    def require_visible(self) -> None:
        if self.folder.path and not self.folder.is_dir():
            raise FileNotFoundError(
                "a worker cannot see that folder, which all machines must share"
            )
