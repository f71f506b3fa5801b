"""An input file, and its content as a stream of UTF-8."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.locations import InputLocation
from corpusforge.sources.pieces import MAX_DOCUMENT_BYTES
from corpusforge.sources.unpacking import CHUNK_BYTES, unpacked

BYTE_ORDER_MARK = "\ufeff".encode()
NAME_THE_ENCODING = "name the file's encoding with --encoding, such as cp1252, gbk or utf-16-le"


class InputFile(NamedTuple):
    """A file that is to be read, and how."""

    location: InputLocation
    name: str  # relative to the folder that was given
    format: str
    compression: str | None
    encoding: str
    longest: int = MAX_DOCUMENT_BYTES  # the most bytes that a document may have


class Chunk(NamedTuple):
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


def chunks(file: InputFile, size: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Yield the content, decompressed and transcoded to UTF-8."""
    with unpacked(file.location, file.compression, size) as (stream, raw):
        if file.encoding != "utf-8":
            stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), file.encoding, "utf-8")
        try:
            while data := stream.read(size):
                yield Chunk(data, raw.tell())
        except UnicodeError:
            raise CorpusforgeError(
                f"{file.location}: not {file.encoding} text; {NAME_THE_ENCODING}"
            ) from None


def peek(file: InputFile) -> tuple[bytes, Iterator[Chunk]]:
    """Return the first byte after any white space, and all chunks. A plain file is barely read."""
    stream = chunks(file, 256 if is_plain(file) else CHUNK_BYTES)
    head = next(stream, Chunk(b"", 0))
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
