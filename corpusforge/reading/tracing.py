"""`corpusforge.trace` and `corpusforge.removed`: where rows came from, and what is in none."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Lists
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.reading.loading import load
from corpusforge.reading.plan import Sources
from corpusforge.reading.plan_dataset import PlanDataset
from corpusforge.storage.location import on_disk
from corpusforge.store.corpus_record import Reason
from corpusforge.store.origins import Origin, Origins
from corpusforge.store.verdicts import BENCHMARK, REASONS, DocumentStatus


class TracedRow(NamedTuple):
    """A row, and the documents whose text it holds."""

    name: str  # of its dataset, and of its task if that has several
    row: int
    origins: list[Origin]


class Removed(NamedTuple):
    """A document that a build removed, and why."""

    origin: Origin
    reason: Reason
    match: Origin | None  # the document that it copies, or a benchmark's item

    def as_json(self) -> dict[str, Any]:
        match = self.match and self.match._asdict()
        return self.origin._asdict() | {"reason": self.reason, "match": match}


def trace(
    data: Sources | PlanDataset,
    row: int,
    split: str = "train",
    *,
    task: str | None = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> list[Origin]:
    """Return the documents in a row, which is numbered as by `load`.

    That is `batch.indices` for a folder, and `batch.positions` for a plan, given its loader's
    `batch_size` and `seed`.
    """
    if not isinstance(data, Dataset | PlanDataset):
        data = load(data, split, task=task, batch_size=batch_size, seed=seed)
        plan = data.plan if isinstance(data, PlanDataset) and not batch_size else None
        if plan and plan.trains and not all(stage.batch_size for stage in plan.stages):
            raise CorpusforgeError("a plan's order follows from its batch size: give batch_size")
    if not 0 <= row < len(data):
        raise CorpusforgeError(
            f"{data.name} has no {data.split} row {row}, only 0 to {len(data) - 1}"
        )
    if isinstance(data, PlanDataset):
        part, row = data.locate(row)
        data = part.data
    return tracer(data)(int(row))


def tracer(data: Dataset) -> Callable[[int], list[Origin]]:
    manifest, stops = data.manifest, np.cumsum([shard.rows for shard in data.shards])
    corpora = {task: manifest.pair_corpora.get(task, manifest.corpus) for task in data.tasks}
    origins = {task: Origins(corpus, data.files.holding) for task, corpus in corpora.items()}

    def trace_row(row: int) -> list[Origin]:
        task = data.shards[np.searchsorted(stops, row, "right")].task
        documents = cast(Lists, data.rows([row], epoch=0)["segment_documents"]).values
        return list(map(origins[task].of, dict.fromkeys(documents.tolist())))

    return trace_row


def removed(folder: str | os.PathLike[str]) -> Iterator[Removed]:
    """Yield the documents that a build removed, in input order."""
    return removed_from(Folder(folder))


def removed_from(files: Folder) -> Iterator[Removed]:
    origins, first = Origins(files.manifest.corpus, files.holding), 0
    for part in files.manifest.corpus.parts:
        if part.verdicts:
            with files.holding(part.verdicts) as path:
                _, reasons, matches = DocumentStatus.read(on_disk(path))
            for index in np.flatnonzero(reasons).tolist():
                find = origins.of_item if reasons[index] == BENCHMARK else origins.of
                match = find(int(matches[index])) if matches[index] >= 0 else None
                yield Removed(origins.of(first + index), REASONS[reasons[index]], match)
        first += part.documents
