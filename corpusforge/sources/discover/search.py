"""Which of the files that an input names hold data, and in which format."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.by_products import by_products
from corpusforge.sources.discover.folders import choose_files, data_format, takes_code
from corpusforge.sources.discover.kinds import is_notice
from corpusforge.sources.discover.listings import (
    Files,
    Listing,
    list_archive,
    list_stored,
    list_within,
)
from corpusforge.sources.discover.signatures import (
    BINARY,
    CHECKSUMS,
    CUT_SHORT,
    TABS,
    Signature,
    read_head,
)
from corpusforge.sources.discover.skipped import ARCHIVE, require_most_read, several_kinds
from corpusforge.sources.discover.splits import held_out, is_all_splits, require_one_corpus
from corpusforge.sources.formats.csv_layout import find_header
from corpusforge.sources.names import CODE, MARKUP, named_format, suffix_of, uncompressed
from corpusforge.sources.settings import Input
from corpusforge.sources.slices import MAX_THREADS
from corpusforge.sources.streams import InputFile
from corpusforge.storage.listing import ListedFile
from corpusforge.storage.threads import work_ahead

_MAGIC_BYTES = 10  # every compressed file has more, and shows its kind within them
BROKEN = "broken"  # the format of a text file that --skip-broken leaves out as one record

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # `map`, on any machines


class FoundFiles(NamedTuple):
    """What the search of one argument gave."""

    files: list[InputFile]  # in order
    skipped: list[ListedFile]
    notes: list[str]  # for the summary
    archives: Sequence[str] = ()  # the names of those that are yet to be searched


def find_files(
    arguments: Sequence[str], options: Input, is_benchmark: bool, spread: Spread
) -> Iterator[FoundFiles]:
    """Yield the files of each argument. They are opened through `spread`, a job to an archive."""
    stored = [(argument, list_stored(argument)) for argument in arguments]
    outer: list[FoundFiles] = list(spread(partial(_find, options, is_benchmark), stored))
    listings = [listing for _, listing in stored]
    pairs = list(zip(listings, outer, strict=True))
    archives = [listing.files[name] for listing, found in pairs for name in found.archives]
    inner = iter(spread(partial(_search_archive, options, is_benchmark), archives))
    for listing, found in pairs:
        contents = dict(zip(found.archives, islice(inner, len(found.archives)), strict=True))
        for members in contents.values():
            found.files.extend(members.files)
            found.skipped.extend(members.skipped)
            found.notes.extend(members.notes)
        if not found.files:
            raise CorpusforgeError(f"nothing to read in {listing.label}")
        _require_alike(listing, contents, is_benchmark)
        yield found


def _require_alike(
    listing: Listing, archives: Mapping[str, FoundFiles], is_benchmark: bool
) -> None:
    """Refuse archives whose members would be refused together: code and data, or two splits."""
    members = [(name, file) for name, found in archives.items() for file in found.files]
    kinds = {
        name: CODE if file.format == CODE else "data"
        for name, file in members
        if suffix_of(file.name) not in MARKUP
    }
    if len(set(kinds.values())) > 1:
        raise several_kinds(listing, kinds, "holds archives of both source code and data")
    data = {f.name: f.location for _, f in members if f.format != CODE and not is_notice(f.name)}
    if not is_benchmark and (held := set(held_out(data))):
        kinds = dict.fromkeys(archives, "other")
        kinds |= {name: "test or validation" for name, file in members if file.name in held}
        raise several_kinds(listing, kinds, "holds archives of several splits")


def _find(options: Input, is_benchmark: bool, stored: tuple[str, Listing]) -> FoundFiles:
    listing = list_within(*stored)
    if listing.kind != "file":
        return _search(listing, options, is_benchmark)
    [(name, location)] = listing.files.items()
    if not location.archive and (members := list_archive(location)):
        return _search(members, options, is_benchmark)
    is_code = named_format(name) == CODE and takes_code(options)
    file = _identify(name, location, CODE if is_code else data_format(name, options), options)
    if isinstance(file, Signature):
        raise _refusal(location, file)
    if not file.format:
        raise CorpusforgeError(
            f"cannot tell the format of {listing.label} by its name: name it with --set "
            "input.format=json, csv, tsv, text, code, parquet, arrow, fasta or wikiextractor"
        )
    return FoundFiles([file], [], [])


def _search(listing: Listing, options: Input, is_benchmark: bool) -> FoundFiles:
    """Return the files to read in a folder, among a glob's matches or in an archive."""
    if "" in listing.files:
        raise CorpusforgeError(
            f"{listing.label} is a built folder, which holds tokens and no text: give the files "
            "that it was built from"
        )
    left_out, strangers, notes = by_products(listing.files)
    files = {name: place for name, place in listing.files.items() if name not in left_out}
    own = {name: place for name, place in files.items() if name not in strangers}
    formats, lists = choose_files(listing, own, options, is_benchmark)
    data = {name: files[name] for name in formats if not is_notice(name)}
    if not is_all_splits(data):  # a program's tests are part of it
        data = {name: place for name, place in data.items() if formats[name] != CODE}
    if not is_benchmark:
        require_one_corpus(listing, data)
    if ARCHIVE not in formats.values():
        found = FoundFiles(_readable(files, formats, options), [], notes)
        formats = {file.name: file.format for file in found.files}
    elif any(files[name].archive for name in formats):
        raise CorpusforgeError(
            f"{listing.label} holds only other archives: unpack it, and give those"
        )
    else:
        found = FoundFiles([], [], notes, list(formats))
    if options.format != "code":  # which asks for the text files, whatever lies beside them
        require_most_read(listing, files, formats, lists, options)
    found.skipped.extend(place for name, place in listing.files.items() if name not in formats)
    return found


def _search_archive(options: Input, is_benchmark: bool, location: ListedFile) -> FoundFiles:
    if members := list_archive(location):
        return _search(members, options, is_benchmark)
    signature = read_head(location).signature
    problem = signature and signature.problem
    raise CorpusforgeError(f"{location} {problem or 'is damaged: fetch it again'}")


def _readable(places: Files, formats: Mapping[str, str], options: Input) -> list[InputFile]:
    """Return the files that have text. One that is not what its name promises stops the build."""

    def identify(name: str) -> InputFile | Signature:
        return _identify(name, places[name], formats[name], options)

    threads = MAX_THREADS if any(place.url for place in places.values()) else 0
    found = dict(zip(formats, work_ahead(identify, formats, threads, len(formats)), strict=True))
    has_text = any(isinstance(file, InputFile) for file in found.values())
    for name, file in found.items():
        if isinstance(file, Signature):
            is_stray = formats[name] == CODE or (file.is_binary and not named_format(name))
            is_stray |= file is CHECKSUMS
            is_record = formats[name] == "text" and options.documents == "file"
            is_record &= file.kind in ("binary", "markup") and uncompressed(name) == name
            if not has_text or not (is_stray or (is_record and options.broken_records == "skip")):
                raise _refusal(places[name], file)
            if not is_stray:
                found[name] = InputFile(places[name], name, BROKEN, None, options.encoding)
    return [file for file in found.values() if isinstance(file, InputFile)]


def _identify(
    name: str, location: ListedFile, format: str, options: Input
) -> InputFile | Signature:
    """Return the file with the format that its first bytes confirm, or else what it really is."""
    named = named_format(name)
    # Among source code, a file of another type is text only if all its first bytes are.
    is_stray = format == CODE and named != CODE and not (named and options.format == "code")
    head = read_head(location, options.encoding, unpacks=not is_stray)
    is_short = not head.compression and not head.signature and len(head.text) < _MAGIC_BYTES
    if is_short and uncompressed(name) != name:
        return CUT_SHORT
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
    return InputFile(location, name, format, head.compression, head.encoding)


def _is_sheet(text: str, options: Input) -> bool:
    """Return whether a .txt file is a table with the text field, as spreadsheets save one."""
    field = options.text_field.casefold()
    header = find_header(text.encode(), "\t", lambda names: field in map(str.casefold, names))
    return options.format == "auto" and header is not None


def _refusal(location: ListedFile, signature: Signature) -> CorpusforgeError:
    problem = signature.problem
    if signature.kind == "markup":
        problem += ", or train on it as it is with --set input.format=text"
    return CorpusforgeError(f"{location} {problem}")
