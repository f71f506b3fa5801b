"""From inputs and a recipe to a finished folder. `run_stages` shows the way."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from corpusforge.engine.choose import ChosenDocuments, choose_documents, ways_to_split
from corpusforge.engine.identities import record_identities
from corpusforge.engine.inputs.learning import with_tagger
from corpusforge.engine.inputs.raw import trusted_tokenizer
from corpusforge.engine.plan import BuildPlan, plan_build
from corpusforge.engine.publish import make_manifest, renamed
from corpusforge.engine.shards import NoUsableRowsError, write_shards
from corpusforge.engine.takedown import take_down
from corpusforge.engine.tokenise import tokenise
from corpusforge.engine.verify import find_damage, manifest_faults
from corpusforge.engine.workspace import Workspace, open_workspace, require_free
from corpusforge.errors import CorpusforgeError
from corpusforge.filters.filters import read_filters
from corpusforge.garbage import rare_collection
from corpusforge.jobs.executors import count_workers
from corpusforge.jobs.memory import Budget, parse_size, process_memory
from corpusforge.jobs.runner import JobRunner, Progress, Silence, WorkerPool, open_executor
from corpusforge.recipes.files import RecipeSource, load_recipe
from corpusforge.recipes.for_model import settings_for
from corpusforge.storage.location import locate_output
from corpusforge.storage.retry import give_up
from corpusforge.storage.urls import redact
from corpusforge.store.corpus_record import Part
from corpusforge.store.files import File
from corpusforge.store.manifest import Manifest, read_manifest_to_replace
from corpusforge.store.subfolders import flat, flat_path
from corpusforge.text.warming import compiling_ahead

AnyPath = str | os.PathLike[str]

_log = logging.getLogger(__name__)


def run_stages(plan: BuildPlan, runner: JobRunner) -> Manifest:
    """Write all the files of a plan into the runner's folder, and return their manifest."""
    tokenised = take_down(plan, tokenise(plan, runner), runner)
    for attempt in ways_to_split(plan, tokenised, runner):  # the second has no validation
        chosen = choose_documents(plan, tokenised, attempt, runner)
        try:
            written = write_shards(plan, chosen, runner)
        except NoUsableRowsError as error:
            problem = str(error)
        else:
            identities, copies = record_identities(chosen, plan.identifier, runner)
            return make_manifest(plan, chosen, written, identities, copies)
    raise CorpusforgeError(problem)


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
    where: Sequence[str] | str = (),
    sample: float | str | tuple[float, float] | None = None,
    exclude: Mapping[str, Any] | Sequence[str] | str = (),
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
    docs/duplicates.md has the options from `dedup` to `keep_fields`, and docs/choosing.md has
    `where`, `sample` and `exclude`.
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
    given = {**(settings or {}), **{k: value for k, value in named.items() if value is not None}}
    settings = given if model is None else settings_for(model, given)
    loaded, folder = load_recipe(recipe, settings, given), locate_output(output)
    workers = None if workers is None else count_workers(workers)
    limit = None if memory is None else parse_size(memory)
    cluster = open_executor(executor)
    give_up(False)  # as an earlier build may just have done
    try:
        require_free(folder)
        lists = exclude if isinstance(exclude, Mapping) else _listed(exclude)
        filters = read_filters(_listed(where), sample, lists, loaded.seed)
        texts, held_out, benchmarks = map(_listed, (inputs, validation_input, decontaminate))
        with rare_collection(), cluster as machines:
            plan = plan_build(
                loaded,
                settings,
                texts,
                held_out,
                _listed(keep_fields),
                dedup,
                bands,
                benchmarks,
                filters,
                folder,
                machines,
            )
            plan.require_outside()
            size = machines.memory if limit is None else limit
            budget = Budget(size, limit is not None, process_memory(len(plan.tokenizer.file)))
            budget.require(plan.worker_memory, "one worker")
            pool = WorkerPool(machines, workers or machines.cores, budget, progress or Silence())
            spare = 0 if executor == "ray" else min(pool.workers, machines.cores) - 1
            with (
                compiling_ahead(plan.tokenizer.vocabulary.dtype, spare if limit is None else 0),
                open_workspace(folder, plan.digest, partial(find_damage, pool)) as workspace,
            ):
                return build_or_repair(
                    plan, workspace, JobRunner(pool, workspace.staging), overwrite
                )
    except (OSError, MemoryError) as error:
        reason = " ".join(redact(str(error)).split()) or "out of memory"
        raise CorpusforgeError(
            f"cannot finish {folder}: {reason}; put that right and rerun, which keeps finished work"
        ) from (None if "://" in str(error) else error)  # Azure's errors quote its secrets


def _listed(inputs: Any) -> Sequence[Any]:
    return inputs if isinstance(inputs, list | tuple) else [] if inputs is None else [inputs]


def build_or_repair(
    plan: BuildPlan, workspace: Workspace, runner: JobRunner, overwrite: bool
) -> Manifest:
    """Make the workspace's folder hold the plan's dataset, with as little work as that takes."""
    folder = workspace.folder
    found, was_edited = read_manifest_to_replace(folder)
    if found and found.request != plan.digest:
        if not overwrite:
            raise CorpusforgeError(plan.refusal(found, folder))
        found = None
    if found and (was_edited or manifest_faults(folder, found)):
        _log.info("The manifest was edited, so it is made again.")
        found = None
    if found:
        faults = workspace.damage(folder, found.files)
        if not (damaged := [file for file in found.files if file.path in faults]):
            _log.info("%s is built already, and its files are whole.", folder)
        elif (
            overwrite
            or found.corpus.has_takedowns
            or any(f in found.corpus.verdicts for f in damaged)
        ):
            found = None
        else:
            with workspace.working():
                _repair(plan, found, damaged, workspace, runner)
            _log.info("Repaired %d of %d files.", len(damaged), len(found.files))
    if not found and not (found := workspace.resume_publishing()):
        with workspace.working():
            manifest = run_stages(plan, runner)
        workspace.publish(manifest, overwrite)
    elif (manifest := renamed(found, plan)) != found:
        workspace.amend(manifest)
        _log.info(
            "Only names, the model or training settings have changed, so the manifest is updated."
        )
    workspace.discard()
    return manifest


def _repair(
    plan: BuildPlan, found: Manifest, damaged: list[File], workspace: Workspace, runner: JobRunner
) -> None:
    """Run only the stages' jobs that wrote these files. Shards are made from the mended corpus."""
    runner = replace(runner, only={flat_path(file.path) for file in damaged})
    if parts := [file for file in damaged if isinstance(file, Part)]:
        tokenizer = trusted_tokenizer(plan.tokenizer, found.corpus, found.pair_corpora)
        for member in *plan.inputs.members, *plan.pair_inputs.values():
            with_tagger(member, runner).write_parts(tokenizer, plan.recipe.validation, runner)
        _replace_files(parts, workspace)
    if others := [file for file in damaged if not isinstance(file, Part)]:
        corpora = workspace.folder, found.corpus, found.pair_corpora
        chosen = ChosenDocuments(*corpora, found.holdout, list(found.counts))
        write_shards(plan, chosen, runner)
        record_identities(chosen, plan.identifier, runner)
        _replace_files(others, workspace)


def _replace_files(files: Sequence[File], workspace: Workspace) -> None:
    """Move the new copies of damaged files into place, if they are what the manifest lists."""
    faults = workspace.damage(workspace.staging.folder, list(map(flat, files)))
    if wrong := [file.path for file in files if flat_path(file.path) in faults]:
        raise CorpusforgeError(
            f"{workspace.folder / wrong[0]} is damaged, and now comes out differently: "
            "build all of it again with --overwrite"
        )
    workspace.move_in([file.path for file in files])
