"""CSV and TSV files: a header that names the fields, then a record for each row."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from corpusforge.arrays import Bools
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.blocks import Block, cut_stream, load_blocks
from corpusforge.sources.csv_rows import (
    BARE_COMMA,
    BARE_QUOTE,
    BROKEN,
    DOUBLED_QUOTE,
    FILLED,
    OPENED,
    QUOTED_BREAK,
    QUOTED_COMMA,
    Rows,
    scan_rows,
)
from corpusforge.sources.faults import Faults
from corpusforge.sources.files import InputFile
from corpusforge.sources.pieces import PIECE_BYTES, Parse, Portion, join_records
from corpusforge.sources.shapes import STRING, BadRecord, Shape
from corpusforge.sources.streams import Chunk, chunks
from corpusforge.sources.tables import convert_table, select
from corpusforge.text.records import Records

DELIMITERS = {"CSV": ",;\t|", "TSV": "\t,;|"}
NO_DELIMITER = "\x1f"  # for a file of one column, whose commas are text
# A line, which goes on where a quoted cell holds a line break. \xbf ends a byte-order mark.
LINE = re.compile(rb'(?:(?<![^,;\t|\r\n\xbf])"(?:[^"]++|"")*+"(?![^,;\t|\r\n])|[^\r\n])++')
HEADER_LINES = 20


@dataclass(frozen=True)
class Layout:
    names: list[str]
    delimiter: str
    quoting: bool
    start: int  # of the first row
    spaced: bool = False  # a space follows each separator, as in the header

    def scan(self, data: bytes | bytearray) -> Rows:
        values = np.frombuffer(bytes(data), np.uint8)
        return scan_rows(values, ord(self.delimiter), self.quoting, self.spaced)

    def malformed(self, rows: Rows) -> Bools:
        wrong: Bools = (rows.flags & BROKEN > 0) | (rows.cells != len(self.names))
        return wrong & (rows.flags & FILLED > 0)


def csv_portions(shape: Shape, quotes: str, file: InputFile, length: int) -> Iterator[Portion]:
    layout = _find_header(file, shape)
    if quotes != "auto":
        layout = replace(layout, quoting=quotes == "cells")
    elif not layout.quoting:
        layout = replace(layout, quoting=_is_quoted(file, shape, layout))
    return _cut(file, shape, layout, length)


def _find_header(file: InputFile, shape: Shape) -> Layout:
    """The first line that names the needed fields, if only titles stand above it."""
    head = next(chunks(file), Chunk(b"", 0)).data
    titles: list[str] = []
    lone = None
    for line in islice(LINE.finditer(head), HEADER_LINES):
        text = re.sub(r"[\r\n]+", " ", line[0].decode("utf-8-sig", "replace"))
        if not text.strip():
            continue
        is_row = any(_heads(title, text, DELIMITERS[file.format]) for title in titles)
        layout = None if is_row else _as_header(file, shape, text, line.end())
        if layout and len(layout.names) > 1:
            return layout
        if lone:  # a lone name is the header, unless the next line shows it to be a title
            break
        lone = layout
        titles.append(text)
    if lone:
        return lone
    if titles:
        load_blocks([Block(file, head[: head.rfind(b"\n") + 1])])  # the encoding may be at fault
        splits = (_cells(titles[0], delimiter) for delimiter in DELIMITERS[file.format])
        select(shape, max(splits, key=len), f"{file.location}, header")
    return Layout(shape.schema.names, ",", True, len(head))  # an empty file


def _heads(above: str, line: str, delimiters: str) -> bool:
    """Whether `above` is too wide for a title, so that `line` may be a row of its table."""
    return any(
        _width(_cells(above, delimiter)) >= max(2, _width(_cells(line, delimiter)))
        for delimiter in [delimiter for delimiter in delimiters if delimiter in line] or delimiters
    )


def _as_header(file: InputFile, shape: Shape, line: str, end: int) -> Layout | None:
    for delimiter in DELIMITERS[file.format]:
        names = _as_wanted(_cells(line, delimiter), shape)
        try:
            fields = shape.select(names)
        except BadRecord:
            continue
        for name in fields:
            if names.count(name) > 1:
                raise CorpusforgeError(
                    f'{file.location}: two columns are named "{name}"; rename one'
                )
        quoting = delimiter != "\t" or line.startswith('"')
        spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
        return Layout(names, delimiter if len(names) > 1 else NO_DELIMITER, quoting, end, spaced)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    cells = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(cells)]


def _width(cells: list[str]) -> int:
    """The first cell always counts, since pandas and R give their index no name."""
    return 1 + sum(map(bool, cells[1:]))


def _as_wanted(names: list[str], shape: Shape) -> list[str]:
    """Spell names as the recipe does, where no column has that very spelling."""
    wanted = {name.casefold(): name for name in shape.schema.names if name not in names}
    return [wanted.get(name.casefold(), name) for name in names]


def _is_quoted(file: InputFile, shape: Shape, layout: Layout) -> bool:
    """Some programs quote a TSV's cells, and to others a quote is text. The whole file decides."""
    flags = _survey(file, shape, replace(layout, quoting=True))
    if not flags & OPENED:
        return False
    if (flags ^ _survey(file, shape, layout)) & BROKEN:
        return not flags & BROKEN
    if flags & (BARE_QUOTE | DOUBLED_QUOTE):
        return not flags & BARE_QUOTE
    if flags & QUOTED_BREAK:
        raise CorpusforgeError(
            f"{file.location}: a quote opens on one line and closes on a later one, which may be "
            "one cell or several rows; say which with --set input.quotes=cells or input.quotes=text"
        )
    return bool(flags & QUOTED_COMMA and not flags & BARE_COMMA)


def _survey(file: InputFile, shape: Shape, layout: Layout) -> int:
    """The flags of all rows, up to the first block with a quote and a malformed row."""
    flags = 0
    for portion in _cut(file, shape, layout, PIECE_BYTES):
        rows = layout.scan(portion.content.data)
        flags |= int(np.bitwise_or.reduce(rows.flags))
        flags |= BROKEN * bool(layout.malformed(rows).any())
        if flags & BROKEN and flags & (OPENED | BARE_QUOTE):
            break
    return flags


def _cut(file: InputFile, shape: Shape, layout: Layout, length: int) -> Iterator[Portion]:
    stream = chunks(file)
    head, position = next(stream, Chunk(b"", 0))
    # Empty rows in place of the header keep every offset and line true.
    blank = re.sub(rb"[^\n]", b"\r", head[: layout.start])
    headless = chain([Chunk(blank + head[layout.start :], position)], stream)
    parse: Parse = partial(_parse, shape, layout)
    return cut_stream(file, headless, lambda data: int(layout.scan(data).starts[-1]), length, parse)


def _parse(shape: Shape, layout: Layout, blocks: Sequence[Block]) -> Records:
    return join_records([_parse_block(shape, layout, block) for block in load_blocks(blocks)])


def _parse_block(shape: Shape, layout: Layout, block: Block) -> Records:
    data, place, faults = block.data, block.places(), Faults(shape.skips)
    rows = layout.scan(data)
    malformed = layout.malformed(rows)
    for row in np.flatnonzero(malformed):
        where, flags = place(int(rows.starts[row])), rows.flags[row]
        problem = (
            "a quoted cell does not end at its closing quote; write a quote inside one as two"
            if flags & BROKEN
            else f"the header has {len(layout.names)} cells and this row {rows.cells[row]}; "
            "quote any cell that holds the separator or a line break"
        )
        if flags & BROKEN and flags & QUOTED_BREAK:  # it may have swallowed good rows
            raise CorpusforgeError(f"{where}: {problem}")
        faults.add(where, problem)
    kept = (rows.flags & FILLED > 0) & ~malformed
    lengths = np.diff(rows.starts, append=len(data))
    if layout.spaced or lengths[~kept].max(initial=0) > 0:
        wanted = np.repeat(kept, lengths)
        wanted[np.flatnonzero(rows.padding)] = False
        data = np.frombuffer(data, np.uint8)[wanted].tobytes()
    with block.file.location.reading():
        table = _read_table(data.replace(b"\r\n", b"\n"), layout, shape.select(layout.names))
    starts = rows.starts[kept]
    return convert_table(shape, table, lambda row: place(int(starts[row])), faults)


def _read_table(data: bytes, layout: Layout, columns: list[str]) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader(b"\n" + data),  # pyarrow refuses an empty file, but not an empty line
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 2, column_names=layout.names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char='"' if layout.quoting else False,
            newlines_in_values=True,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(columns, STRING), include_columns=columns
        ),
    )
