"""Documents, for the trainers that cut their own rows.

A chunk has the `input_ids` of each document, and for Megatron perhaps its `sentence_lengths`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from corpusforge.batches.features import Contents
from corpusforge.export.samples import chunks_of, open_rows
from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Columns, Int64s, Lists, offsets_of
from corpusforge.marks import SENTENCE
from corpusforge.objectives.corruption import restore
from corpusforge.reading.folders import Folder
from corpusforge.storage.threads import work_ahead
from corpusforge.store.corpus import PartView, view_part
from corpusforge.store.corpus_record import Part
from corpusforge.text.frames import Frame

_THREADS, _THREADS_AT_A_URL = 3, 12  # that fetch, check and frame while one writes


class DocumentForm(NamedTuple):
    """How a format wants its documents: with ids of one type, and in a frame or as sentences."""

    dtype: str
    frame: Frame
    has_sentences: bool


def contents_of(folder: Folder) -> Contents:
    return Contents.of(folder.manifest, folder.manifest.counts["train"])


def is_infilled(folder: Folder) -> bool:
    return any(spec.rows.infilling for spec in folder.manifest.recipe.specs.values())


def documents(folder: Folder, form: DocumentForm) -> Iterator[tuple[str, Columns]]:
    """Yield chunks of whole documents, each after its split. Every file is read once."""

    def chosen(part: PartView, kept: Bools) -> Columns:
        if not form.has_sentences:
            return _framed(part.ids, part.offsets[:-1][kept], part.offsets[1:][kept], form)
        is_kept = np.repeat(kept, lengths := np.diff(part.offsets))
        return _sentences(part.ids[is_kept], part.marks[is_kept], offsets_of(lengths[kept]), form)

    def of_part(file: Part) -> list[tuple[str, Columns]]:
        with folder.holding(file) as path:
            part = view_part(path)
        status, has_text = folder.verdicts(file, part), np.diff(part.offsets) > 0
        kept = {split: status.in_split(split) & has_text for split in ("train", "validation")}
        return [(split, chosen(part, own)) for split, own in kept.items() if own.any()]

    def of_rows(rows: dict[str, Any]) -> Columns:
        """Return the infilled texts of rows. One from a long document may lack part of a frame."""
        ids, offsets = rows["input_ids"].values, offsets_of(rows["segment_lengths"].values)
        own = folder.manifest.frame
        starts = offsets[:-1] + len(own.opening) * np.isin(ids[offsets[:-1]], own.opening)
        stops = offsets[1:] - len(own.closing) * np.isin(ids[offsets[1:] - 1], own.closing)
        return _framed(ids, starts[starts < stops], stops[starts < stops], form)

    if is_infilled(folder):
        for split in sorted({shard.split for shard in folder.manifest.shards}):
            yield from ((split, of_rows(rows)) for rows in chunks_of(open_rows(folder, split)))
        return
    threads = _THREADS if folder.location.path else _THREADS_AT_A_URL
    for chunks in work_ahead(of_part, folder.manifest.corpus.parts, threads):
        yield from chunks


def rows_as_documents(rows: dict[str, Any], form: DocumentForm, is_cut: bool) -> Columns:
    """Return the true tokens of rows. A document is a row, or if that `is_cut`, a segment."""
    restore(rows)
    (ids, offsets), segments = rows["input_ids"], offsets_of(rows["segment_lengths"].values)
    if form.has_sentences:  # Megatron adds its own frame
        is_text = ~np.isin(ids, form.frame.opening + form.frame.closing)
        bounds = np.unique(offsets_of(is_text)[segments])
        return _sentences(ids[is_text], rows["marks"].values[is_text], bounds, form)
    return {"input_ids": Lists(ids.astype(form.dtype), segments if is_cut else offsets)}


def _sentences(ids: Array, marks: Bytes, offsets: Array, form: DocumentForm) -> Columns:
    bounds = np.union1d(np.flatnonzero(marks & SENTENCE), offsets)
    return {
        "input_ids": Lists(ids.astype(form.dtype), offsets),
        "sentence_lengths": Lists(np.diff(bounds), bounds.searchsorted(offsets)),
    }


def _framed(ids: Array, starts: Array, stops: Array, form: DocumentForm) -> Columns:
    before, after = np.array(form.frame.opening, int), np.array(form.frame.closing, int)
    offsets = offsets_of(stops - starts + len(before) + len(after))
    framed = Lists(np.empty(offsets[-1], form.dtype), offsets)
    _frame(ids, starts.astype(np.int64), before, after, framed)
    return {"input_ids": framed}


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
