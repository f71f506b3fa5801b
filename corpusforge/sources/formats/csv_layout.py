"""The rows of a CSV or TSV file, and how it is written: its header, separator and quotes.

Python's `csv` says what the rows are. pyarrow's reader accepts unclosed and misplaced quotes, and
then merges rows or drops characters, so it is given only blocks that have none.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

from corpusforge.errors import CorpusforgeError

DELIMITERS = {"CSV": ",;\t|", "TSV": "\t,;|"}
NO_DELIMITER = "\x1f"  # for a file of one column, whose commas are text
# A line, which goes on where a quoted cell holds a line break. \xbf ends a byte-order mark.
LINE = re.compile(rb'(?:(?<![^,;\t|\r\n\xbf])"(?:[^"]++|"")*+"(?![^,;\t|\r\n])|[^\r\n])++')
HEADER_LINES = 20
_INSIDE = rb'[^"]*+(?:""[^"]*+)*+'  # of a quoted cell
_LONGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class CsvLayout:
    """How one file is written."""

    names: list[str]
    delimiter: str
    quoting: bool
    start: int  # of the first row
    spaced: bool = False  # a space follows each separator, as in the header

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Yield each row that is not blank as its first line, from 0, and its cells.

        The cells are None where a quoted cell does not end at its closing quote.
        """
        csv.field_size_limit(_LONGEST_CELL)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )
        first = 0
        while True:
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        yield first, cells
                    first = reader.line_num
                return
            except csv.Error:
                yield first, None
                first = reader.line_num

    def row_end(self, data: bytes | bytearray, length: int = 0) -> int:
        """Return where the row that holds byte `length` ends, or 0 if it goes on past the data."""
        opens = rb"(?<![^%s\r\n])" % re.escape(self.delimiter.encode())
        if self.spaced:
            opens = rb"(?:%s|(?<=%s ))" % (opens, re.escape(self.delimiter.encode()))
        quote = rb'%s"%s"(?=[^"])|(?!%s)"' % (opens, _INSIDE, opens) if self.quoting else b'"'
        # Jumping from quote to quote is several times faster than looking for line breaks too.
        outside = re.compile(rb'(?:[^"]++|%s)*+' % quote).match(data, 0, length)
        rest = re.compile(rb'(?:[^"\r\n]++|%s)*+(?:\r?\n|\r(?=[^\n]))' % quote)
        match = outside and rest.match(data, outside.end())
        return match.end() if match else 0


def find_header(
    head: bytes, delimiters: str, is_header: Callable[[list[str]], bool]
) -> CsvLayout | None:
    """Return the layout of the first line that names the needed fields, under any titles."""
    titles: list[str] = []
    lone = None
    for text, end in _lines(head):
        is_row = any(_heads(title, text, delimiters) for title in titles)
        layouts = () if is_row else (_layout(text, delimiter, end) for delimiter in delimiters)
        layout = next((layout for layout in layouts if is_header(layout.names)), None)
        if layout and len(layout.names) > 1:
            return layout
        if lone:  # a lone name is the header, unless the next line shows it to be a title
            break
        lone = layout
        titles.append(text)
    return lone


def first_row(head: bytes, delimiters: str) -> CsvLayout | None:
    """Return the layout of the first line, parted at the first of these separators that it has."""
    for text, end in _lines(head):
        layouts = [_layout(text, delimiter, end) for delimiter in delimiters]
        return next((layout for layout in layouts if len(layout.names) > 1), layouts[0])
    return None


def without_header(head: bytes, delimiters: str) -> CsvLayout:
    """Return the layout of a file whose first line is a row too, with as many columns as most have.

    Its separator is in most of the first lines, and if possible is neither before a space, as
    punctuation is, nor inside a number.
    """
    lines, choices = [text for text, _ in _lines(head)] or [""], []
    for delimiter in delimiters:
        layouts = [_layout(line, delimiter, 0) for line in lines]
        parted = [own for own in layouts if len(own.names) > 1]
        is_usual = 2 * len(parted) > len(lines)
        [(width, count)] = Counter(len(own.names) for own in layouts).most_common(1)
        spaced = is_usual and 2 * sum(own.spaced for own in parted) > len(parted)
        bare = rf"(?<!\d){re.escape(delimiter)}(?! )|{re.escape(delimiter)}(?![ \d])"
        is_bare = 2 * sum(bool(re.search(bare, line)) for line in lines) > len(lines)
        layout = CsvLayout(list(map(str, range(width))), delimiter, delimiter != "\t", 0, spaced)
        choices.append(((is_bare, count) if is_usual else (), layout))
    return max(choices, key=itemgetter(0))[1]


def with_quoting(
    layout: CsvLayout, blocks: Callable[[CsvLayout], Iterable[bytes]], file: object, fix: str
) -> CsvLayout:
    """Return the layout that the rows show: some programs quote a TSV's cells, and others never.

    Quotes enclose cells if rows are well formed only so, if quotes are doubled, or if only quoted
    cells have commas. Otherwise they are text, and a file in which they could join rows is refused.
    `blocks` gives the rows under the header, cut where the layout that it is given ends a row.
    """
    quoted = replace(layout, quoting=True)
    joins_lines = has_quoted_comma = has_bare_comma = False
    for block in () if layout.quoting else blocks(quoted):
        parts = re.split(rb'"(?<![^\t\r\n]")(%s)(?:"|\Z)' % _INSIDE, block)
        outside, inside = b"".join(parts[::2]), b" ".join(parts[1::2])
        if len(parts) > 1:
            if (fits := _fits(quoted, block)) != _fits(layout, block):
                return quoted if fits else layout
            if b'"' in outside or b'"' in inside:
                return layout if b'"' in outside else quoted
        joins_lines |= b"\n" in inside or b"\r" in inside
        has_quoted_comma |= b"," in inside
        has_bare_comma |= b"," in outside
    if joins_lines:
        raise CorpusforgeError(
            f"{file}: a quote opens on one line and closes on a later one, which may be one cell "
            f"or several rows; {fix}"
        )
    return quoted if has_quoted_comma and not has_bare_comma else layout


def _fits(layout: CsvLayout, block: bytes) -> bool:
    rows = layout.rows(line.decode("latin-1") for line in block.splitlines(True))
    return all(cells and len(cells) == len(layout.names) for _, cells in rows)


def _lines(head: bytes) -> Iterator[tuple[str, int]]:
    """Yield the first lines that are not blank, each with the offset of its end."""
    for line in islice(LINE.finditer(head), HEADER_LINES):
        text = re.sub(r"[\r\n]+", " ", line[0].decode("utf-8-sig", "replace"))
        if text.strip():
            yield text, line.end()


def _layout(line: str, delimiter: str, end: int) -> CsvLayout:
    names = _cells(line, delimiter)
    quoting = delimiter != "\t" or line.startswith('"')
    spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
    return CsvLayout(names, delimiter if len(names) > 1 else NO_DELIMITER, quoting, end, spaced)


def _heads(above: str, line: str, delimiters: str) -> bool:
    """Return whether `above` is too wide for a title, so that `line` may be a row of its table."""
    return any(
        _width(_cells(above, delimiter)) >= max(2, _width(_cells(line, delimiter)))
        for delimiter in [delimiter for delimiter in delimiters if delimiter in line] or delimiters
    )


def _cells(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(_LONGEST_CELL)
    cells = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(cells)]


def _width(cells: list[str]) -> int:
    """Count the filled cells. The first always counts, since pandas gives its index no name."""
    return 1 + sum(map(bool, cells[1:]))
