"""Whatever takes a built folder takes its URL, gives the same answer, and shows no credentials."""

import json
import re
import shutil

import pytest

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.engine.verify import verify
from corpusforge.export.export import export
from corpusforge.text.tokenizer import Tokenizer
from tests.building import ROOT, made_up_texts, shard_bytes, write_jsonl
from tests.engine.support import arguments, build, command, contents  # noqa: F401
from tests.s3 import ACCESS_KEY, SECRET_KEY, bucket  # noqa: F401
from tests.sources.web import serving

SECRETS = re.compile(f"{ACCESS_KEY}|{SECRET_KEY}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With several parts, kept fields, removed copies and a validation split."""
    home, texts = tmp_path_factory.mktemp("built"), made_up_texts(60)
    for name, own in ("a", texts[:40]), ("b", texts[35:]):
        records = [{"id": f"{name}{number}", "text": text} for number, text in enumerate(own)]
        build(write_jsonl(home / f"{name}.jsonl", records), home / name, keep_fields="id")
    build([home / "a", home / "b"], home / "data", dedup="exact", tokenizer=None)
    return home / "data"


@pytest.fixture(params=["s3", "web"])
def publish(request, tmp_path, monkeypatch):
    """A function that puts a folder on a server, and gives its URL with credentials in it."""
    monkeypatch.setenv("CORPUSFORGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    store = request.getfixturevalue("bucket") if request.param == "s3" else None

    def put(folder):
        files = {f"data/{path}": data for path, data in contents(folder).items() if data}
        if not store:
            web.files.update(files)
            return f"http://{ACCESS_KEY}:{SECRET_KEY}@{web.host}/data"
        for key, data in files.items():
            store.put(key, data)
        query = f"region=us-east-1&endpoint_override={store.endpoint}"
        return f"s3://{ACCESS_KEY}:{SECRET_KEY}@{store.name}/data?{query}"

    with serving({}) as web:
        yield put


def test_the_commands_print_the_same(folder, publish, command, tmp_path):  # noqa: F811
    url, page = publish(folder), tmp_path / "page.html"
    for options in ["--check", "--html", page], ["--json"], ["--removed"], ["--row", 3]:
        answers = []
        for place in folder, url:
            code, printed, remarks = command("inspect", place, *options)
            answers.append([code, printed, page.read_text()])
            assert not SECRETS.search(remarks)
        assert answers[0] == answers[1] and answers[0][0] == 0 and answers[0][1]
    code, *printed = command("verify", url)
    assert code == 0 and "/data is sound" in "".join(printed)
    assert not SECRETS.search(repr(printed))


def test_the_functions_return_the_same(folder, publish, tmp_path):
    url = publish(folder)
    report = corpusforge.inspect(url)
    assert report.html() == corpusforge.inspect(folder).html() and report.pairs
    assert "source text" in [found.name for found in report.sections[0].findings if found.promised]
    assert corpusforge.trace(url, 2) == corpusforge.trace(folder, 2)
    removed = list(corpusforge.removed(url))
    assert removed == list(corpusforge.removed(folder))
    assert [own.origin.fields["id"] for own in removed] == ["b0", "b1", "b2", "b3", "b4"]
    assert not SECRETS.search(repr([report, vars(report), vars(report.files)]))

    for format in "parquet", "nanogpt":
        there, here = (tmp_path / f"{format}-{side}" for side in ("there", "here"))
        assert export(url, there, format).counts
        export(folder, here, format)
        assert contents(there) == contents(here)


def test_a_model_trains_to_the_same_weights(folder, publish, tmp_path):
    from corpusforge.trainers.pretraining import train

    settings = {"config.hidden_size": 32, "config.intermediate_size": 32, "train.steps": 2}
    settings |= {"train.batch_size": 4}
    for name, place in ("here", folder), ("there", publish(folder)):
        train(place, tmp_path / name, size="tiny", settings=settings, validation_batches=1)
    here, there = (contents(tmp_path / name) for name in ("here", "there"))
    assert here["model.safetensors"] == there["model.safetensors"]
    assert here["tokenizer.json"] == there["tokenizer.json"]
    assert not SECRETS.search(repr(there))


def test_a_run_or_export_refuses_a_url_as_its_output(folder, command, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    for words in ["train", "--size=tiny"], ["export", "--format=nanogpt"]:
        code, _, message = command(*words, folder, "-o", "memory://runs/first")
        assert code == 1 and "-o is a URL" in message
    assert not contents(tmp_path)


def test_its_tokenizer_builds_the_same_rows(folder, publish, command, tmp_path):  # noqa: F811
    url, source = publish(folder), write_jsonl(tmp_path / "new.jsonl", made_up_texts(9, seed=1))
    runs = [
        command(*arguments(source, tmp_path / name, f"--tokenizer={place}"))
        for name, place in [("here", folder), ("there", url), ("no", url.replace("/data", "/no"))]
    ]
    assert [code for code, _, _ in runs] == [0, 0, 1] and "/no has no tokenizer.json" in runs[2][2]
    assert shard_bytes(tmp_path / "here") == shard_bytes(tmp_path / "there") != {}
    assert not SECRETS.search(repr([runs, contents(tmp_path / "there")]))


def test_a_stored_folder_lends_its_tokenizer_with_its_roles(publish):
    stored = ROOT / "tests/stored/version-2/mntp"
    here, there = (Tokenizer.load(place) for place in (str(stored), publish(stored)))
    assert here.config == there.config and there.config["mask_token"] == "[MASK]"


def test_a_folder_without_its_corpus_is_inspected_as_on_a_disk(folder, publish, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("corpus"))
    report = corpusforge.inspect(publish(copy)).as_json()
    assert report == corpusforge.inspect(copy).as_json()
    assert "the folder has no corpus/" in json.dumps(report)


def test_a_damaged_part_is_named(folder, publish, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "data")
    part = corpusforge.load(copy).manifest.corpus.parts[-1].path
    (copy / part).write_bytes(b"cut")
    url = publish(copy)
    for place in copy, url:
        with pytest.raises(CorpusforgeError, match=f"/data/{part} has 3 bytes") as raised:
            corpusforge.inspect(place)
        [problem] = verify(place)
        assert f"/data/{part} has 3 bytes" in problem
        assert not SECRETS.search(f"{raised.getrepr(style='short')}{problem}")
