import bz2
import gzip
import html
import itertools
import json
import posixpath

import datasets
import pytest

from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input
from tests.sources.helpers import json_lines, read, refusal, write
from tests.sources.samples import RECORDS, TEXTS

ARTICLES = {
    "AT&T": "AT&T is a company.\nIt writes <doc> and &lt;.",
    'The "Tide" (song)': 'A song.\n\n{"id": "1"}\nHistory.',
    "Redirect": "",
    "图书馆": "图书馆\n今天关门。",
}


def test_both_outputs_of_wikiextractor_give_the_same_articles(tmp_path):
    escaped = {title: html.escape(text, quote=False) for title, text in ARTICLES.items()}
    tagged = "".join(
        f'<doc id="1" url="?curid=1" title="{title}">\n{title}\n\n{text}\n\n</doc>\n'
        for title, text in escaped.items()
    )
    objects = json_lines({"id": "1", "title": title, "text": t} for title, t in escaped.items())
    write(tmp_path / "AA/wiki_00", tagged)
    write(tmp_path / "AA/wiki_01", objects)
    write(tmp_path / "AA/wiki_02", tagged.replace("\n", "\r\n").encode("utf-8-sig"))
    write(tmp_path / "AB/wiki_00.bz2", bz2.compress(tagged.encode()))
    write(tmp_path / "AB/wiki_01.bz2", bz2.compress(objects.encode()))
    for length in 7, 100, 1 << 20:
        assert read(tmp_path, length=length) == list(ARTICLES.values()) * 5
    for format, content in ("wikiextractor", tagged), ("json", objects):
        path = write(tmp_path / "renamed.txt", content)
        assert f"input.format={format}" in refusal(path)
        assert len(read(path, format=format)) == len(ARTICLES)
        assert read(path, format="text") == [content.rstrip()]


@pytest.mark.parametrize("logs", ["", "logs/stage1/"])
def test_datatroves_logs_and_statistics_are_not_data(tmp_path, logs):
    records = [{**record, "metadata": {"language": "en"}} for record in RECORDS]
    write(tmp_path / "00000.jsonl.gz", gzip.compress(json_lines(records).encode()))
    names = ["executor.json", "stats.json", "ranks_to_run.json", "stats/00000.json"]
    for name in [*names, "completions/00000", "logs/task_00000.log"]:
        write(tmp_path / (logs + name), '[{"name": "READER", "stats": {}}]')
    assert read(tmp_path) == TEXTS
    assert len(open_sources([tmp_path], Input()).skipped) == 6


def test_a_saved_dataset_is_read_without_its_caches(tmp_path):
    datasets.Dataset.from_list(RECORDS).save_to_disk(tmp_path, num_shards=3)
    datasets.load_from_disk(tmp_path).map(lambda record: {"text": "changed"})
    assert list(tmp_path.glob("cache-*.arrow"))
    assert read(tmp_path) == read(tmp_path, length=40) == TEXTS
    (tmp_path / "data-00001-of-00003.arrow").unlink()
    assert "data-00001-of-00003.arrow, which is missing" in refusal(tmp_path)


def test_of_a_saved_dataset_dict_only_the_training_split_is_read(tmp_path):
    whole = datasets.Dataset.from_list(RECORDS)
    datasets.DatasetDict(test=whole.take(2), train=whole).save_to_disk(tmp_path / "usual")
    assert read(tmp_path / "usual") == TEXTS
    assert 'split "train"' in open_sources([tmp_path / "usual"], Input()).description
    assert read(tmp_path / "usual/test") == TEXTS[:2]
    datasets.DatasetDict(en=whole, zh=whole).save_to_disk(tmp_path / "languages")
    assert "splits en, zh" in refusal(tmp_path / "languages")


def test_an_iterable_dataset_is_fingerprinted_as_it_is_read():
    whole = datasets.Dataset.from_list(RECORDS).to_iterable_dataset(3)
    assert read(whole) == read(whole.with_format("arrow"), length=40) == TEXTS
    assert '(found: "id", "text")' in refusal(whole, text_field="body")

    calls = itertools.count()
    changing = whole.map(lambda record: {"text": str(next(calls)), "unused": object()})
    first, second = (open_sources([changing], Input()) for _ in range(2))
    assert first.fingerprints() != second.fingerprints()
    assert next(first.slices()).read().texts.strings() == list(map(str, range(len(TEXTS))))


@pytest.mark.parametrize(("removed", "copies"), [("dropped/1", 1), ("output", 2), ("..", 2)])
def test_what_datatroves_filters_removed_is_not_data(tmp_path, removed, copies):
    def folder(name):  # as datatrove 0.10 describes it, on the machine where it ran
        path = posixpath.normpath(f"/scratch/run/{name}")
        return f"DataFolder(path='{path}', fs=<fsspec.implementations.local.LocalFileSystem>)"

    steps = [
        "<function source>",
        {"exclusion_writer": None},
        {"exclusion_writer": {"output_folder": folder(removed)}},
        {"output_folder": folder("output")},
    ]
    executor = {"pipeline": steps, "logging_dir": folder("logs/a")}
    write(tmp_path / "logs/a/executor.json", json.dumps(executor))
    for name in "output", "dropped/1":
        write(tmp_path / name / "00000.jsonl", json_lines(RECORDS))
    assert read(tmp_path) == TEXTS * copies
    assert read(tmp_path / "dropped") == TEXTS
