import random
from collections import defaultdict
from functools import cache

import corpusforge
from tests.building import shard_rows

LETTERS = "abcdefghijklmnopqrstuvwxyz"


@cache
def _lexicon():
    rng = random.Random(0)
    return ["".join(rng.choices(LETTERS, k=rng.randint(3, 5))) for _ in range(20_000)]


def words(count, seed):
    return random.Random(seed).choices(_lexicon(), k=count)


def unlike_texts(count, length=40, first=0):
    return [" ".join(words(length, seed)) + "." for seed in range(first, first + count)]


def build(inputs, output, recipe="gpt2", **options):
    options = {"max_length": 64, "validation": 0, "workers": 1, **options}
    options = {key: value for key, value in options.items() if value is not None}
    settings = {"window_tokens": 8192, **options.pop("settings", {})}
    return corpusforge.build(recipe, inputs, output, settings=settings, **options)


def in_rows(folder, split="train"):
    """The documents that the shards hold, as plain pyarrow reads them."""
    rows = shard_rows(folder, split, ["segment_documents"]) if (folder / split).exists() else []
    return {number for row in rows for number in row["segment_documents"]}


def removals(folder):
    """By reason: each removed document's match."""
    found = defaultdict(dict)
    for origin, reason, match in corpusforge.removed(folder):
        found[reason][origin.document] = match.document
    return dict(found)
