"""Small datasets for tests, each built once, and their rows as plain pyarrow reads them."""

import atexit
import json
import random
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pyarrow as pa
import xxhash

import corpusforge
from corpusforge.recipes.files import bundled_recipes
from tests.shared import shared_records, shared_texts

ROOT = Path(__file__).parents[1]
WORDPIECE = "google-bert/bert-base-uncased"
BPE = "FacebookAI/roberta-base"
UNIGRAM = "albert/albert-base-v2"
ROW_RECIPES = [name for name in bundled_recipes() if name != "corpus"]

_WORDS = """
    tide boats gulls harbour lantern rope sailor morning wind stone market bread river bridge
    rose lifted left carried watched crossed opened quiet old bright cold the a of and near
    unrepeatable kayaking lighthouses weatherproofing
"""
_PHRASES = ["of the", "in the world", "as well as", "a number of", "old stone bridge", "such as"]
_ENTITIES = ["United States", "New York", "Europe", "World War II", "Lake Tarn", "France"]


@cache
def scratch():
    folder = Path(tempfile.mkdtemp(prefix="corpusforge-tests-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def made_up_texts(count, sentences=12, seed=0):
    """Documents of random sentences, for tests that must run without the shared data."""
    rng = random.Random(seed)

    def sentence():
        words = rng.choices(
            [*_WORDS.split(), "Lake Tarn", "old stone bridge"], k=rng.randint(3, 14)
        )
        return rng.choice(["The ", "The ", "A ", "However, ", "Then, "]) + " ".join(words) + "."

    return [" ".join(sentence() for _ in range(sentences)) for _ in range(count)]


def write_jsonl(path, records):
    """Strings become {"text": ...}."""
    records = [{"text": r} if isinstance(r, str) else r for r in records]
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def term_lists():
    """Settings that give ERNIE its units from two short lists, which is far quicker than spaCy."""
    settings = {}
    for kind, terms in ("phrases", _PHRASES), ("entities", _ENTITIES):
        (scratch() / kind).write_text("\n".join(terms))
        settings[f"text.{kind}"] = f"terms:{scratch() / kind}"
    return settings


def built(recipe, corpus="made-up", documents=100, settings=None, **options):
    """A built folder, shared by all tests that ask for the same. Do not change it.

    `corpus` is "made-up", or a shared one. Rows are 128 long unless `max_length` says otherwise.
    """
    settings = {**(term_lists() if recipe in ("ernie", "ernie2") else {}), **(settings or {})}
    options = {"max_length": 128, "validation": 0.1, **options, "settings": settings}
    return _build(recipe, corpus, documents, json.dumps(options, sort_keys=True))


@cache
def _build(recipe, corpus, documents, options):
    folder = Path(tempfile.mkdtemp(dir=scratch()))
    source = write_jsonl(folder / "input.jsonl", records_for(recipe, corpus, documents))
    corpusforge.build(recipe, source, folder / "out", workers=1, **json.loads(options))
    return folder / "out"


def records_for(recipe, corpus, documents):
    if recipe != "ernie-dialogue":
        return made_up_texts(documents) if corpus == "made-up" else shared_texts(corpus)[:documents]
    if corpus == "made-up":
        return [{"turns": made_up_texts(8, 1, seed)} for seed in range(documents)]
    return shared_records("dialogues/zh" if corpus == "zh" else "dialogues/en")[:documents]


def shard_table(folder, split="train"):
    paths = sorted(Path(folder, split).glob("*.arrow"))
    return pa.concat_tables(pa.ipc.open_file(path.read_bytes()).read_all() for path in paths)


def shard_rows(folder, split="train", columns=None):
    table = shard_table(folder, split)
    return table.select(columns or table.column_names).to_pylist()


def describe(folder, path):
    """A file's entry in a manifest."""
    data = (folder / path).read_bytes()
    return {"path": path, "size": len(data), "xxh3_128": xxhash.xxh3_128_hexdigest(data)}


def shard_bytes(folder):
    paths = [*Path(folder).glob("train/*"), *Path(folder).glob("validation/*")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "corpusforge", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False, **options)
