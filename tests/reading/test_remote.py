"""Shards at a URL: the same batches, through a cache that is bounded, checked and shared."""

import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, islice
from unittest.mock import Mock

import fsspec
import pytest

from corpusforge import CorpusforgeError, load
from corpusforge.reading.order import SHARDS_IN_USE
from tests.building import ROOT
from tests.reading.support import copy_of, global_batches, loader, many_shards, rows_in
from tests.reading.test_damage import SHARD, alter, edit_manifest


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, target):
        if self.path.startswith("/train/"):
            self.server.downloads.append(self.path)
            if self.server.stalls:
                target.write(source.read(100))
                self.server.stalled.set()
                self.server.released.wait(60)
                return
        with suppress(ConnectionError):
            super().copyfile(source, target)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    folder = copy_of(many_shards())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        server.downloads, server.stalls = [], False
        server.stalled, server.released = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.released.set()
        finish_downloads()
        server.shutdown()


def finish_downloads():
    for thread in threading.enumerate():
        if thread.name == "corpusforge-download":
            thread.join()


def least_room():
    return sum(sorted(s.size for s in load(many_shards()).manifest.shards)[-SHARDS_IN_USE:])


def test_a_small_cache_gives_the_local_batches_and_keeps_to_its_limit(tmp_path):
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").put(str(many_shards()), url, recursive=True)
    data, seen = load(url, cache=tmp_path, cache_bytes=least_room()), []
    assert sum(shard.size for shard in data.shards) > 2 * least_room()
    for batch in loader(data, 16, epochs=2):
        seen.append(rows_in(batch))
        finish_downloads()
        assert sum(path.stat().st_size for path in tmp_path.glob("shards/*")) <= least_room()
    assert seen == global_batches(many_shards(), 16, epochs=2)
    assert (data.folder / "tokenizer.json").is_file()
    with pytest.raises(CorpusforgeError, match=f"raise cache_bytes to {least_room():,}"):
        load(url, cache=tmp_path, cache_bytes=least_room() - 1)


@pytest.mark.parametrize("may_list", [True, False])
def test_a_listing_spares_a_request_for_each_shard(tmp_path, monkeypatch, may_list):
    url, store, asked = f"memory://{tmp_path.name}", fsspec.filesystem("memory"), []
    store.put(str(many_shards()), url, recursive=True)
    info = type(store).info
    monkeypatch.setattr(type(store), "info", lambda *given: asked.append(given[1]) or info(*given))
    if not may_list:
        monkeypatch.setattr(type(store), "ls", Mock(side_effect=PermissionError))

    shards = load(url, cache=tmp_path).shards
    assert sum("/train/" in path for path in asked) == (0 if may_list else len(shards))
    store.pipe(f"{url}/{SHARD}", b"cut")
    with pytest.raises(CorpusforgeError, match=f"{SHARD} has 3 bytes"):
        load(url, cache=tmp_path)
    store.rm_file(f"{url}/{SHARD}")
    with pytest.raises(CorpusforgeError, match=f"{SHARD} is missing"):
        load(url, cache=tmp_path)


def test_a_shard_is_downloaded_once_unless_its_copy_is_damaged(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CORPUSFORGE_CACHE", str(tmp_path))
    expected, shards = global_batches(many_shards(), 16, epochs=2), len(load(many_shards()).shards)
    assert global_batches(server.url, 16, world_size=2, epochs=2, workers=2) == expected
    finish_downloads()
    assert len(server.downloads) == shards
    alter(next(tmp_path.glob("shards/*")))
    assert global_batches(server.url, 16, epochs=2) == expected
    assert len(server.downloads) == shards + 1


@pytest.mark.parametrize("is_mixed", [False, True])
def test_each_machine_downloads_mainly_its_own_shards(server, tmp_path, is_mixed):
    shards, rows = load(many_shards()).shards, []
    for rank in range(4):
        data = load(server.url, cache=tmp_path / str(rank))
        sources = {data: 0.999, many_shards(documents=30): 0.001} if is_mixed else data
        server.downloads.clear()
        steps = len(data) // 16 - 1
        batches = loader(sources, 16, rank=rank, world_size=4, machines=4, steps=steps)
        rows += [row for batch in batches for row in batch.indices[batch.sources == 0].tolist()]
        finish_downloads()
        assert len(server.downloads) <= len(shards) / 4 + 8 < 0.75 * len(shards)
    assert len(set(rows)) == len(rows) > 0.95 * len(data)


def test_an_order_by_machine_has_every_row_and_resumes_on_any_ranks():
    folder, options = many_shards(), {"machines": 3, "drop_last": False}
    whole = global_batches(folder, 12, 3, **options)
    usual = global_batches(folder, 12, drop_last=False)
    assert whole != usual and {*chain(*whole)} == {*chain(*usual)}
    stopped = loader(folder, 12, **options)
    next(islice(stopped, 4, None))
    for ranks in 1, 2, 6:
        resumed = global_batches(folder, 12, ranks, stopped.state_dict(), **options)
        assert resumed[:-1] == whole[5:-1] and {*resumed[-1]} == {*whole[-1]}
    with pytest.raises(CorpusforgeError, match="saved with machines=3, not 1"):
        loader(folder, 12, drop_last=False).load_state_dict(stopped.state_dict())


def test_after_a_kill_two_readers_share_the_cache_with_no_clean_up(server, tmp_path):
    script = (
        "import corpusforge\n"
        f"cache = dict(cache={str(tmp_path)!r}, cache_bytes={least_room()})\n"
        f"data = corpusforge.load({server.url!r}, **cache)\n"
        "print([int(b['input_ids'].sum()) for b in corpusforge.Loader(data, 16, tensors='numpy')])"
    )
    start = partial(
        subprocess.Popen, [sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=ROOT
    )
    expected = str([int(batch["input_ids"].sum()) for batch in loader(many_shards(), 16)])
    server.stalls = True
    with start() as killed:
        stalled = server.stalled.wait(120)
        killed.kill()
    assert stalled and list(tmp_path.glob("shards/*.partial"))
    server.stalls = False
    for reader in [start(), start()]:
        assert reader.communicate(timeout=120)[0].decode().strip() == expected
    assert sum(path.stat().st_size for path in tmp_path.glob("shards/*")) <= least_room()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / SHARD).unlink(), f"/{SHARD} is missing"),
        (lambda folder: (folder / SHARD).write_bytes(b"cut"), f"/{SHARD} has 3 bytes"),
        (lambda folder: alter(folder / "tokenizer.json"), "/tokenizer.json does not match"),
        (
            lambda folder: (folder / "manifest.json").unlink(),
            " is not a built dataset: it has no manifest.json",
        ),
        (lambda f: edit_manifest(f, lambda m: m.update(format_version=9)), " has format version 9"),
    ],
)
def test_damage_is_named_by_its_url_at_load(server, tmp_path, damage, message):
    damage(server.folder)
    with pytest.raises(CorpusforgeError, match=server.url + message):
        load(server.url, cache=tmp_path)


def test_an_altered_shard_is_named_and_not_kept(server, tmp_path):
    alter(server.folder / SHARD)
    data = load(server.url, cache=tmp_path)
    with pytest.raises(CorpusforgeError, match=f"{server.url}/{SHARD} does not match"):
        data.batch([data.shards[0].rows])
    assert not list(tmp_path.glob("shards/*"))


def test_an_unknown_protocol_is_one_line(tmp_path):
    with pytest.raises(CorpusforgeError, match=r"cannot read nowhere://data/manifest.json: .*$"):
        load("nowhere://data", cache=tmp_path)
