"""WikiExtractor's output: articles between <doc> tags, or with its --json an object each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from corpusforge.sources.formats import json
from corpusforge.sources.formats.blocks import (
    UNDECODED,
    Block,
    ByteRange,
    cut_file,
    is_one_range,
    not_utf8,
    require_no_hole,
)
from corpusforge.sources.formats.text import unix_text
from corpusforge.sources.records.broken import BadRecord, UnskippableRecord, report
from corpusforge.sources.records.schema import RecordSchema
from corpusforge.sources.slices import InputSlice, join_records, texts_of
from corpusforge.sources.streams import InputFile, first_byte, peek
from corpusforge.text.records import Records

_BOUNDARY = re.compile(rb'\n(?=<doc id=")')
# The title is repeated on a line of its own, which the JSON output does not have.
_HEADER = re.compile(rb'<doc id="[^\n]*?(?: title="([^\n]*)"> *\n(?:\1 *\n)?|> *\n)')
_CLOSING = b"</doc>"
_OTHER_FORMAT = (
    "WikiExtractor's output starts with <doc> or a JSON object; name another format with --set "
    "input.format=text"
)


class WikiExtractorReader:
    """Reads either output, and gives the same documents for both."""

    def __init__(self, schema: RecordSchema) -> None:
        self._json, self._skips = json.JsonReader(schema), schema.skips

    def slices(self, file: InputFile, length: int) -> Iterator[InputSlice]:
        first, chunks = (b"", None) if is_one_range(file, length) else peek(file)
        boundary = json.BOUNDARY if first == b"{" else _BOUNDARY
        return cut_file(file, boundary, length, self.parse, chunks, self._skips)

    def parse(self, contents: Sequence[Block | ByteRange]) -> Records:
        blocks = (content.load() for content in contents)
        return join_records(
            [self._objects(b) if first_byte(b.data) == b"{" else self._tagged(b) for b in blocks]
        )

    def _objects(self, block: Block) -> Records:
        records = self._json.parse([block])
        data, offsets = records.texts
        bodies = [_clean(data[start:stop].tobytes()) for start, stop in pairwise(offsets.tolist())]
        return replace(records, texts=texts_of(bodies))

    def _tagged(self, block: Block) -> Records:
        require_no_hole(block)
        data, undecodable = unix_text(block), not_utf8(block)
        place = block._replace(data=data).places()
        bodies, broken, gaps = list[bytes](), [], []
        starts = [match.end() for match in _BOUNDARY.finditer(data)]
        for start, stop in pairwise([0, *starts, len(data)]):
            if not (article := data[start:stop].strip()):
                continue
            text = article.decode(errors="surrogateescape") if undecodable else ""
            if bad := UNDECODED.search(text):
                problem = BadRecord(undecodable)
                start += len(text[: bad.start()].encode())
            elif (header := _HEADER.match(article)) and article.endswith(_CLOSING):
                bodies.append(_clean(article[header.end() : -len(_CLOSING)]))
                continue
            elif article.startswith(b"<doc "):
                problem = BadRecord("the article does not end in </doc>")
            else:
                problem = UnskippableRecord(_OTHER_FORMAT)
            broken.append(report(place(start), problem, self._skips))
            gaps.append(len(bodies))
        return Records(texts_of(bodies), broken=broken, gaps=gaps)


def _clean(body: bytes) -> bytes:
    """Undo the escaping that WikiExtractor applies to both its outputs."""
    if b"&" in body:
        body = body.replace(b"&lt;", b"<").replace(b"&gt;", b">").replace(b"&amp;", b"&")
    return body.strip()
