"""Which of the files that an input names hold data, and in which format."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.csv_layout import find_header
from corpusforge.sources.folders import by_products, data_in_code, lists_in, without_notices
from corpusforge.sources.listings import Listing, list_archive, list_stored, list_within
from corpusforge.sources.locations import InputLocation
from corpusforge.sources.names import CODE, FORMATS, is_archive, is_notice, named_format
from corpusforge.sources.overlaps import is_all_splits, require_one_corpus
from corpusforge.sources.pieces import MAX_DOCUMENT_BYTES, MAX_THREADS
from corpusforge.sources.settings import Input
from corpusforge.sources.signatures import BINARY, TABS, Signature, read_head

NAME_IT = (
    "name it with --set input.format=json, csv, tsv, text, code, parquet, arrow or wikiextractor"
)
_GIVEN = FORMATS | {"code": CODE, "wikiextractor": "WikiExtractor"}  # by input.format

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # `map`, on any machines


class InputFile(NamedTuple):
    location: InputLocation
    name: str  # relative to the folder that was given
    format: str
    compression: str | None
    encoding: str
    longest: int = MAX_DOCUMENT_BYTES  # the most bytes that a document may have


class Found(NamedTuple):
    files: list[InputFile]  # in order
    skipped: list[InputLocation]
    notes: list[str]  # for the summary
    archives: Sequence[InputLocation] = ()  # that are yet to be searched


def find_files(
    arguments: Sequence[str], options: Input, any_split: bool, spread: Spread
) -> Iterator[Found]:
    """For each argument. Files are opened only through `spread`, a job to each archive."""
    stored = [(argument, list_stored(argument)) for argument in arguments]
    outer: list[Found] = list(spread(partial(_find, options, any_split), stored))
    archives = [archive for found in outer for archive in found.archives]
    inner = iter(spread(partial(_search_archive, options), archives))
    for found in outer:
        for members in islice(inner, len(found.archives)):
            found.files.extend(members.files)
            found.skipped.extend(members.skipped)
            found.notes.extend(members.notes)
        yield found


def _find(options: Input, any_split: bool, stored: tuple[str, Listing]) -> Found:
    listing = list_within(*stored)
    if listing.kind != "file":
        return _search(listing, options, any_split)
    [(name, location)] = listing.files.items()
    if not location.archive and (members := list_archive(location)):
        return _search(members, options, any_split)
    format = CODE if named_format(name) == CODE and _takes_code(options) else _format(name, options)
    file = _identify(name, location, format, options)
    if isinstance(file, Signature):
        raise _refusal(location, file)
    if not file.format:
        raise CorpusforgeError(f"cannot tell the format of {listing.label} by its name: {NAME_IT}")
    return Found([file], [], [])


def _search(listing: Listing, options: Input, any_split: bool = False) -> Found:
    """In a folder, a glob's matches or an archive."""
    left_out, notes = by_products(listing.files)
    names = {name: place for name, place in listing.files.items() if name not in left_out}
    sets = set[str]() if options.format == "code" else None
    if _takes_code(options):
        sets = data_in_code(listing.label, names)
    formats = {name: _format(name, options) if sets is None else CODE for name in names}
    formats = without_notices({name: format for name, format in formats.items() if format})
    unread = lists_in(names, formats, options) if sets is None else sets
    formats = {name: format for name, format in formats.items() if name not in unread}
    archives = {name: place for name, place in names.items() if is_archive(name)}
    if archives and all(is_notice(name) or name in archives for name in formats):
        require_one_corpus(listing.label, archives)
        if any(location.archive for location in archives.values()):
            raise CorpusforgeError(
                f"{listing.label} holds only other archives: unpack it, and give those"
            )
        found, read = Found([], [], [], list(archives.values())), set(archives)
    else:
        data = {name: names[name] for name in formats if not is_notice(name)}
        if not is_all_splits(data):  # a program's tests are part of it
            data = {name: place for name, place in data.items() if formats[name] != CODE}
        if not any_split:
            require_one_corpus(listing.label, data)
        found = Found(_readable(names, formats, options), [], notes)
        read = {file.name for file in found.files}
    if not read:
        fix = f": no file's name gives its format; {NAME_IT}" if names else ""
        raise CorpusforgeError(f"nothing to read in {listing.label}{fix}")
    skipped = [place for name, place in listing.files.items() if name not in read]
    return found._replace(skipped=skipped)


def _search_archive(options: Input, location: InputLocation) -> Found:
    if members := list_archive(location):
        return _search(members, options)
    signature = read_head(location).signature
    problem = signature and signature.problem
    raise CorpusforgeError(f"{location} {problem or 'is damaged: fetch it again'}")


def _readable(
    places: Mapping[str, InputLocation], formats: Mapping[str, str], options: Input
) -> list[InputFile]:
    """A file that is not what its name promises stops the build. Other binary ones are skipped."""

    def identify(name: str) -> InputFile | Signature:
        return _identify(name, places[name], formats[name], options)

    is_remote = any(place.url for place in places.values())
    with ThreadPoolExecutor(MAX_THREADS) as pool:
        found = dict(zip(formats, (pool.map if is_remote else map)(identify, formats), strict=True))
    files = [file for file in found.values() if isinstance(file, InputFile)]
    for name, file in found.items():
        if isinstance(file, Signature):
            is_stray = formats[name] == CODE or (file.is_binary and not named_format(name))
            if not files or not (is_stray or options.broken_records == "skip"):
                raise _refusal(places[name], file)
    return files


def _identify(
    name: str, location: InputLocation, format: str, options: Input
) -> InputFile | Signature:
    """The file as its name, the settings and its first bytes give it, or what it is instead."""
    named = named_format(name)
    # Among source code, a file of another type is text only if all its first bytes are.
    is_stray = format == CODE and named != CODE and not (named and options.format == "code")
    head = read_head(location, options.encoding, unpacks=not is_stray)
    if signature := head.signature:
        if signature.kind == "table" and format != CODE:
            format, is_read = signature.name, options.format in ("auto", signature.name.lower())
        elif signature is TABS and format == "text" and _is_sheet(head.text, options):
            format, is_read = "TSV", True
        elif signature.kind == "markup":
            is_read = format == CODE or options.format == "text"
        elif signature.kind == "records":
            is_read = format != "text" or options.format == "text"
        elif signature.kind == "prose":
            is_titled = format in ("text", "") and options.documents != "line"
            format, is_read = signature.name if is_titled else format, True
        else:  # Arrow streams from before 2019 have no signature
            is_read = signature is BINARY and format == "Arrow"
        if not is_read:
            return signature
    if is_stray and ("\0" in head.text or "\ufffd" in head.text):
        return BINARY
    return InputFile(location, name, format, head.compression, options.encoding)


def _is_sheet(text: str, options: Input) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    field = options.text_field.casefold()
    header = find_header(text.encode(), "\t", lambda names: field in map(str.casefold, names))
    return options.format == "auto" and header is not None


def _refusal(location: InputLocation, signature: Signature) -> CorpusforgeError:
    keep = ", or train on it as it is with --set input.format=text" * (signature.kind == "markup")
    return CorpusforgeError(f"{location} {signature.problem}{keep}")


def _format(name: str, options: Input) -> str:
    """Of a file that is not among source code, or "" if it is not to be read."""
    named = named_format(name)
    if options.format == "auto":
        return named if named and named != CODE else ""
    return CODE if named == CODE and _takes_code(options) else _GIVEN[options.format]


def _takes_code(options: Input) -> bool:
    """Whether the settings suit source code, whose files are whole documents without fields."""
    rest = options.model_dump(exclude_defaults=True, exclude={"encoding", "broken_records"})
    return rest in ({}, {"format": "text"})
