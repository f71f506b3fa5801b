"""What a seed gives must not move between releases, since loader states and runs rely on it.

A pin moves only on purpose, with a line in the changelog. To write the pins again:

    CORPUSFORGE_REPIN=1 pytest tests/stored/test_pins.py
"""

import gzip
import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xxhash

import corpusforge
from tests.building import ROW_RECIPES, scratch, term_lists, write_jsonl

PINS = Path(__file__).with_name("pins")
STORED = Path(__file__).with_name("version-1")


def hold_to_pin(file, name, value):
    path = PINS / f"{file}.json"
    pins = json.loads(path.read_bytes())
    if os.environ.get("CORPUSFORGE_REPIN"):
        pins[name] = value
        path.write_text(json.dumps(pins, indent=1, sort_keys=True) + "\n")
    assert value == pins[name]


@cache
def pinned_build(recipe, validation=0.0):
    source, folder = PINS / "text.jsonl.gz", scratch() / f"pinned-{recipe}-{validation}"
    settings = {"window_tokens": 4096, **(term_lists() if recipe in ("ernie", "ernie2") else {})}
    if recipe == "ernie-dialogue":
        texts = [
            json.loads(line)["text"] for line in gzip.decompress(source.read_bytes()).splitlines()
        ]
        dialogues = [{"turns": [line for line in text.splitlines() if line]} for text in texts]
        source = write_jsonl(scratch() / "pinned-dialogues.jsonl", dialogues)
    options = {"max_length": 64, "validation": validation, "settings": settings, "workers": 1}
    return folder, corpusforge.build(recipe, source, folder, **options)


def checksums(files):
    return {file.path: file.xxh3_128 for file in files}


def feed(digest, value):
    if isinstance(value, Mapping):
        for name in sorted(value):
            digest.update(name.encode())
            feed(digest, value[name])
    else:
        array = np.asarray(value)
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())


def epoch_digests(folder, batching, batch_size):
    """One for each of epochs 0 to 2."""
    try:
        loader = corpusforge.Loader(folder, batch_size, batching=batching, tensors="numpy")
    except corpusforge.CorpusforgeError:
        return "refused"
    digests = [xxhash.xxh3_64() for _ in range(3)]
    for digest in digests:
        for batch in loader:
            feed(digest, batch)
    return " ".join(digest.hexdigest() for digest in digests)


def batch_digests(folder, batch_size):
    batchings = "padded", "bucketed", "packed", "flat"
    return {batching: epoch_digests(folder, batching, batch_size) for batching in batchings}


@pytest.mark.parametrize("recipe", ROW_RECIPES)
def test_a_recipe_gives_the_pinned_shards_and_batches(recipe):
    folder, manifest = pinned_build(recipe)

    hold_to_pin("shards", recipe, checksums(manifest.shards))
    hold_to_pin("batches", recipe, batch_digests(folder, 4))


@pytest.mark.parametrize("recipe", ["bert", "gpt2"])
def test_the_validation_split_is_the_pinned_one(recipe):
    _, manifest = pinned_build(recipe, validation=0.2)

    assert manifest.counts["validation"]["main"].rows > 0
    hold_to_pin("splits", recipe, checksums(manifest.shards))


@pytest.mark.parametrize("recipe", ["bert-wwm", "elmo", "ernie2", "gpt", "xlnet"])
def test_a_stored_folder_gives_the_pinned_batches(recipe):
    hold_to_pin("batches", f"version-1/{recipe}", batch_digests(STORED / recipe, 2))
