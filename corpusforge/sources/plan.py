"""The inputs of a build: `open_sources` finds them, and `Sources` cuts them into slices."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.grouping import group_by_size
from corpusforge.sources.checksums import checksum_of
from corpusforge.sources.discover.search import BROKEN, Spread, find_files
from corpusforge.sources.discover.signatures import BINARY, read_head
from corpusforge.sources.discover.splits import copies, held_out
from corpusforge.sources.formats.arrow import arrow_slices
from corpusforge.sources.formats.csv import cell_slices, csv_slices
from corpusforge.sources.formats.json import JsonReader
from corpusforge.sources.formats.objects import SpooledInput, TableInput, open_dataset
from corpusforge.sources.formats.parquet import parquet_slices
from corpusforge.sources.formats.text import TextReader
from corpusforge.sources.formats.wikiextractor import WikiExtractorReader
from corpusforge.sources.names import CODE
from corpusforge.sources.records.benchmark import EveryString
from corpusforge.sources.records.broken import BadRecord, Place, report
from corpusforge.sources.records.documents import TextRecords
from corpusforge.sources.records.fields import WithKeptFields
from corpusforge.sources.records.schema import RecordSchema
from corpusforge.sources.records.turns import Dialogues, GradedPairs
from corpusforge.sources.settings import Input
from corpusforge.sources.slices import (
    MAX_DOCUMENT_BYTES,
    MAX_THREADS,
    SLICE_BYTES,
    InputSlice,
    ReadCounts,
    join_small,
    read_ahead,
    slice_of,
    texts_of,
)
from corpusforge.sources.streams import InputFile, codec_name
from corpusforge.storage.listing import ListedFile, storable, stored_version
from corpusforge.storage.threads import thread_pool
from corpusforge.storage.urls import redact
from corpusforge.text.records import Records

Item = InputFile | TableInput | SpooledInput
Fingerprint = dict[str, str | int]
_GROUP_SLICES = 32
_FEW_BROKEN_BYTES = 4000  # which may be skipped in an input of any size
_UNITS = {"WikiExtractor": "article", "WikiText": '" = Title = " heading', "FASTA": "sequence"}
FIELDLESS = ("text", CODE, BROKEN, *_UNITS)


@dataclass(frozen=True)
class Sources:
    """Files and objects that are to be read in order, with the settings to read them by."""

    inputs: Sequence[Item]
    skipped: list[str]  # found in folders and globs, and not read
    notes: list[str]
    options: Input
    schema: RecordSchema
    arguments: Sequence[str] = ()  # by input: what named it
    first: int = 0  # the number of the first input, in a file group

    @property
    def paths(self) -> list[str]:
        """Return the files on this machine."""
        places = dict.fromkeys(file.location.stored for file in self._files)
        local = [place for place in places if not place.url or place.url.startswith("file://")]
        return [place.label.removeprefix("file://") for place in local]

    @property
    def size(self) -> int:
        """Return the bytes as stored. The sizes of the slices add up to it."""
        return sum(item.location.size for item in self.inputs)

    @property
    def text_size(self) -> int:
        """Return a guess at the bytes once they are unpacked."""
        packed = (file for file in self._files if file.compression or file.format == "Parquet")
        return self.size + 2 * sum(file.location.size for file in packed)

    @property
    def are_files(self) -> bool:
        """Return whether all inputs are files, which another machine can read."""
        return len(self._files) == len(self.inputs)

    @property
    def _files(self) -> list[InputFile]:
        return [item for item in self.inputs if isinstance(item, InputFile)]

    @property
    def description(self) -> str:
        """Return words such as: 3 JSON Lines files (gzip), text from field "text"."""
        files = self._files
        formats = Counter(file.format for file in files)
        phrases = []
        for format, count in formats.items():
            notes = {file.compression or "plain" for file in files if file.format == format}
            note = f" ({', '.join(sorted(notes))})" if notes != {"plain"} else ""
            phrases.append(_counted(count, f"{format} file") + note)
        objects = Counter(item.name for item in self.inputs if not isinstance(item, InputFile))
        phrases += [_counted(count, name) for name, count in objects.items()]
        phrases += self.notes
        if self.options.encoding != "utf-8" and formats.keys() - {"Parquet", "Arrow"}:
            phrases.append(f"decoded as {self.options.encoding}")
        if "text" in formats:
            phrases.append(f"a document per {self.options.documents}")
        phrases += [f"a document per {unit}" for name, unit in _UNITS.items() if name in formats]
        if objects or formats.keys() - FIELDLESS:
            phrases.append(self.schema.description)
        return ", ".join(phrases)

    @property
    def used_settings(self) -> set[str]:
        """Return the keys of `input` that bear on these inputs."""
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

    def require_mostly_sound(self, counts: Iterable[ReadCounts], first: str) -> None:
        """Refuse if broken records outweigh the others. `first` names the first broken one.

        A file's records share its size evenly.
        """
        documents, broken = Counter[int](), Counter[int]()
        for own in counts:
            documents[own.input] += own.documents
            broken[own.input] += sum(gap >= 0 for gap in own.gaps)
        lost = sum(
            replace(self, inputs=[self.inputs[n]]).text_size * count / (count + documents[n])
            for n, count in (+broken).items()
        )
        if lost > max(self.text_size / 2, _FEW_BROKEN_BYTES):
            raise CorpusforgeError(
                f"--skip-broken would skip more than it reads, about {lost / self.text_size:.0%} "
                f"of the input: mend the cause, or leave those files out. The first is {first}"
            )

    def fingerprints(self) -> list[Fingerprint]:
        """Return each input's name, size and checksum. Only a store's own checksum saves a read."""
        # The members of an archive share its version.
        fingerprint = partial(_fingerprint, cache(stored_version))  # type: ignore[arg-type]
        with thread_pool(MAX_THREADS) as pool:
            # Threads that opened small files would only take the GIL from each other.
            started = [
                (item.location.stored.url or item.location.size > SLICE_BYTES)
                and pool.submit(fingerprint, item)
                for item in self.inputs
            ]
            return [
                future.result() if future else fingerprint(item)
                for item, future in zip(self.inputs, started, strict=True)
            ]

    def slices(self, length: int = SLICE_BYTES, threads: int | None = None) -> Iterator[InputSlice]:
        """Yield slices of about `length` bytes of text, lazily and in input order.

        Up to `threads` files are unpacked at once, by default one a core. It changes no slice.
        """
        readers = _readers(self.schema, self.options)

        def read(run: list[tuple[int, Item]]) -> Iterator[InputSlice]:
            for number, item in run:
                if isinstance(item, InputFile):
                    slices = readers[item.format](item, length)
                else:
                    slices = item.slices(length)
                yield from (replace(own, inputs=[number]) for own in slices)

        # Small local files go together, so that each run is worth a thread's while.
        runs = group_by_size(
            enumerate(self.inputs, self.first),
            lambda own: length if own[1].location.url else own[1].location.size,
            length // 8,
        )
        threads = min(threads or os.cpu_count() or 1, MAX_THREADS)
        return join_small(read_ahead(list(map(read, runs)), threads, length), length)

    def file_groups(self, length: int, longest: int | None = None) -> list["Sources"]:
        """Return runs of the inputs that can be read side by side.

        Each compressed file that is too large to be unpacked ahead is a group by itself, and an
        archive that must be copied is in one group. A document of more than `longest` bytes is
        refused before it is held.
        """
        longest = min(longest or MAX_DOCUMENT_BYTES, MAX_DOCUMENT_BYTES)
        groups, run, total, full = list[Sources](), list[Item](), 0, _GROUP_SLICES * length
        for number, item in enumerate(self.inputs):
            is_alone = False
            if isinstance(item, InputFile):
                is_alone = bool(item.compression) and item.location.size > length
                item = item._replace(longest=longest)
            archive = item.location.archive
            stays = archive and archive.is_copied and run and archive == run[-1].location.archive
            if not run or ((is_alone or total >= full) and not stays):
                run, total = [], 0
                groups.append(Sources(run, [], [], self.options, self.schema, first=number))
            run.append(item)
            total += full if is_alone else item.location.size
        return groups


def open_sources(
    inputs: Sequence[Any],
    options: Input,
    span_fields: Sequence[str] = (),
    keep_fields: Sequence[str] = (),
    is_benchmark: bool = False,
    spread: Spread = map,
) -> Sources:
    """Find the files that paths and URLs name. An iterable is read here, into a file."""
    options = options.model_copy(update={"encoding": codec_name(options.encoding)})
    schema = EveryString() if is_benchmark else _schema(options, span_fields)
    schema = WithKeptFields(schema, keep_fields) if keep_fields else schema
    schema.skips = options.broken_records == "skip"
    needs_fields = bool(span_fields) or options.records != "text"
    found: dict[object, Item] = {}
    skipped, notes, arguments = [], [], []
    names = [os.fspath(item) for item in inputs if isinstance(item, str | os.PathLike)]
    searches = zip(names, find_files(names, options, is_benchmark, spread), strict=True)
    for index, item in enumerate(inputs):
        if not isinstance(item, str | os.PathLike):
            found[index] = open_dataset(item, schema)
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
        shown = storable(redact(name) if "://" in name else name)
        arguments += [shown] * (len(found) - len(arguments))
    if not found:
        raise CorpusforgeError("no input: give at least one file, folder or glob")
    notes += _overlaps([item for item in found.values() if isinstance(item, InputFile)])
    unread = dict.fromkeys(place.label for place in skipped if _identity(place) not in found)
    labels = list(map(storable, unread))
    notes = list(dict.fromkeys(notes))
    return Sources(list(found.values()), labels, notes, options, schema, arguments)


def require_used(options: Input, sources: Sequence[Sources]) -> None:
    """Refuse a setting that does nothing, since then the input is not what it is taken for."""
    used = set().union(*(some.used_settings for some in sources))
    for key, value in options.model_dump(exclude_defaults=True).items():
        if key not in used and not (key == "encoding" and codec_name(value) == "utf-8"):
            raise CorpusforgeError(
                f"input.{key} is {value}, which does nothing for {sources[0].description}: "
                "leave it out"
            )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"1 {noun}"


def _overlaps(files: Sequence[InputFile]) -> list[str]:
    """Return notes on splits and copies among files named one by one, as a shell may do."""
    named = {f.name: f.location for f in files if f.format != CODE}
    paths = {f.location.label: f.location for f in files}
    found = {
        "a test or validation split among them": held_out(named),
        "a file and its compressed copy among them": copies(paths),
    }
    return [note for note, names in found.items() if names]


def _identity(location: ListedFile) -> object:
    if location.archive:
        return _identity(location.archive.location), location.path
    return (location.label, location.path) if location.url else location.path


def _readers(
    schema: RecordSchema, options: Input
) -> dict[str, Callable[[InputFile, int], Iterator[InputSlice]]]:
    table = cell_slices if isinstance(schema, EveryString) else csv_slices
    return {
        **dict.fromkeys(["JSON Lines", "JSON"], JsonReader(schema).slices),
        **dict.fromkeys(["CSV", "TSV"], partial(table, schema, options.quotes)),
        "Parquet": partial(parquet_slices, schema),
        "Arrow": partial(arrow_slices, schema),
        "WikiExtractor": WikiExtractorReader(schema).slices,
        "text": TextReader(options.documents, schema.skips).slices,
        "WikiText": TextReader("article", schema.skips).slices,
        "FASTA": TextReader("sequence", schema.skips).slices,
        CODE: TextReader("code", schema.skips).slices,
        BROKEN: lambda file, _: iter([slice_of(file.location.size, 0, _report_broken, file)]),
    }


def _report_broken(files: Sequence[InputFile]) -> Records:
    """Return one broken record for each of these files, which are named as text and are none."""
    broken = []
    for file in files:
        problem = (read_head(file.location, file.encoding).signature or BINARY).problem
        broken.append(report(Place(str(file.location), 1), BadRecord(f"the file {problem}"), True))
    return Records(texts_of([]), broken=broken, gaps=[0] * len(files), counts=[0] * len(files))


def _fingerprint(version_of: Callable[[ListedFile], str | None], item: Item) -> Fingerprint:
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


def _schema(options: Input, span_fields: Sequence[str]) -> RecordSchema:
    if options.text_field in span_fields:
        raise CorpusforgeError(
            f"field {options.text_field} holds the text: give field:NAME the one that holds spans"
        )
    if options.records == "text":
        return TextRecords(options.text_field, span_fields)
    if span_fields:
        raise CorpusforgeError(
            f"spans from field {span_fields[0]} need input.records: text, not {options.records}"
        )
    if options.records == "dialogue":
        return Dialogues(None if options.text_field == Input().text_field else options.text_field)
    return GradedPairs()
