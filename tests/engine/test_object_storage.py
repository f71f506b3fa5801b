"""Building to a URL keeps every promise of building to a folder."""

import logging
import re

import numpy as np
import pytest

from corpusforge import CorpusforgeError, load
from corpusforge.engine.inputs import raw
from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.engine.verify import verify
from corpusforge.kernels.randomness import generator
from corpusforge.storage import lock
from corpusforge.storage.location import ObjectStore, locate
from corpusforge.store import ranges
from corpusforge.store.holdout import Holdout
from tests.building import made_up_texts, shard_bytes, write_jsonl
from tests.engine.support import After, arguments, build, contents, interrupt, interrupt_move
from tests.s3 import ACCESS_KEY, SECRET_KEY


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "corpus.jsonl", made_up_texts(18))


def files_of(folder):
    return {path: data for path, data in contents(folder).items() if data is not False}


def objects(bucket, folder="out"):
    keys = [key for key in bucket.keys() if key.startswith(f"{folder}/")]  # noqa: SIM118
    return {key.removeprefix(f"{folder}/"): bucket.get(key) for key in keys}


def test_a_stopped_build_is_finished_verified_repaired_and_reused(
    source, out, bucket, written, monkeypatch
):
    url, total = f"{bucket.url}/out", len(build(source, out).shards) + 1  # and the identities
    with pytest.raises(KeyboardInterrupt):
        build(source, url, progress=After("Writing train", 1, interrupt))
    with pytest.raises(CorpusforgeError, match="is unfinished"):
        verify(url)
    written.clear()

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        interrupt_move(patched, ObjectStore, "train/")
        build(source, url, workers=2)
    assert "out/manifest.json" not in set(bucket.keys())
    build(source, url)
    assert len(written) == total - 2 and objects(bucket) == files_of(out)

    written.clear()
    bucket.put("out/train/shard-00001.arrow", b"cut")
    [problem] = verify(url)
    assert problem.startswith(f"{url}/train/shard-00001.arrow has 3 bytes")
    build(source, url)
    assert written == ["train/shard-00001.arrow"] and objects(bucket) == files_of(out)

    build(url, out.with_name("again"), tokenizer=None)
    assert shard_bytes(out.with_name("again")) == shard_bytes(out)


def test_only_a_dataset_is_replaced_and_only_on_request(source, out, bucket):
    url = f"{bucket.url}/out"
    bucket.put("other/thesis.tex", b"mine")
    with pytest.raises(CorpusforgeError, match=r"holds thesis\.tex"):
        build(source, f"{bucket.url}/other", overwrite=True)
    with pytest.raises(CorpusforgeError, match="the corpus is empty"):
        build(write_jsonl(out.with_name("empty.jsonl"), [""]), url)
    with pytest.raises(CorpusforgeError, match="Empty path component"):
        build(source, f"{bucket.url}/a//b")
    assert bucket.keys() == ["other/thesis.tex"]

    build(source, url)
    inside = bucket.put("out/notes.jsonl", source.read_bytes())
    with pytest.raises(CorpusforgeError, match="--overwrite"):
        build(source, url, validation=0)
    with pytest.raises(CorpusforgeError, match="is in the output folder"):
        build(inside, url, overwrite=True)
    build(source, url, validation=0, overwrite=True)
    build(source, out, validation=0)
    assert objects(bucket) == files_of(out) | {"notes.jsonl": source.read_bytes()}


def test_an_object_that_changes_during_the_build_is_refused(source, out, bucket):
    url, edited = (
        bucket.put("in.jsonl", source.read_bytes()),
        source.read_bytes().replace(b"tide", b"tidy"),
    )
    with pytest.raises(CorpusforgeError, match=r"in\.jsonl changed"):
        build(url, out, progress=After("Tokenising", 1, lambda: bucket.put("in.jsonl", edited)))
    assert not out.exists()


def test_a_live_claim_keeps_others_out_and_a_dead_one_expires(source, bucket, monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.4)
    url = f"{bucket.url}/out"
    with lock.locked(locate(url) / ".corpusforge", "build", url) as is_held:
        with pytest.raises(CorpusforgeError, match="another build is writing"):
            build(source, url)

        [claim], write = bucket.keys(), lock._write
        # As if the first had been killed.
        monkeypatch.setattr(lock, "_write", lambda own: str(own).endswith(claim) or write(own))
        build(source, url)
        assert not is_held() and not any(".corpusforge" in key for key in bucket.keys())  # noqa: SIM118


def test_a_build_that_lost_its_claim_publishes_nothing(source, bucket):
    def take_over():
        [claim] = [key for key in bucket.keys() if "/lock-" in key]  # noqa: SIM118
        bucket.files.delete_file(f"{bucket.name}/{claim}")

    with pytest.raises(CorpusforgeError, match="another build took the folder"):
        build(source, f"{bucket.url}/out", progress=After("Writing train", 1, take_over))
    assert all(path.startswith(".corpusforge/") for path in objects(bucket))


def test_credentials_reach_no_file_message_or_log(source, out, bucket, command, caplog):
    def secret(path, query=f"region=us-east-1&endpoint_override={bucket.endpoint}"):
        return f"s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket.name}/{path}?{query}"

    bucket.put("in.jsonl", source.read_bytes() + b"{broken\n")
    no_bucket = secret("x").replace(bucket.name, "no-such-bucket")
    with caplog.at_level(logging.DEBUG, "corpusforge"):
        runs = [
            command(*arguments(secret("in.jsonl"), secret("out"), "--skip-broken")),
            command(*arguments(secret("out"), out, "--seed=1")),
            command("verify", secret("out")),
            command(*arguments(secret("in.jsonl"), secret("out"))),
            command(*arguments(source, secret("new", f"token={SECRET_KEY}"))),
            command(*arguments(source, no_bucket)),
            command("verify", secret("nothing")),
        ]

    assert [code for code, _, _ in runs] == [0, 0, 0, 1, 1, 1, 1]
    assert f"{bucket.url}/out is ready" in runs[0][2]
    everything = repr([runs, caplog.text, objects(bucket), contents(out)])
    assert not re.search(f"{ACCESS_KEY}|{SECRET_KEY}|endpoint_override", everything)


def test_a_window_fetches_little_more_than_its_own_tokens(tmp_path, out, bucket, monkeypatch):
    monkeypatch.setattr(raw, "SLICE_BYTES", 1 << 22)
    texts = [*made_up_texts(300, 100), *made_up_texts(2, 3000, seed=1)]
    settings = {"validation": 0.02, "window_tokens": 1 << 16}
    corpus = build(write_jsonl(tmp_path / "in.jsonl", texts), out, "roberta", settings).corpus
    [part] = corpus.parts
    bucket.put(f"out/{part.path}", (out / part.path).read_bytes())
    fetched, read_into = [], ranges._read_into
    monkeypatch.setattr(ranges, "_EDGE_BYTES", 2048)

    def count_and_read(target, *place):
        fetched.append(target.nbytes)
        read_into(target, *place)

    monkeypatch.setattr(ranges, "_read_into", count_and_read)

    for split, share in ("validation", 0.06), ("train", 0.35):
        here, there = (
            WindowPlan.of(folder, corpus, split, Holdout(share=0.02), 1 << 16)
            for folder in map(locate, [out, f"{bucket.url}/out"])
        )
        fetched.clear()
        windows = [
            plan.text.read(plan.assign(0).blocks_of(0), generator(0)) for plan in (here, there)
        ]
        np.testing.assert_equal(*map(tuple, windows))
        assert len(windows[0].ids) and sum(fetched) / len(windows) < share * part.size


def test_a_built_folder_is_read_from_the_store_without_showing_credentials(source, out, bucket):
    query = f"region=us-east-1&endpoint_override={bucket.endpoint}"
    url = f"s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket.name}/out?{query}"
    build(source, url)
    build(source, out)

    remote, local = load(url, cache=out.with_name("cache")), load(out)

    rows = [0, len(local) - 1]
    assert remote.batch(rows)["input_ids"].tolist() == local.batch(rows)["input_ids"].tolist()
    assert remote.name == f"{bucket.url}/out"
    with pytest.raises(CorpusforgeError, match=f"^{bucket.url}/absent is not a built dataset"):
        load(url.replace("/out?", "/absent?"), cache=out.with_name("cache"))
