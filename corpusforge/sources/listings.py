"""The files that a path, glob or URL names, but for hidden ones and corpusforge's own output."""

import glob
import os
import posixpath
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.paths import local_path
from corpusforge.sources.locations import (
    URL,
    InputLocation,
    file_system,
    is_web,
    redact,
)

VERSION_KEYS = ("ETag", "blob_id", "xet_hash", "md5Hash", "crc32c", "etag")


class Listing(NamedTuple):
    label: str
    kind: Literal["file", "folder", "glob"]
    files: dict[str, InputLocation]  # by their names under the folder, or under a glob's fixed part


def list_files(argument: str) -> Listing:
    url = argument if URL.match(argument) else None
    label = redact(url) if url else argument
    with InputLocation(label, label, 0, url).reading():
        listing = _list_remote(url) if url else _list_local(argument)
    if listing is None:
        raise CorpusforgeError(f"no such file or folder: {label or repr(label)}")
    in_order = sorted(listing.files, key=lambda name: name.split("/"))
    return listing._replace(files={name: listing.files[name] for name in in_order})


def _list_local(argument: str) -> Listing | None:
    path = local_path(argument)
    if argument and os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on long names)
        return Listing(argument, "file", dict(_local_file(str(path), path.name)))
    if argument and os.path.isdir(path):  # noqa: PTH112
        return Listing(argument, "folder", dict(_walk(str(path), "", frozenset())))
    if argument and os.path.exists(path):  # noqa: PTH110
        raise CorpusforgeError(
            f"{argument} is a pipe or a device, and an input is read more than once: save it to "
            "a file"
        )
    root = Path(*_fixed_part(path.parts))
    return None if root == path else Listing(argument, "glob", dict(_expand(path, root)))


def _fixed_part(parts: Collection[str]) -> Iterator[str]:
    return takewhile(lambda part: not glob.has_magic(part), parts)


def _local_file(path: str, name: str) -> Iterator[tuple[str, InputLocation]]:
    yield name, InputLocation(path, os.path.realpath(path), Path(path).stat().st_size)


def _expand(pattern: Path, root: Path) -> Iterator[tuple[str, InputLocation]]:
    @cache
    def contents(folder: str) -> dict[str, os.DirEntry[str]] | None:
        """None in and under a built folder."""
        with os.scandir(root / folder) as entries:
            found = {entry.name: entry for entry in entries}
        hidden = folder and (_is_built(found) or contents(posixpath.dirname(folder)) is None)
        return None if hidden else found

    real_folder = cache(lambda folder: os.path.realpath(root / folder))
    # Unlike Path.glob, this leaves out hidden names, as a shell does.
    for match in glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True):  # noqa: PTH207
        name = match.replace(os.sep, "/").rstrip("/")
        folder, _, last = name.rpartition("/")
        if entry := (contents(folder) or {}).get(last):
            yield from _visit(entry, name, real_folder(folder), frozenset())


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[tuple[str, InputLocation]]:
    """Links are followed, except those that lead back up."""
    real = os.path.realpath(folder)
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in scan}
    if real not in above and not _is_built(entries):
        above |= {real}
        for name, entry in entries.items():
            if not name.startswith("."):
                yield from _visit(entry, prefix + name, real, above)


def _visit(
    entry: os.DirEntry[str], name: str, real_folder: str, above: frozenset[str]
) -> Iterator[tuple[str, InputLocation]]:
    if entry.is_dir():
        yield from _walk(entry.path, f"{name}/", above)
    elif entry.is_symlink():
        yield from _local_file(entry.path, name)
    else:
        yield (
            name,
            InputLocation(entry.path, real_folder + os.sep + entry.name, entry.stat().st_size),
        )


def _is_built(names: Collection[str]) -> bool:
    return ".corpusforge" in names or ("manifest.json" in names and "tokenizer.json" in names)


def _list_remote(url: str) -> Listing | None:
    files, path = file_system(url)
    label, path = redact(url), path.rstrip("/")
    files.invalidate_cache()
    if is_web(url) or files.isfile(path):
        name = posixpath.basename(redact(path))
        return Listing(label, "file", {name: _remote_file(url, label, path, files.info(path))})
    root = "/".join(_fixed_part(path.split("/")))
    if root == path:
        files.info(path)  # unlike `find`, this says why there is nothing
    matches = {path: {"type": "directory"}} if root == path else files.glob(path, detail=True)
    found: dict[str, Any] = {}
    for match, info in matches.items():
        found |= files.find(match, detail=True) if info["type"] == "directory" else {match: info}
    names = {match.removeprefix(root).lstrip("/"): match for match in found}
    inner, chained, outer = label.rpartition("::") if "::" in label else (label, "", "")
    folder = "/".join(_fixed_part(inner.removesuffix("/").split("/")))
    listed = {
        name: _remote_file(url, f"{folder}/{name}{chained}{outer}", names[name], found[names[name]])
        for name in _visible(names)
    }
    return Listing(label, "folder" if root == path else "glob", listed)


def _remote_file(url: str, label: str, path: str, info: Mapping[str, Any]) -> InputLocation:
    version = next((str(info[key]).strip('"') for key in VERSION_KEYS if info.get(key)), None)
    return InputLocation(label, path, info["size"] or 0, url, version)


def _visible(names: Collection[str]) -> list[str]:
    children: dict[str, set[str]] = {}
    for name in names:
        parts = name.split("/")
        for depth, part in enumerate(parts):
            children.setdefault("/".join([*parts[:depth], ""]), set()).add(part)
    built = tuple(folder for folder, inside in children.items() if _is_built(inside))
    return [
        name
        for name in names
        if name and not (name.startswith(built) or "/." in f"/{name}" or name.endswith("/"))
    ]
