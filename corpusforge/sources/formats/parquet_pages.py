"""The pages of a Parquet column, whose sizes say how much memory it takes to decode.

pyarrow does not show pages, so their headers are read here. Each is a struct in Thrift's compact
encoding: fields that start with a byte for their number and their type, and then a zero byte.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, Literal, NamedTuple

import pyarrow.parquet as pq

_HEADER_BYTES = 1 << 15  # most of which would be the least and the greatest value
# The numbers of parquet.thrift.
_UNPACKED_BYTES, _STORED_BYTES, _DICTIONARY_PAGE = 2, 3, 7  # fields of a page's header
_ENCODING_FIELDS = {5: 2, 8: 4}  # by the field that describes a data page, of either version
_COUNT = 1  # a field of all three descriptions
_DICTIONARY_ENCODINGS = 2, 8
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12  # Thrift's compact types


class ParquetPage(NamedTuple):
    """A run of a column's values, which is decompressed whole."""

    kind: Literal["dictionary", "indices", "values"]  # indices refer to the dictionary
    values: int
    size: int  # once it is decompressed


def extent_of(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    """Return where a column chunk starts and ends in its file."""
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return start, start + chunk.total_compressed_size


def pages_of(source: IO[bytes], chunk: pq.ColumnChunkMetaData) -> Iterator[ParquetPage]:
    """Yield the pages of a column chunk, up to any damage, which pyarrow will name."""
    position, end = extent_of(chunk)
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        while position < end:
            source.seek(position)
            header = _read_struct(start := io.BytesIO(source.read(_HEADER_BYTES)))
            position += start.tell() + header[_STORED_BYTES]
            size = int(header[_UNPACKED_BYTES])
            if _DICTIONARY_PAGE in header:
                yield ParquetPage("dictionary", int(header[_DICTIONARY_PAGE][_COUNT]), size)
                continue
            [field] = header.keys() & _ENCODING_FIELDS
            refers = header[field][_ENCODING_FIELDS[field]] in _DICTIONARY_ENCODINGS
            yield ParquetPage("indices" if refers else "values", int(header[field][_COUNT]), size)


def _read_struct(source: IO[bytes]) -> dict[int, Any]:
    """Return the integers and structs among a struct's fields, by number.

    The bytes 15 06 00 give {1: 3}: the field is one on from the last and of type 5, and its
    value is stored doubled, to leave a bit for the sign.
    """
    fields, number = dict[int, Any](), 0
    while head := source.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _read_varint(source) // 2
        if kind == _STRUCT:
            fields[number] = _read_struct(source)
        elif kind in _INTEGERS:
            fields[number] = _read_varint(source) // 2  # none that matters is negative
        elif kind == _BINARY:
            source.seek(_read_varint(source), 1)
        elif kind not in _BOOLEANS:
            raise ValueError("not a page's header")
    return fields


def _read_varint(source: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 35, 7):  # a header's numbers that matter have 32 bits
        value |= ((byte := source.read(1)[0]) & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not a page's header")
