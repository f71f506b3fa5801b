"""manifest.json: what a built folder holds and how it was made. It is written last."""

import json
import re
import shlex
from collections import Counter
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import to_json

from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location, Place, locate
from corpusforge.store.corpus_record import Corpus
from corpusforge.store.files import File, Record
from corpusforge.store.holdout import HexHash, Holdout, Split
from corpusforge.store.manifest_checksum import CHECKSUM, manifest_checksum, matches_first_request
from corpusforge.text.frames import Frame
from corpusforge.text.tokenizer_config import TOKENIZER
from corpusforge.version import __version__

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
WORKSPACE = ".corpusforge"


class IdentityFile(File):
    """One file of `identities/`, with the bounds that often spare reading it."""

    held_out: int  # how many of its identities are in validation
    most_held_out: HexHash
    least_trained: HexHash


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
