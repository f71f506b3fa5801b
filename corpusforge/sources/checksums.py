"""An input file's checksum. A large file's is made of its blocks', so that all cores take part."""

import os
from functools import partial
from typing import IO

import xxhash

from corpusforge.sources.slices import MAX_THREADS, SLICE_BYTES
from corpusforge.sources.streams import CHUNK_BYTES
from corpusforge.storage.listing import ListedFile, require_listed_size
from corpusforge.storage.threads import work_ahead

_BLOCK_BYTES = 16 << 20


def checksum_of(location: ListedFile) -> dict[str, str]:
    starts = range(0, max(location.size, 1), _BLOCK_BYTES)
    if len(starts) > 1 and location.has_ranges:
        threads = min(os.cpu_count() or 1, MAX_THREADS)
        digests = list(work_ahead(partial(_digest_at, location), starts, threads))
    else:
        with location.open() as stream:
            digests = [_digest(location, stream, start) for start in starts]
    if len(digests) == 1:
        return {"xxh3_128": digests[0]}
    # Under the same key, which every release looks for to tell inputs apart.
    return {"xxh3_128": "blocks:" + xxhash.xxh3_128_hexdigest("".join(digests).encode())}


def _digest_at(location: ListedFile, start: int) -> str:
    with location.open() as stream:
        stream.seek(start)
        return _digest(location, stream, start)


def _digest(location: ListedFile, stream: IO[bytes], start: int) -> str:
    """Return the digest of a block. The last goes on to the end, whatever size was listed."""
    digest, is_last = xxhash.xxh3_128(), start + _BLOCK_BYTES >= location.size
    step, left = SLICE_BYTES if location.url else CHUNK_BYTES, _BLOCK_BYTES
    while data := stream.read(step if is_last else min(step, left)):
        digest.update(data)
        left -= len(data)
    if is_last and location.has_ranges:
        require_listed_size(location, stream.tell())
    return digest.hexdigest()
