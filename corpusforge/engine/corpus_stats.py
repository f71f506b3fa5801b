"""Passes over a corpus's hashes and lengths, which read none of its tokens."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from corpusforge.jobs.executors import Cluster
from corpusforge.jobs.memory import Resources
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Array, UInt64s
from corpusforge.storage.location import Location
from corpusforge.store.corpus import count_splits_by
from corpusforge.store.corpus_record import Corpus, Part
from corpusforge.store.holdout import Holdout
from corpusforge.store.ranges import PartIndex, open_part

Result = TypeVar("Result")

_PARTS_PER_JOB = 32
_SWOLLEN = 1.25  # times the tokens that validation should have
_HEAVY = 0.05  # of those tokens
_FEWEST_COPIES = 3
_BUCKETS = np.uint64(1 << 16)


def with_holdout(corpus: Corpus, holdout: Holdout, runner: JobRunner) -> Corpus:
    """Return the corpus with its parts' counts of what this rule holds out."""
    counts = _scan("Splitting the corpus", corpus, partial(count_splits_by, holdout), runner)
    parts = [part.model_copy(update=own) for part, own in zip(corpus.parts, counts, strict=True)]
    return corpus.model_copy(update={"parts": parts})


def find_common(corpus: Corpus, holdout: Holdout, runner: JobRunner) -> dict[str, int]:
    """Return, by hash, how many copies there are of each document that swells validation."""
    due = holdout.share * corpus.total("tokens")
    held = corpus.total("held_out_tokens")
    if held <= _SWOLLEN * due:
        return {}
    scan = partial(_scan, "Counting copies", corpus, partial(_held_out, holdout=holdout), runner)
    weights = np.zeros(_BUCKETS, np.int64)  # so that only suspects need a count of their own
    for hashes, lengths in scan():
        np.add.at(weights, hashes % _BUCKETS, lengths)
    copies, tokens = Counter[int](), Counter[int]()
    for hashes, lengths in scan():
        is_suspect = weights[hashes % _BUCKETS] > _HEAVY * due
        found, firsts, counts = np.unique(hashes[is_suspect], return_index=True, return_counts=True)
        copies.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        sizes = counts * lengths[is_suspect][firsts]
        tokens.update(dict(zip(found.tolist(), sizes.tolist(), strict=True)))
    common = {}
    for size, hash in sorted(((size, hash) for hash, size in tokens.items()), reverse=True):
        is_nearer_without = abs(held - size - due) < abs(held - due)
        if copies[hash] >= _FEWEST_COPIES and size > _HEAVY * due and is_nearer_without:
            common[f"{hash:016x}"] = copies[hash]
            held -= size
    return common


def _held_out(part: PartIndex, holdout: Holdout) -> tuple[UInt64s, Array]:
    is_held = holdout.holds(part)
    return holdout.hashes_of(part)[is_held], np.diff(part.offsets)[is_held]


def _scan(
    title: str, corpus: Corpus, look: Callable[[PartIndex], Result], runner: JobRunner
) -> Iterator[Result]:
    """Yield what `look` finds in the index of each part."""
    parts = corpus.parts
    jobs = [Job(parts[n : n + _PARTS_PER_JOB]) for n in range(0, len(parts), _PARTS_PER_JOB)]
    work = partial(_look_at, runner.folder, look)
    if len(jobs) == 1 and not isinstance(runner.pool.executor, Cluster):
        return iter(work(parts))  # too quick to be worth workers, or a mention
    return chain.from_iterable(runner.pool.map(title, len(jobs), work, jobs, Resources()))


def _look_at(
    folder: Location, look: Callable[[PartIndex], Result], parts: list[Part]
) -> list[Result]:
    results = []
    for part in parts:
        with open_part(folder / part.path) as stream:
            results.append(look(PartIndex.read(stream)))
    return results
