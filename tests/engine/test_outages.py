"""Stores that throttle, go down or refuse. The ten minutes of patience are scaled to seconds."""

import random
import shutil
import time
import traceback
from collections import Counter

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from corpusforge import CorpusforgeError, Loader, inspect, load
from corpusforge.dedup import find
from corpusforge.engine.verify import verify
from corpusforge.jobs.exchange import Range
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from corpusforge.storage import retry, urls
from corpusforge.storage.location import locate
from corpusforge.text.tokenizer import Tokenizer
from tests.building import write_jsonl
from tests.clouds import cloud
from tests.engine.support import After, build, contents, exit_code, fork, interrupt
from tests.engine.test_object_storage import files_of, objects, source  # noqa: F401
from tests.gateway import gateway
from tests.s3 import ACCESS_KEY, SECRET_KEY, send_to
from tests.sources.helpers import read, refusal
from tests.sources.samples import CONTENTS, PACKERS, TEXTS
from tests.sources.web import serving


@pytest.fixture(autouse=True)
def scaled(monkeypatch, tmp_path):
    monkeypatch.setenv("CORPUSFORGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 20.0)
    monkeypatch.setattr(urls, "_ATTEMPTS", 1)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def store(bucket, monkeypatch):
    with gateway(bucket.endpoint) as server:
        send_to(monkeypatch, server.url)
        yield server


def fail(server, fault, until=lambda: False):
    server.fault = lambda _: None if until() else fault


def in_turn(*faults):
    left = list(faults)
    return lambda _: left.pop(0) if left else None


def test_a_build_outlasts_failures_of_any_request(source, out, bucket, store):  # noqa: F811
    for folder in "abc":
        bucket.put(f"in/{folder}/text.jsonl", source.read_bytes().replace(b"tide", folder.encode()))
    build(f"{bucket.url}/in", out)
    rng, faults = random.Random(0), [503, 500, "drop", "cut", "unanswered", *[None] * 35]
    store.fault = lambda _: rng.choice(faults)
    build(f"{bucket.url}/in", f"{bucket.url}/out", workers=2)
    assert objects(bucket) == files_of(out)


def test_inspect_outlasts_failures_and_a_refusal_shows_no_secret(source, out, bucket, store):  # noqa: F811
    url = f"s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket.name}/out?region=us-east-1"
    build(source, out)
    for path, data in files_of(out).items():
        bucket.put(f"out/{path}", data)
    rng, faults = random.Random(0), [503, 500, "drop", "cut", *[None] * 20]
    store.fault = lambda _: rng.choice(faults) if store.requests[1:] else None
    assert inspect(url).html() == inspect(out).html()
    shutil.rmtree(out.with_name("cache"))
    for name in "manifest.json", "tokenizer.json", "shard-00000", "part-00001":
        store.fault = lambda request, name=name: 403 if name in request.path else None
        named = ": " if name == "manifest.json" else f"/.*{name}"
        with pytest.raises(CorpusforgeError, match=f"cannot read {bucket.url}/out{named}") as own:
            inspect(url)
        assert SECRET_KEY not in "".join(traceback.format_exception(own.value))


def test_a_build_and_a_loader_wait_and_say_so(source, out, bucket, store, caplog):  # noqa: F811
    def outage(fault, notice):
        retry._last_notices.clear()
        fail(store, fault, lambda: f"{bucket.url} {notice}. Waiting" in caplog.text)

    url, throttle = f"{bucket.url}/out", lambda: outage(503, "is throttling or failing")
    build(source, url, progress=After("Writing train", 1, throttle))
    assert "is throttling" in caplog.text

    build(source, out)
    data = load(url, cache=out.with_name("cache"))
    outage("drop", "does not answer")
    there, here = (
        [b["input_ids"].tolist() for b in Loader(d, 8, tensors="numpy")] for d in (data, out)
    )
    assert there == here and f"{bucket.url} does not answer. Waiting" in caplog.text


def test_patience_ends_once_and_the_work_is_kept(source, bucket, store, written, monkeypatch):  # noqa: F811
    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr("corpusforge.storage.lock._MISSED_RENEWALS", -1)  # the claim is left behind
    url, outage = f"{bucket.url}/out", After("Writing train", 1, lambda: fail(store, 503))
    with pytest.raises(CorpusforgeError, match=r"did not help.*keeps finished work"):
        build(source, url, progress=outage)
    store.fault = in_turn()
    build(source, url)
    assert len(written) == len(set(written))


@pytest.mark.parametrize(
    "is_refused",
    [lambda r: "x-amz-copy-source" in r.headers, lambda r: r.command == "DELETE"],
    ids=["copy", "delete"],
)
def test_a_store_that_cannot_publish_is_refused_first(is_refused, source, bucket, store, written):  # noqa: F811
    store.fault = lambda request: 403 if is_refused(request) else None
    with pytest.raises(CorpusforgeError, match=f"cannot publish to {bucket.url}/out"):
        build(source, f"{bucket.url}/out")
    assert not written


@pytest.mark.parametrize(("scheme", "status"), [("gs", 429), ("abfs", 500)])
def test_other_clouds_keep_work_wait_and_replace(scheme, status, source, out, written, monkeypatch):  # noqa: F811
    monkeypatch.setattr(urls, "_GOOGLE_SECONDS", 0.01)
    with cloud(scheme) as store:
        with pytest.raises(KeyboardInterrupt):
            build(source, store.out, progress=After("Writing train", 1, interrupt))
        store.objects([status] * (4 if scheme == "abfs" else 1))  # more than the client tries
        build(source, store.out)
        assert len(written) == len(set(written))
        build(source, store.out, validation=0, overwrite=True)
        build(source, out, validation=0)
        found = store.objects().items()
        assert {key[4:]: data for key, data in found if key[-1] != "/"} == files_of(out)
        assert not verify(store.out)
        there = load(store.out, cache=out.with_name("cache"))
        assert there.batch([0])["input_ids"].tolist() == load(out).batch([0])["input_ids"].tolist()
        assert inspect(store.out).html() == inspect(out).html()
        assert Tokenizer.load(store.out).file == (out / "tokenizer.json").read_bytes()

        locate(store.out.replace("/out", "/mine/thesis/one.tex")).write_bytes(b"mine")
        with pytest.raises(CorpusforgeError, match="holds thesis"):
            build(source, store.out.replace("/out", "/mine"))


@pytest.mark.parametrize("name", ["groups.parquet", "file.arrow", "lines.jsonl"])
def test_a_remote_input_has_the_local_pieces_in_few_requests(name, bucket, store, tmp_path):
    table = pa.table({"text": [f"Text {number}." for number in range(2000)]})
    parquet.write_table(table, tmp_path / "groups.parquet", 10)
    feather.write_feather(table, tmp_path / "file.arrow", chunksize=10)
    write_jsonl(tmp_path / "lines.jsonl", table["text"].to_pylist())
    url = bucket.put(name, (tmp_path / name).read_bytes())
    here, there = (open_sources([place], Input()) for place in (tmp_path / name, url))
    store.requests.clear()
    pieces = [[p.read().texts.strings() for p in own.slices(20_000)] for own in (here, there)]
    assert pieces[0] == pieces[1] or name == "lines.jsonl"  # which is cut unseen
    assert len(store.requests) <= 4 + 2 * len(pieces[1]) < 20


def test_merging_jobs_ask_each_group_once(source, out, bucket, store, monkeypatch):  # noqa: F811
    source.write_text(source.read_text() * 2)
    build(source, out, dedup="near")
    monkeypatch.setattr(find, "_KEYS_PER_JOB", (20, 20))
    monkeypatch.setattr(find, "_MOST_MERGES", 2)
    build(source, f"{bucket.url}/out", dedup="near")
    reads = Counter(path for method, path in store.requests if method == "GET" and "/keys-" in path)
    assert max(reads.values()) == 2
    assert bucket.get("out/manifest.json") == (out / "manifest.json").read_bytes()


def test_a_range_is_whole_or_an_error(bucket, store):
    bucket.put("scratch", b"0123456789")
    store.fault = in_turn(None, "cut", 503)
    assert Range("scratch", 2, 10).read(locate(bucket.url)) == b"23456789"
    with pytest.raises(OSError, match="damaged"):
        Range("scratch", 2, 11).read(locate(bucket.url))


def test_an_azure_url_shows_its_container_and_not_its_secrets():
    plain = "abfs://container@account.dfs.core.windows.net/out"
    assert urls.redact(f"{plain}?sig=secret") == plain
    assert "secret" not in urls.redact(plain.replace("@", ":secret@"))


def test_forked_processes_do_not_share_a_connection(bucket, store):
    url, ports = locate(bucket.url), []
    store.fault = lambda request: ports.append(request.client_address[1])
    url.exists()
    assert exit_code(fork(url.exists)) == 0
    assert len(set(ports)) == len(ports) == 2


def test_giving_up_spares_the_cleaning_up_but_not_the_next_run(bucket, store, monkeypatch):
    def request():
        store.fault = in_turn(503)
        return (locate(bucket.url) / "absent").exists()

    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 600.0)
    with pytest.raises(KeyboardInterrupt), retry.giving_up_on_interrupt():
        interrupt()
    for _ in range(2):
        with pytest.raises(TimeoutError):
            request()
    assert len(store.requests) == 1
    monkeypatch.setattr(retry, "_given_up_at", time.monotonic() - 3)
    assert not request()


def test_a_build_that_cannot_see_other_claims_withdraws_its_own(source, bucket, store):  # noqa: F811
    def after_the_claim(request):
        is_claimed = any(method == "PUT" for method, _ in store.requests)
        return 403 if is_claimed and "prefix=" in request.path else None

    store.fault = after_the_claim
    with pytest.raises(CorpusforgeError, match="ACCESS_DENIED"):
        build(source, f"{bucket.url}/out")
    assert not bucket.keys()
    with pytest.raises(CorpusforgeError, match=r"cannot verify .*ACCESS_DENIED"):
        verify(f"{bucket.url}/out")


def test_a_folder_that_cannot_be_listed_is_not_left_out(bucket, store):
    for folder in "ab":
        bucket.put(f"in/{folder}/text.txt", b"The tide rose.")
    store.fault = lambda request: 403 if "prefix=in%2Fb" in request.path else None
    assert f"cannot read {bucket.url}/in/b" in refusal(f"{bucket.url}/in")


def test_a_web_download_may_be_slow_or_cut_off(monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setattr(retry, "SILENCE_SECONDS", 2)

    def trickle(stream, data):
        for start in range(0, len(data), step := len(data) // 8 + 1):
            time.sleep(0.3)
            stream.write(data[start : start + step])

    packed = PACKERS[".gz"](CONTENTS["lines.jsonl"])
    with serving({"a.jsonl.gz": packed}) as web, gateway(web.host) as server:
        url = f"{server.url}/a.jsonl.gz"
        server.fault = in_turn(429, 503, 503, 503, None, *["cut", "drop", 502] * 3)
        assert read(url) == TEXTS
        files, path = urls.file_system(url)
        server.send = trickle
        assert files.cat_file(path) == packed


def test_an_address_that_never_answered_is_not_waited_for(out, caplog):
    pytest.importorskip("aiohttp")
    with serving({}) as web, gateway(web.host) as server:
        server.fault = lambda _: "drop"
        assert server.url in refusal(f"{server.url}/a.txt")
        with pytest.raises(CorpusforgeError, match=f"cannot read {server.url}/data/manifest"):
            verify(f"{server.url}/data")
    assert "Waiting" not in caplog.text and not contents(out.parent)
