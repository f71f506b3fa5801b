"""identities/*.bin: which documents a folder trains on and holds out, even without `corpus/`.

A file has little-endian 64-bit identities: those of validation, and then those of training, each
in ascending order. Validation usually has the least ones, so a reader seldom needs much of it.
"""

from collections.abc import Iterator
from io import BytesIO

import numpy as np

from corpusforge.kernels.arrays import UInt64s
from corpusforge.storage.location import Location
from corpusforge.store.files import require_sound, write_chunks
from corpusforge.store.manifest import IdentityFile

_TYPE = np.dtype("<u8")
_FIRST_READ = 1 << 13  # identities; each later read is twice as long


def write_identities(folder: Location, path: str, held: UInt64s, trained: UInt64s) -> IdentityFile:
    """Write the sorted identities of some parts' validation and training documents."""
    file = write_chunks(folder, path, (own.astype(_TYPE).tobytes() for own in (held, trained)))
    return IdentityFile(
        **dict(file),
        held_out=len(held),
        most_held_out=f"{int(held.max(initial=0)):016x}",
        least_trained=f"{int(trained.min(initial=2**64 - 1)):016x}",
    )


def read_held_out(folder: Location, file: IdentityFile) -> UInt64s:
    """Return the identities of a file's validation documents."""
    return np.concatenate([np.empty(0, _TYPE), *_read(folder, file, 0, file.held_out, 2**64)])


def read_trained(folder: Location, file: IdentityFile, most: int) -> Iterator[UInt64s]:
    """Yield runs of a file's training identities, which hold all of those up to `most`."""
    return _read(folder, file, file.held_out, file.size // _TYPE.itemsize, most)


def _read(
    folder: Location, file: IdentityFile, start: int, stop: int, most: int
) -> Iterator[UInt64s]:
    place, length = folder / file.path, _FIRST_READ
    with place.reading():
        require_sound(place, file.size_problem(place))
        with place.open() if place.has_ranges else BytesIO(place.read_bytes()) as stream:
            stream.seek(start * _TYPE.itemsize)
            while start < stop:
                count = min(length, stop - start)
                yield (run := np.frombuffer(stream.read(count * _TYPE.itemsize), _TYPE))
                start, length = stop if int(run[-1]) > most else start + count, 2 * length
