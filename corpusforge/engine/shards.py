"""The stage that writes shards: each job turns a few windows of chosen documents into one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from corpusforge.engine.choose import ChosenDocuments
from corpusforge.engine.inputs.raw import trusted_tokenizer
from corpusforge.engine.plan import BuildPlan
from corpusforge.engine.rows.examples import NO_TARGET, ONLY_UNKNOWN, ExampleMaker
from corpusforge.engine.rows.fitting import fit_recipe
from corpusforge.engine.rows.passages import SplitText
from corpusforge.engine.rows.regrouping import ShardInput, regrouped, should_regroup
from corpusforge.engine.rows.sparse_indexes import index_memory
from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Columns
from corpusforge.kernels.randomness import derive_key, generator
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location
from corpusforge.store.files import File, write_arrow, write_bytes
from corpusforge.store.holdout import Split
from corpusforge.store.manifest import Counts, Shard

_WANTED_SHARDS = 64  # enough to keep many workers busy, before shards begin to grow
_MOST_WINDOWS = 16
_MOST_SHARDS = {"train": 80_000, "validation": 15_000}  # the Hub advises under 100,000 files
_TOKENS_A_SECOND = 100e6
_FEWEST_ROWS_JUDGED = 16
_FINER_DOCUMENTS = {
    "file": ". If a text file has a document on each line, give --documents line; if blank lines "
    "part them, --documents block",
    "block": ". If a text file has a document on each line, give --documents line",
}


class WrittenShards(NamedTuple):
    """The shards of all splits and tasks, with what a reader needs beside them."""

    shards: list[Shard]
    counts: dict[Split, dict[str, Counts]]
    side_files: list[File]
    vocabulary_size: int
    classes: dict[str, list[str]]
    notes: list[str]


class NoUsableRowsError(CorpusforgeError):
    """A split has no text, or gives no sound rows of the recipe's first task."""


def write_shards(plan: BuildPlan, chosen: ChosenDocuments, runner: JobRunner) -> WrittenShards:
    """Write the side files, and then the shards of each split and task."""
    recipe, holdout, corpus, pairs = plan.recipe, chosen.holdout, chosen.corpus, chosen.pair_corpora
    windows_of = partial(
        WindowPlan.of, chosen.folder, holdout=holdout, window_tokens=recipe.window_tokens
    )
    windows = {split: windows_of(corpus, split) for split in chosen.splits}
    if not all(own.windows for own in windows.values()):
        raise NoUsableRowsError("the corpus is empty")
    tokenizer = trusted_tokenizer(plan.tokenizer, corpus, pairs)
    maker, files = fit_recipe(recipe, tokenizer, plan.frame, windows["train"], runner, plan.weights)
    files[:0] = [write_bytes(runner.folder, *file) for file in plan.tokenizer_files.items()]

    shards, notes = list[Shard](), list[str]()
    counts: dict[Split, dict[str, Counts]] = {split: {} for split in chosen.splits}
    for index, (task, spec) in enumerate(recipe.specs.items()):
        if task not in pairs and spec.rows.records not in ("text", recipe.input.records):
            notes.append(
                f"Task {task} is left out: give it queries, titles and grades with "
                f"--set tasks.{task}.rows.file=FILE."
            )
            continue
        for split in chosen.splits:
            text = windows_of(pairs[task], split) if task in pairs else windows[split]
            results = _write_task(recipe, task, text, maker, runner)
            total = sum((result.counts for result in results), Counts())
            if runner.is_repair or not (problem := _problem(recipe, task, total)):
                shards += [result.file for result in results if result.file]
            elif index == 0:
                raise NoUsableRowsError(problem)
            else:
                notes.append(f"Task {task} has no {split} rows: {problem}.")
                total = _left_out(total.text_tokens, "the task is left out")
            counts[split][task] = total
        if holdout.holds_any and "validation" not in chosen.splits:
            reason = "held out" if holdout.has_exceptions else "held out by the input folder"
            held = pairs.get(task, corpus).total("held_out_tokens")
            counts["train"][task] += _left_out(held, reason)
    shards.sort(key=lambda shard: shard.split)
    return WrittenShards(shards, counts, files, maker.vocabulary_size, maker.classes, notes)


def _left_out(tokens: int, reason: str) -> Counts:
    return Counts(text_tokens=tokens, left_out_tokens=+Counter({reason: tokens}))


def _problem(recipe: Recipe, task: str, counts: Counts) -> str | None:
    """Return why a task's rows are of no use, if they are not."""
    kind, spec = recipe.all_tasks[task].rows.kind, recipe.specs[task].rows
    if not counts.rows and any(ONLY_UNKNOWN in reason for reason in counts.left_out_tokens):
        return "the text has only unknown tokens: choose another tokenizer with --tokenizer"
    if not counts.rows and any(NO_TARGET in reason for reason in counts.left_out_tokens):
        return "a row's first token is never predicted: give documents of two known tokens or more"
    is_judged = counts.rows >= _FEWEST_ROWS_JUDGED
    if counts.rows and not (is_judged and counts.repeated_rows > spec.most_borrowed * counts.rows):
        return None
    problem = f"this input gives no honest {kind} rows, which need {spec.needs}"
    if spec.classes and spec.classes.foreign is not None and spec.records == "text":
        problem += _FINER_DOCUMENTS.get(recipe.input.documents, "")
    return problem


def path_and_key(recipe: Recipe, task: str, plan: WindowPlan, number: int) -> tuple[str, int]:
    """Return a shard's path, and the key from which all its random numbers follow."""
    split = plan.text.split
    path = f"{split}/{task if recipe.tasks else 'shard'}-{number:05}.arrow"
    return path, derive_key(recipe.seed, plan.fingerprint, split, task, number)


def plan_shards(recipe: Recipe, task: str, plan: WindowPlan) -> list[ShardInput]:
    """Return the windows of each shard of one task and split."""
    split, windows = plan.text.split, range(plan.windows)
    copies = recipe.copies if split == "train" else 1
    most = max(1, _MOST_SHARDS[split] // (copies * len(recipe.all_tasks)))
    size = max(1, min(len(windows) // _WANTED_SHARDS, _MOST_WINDOWS), -(-len(windows) // most))
    assignments = (plan.assign(recipe.seed, task, copy) for copy in range(copies))
    return [ShardInput(own, windows[n : n + size]) for own in assignments for n in windows[::size]]


class _ShardResult(JobResult):
    """One shard, which has no file if its windows gave no rows."""

    file: Shard | None
    counts: Counts


def _write_task(
    recipe: Recipe, task: str, plan: WindowPlan, maker: ExampleMaker, runner: JobRunner
) -> list[_ShardResult]:
    """Write the shards of one task and split."""
    inputs, text = plan_shards(recipe, task, plan), plan.text
    shards = [path_and_key(recipe, task, plan, number) for number in range(len(inputs))]
    names = [f"shard-{key:x}" for _, key in shards]
    regroups = should_regroup(text) and not runner.staging.finished_jobs().issuperset(names)
    title = f"Writing {text.split}" + (f": {task}" if recipe.tasks else "")
    write = _WriteShard(runner.folder, text, maker, task)
    with regrouped(text, inputs, runner, regroups) as inputs:
        jobs = [
            Job((path, key, own), name, path)
            for (path, key), own, name in zip(shards, inputs, names, strict=True)
        ]
        fetched = max((own.memory for own in inputs), default=0)
        indexes = index_memory(len(text.paths), int(text.first_documents[-1]))
        needs = plan.needs
        seconds = sum(len(own.windows) for own in inputs) * plan.window_tokens / _TOKENS_A_SECOND
        memory = needs.memory + (fetched or indexes)  # regrouped passages need no index
        return runner.run(
            title, write, jobs, needs._replace(memory=memory, seconds=seconds), _ShardResult
        )


@dataclass(frozen=True)
class _WriteShard:
    """The job that reads a shard's windows, and writes their rows."""

    folder: Location
    text: SplitText
    maker: ExampleMaker
    task: str

    def __call__(self, job: tuple[str, int, ShardInput]) -> _ShardResult:
        (path, key, own), counts = job, Counts()

        def batches() -> Iterator[Columns]:
            nonlocal counts
            for window in own.read(self.text, partial(generator, key, "passages")):
                if not len(window.ids):  # its blocks all lie inside other windows' passages
                    continue
                columns, made = self.maker.make(self.task, window, key, counts.rows)
                counts += made
                if made.rows:
                    yield columns

        shard = None
        if file := write_arrow(self.folder, path, batches()):
            about = dict(file, split=self.text.split, task=self.task, key=key)
            shard = Shard.model_validate(about | {"rows": counts.rows, "tokens": counts.tokens})
        return _ShardResult(file=shard, counts=counts)
