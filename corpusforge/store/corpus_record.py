"""The manifest's record of a tokenised corpus: its inputs, its parts and what was removed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import Field

from corpusforge.store.files import File, Record
from corpusforge.store.holdout import Holdout, Split

DIGEST_MODULUS = 2**53  # so that digests survive any JSON reader
LISTED_BROKEN = 100
COUNTED_EXACTLY = 1 << 20  # documents; in a larger corpus, the count of copies is an estimate
# For which a document is removed. Files of verdicts number them in this order.
Reason = Literal["exact", "near", "benchmark", "exclude", "where", "sample"]


class Part(File):
    """One file of `corpus/`, with the counts from which windows are planned."""

    documents: int
    tokens: int
    empty_documents: int
    characters: int
    lost_characters: int
    broken_records: int = 0  # skipped
    digest: int = 0  # the sum of the hashes of the documents that have tokens and are not removed
    held_out_digest: int = 0  # if the manifest's holdout has a share
    held_out_tokens: int = 0
    tallies: dict[str, int] = Field(default_factory=dict)  # for the summary: "what[: which]"
    removed_tokens: int = 0
    verdicts: File | None = None  # if any document is removed, or is not where the rule puts it
    is_identified: bool = False  # its `ids_hash` holds identities, as since format version 3


class Removal(Record):
    """What one --where, --sample or --exclude took away."""

    option: str
    documents: int
    tokens: int
    searched: int  # documents in the corpus then
    missing: int = 0  # documents that lack its field: --where removes them, and --exclude cannot
    listed: int | None = None  # values in the list of --exclude
    found: int = 0  # of those

    @property
    def outcome(self) -> str:
        words = [f"documents removed: {self.documents:,}", f"tokens: {self.tokens:,}"]
        if self.missing:
            words.append(f"documents with a missing value: {self.missing:,}")
        if self.listed is not None:
            words.append(f"listed values found: {self.found:,} of {self.listed:,}")
        return "; ".join(words)


def add_removals(by_part: Sequence[Sequence[Removal]]) -> list[Removal]:
    """Return the total of each option, given the same options for each part."""
    counts = "documents", "tokens", "searched", "missing"
    return [
        own[0].model_copy(update={key: sum(getattr(one, key) for one in own) for key in counts})
        for own in zip(*by_part, strict=True)
    ]


class InputCounts(Record):
    """What an input file gave. Documents are numbered on from one to the next."""

    source: str  # the argument that named it
    documents: int = 0
    tokens: int = 0
    removed: dict[Reason, tuple[int, int]] = Field(default_factory=dict)  # of those two
    gaps: str = ""  # where records and documents do not pair up: see `origins.write_gaps`
    files: int = 1  # of `inputs`; release 0.1.0 counted them all together


class Benchmark(Record):
    """A file of texts that training was cleared of. Items are numbered on, like documents."""

    name: str
    checksum: str = ""
    items: int
    short_items: int = 0  # too short to look for
    found_items: int = 0
    documents: int = 0  # that were removed
    searched: int = 0  # documents in the corpus then; 0 if its release did not say
    boilerplate: int = 0  # runs of its words that were ignored, since many documents have them

    @property
    def outcome(self) -> str:
        words = [f"items found: {self.found_items:,} of {self.items - self.short_items:,}"]
        words.append(f"documents removed: {self.documents:,}")
        if self.short_items:
            words.append(f"items too short to seek: {self.short_items:,}")
        if self.boilerplate:
            words.append(f"runs ignored as boilerplate: {self.boilerplate:,}")
        return "; ".join(words)


class Corpus(Record):
    """The tokenised input."""

    read_as: str
    inputs: list[dict[str, str | int]]
    skipped: list[str]
    analysers: dict[str, str]
    parts: list[Part]
    broken: list[str] = Field(default_factory=list)  # the first records that were skipped
    notes: list[str] = Field(default_factory=list)  # for the summary
    copies: int | None = None  # documents that are not removed, and are the same as an earlier one
    input_counts: list[InputCounts] = Field(default_factory=list)
    fields: list[str] = Field(default_factory=list)  # that are kept
    dedup: str = ""  # how this build sought copies
    benchmarks: list[Benchmark] = Field(default_factory=list)
    removals: list[Removal] = Field(default_factory=list)  # by this build, and by its inputs'

    def counts_by_input(self, source: str = "") -> list[InputCounts]:
        """Return what each input gave. `source` names that of a folder that does not know."""
        documents, tokens, files = self.total("documents"), self.total("tokens"), len(self.inputs)
        return self.input_counts or [
            InputCounts(source=source, documents=documents, tokens=tokens, files=files)
        ]

    def counts_by_file(self) -> Iterator[tuple[str | None, InputCounts]]:
        """Yield each input's counts, after the name of its file if that is known."""
        number = 0
        for counts in self.counts_by_input():
            yield str(self.inputs[number]["name"]) if counts.files == 1 else None, counts
            number += counts.files

    def shares_a_file(self, other: Self) -> bool:
        """Return whether both have read any file that is the same.

        A checksum of blocks cannot be compared with an earlier release's, so there sizes decide.
        """
        ours, theirs = (
            {(str(file.get("xxh3_128") or file.get("version")), file["size"]) for file in c.inputs}
            for c in (self, other)
        )
        one, two = ({size for name, size in own if "blocks:" in name} for own in (ours, theirs))
        by_size = one ^ two
        ours, theirs = (
            {("" if size in by_size else name, size) for name, size in own if size}
            for own in (ours, theirs)
        )
        return not ours.isdisjoint(theirs)

    @property
    def verdicts(self) -> list[File]:
        return [part.verdicts for part in self.parts if part.verdicts]

    def tokens_by_part(self, split: Split, holdout: Holdout) -> list[int]:
        """Return each part's tokens in a split. `holdout` is the manifest's."""
        held = [part.held_out_tokens if holdout.holds_any else 0 for part in self.parts]
        if split == "validation":
            return held
        return [p.tokens - p.removed_tokens - n for p, n in zip(self.parts, held, strict=True)]

    def total(self, count: str) -> int:
        """Return the sum of one of the parts' counts."""
        return sum(getattr(part, count) for part in self.parts)

    @property
    def is_partly_cleared(self) -> bool:
        """Whether some text has come since a benchmark was sought."""
        whole = {own.checksum for own in self.benchmarks if own.searched == self.total("documents")}
        partial = (own for own in self.benchmarks if 0 < own.searched < self.total("documents"))
        return any(not own.checksum or own.checksum not in whole for own in partial)

    @property
    def has_takedowns(self) -> bool:
        return any("exclude" in counts.removed for counts in self.input_counts)

    def outcome_of(self, removal: Removal) -> str:
        """Return what a filter did, and on how much if text has come since."""
        total = self.total("documents")
        scope = f"; it saw only {removal.searched:,} of the {total:,} documents"
        return removal.outcome + (scope if removal.searched < total else "")

    @property
    def tokens_read(self) -> int:
        """The tokens of all documents, with those that were taken down and so are in no part."""
        erased = (counts.removed.get("exclude", (0, 0))[1] for counts in self.input_counts)
        return self.total("tokens") + sum(erased)

    @property
    def tallies(self) -> Counter[str]:
        return sum((Counter(part.tallies) for part in self.parts), Counter())

    @property
    def lost_share(self) -> float:
        return self.total("lost_characters") / max(1, self.total("characters"))

    @property
    def loss(self) -> str | None:
        """The loss to the unknown token in words, however small it is."""
        if not (lost := self.total("lost_characters")):
            return None
        share = f"{self.lost_share:.1%}" if self.lost_share >= 0.001 else "under 0.1%"
        return f"{share} of the characters ({lost:,}) became the unknown token"
