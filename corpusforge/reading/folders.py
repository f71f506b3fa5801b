"""A built folder to read, on a disk or at a URL. Each file is checked before it is used."""

import os
import posixpath
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.reading.order import SHARDS_IN_USE
from corpusforge.storage.cache import CACHE_BYTES, Cache
from corpusforge.storage.location import Place, locate, on_disk
from corpusforge.storage.retry import mark_reachable
from corpusforge.storage.urls import is_web
from corpusforge.store.corpus_record import Part
from corpusforge.store.files import File, require_sound
from corpusforge.store.holdout import Hashed
from corpusforge.store.manifest import read_manifest
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.store.verdicts import DocumentStatus
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.tokenizer_config import TOKENIZER

_MOST_MAPS = 8192  # Linux allows a process 65,530


class Folder:
    """The files of a built folder. Those at a URL are downloaded into the cache as they are needed.

    `local` is a folder on this machine with the side files, such as the tokenizer: the built
    folder itself, or a copy of those in the cache.
    """

    def __init__(
        self,
        place: Place,
        cache: str | os.PathLike[str] | None = None,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self.location = locate(place, prefers_fsspec=True)
        self.name, self.mapped_shards = str(self.location), _MOST_MAPS
        self._cache: Cache | None = None
        self._found = set[str]()
        self._checked: dict[str, tuple[int, ...]] = {}
        with self.location.reading():
            self.manifest = read_manifest(self.location)
        self.is_remote = not self.location.path
        if path := self.location.path:
            self.location = self.local = on_disk(path.absolute())
        else:
            self._cache = Cache(cache, int(cache_bytes))
            self._fetch_side_files(self._cache.folder / "datasets")
            self._require_room(int(cache_bytes))

    @property
    def tokenizer(self) -> Tokenizer:
        return stored_tokenizer(self.local, self.manifest)

    @cached_property
    def has_corpus(self) -> bool:
        """Whether `corpus/` is there. A folder can be trained on without it."""
        first = self.manifest.corpus.parts[0].path
        with self.location.reading():  # a web server knows of files, but not of folders
            return (self.location / first).exists() or (self.location / "corpus").is_dir()

    def require(self, files: Iterable[File]) -> None:
        """Fail now for a file that is missing or has the wrong size.

        A listing vouches for a thousand files in one request. Any others are asked about.
        """
        new = [file for file in files if file.path not in self._found]
        subfolders = {posixpath.dirname(file.path) for file in new}
        listed = set[tuple[str, int | None]]().union(*self.location.map(self._list, subfolders))
        self.location.map(self._require_size, [f for f in new if (f.path, f.size) not in listed])
        self._found.update(file.path for file in new)

    @contextmanager
    def holding(self, file: File) -> Iterator[Path]:
        """Yield a path on this machine at which the file is whole until the block ends."""
        if self._cache:
            steps = partial(_is_whole, file), partial(self._download, file)
            with self._cache.holding(file.size, file.xxh3_128, *steps) as path:
                yield path
            return
        self._require_size(file)
        status = (path := (self.local / file.path).path).stat()
        # The checksum is computed once, and again if the file is written to.
        if self._checked.get(file.path) != (version := (status.st_ino, *self.version(status))):
            file.checked(self.local)
            self._checked[file.path] = version
        yield path

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        """Open a file to read a few ranges of it, unchecked, with no download if that can be."""
        if not self.location.has_ranges:
            with self.holding(file) as path, path.open("rb") as stream:
                yield stream
            return
        try:
            with (place := self.location / file.path).open() as stream:
                yield stream
        except Exception:  # that of a store, or of a reader that met damage
            with self.holding(file), place.reading():  # the first names any damage
                raise

    def verdicts(self, part: Part, hashes: Hashed) -> DocumentStatus:
        """Return which documents of a part are held out or removed, given their hashes."""
        if not part.verdicts:
            return DocumentStatus.keeping(self.manifest.holdout.holds(hashes))
        with self.holding(part.verdicts) as path:
            return DocumentStatus.read(on_disk(path))

    def version(self, status: os.stat_result) -> tuple[int, ...]:
        """Return what changes when a held file is written to. The cache touches its own."""
        return (status.st_size,) if self._cache else (status.st_size, status.st_mtime_ns)

    def fetch_ahead(self, files: Sequence[File]) -> None:
        """Begin to download these files, if they are at a URL."""

        def fetch() -> None:
            for file in files:
                # Any failure will come again, and be raised, when the file is needed.
                with suppress(CorpusforgeError, OSError), self.holding(file):
                    pass

        if self._cache:  # a daemon, so that no download delays the end of the program
            threading.Thread(target=fetch, name="corpusforge-download", daemon=True).start()

    def _fetch_side_files(self, copies: Path) -> None:
        checksums = " ".join(file.xxh3_128 for file in self.manifest.side_files)
        self.local = on_disk(copies / xxhash.xxh3_128_hexdigest(checksums.encode()))
        for file in self.manifest.side_files:
            if file.problem_in(self.local):
                with (self.local / file.path).writing() as target:
                    self._download(file, target)
            self._found.add(file.path)

    def _require_room(self, cache_bytes: int) -> None:
        sizes = sorted(shard.size for shard in self.manifest.shards)
        if cache_bytes < (needed := sum(sizes[-SHARDS_IN_USE:])):
            raise CorpusforgeError(
                f"{self.name} needs room for {SHARDS_IN_USE} shards: "
                f"raise cache_bytes to {needed:,}"
            )
        if cache_bytes < sum(sizes):  # a mapped file keeps its disk space after it is removed
            self.mapped_shards = min(max(cache_bytes // sizes[-1], SHARDS_IN_USE), _MOST_MAPS)

    def _list(self, subfolder: str) -> set[tuple[str, int | None]]:
        """Return paths and sizes. A web server has no listing, and a reader may be refused one."""
        if not is_web(self.location.root):
            with suppress(CorpusforgeError), self.location.reading():
                sizes = (self.location / subfolder).sizes()
                return {(posixpath.join(subfolder, name), size) for name, size in sizes.items()}
        return set()

    def _require_size(self, file: File) -> None:
        with (place := self.location / file.path).reading():
            require_sound(place, file.size_problem(place))

    def _download(self, file: File, target: Path) -> None:
        mark_reachable(self.name)  # it has answered, though perhaps not in this process
        try:
            with (source := self.location / file.path).reading():
                source.copy_to(target)
        except FileNotFoundError:
            require_sound(source, "is missing")
        require_sound(source, file.problem_at(on_disk(target)))


def _is_whole(file: File, path: Path) -> bool:
    return not file.problem_at(on_disk(path))


def widest_folder(folders: Sequence[Folder]) -> Folder:
    """Return the folder with the most tokens, if the others lack nothing but some added ones."""
    widest = max(folders, key=lambda folder: folder.manifest.vocabulary_size)
    others = {folder.manifest.side_file(TOKENIZER).xxh3_128: folder for folder in folders}
    del others[widest.manifest.side_file(TOKENIZER).xxh3_128]
    for other in others.values():
        if why := difference(widest.tokenizer, other.tokenizer, "steps"):
            raise CorpusforgeError(
                f"{widest.name} and {other.name} have different tokenizers ({why}): build both "
                "with the same --tokenizer"
            )
    return widest


def frame_difference(one: Folder, other: Folder) -> str | None:
    """Return how two folders differ in the tokens around a document, or None if they do not."""
    ours, theirs = one.manifest.frame, other.manifest.frame
    if (ours.opening, ours.closing) == (theirs.opening, theirs.closing):
        return None
    return (
        f"{one.name} and {other.name} have different frames, with different start or end tokens "
        f"({one.tokenizer.spell_frame(ours)}; {other.tokenizer.spell_frame(theirs)})"
    )


def require_one_frame(one: Folder, other: Folder) -> None:
    """Refuse two folders that differ in the tokens around a document."""
    if problem := frame_difference(one, other):
        raise CorpusforgeError(
            f"{problem}: build one again from its folder, with the other's recipe and "
            "text.special_tokens"
        )
