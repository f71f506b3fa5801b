"""The check that a build skips less text than it reads, and the refusal that lists each kind."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.kinds import (
    has_sentences,
    head_of,
    is_asset,
    is_notice,
    removed_records,
    text_size,
)
from corpusforge.sources.discover.listings import Files, Listing, list_archive
from corpusforge.sources.discover.signatures import BINARY, IMAGE, LFS_POINTER
from corpusforge.sources.names import CODE, is_archive, named_format
from corpusforge.sources.settings import Input

ARCHIVE = "archive"
_FREE_BYTES = 64_000  # of notices, scripts and lists, which go with data of any size
_POINTER_BYTES = 200  # a Git LFS pointer has fewer


def require_most_read(
    listing: Listing, files: Files, read: Mapping[str, str], lists: Collection[str], options: Input
) -> None:
    """Refuse if the files that are not `read` hold more text than those that are."""
    skipped = {n: place for n, place in files.items() if n not in read and not is_asset(n)}
    require_pulled(skipped, options)
    data = [name for name in read if not is_notice(name)]
    free = [
        name
        for name, place in skipped.items()
        if is_notice(name)
        or named_format(name) == CODE
        or (name in lists and not has_sentences(place, options))
    ]
    room = text_size(files, data) + min(text_size(files, free), _FREE_BYTES)
    if text_size(files, skipped) <= room:
        return
    # Beside a README or a few scripts alone, the corpus may well be a binary file of any kind.
    counts_binary = all(read[n] == CODE for n in data) and text_size(files, data) <= _FREE_BYTES
    if any(total > room for total in accumulate(_text_in(skipped, counts_binary, options))):
        shown = {name: place for name, place in files.items() if name in read or name in skipped}
        problem = "holds more text to skip than to read" if read else "has nothing to read"
        raise several_kinds(listing, kinds_of(shown), problem)


def require_pulled(files: Files, options: Input) -> None:
    """Refuse a Git LFS pointer, whose size says nothing of the text that it stands for."""
    for place in files.values():
        if place.size < _POINTER_BYTES and head_of(place, options).signature is LFS_POINTER:
            raise CorpusforgeError(f"{place} {LFS_POINTER.problem}")


def _text_in(files: Files, counts_binary: bool, options: Input) -> Iterator[int]:
    """Yield the bytes of text in each file. An archive has those of its members."""
    for name, place in files.items():
        members = None
        if is_archive(name) and not place.archive:
            with suppress(CorpusforgeError):  # a damaged one counts whole
                members = list_archive(place)
        if members:
            inner = {n: member for n, member in members.files.items() if not is_asset(n)}
            yield from _text_in(inner, counts_binary, options)
        elif named_format(name) or is_archive(name):
            yield text_size(files, [name])
        else:
            head = head_of(place, options)
            is_binary = head.signature is BINARY if head.signature else "\0" in head.text
            if head.signature is not IMAGE and (counts_binary or not is_binary):
                yield text_size(files, [name])


def kinds_of(files: Files) -> dict[str, str]:
    """Return the kind of each file that is worth naming in a refusal."""
    kinds = {
        name: ARCHIVE if is_archive(name) else named_format(name) or "unknown type"
        for name, place in files.items()
        if not is_asset(name) and (not is_notice(name) or place.size > _FREE_BYTES)
    }
    return kinds | dict.fromkeys(sorted(removed_records(files)), "removed records")


def several_kinds(listing: Listing, kinds: Mapping[str, str], problem: str) -> CorpusforgeError:
    """Return a refusal that lists each kind of file with its size and the globs that give it."""
    files, groups = listing.files, defaultdict[str, list[str]](list)
    for name, kind in kinds.items():
        groups[kind].append(name)
    phrases = [
        f"{kind}, {_in_words(files, names)}: {listing.globs(names)}"
        for kind, names in sorted(groups.items(), key=lambda item: -text_size(files, item[1]))
    ]
    fix = "Give the globs to train on"
    if CODE in groups:
        fix += ", or read every text file as code with --set input.format=code"
    if "unknown type" in groups:
        fix += ". A file of unknown type needs --set input.format, or its text extracted first"
    return CorpusforgeError(f"{listing.label} {problem} ({'; '.join(phrases)}). {fix}")


def _in_words(files: Files, names: Collection[str]) -> str:
    size = sum(files[name].size for name in names)
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size:,} bytes"
    return f"{amount} in 1 file" if len(names) == 1 else f"{amount} in {len(names):,} files"
