"""The files that a path, glob or URL names, but for corpusforge's own output."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.archives import Archive
from corpusforge.sources.discover.signatures import read_head
from corpusforge.storage.listing import ListedFile, listed_version
from corpusforge.storage.retry import with_retries
from corpusforge.storage.urls import URL, file_system, is_web, local_path, redact

_MEMBERS = re.compile(r"(zip|tar)://(.*?)::(.+)")
_HIDDEN = re.compile(r"(?:.*?/)??\.[^/]*/?")  # a name, up to the end of its first hidden part


Files = Mapping[str, ListedFile]  # by name


class Listing(NamedTuple):
    """The files that one argument names."""

    label: str
    kind: Literal["file", "folder", "glob"]
    # By their names under the folder, or under a glob's fixed part. A hidden or built folder is
    # one entry, whose label ends in a slash.
    files: dict[str, ListedFile]

    def glob(self, pattern: str) -> str:
        """Return the quoted argument that applies a pattern to the names of these files."""
        name, location = next(iter(self.files.items()))
        inner, chained, outer = location.label.partition("::")
        return f"'{glob.escape(inner.removesuffix(name))}{pattern}{chained}{outer}'"

    def globs(self, names: Collection[str]) -> str:
        """Return the first few of the globs that give these files and no others."""
        others = self.files.keys() - names
        taken = {pattern for name in others for pattern in _patterns(name)}
        widest = (next(p for p in _patterns(name) if p not in taken) for name in names)
        patterns = list(dict.fromkeys(widest))
        more = f" and {len(patterns) - 4:,} more" if len(patterns) > 4 else ""
        return " ".join(map(self.glob, patterns[:4])) + more


def _patterns(name: str) -> Iterator[str]:
    """Yield globs for a name, best first: **/*.txt, a/**/*.txt, a/**/* and a/b.txt."""
    *folders, last = glob.escape(name).split("/")
    ending = "".join(re.findall(r"(?:\.\w+)?(?:\.gz|\.bz2|\.xz|\.zstd?)?$", last))
    for depth in range(len(folders) + 1 if ending else 0):
        yield "/".join([*folders[:depth], "**", f"*{ending}"])
    for depth in range(1, len(folders) + 1):
        yield "/".join([*folders[:depth], "**", "*"])
    yield glob.escape(name)


def list_files(argument: str) -> Listing:
    return list_within(argument, list_stored(argument))


def list_stored(argument: str) -> Listing:
    """List an argument without opening an archive. For its members, list only the archive."""
    if members := _MEMBERS.fullmatch(argument):
        return list_stored(members[3])
    url = argument if URL.match(argument) else None
    label = redact(url) if url else argument
    with ListedFile(label, label, 0, url).reading():
        listing = with_retries(label, partial(_list_remote, url)) if url else _list_local(argument)
    if listing is None:
        raise CorpusforgeError(f"no such file or folder: {label or repr(label)}")
    return _sorted(listing)


def list_within(argument: str, stored: Listing) -> Listing:
    """Finish what `list_stored` began, by listing the members of an archive that are named."""
    if not (members := _MEMBERS.fullmatch(argument)):
        return stored
    outer = list_within(members[3], stored)
    return _sorted(_list_members(redact(argument), members[2].strip("/"), outer))


def list_archive(location: ListedFile) -> Listing | None:
    """Return the members as if they were in a folder, or None if the file is no archive."""
    head = read_head(location)
    if not head.signature or head.signature.kind != "archive":
        return None
    members = Archive(location, head.signature.name, head.compression).members()
    return _sorted(Listing(location.label, "folder", _visible(members)))


def _sorted(listing: Listing) -> Listing:
    in_order = sorted(listing.files, key=lambda name: name.split("/"))
    return listing._replace(files={name: listing.files[name] for name in in_order})


def _list_members(label: str, inner: str, archives: Listing) -> Listing:
    from fsspec.utils import glob_translate

    whole = list_archive(*archives.files.values()) if archives.kind == "file" else None
    if whole is None:
        raise CorpusforgeError(f"{archives.label} is not one zip or tar archive")
    inner = inner.removeprefix("./")
    if inner in whole.files:
        return Listing(label, "file", {posixpath.basename(inner): whole.files[inner]})
    root = "".join(f"{part}/" for part in _fixed_part(inner.split("/")) if part)
    patterns = [re.compile(glob_translate(p)) for p in (inner, posixpath.join(inner, "**"))]
    found = {
        name.removeprefix(root): member
        for name, member in whole.files.items()
        if any(pattern.match(name) for pattern in patterns)
    }
    return Listing(label, "glob" if glob.has_magic(inner) else "folder", found)


def _list_local(argument: str) -> Listing | None:
    path = local_path(argument)
    if argument and os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on long names)
        return Listing(argument, "file", {path.name: _local_file(str(path))})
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


def _local_file(path: str) -> ListedFile:
    return ListedFile(path, os.path.realpath(path), Path(path).stat().st_size)


def _expand(pattern: Path, root: Path) -> Iterator[tuple[str, ListedFile]]:
    @cache
    def contents(folder: str) -> dict[str, os.DirEntry[str]] | None:
        """Return the entries of a folder, or None in and under a built one."""
        with os.scandir(root / folder) as entries:
            found = {entry.name: entry for entry in entries}
        hidden = folder and (_is_built_here(found) or contents(posixpath.dirname(folder)) is None)
        return None if hidden else found

    real_folder = cache(lambda folder: os.path.realpath(root / folder))
    # Unlike Path.glob, this leaves out hidden names, as a shell does.
    for match in glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True):  # noqa: PTH207
        name = match.replace(os.sep, "/").rstrip("/")
        folder, _, last = name.rpartition("/")
        if entry := (contents(folder) or {}).get(last):
            yield from _visit(entry, name, real_folder(folder), frozenset())


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[tuple[str, ListedFile]]:
    """Yield the files under a folder. Links are followed, except those that lead back up."""
    real = os.path.realpath(folder)
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in scan}
    if _is_built_here(entries):
        yield prefix, ListedFile(f"{folder}/", real, 0)
    elif real not in above:
        above |= {real}
        for name, entry in entries.items():
            if name.startswith("."):
                slash = "/" if entry.is_dir() else ""
                yield prefix + name + slash, ListedFile(entry.path + slash, entry.path, 0)
            else:
                yield from _visit(entry, prefix + name, real, above)


def _visit(
    entry: os.DirEntry[str], name: str, real_folder: str, above: frozenset[str]
) -> Iterator[tuple[str, ListedFile]]:
    if entry.is_dir():
        yield from _walk(entry.path, f"{name}/", above)
    elif entry.is_symlink():
        yield name, _local_file(entry.path)
    else:
        real = real_folder + os.sep + entry.name
        yield name, ListedFile(entry.path, real, entry.stat().st_size)


def _is_built(names: Collection[str], manifest: Callable[[], ListedFile]) -> bool:
    """Return whether a folder with these entries is the output of a build."""
    if ".corpusforge" in names:
        return True
    has_both = "manifest.json" in names and "tokenizer.json" in names
    return has_both and '"corpusforge":' in read_head(manifest()).text


def _is_built_here(entries: Mapping[str, os.DirEntry[str]]) -> bool:
    return _is_built(entries, lambda: _local_file(entries["manifest.json"].path))


def _list_remote(url: str) -> Listing | None:
    files, path = file_system(url)
    label, path, commit = redact(url), path.rstrip("/"), None
    files.invalidate_cache()
    if url.startswith("hf://"):
        path, commit = _at_one_commit(files, path)

    def location(label: str, path: str, info: Mapping[str, Any]) -> ListedFile:
        return ListedFile(label, path, info["size"] or 0, url, listed_version(info), commit)

    root = "/".join(_fixed_part(path.split("/")))
    try:
        info = files.info(path)  # unlike `isfile` and `find`, this says why there is nothing
    except FileNotFoundError:
        if is_web(url) or root == path:
            raise
    else:
        if info["type"] == "file":
            name = posixpath.basename(redact(path))
            return Listing(label, "file", {name: location(label, path, info)})
    matches = {path: {"type": "directory"}} if root == path else files.glob(path, detail=True)
    found: dict[str, Any] = {}
    for match, info in matches.items():
        found |= files.find(match, detail=True) if info["type"] == "directory" else {match: info}
    inner, chained, outer = label.rpartition("::") if "::" in label else (label, "", "")
    folder = "/".join(_fixed_part(inner.removesuffix("/").split("/")))
    listed = {
        name: location(f"{folder}/{name}{chained}{outer}", match, info)
        for match, info in found.items()
        if (name := match.removeprefix(root).lstrip("/")) and not name.endswith("/")
    }
    return Listing(label, "folder" if root == path else "glob", _visible(listed))


def _at_one_commit(files: Any, path: str) -> tuple[str, str | None]:
    """Return a Hub path fixed to its branch's commit, and that commit. A branch may move."""
    from huggingface_hub import HfApi

    place = files.resolve_path(path)
    if not hasattr(place, "revision"):  # a bucket
        return path, None
    hub = HfApi(files.endpoint, files.token)
    commit = hub.repo_info(place.repo_id, revision=place.revision, repo_type=place.repo_type).sha
    kind = "" if place.repo_type == "model" else f"{place.repo_type}s/"
    return f"{kind}{place.repo_id}@{commit}/{place.path_in_repo}".rstrip("/"), commit


def _visible(files: Files) -> dict[str, ListedFile]:
    """Return what `_walk` would find among these files."""
    children: dict[str, set[str]] = {}
    for name in files:
        parts = name.split("/")
        for depth, part in enumerate(parts):
            children.setdefault("/".join([*parts[:depth], ""]), set()).add(part)
    built = tuple(
        folder
        for folder, inside in children.items()
        if _is_built(inside, partial(files.__getitem__, f"{folder}manifest.json"))
    )
    found = {}
    for name, location in files.items():
        shown = next(filter(name.startswith, built), name)
        shown = hidden[0] if (hidden := _HIDDEN.match(shown)) else shown
        found[shown] = location._replace(label=location.label.replace(name, shown, 1))
    return found
