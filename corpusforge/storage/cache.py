"""Downloaded files, up to a limit, shared by all the processes of a machine.

A file is named by its size and checksum, and is written, mapped and removed only under a lock
of its own. The locks die with their process, so a kill leaves nothing that needs clearing up.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from corpusforge.storage.urls import local_path

CACHE_BYTES = 20 * 10**9


def cache_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Return the `given` folder, or else $CORPUSFORGE_CACHE, or else one in the user's cache."""
    if folder := given or os.environ.get("CORPUSFORGE_CACHE"):
        return local_path(folder).absolute()
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "corpusforge").absolute()


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None, limit: int) -> None:
        self.folder, self._limit = cache_folder(folder), limit
        self._files, self._locks = self.folder / "shards", self.folder / "locks"

    @contextmanager
    def holding(
        self,
        size: int,
        checksum: str,
        is_whole: Callable[[Path], bool],
        download: Callable[[Path], None],
    ) -> Iterator[Path]:
        """Yield a whole copy, which stays until the block ends. `download` checks its work."""
        path = self._files / f"{size}-{int(checksum, 16):032x}"
        for folder in self._files, self._locks:
            folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._locks / path.name):
            if not is_whole(path):
                partial = path.with_suffix(".partial")
                with FileLock(self._locks / "room"):
                    path.unlink(missing_ok=True)
                    partial.touch()  # by its name, it takes up its full size from now on
                    self._make_room(path.name)
                try:
                    download(partial)
                    with FileLock(self._locks / "room"):
                        partial.replace(path)
                finally:
                    with FileLock(self._locks / "room"):
                        partial.unlink(missing_ok=True)
            path.touch()
            yield path

    def _make_room(self, own: str) -> None:
        """Remove the files that were used longest ago, but none that someone is working on."""
        paths = sorted(self._files.glob("[0-9]*-*"), key=_last_use)
        excess = sum(map(_size_of, paths)) - self._limit
        for path in paths:
            if excess > 0 and path.stem != own:
                with suppress(Timeout), FileLock(self._locks / path.stem, timeout=0):
                    path.unlink(missing_ok=True)
                    excess -= _size_of(path)


def _size_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


def _last_use(path: Path) -> int:
    return 0 if path.suffix else path.stat().st_mtime_ns
