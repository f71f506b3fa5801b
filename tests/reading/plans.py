"""Small plans over three folders, and what a loader reads of them."""

import json
from itertools import islice

from corpusforge import load
from tests.building import built
from tests.reading.support import loader, many_shards, with_shards


def folders():
    return {"a": many_shards(), "b": with_shards(10, 20), "c": built("bert", max_length=32)}


def size_of(name):
    return load(folders()[name]).tokens


def plan_of(*stages, names="abc", **caps):
    sources = {n: {"folder": str(folders()[n]), "max_epochs": caps.get(n)} for n in names}
    return {"sources": sources, "stages": list(stages)}


def stage(tokens, batch_size=None, rate=None, **weights):
    return {"tokens": tokens, "weights": weights, "batch_size": batch_size, "rate": rate}


def three_stages():
    last = {"tokens": "2k", "temperature": 0.5, "rate": 0.4, "batch_size": 6}
    return plan_of(stage(3000, a=3, b=1), stage(1000, b=1, c=1), last)


def picks_of(batches):
    """The name, row and epoch of each row of each batch."""
    names = [usage.name for usage in batches.usage()]
    return [
        [(names[s], int(i), int(e)) for s, i, e in zip(b.sources, b.indices, b.epochs, strict=True)]
        for b in batches
    ]


def state_at(step, sources, batch_size=4, **options):
    batches = loader(sources, batch_size, **options)
    assert len(list(islice(batches, step))) == step
    return json.loads(json.dumps(batches.state_dict()))


def resumed(state, sources, batch_size=4, **options):
    batches = loader(sources, batch_size, **options)
    batches.load_state_dict(state)
    return batches
