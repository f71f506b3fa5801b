"""What `tokenizer` and `terms` share: they read a build's input, and write one file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from corpusforge.commands.options import parse_settings
from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.files import explain
from corpusforge.report.terminal import progress_bars, say
from corpusforge.sources.plan import Sources, open_sources, require_used
from corpusforge.sources.settings import Input
from corpusforge.sources.slices import InputSlice, ReadCounts
from corpusforge.storage.threads import work_ahead
from corpusforge.storage.urls import URL
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records

SHOWN = 10  # of the skipped files, and of the broken records


def open_text(
    inputs: Sequence[str],
    pairs: list[str] | None,
    text_field: str | None,
    encoding: str | None,
    documents: str | None,
    skip_broken: bool,
) -> Sources:
    named = {
        "input.text_field": text_field,
        "input.encoding": encoding,
        "input.documents": documents,
        "input.broken_records": "skip" if skip_broken else None,
    }
    settings = parse_settings(pairs, named)
    known = [f"input.{key}" for key in Input.model_fields]
    if unknown := [key for key in settings if key not in known]:
        raise CorpusforgeError(f"cannot set {unknown[0]} here (known: {', '.join(known)})")
    try:
        options = Input(**{key.removeprefix("input."): value for key, value in settings.items()})
    except ValidationError as error:
        raise CorpusforgeError(f"input.{explain(error.errors()[0])}") from None
    sources = open_sources(inputs, options)
    require_used(options, [sources])
    return sources


def output_file(output: str, sources: Sources, overwrite: bool) -> Path:
    path = Path(output)
    if URL.match(output) or path.is_dir():
        raise CorpusforgeError("-o must name a file on this machine, not a folder or a URL")
    if path.exists() and any(map(path.samefile, sources.paths)):
        raise CorpusforgeError(f"{path} is one of the inputs: give -o another file")
    if path.exists() and not overwrite:
        raise CorpusforgeError(f"{path} exists: replace it with --overwrite, or give -o another")
    return path


def read_texts(sources: Sources, workers: int) -> Iterator[Texts]:
    """Yield all the text in order. At the end, stderr says how it was read and what was not."""
    broken: list[str] = []
    counts: list[ReadCounts] = []
    broken_count, has_text = 0, False
    with progress_bars() as bars:
        bars.begin("Reading", sources.size)
        for records, own, size in work_ahead(_read, sources.slices(threads=workers), workers):
            broken = [*broken, *records.broken][:SHOWN]
            counts += own
            broken_count += len(records.broken)
            has_text |= bool(records.texts.offsets[-1])
            yield records.texts
            bars.advance(size)
    say(f"Read {sources.description}.")
    _list("files", len(sources.skipped), sources.skipped[:SHOWN])
    _list("broken records", broken_count, broken)
    if not has_text:
        raise CorpusforgeError(f"the corpus is empty: no text in {sources.description}")
    if broken:
        sources.require_mostly_sound(counts, broken[0])


def _read(input_slice: InputSlice) -> tuple[Records, list[ReadCounts], int]:
    return *input_slice.read_with_counts(), input_slice.size


def _list(what: str, count: int, first: Sequence[str]) -> None:
    if count:
        say(f"Skipped {what}: {count:,}")
        for entry in first:
            say(f"  {entry}")
