"""The first plan: the inputs, cut into pieces that tasks read independently."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.locations.urls import redact
from corpusforge.sources.checksums import checksum_of
from corpusforge.sources.csv_records import csv_portions
from corpusforge.sources.dataset_objects import Indexed, Spooled, open_dataset
from corpusforge.sources.documents import Documents
from corpusforge.sources.fields import Keeping, Strings
from corpusforge.sources.files import Spread, find_files
from corpusforge.sources.json_records import JsonReader
from corpusforge.sources.locations import (
    InputLocation,
    storable,
    stored_version,
)
from corpusforge.sources.names import CODE
from corpusforge.sources.overlaps import copies, held_out
from corpusforge.sources.parquet import parquet_portions
from corpusforge.sources.pieces import (
    MAX_DOCUMENT_BYTES,
    MAX_THREADS,
    PIECE_BYTES,
    Piece,
    Portion,
    group_portions,
    read_ahead,
)
from corpusforge.sources.plain_text import TextReader
from corpusforge.sources.settings import Input
from corpusforge.sources.shapes import Shape
from corpusforge.sources.streams import InputFile, codec_name
from corpusforge.sources.tables import arrow_portions
from corpusforge.sources.turns import Dialogues, GradedPairs
from corpusforge.sources.wikiextractor import WikiExtractorReader

__all__ = ["MAX_THREADS", "Fingerprint", "Piece", "Sources", "open_sources", "require_used"]

Item = InputFile | Indexed | Spooled
Fingerprint = dict[str, str | int]
_LANE_PIECES = 32
_UNITS = {"WikiExtractor": "article", "WikiText": '" = Title = " heading', "FASTA": "sequence"}
FIELDLESS = ("text", CODE, *_UNITS)


@dataclass(frozen=True)
class Sources:
    inputs: Sequence[Item]
    skipped: list[str]  # found in folders and globs, and not read
    notes: list[str]
    options: Input
    shape: Shape
    arguments: Sequence[str] = ()  # by input: what named it
    first: int = 0  # the number of the first input, in a lane

    @property
    def paths(self) -> list[Path]:
        """The files on this machine."""
        places = dict.fromkeys(file.location.stored for file in self._files)
        local = [place for place in places if not place.url or place.url.startswith("file://")]
        return [Path(place.label.removeprefix("file://")) for place in local]

    @property
    def size(self) -> int:
        """Bytes as stored. The sizes of the pieces add up to it."""
        return sum(item.location.size for item in self.inputs)

    @property
    def text_size(self) -> int:
        """A guess at the bytes once they are unpacked."""
        packed = (file for file in self._files if file.compression or file.format == "Parquet")
        return self.size + 2 * sum(file.location.size for file in packed)

    @property
    def are_files(self) -> bool:
        """Whether another machine can read them all."""
        return len(self._files) == len(self.inputs)

    @property
    def _files(self) -> list[InputFile]:
        return [item for item in self.inputs if isinstance(item, InputFile)]

    @property
    def description(self) -> str:
        """Such as: 3 JSON Lines files (gzip), text from field "text"."""
        files = self._files
        formats = Counter(file.format for file in files)
        phrases = []
        for format, count in formats.items():
            notes = {file.compression or "plain" for file in files if file.format == format}
            note = f" ({', '.join(sorted(notes))})" if notes != {"plain"} else ""
            phrases.append(f"{count} {format} file{'s' * (count > 1)}{note}")
        objects = Counter(item.name for item in self.inputs if not isinstance(item, InputFile))
        phrases += [f"{count} {name}{'s' * (count > 1)}" for name, count in objects.items()]
        phrases += self.notes
        if self.options.encoding != "utf-8" and formats.keys() - {"Parquet", "Arrow"}:
            phrases.append(f"decoded as {self.options.encoding}")
        if "text" in formats:
            phrases.append(f"a document per {self.options.documents}")
        phrases += [f"a document per {unit}" for name, unit in _UNITS.items() if name in formats]
        if objects or formats.keys() - FIELDLESS:
            phrases.append(self.shape.description)
        return ", ".join(phrases)

    @property
    def used_settings(self) -> set[str]:
        """The keys of `input` that bear on these inputs."""
        formats = {file.format for file in self._files}
        has_fields = len(self._files) < len(self.inputs) or formats.difference(FIELDLESS)
        bearing = {
            "format": formats,
            "text_field": has_fields and self.options.records != "graded_pair",
            "encoding": formats - {"Parquet", "Arrow"},
            "documents": "text" in formats,
            "quotes": formats & {"CSV", "TSV"},
        }
        return {key for key in Input.model_fields if bearing.get(key, True)}

    def fingerprints(self) -> list[Fingerprint]:
        """The name, size and checksum of each input. Only a store's own checksum saves a read."""
        # The members of an archive share its version.
        fingerprint = partial(_fingerprint, cache(stored_version))  # type: ignore[arg-type]
        with ThreadPoolExecutor(MAX_THREADS) as pool:
            # Threads that opened small files would only take the GIL from each other.
            started = [
                (item.location.stored.url or item.location.size > PIECE_BYTES)
                and pool.submit(fingerprint, item)
                for item in self.inputs
            ]
            try:
                return [
                    future.result() if future else fingerprint(item)
                    for item, future in zip(self.inputs, started, strict=True)
                ]
            finally:
                pool.shutdown(cancel_futures=True)

    def pieces(self, length: int = PIECE_BYTES, threads: int | None = None) -> Iterator[Piece]:
        """Pieces of about `length` bytes of text, lazily and in input order.

        Up to `threads` files are unpacked at once, by default one a core. It changes no piece.
        """
        readers = _readers(self.shape, self.options)

        def portions(numbers: range) -> Iterator[Portion]:
            for number in numbers:
                item = self.inputs[number]
                read = (
                    partial(readers[item.format], item)
                    if isinstance(item, InputFile)
                    else item.portions
                )
                yield from (own._replace(input=self.first + number) for own in read(length))

        jobs = list(map(portions, _numbered(_runs(self.inputs, length // 8))))
        threads = min(threads or os.cpu_count() or 1, MAX_THREADS)
        return group_portions(read_ahead(jobs, threads, length), length)

    def lanes(self, length: int, longest: int | None = None) -> list["Sources"]:
        """Runs of the inputs that can be read side by side.

        Each compressed file that is too large to be unpacked ahead has a lane to itself, and an
        archive that must be copied is in one lane. A document of more than `longest` bytes is
        refused before it is held.
        """
        longest = min(longest or MAX_DOCUMENT_BYTES, MAX_DOCUMENT_BYTES)
        runs, total, full = list[list[Item]](), 0, _LANE_PIECES * length
        for item in self.inputs:
            is_alone = False
            if isinstance(item, InputFile):
                is_alone = bool(item.compression) and item.location.size > length
                item = item._replace(longest=longest)
            archive = item.location.archive
            stays = (
                archive and archive.is_copied and runs and archive == runs[-1][-1].location.archive
            )
            if not runs or ((is_alone or total >= full) and not stays):
                runs.append([])
                total = 0
            runs[-1].append(item)
            total += full if is_alone else item.location.size
        return [
            Sources(run, [], [], self.options, self.shape, first=numbers.start)
            for run, numbers in zip(runs, _numbered(runs), strict=True)
        ]


def open_sources(
    inputs: Sequence[Any],
    options: Input,
    span_fields: Sequence[str] = (),
    keep_fields: Sequence[str] = (),
    is_benchmark: bool = False,
    spread: Spread = map,
) -> Sources:
    """Find the files that paths and URLs name. Of all inputs, only an IterableDataset is read."""
    options = options.model_copy(update={"encoding": codec_name(options.encoding)})
    shape = Strings() if is_benchmark else _shape(options, span_fields)
    shape = Keeping(shape, keep_fields) if keep_fields else shape
    shape.skips = options.broken_records == "skip"
    needs_fields = bool(span_fields) or options.records != "text"
    found: dict[object, Item] = {}
    skipped, notes, arguments = [], [], []
    names = [os.fspath(item) for item in inputs if isinstance(item, str | os.PathLike)]
    searches = zip(names, find_files(names, options, is_benchmark, spread), strict=True)
    for index, item in enumerate(inputs):
        if not isinstance(item, str | os.PathLike):
            found[index] = open_dataset(item, shape)
            arguments.append(found[index].name)
            continue
        name, listed = next(searches)
        skipped += listed.skipped
        notes += listed.notes
        for file in listed.files:
            if needs_fields and file.format in FIELDLESS:
                raise CorpusforgeError(
                    f"{file.location} is plain text, but this recipe reads fields of records; "
                    "give JSON Lines, Parquet or CSV files"
                )
            found.setdefault(_identity(file.location), file)
        arguments += [storable(redact(name) if "://" in name else name)] * (
            len(found) - len(arguments)
        )
    if not found:
        raise CorpusforgeError("no input: give at least one file, folder or glob")
    notes += _overlaps([item for item in found.values() if isinstance(item, InputFile)])
    unread = dict.fromkeys(place.label for place in skipped if _identity(place) not in found)
    labels = list(map(storable, unread))
    notes = list(dict.fromkeys(notes))
    return Sources(list(found.values()), labels, notes, options, shape, arguments)


def require_used(options: Input, sources: Sequence[Sources]) -> None:
    """A setting that does nothing shows that the input is not what its user takes it for."""
    used = set().union(*(some.used_settings for some in sources))
    for key, value in options.model_dump(exclude_defaults=True).items():
        if key not in used and not (key == "encoding" and codec_name(value) == "utf-8"):
            raise CorpusforgeError(
                f"input.{key} is {value}, which does nothing for {sources[0].description}: "
                "leave it out"
            )


def _overlaps(files: Sequence[InputFile]) -> list[str]:
    """Files that were named one by one are read, but a shell may have named them."""
    named = {f.name: f.location for f in files if f.format != CODE}
    paths = {f.location.label: f.location for f in files}
    found = {
        "a test or validation split among them": held_out(named),
        "a file and its compressed copy among them": copies(paths),
    }
    return [note for note, names in found.items() if names]


def _identity(location: InputLocation) -> object:
    if location.archive:
        return _identity(location.archive.location), location.path
    return (location.label, location.path) if location.url else location.path


def _readers(
    shape: Shape, options: Input
) -> dict[str, Callable[[InputFile, int], Iterator[Portion]]]:
    return {
        **dict.fromkeys(["JSON Lines", "JSON"], JsonReader(shape).portions),
        **dict.fromkeys(["CSV", "TSV"], partial(csv_portions, shape, options.quotes)),
        "Parquet": partial(parquet_portions, shape),
        "Arrow": partial(arrow_portions, shape),
        "WikiExtractor": WikiExtractorReader(shape).portions,
        "text": TextReader(options.documents, shape.skips).portions,
        "WikiText": TextReader("article", shape.skips).portions,
        "FASTA": TextReader("sequence", shape.skips).portions,
        CODE: TextReader("code", shape.skips).portions,
    }


def _runs(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    """Small local files together, so that each run is worth a thread's while."""
    run, total = [], 0
    for item in items:
        run.append(item)
        total += size if item.location.url else item.location.size
        if total >= size:
            yield run
            run, total = [], 0
    if run:
        yield run


def _numbered(runs: Iterable[list[Item]]) -> Iterator[range]:
    return starmap(range, pairwise(accumulate(map(len, runs), initial=0)))


def _fingerprint(version_of: Callable[[InputLocation], str | None], item: Item) -> Fingerprint:
    location = item.location
    known: Fingerprint = {"name": storable(item.name), "size": location.size}
    if not isinstance(item, InputFile):
        return known | {"xxh3_128": item.checksum()}
    if location.stored.commit:
        known["commit"] = location.stored.commit
    try:
        version = version_of(location.stored)
        return known | ({"version": version} if version else checksum_of(location))
    except Exception as cause:
        raise location.error(cause) from None


def _shape(options: Input, span_fields: Sequence[str]) -> Shape:
    if options.text_field in span_fields:
        raise CorpusforgeError(
            f"field {options.text_field} holds the text: give field:NAME the one that holds spans"
        )
    if options.records == "text":
        return Documents(options.text_field, span_fields)
    if span_fields:
        raise CorpusforgeError(
            f"spans from field {span_fields[0]} need input.records: text, not {options.records}"
        )
    if options.records == "dialogue":
        return Dialogues(None if options.text_field == Input().text_field else options.text_field)
    return GradedPairs()
