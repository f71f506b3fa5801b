"""CSV and TSV files: a header that names the fields, then a record for each row."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.formats.arrow import convert_regular
from corpusforge.sources.formats.blocks import (
    UNDECODED,
    Block,
    cut_stream,
    is_utf8,
    not_utf8,
    require_no_hole,
)
from corpusforge.sources.formats.csv_layout import (
    DELIMITERS,
    HEADER_LINES,
    CsvLayout,
    find_header,
    first_row,
    with_quoting,
    without_header,
)
from corpusforge.sources.records.broken import BadRecord, Place, UnskippableRecord
from corpusforge.sources.records.schema import STRING, RecordSchema
from corpusforge.sources.slices import SLICE_BYTES, InputSlice, join_records, string_array
from corpusforge.sources.streams import BYTE_ORDER_MARK, InputFile, StreamChunk, chunks
from corpusforge.text.records import Records

HEAD_BYTES = 4 << 20  # in which the header must end
_CRLF = re.compile(b"\r\n")  # which finds them faster than `bytes.replace`


def csv_slices(
    schema: RecordSchema, quotes: str, file: InputFile, length: int
) -> Iterator[InputSlice]:
    return _slices(file, _find_header(file, schema), quotes, length, partial(_parse, schema))


def cell_slices(
    schema: RecordSchema, quotes: str, file: InputFile, length: int
) -> Iterator[InputSlice]:
    """Return the slices of a file that needs no header, with each row as a list of its cells."""
    layout = without_header(_head(chunks(file)).data, DELIMITERS[file.format])
    return _slices(file, layout, quotes, length, partial(_parse_cells, schema))


def _slices(
    file: InputFile, layout: CsvLayout, quotes: str, length: int, parse: Callable[..., Records]
) -> Iterator[InputSlice]:
    def blocks(layout: CsvLayout) -> Iterator[bytes]:
        return (own.contents[0][1].data for own in _cut(file, layout, SLICE_BYTES, parse))

    if quotes != "auto":
        layout = replace(layout, quoting=quotes == "cells")
    else:
        fix = "say which with --set input.quotes=cells or input.quotes=text"
        layout = with_quoting(layout, blocks, file.location, fix)
    return _cut(file, layout, length, parse)


def _head(stream: Iterator[StreamChunk]) -> StreamChunk:
    """Return the first chunks, with all the lines that may be the header."""
    head = StreamChunk(b"", 0)
    while head.data.count(b"\n") <= HEADER_LINES and len(head.data) < HEAD_BYTES:
        if not (chunk := next(stream, None)):
            break
        head = StreamChunk(head.data + chunk.data, chunk.position)
    return head


def _find_header(file: InputFile, schema: RecordSchema) -> CsvLayout:
    def is_header(names: list[str]) -> bool:
        try:
            return bool(schema.select(_as_wanted(names, schema)))
        except BadRecord:
            return False

    head, delimiters = _head(chunks(file)).data, DELIMITERS[file.format]
    header = find_header(head, delimiters, is_header)
    layout = header or first_row(head, delimiters)
    if layout is None:  # an empty file
        return CsvLayout(schema.arrow.names, ",", True, len(head))
    if layout.start >= max(HEAD_BYTES, len(head)):
        raise CorpusforgeError(f"{file.location}: the header does not end in the first 4 MiB")
    top = head[: layout.start].decode("utf-8-sig", "surrogateescape")
    if not header and UNDECODED.search(top):
        raise CorpusforgeError(f"{file.location}, header: {not_utf8(Block(file, head))}")
    if fence := re.search("^ *(```|~~~)", top, re.MULTILINE):
        raise CorpusforgeError(
            f"{file.location}: the table is inside a Markdown fence; remove the lines with "
            f"{fence[1]}, and any text around them"
        )
    names = _as_wanted(layout.names, schema)
    try:
        columns = schema.select(names)
    except BadRecord as error:
        raise CorpusforgeError(
            f"{file.location}, header: {error}. If that line is a row, the header is missing: add "
            "a line above it that names the columns"
        ) from None
    for name in columns:
        if names.count(name) > 1:
            raise CorpusforgeError(f'{file.location}: two columns are named "{name}"; rename one')
    return replace(layout, names=names)


def _as_wanted(names: list[str], schema: RecordSchema) -> list[str]:
    """Spell names as the recipe does, where no column has that very spelling."""
    wanted = {name.casefold(): name for name in schema.arrow.names if name not in names}
    return [wanted.get(name.casefold(), name) for name in names]


def _cut(
    file: InputFile, layout: CsvLayout, length: int, parse: Callable[..., Records]
) -> Iterator[InputSlice]:
    stream = chunks(file)
    head, position = _head(stream)
    # Blank rows in place of the header keep every offset and line true.
    blank = re.sub(rb"[^\n]", b" ", head[: layout.start])
    rest = head[layout.start :].removeprefix(b"" if blank else BYTE_ORDER_MARK)
    headless = chain([StreamChunk(blank + rest, position)], stream)
    ends = partial(layout.row_end, length=length)
    return cut_stream(file, headless, ends, length, partial(parse, layout))


def _parse_cells(schema: RecordSchema, layout: CsvLayout, blocks: Sequence[Block]) -> Records:
    """Return the rows' cells. A row whose separators may be punctuation comes whole as well."""

    def rows(block: Block) -> Iterator[tuple[int, Any]]:
        require_no_hole(block)
        for line, cells in rows_in(block, layout, is_ragged=True):
            is_parted = type(cells) is list and len(cells) > 1
            may_be_prose = is_parted and (layout.spaced or len(cells) != len(layout.names))
            yield line, [*cells, " ".join(cells)] if may_be_prose else cells

    places = (partial(Place, block.file.location.label) for block in blocks)
    return join_records(list(map(schema.repair, map(rows, blocks), places)))


def _parse(schema: RecordSchema, layout: CsvLayout, blocks: Sequence[Block]) -> Records:
    return join_records([_parse_block(schema, layout, block) for block in blocks])


def _parse_block(schema: RecordSchema, layout: CsvLayout, block: Block) -> Records:
    require_no_hole(block)
    indexes = {name: layout.names.index(name) for name in schema.select(layout.names)}
    with suppress(pa.ArrowInvalid):
        table = _regular_table(block, layout, indexes)
        if table is not None and (records := convert_regular(schema, table)):
            return records
    named = (
        (line, {name: cells[i] for name, i in indexes.items()} if type(cells) is list else cells)
        for line, cells in rows_in(block, layout)
    )
    return schema.repair(named, partial(Place, block.file.location.label))


def _regular_table(block: Block, layout: CsvLayout, indexes: dict[str, int]) -> pa.Table | None:
    """Return the needed columns by pyarrow, which is faster, if no row can be odd."""
    data = b"\n" + _CRLF.sub(b"\n", block.data[max(0, layout.start - block.start) :]) + b"\n"
    ends = rf"\x{ord(layout.delimiter):02x}\r\n"
    well_quoted = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)[{ends}])*\z'
    if layout.spaced or not is_utf8([block]):
        return None
    if (
        layout.quoting
        and not pc.match_substring_regex(string_array(data, [len(data)]), well_quoted)[0].as_py()
    ):
        return None
    names = list(map(str, range(len(layout.names))))
    types = dict.fromkeys([names[0], *map(str, indexes.values()), names[-1]], STRING)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter, quote_char=layout.quoting and '"', newlines_in_values=True
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=types, include_columns=list(types)
        ),
    )
    # A row in which each of these cells is blank or is its column's name may be no record.
    patterns = [rf'(?i)\A[\pZ\pC"]*(\Q{layout.names[int(n)]}\E)?[\pZ\pC"]*\z' for n in types]
    if pc.any(reduce(pc.and_, map(pc.match_substring_regex, table.columns, patterns))).as_py():
        return None
    return table.select(list(map(str, indexes.values()))).rename_columns(list(indexes))


def rows_in(block: Block, layout: CsvLayout, is_ragged: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield each row's line, and its cells or a `BadRecord`. Repeated headers are left out."""
    lines = _CRLF.sub(b"\n", block.data).splitlines(True)
    undecodable = not_utf8(block)
    start, width = block.line or 1, len(layout.names)
    header = [name.casefold() for name in layout.names] if layout.start and width > 1 else None
    texts = (line.decode("utf-8", "surrogateescape") for line in lines)
    for first, cells in layout.rows(texts):
        if cells is None:
            problem = (
                "a quoted cell does not end at its closing quote; write a quote inside one as two"
            )
            # If it runs over several lines, it may have swallowed good rows.
            is_one_line = layout.row_end(lines[first] + b"\n")
            yield start + first, (BadRecord if is_one_line else UnskippableRecord)(problem)
        elif not (len(cells) == width or is_ragged or _only_blanks_differ(cells, layout.names)):
            problem = (
                f"the header has {width} cells and this row {len(cells)}; quote any cell that "
                "holds the separator or a line break"
            )
            yield start + first, BadRecord(problem)
        elif undecodable and (bad := UNDECODED.search(text := " ".join(cells))):
            yield start + first + text.count("\n", 0, bad.start()), BadRecord(undecodable)
        elif not (header and _is_header(cells, header)):
            yield start + first, cells


def _only_blanks_differ(cells: list[str], names: list[str]) -> bool:
    """Return whether a row only has empty cells too many, or lacks columns without a name."""
    return not any(map(str.strip, cells[len(names) :] + names[len(cells) :]))


def _is_header(cells: list[str], names: list[str]) -> bool:
    """Return whether a row repeats the header, as in files that were joined."""
    if len(cells[-1]) > len(names[-1]) + 9:  # most rows
        return False
    return [cell.strip('\ufeff" ').casefold() for cell in cells] == names
