"""A large input is checksummed in blocks."""

import zipfile

import pytest
import xxhash

from corpusforge.dedup.items import open_benchmarks
from corpusforge.errors import CorpusforgeError
from corpusforge.sources import checksums
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.store.corpus_record import Corpus

TEXT = b"The tide came in at six.\n" * 12


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(checksums, "_BLOCK_BYTES", 100)


@pytest.mark.parametrize("size", [101, 200, 300])
def test_blocks_read_side_by_side_or_in_order_give_one_checksum(tmp_path, size):
    (tmp_path / "tide.txt").write_bytes(TEXT[:size])
    with zipfile.ZipFile(tmp_path / "tide.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tide.txt", TEXT[:size])
    blocks = [xxhash.xxh3_128_hexdigest(TEXT[:size][at : at + 100]) for at in range(0, size, 100)]

    for name in "tide.txt", "tide.zip":
        [found] = open_sources([tmp_path / name], Input()).fingerprints()
        assert found["xxh3_128"] == "blocks:" + xxhash.xxh3_128_hexdigest("".join(blocks).encode())


@pytest.mark.parametrize(
    ("ours", "theirs", "is_shared"),
    [
        (("blocks:a", 300), ("blocks:a", 300), True),
        (("blocks:a", 300), ("blocks:b", 300), False),
        (("blocks:a", 300), ("whole", 300), True),
        (("blocks:a", 300), ("whole", 301), False),
        (("whole", 300), ("another", 300), False),
    ],
)
def test_the_leak_check_knows_a_file_that_an_earlier_release_checksummed(ours, theirs, is_shared):
    inputs = ([{"xxh3_128": checksum, "size": size}] for checksum, size in (ours, theirs))
    assert (
        Corpus.shares_a_file(*(Corpus.model_construct(inputs=own) for own in inputs)) == is_shared
    )


def test_large_benchmarks_of_one_size_are_told_apart(tmp_path):
    (tmp_path / "tide.txt").write_bytes(TEXT)
    (tmp_path / "loud.txt").write_bytes(TEXT.upper())

    assert len({open_benchmarks([path], Input()).fingerprint for path in tmp_path.iterdir()}) == 2


@pytest.mark.parametrize("size", [50, 199, 201, 300])
def test_a_file_that_has_grown_or_shrunk_since_it_was_listed_is_refused(tmp_path, size):
    (path := tmp_path / "tide.txt").write_bytes(TEXT[:200])
    sources = open_sources([path], Input())
    path.write_bytes(TEXT[:size])

    with pytest.raises(CorpusforgeError, match="changed during the build"):
        sources.fingerprints()
