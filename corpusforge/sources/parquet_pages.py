"""What only the headers of a Parquet column's pages tell. pyarrow does not show them."""

import io
from collections.abc import Iterator
from typing import IO, Any

import pyarrow.parquet as pq

_HEADER_BYTES = 1 << 15  # most of which would be the least and the greatest value
# The numbers of parquet.thrift.
_STORED_BYTES, _DICTIONARY_PAGE = 3, 7  # fields of a page's header
_ENCODING_FIELDS = {5: 2, 8: 4}  # by the field that describes a data page, of either version
_COUNT = 1  # a field of all three descriptions
_DICTIONARY_ENCODINGS = 2, 8
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12  # Thrift's compact types


def may_repeat(source: IO[bytes], chunk: pq.ColumnChunkMetaData) -> bool:
    """False if as many values refer to the chunk's dictionary as that has entries.

    Once a dictionary is full, writers store the remaining values plainly. A categorical's may
    have spare entries, and then their number tells nothing.
    """
    headers = _headers(source, chunk.dictionary_page_offset or chunk.data_page_offset)
    try:
        entries, seen = next(headers)[_DICTIONARY_PAGE][_COUNT], 0
        while seen <= entries and seen < chunk.num_values:
            header = next(headers)
            [field] = header.keys() & _ENCODING_FIELDS
            if header[field][_ENCODING_FIELDS[field]] not in _DICTIONARY_ENCODINGS:
                break
            seen += header[field][_COUNT]
        return bool(seen != entries)
    except (LookupError, TypeError, ValueError, RecursionError):  # pyarrow will name any damage
        return True


def _headers(source: IO[bytes], position: int) -> Iterator[dict[int, Any]]:
    while True:
        source.seek(position)
        yield (header := _read_struct(start := io.BytesIO(source.read(_HEADER_BYTES))))
        position += start.tell() + max(header[_STORED_BYTES], 0)


def _read_struct(source: IO[bytes]) -> dict[int, Any]:
    """The integers and structs among its fields, by number."""
    fields, number = dict[int, Any](), 0
    while head := source.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _read_integer(source)
        if kind == _STRUCT:
            fields[number] = _read_struct(source)
        elif kind in _INTEGERS:
            fields[number] = _read_integer(source)
        elif kind == _BINARY:
            source.seek(_read_varint(source), 1)
        elif kind not in _BOOLEANS:
            raise ValueError("not a page's header")
    return fields


def _read_integer(source: IO[bytes]) -> int:
    zigzag = _read_varint(source)
    return zigzag >> 1 ^ -(zigzag & 1)


def _read_varint(source: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 35, 7):  # a header's numbers that matter have 32 bits
        value |= ((byte := source.read(1)[0]) & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not a page's header")
