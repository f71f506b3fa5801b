import json
import os
import subprocess
import sys
import traceback
import zipfile
from functools import partial

import pytest

import corpusforge
from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import Sources, open_sources
from corpusforge.sources.settings import Input
from corpusforge.storage.listing import ListedFile
from corpusforge.storage.urls import redact
from tests.building import ROOT
from tests.s3 import ACCESS_KEY, SECRET_KEY, bucket  # noqa: F401
from tests.sources.helpers import read, refusal
from tests.sources.samples import CONTENTS, PACKERS, TEXTS
from tests.sources.web import REPOSITORY, serving

LINES = CONTENTS["lines.jsonl"]
FILES = {
    **{name: CONTENTS[name] for name in ("array.json", "groups.parquet", "file.arrow", "a.csv")},
    **{f"{n}.jsonl{suffix}": PACKERS[suffix](LINES) for n, suffix in enumerate(["", ".gz", ".xz"])},
}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def all_that_is_shown(sources):
    return repr([sources, sources.description, sources.fingerprints(), next(sources.slices())])


def test_files_folders_and_globs_on_s3(bucket):  # noqa: F811
    for name, content in FILES.items():
        assert read(bucket.put(f"my set/data/{name}", content), length=500) == TEXTS
    for name in "README.md", ".hidden/a.txt", "out/manifest.json", "out/tokenizer.json":
        bucket.put(f"my set/{name}", b'{"corpusforge": "0.1.0"}')
    sources = open_sources([f"{bucket.url}/my set/"], Input())
    assert [file.name for file in sources.inputs] == [f"data/{name}" for name in sorted(FILES)]
    assert (sources.skipped, sources.paths) == (
        [f"{bucket.url}/my set/{name}" for name in (".hidden/", "README.md", "out/")],
        [],
    )
    assert read(f"{bucket.url}/*/**/*.jsonl.?z") == TEXTS * 2
    assert f"{bucket.url}/gone" in refusal(f"{bucket.url}/gone")
    assert "nothing to read" in refusal(f"{bucket.url}/*.txt")


def test_a_changed_object_is_noticed_without_a_download(bucket, monkeypatch):  # noqa: F811
    sources = open_sources([bucket.put("a.txt", b"one")], Input())
    monkeypatch.delattr(ListedFile, "open")
    first, changed, again = (
        bucket.put("a.txt", text) and sources.fingerprints() for text in (b"one", b"two", b"one")
    )
    assert first == again != changed


@pytest.mark.parametrize("has_tags", [True, False])
def test_a_web_file_that_is_replaced_during_a_build_stops_it(has_tags, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    groups = Sources.file_groups

    def replace_and_read(*arguments):
        server.files["a.txt"] = b"The tide fell."
        return groups(*arguments)

    monkeypatch.setattr(Sources, "file_groups", replace_and_read)
    with serving({"a.txt": b"The tide rose."}, has_tags) as server:
        url = f"http://{server.host}/a.txt"
        assert ("version" in open_sources([url], Input()).fingerprints()[0]) == has_tags
        with pytest.raises(CorpusforgeError, match="changed during the build"):
            corpusforge.build("gpt2", url, tmp_path / "out", validation=0, workers=1)


def test_credentials_in_an_s3_url_are_used_and_never_shown(bucket):  # noqa: F811
    for name, content in {"a.jsonl": LINES + b"broken\n", "logo.png": b""}.items():
        bucket.put(f"set/{name}", content)
    query = f"?scheme=http&endpoint_override={bucket.endpoint.removeprefix('http://')}"
    url = f"s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket.name}/set"
    sources = open_sources([url + query], Input(broken_records="skip"))
    [records] = [own.read() for own in sources.slices()]
    assert records.texts.strings() == TEXTS
    assert records.broken[0].startswith(f"{bucket.url}/set/a.jsonl:31: ")
    shown = all_that_is_shown(sources) + refusal(url + query) + refusal(f"{url}/gone{query}")
    assert not any(secret in shown for secret in (ACCESS_KEY, SECRET_KEY, "endpoint_override"))


def test_an_input_that_grows_after_it_is_listed_is_refused(bucket, tmp_path):  # noqa: F811
    local = tmp_path / "a.jsonl"
    places = {f"{bucket.url}/a.jsonl": partial(bucket.put, "a.jsonl"), local: local.write_bytes}
    for place, write in places.items():
        write(LINES)
        sources = open_sources([place], Input())
        write(2 * LINES)
        with pytest.raises(CorpusforgeError, match=r"a\.jsonl changed during the build"):
            sources.fingerprints()


def test_a_web_server_needs_no_ranges_and_its_secrets_are_never_shown():
    pytest.importorskip("aiohttp")
    with serving(FILES) as server:
        url = f"http://me:SECRET@{server.host}/%s?SECRET&signature=SECRET"
        for name in FILES:
            assert read(url % name, length=500) == TEXTS
        assert "SECRET" not in all_that_is_shown(open_sources([url % "a.csv"], Input()))
        with pytest.raises(CorpusforgeError, match=f"http://{server.host}/gone.txt") as caught:
            read(url % "gone.txt")
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr@t@bucket/a.txt", "s3://bucket/a.txt"),
        ("sftp://token@host/a?.txt?key=a/b", "sftp://host/a?.txt"),
        ("zip://*.txt::https://me:pw@host/a.zip?sig", "zip://*.txt::https://host/a.zip"),
        ("https://host:8000/a@b.txt", "https://host:8000/a@b.txt"),
        ("hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"),
    ],
)
def test_only_secrets_are_taken_out_of_a_url(url, shown):
    assert redact(url) == shown


def test_any_other_file_system_of_fsspec_works(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, content in FILES.items():
            archive.writestr(f"data/{name}", content)
    for inner in "data", "**/*", "":
        assert read(f"zip://{inner}::file://{tmp_path}/a.zip", length=500) == TEXTS * len(FILES)
    assert "unheard" in refusal("unheard://of/a.txt")


def test_a_data_set_on_the_hub_is_downloaded_once_and_without_its_test_set(tmp_path):
    big = LINES * 1000
    files = {
        "README.md": b"",
        "data/a.txt": b"old",
        "data/train-0.jsonl": big,
        "data/test-0.parquet": FILES["groups.parquet"],
    }
    program = f"""
import json, os
from urllib.request import Request, urlopen
from tests.sources.helpers import *
url = "hf://{REPOSITORY}"
opened = open_sources([url + "/data/a.txt"], Input())
put = Request(os.environ["HF_ENDPOINT"] + "/data/a.txt", b"new", method="PUT")
urlopen(put).close()
assert next(opened.slices()).read().texts.strings() == ["old"]
assert read(url + "/data/a.txt") == ["new"]
assert read(url + "@%s/data/a.txt" % opened.fingerprints()[0]["commit"]) == ["old"]
print(json.dumps([
    open_sources([url + "/**/*train*"], Input()).fingerprints(),
    len(read(url + "/**/*train*", length=1 << 19)),
    read(url + "/data/test-0.parquet"),
    refusal(url),
    refusal("hf://datasets/no/such"),
]))
"""
    with serving(files) as server:
        hub = {"HF_ENDPOINT": f"http://{server.host}", "HF_HOME": str(tmp_path), "HF_TOKEN": ""}
        environment = {**os.environ, **hub, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment)
    [fingerprint], count, texts, whole, missing = json.loads(output)
    assert fingerprint.keys() == {"name", "size", "commit", "version"}
    assert (count, texts) == (1000 * len(TEXTS), TEXTS)
    assert len(big) < server.downloaded < 1.3 * len(big)
    assert "data/test-0.parquet" in whole
    assert "hf://datasets/no/such" in missing
