"""From inputs and a recipe to a finished folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Literal

from corpusforge.engine.executors import Executor, LocalExecutor, count_workers
from corpusforge.engine.memory import Budget, parse_size
from corpusforge.engine.progress import Progress, Silence
from corpusforge.engine.removal import Removal
from corpusforge.engine.request import Request
from corpusforge.engine.runner import StageRunner, WorkerPool
from corpusforge.engine.verify import find_damage, find_problems, wrong_keys
from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.files import RecipeSource, load_recipe
from corpusforge.recipes.for_model import settings_for
from corpusforge.storage.location import locate_output
from corpusforge.storage.retry import give_up
from corpusforge.storage.urls import redact
from corpusforge.store.manifest import Manifest, read_manifest_to_replace
from corpusforge.store.workspace import Workspace, open_workspace, require_free

AnyPath = str | os.PathLike[str]

_log = logging.getLogger(__name__)


def build(
    recipe: RecipeSource,
    inputs: Sequence[Any] | Any,
    output: AnyPath,
    *,
    tokenizer: AnyPath | None = None,
    model: Any = None,
    max_length: int | None = None,
    seed: int | None = None,
    validation: float | None = None,
    text_field: str | None = None,
    encoding: str | None = None,
    dedup: Literal["exact", "near"] | None = None,
    bands: str | None = None,
    decontaminate: Sequence[Any] | Any = (),
    validation_input: Sequence[Any] | Any = (),
    keep_fields: Sequence[str] | str = (),
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    executor: Literal["local", "ray"] = "local",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Manifest:
    """Build a dataset in the folder or at the URL `output`, or finish or repair the one there.

    `recipe` is a bundled name or a YAML file. `inputs` are files, folders, globs, URLs,
    `datasets.Dataset`s and built folders. `settings` override the recipe by dotted keys, as in
    {"select.rate": 0.2}. `memory`, in bytes or like "8GB", limits how many workers run at once.
    docs/duplicates.md has the options from `dedup` to `keep_fields`.
    A dataset built another way is replaced only with `overwrite`.
    Raises `CorpusforgeError` on a mistake in the input or the settings, and on a full disk.
    """
    named = {
        "tokenizer": tokenizer and os.fspath(tokenizer),
        "max_length": max_length,
        "seed": seed,
        "validation": validation,
        "input.text_field": text_field,
        "input.encoding": encoding,
    }
    settings = {**(settings or {}), **{k: value for k, value in named.items() if value is not None}}
    settings = settings if model is None else settings_for(model, settings)
    loaded, folder = load_recipe(recipe, settings), locate_output(output)
    workers = None if workers is None else count_workers(workers)
    budget = None if memory is None else Budget(parse_size(memory), is_binding=True)
    cluster = open_executor(executor)
    give_up(False)  # as an earlier build may just have done
    try:
        require_free(folder)
        removal = Removal(dedup, bands, _listed(decontaminate), loaded.input)
        fields = list(dict.fromkeys(_listed(keep_fields)))
        texts, held_out = _listed(inputs), _listed(validation_input)
        with cluster as machines:
            request = Request(loaded, texts, settings, held_out, fields, removal, machines)
            request.require_outside(folder)
            if budget:
                budget = budget._replace(process=request.process_memory)
                budget.require(request.worker_memory, "one worker")
            budget = budget or Budget(machines.memory, False, request.process_memory)
            pool = WorkerPool(machines, workers or machines.cores, budget, progress or Silence())
            with open_workspace(folder, request.digest, partial(find_problems, pool)) as workspace:
                runner = StageRunner(pool, workspace.stage)
                return _bring_about(request, workspace, runner, overwrite)
    except (OSError, MemoryError) as error:
        reason = " ".join(redact(str(error)).split()) or "out of memory"
        raise CorpusforgeError(
            f"cannot finish {folder}: {reason}; put that right and rerun, which keeps finished work"
        ) from (None if "://" in str(error) else error)  # Azure's errors quote its secrets


def _listed(inputs: Any) -> Sequence[Any]:
    return inputs if isinstance(inputs, list | tuple) else [] if inputs is None else [inputs]


def open_executor(name: str) -> AbstractContextManager[Executor]:
    if name == "local":
        return nullcontext(LocalExecutor())
    if name != "ray":
        raise CorpusforgeError(f"--executor is {name!r}, but must be local or ray")
    try:
        from corpusforge.engine.cluster import connect
    except ImportError:
        raise CorpusforgeError("--executor ray needs Ray: pip install ray") from None
    return connect()


def _bring_about(
    request: Request, workspace: Workspace, runner: StageRunner, overwrite: bool
) -> Manifest:
    folder = workspace.folder
    found, was_edited = read_manifest_to_replace(folder)
    if found and found.request != request.digest:
        if not overwrite:
            raise CorpusforgeError(request.refusal(found, folder))
        found = None
    if found and (was_edited or wrong_keys(folder, found) or _lacks_rows(found)):
        _log.info("The manifest was edited, so it is made again.")
        found = None
    if found:
        damaged = [file for file, _ in find_damage(folder, found, runner.pool)]
        if not damaged:
            _log.info("%s is built already, and its files are whole.", folder)
        elif overwrite or any(file in found.corpus.verdicts for file in damaged):
            found = None
        else:
            with workspace.working():
                request.repair(found, damaged, workspace, runner)
            _log.info("Repaired %d of %d files.", len(damaged), len(found.files))
    if not found and not (found := workspace.resume_publishing()):
        with workspace.working():
            found = request.carry_out(runner)
        workspace.publish(found, overwrite)
    manifest = request.relabel(found)
    if manifest != found:
        workspace.amend(manifest)
        _log.info(
            "Only names, the model or training settings have changed, so the manifest is updated."
        )
    workspace.discard()
    return manifest


def _lacks_rows(manifest: Manifest) -> bool:
    counted = sum(counts.rows for tasks in manifest.counts.values() for counts in tasks.values())
    return counted != sum(shard.rows for shard in manifest.shards)
