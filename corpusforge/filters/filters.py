"""All that a build was asked to leave out, other than copies and benchmark text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.filters.columns import field_column, text_column
from corpusforge.filters.exclude import Exclusion, read_exclusions
from corpusforge.filters.sample import SampleRange, parse_sample
from corpusforge.filters.where import Condition, Name, parse_condition
from corpusforge.kernels.arrays import Int64s, to_arrow
from corpusforge.sources.records.schema import listed
from corpusforge.store.corpus import PartView
from corpusforge.store.corpus_record import Corpus, Removal
from corpusforge.store.verdicts import KEPT, WHERE, DocumentStatus

_SOURCE, _TOKENS = Name("source"), Name("tokens")


@dataclass(frozen=True)
class Filters:
    """The options --where, --sample and --exclude, read and checked."""

    conditions: list[Condition]
    sample: SampleRange | None
    exclusions: list[Exclusion]

    def __bool__(self) -> bool:
        return bool(self.conditions or self.sample or self.exclusions)

    @property
    def fields(self) -> list[str]:
        """The fields of records that they read."""
        names = [name for own in self.conditions for name in own.names]
        read = [name.text for name in names if name not in (_SOURCE, _TOKENS)]
        return [*read, *(own.field for own in self.exclusions)]

    def fingerprint(self, corpus: Corpus) -> str:
        """Return all that decides what they keep, with the sources' names if those matter."""
        reads_names = any(_SOURCE in own.names for own in self.conditions)
        sources = [counts.source for counts in corpus.input_counts] if reads_names else []
        lists = [own.fingerprint for own in self.exclusions]
        return repr([self.conditions, sources, self.sample, lists])

    def require_known_sources(self, corpus: Corpus) -> None:
        """Refuse a name that no source has, with which `!=` would quietly keep everything."""
        sources = dict.fromkeys(counts.source for counts in corpus.input_counts)
        for function, *operands in (c for own in self.conditions for c in own.comparisons):
            if _TOKENS in operands and any(isinstance(own, str) for own in operands):
                raise CorpusforgeError("--where compares tokens, a number, with text")
            if function not in ("equal", "not_equal", "in") or _SOURCE not in operands:
                continue
            other = operands[operands[0] == _SOURCE]
            is_search = function == "in" and operands[1] == _SOURCE
            for value in other if isinstance(other, list) else [other]:
                is_known = any(str(value) in own for own in sources) if is_search else False
                if not (isinstance(value, Name) or is_known or value in sources):
                    raise CorpusforgeError(
                        f"--where names the source {value!r}, but the sources are "
                        f"{listed(sources)}. For a field of that name, write field('source')"
                    )


def read_filters(
    where: Sequence[str],
    sample: float | str | Sequence[float] | None,
    exclude: Mapping[str, Any] | Sequence[str],
    seed: int,
) -> Filters:
    """Return the filters that these options ask for."""
    conditions = [parse_condition(text) for text in where]
    span = None if sample is None else parse_sample(sample, seed)
    return Filters(conditions, span, list(read_exclusions(exclude)))


class PartConditions(NamedTuple):
    """The conditions of --where, with the sources of one part's documents."""

    conditions: list[Condition]
    sources: list[str]
    counts: Int64s  # of the documents from each

    def remove(self, part: PartView, status: DocumentStatus, is_exempt: bool) -> list[Removal]:
        """Mark the documents that fail, each for its first condition, unless all are exempt."""
        names = {name for own in self.conditions for name in own.names}
        columns, removals = {name: self._column(name, part) for name in names}, []
        for condition in self.conditions:
            is_true, is_unknown = condition.holds(columns)
            goes = ~is_true & (status.reason == KEPT) & (not is_exempt)
            status.reason[goes] = WHERE
            missing = int((goes & is_unknown).sum())
            removals.append(part.removal(f"--where {condition.text!r}", goes, missing=missing))
        return removals

    def _column(self, name: Name, part: PartView) -> pa.Array:
        if name == _SOURCE:
            owners = np.repeat(np.arange(len(self.counts)), self.counts)
            return text_column(self.sources).take(to_arrow(owners))
        if name == _TOKENS:
            return to_arrow(np.diff(part.offsets))
        return field_column(part.fields.get(name.text), len(part.hashes))
