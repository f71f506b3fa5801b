"""The stage that plans a build. It lists and checksums the input, and writes nothing."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from corpusforge.dedup.items import Benchmarks, open_benchmarks
from corpusforge.dedup.minhash import Bands, parse_bands
from corpusforge.engine.inputs.built import BuiltInput
from corpusforge.engine.inputs.joined import Inputs, open_inputs
from corpusforge.engine.inputs.raw import RawInput, open_raw_input
from corpusforge.errors import CorpusforgeError
from corpusforge.filters.filters import Filters
from corpusforge.jobs.executors import Executor
from corpusforge.jobs.memory import window_needs
from corpusforge.kernels.arrays import Array
from corpusforge.recipes.files import leaves
from corpusforge.recipes.recipe import Recipe
from corpusforge.sources.plan import require_used
from corpusforge.sources.settings import Input
from corpusforge.storage.location import Location, locate
from corpusforge.store.identity import Identifier
from corpusforge.store.manifest import Manifest
from corpusforge.store.names import public_name, rename_files
from corpusforge.store.tokenizers import files_for_folder
from corpusforge.text.buffers import Texts
from corpusforge.text.frames import Frame
from corpusforge.text.settings import Text
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.version import __version__


@dataclass(frozen=True)
class BuildPlan:
    """All that decides what a build writes."""

    recipe: Recipe  # completed from the tokenizer, and with its files named as in a manifest
    tokenizer: Tokenizer  # with any tokens that the recipe adds
    frame: Frame
    weights: Array | None  # by id, from `select.weights.file`
    inputs: Inputs
    pair_inputs: dict[str, RawInput]  # by task, for those that read a file of their own
    dedup: str  # as the manifest words it; empty if copies stay
    bands: Bands
    benchmarks: Benchmarks | None
    filters: Filters
    places: list[Location]  # the paths and URLs that the user gave as input
    output: Location

    @cached_property
    def tokenizer_files(self) -> dict[str, bytes]:
        return files_for_folder(self.tokenizer)

    @cached_property
    def identifier(self) -> Identifier | None:
        """What finds the identities in an earlier release's parts, if there are any such."""
        is_needed = not all(part.is_identified for part in self.inputs.corpus.parts)
        return Identifier.of(self.tokenizer, self.recipe.text) if is_needed else None

    @cached_property
    def digest(self) -> str:
        """A hash of the plan, which is the same for two builds that would write the same files."""
        digest = xxhash.xxh3_128(f"{__version__}\0{json.dumps(_bearing(self.recipe))}\0".encode())
        for content in self.tokenizer_files.values():
            digest.update(content)
        digest.update(b"" if self.weights is None else self.weights.tobytes())
        removal = self.dedup + (self.benchmarks.fingerprint if self.benchmarks else "")
        pairs = (own.fingerprint for own in self.pair_inputs.values())
        for part in (
            removal,
            self.filters.fingerprint(self.inputs.corpus),
            self.inputs.fingerprint,
            *pairs,
        ):
            digest.update(f"\0{part}".encode())
        return digest.hexdigest()

    @property
    def worker_memory(self) -> int:
        """The most that one worker needs in any stage."""
        reading = (own.needs for own in (*self.inputs.members, *self.pair_inputs.values()))
        return max(needs.memory for needs in (window_needs(self.recipe.window_tokens), *reading))

    def is_in_output(self, path: str) -> bool:
        """Whether a local path is in the output folder, which may itself lie among the input."""
        home = self.output.path
        return home is not None and Path(path).resolve().is_relative_to(home.resolve())

    def require_outside(self) -> None:
        """Refuse an output folder that holds any of the input."""
        folder = self.output
        inside: list[Location | str] = []
        if not folder.path:
            inside += [url for url in self.places if f"{url}/".startswith(f"{folder}/")]
        elif folder.exists():
            inputs = *self.inputs.members, *self.pair_inputs.values()
            paths = [path for own in inputs for path in own.paths]
            paths += self.benchmarks.sources.paths if self.benchmarks else []
            inside += [path for path in paths if self.is_in_output(path)]
        if inside:
            raise CorpusforgeError(
                f"the input {inside[0]} is in the output folder: give -o another folder"
            )

    def refusal(self, found: Manifest, folder: Location) -> str:
        """Say why the dataset in `folder` is not the one of this plan, and what to do."""
        if found.corpusforge != __version__:
            return (
                f"{folder} was built by corpusforge {found.corpusforge} (now {__version__}), and "
                "can be read as it is. To build it again, give --overwrite, which may hold out "
                "other documents; to keep its validation split, give it as the input, with -o "
                "another folder"
            )
        return (
            f"{folder} holds a dataset built with {self._difference(found)}: replace it with "
            "--overwrite, or give -o another folder"
        )

    def _difference(self, found: Manifest) -> str:
        old, new = (dict(leaves(_bearing(recipe))) for recipe in (found.recipe, self.recipe))
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        if keys:
            named = [f"{key} {old.get(key)} (now {new.get(key)})" for key in keys[:3]]
            return ", ".join(named) + (" and other settings" if keys[3:] else "")
        stored = {file.xxh3_128 for file in found.side_files}
        if not stored.issuperset(map(xxhash.xxh3_128_hexdigest, self.tokenizer_files.values())):
            return f"another tokenizer, {found.recipe.tokenizer} as it was then"
        if found.corpus.analysers != self.inputs.corpus.analysers:
            return "another dictionary, term list or analyser"
        if (old_dedup := found.corpus.dedup) != self.dedup:
            return f"--dedup {old_dedup}" if old_dedup else "no --dedup"
        if found.corpus.removals or self.filters:
            return "other input, or another --where, --sample or --exclude"
        if found.corpus.fields != self.inputs.corpus.fields:
            return "other kept fields"
        if found.corpus.benchmarks or self.benchmarks:
            return "other input or benchmarks"
        return "other input" if self.weights is None else "other input or weights"


def plan_build(
    recipe: Recipe,
    settings: Mapping[str, Any],
    training: Sequence[Any],
    held_out: Sequence[Any],
    fields: Sequence[str],
    dedup: str | None,
    bands: str | None,
    decontaminate: Sequence[Any],
    filters: Filters,
    output: Location,
    executor: Executor,
) -> BuildPlan:
    """Return the plan of a build. `settings` are the keys of `recipe` that the user gave."""
    if dedup not in (None, "exact", "near"):
        raise CorpusforgeError(f"--dedup is {dedup!r}, but must be exact or near")
    if bands and dedup != "near":
        raise CorpusforgeError("--bands does nothing without --dedup near: leave it out")
    minhash = parse_bands(bands) if dedup == "near" else Bands()
    dedup = "near, {} bands of {}".format(*minhash) if dedup == "near" else dedup or ""
    benchmarks = open_benchmarks(decontaminate, recipe.input) if decontaminate else None

    wanted = {spec.rows.records for spec in recipe.specs.values()}
    if recipe.input.records == "dialogue" and wanted == {"text"}:  # each becomes one document
        whole = recipe.input.model_copy(update={"records": "text"})
        recipe = recipe.model_copy(update={"input": whole})
    places = [locate(i) for i in (*training, *held_out) if isinstance(i, str | os.PathLike)]
    fields = list(dict.fromkeys([*fields, *filters.fields]))
    inputs = open_inputs(recipe, settings, training, held_out, fields, executor)
    filters.require_known_sources(inputs.corpus)
    for folder in (own for own in inputs.members if isinstance(own, BuiltInput)):
        for field in {own.field for own in filters.exclusions} - set(folder.corpus.fields):
            raise CorpusforgeError(
                f"{folder.folder} did not keep the field {field}, so --exclude cannot tell which "
                f"of its documents are listed: build it again with --keep-field {field}. If its "
                f"records have no {field}, build the other inputs with --exclude first, and then "
                "join the folders without it"
            )
    frame = inputs.recipe.frame(inputs.tokenizer)
    recipe, tokenizer = inputs.recipe.bound_to(inputs.tokenizer)
    _require_turns_apart(recipe, tokenizer)
    weights = recipe.weights.read(tokenizer) if recipe.weights else None

    how = recipe.input.model_dump(include={"encoding", "quotes", "broken_records"})
    plain = Text(max_unknown=recipe.text.max_unknown)
    pairs = {
        name: open_raw_input(
            [file], Input(records=spec.rows.records, **how), plain, executor, f"pairs-{index}"
        )
        for index, (name, spec) in enumerate(recipe.specs.items())
        if (file := spec.rows.file)
    }
    if raw := [own for own in inputs.members if isinstance(own, RawInput)]:
        read = [*raw, *pairs.values(), benchmarks]
        require_used(recipe.input, [own.sources for own in read if own])
    recipe = recipe.revised(rename_files(recipe.model_dump(), public_name))
    return BuildPlan(
        recipe,
        tokenizer,
        frame,
        weights,
        inputs,
        pairs,
        dedup,
        minhash,
        benchmarks,
        filters,
        places,
        output,
    )


def _require_turns_apart(recipe: Recipe, tokenizer: Tokenizer) -> None:
    """Refuse a tokenizer that leaves no space between turns, which are tokenised one by one."""
    wanted = {spec.rows.records for spec in recipe.specs.values()}
    if recipe.input.records == "text" or "text" not in wanted:
        return
    spellings, ids = read_token_bytes(tokenizer), tokenizer.encode(Texts.from_strings("ab")).ids
    if b"ab" in b"".join(spellings.at(token).tobytes() for token in ids):
        raise CorpusforgeError(
            "the turns of a record would run together in these rows: build from the records "
            "themselves, or from a corpus that was built without input.records"
        )


def _bearing(recipe: Recipe) -> dict[str, Any]:
    """Return the keys that bear on the files. A file that one names counts by its content."""
    fields = recipe.model_dump(mode="json", exclude={"model", "train", "tokenizer"})
    return rename_files(fields, lambda _: "FILE")
