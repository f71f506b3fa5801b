"""The rules that say which files of a folder are read."""

import posixpath
import re

from corpusforge.sources.discover.kinds import (
    has_documents,
    has_records,
    head_of,
    is_asset,
    is_json_settings,
    is_list,
    is_notice,
    removed_records,
    text_size,
)
from corpusforge.sources.discover.listings import Files, Listing
from corpusforge.sources.discover.skipped import ARCHIVE, kinds_of, require_pulled, several_kinds
from corpusforge.sources.discover.splits import held_out
from corpusforge.sources.names import CODE, FORMATS, MARKUP, is_archive, named_format, suffix_of
from corpusforge.sources.settings import Input
from corpusforge.storage.listing import ListedFile

_GIVEN = FORMATS | {"code": CODE, "wikiextractor": "WikiExtractor"}  # by input.format
_SETTINGS = ("yaml", "yml", "toml", "ini", "cfg", "html", "xml", "po", "jinja", "j2")
_MEANT_AS_DATA = re.compile(r"(train(ing)?|data(sets?)?|corp(us|ora))(?![a-z])", re.IGNORECASE)


def choose_files(
    listing: Listing, files: Files, options: Input, is_benchmark: bool
) -> tuple[dict[str, str], set[str]]:
    """Return the format of each file to read, and the lists and settings that are passed over.

    The files to read are all source code, all archives, or all data. Every string of a benchmark
    is an item, so none of its JSON files is taken for settings.
    """
    if options.format == "code":
        return dict.fromkeys(files, CODE), set()
    has_code = takes_code(options) and any(named_format(name) == CODE for name in files)
    if has_code and (program := _program(listing, files, options)):
        return dict.fromkeys(program, CODE), set()
    removed = removed_records(files)
    formats = {n: format for n in files if n not in removed and (format := data_format(n, options))}
    archives = dict.fromkeys(filter(is_archive, files), ARCHIVE)
    lists = {name for name in formats if is_list(name, files[name], options)}
    data = {n for n in formats if not (n in lists or n in archives or is_notice(n))}
    if not is_benchmark and (has_code or any(named_format(name) == "text" for name in data)):
        lists |= {name for name in data if is_json_settings(name, files[name], options)}
    if not (data := data - lists):
        return archives or ({} if has_code else formats), lists
    # A README is one more text among texts, but describes the records beside or below it.
    described = {_folder_of(name) for name in data if formats[name] not in ("text", CODE)}
    for name in filter(is_notice, formats):
        if not any(folder.startswith(_folder_of(name)) for folder in described):
            data.add(name)
    return {name: format for name, format in formats.items() if name in data}, lists


def _program(listing: Listing, files: Files, options: Input) -> list[str]:
    """Return the files to read as code, or none if the code only goes with data.

    Code is skipped where data, manuals and text of unknown types have four fifths of the bytes, or
    data outweighs a single script. It is read where it has four times the bytes of the data, as
    many as text of unknown types and a quarter of its settings, and no data's path starts with
    "train", "data" or "corpus". Anything between is refused.
    """
    sides = {name: _side(name, place, options) for name, place in files.items()}

    def on(*wanted: str) -> dict[str, ListedFile]:
        return {name: place for name, place in files.items() if sides[name] in wanted}

    require_pulled(on("data", "settings", "unknown"), options)
    code, data, manuals, unknown, settings = (
        text_size(files, on(side)) for side in ("code", "data", "manual", "unknown", "settings")
    )
    if 4 * code < data + manuals + unknown or (code < data and len(on("code")) == 1):
        return []
    top = len(_folder_of(posixpath.commonprefix(list(files))))  # as an archive has one
    has_data_set = any(
        _MEANT_AS_DATA.match(name, top) and has_documents(name, place, options)
        for name, place in on("data", "manual").items()
        if suffix_of(name) not in MARKUP
    )
    is_mixed = 4 * data > code or unknown > code or settings > 4 * code or has_data_set
    if is_mixed and options.format == "auto":
        raise several_kinds(listing, kinds_of(files), "holds both source code and data")
    texts = {name: place for name, place in on("data").items() if named_format(name) == "text"}
    left_out = {*(on("data").keys() - texts), *held_out(texts | on("unknown"))}
    return [name for name in files if name not in left_out]


def _side(name: str, location: ListedFile, options: Input) -> str:
    """Return what a file beside code is: "code", "data", "manual", "settings", "unknown" or ""."""
    format, suffix = named_format(name), suffix_of(name)
    if format == CODE:
        return "code"
    if is_notice(name) or is_asset(name) or suffix == "ipynb":
        return ""
    if suffix in _SETTINGS:
        return "settings"
    if is_archive(name) or format not in ("JSON", None):
        return "manual" if suffix in MARKUP else "data"
    head = head_of(location, options)
    if format == "JSON" and not has_documents(name, location, options):
        return "unknown" if has_records(head) else "settings"
    if has_records(head):
        return "data"
    if format == "JSON":  # one document, as a page of a manual is
        return "manual"
    return "" if "\0" in head.text or (head.signature and head.signature.is_binary) else "unknown"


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


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]
