"""The bytes that a file holds once it is decompressed."""

import lzma
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.locations import InputLocation

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_BYTES = 1 << 18
CHUNKS_PER_REQUEST = 64
# What `zstd --long=31` needs.
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


@contextmanager
def unpacked(
    location: InputLocation, compression: str | None, chunk_bytes: int = CHUNK_BYTES
) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The content, and the stored file, whose position shows how much is done."""
    with location.reading(zstd.ZstdError), location.open() as raw:
        stream = raw
        if location.stored.url:
            stream = pa.BufferedInputStream(
                pa.PythonFile(raw, "r"), CHUNKS_PER_REQUEST * chunk_bytes
            )
        if compression == "xz":
            stream = lzma.open(stream)  # noqa: SIM115
        elif compression == "zstd":
            stream = zstd.open(stream, options=_LONG_WINDOW)  # type: ignore[assignment]
        elif compression:
            stream = pa.CompressedInputStream(stream, compression)
        yield stream, raw


def open_seekable(
    location: InputLocation, compression: str | None, in_order: bool = True
) -> IO[bytes]:
    """The content, if need be in a temporary file. What is read `in_order` is fetched ahead."""
    if location.has_ranges and not compression:
        return location.open(CHUNKS_PER_REQUEST * CHUNK_BYTES * in_order)
    folder = tempfile.gettempdir()
    room = shutil.disk_usage(folder).free // 2
    with ExitStack() as on_error, unpacked(location, compression) as (stream, _):
        copy = on_error.enter_context(tempfile.TemporaryFile())
        while data := stream.read(CHUNK_BYTES):
            if copy.tell() + len(data) > room:
                raise CorpusforgeError(
                    f"{location} unpacks to more than half of the free space in {folder}: set "
                    "TMPDIR to a larger folder, or unpack the file yourself"
                )
            copy.write(data)
        copy.seek(0)
        on_error.pop_all()
    return copy
