"""A plan's export: a folder for each stage, with its rows in the `Loader`'s order."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from corpusforge.export.configs import WrittenStage
from corpusforge.export.documents import rows_as_documents
from corpusforge.export.samples import CHUNK_TOKENS, ReadRows, stored_rows, tasks_of
from corpusforge.export.writer import OF_SAMPLES, Writer
from corpusforge.kernels.arrays import Columns
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.mixed_rows import PART
from corpusforge.reading.plan import Plan
from corpusforge.reading.sampler import PlanSampler


def write_stages(writer: Writer, plan: Plan, batch_size: int | None) -> list[WrittenStage]:
    """Write each stage, with the validation rows of its sources. Return what trainers must know."""
    batch_size = plan.sources[0].data.recipe.train.batch_size if batch_size is None else batch_size
    sampler = PlanSampler(plan, batch_size, writer.seed or 0, shuffle=writer.seed is not None)
    written = []
    for number, stage in enumerate(plan.stages):
        own = replace(writer, inside=f"stage-{number + 1:0{len(str(len(plan.stages)))}}")
        datasets = [part.data for part in plan.parts if part.source in stage.weights]
        folders = [plan.sources[source].data.files for source in stage.weights]
        length = max(data.recipe.max_length for data in datasets)
        read = partial(_planned_rows, sampler, number, max(CHUNK_TOKENS // length, 1))
        sizes = _write_rows(replace(own, seed=None), "train", datasets, read)
        if held_out := tasks_of(folders, "validation"):
            _write_rows(own, "validation", held_out, stored_rows)
        rows = sampler.stages[number].batch_size
        for folder, size in sizes.items():
            written.append(WrittenStage(folder, size, length, rows, bool(held_out)))
    return written


def _planned_rows(
    sampler: PlanSampler, stage: int, rows: int, datasets: list[Dataset]
) -> Iterator[tuple[Dataset, dict[str, Any]]]:
    """Yield those of a stage's rows that come from these datasets."""
    parts = sampler.plan.parts
    is_wanted = np.isin([id(part.data) for part in parts], list(map(id, datasets)))
    for block in map(sampler.fetch_ahead, sampler.blocks(stage, rows)):
        if len(picks := block.picks[is_wanted[block.picks[:, PART]]]):
            yield parts[picks[0, PART]].data, sampler.read(picks, block.number)


def _write_rows(
    writer: Writer, split: str, datasets: list[Dataset], read: ReadRows
) -> dict[str, int]:
    """Write a split, and return its samples or tokens by the folder that holds it."""
    if writer.format in OF_SAMPLES:
        return writer.write_samples(split, datasets, read)
    form, tokens = writer.form_for([data.files for data in datasets]), 0

    def chunks() -> Iterator[Columns]:
        nonlocal tokens
        for data, rows in read(datasets):
            # A flat format's index says where documents end. Megatron would shuffle them apart.
            is_cut = writer.format != "megatron" and data.batcher.contents.segments_are_documents
            tokens += len(rows["marks"].values)
            yield rows_as_documents(rows, form, is_cut)

    writer.write_documents(split, chunks())
    return {writer.inside: tokens}
