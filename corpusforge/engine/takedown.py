"""The stage that takes documents down: it writes their parts again, with those documents empty.

Exact copies of a listed document go too, whatever their fields, since they hold its text. An erased
document keeps its identity, so that a copy in text that joins the corpus later goes as well.
"""

import logging
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
import pyarrow as pa

from corpusforge.dedup.initial_split import PART_READER, InitialSplit
from corpusforge.engine.inputs.joined import join_corpora
from corpusforge.engine.plan import BuildPlan
from corpusforge.engine.tokenise import Tokenised
from corpusforge.filters.columns import field_column
from corpusforge.filters.exclude import Exclusion
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Int64s, Lists, UInt64s, distinct, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.storage.location import Location
from corpusforge.store.corpus import ERASED, PartView, view_buffer
from corpusforge.store.corpus_record import Part, Removal, add_removals
from corpusforge.store.files import view_arrow, write_arrow
from corpusforge.store.identity import Identifier

_log = logging.getLogger(__name__)


class _ErasedPart(JobResult):
    """One part after the takedown."""

    file: Part
    removals: list[Removal]


def take_down(plan: BuildPlan, tokenised: Tokenised, runner: JobRunner) -> Tokenised:
    """Return the corpus without any text or field of the documents that --exclude lists."""
    exclusions = plan.filters.exclusions
    inherits = bool(plan.inputs.members[1:]) and tokenised.corpus.has_takedowns
    if not (exclusions or inherits):
        return tokenised
    parts = list(tokenised.initial_splits(plan.inputs, plan.inputs.holdout))
    jobs = [Job(own, f"erased-{n}", memory=own.memory) for n, own in enumerate(parts)]
    takedown = _Takedown(runner.folder, plan.identifier, exclusions, [])
    found = runner.pool.map("Seeking takedowns", len(jobs), takedown.seek, jobs, PART_READER)
    values = []
    for by_part in zip(*found, strict=True):
        identities, places = (distinct(np.concatenate(own)) for own in zip(*by_part, strict=True))
        takedown.identities.append(identities)
        values.append(len(places))
    results = runner.run("Taking documents down", takedown.erase, jobs, PART_READER, _ErasedPart)

    *totals, earlier = add_removals([own.removals for own in results])
    removals = [
        total.model_copy(update={"listed": len(exclusion.values), "found": count})
        for total, exclusion, count in zip(totals, exclusions, values, strict=False)
    ]
    for removal in (own for own in removals if own.listed and not own.found):
        _log.warning("%s matches no document.", removal.option)
    removals += [earlier] if earlier.documents else []
    new = (result.file for result in results)
    members = [
        own.model_copy(update={"parts": list(islice(new, len(own.parts)))})
        for own in tokenised.by_member
    ]
    corpus = join_corpora(members)
    corpus = corpus.model_copy(update={"removals": corpus.removals + removals})
    return tokenised._replace(corpus=corpus, by_member=members)


@dataclass(frozen=True)
class _Takedown:
    """The two jobs for each part: to find the listed documents, and then to erase their like."""

    folder: Location
    identifier: Identifier | None
    exclusions: list[Exclusion]
    identities: list[UInt64s]  # of the documents that each lists, and then of those erased before

    def seek(self, initial: InitialSplit) -> list[tuple[UInt64s, Int64s]]:
        """Return, for each list, the identities that it names here, and which values it finds."""
        part = view_buffer((self.folder / initial.part.path).read_buffer())
        identities, found = initial.identities(part, self.identifier), []
        for exclusion in self.exclusions:
            is_listed, places = exclusion.find(_column(exclusion, part))
            found.append((identities[is_listed & (np.diff(part.offsets) > 0)], places))
        return [*found, (identities[part.hashes == ERASED], np.empty(0, np.int64))]

    def erase(self, initial: InitialSplit) -> _ErasedPart:
        # Not mapped, since the file is about to be replaced.
        data = pa.py_buffer((self.folder / initial.part.path).read_bytes())
        part, [columns], removals = view_buffer(data), view_arrow(data), []
        identities, lengths = initial.identities(part, self.identifier), np.diff(part.offsets)
        goes = np.zeros(len(lengths), np.bool_)
        for exclusion, listed in zip(self.exclusions, self.identities, strict=False):
            field, is_copy = _column(exclusion, part), np.isin(identities, listed) & (lengths > 0)
            new = ~goes & (is_copy | exclusion.find(field)[0])
            missing = field.null_count - int((part.hashes == ERASED).sum())
            removals.append(part.removal(str(exclusion), new, missing))
            goes |= new
        new = ~goes & np.isin(identities, self.identities[-1]) & (lengths > 0)
        removals.append(part.removal("an input folder's takedowns", new))
        goes |= new
        if not goes.any():
            return _ErasedPart(file=initial.part, removals=removals)
        for name, column in columns.items():
            if isinstance(column, Lists):
                kept = np.diff(column.offsets).astype(np.int64) * ~goes
                values = gather(column.values, column.offsets[:-1].astype(np.int64), kept)
                columns[name] = Lists(values, offsets_of(kept))
            else:
                columns[name] = np.where(goes, ERASED if name == "hash" else identities, column)
        file = write_arrow(self.folder, initial.part.path, [columns])
        assert file is not None
        update = dict(file) | {"tokens": len(cast(Lists, columns["ids"]).values)}
        return _ErasedPart(file=initial.part.model_copy(update=update), removals=removals)


def _column(exclusion: Exclusion, part: PartView) -> pa.Array:
    return field_column(part.fields.get(exclusion.field), len(part.hashes))
