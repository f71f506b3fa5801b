"""The example stage: each job turns a few windows into one shard."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from corpusforge.engine.examples import ExampleMaker
from corpusforge.engine.memory import window_needs
from corpusforge.engine.passages import SplitText
from corpusforge.engine.regrouping import Share, pays, regrouped
from corpusforge.engine.runner import Job, StageRunner
from corpusforge.engine.sparse_indexes import index_memory
from corpusforge.engine.windows import WindowPlan
from corpusforge.kernels.arrays import Columns
from corpusforge.kernels.randomness import derive_key, generator
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location
from corpusforge.store.files import write_arrow
from corpusforge.store.job_results import JobResult
from corpusforge.store.manifest import Counts, Shard

_WANTED_SHARDS = 64  # enough to keep many workers busy, before shards begin to grow
_MOST_WINDOWS = 16
_MOST_SHARDS = {"train": 80_000, "validation": 15_000}  # the Hub advises under 100,000 files
_TOKENS_A_SECOND = 100e6


class ShardPlan(NamedTuple):
    path: str
    key: int
    share: Share


def path_and_key(recipe: Recipe, task: str, plan: WindowPlan, number: int) -> tuple[str, int]:
    split = plan.text.split
    path = f"{split}/{task if recipe.tasks else 'shard'}-{number:05}.arrow"
    return path, derive_key(recipe.seed, plan.fingerprint, split, task, number)


def plan_shards(recipe: Recipe, task: str, plan: WindowPlan) -> list[ShardPlan]:
    split, windows = plan.text.split, range(plan.windows)
    copies = recipe.copies if split == "train" else 1
    most = max(1, _MOST_SHARDS[split] // (copies * len(recipe.all_tasks)))
    size = max(1, min(len(windows) // _WANTED_SHARDS, _MOST_WINDOWS), -(-len(windows) // most))
    shards: list[ShardPlan] = []
    for copy in range(copies):
        assignment = plan.assign(recipe.seed, task, copy)
        for first in windows[::size]:
            path, key = path_and_key(recipe, task, plan, len(shards))
            shards.append(ShardPlan(path, key, Share(assignment, windows[first : first + size])))
    return shards


def write_shards(
    recipe: Recipe, task: str, plan: WindowPlan, maker: ExampleMaker, runner: StageRunner
) -> list[JobResult]:
    """The shards of one task and split."""
    shards = plan_shards(recipe, task, plan)
    receipts = [f"shard-{shard.key:x}" for shard in shards]
    regroups = pays(plan.text) and not runner.stage.receipts().issuperset(receipts)
    title = f"Writing {plan.text.split}" + (f": {task}" if recipe.tasks else "")
    write = _WriteShard(runner.stage.folder, plan.text, maker, task)
    with regrouped(plan.text, [shard.share for shard in shards], runner, regroups) as shares:
        jobs = [
            Job(shard._replace(share=share), shard.path, receipt)
            for shard, share, receipt in zip(shards, shares, receipts, strict=True)
        ]
        needs, fetched = window_needs(plan.window_tokens), [share.memory for share in shares]
        seconds = sum(len(s.share.windows) for s in shards) * plan.window_tokens / _TOKENS_A_SECOND
        indexes = index_memory(len(plan.text.paths), int(plan.text.first_documents[-1]))
        memory = needs.memory + (max(fetched, default=0) or indexes)  # bundles need no index
        needs = needs._replace(memory=memory, seconds=seconds)
        return runner.write(title, len(jobs), write, jobs, needs)


@dataclass(frozen=True)
class _WriteShard:
    folder: Location
    text: SplitText
    maker: ExampleMaker
    task: str

    def __call__(self, plan: ShardPlan) -> JobResult:
        counts = Counts()

        def batches() -> Iterator[Columns]:
            nonlocal counts
            for window in plan.share.read(self.text, partial(generator, plan.key, "passages")):
                if not len(window.ids):  # its blocks all lie inside other windows' passages
                    continue
                examples = self.maker.make(self.task, window, plan.key, counts.rows)._asdict()
                columns = examples.pop("columns")
                counts += Counts(**examples)
                if examples["rows"]:
                    yield columns

        shard = None
        if file := write_arrow(self.folder, plan.path, batches()):
            about = dict(file, split=self.text.split, task=self.task, key=plan.key)
            shard = Shard.model_validate(about | {"rows": counts.rows, "tokens": counts.tokens})
        return JobResult(shard=shard, counts=counts)
