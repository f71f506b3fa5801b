"""Cutting a text-based file into blocks of whole records."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.sources import streams
from corpusforge.sources.records.broken import Place
from corpusforge.sources.slices import InputSlice, Parse, slice_of, string_array, too_large
from corpusforge.sources.streams import InputFile

SCAN_BYTES = 1 << 16
REQUEST_BYTES = 1 << 16  # what opening a remote file is worth, when slices are filled

Boundary = re.Pattern[bytes]  # any match must end between two records
UNDECODED = re.compile("[\udc80-\udcff]")
_ACCENTED = re.compile("[^\0-\x7f\udc80-\udcff]")
_HOLE = bytes(64)  # as a download that stopped leaves


class Block(NamedTuple):
    """Whole records of a file's UTF-8 stream."""

    file: InputFile
    data: bytes
    start: int = 0
    line: int | None = None  # of its first byte, where that is known without reading

    def load(self) -> "Block":
        return self

    def places(self, text: str | None = None) -> Callable[[int], Place]:
        """Return a function from an offset in the data, or in its decoded `text`, to a line."""

        @cache
        def survey() -> tuple[int, list[int]]:
            breaks = re.finditer(b"\n", self.data) if text is None else re.finditer("\n", text)
            first = self.line or streams.line_at(self.file, self.start)
            return first, [match.start() for match in breaks]

        def place(offset: int) -> Place:
            first, breaks = survey()
            return Place(self.file.location.label, first + bisect_left(breaks, offset))

        return place


class ByteRange(NamedTuple):
    """A range of a plain file, which a worker reads.

    With a `boundary`, the range was chosen unseen. Its records then run from the first boundary
    in it to the first in a later range, so a range in the middle of a long record has none.
    """

    file: InputFile
    start: int
    length: int
    boundary: Boundary | None = None

    def load(self) -> Block:
        location = self.file.location
        try:
            # One request brings both ends too.
            with location.open(self.length + 2 * SCAN_BYTES if self.boundary else 0) as stream:
                start, stop = self._extent(stream)
                stream.seek(start)
                data = stream.read(stop - start)
                while len(data) < stop - start and (more := stream.read(stop - start - len(data))):
                    data += more
        except Exception as cause:
            raise location.error(cause) from None
        if len(data) < stop - start:
            raise CorpusforgeError(f"{location} changed while it was read; build again")
        return Block(self.file, data, start)

    def _extent(self, stream: IO[bytes]) -> tuple[int, int]:
        if self.boundary is None:
            return self.start, self.start + self.length
        found = self._boundary_in(stream, self.start)  # in the first range, only to fetch it
        start = found if self.start else 0
        return (self.start, self.start) if start is None else (start, max(start, self.end(stream)))

    def end(self, stream: IO[bytes]) -> int:
        """Return the first boundary after the range, or else the end of the file."""
        stop, size = self.start + self.length, self.file.location.size
        for first in range(stop, size, self.length):
            if first - stop > self.file.longest:
                raise _too_large(self.file, stop)
            if end := self._boundary_in(stream, first):
                return end
        return size

    def _boundary_in(self, stream: IO[bytes], first: int) -> int | None:
        stop = min(first + self.length, self.file.location.size)
        for position in range(first, stop, SCAN_BYTES):
            width = min(SCAN_BYTES, stop - position)
            stream.seek(position)
            match = self.boundary and self.boundary.search(stream.read(width + 64))
            if match and match.start() < width:
                return position + match.end()
        return None


def is_utf8(blocks: Sequence[Block]) -> bool:
    """Return whether all the blocks are UTF-8, without holding the GIL or decoding them."""
    data = [block.data for block in blocks]
    try:
        string_array(b"".join(data), list(map(len, data))).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def not_utf8(block: Block) -> str:
    """Return what to say of a block's records that are not UTF-8, or "" if all are."""
    try:
        if not is_utf8([block]):
            block.data.decode()
    except UnicodeDecodeError as error:
        around = block.data[max(0, error.start - SCAN_BYTES) : error.start + SCAN_BYTES]
        near = around.decode(errors="surrogateescape")
        # Text in another encoding seldom forms a character of UTF-8, and then has more that do not.
        if 2 * len(_ACCENTED.findall(near)) < len(UNDECODED.findall(near)):
            return f"not utf-8 text; {streams.NAME_THE_ENCODING}"
        return "not utf-8 text"
    return ""


def require_no_hole(block: Block) -> None:
    """Refuse a run of NUL bytes, which may stand for any number of records."""
    if (hole := block.data.find(_HOLE)) >= 0:
        raise CorpusforgeError(
            f"{block.places()(hole)}: a run of NUL bytes, which is no text; is the file complete?"
        )


def is_one_range(file: InputFile, length: int) -> bool:
    return file.location.size <= length and streams.is_plain(file)


def cut_file(
    file: InputFile,
    boundary: Boundary | None,
    length: int,
    parse: Parse,
    chunks: Iterable[streams.StreamChunk] | None = None,
    numbered: bool = False,
) -> Iterator[InputSlice]:
    """Yield slices of about `length` bytes, or without a `boundary` one slice.

    `chunks` is the file's stream, if that is open. A `numbered` file is read in order, so that
    each block knows its line.
    """
    size = file.location.size
    if not streams.is_plain(file) or (numbered and size > length):
        yield from cut_stream(
            file, chunks or streams.chunks(file), after(boundary, length), length, parse
        )
    elif boundary is None or size <= length:
        if size > file.longest:
            raise _too_large(file, 0)
        weight = max(size, REQUEST_BYTES) if file.location.url else size
        yield slice_of(size, weight, parse, ByteRange(file, 0, size))
    elif file.location.url:  # a request for each boundary would hold up all the workers
        for start in range(0, size, length):
            share = min(length, size - start)
            yield slice_of(share, share, parse, ByteRange(file, start, length, boundary))
    else:  # exact lengths let the engine set memory aside for a long document
        with file.location.reading(), file.location.open() as stream:
            start = 0
            while start < size:
                share = ByteRange(file, start, length, boundary).end(stream) - start
                yield slice_of(share, share, parse, ByteRange(file, start, share))
                start += share


def after(boundary: Boundary | None, length: int) -> Callable[[bytearray], int]:
    return lambda data: match.end() if (match := boundary and boundary.search(data, length)) else 0


def cut_stream(
    file: InputFile,
    chunks: Iterable[streams.StreamChunk],
    find_end: Callable[[bytearray], int],
    length: int,
    parse: Parse,
) -> Iterator[InputSlice]:
    """Yield a stream as slices of one block each.

    `find_end` is given over `length` bytes, and says where a block may end, or else 0.
    """
    held = list[bytes | bytearray]()  # a growing buffer would be copied again and again
    start = counted = size = 0
    line, wanted = 1, length
    for data, position in chunks:
        held.append(data)
        if (size := size + len(data)) <= wanted:
            continue
        held = [pending := bytearray().join(held)]
        position = min(position, file.location.size)
        while len(pending) > length and (end := find_end(pending)):
            block = Block(file, bytes(memoryview(pending)[:end]), start, line)
            yield slice_of(position - counted, end, parse, block)
            del pending[:end]
            start, counted, line = start + end, position, line + _count_lines(block.data)
        if (size := len(pending)) > length + file.longest:
            raise _too_large(file, start + length)
        # Doubling keeps the search linear in a long record.
        wanted = min(2 * size, length + file.longest) if size > length else length
    last = Block(file, b"".join(held), start, line)
    yield slice_of(file.location.size - counted, size, parse, last)


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # without the GIL


def _too_large(file: InputFile, offset: int) -> CorpusforgeError:
    fix = ", or use --documents block or line" if file.format == "text" else ""
    place = Place(file.location.label, streams.line_at(file, offset))
    return CorpusforgeError(f"{place}: {too_large(file.longest)}{fix}")
