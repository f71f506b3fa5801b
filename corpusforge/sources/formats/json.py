"""JSON files: objects one after another, usually a line each, or in one array."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import offsets_of
from corpusforge.sources.formats.blocks import (
    Block,
    ByteRange,
    after,
    cut_file,
    cut_stream,
    is_one_range,
    is_utf8,
    not_utf8,
)
from corpusforge.sources.formats.json_columns import IrregularJson, JsonColumns
from corpusforge.sources.records.broken import BadRecord, Place, UnskippableRecord
from corpusforge.sources.records.nesting import MAX_DEPTH, blank_out_array, is_too_deep
from corpusforge.sources.records.schema import MESSAGES_FIELD, RecordSchema, is_conversation
from corpusforge.sources.slices import InputSlice, join_records
from corpusforge.sources.streams import (
    BYTE_ORDER_MARK,
    CHUNK_BYTES,
    InputFile,
    StreamChunk,
    first_byte,
    peek,
)
from corpusforge.text.records import Records

# No string holds a line break, and inside a value a comma would divide the braces.
BOUNDARY = re.compile(rb"\}[ \t]*+[\r\n]\s*+(?=\{)")
ELEMENTS = re.compile(BOUNDARY.pattern + rb'|"[ \t]*+[\r\n]\s*+(?=")')  # which may be strings
BETWEEN_LISTS = re.compile(rb"\][ \t]*+[\r\n]\s*+(?=\[)")
TEXT_BOUNDARY = re.compile(BOUNDARY.pattern.decode(), re.ASCII)
NEXT_RECORD = re.compile(r"[\r\n](?=[^\s}\]])")  # a line that cannot be the rest of an indented one
# A record that starts on lines of its own: a lone brace, or fields that go on below.
INDENTED = re.compile(r'\{[ \t]*[\r\n]|\{.*,\s*[\r\n][ \t]+"')
LINE_BREAK = re.compile(r"[\r\n]")
TOKEN = re.compile("[^ \t\r\n\ufeff]")  # files that were joined keep their byte-order marks
ARRAY = "JSON array"  # the format of a file that is seen to hold one
STRINGS = "JSON strings"  # ... or to hold a string on each line
_OBJECT = re.compile(r'\{\s*"')
_FIELD = re.compile(r'"([^"]*)"\s*:')
_RECORD_ENDS = re.compile(r"[ \t\ufeff]*([\r\n\0{]|\Z)")  # as no value inside a record does
_LINE_ENDS = re.compile(r'[ \t\ufeff]*([\r\n"]|\Z)')  # or the next string starts
_DECODER = json.JSONDecoder()


class JsonReader:
    """Parses with a kernel, and with Python's `json` the blocks that are not regular."""

    def __init__(self, schema: RecordSchema) -> None:
        self._schema = schema

    def slices(self, file: InputFile, length: int) -> Iterator[InputSlice]:
        if is_one_range(file, length):  # its worker looks inside
            return cut_file(file, BOUNDARY, length, self.parse)
        first, chunks = peek(file)
        if first == b"[":
            chunks = chain([head := next(chunks)], chunks)
            if self._holds_conversations(head.data):
                return cut_file(file, BETWEEN_LISTS, length, self.parse, chunks, self._schema.skips)
            file, ends = file._replace(format=ARRAY), after(ELEMENTS, length)
            return cut_stream(file, _unwrapped(file, chunks), ends, length, self.parse)
        if _holds_strings(file, first):
            file = file._replace(format=STRINGS)
            return cut_file(file, ELEMENTS, length, self.parse, chunks, self._schema.skips)
        return cut_file(file, BOUNDARY, length, self.parse, chunks, self._schema.skips)

    def parse(self, contents: Sequence[Block | ByteRange]) -> Records:
        blocks = [self._as_values(content.load()) for content in contents]
        if is_utf8(blocks):
            return self._parse_together(blocks)
        return join_records(list(map(self._parse_each, blocks)))

    def _as_values(self, block: Block) -> Block:
        """Return a block in which records follow each other, with no array around them."""
        is_first = not block.start and block.file.format != ARRAY
        is_listed = is_first and self._holds_conversations(block.data)
        return block if is_listed else without_brackets(block)

    def _holds_conversations(self, head: bytes) -> bool:
        """Return whether a file starts with a list of messages, and not an array of records."""
        if first_byte(head[:CHUNK_BYTES]) != b"[" or not self._schema.reads(MESSAGES_FIELD):
            return False
        inside = head[:CHUNK_BYTES].decode(errors="replace").partition("[")[2]
        with suppress(ValueError, RecursionError):
            first, _ = _DECODER.raw_decode(inside.lstrip())
            return is_conversation([first]) and not any(map(self._schema.reads, first))
        return False

    def _parse_together(self, blocks: list[Block]) -> Records:
        """Parse the blocks all at once if they are regular, and otherwise in halves."""
        data = [block.data.removeprefix(BYTE_ORDER_MARK) for block in blocks]
        with suppress(IrregularJson, pa.ArrowInvalid):
            found = JsonColumns(joined := b"".join(data), self._schema)
            counts = np.diff(found.count_before(offsets_of(list(map(len, data)))))
            records = self._schema.convert(found.columns())
            if records and not self._may_lack_text(records, joined):
                return replace(records, counts=counts.tolist())
        if len(blocks) == 1:
            return self._parse_each(blocks[0])
        half = len(blocks) // 2
        return join_records([self._parse_together(some) for some in (blocks[:half], blocks[half:])])

    def _may_lack_text(self, records: Records, data: bytes) -> bool:
        """Return whether a text is empty, and the data has a field that may stand in for it."""
        keys = (f'"{name}"'.encode() for name in self._schema.stand_ins)
        return not np.diff(records.texts.offsets).all() and any(key in data for key in keys)

    def _parse_each(self, block: Block) -> Records:
        values, place = values_in(block)
        if block.file.format in (ARRAY, STRINGS):
            of_string = self._schema.of_string
            values = ((at, of_string(v) if isinstance(v, str) else v) for at, v in values)
        return self._schema.repair(values, place)


def values_in(block: Block) -> tuple[Iterator[tuple[int, Any]], Callable[[int], Place]]:
    """Return each value or `BadRecord` with its offset, and a function from that to its line.

    Unlike the kernel, Python's parser takes lone surrogates, and says what is wrong where.
    """
    text = block.data.decode(errors="surrogateescape")
    undecodable = not_utf8(block)
    ends = [match.end() for match in TEXT_BOUNDARY.finditer(text)]
    values = (
        (first + offset, value)
        for first, last in pairwise([0, *ends, len(text)])
        for offset, value in _values(text[first:last], block.file.format, undecodable)
    )
    return values, block.places(text)


def _values(text: str, format: str, undecodable: str) -> Iterator[tuple[int, Any]]:
    """Yield the values between two boundaries. After a broken one, go on at the next record."""
    # To check a record takes a wide copy of it, which a book on one line should be spared.
    end, is_plain = 0, not undecodable and not is_too_deep(text.encode())
    while token := TOKEN.search(text, end):
        start = wrong = noticed = token.start()
        problem = f"the record is nested more than {MAX_DEPTH} deep"
        try:
            value, end = _DECODER.raw_decode(text, start)
            is_whole = isinstance(value, dict) or format == ARRAY or _LINE_ENDS.match(text, end)
            if not is_whole:  # as in "id": 3}, the rest of a record
                raise json.JSONDecodeError("Extra data", text, end)
            record = b"" if is_plain else text[start:end].encode()
        except UnicodeEncodeError as error:
            yield start + error.start, BadRecord(undecodable)
            continue
        except json.JSONDecodeError as error:
            # A record that stops short is noticed only on a later line.
            short = NEXT_RECORD.search(text, start, error.pos + 1) or error.pos == len(text)
            cause = "the record is not closed" if short else error.msg.removesuffix(" at")
            problem = f"not valid JSON ({cause}); repair or remove the record"
            wrong, noticed = start if short else error.pos, error.pos
        except ValueError:
            problem = "the record has a number of thousands of digits"
        except RecursionError:
            pass
        else:
            yield start, BadRecord(problem) if is_too_deep(record) else value
            continue
        # In a broken array there is no telling where the next record starts.
        yield wrong, (UnskippableRecord if format == ARRAY else BadRecord)(problem)
        is_indented = INDENTED.match(text, start)
        following = (NEXT_RECORD if is_indented else LINE_BREAK).search(text, start)
        end, is_plain = following.end() if following else len(text), False
        if not is_indented:
            end = start + _broken_length(text[start:end], noticed - start)


def _broken_length(line: str, noticed: int) -> int:
    """Return where a whole record follows the broken one that starts a line, or else its length.

    That is 10 for {"a": "cut{"a": "whole"}. An object that starts before the fault was `noticed` is
    a value of the broken record, unless it has the very field that it would be the value of.
    """
    end = 1
    with suppress(RecursionError):
        while opening := _OBJECT.search(line, end):
            start, end = opening.start(), opening.end() - 1
            with suppress(ValueError):
                value, end = _DECODER.raw_decode(line, start)
                if _RECORD_ENDS.match(line, end) and (
                    opening.end() >= noticed or value.keys() & _FIELD.findall(line, 0, start)[-1:]
                ):
                    return start
    return len(line)


def _holds_strings(file: InputFile, first: bytes) -> bool:
    return first == b'"' and file.format == "JSON Lines"


def without_brackets(block: Block) -> Block:
    """Return the block unwrapped if it is a whole file with an array, and with its true format."""
    first = b"" if block.start or block.file.format == ARRAY else first_byte(block.data)
    if _holds_strings(block.file, first):
        return block._replace(file=block.file._replace(format=STRINGS))
    if first != b"[":
        return block
    [(data, _)] = _unwrapped(block.file, [StreamChunk(block.data, 0)])
    return Block(block.file._replace(format=ARRAY), data)


def _unwrapped(file: InputFile, chunks: Iterable[StreamChunk]) -> Iterator[StreamChunk]:
    """Yield the array's elements one after another, each at its old offset and on its old line."""
    state = (0, False, False)
    for data, position in chunks:
        elements = np.frombuffer(data, np.uint8).copy()
        state = blank_out_array(elements, *state)
        yield StreamChunk(elements.tobytes(), position)
    if state[0] > 0:
        raise CorpusforgeError(
            f"{file.location}: the JSON array is not closed; is the file complete?"
        )
