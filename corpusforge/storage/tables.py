"""Tables that are slow to compute, kept in the cache folder for later processes.

A file is named by a digest of all that its tables depend on. It holds a checksum and then plain
arrays, so reading it runs nothing, and one that is damaged is made again.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from corpusforge.storage.cache import cache_folder
from corpusforge.version import __version__

Tables = dict[str, NDArray[Any]]

_MOST_BYTES, _LEAST_COUNTED = 500 * 10**6, 10**6  # of all files, and of each, to bound their number
_CHECKSUM_BYTES = 16


def cached_tables(make: Callable[[], Tables], *key: object) -> Tables:
    """Return what `make` gives. It may depend only on this release and the `repr` of `key`."""
    name = xxhash.xxh3_128_hexdigest(repr((_release(), key)).encode()) + ".corpusforge"
    with suppress(OSError, RuntimeError, ValueError):  # RuntimeError: the user has no home
        return _read(cache_folder() / "tables" / name)
    tables = make()
    with suppress(OSError, RuntimeError):
        _write(cache_folder() / "tables" / name, tables)
    return tables


@cache
def _release() -> str:
    """Return the version, with a digest of the source that makes tables, which may be edited."""
    sources = sorted(Path(__file__).parent.with_name("text").rglob("*.py"))
    return __version__ + xxhash.xxh3_64_hexdigest(b"".join(map(Path.read_bytes, sources)))


def _checksum(path: Path, content: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(content, xxhash.xxh64_intdigest(path.name.encode()))


def _read(path: Path) -> Tables:
    file = io.BytesIO(content := path.read_bytes())
    if file.read(_CHECKSUM_BYTES) != _checksum(path, memoryview(content)[_CHECKSUM_BYTES:]):
        raise ValueError(f"{path} is damaged")
    with suppress(OSError):  # a folder that is only readable still serves
        path.touch()
    return {name: np.load(file, allow_pickle=False) for name in np.load(file).tolist()}


def _write(path: Path, tables: Tables) -> None:
    """Write the file, and remove those that were used longest ago if the folder is too full."""
    content = io.BytesIO()
    for array in np.array(list(tables)), *tables.values():
        np.save(content, array, allow_pickle=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    # No lock is needed: all writers write the same bytes, and half a file fails its checksum.
    with path.open("wb") as file:
        file.writelines([_checksum(path, content.getbuffer()), content.getbuffer()])
    room, ours = _MOST_BYTES, path.parent.glob("*" + path.suffix)  # the user may have files there
    for other in sorted(ours, key=lambda other: -other.stat().st_mtime_ns):
        if (room := room - max(other.stat().st_size, _LEAST_COUNTED)) < 0:
            other.unlink()
