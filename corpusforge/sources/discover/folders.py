"""The rules that say which files of a folder are read. docs/inputs.md states each of them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.listings import Files, Listing
from corpusforge.sources.discover.signatures import BINARY, IMAGE, TABS, FileHead, read_head
from corpusforge.sources.names import (
    CODE,
    FORMATS,
    MARKUP,
    base_name,
    is_archive,
    named_format,
    suffix_of,
    uncompressed,
)
from corpusforge.sources.records.turns import DIALOGUE_FIELDS
from corpusforge.sources.settings import Input
from corpusforge.storage.listing import ListedFile

ARCHIVE = "archive"
_GIVEN = FORMATS | {"code": CODE, "wikiextractor": "WikiExtractor"}  # by input.format
_PACKING = 4  # a compressed file counts for this many times its size
_FREE_BYTES = 64_000  # of READMEs, lists and scripts, which go with data of any size
_NOTICE = re.compile(
    r"(readme|licen[cs]e)([._-].*)?|(changelog|changes|citation|copying|notice|authors|checksum"
    r"|manifest|md5|sha\d+|requirements([_-]\w+)?|cmakelists)(\.\w+)?"
)
_LIST = re.compile(
    r"(.*[_.-])?(urls?|links|files|file_?list|filenames|ids|index|labels?|classes|categories|tags"
    r"|id2label|label2id|label_?(map|names)|vocab(ulary)?|merges|stop_?words|meta(data)?|config"
    r"|info|stats|schema|manifest|lock)\.(txt|jsonl?|[ct]sv)"
)
_REMOVED = re.compile(r"(^|[/_])removed/.*\.(jsonl|parquet)(\.\w+)?$")  # as datatrove names them
_MEANT_AS_DATA = re.compile(r"train|data|corp(us|ora)", re.IGNORECASE)
_SEVERAL_RECORDS = re.compile(r"\A\s*\[\s*\{|\}\s*\n\s*\{")
_SENTENCE = re.compile(r"\w \w+[.!?](?!\w)|[。，！？।؟]|( \S+){6}")


def choose_files(listing: Listing, files: Files, options: Input) -> dict[str, str]:
    """Return the format of each of these files that is to be read.

    They are all source code, all archives, or all data.
    """
    if options.format == "code":
        return dict.fromkeys(files, CODE)
    if takes_code(options) and any(named_format(name) == CODE for name in files):
        formats = _choose_beside_code(listing, files, options)
        if set(formats.values()) == {CODE}:
            return formats
    else:
        formats = {name: data_format(name, options) for name in files}
    formats = {n: format for n, format in formats.items() if format and not _REMOVED.search(n)}
    archives = dict.fromkeys(filter(is_archive, files), ARCHIVE)
    lists = {name for name in formats if _is_list(name, files[name], options)}
    data = [n for n in formats if not (n in lists or n in archives or is_notice(n))]
    if not data:
        return archives or formats
    if 4 * _size(files, archives) > _size(files, data):
        raise _several_kinds(listing, files, "holds both archives and other data")
    # A README is one more text among texts, but describes the records beside or below it.
    described = {_folder_of(name) for name in data if formats[name] not in ("text", CODE)}
    for name in filter(is_notice, formats):
        if any(folder.startswith(_folder_of(name)) for folder in described):
            lists.add(name)
    return {name: format for name, format in formats.items() if name not in lists}


def _choose_beside_code(listing: Listing, files: Files, options: Input) -> dict[str, str]:
    """Read the side that has four fifths of the bytes, code or data, and else refuse."""
    sides = {name: _side(name, place, options) for name, place in files.items()}

    def size(*wanted: str) -> int:
        return _size(files, (name for name in files if sides[name] in wanted))

    if 4 * size("code") < size("data", "either"):
        return {name: data_format(name, options) for name in files if sides[name] != "settings"}
    top = len(_folder_of(posixpath.commonprefix(list(files))))  # as an archive has one
    is_program = (
        4 * size("data") <= size("code")
        and size("settings") <= 4 * size("code")
        and not any(
            _MEANT_AS_DATA.match(name, top) and _has_documents(name, files[name], options)
            for name in files
            if sides[name] in ("data", "either") and suffix_of(name) not in MARKUP
        )
    )
    if not is_program and options.format == "auto":
        fix = ", or read them all as code with --set input.format=code"
        known = {name: place for name, place in files.items() if sides[name]}
        raise _several_kinds(listing, known, "holds both source code and data", fix)
    return {n: CODE for n in files if sides[n] != "data" or named_format(n) == "text"}


def _side(name: str, location: ListedFile, options: Input) -> str:
    """Return what a file beside code counts as: "code", "data", "either", "settings" or ""."""
    format = named_format(name)
    if format == CODE:
        return "code"
    if is_notice(name) or not (format or is_archive(name)):
        return ""
    if format != "JSON":
        return "either" if suffix_of(name) in MARKUP else "data"
    if not _has_documents(name, location, options):
        return "" if name.endswith("lock.json") else "settings"
    return "data" if _SEVERAL_RECORDS.search(_head(location, options.encoding).text) else "either"


def require_most_read(listing: Listing, files: Files, read: Mapping[str, str]) -> None:
    """Refuse if the files that are not `read` hold more text than those that are."""
    skipped = files.keys() - read.keys()
    small = {
        name
        for name in skipped
        if is_notice(name) or named_format(name) == CODE or _LIST.fullmatch(base_name(name))
    }
    room = _size(files, read) + min(_size(files, small), _FREE_BYTES)
    if _size(files, skipped) <= room:
        return
    by_suffix = defaultdict(list)
    for name in sorted(skipped, key=lambda name: (files[name].size, name)):
        by_suffix[suffix_of(name)].append(name)
    by_suffix.pop("svg", None)  # an image, though it is written as text
    is_code = set(read.values()) == {CODE}
    # The largest file of each type stands for all, since there may be millions of images.
    texts = [
        name
        for names in by_suffix.values()
        if named_format(names[-1]) or _holds_text(_head(files[names[-1]]), is_code)
        for name in names
    ]
    if _size(files, texts) > room:
        shown = {name: files[name] for name in [*read, *texts]}
        fix = "; a file of unknown type also needs --set input.format"
        raise _several_kinds(listing, shown, "holds more text to skip than to read", fix)


def data_format(name: str, options: Input) -> str:
    """Return the format of a file that is not part of a program, or "" if it is not read."""
    named = named_format(name)
    if options.format == "auto":
        return named if named and named != CODE else ""
    return CODE if named == CODE and takes_code(options) else _GIVEN[options.format]


def takes_code(options: Input) -> bool:
    """Return whether the settings suit source code, whose files are documents without fields."""
    rest = options.model_dump(exclude_defaults=True, exclude={"encoding", "broken_records"})
    return rest in ({}, {"format": "text"})


def is_notice(name: str) -> bool:
    """Return whether a file is named as a README, a licence or the like."""
    return bool(_NOTICE.fullmatch(base_name(name))) and named_format(name) in ("text", None)


def _is_list(name: str, location: ListedFile, options: Input) -> bool:
    """Return whether a file is named as a list of links, labels or settings, and has no text."""
    if not _LIST.fullmatch(base_name(name)):
        return False
    head = read_head(location, options.encoding)
    if head.signature is not TABS and (
        suffix_of(name) == "txt" or re.match(r'[\s\[]*"', head.text)
    ):
        return not _SENTENCE.search(head.text)
    return not _names_the_field(head.text, options)


def _has_documents(name: str, location: ListedFile, options: Input) -> bool:
    """Return whether a file may hold documents. JSON and CSV also hold a program's settings."""
    if named_format(name) not in ("JSON", "CSV", "TSV"):
        return True
    text = _head(location, options.encoding).text
    return _names_the_field(text, options) or bool(re.match(r'\s*\[\s*"', text))


def _names_the_field(text: str, options: Input) -> bool:
    """Return whether the start of a file has the needed field as a JSON key or in its header."""
    others = [*DIALOGUE_FIELDS, "query"] if options.records != "text" else []
    names = "|".join(map(re.escape, [options.text_field.split(".")[0], *others]))
    return bool(re.search(rf'"({names})"\s*:|(?i:\A[^\n{{]*\b({names})\b)', text))


def _holds_text(head: FileHead, is_code: bool) -> bool:
    """Return whether a skipped file has text. Beside code, a PDF or the like is only an asset."""
    if not (found := head.signature):
        return "\0" not in head.text
    return found not in (BINARY, IMAGE) and not (is_code and found.is_binary)


def _head(location: ListedFile, encoding: str = "utf-8") -> FileHead:
    with suppress(CorpusforgeError):  # it is skipped, or its reader says what is wrong
        return read_head(location, encoding)
    return FileHead("", None, BINARY)


def _size(files: Files, names: Iterable[str]) -> int:
    """Return about how many bytes these files hold once they are unpacked."""

    def is_packed(name: str) -> bool:
        return uncompressed(name) != name or suffix_of(name) in ("parquet", "zip", "tgz", "txz")

    return sum(files[name].size * (_PACKING if is_packed(name) else 1) for name in names)


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _several_kinds(listing: Listing, files: Files, problem: str, fix: str = "") -> CorpusforgeError:
    """Return a refusal that lists each kind of file with its size and the globs that give it."""
    kinds = defaultdict[str, list[str]](list)
    for name in files:
        if _REMOVED.search(name):
            kinds["removed records"].append(name)
        elif not is_notice(name) or files[name].size > _FREE_BYTES:
            kinds[ARCHIVE if is_archive(name) else named_format(name) or "other"].append(name)
    phrases = [
        f"{kind}, {_in_words(files, names)}: {listing.globs(names)}"
        for kind, names in sorted(kinds.items(), key=lambda item: -_size(files, item[1]))
    ]
    return CorpusforgeError(
        f"{listing.label} {problem} ({'; '.join(phrases)}). Give the globs to train on{fix}"
    )


def _in_words(files: Files, names: Collection[str]) -> str:
    size = sum(files[name].size for name in names)
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size:,} bytes"
    return f"{amount} in 1 file" if len(names) == 1 else f"{amount} in {len(names):,} files"
