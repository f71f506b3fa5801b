"""Checking a built folder: each file against its checksum, and its rows against the format."""

import os
import re
from functools import partial

from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.engine.shards import path_and_key
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.executors import LocalExecutor
from corpusforge.jobs.memory import Budget, Resources
from corpusforge.jobs.runner import Job, Progress, Silence, WorkerPool
from corpusforge.storage.location import Location, locate, on_disk
from corpusforge.storage.urls import redact
from corpusforge.store.files import File
from corpusforge.store.invariants import Rules
from corpusforge.store.manifest import MANIFEST, Manifest, read_manifest
from corpusforge.store.subfolders import flat_path, paths_in


def verify(
    folder: str | os.PathLike[str], *, workers: int | None = None, progress: Progress | None = None
) -> list[str]:
    """Return what is wrong with a built folder, a line for each file; none if all is well."""
    place, executor = locate(folder), LocalExecutor(workers)
    budget = Budget(executor.memory, is_binding=False)
    pool = WorkerPool(executor, executor.cores, budget, progress or Silence())
    try:
        manifest = read_manifest(place)
        problems = [*find_damage(pool, place, manifest.files, Rules.of(manifest)).items()]
        in_splits = set(paths_in(place, ["train", "validation"]))
    except OSError as error:
        raise CorpusforgeError(f"cannot verify {place}: {redact(str(error))}") from None
    problems += [(MANIFEST, fault) for fault in manifest_faults(place, manifest)]
    # A plain reader would take these for shards.
    strays = sorted(
        p for p in in_splits - {s.path for s in manifest.shards} if p.endswith(".arrow")
    )
    problems += [(path, "is not part of the dataset: move it away") for path in strays]
    return [f"{place / path} {why}" for path, why in problems]


def manifest_faults(folder: Location, manifest: Manifest) -> list[str]:
    """Return where the list of shards disagrees with the rest of the manifest."""
    faults = [f"has a wrong key for {path}" for path in _wrong_keys(folder, manifest)]
    for split, tasks in manifest.counts.items():
        for task, counts in tasks.items():
            rows = sum(s.rows for s in manifest.shards if (s.split, s.task) == (split, task))
            if counts.rows != rows:
                faults.append(f"counts {counts.rows:,} {split} rows, but its shards {rows:,}")
    return faults


def _wrong_keys(folder: Location, manifest: Manifest) -> list[str]:
    """Return the shards whose random keys do not follow from the rest of the manifest."""
    recipe, keys = manifest.recipe, dict[str, int]()
    for split, task in {(shard.split, shard.task) for shard in manifest.shards}:
        corpus = manifest.pair_corpora.get(task, manifest.corpus)
        plan = WindowPlan.of(folder, corpus, split, manifest.holdout, recipe.window_tokens)
        # Not by today's plan, since earlier releases cut a vast corpus into more shards.
        paths = (own.path for own in manifest.shards if (own.split, own.task) == (split, task))
        numbers = (int(match[1]) for path in paths if (match := re.search(r"(\d+)\.arrow$", path)))
        keys.update(path_and_key(recipe, task, plan, number) for number in numbers)
    return [shard.path for shard in manifest.shards if keys.get(flat_path(shard.path)) != shard.key]


def find_damage(
    pool: WorkerPool, folder: Location, files: list[File], rules: Rules | None = None
) -> dict[str, str]:
    """Return each damaged file's fault, by path. Without `rules`, only checksums are compared."""
    jobs, total = (Job(file, weight=file.size) for file in files), sum(file.size for file in files)
    check = partial(_check, folder, rules)
    faults = pool.map("Checking", total, check, jobs, Resources()) if files else ()
    return {file.path: fault for file, fault in zip(files, faults, strict=True) if fault}


def _check(folder: Location, rules: Rules | None, file: File) -> str | None:
    place = folder / file.path
    if not rules:
        return file.problem_at(place)
    if problem := file.size_problem(place):
        return problem
    with place.local_copy() as path:  # one download serves both checks
        return file.problem_at(on_disk(path)) or rules.problem_of(file, path)
