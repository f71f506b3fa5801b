"""A plan: the sources of a run, and the stages that share out their tokens.

A folder, or a list or mapping of folders, is a plan of one stage that has no end.
"""

import logging
import math
import os
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, starmap
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array
from corpusforge.kernels.randomness import derive_key
from corpusforge.reading.dataset import Dataset, open_split
from corpusforge.reading.folders import Folder, frame_difference, require_one_frame, widest_folder
from corpusforge.reading.plan_file import WrittenPlan, is_plan, read_plan
from corpusforge.reading.training_progress import Schedule
from corpusforge.storage.threads import work_ahead
from corpusforge.store.leaks import require_no_leak
from corpusforge.store.side_files import WORDS

Data = str | os.PathLike[str] | Dataset
Weights = dict[int, Schedule]  # by the number of a source, or of a part
SLACK = 1 + 1e-12  # so that rounding does not spoil a budget that fits exactly
_OPENED_TOGETHER = 16


class Source(NamedTuple):
    """One split of a built folder, under the name that its plan gives it."""

    name: str
    data: Dataset
    max_epochs: float | None = None


class Part:
    """One task of one source. Its items are runs of rows for XLNet, and otherwise rows."""

    def __init__(self, number: int, source: Source, task: str) -> None:
        self.source, self.task, whole = number, task, source.data
        self.data = data = whole.part(task) if whole.tasks[1:] else whole
        self.name = f"{source.name}:{task}" if data.recipe.tasks else source.name
        self.run_length = data.specs[task].rows.run_length
        self.fingerprint = derive_key(*(shard.xxh3_128 for shard in data.shards))
        self.shard_sizes = np.array([shard.rows // self.run_length for shard in data.shards])
        self.size = int(self.shard_sizes.sum())
        # A weight is the source's share of the tokens, which its tasks divide by their sizes.
        self.items_per_token = self.size / whole.tokens


class Stage(NamedTuple):
    """A stretch of a run. Where it has a temperature, its plan works out the weights."""

    tokens: int | None  # None: it has no end
    weights: Weights
    temperature: float | None = None
    rate: float | None = None
    batch_size: int | None = None


class Plan:
    """Holds open sources, and stages that keep within their caps.

    `tokens` has what each stage takes of each source, and `epochs` how often the run reads each.
    Both are 0 in a plan without an end.
    """

    def __init__(self, sources: list[Source], stages: list[Stage]) -> None:
        self.sources, self.stages = sources, list(stages)
        self.has_end, self.trains = bool(stages[0].tokens), sources[0].data.split == "train"
        self.parts = [
            Part(n, own, task) for n, own in enumerate(sources) for task in own.data.tasks
        ]
        self.tokens = np.zeros((len(stages), len(sources)))
        self._sizes = np.array([source.data.tokens for source in sources])
        self._caps = self._sizes * [source.max_epochs or math.inf for source in sources]
        for number in range(len(stages) * self.has_end):
            self._share_out(number)
        self.epochs = self.tokens.sum(axis=0) / self._sizes

    def require_mixable(self, has_begun: bool = False) -> None:
        """Refuse sources that clash or leak. A run that has begun is only warned, to let it end."""
        if not (self.trains and self.sources[1:]):
            return
        datasets = [source.data for source in self.sources]
        try:
            _require_no_clash(self.parts)
            _require_one_frame(datasets)
            require_no_leak({data.name: (data.manifest, data.files.location) for data in datasets})
        except CorpusforgeError as error:
            if not has_begun:
                raise
            logging.getLogger("corpusforge").warning(f"this run goes on, although {error}")

    def _share_out(self, number: int) -> None:
        """Work out a stage's tokens for each source, from what the earlier stages have left."""
        stage = self.stages[number]
        members, weights = np.array([*stage.weights]), np.array([*stage.weights.values()], float)
        read = self.tokens.sum(axis=0)[members]
        rooms, shares = np.maximum(self._caps[members] - read, 0), weights / weights.sum()
        wanted = shares * (tokens := stage.tokens or 0)
        if (wanted + read <= self._caps[members] * SLACK).all():
            self.tokens[number, members] = wanted
        elif stage.temperature is None:
            worst = np.argmin(rooms / shares)
            source, fitting = self.sources[members[worst]], rooms[worst] / shares[worst]
            epochs = math.ceil((read + wanted)[worst] / source.data.tokens * 100) / 100
            raise CorpusforgeError(
                f"by the end of stage {number + 1}, {source.name} would be read {epochs:g} times, "
                f"and its max_epochs is {source.max_epochs:g}: {_budget(fitting)}, lower that "
                "source's weight or raise its max_epochs"
            )
        elif tokens > rooms.sum() * SLACK:
            raise CorpusforgeError(
                f"stage {number + 1} needs {tokens:,} tokens, more than max_epochs leaves of its "
                f"sources: {_budget(rooms.sum())}, add a source or raise a max_epochs"
            )
        else:
            self.tokens[number, members] = given = _unimax(tokens, weights, rooms)
            own = zip(members.tolist(), given.tolist(), strict=True)
            self.stages[number] = stage._replace(weights={n: part for n, part in own if part})


def _budget(tokens: float) -> str:
    """Return the advice for a stage that has room for only so many tokens."""
    if tokens < 1:
        return "leave more of it for that stage"
    return f"give that stage at most {int(round(tokens, 3))} tokens"


def _unimax(tokens: float, weights: Array, rooms: Array) -> Array:
    """Share out tokens by weight, and give what one source has no room for to the others.

    100 tokens by the weights [1 1 2], with room for [10 90 90], become [10 30 60].
    """
    given, order = np.zeros(len(weights)), np.argsort(rooms / weights)
    for source, remaining in zip(order, np.cumsum(weights[order][::-1])[::-1], strict=True):
        given[source] = min(tokens * weights[source] / remaining, rooms[source])
        tokens -= given[source]
    return given


Sources = Data | Sequence[Data] | Mapping[Any, Any] | Plan


def open_plan(
    sources: Sources, split: str = "train", *, temperature: float | None = None, **options: Any
) -> Plan:
    """Open a plan's file or mapping, or else folders as a plan. `options` are for `open_split`.

    Outside training, a plan is one stage over those of its sources that have the split.
    """
    if isinstance(sources, Plan) or is_plan(sources):
        if temperature is not None:
            raise CorpusforgeError("a plan's stages have their own temperatures: leave that out")
        if isinstance(sources, Plan):
            return sources
        plan = _of_written(read_plan(sources), split, options)  # type: ignore[arg-type]
    else:
        plan = _of_folders(sources, split, temperature, options)
    widest_folder([source.data.files for source in plan.sources])
    for part in plan.parts[1:]:
        _require_alike(plan.parts[0], part)
    return plan


def _open(places: Collection[Any], split: str, options: Mapping[str, Any]) -> list[Dataset]:
    """Open folders and take datasets as they are. Those at URLs wait for their stores together."""

    def open_one(place: Any) -> Dataset:
        if not isinstance(place, str | os.PathLike | Dataset):
            raise CorpusforgeError(
                f"a source is a folder or a dataset from load(), not {place!r}: give one, a list "
                "of those, a mapping of those to weights, or a plan"
            )
        return place if isinstance(place, Dataset) else open_split(place, split, **options)

    urls = sum(isinstance(place, str) and "://" in place for place in places)
    return list(work_ahead(open_one, places, min(urls, _OPENED_TOGETHER) if urls > 1 else 0))


def _by_size(sources: Sequence[Source], numbers: Sequence[int], power: float) -> Weights:
    """Return weights for these sources: each one's tokens, raised to this power."""
    return {number: sources[number].data.tokens ** power for number in numbers}


def _of_folders(
    folders: Any, split: str, temperature: float | None, options: Mapping[str, Any]
) -> Plan:
    """Open a folder, or a list or mapping of folders, as one stage without an end."""
    if temperature is not None and isinstance(folders, Mapping):
        raise CorpusforgeError(
            "give weights or a temperature, not both: name the sources in a list"
        )
    if not 0 <= (power := 1 if temperature is None else temperature) <= 1:
        raise CorpusforgeError(
            f"temperature is the power of each size, from 0 (equal shares) to 1, not {power}"
        )
    for place, weight in folders.items() if isinstance(folders, Mapping) else ():
        if not (isinstance(weight, Real) or callable(weight)):
            raise CorpusforgeError(
                f"the weight of {place} must be a number or a function of the step, not {weight!r}"
            )
    places = folders if isinstance(folders, Mapping | list | tuple) and folders else [folders]
    sources = [Source(data.name, data) for data in _open(places, split, options)]
    if isinstance(folders, Mapping):
        return Plan(sources, [Stage(None, dict(enumerate(folders.values())))])
    return Plan(sources, [Stage(None, _by_size(sources, range(len(sources)), power))])


def _of_written(written: WrittenPlan, split: str, options: Mapping[str, Any]) -> Plan:
    """Open the sources of a plan that a user wrote, and number them in its stages."""
    datasets = _open([own.folder for own in written.sources.values()], "train", options)
    caps = [own.max_epochs for own in written.sources.values()]
    sources = list(map(Source, written.sources, datasets, caps))
    if split != "train":
        held = [Source(n, d.of_split(split)) for n, d, _ in sources if split in d.manifest.counts]
        if not held:
            raise CorpusforgeError(f"no source of the plan has a split {split!r}")
        return Plan(held, [Stage(None, _by_size(held, range(len(held)), 1))])
    numbers, stages = {name: number for number, name in enumerate(written.sources)}, []
    for own in written.stages:
        power = None if own.weights else 1 if own.temperature is None else own.temperature
        weights: Weights = {numbers[name]: w for name, w in (own.weights or {}).items() if w}
        if power is not None:
            weights = _by_size(sources, [numbers[name] for name in own.sources or numbers], power)
        for number in weights:
            sources[number].data.require_rate(own.rate)
        weights = dict(sorted(weights.items()))
        stages.append(Stage(own.tokens, weights, power, own.rate, own.batch_size))
    return Plan(sources, stages)


def _require_alike(first: Part, other: Part) -> None:
    """Refuse two parts that no loader can read together, even for validation."""
    pair = f"{first.name} and {other.name} have different"
    files = (file for part in (first, other) for file in part.data.manifest.side_files)
    words = [file.xxh3_128 for file in files if file.path == WORDS]
    if words[:1] != words[1:]:
        raise CorpusforgeError(f"{pair} word vocabularies: build one dataset from all the text")
    if first.run_length != other.run_length:
        raise CorpusforgeError(f"{pair} run lengths: build both with the same rows.run_length")
    if first.data.split != other.data.split:
        raise CorpusforgeError(f"{pair} splits: give each split a loader of its own")


def _require_no_clash(parts: Sequence[Part]) -> None:
    """Refuse a task whose labels have two meanings, and a folder or its copy under two names."""
    by_kind: dict[tuple[str, str], Part] = {}
    by_shards: dict[tuple[str, ...], Part] = {}
    for part in parts:
        manifest, task = part.data.manifest, part.task
        first = by_kind.setdefault((task, manifest.recipe.all_tasks[task].rows.kind), part)
        if first.data.manifest.classes.get(task) != manifest.classes.get(task):
            raise CorpusforgeError(
                f"{first.name} and {part.name} have different classes, so one label would have "
                "two meanings: build one folder from both"
            )
        first = by_shards.setdefault((task, *(own.xxh3_128 for own in manifest.shards)), part)
        if first is not part:
            raise CorpusforgeError(
                f"{first.name} and {part.name} have the same rows, which would be read twice in "
                "the same order: give that folder once, with the sum of the weights"
            )


def _require_one_frame(datasets: Sequence[Dataset]) -> None:
    """Refuse two frames under one objective, and point out those of different objectives."""
    firsts: dict[str, Folder] = {}
    for data in datasets:
        first = firsts.setdefault(data.batcher.contents.objective, data.files)
        require_one_frame(first, data.files)
    for problem in filter(None, starmap(frame_difference, combinations(firsts.values(), 2))):
        logging.getLogger("corpusforge").warning(problem)
