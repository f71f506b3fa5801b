"""An input file's content: decompressed, and as a stream of UTF-8."""

import bz2
import codecs
import io
import lzma
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import pyarrow as pa
from isal import igzip, igzip_lib

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.slices import MAX_DOCUMENT_BYTES
from corpusforge.storage.listing import ListedFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_BYTES = 1 << 18
CHUNKS_PER_REQUEST = 64
# What `zstd --long=31` needs.
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_DECODERS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "xz": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
}
_DAMAGE: tuple[Any, ...] = zstd.ZstdError, igzip_lib.IsalError
BYTE_ORDER_MARK = "\ufeff".encode()
NAME_THE_ENCODING = (
    "save it as UTF-8, or name the encoding of all inputs with --encoding, such as cp1252 or gbk"
)


@contextmanager
def unpacked(
    location: ListedFile, compression: str | None, chunk_bytes: int = CHUNK_BYTES
) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Give the content, and the stored file, whose position shows how much is done."""
    with location.reading(*_DAMAGE), location.open() as raw:
        stream = raw
        if location.stored.url:
            stream = pa.BufferedInputStream(
                pa.PythonFile(raw, "r"), CHUNKS_PER_REQUEST * chunk_bytes
            )
        if compression == "zstd":
            stream = zstd.open(stream, options=_LONG_WINDOW)  # type: ignore[assignment]
        elif compression == "gzip":
            stream = igzip.open(stream)
        elif compression:
            stream = io.BufferedReader(_Streams(stream, _DECODERS[compression]))
        yield stream, raw


class _Streams(io.RawIOBase):
    """The content of all the streams of a bz2 or xz file, each of which zeros may follow.

    pyarrow refuses such padding, and `lzma.open` and `bz2.open` take it, or a damaged second
    stream, for the end.
    """

    def __init__(self, source: IO[bytes], new_decoder: Callable[[], Any]) -> None:
        self._packed = iter(partial(source.read, 1 << 16), b"")
        self._new_decoder, self._decoder = new_decoder, new_decoder()

    def readinto(self, buffer: Any) -> int:
        packed = b""
        while self._decoder.eof or not (data := self._decoder.decompress(packed, len(buffer))):
            if self._decoder.eof:
                rest = chain([self._decoder.unused_data], self._packed)
                if not (packed := next(filter(None, (b.lstrip(b"\0") for b in rest)), b"")):
                    return 0
                self._decoder = self._new_decoder()
            elif not (packed := next(self._packed, b"")):
                raise EOFError("the compressed data is cut short")
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True


def open_seekable(
    location: ListedFile, compression: str | None, in_order: bool = True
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


class InputFile(NamedTuple):
    """A file that is to be read, and how."""

    location: ListedFile
    name: str  # relative to the folder that was given
    format: str
    compression: str | None
    encoding: str
    longest: int = MAX_DOCUMENT_BYTES  # the most bytes that a document may have


class StreamChunk(NamedTuple):
    """What one read of a stream gave. It may end inside a record."""

    data: bytes
    position: int  # how much of the stored file has been read


def codec_name(encoding: str) -> str:
    """Return Python's usual name for an encoding that a user gave."""
    try:
        "a".encode(encoding)  # unlike a look-up, this refuses codecs such as base64
    except (LookupError, ValueError):
        raise CorpusforgeError(
            f"unknown --encoding {encoding}: give a name such as utf-8, utf-16, cp1252 or gbk"
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def is_plain(file: InputFile) -> bool:
    """Return whether a worker can take any range of the stored bytes for UTF-8."""
    return not file.compression and file.encoding == "utf-8" and file.location.has_ranges


def chunks(file: InputFile, size: int = CHUNK_BYTES) -> Iterator[StreamChunk]:
    """Yield the content, decompressed and transcoded to UTF-8."""
    with unpacked(file.location, file.compression, size) as (stream, raw):
        if file.encoding != "utf-8":
            stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), file.encoding, "utf-8")
        try:
            while data := stream.read(size):
                yield StreamChunk(data, raw.tell())
        except UnicodeError:
            raise CorpusforgeError(
                f"{file.location}: not {file.encoding} text; {NAME_THE_ENCODING}"
            ) from None


def peek(file: InputFile) -> tuple[bytes, Iterator[StreamChunk]]:
    """Return the first byte after any white space, and all chunks. A plain file is barely read."""
    stream = chunks(file, 256 if is_plain(file) else CHUNK_BYTES)
    head = next(stream, StreamChunk(b"", 0))
    first = first_byte(head.data)
    if not first:
        within_limit = islice(chunks(file), file.longest // CHUNK_BYTES + 1)
        first = next(filter(None, (first_byte(data) for data, _ in within_limit)), b"")
    return first, chunks(file) if is_plain(file) else chain([head], stream)


def first_byte(data: bytes) -> bytes:
    return data.removeprefix(BYTE_ORDER_MARK).lstrip()[:1]


def line_at(file: InputFile, offset: int) -> int:
    """Return the line that holds byte `offset` of the stream. This reads all that comes before."""
    line = 1
    for data, _ in chunks(file) if offset else ():
        line += data.count(b"\n", 0, offset)
        offset -= len(data)
        if offset <= 0:
            break
    return line
