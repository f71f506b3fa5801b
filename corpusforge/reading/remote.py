"""A built folder at any fsspec URL, read through the cache."""

import os
import posixpath
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from corpusforge.errors import CorpusforgeError
from corpusforge.locations.outages import expect
from corpusforge.locations.paths import local_path
from corpusforge.locations.urls import is_web
from corpusforge.reading.cache import Cache
from corpusforge.reading.folders import Folder
from corpusforge.reading.order import SHARDS_IN_USE
from corpusforge.store.files import File, atomically, write_bytes
from corpusforge.store.locations import Url
from corpusforge.store.manifest import MANIFEST, Manifest, read_manifest

_REQUESTS_AT_ONCE = 16


class RemoteFolder(Folder):
    """`path` is a local folder with the manifest and side files, such as the tokenizer."""

    def __init__(self, url: str, cache: str | os.PathLike[str] | None, cache_bytes: int) -> None:
        self._url, self.name = Url(url), str(Url(url))
        cache = local_path(cache or _default_cache()).absolute()
        absent = "is missing: the folder is unfinished, or no dataset"
        manifest = self._reach(MANIFEST, lambda files, path: files.cat_file(path), absent)
        self.path = cache / "datasets" / xxhash.xxh3_128_hexdigest(manifest)
        write_bytes(self.path, MANIFEST, manifest)
        self.manifest = self._read_manifest()
        sizes = sorted(shard.size for shard in self.manifest.shards)
        if cache_bytes < (needed := sum(sizes[-SHARDS_IN_USE:])):
            raise CorpusforgeError(
                f"{self.name} needs room for {SHARDS_IN_USE} shards: "
                f"raise cache_bytes to {needed:,}"
            )
        if cache_bytes < sum(sizes):  # a mapped file keeps its disk space after it is removed
            self.mapped_shards = min(
                max(cache_bytes // sizes[-1], SHARDS_IN_USE), Folder.mapped_shards
            )
        self._cache, self._found = Cache(cache, cache_bytes), set[str]()
        for file in self.manifest.side_files:
            if file.problem_in(self.path):
                with atomically(self.path / file.path) as partial:
                    self._download(file, partial)
            self._found.add(file.path)
        self._read_manifest()  # one without a seal is checked against its tokenizer

    def _read_manifest(self) -> Manifest:
        try:
            return read_manifest(self.path)
        except CorpusforgeError as error:
            raise CorpusforgeError(str(error).replace(str(self.path), self.name)) from None

    def require(self, files: Iterable[File]) -> None:
        """A listing vouches for a thousand files in one request. Any others are asked about."""
        new = [file for file in files if file.path not in self._found]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            folders = {posixpath.dirname(file.path) for file in new}
            listed = set[tuple[str, int]]().union(*pool.map(self._list, folders))
            list(pool.map(self._require_size, [f for f in new if (f.path, f.size) not in listed]))
        self._found.update(file.path for file in new)

    @contextmanager
    def holding(self, file: File) -> Iterator[Path]:
        with self._cache.holding(file, self._download) as path:
            yield path

    def version(self, status: os.stat_result) -> tuple[int, ...]:
        return (status.st_size,)  # the cache touches what it hands out

    def fetch_ahead(self, files: Sequence[File]) -> None:
        def fetch() -> None:
            for file in files:
                # Any failure will come again, and be raised, when the file is needed.
                with suppress(CorpusforgeError, OSError), self.holding(file):
                    pass

        threading.Thread(target=fetch, name="corpusforge-download", daemon=True).start()

    def _list(self, folder: str) -> set[tuple[str, int]]:
        """Paths and sizes. A web server has no listing, and a reader may lack the right to one."""
        if not is_web(self._url.root):
            with suppress(CorpusforgeError):
                entries = self._reach(folder, lambda files, path: files.ls(path, detail=True))
                return {(f"{folder}/{posixpath.basename(e['name'])}", e["size"]) for e in entries}
        return set()

    def _require_size(self, file: File) -> None:
        size = self._reach(file.path, lambda files, path: files.size(path))
        if size not in (file.size, None):  # a web server need not say
            raise self._error(file.path, f"has {size:,} bytes, not {file.size:,}: copy it again")

    def _download(self, file: File, target: Path) -> None:
        expect(self.name)  # though perhaps not in this process
        self._reach(file.path, lambda files, path: files.get_file(path, str(target)))
        if problem := file.model_copy(update={"path": target.name}).problem_in(target.parent):
            raise self._error(file.path, f"{problem}: copy it again")

    def _reach(
        self,
        path: str,
        request: Callable[[Any, str], Any],
        if_missing: str = "is missing: copy it again",
    ) -> Any:
        try:
            return (self._url / path).reach(request)
        except FileNotFoundError:
            raise self._error(path, if_missing) from None

    def _error(self, path: str, problem: str) -> CorpusforgeError:
        return CorpusforgeError(f"{self.name}/{path} {problem}")


def _default_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CORPUSFORGE_CACHE") or home / "corpusforge")
