"""What the first bytes of a file say that it is, whatever its name."""

import re
from collections import Counter
from typing import Literal, NamedTuple

from corpusforge.sources.formats.csv_layout import LINE
from corpusforge.sources.streams import CHUNKS_PER_REQUEST, unpacked
from corpusforge.storage.decoding import encoding_of
from corpusforge.storage.listing import ListedFile

HEAD_BYTES = 8000  # as much as git looks at, to tell text from binary files

# A compressor, an archive and a table have a reader. "no text" is refused, and so is "markup"
# unless the user says that it is text. "records" are refused where prose is expected.
Kind = Literal["compressor", "archive", "table", "binary", "no text", "markup", "records", "prose"]


class Signature(NamedTuple):
    """A kind of file, and how its first bytes show it."""

    name: str
    kind: Kind
    pattern: re.Pattern[bytes]
    problem: str  # follows the file's name, where it cannot be read

    @property
    def is_binary(self) -> bool:
        return self.kind in ("compressor", "archive", "table", "binary")


def _row(name: str, kind: Kind, pattern: bytes, problem: str = "") -> Signature:
    usual = {
        "compressor": f"holds more {name} data once it is unpacked: unpack it once yourself",
        "archive": f"is a {name} archive: give it by itself, and not inside another archive",
        "table": f"holds {name} data: leave input.format out",
        "records": "is named like text, but starts like records: say which it is with --set "
        f"input.format={name} or --set input.format=text",
    }
    return Signature(name, kind, re.compile(pattern, re.DOTALL), problem or usual.get(kind, ""))


IMAGE = _row("image", "binary", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a.{0,8}\0", "is an image, not text")
_STORED = (
    _row("gzip", "compressor", rb"\x1f\x8b\x08"),
    _row("bz2", "compressor", rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    _row("xz", "compressor", rb"\xfd7zXZ\0"),
    _row("zstd", "compressor", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    _row(
        "Office",
        "binary",
        rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|word/|mimetype)|\xd0\xcf\x11\xe0",
        "is a spreadsheet, an office document or an e-book: save it as CSV or plain text",
    ),
    _row("zip", "archive", rb"PK(\x03\x04|\x05\x06)"),
    _row("tar", "archive", rb".{257}ustar(\0|  \0)"),
    _row("Parquet", "table", rb"PAR1\x15"),
    _row("Arrow", "table", rb"ARROW1\0\0|\xff\xff\xff\xff..\0\0"),
    _row(
        "other archive",
        "binary",
        rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x1f\x9d",
        "is packed by 7z, RAR, LZ4 or compress, which are not read: unpack it first",
    ),
    _row(
        "database",
        "binary",
        rb"SQLite format 3\0|ORC[\0-\x1f].{0,999}\0|Obj\x01",
        "is an SQLite, ORC or Avro file: export its text to Parquet or JSON Lines",
    ),
    _row("PDF", "binary", rb"%PDF-\d", "is a PDF file: extract its text first"),
    IMAGE,
)

BINARY = _row(
    "binary",
    "binary",
    rb"([^\0]\0){4}|(\0[^\0]){4}",  # as UTF-16 without a byte-order mark often starts
    "has NUL bytes, so it is binary, or else text that needs an --encoding such as utf-16-le",
)
CHECKSUMS = _row(
    "checksums",
    "markup",
    rb"([0-9a-f]{32,128} +\S+\.\w+\r?(\n|\Z))++[^\n]*\Z",
    "is a list of checksums: leave it out",
)
LFS_POINTER = _row(
    "LFS pointer",
    "no text",
    rb"version https://git-lfs\.github\.com/spec/v1\s+oid ",
    "is a Git LFS pointer, not the file itself: run git lfs pull in its repository",
)
CUT_SHORT = _row("cut short", "no text", rb"", "is too short for compressed data: fetch it again")
_WRITTEN = (
    BINARY,
    CHECKSUMS,
    LFS_POINTER,
    _row(
        "WARC",
        "no text",
        rb"WARC/\d\.\d+\r?\n",
        "is a web crawl (WARC or WET): extract its text with datatrove, and give that output",
    ),
    _row(
        "web page",
        "markup",
        rb"(?i)\s*(<(\?xml|!--)[^>]*>\s*)*<(!doctype\s+html|(html|head|body)[\s>]|error>\s*<code>)",
        "is a web page, as a failed download leaves: fetch the file itself",
    ),
    _row(
        "Python",
        "markup",
        rb"\s*(\[\s*)?\{\s*'[^'\n]{1,100}': ?['\"\d\[{]",
        "holds records as Python prints them: write them with json.dumps to a .jsonl file",
    ),
    _row(
        "json",
        "records",
        rb'\s*(\[\s*)?\{\s*"[^"\n]{1,100}" ?: ?(["\d\[{]|null|true|false)'
        rb'|\s*\[\s*"([^"\\\n]|\\.)*+"\s*,\s*"',
    ),
    _row("wikiextractor", "records", rb'<doc id="\d+" '),
    _row("csv", "records", rb'("?[\w.-]*"?[,;|])*"?text"?([,;|]"?[\w.-]*"?)*\r?\n[^\r\n]'),
    # A title is WikiText's after a space, or above one such as "= = Part = =".
    _row(
        "WikiText", "prose", rb"([ \r\n]*[\r\n])?( |(?==.*[\r\n]= = ))= [^=\r\n][^\r\n]* = *[\r\n]"
    ),
    _row(
        "FASTA",
        "prose",
        # A long run right below the first header, and no line of words anywhere.
        rb"\s*>[^\r\n]*(\r\n?|\n)(?=[A-Z][A-Z*-]{19}|[acgtunACGTUN]{20})"
        rb"([A-Za-z*-]*+ *+([>;][^\r\n]*+)?+([\r\n]|\Z))*+\Z",
    ),
)
TABS = _row("tsv", "records", rb"")
# Prose has tabs too, before a paragraph and after a bullet, a number or a speaker.
_INDENT = re.compile(rb"(\W*|\(?\w{1,3}[.)]|\d+(\.\d+)+|[^\t]+:)\t+[^\t]*")
# A first line that goes on in words after its last bracket only speaks of records or tags.
_SPOKEN_OF = re.compile(rb'[^\n]{0,999}[\]}>][,:]? [^\n\[\]{}<>"]{0,2999}[\w.!?:] *\r?(\n|\Z)')
_CONTROL_BYTES = bytes([*range(9), *range(14, 27)])


class FileHead(NamedTuple):
    """The start of a file, and what it shows."""

    text: str  # decompressed and decoded
    compression: str | None
    signature: Signature | None
    encoding: str = "utf-8"  # that its byte-order mark declares, or else the one that was given


def read_head(location: ListedFile, encoding: str = "utf-8", unpacks: bool = True) -> FileHead:
    data, compression = _first_bytes(location, None), None
    signature = _match(_STORED, data)
    if signature and signature.kind == "compressor" and unpacks:
        data, compression = _first_bytes(location, signature.name), signature.name
        signature = _match(_STORED, data)
    if signature:
        return FileHead("", compression, signature)
    encoding = encoding_of(data, encoding)
    text = data.decode(encoding, "replace").removeprefix("\ufeff")
    text = text.removesuffix("\ufffd") if len(data) == HEAD_BYTES else text  # a character is cut
    return FileHead(text, compression, _as_text(text.encode(errors="replace")), encoding)


def _first_bytes(location: ListedFile, compression: str | None) -> bytes:
    fetched = HEAD_BYTES * (16 if compression else 1)
    with unpacked(location, compression, fetched // CHUNKS_PER_REQUEST) as (stream, _):
        return stream.read(HEAD_BYTES)


def _as_text(data: bytes) -> Signature | None:
    # A stray NUL does not make a binary file of a text.
    if b"\0" in data and len(data) - len(data.translate(None, _CONTROL_BYTES)) > 1 + len(data) / 50:
        return BINARY
    if found := _match(_WRITTEN, data):
        return None if found.kind not in ("prose", "binary") and _SPOKEN_OF.match(data) else found
    return TABS if b"\t" in data and _is_table(LINE.findall(data)) else None


def _is_table(lines: list[bytes]) -> bool:
    """Return whether most lines have the same number of tabs, or the first is plainly a header."""
    rows = [line for line in lines if line.strip()]
    widths = Counter(row.count(b"\t") for row in rows if not _INDENT.fullmatch(row))
    del widths[0]
    is_headed = bool(widths) and b"text" in rows[0].split(b"\t")
    return is_headed or max(widths.values(), default=0) >= max(2, 0.6 * len(rows))


def _match(signatures: tuple[Signature, ...], data: bytes) -> Signature | None:
    for signature in signatures:
        if signature.pattern.match(data):
            return signature
    return None
