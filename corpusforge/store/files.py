"""Files that appear whole or not at all, and are known by their checksums."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated

import pyarrow as pa
import xxhash
from pydantic import AfterValidator, BaseModel, ConfigDict

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, Columns, Lists, to_arrow, view_column
from corpusforge.storage.location import Location, on_disk

_BLOCK_BYTES = 1 << 20  # longer writes take huge pages, which are slow to get in virtual machines


def _check_inside(path: str) -> str:
    if path.startswith("/") or ".." in path or "\\" in path or ":" in path:
        raise ValueError(f"{path} is outside the folder")
    return path


InnerPath = Annotated[str, AfterValidator(_check_inside)]


class Record(BaseModel):
    """The base of the frozen values that are stored as JSON."""

    model_config = ConfigDict(frozen=True)


class File(Record):
    """A file as the manifest lists it."""

    path: InnerPath  # from the built folder
    size: int
    xxh3_128: str

    def size_problem(self, place: Location) -> str | None:
        """Return what is wrong with the copy at `place`, as far as its size tells."""
        if not ((status := place.status()) and status.is_file):
            return "is missing"
        if status.size not in (self.size, None):
            return f"has {status.size:,} bytes, not {self.size:,}"
        return None

    def problem_at(self, place: Location) -> str | None:
        """Return what is wrong with the copy at `place`, if anything. This reads all of it."""
        if problem := self.size_problem(place):
            return problem
        return None if checksum(place) == self.xxh3_128 else "does not match its checksum"

    def problem_in(self, folder: Location) -> str | None:
        return self.problem_at(folder / self.path)

    def checked(self, folder: Location) -> Location:
        """Return the file's location in a folder, after reading it to see that it is whole."""
        require_sound(place := folder / self.path, self.problem_at(place))
        return place

    def read(self, folder: Location) -> bytes:
        """Return the file's bytes, which must match its checksum. They are fetched only once."""
        with suppress(FileNotFoundError):
            data = (folder / self.path).read_bytes()
            if xxhash.xxh3_128_hexdigest(data) == self.xxh3_128:
                return data
        return self.checked(folder).read_bytes()


def require_sound(place: Location, problem: str | None) -> None:
    if problem:
        raise CorpusforgeError(f"{place} {problem}: copy it again, or rerun the build to repair it")


def checksum(place: Location) -> str:
    digest = xxhash.xxh3_128()
    with place.open() as stream:
        while block := stream.read(place.block_bytes):
            digest.update(block)
    return digest.hexdigest()


def write_bytes(folder: Location, path: str, data: bytes) -> File:
    return write_chunks(folder, path, [data])


def write_chunks(folder: Location, path: str, chunks: Iterable[bytes | memoryview]) -> File:
    with _writing(folder / path) as sink:
        for chunk in chunks:
            sink.write(chunk)
    return sink.describe(path)


def write_arrow(
    folder: Location, path: str, batches: Iterable[Mapping[str, Array | Lists]]
) -> File | None:
    """Write an Arrow IPC file, or none if there are no batches."""
    records = (
        pa.RecordBatch.from_arrays(list(map(to_arrow, columns.values())), list(columns))
        for columns in batches
    )
    if (record := next(records, None)) is None:
        return None
    with _writing(folder / path) as sink, pa.ipc.new_file(sink, record.schema) as writer:
        while record is not None:
            writer.write_batch(record)
            record = next(records, None)
    return sink.describe(path)


class _Checksumming:
    """A file that sums what is written to it, which spares reading it back."""

    closed = False  # Arrow asks

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._digest, self._size = file, xxhash.xxh3_128(), 0

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        self._size += view.nbytes
        for start in range(0, len(view), _BLOCK_BYTES):
            self._file.write(block := view[start : start + _BLOCK_BYTES])
            self._digest.update(block)

    def describe(self, path: str) -> File:
        return File(path=path, size=self._size, xxh3_128=self._digest.hexdigest())


@contextmanager
def _writing(place: Location) -> Iterator[_Checksumming]:
    with place.writing() as partial, partial.open("wb") as file:
        yield _Checksumming(file)


def map_arrow(path: Path) -> list[Columns]:
    """Return the columns of each record batch, as views that keep the file mapped."""
    return view_arrow(on_disk(path).read_buffer())


def view_arrow(source: pa.Buffer) -> list[Columns]:
    reader = pa.ipc.open_file(source)
    return [view_batch(reader.get_batch(index)) for index in range(reader.num_record_batches)]


def view_batch(batch: pa.RecordBatch) -> Columns:
    return dict(zip(batch.schema.names, map(view_column, batch.columns), strict=True))
