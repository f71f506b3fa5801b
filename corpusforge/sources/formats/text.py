"""Files without fields: text by file, block, line or article; FASTA; and source code, as it is."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from corpusforge.errors import CorpusforgeError
from corpusforge.sources import markers
from corpusforge.sources.formats.blocks import (
    UNDECODED,
    Block,
    ByteRange,
    cut_file,
    is_utf8,
    not_utf8,
    require_no_hole,
)
from corpusforge.sources.names import MARKUP, suffix_of
from corpusforge.sources.records.broken import BadRecord, report
from corpusforge.sources.records.schema import lengths_of
from corpusforge.sources.slices import InputSlice, join_records, string_array, texts_of
from corpusforge.sources.streams import BYTE_ORDER_MARK, InputFile
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records

_TITLE = re.compile(rb"(?:\n[ \r]*\n|\r *\r)(?= ?= [^=\r\n][^\r\n]{0,300} = *[\r\n])")  # WikiText's
_BOUNDARIES = {
    "file": markers.BOUNDARY,
    "block": re.compile(rb"\n[ \t\r]*+\n|\r\r"),
    "line": re.compile(rb"[\r\n]"),
    "article": _TITLE,
    "sequence": re.compile(rb"[\r\n](?=>)"),
    "code": None,
}
_BLANK_LINE = r"(?:[ \t\f\x{a0}\x{3000}]*\n)"
_SEPARATORS = {"block": rf"\n{_BLANK_LINE}+", "line": rf"\n{_BLANK_LINE}*"}


class TextReader:
    """Reads files in which a document is a file, block, line, article, sequence or code."""

    def __init__(self, documents: str, skips: bool) -> None:
        self._documents, self._skips = documents, skips

    def slices(self, file: InputFile, length: int) -> Iterator[InputSlice]:
        is_whole = self._documents == "file" and suffix_of(file.name) in MARKUP
        boundary = None if is_whole else _BOUNDARIES[self._documents]
        numbered = self._skips and self._documents in _SEPARATORS
        return cut_file(file, boundary, length, self.parse, numbered=numbered)

    def parse(self, contents: Sequence[Block | ByteRange]) -> Records:
        blocks = [content.load() for content in contents]
        if is_utf8(blocks):
            return self._split(blocks)
        return join_records([self._without_undecodable(block) for block in blocks])

    def _split(self, blocks: list[Block]) -> Records:
        if self._documents not in _SEPARATORS:
            found = list(map(self._documents_in, blocks))
            texts = texts_of([text for own in found for text in own])
            return Records(texts, counts=list(map(len, found)))
        # With a separator at each end, the only empty strings are the first and the last.
        data = [b"\n\n".join([b"", *_parts(block), b""]) for block in blocks]
        strings = string_array(b"".join(data), list(map(len, data)))
        lists = pc.split_pattern_regex(strings, _SEPARATORS[self._documents])
        texts = Texts.from_arrow([lists.values])
        texts = Texts(texts.data, texts.offsets[np.diff(texts.offsets, prepend=-1) > 0])
        return Records(texts, counts=(lengths_of(lists) - 2).tolist())

    def _documents_in(self, block: Block) -> list[bytes]:
        if self._documents == "code":
            return [block.data]
        parts = _parts(block)
        if self._documents == "sequence":
            return _sequences(block, b"".join(parts))
        if self._documents == "article":
            parts = [article for part in parts for article in _TITLE.split(part)]
        elif len(parts) == 1 and not block.start:
            return [parts[0].rstrip()]  # editors differ there
        return list(filter(None, map(bytes.strip, parts)))

    def _without_undecodable(self, block: Block) -> Records:
        """Split a block as usual, and then report each document that is not UTF-8."""
        whole = block.data.decode(errors="surrogateescape")
        offsets, place = (bad.start() for bad in UNDECODED.finditer(whole)), block.places(whole)
        data, ends = self._split([block]).texts
        problem = BadRecord(not_utf8(block))
        kept, broken, gaps = list[bytes](), [], []
        for text in map(bytes, np.split(data, ends[1:])[:-1]):
            # The documents have the block's stray bytes in order, which gives their lines.
            strays = UNDECODED.findall(text.decode(errors="surrogateescape"))
            if own := [next(offsets) for _ in strays]:
                broken.append(report(place(own[0]), problem, self._skips))
                gaps.append(len(kept))
            else:
                kept.append(text)
        return Records(texts_of(kept), broken=broken, gaps=gaps)


def _sequences(block: Block, text: bytes) -> list[bytes]:
    """Return FASTA's sequences, without headers, comments, position numbers and line breaks."""
    text = re.sub(rb";.*", b"", text.replace(b"#", b";").replace(BYTE_ORDER_MARK, b""))
    before, *entries = re.split(rb">.*", text)  # where files were joined, even within a line
    if before.strip():
        raise CorpusforgeError(
            f"{block.places()(0)}: FASTA starts with a header such as >name; name another format "
            "with --set input.format=text"
        )
    return [entry.translate(None, b" \t\n0123456789") for entry in entries]


def _parts(block: Block) -> list[bytes]:
    """Return the text between end-of-text markers. Manuals only show those, and stay whole."""
    require_no_hole(block)
    text = unix_text(block)
    is_marked = b"<" in text and suffix_of(block.file.name) not in MARKUP
    return markers.BETWEEN.split(text) if is_marked else [text]


def unix_text(block: Block) -> bytes:
    """Return the block with LF ending each line, and no byte-order mark starting any."""
    data = block.data.removeprefix(BYTE_ORDER_MARK)
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    return data.replace(b"\n" + BYTE_ORDER_MARK, b"\n") if BYTE_ORDER_MARK[:1] in data else data
