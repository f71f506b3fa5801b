"""The bytes that a file holds once it is decompressed."""

import io
import lzma
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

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
    """Give the content, and the stored file, whose position shows how much is done."""
    with location.reading(zstd.ZstdError), location.open() as raw:
        stream = raw
        if location.stored.url:
            stream = pa.BufferedInputStream(
                pa.PythonFile(raw, "r"), CHUNKS_PER_REQUEST * chunk_bytes
            )
        if compression == "xz":
            stream = io.BufferedReader(_XzStreams(stream))
        elif compression == "zstd":
            stream = zstd.open(stream, options=_LONG_WINDOW)  # type: ignore[assignment]
        elif compression:
            stream = pa.CompressedInputStream(stream, compression)
        yield stream, raw


class _XzStreams(io.RawIOBase):
    """The content of all the streams of an xz file.

    `lzma.open` takes the padding between two streams, or a damaged second one, for the end.
    """

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._decoder = source, lzma.LZMADecompressor()

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._decoder.eof:
                rest = chain([self._decoder.unused_data], iter(self._read, b""))
                if not (packed := next(filter(None, (b.lstrip(b"\0") for b in rest)), b"")):
                    return 0
                self._decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._decoder.needs_input and not (packed := self._read()):
                raise EOFError("the compressed data is cut short")
            data = self._decoder.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read(self) -> bytes:
        return self._source.read(io.DEFAULT_BUFFER_SIZE)

    def readable(self) -> bool:
        return True


def open_seekable(
    location: InputLocation, compression: str | None, in_order: bool = True
) -> IO[bytes]:
    """Open the content, if need be as a temporary file. Reads `in_order` are fetched ahead."""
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
