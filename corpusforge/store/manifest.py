"""manifest.json: what a built folder holds and how it was made. It is written last."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import to_json

from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location, Place, locate
from corpusforge.store.files import File, Record
from corpusforge.store.holdout import HexHash, Holdout
from corpusforge.store.manifest_checksum import CHECKSUM, manifest_checksum, matches_first_request
from corpusforge.text.frames import Frame
from corpusforge.text.tokenizer_config import TOKENIZER
from corpusforge.version import __version__

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
WORKSPACE = ".corpusforge"
DIGEST_MODULUS = 2**53  # so that digests survive any JSON reader
LISTED_BROKEN = 100
COUNTED_EXACTLY = 1 << 20  # documents; in a larger corpus, the count of copies is an estimate
Split = Literal["train", "validation"]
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


class IdentityFile(File):
    """One file of `identities/`, with the bounds that often spare reading it."""

    held_out: int  # how many of its identities are in validation
    most_held_out: HexHash
    least_trained: HexHash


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


class Counts(Record):
    """What became of the text: text_tokens + repeated - left out = the rows' text."""

    rows: int = 0
    tokens: int = 0  # in the rows, with specials
    targets: int = 0
    text_tokens: int = 0
    repeated_tokens: int = 0
    repeated_rows: int = 0  # that open with the same text as another of their copy
    left_out_tokens: dict[str, int] = Field(default_factory=dict)  # by reason
    left_out_documents: int = 0

    def __add__(self, other: Self) -> Self:
        sums = {name: value + getattr(other, name) for name, value in self if type(value) is int}
        reasons = Counter(self.left_out_tokens) + Counter(other.left_out_tokens)
        return type(self)(**sums, left_out_tokens=dict(reasons))


class Shard(File):
    """One file of rows, all of one split and task."""

    split: Split
    task: str
    key: int  # its masks follow from this, the row's number and the epoch
    rows: int
    tokens: int


def _frame_before_version_3(fields: dict[str, Any]) -> Frame:
    """Return the frame in the rows of a folder that did not record it, even where it was wrong."""
    roles = fields["special_ids"]
    rows = [spec.rows for spec in fields["recipe"].specs.values()]
    needs = {role for own in rows for role in own.roles}
    if needs >= {"cls", "end"}:
        return Frame(closing=(roles["end"],))
    is_best_fit = any(own.keeps_documents_whole and not own.infilling for own in rows)
    if roles.keys() >= {"cls", "sep"} and (
        "cls" in needs or (is_best_fit and "start" not in roles)
    ):
        return Frame.of_encoder(roles)
    return Frame.of_decoder(roles)


class Manifest(Record):
    """What a built folder holds, and how it was made."""

    format_version: int = FORMAT_VERSION
    corpusforge: str  # the release that wrote it
    request: str  # a digest of the release, recipe, tokenizer and inputs
    recipe: Recipe
    vocabulary_size: int
    special_ids: dict[str, int]
    frame: Frame = Field(default_factory=_frame_before_version_3)
    classes: dict[str, list[str]]  # by task: what each value of `label` means
    notes: list[str]
    counts: dict[Split, dict[str, Counts]]  # by split and task
    holdout: Holdout
    corpus: Corpus
    pair_corpora: dict[str, Corpus]  # by task, for those that read a file of their own
    side_files: list[File]
    shards: list[Shard]
    identities: list[IdentityFile] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "holdout" in fields:
            return fields
        share = fields["recipe"]["validation"] if "validation" in fields["counts"] else 0.0
        return fields | {"holdout": {"share": share, "by": "text"}}

    @model_validator(mode="before")
    @classmethod
    def _keep_masks_before_version_3(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Have later epochs drawn as they were then, so that loader states and runs go on alike."""
        if fields.get("format_version", FORMAT_VERSION) >= 3:
            return fields
        recipe = fields["recipe"]
        is_used = recipe["select"] and recipe["corrupt"]["kind"] != "sentinels"
        select = {"long_units": "skipped"} | recipe["select"] if is_used else None
        return fields | {"recipe": recipe | {"select": select}}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Show only the totals, since a notebook prints what `build` returns."""
        totals = [(count, self.corpus.total(count)) for count in ("documents", "tokens")]
        rows = {split: sum(c.rows for c in own.values()) for split, own in self.counts.items()}
        return [("tokenizer", self.recipe.tokenizer), *totals, ("rows", rows)]

    @property
    def files(self) -> list[File]:
        corpora = [self.corpus, *self.pair_corpora.values()]
        parts = [part for corpus in corpora for part in corpus.parts]
        return [*self.side_files, *parts, *self.corpus.verdicts, *self.identities, *self.shards]

    def require_rows(self, folder: str) -> None:
        """Refuse a folder of the recipe `corpus`, with the command that makes rows from it."""
        if not self.recipe.all_tasks:
            raise CorpusforgeError(
                f"{folder} holds documents but no rows: make some with `corpusforge build RECIPE "
                f"{shlex.quote(folder)} -o DIR`, where RECIPE is gpt2, bert or another"
            )

    def side_file(self, path: str) -> File:
        return next(file for file in self.side_files if file.path == path)

    def to_json(self) -> bytes:
        fields = self.model_dump(mode="json")
        return to_json(fields | {CHECKSUM: manifest_checksum(fields)}, indent=1)


class EditedManifestError(CorpusforgeError):
    """The manifest can be read, but is not the one that was written."""

    manifest: Manifest


def is_built(folder: Location) -> bool:
    """Return whether corpusforge wrote this folder, or has begun to."""
    complete = (folder / MANIFEST).is_file() and (folder / TOKENIZER).is_file()
    return complete or (folder / WORKSPACE).is_dir()


def read_manifest(place: Place) -> Manifest:
    """Return a built folder's manifest, or say why it has none that can be trusted."""
    path = (folder := locate(place)) / MANIFEST
    if not path.is_file():
        if (folder / WORKSPACE).is_dir():
            raise CorpusforgeError(f"{folder} is unfinished: rerun its build to finish it")
        advice = "; if it was one, rerun its build" if (folder / "corpus").is_dir() else ""
        raise CorpusforgeError(f"{folder} is not a built dataset: it has no {MANIFEST}{advice}")
    try:
        fields = json.loads(path.read_bytes())
        manifest = _parse(folder, fields)
        is_as_written = _is_as_written(folder, fields, manifest)
    except (ValueError, LookupError, TypeError, StopIteration):
        raise CorpusforgeError(
            f"{path} is damaged or was not written by corpusforge: copy it again, or build into "
            "a new folder"
        ) from None
    if not is_as_written:
        error = EditedManifestError(
            f"{path} was edited after the build, so it no longer describes the rows: undo the "
            "edit, or rerun the build to repair it"
        )
        error.manifest = manifest
        raise error
    return manifest


def _parse(folder: Location, fields: dict[str, Any]) -> Manifest:
    release = fields["corpusforge"]
    if release and fields["format_version"] > FORMAT_VERSION:
        raise CorpusforgeError(
            f"{folder} has format version {fields['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}: upgrade corpusforge"
        )
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        if _numbers(release) <= _numbers(__version__):
            raise
        problem = error.errors()[0]
        key, value = ".".join(map(str, problem["loc"])), problem["input"]
        cause = problem.get("ctx", {}).get("error", problem["msg"])
        reason = str(cause).replace("KEY", str(getattr(cause, "key", "KEY")), 1)
        what = f"{key}: {reason}" if isinstance(value, dict) else f"{key} {value!r}"
        raise CorpusforgeError(
            f"{folder} was built by corpusforge {release}, and has what {__version__} does not "
            f"know ({what}): upgrade corpusforge"
        ) from None


def _numbers(release: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", release)[:3]))


def _is_as_written(folder: Location, fields: dict[str, Any], manifest: Manifest) -> bool:
    if CHECKSUM in fields:
        return bool(fields[CHECKSUM] == manifest_checksum(fields))
    if manifest.side_file(TOKENIZER).problem_in(folder):
        return True  # there is no telling, and whatever needs that file will name it
    return matches_first_request(fields, (folder / TOKENIZER).read_bytes())


def read_manifest_to_replace(folder: Location) -> tuple[Manifest | None, bool]:
    """Return the manifest in a build's output folder, if any, and whether it was edited."""
    try:
        return read_manifest(folder) if (folder / MANIFEST).exists() else None, False
    except EditedManifestError as error:
        return error.manifest, True
