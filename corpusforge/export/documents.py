"""A split's whole documents, for the trainers that cut their own rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from corpusforge.batches.features import Contents
from corpusforge.export.samples import chunks_of, open_rows
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Int64s, Lists, offsets_of
from corpusforge.reading.folders import Folder
from corpusforge.storage.threads import work_ahead
from corpusforge.store.corpus import PartView, view_part
from corpusforge.store.manifest import Part

_THREADS = 3  # that check and frame while one writes


def read_part(folder: Folder, file: Part, split: str) -> tuple[PartView, Bools]:
    """Return a part of the corpus, and which of its documents have text in this split."""
    with folder.holding(file) as path:
        part = view_part(path)
    return part, folder.verdicts(file, part).in_split(split) & (np.diff(part.offsets) > 0)


def contents_of(folder: Folder) -> Contents:
    return Contents.of(folder.manifest, folder.manifest.counts["train"])


def is_infilled(folder: Folder) -> bool:
    return any(spec.rows.infilling for spec in folder.manifest.recipe.specs.values())


def documents(
    folder: Folder, split: str, before: Sequence[int], after: Sequence[int], dtype: str
) -> Iterator[Lists]:
    """Yield the split's documents, many at a time, each between these tokens."""
    own, ends = folder.manifest.frame, (np.array(before, int), np.array(after, int))

    def frame(ids: Array, starts: Array, stops: Array) -> Lists:
        offsets = offsets_of(stops - starts + len(before) + len(after))
        framed = Lists(np.empty(offsets[-1], dtype), offsets)
        _frame(ids, starts.astype(np.int64), *ends, framed)
        return framed

    def of_part(file: Part) -> Lists:
        part, kept = read_part(folder, file, split)
        return frame(part.ids, part.offsets[:-1][kept], part.offsets[1:][kept])

    def of_rows(rows: dict[str, Any]) -> Lists:
        """Return the infilled texts of rows. One from a long document may lack part of a frame."""
        ids, offsets = rows["input_ids"].values, offsets_of(rows["segment_lengths"].values)
        starts = offsets[:-1] + len(own.opening) * np.isin(ids[offsets[:-1]], own.opening)
        stops = offsets[1:] - len(own.closing) * np.isin(ids[offsets[1:] - 1], own.closing)
        return frame(ids, starts[starts < stops], stops[starts < stops])

    if not is_infilled(folder):
        chunks = work_ahead(of_part, folder.manifest.corpus.parts, _THREADS)
        yield from (chunk for chunk in chunks if len(chunk.values))
    elif any(shard.split == split for shard in folder.manifest.shards):
        yield from map(of_rows, chunks_of(open_rows(folder, split)))


@kernel
def _frame(ids: Array, starts: Int64s, before: Int64s, after: Int64s, framed: Lists) -> None:
    for document in range(len(starts)):
        whole = framed.values[framed.offsets[document] : framed.offsets[document + 1]]
        source, text = ids[starts[document] :], whole[len(before) : len(whole) - len(after)]
        for index in range(len(before)):
            whole[index] = before[index]
        for index in range(len(text)):
            text[index] = source[index]
        for index in range(len(after)):
            whole[len(before) + len(text) + index] = after[index]
