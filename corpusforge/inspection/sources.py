"""Comparing rows with their documents in corpus/, which knows nothing of objectives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corpusforge.inspection.documents import DocumentReader
from corpusforge.inspection.findings import Finding, none_of
from corpusforge.inspection.sample import Sample
from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.storage.threads import work_ahead
from corpusforge.text.vocabulary import FRAMING

_MOST_ROWS = 512
_MOST_SEARCHED = 1 << 27  # tokens; it bounds the time that huge documents take


class Segment(NamedTuple):
    """A run of a row's tokens, and the document that it says it is from."""

    tokens: Array  # without specials
    framed: Array  # with them
    document: Array
    number: int  # of the document
    hash: int  # of its text
    is_in_split: bool  # and not removed


def trace(sample: Sample) -> list[list[Segment]]:
    """Return the segments of the sample's first rows, or none if the folder has no corpus."""
    if not sample.data.files.has_corpus:
        return []
    reader = DocumentReader(sample.data.files, sample.corpus.parts, sample.data.split)
    roles = sample.manifest.special_ids
    framing = [roles[role] for role in roles if role.startswith(FRAMING)]
    all_ids = Lists(sample.true_ids, sample.ids.offsets)

    def segments(row: int) -> list[Segment]:
        lengths, documents = (
            sample.columns[f"segment_{c}"].at(row) for c in ("lengths", "documents")
        )
        framed = np.split(all_ids.at(row), offsets_of(lengths)[1:])
        return [
            Segment(ids[~np.isin(ids, framing)], ids, *reader.read(document))
            for ids, document in zip(framed, documents.tolist(), strict=False)
        ]

    rows, searched, threads = [], 0, sample.data.files.location.threads
    for row in work_ahead(segments, range(min(len(sample), _MOST_ROWS)), threads):
        rows.append(row)
        if (searched := searched + sum(len(s.document) for s in row)) > _MOST_SEARCHED:
            break
    return rows


def source_findings(sample: Sample, rows: list[list[Segment]]) -> Iterator[Finding]:
    if not sample.spec.rows.holds_words:
        yield _frame_finding(sample, rows)
    if not rows:
        yield Finding("source text", "info", "not compared: the folder has no corpus/")
        return
    labels = sample.columns.get("label", np.zeros(len(rows), np.int64)).tolist()
    classes, numbers = sample.spec.rows.classes, sample.rows[: len(rows)]

    def check(name: str, promised: str, holds: list[bool], fault: str) -> Finding:
        return none_of(name, promised, ~np.array(holds), numbers, fault)

    if sample.spec.rows.is_verbatim:
        holds = [all(_is_in_its_document([segment]) for segment in row) for row in rows]
        yield check(
            "source text", "with its targets, a row is its documents' text", holds, "changed"
        )
    if sample.spec.rows.keeps_documents_whole and sample.spec.rows.is_verbatim:
        frame = sample.manifest.frame
        room = sample.recipe.source_length - max(len(frame.opening + frame.closing), 2)
        holds = [
            all(len(s.tokens) == len(s.document) or len(s.document) > room for s in row)
            for row in rows
        ]
        yield check("whole documents", "none that fits a row is cut", holds, "cut")
    if classes and classes.orders:
        holds = [_runs_on(row, classes.orders[n]) for row, n in zip(rows, labels, strict=False)]
        yield check("source order", "text runs on as its label says", holds, "contradicted")
    if classes and classes.foreign is not None:
        holds = [len({s.hash for s in row}) == len({s.number for s in row}) for row in rows]
        yield check("copies", "no partner is a copy of the row's document", holds, "copied")
    if sample.manifest.holdout.holds_any or sample.manifest.corpus.verdicts:
        holds = [all(segment.is_in_split for segment in row) for row in rows]
        promised = "a document and its copies are on one side, and a removed one on neither"
        yield check("split", promised, holds, "text of the other split")


def _frame_finding(sample: Sample, rows: list[list[Segment]]) -> Finding:
    """Hold the rows to the manifest's frame, and that to what the recipe and tokenizer call for."""
    frame, spec, spell = sample.manifest.frame, sample.spec.rows, sample.tokenizer.spell_frame
    if (right := sample.recipe.frame(sample.tokenizer)) != frame:
        found = f"{spell(frame)}; a build from this folder mends that"
        return Finding("frame", "look", found, spell(right))
    if not (rows and spec.uses_frame and spec.keeps_documents_whole and spec.is_verbatim):
        return Finding("frame", "info", spell(frame))

    def is_framed(segment: Segment) -> bool:
        if len(segment.document) + len(frame.opening + frame.closing) > sample.recipe.source_length:
            return True  # it is cut, and its frame may lie in other rows
        return list(segment.framed) == [*frame.opening, *segment.document, *frame.closing]

    faulty = np.array([not all(map(is_framed, row)) for row in rows])
    return none_of("frame", spell(frame), faulty, sample.rows[: len(rows)], "another frame")


def _is_in_its_document(segments: list[Segment]) -> bool:
    document = segments[0].document
    tokens = np.concatenate([segment.tokens for segment in segments]).astype(document.dtype)
    return tokens.tobytes() in document.tobytes()


def _runs_on(row: list[Segment], order: tuple[int, ...] | None) -> bool:
    if order is None:
        return True
    return len(order) == len(row) and _is_in_its_document([row[index] for index in order])
