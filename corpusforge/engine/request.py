"""All that decides what a build writes, and the two ways to act on it: in full, or as a repair."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from corpusforge.engine.executors import Executor
from corpusforge.engine.joining import JoinedText
from corpusforge.engine.memory import process_memory, window_needs
from corpusforge.engine.names import public_name, rename_files, without_paths
from corpusforge.engine.removal import Removal
from corpusforge.engine.runner import StageRunner
from corpusforge.engine.splits import ShardMaker, make_splits
from corpusforge.engine.surveys import find_common, with_holdout, with_sample
from corpusforge.engine.tokenising import RawText, took_library_path
from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.recipe import Recipe
from corpusforge.sources.plan import require_used
from corpusforge.sources.settings import Input
from corpusforge.storage.location import Location, locate
from corpusforge.store.files import File, write_bytes
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import Corpus, Manifest, Part, Shard
from corpusforge.store.subfolders import flat, flat_path, with_subfolders
from corpusforge.store.tokenizers import files_for_folder
from corpusforge.store.workspace import Workspace
from corpusforge.text.buffers import Texts
from corpusforge.text.settings import Text
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.version import __version__


class Request:
    def __init__(
        self,
        recipe: Recipe,
        inputs: Sequence[Any],
        settings: Mapping[str, Any],
        held_out: Sequence[Any],
        fields: Sequence[str],
        removal: Removal,
        executor: Executor,
    ) -> None:
        self._places = [locate(i) for i in (*inputs, *held_out) if isinstance(i, str | os.PathLike)]
        self._text = JoinedText(recipe, inputs, held_out, fields, settings, executor)
        self._removal = removal
        self._frame = self._text.recipe.frame(self._text.tokenizer)
        recipe, self._tokenizer = self._text.recipe.bound_to(self._text.tokenizer)
        self._tokenizer_files = files_for_folder(self._tokenizer)
        _require_turns_apart(recipe, self._tokenizer)

        how = recipe.input.model_dump(include={"encoding", "quotes", "broken_records"})
        plain = Text(max_unknown=recipe.text.max_unknown)
        self._own_texts = {
            name: RawText(
                [file], Input(records=spec.rows.records, **how), plain, executor, f"pairs-{index}"
            )
            for index, (name, spec) in enumerate(recipe.specs.items())
            if (file := spec.rows.file)
        }
        self._texts: list[JoinedText | RawText] = [self._text, *self._own_texts.values()]
        if new := [text for text in self._text.texts if isinstance(text, RawText)]:
            read = [*new, *self._own_texts.values(), removal.benchmarks]
            require_used(recipe.input, [text.sources for text in read if text])
        self._recipe = recipe.revised(rename_files(recipe.model_dump(), public_name))
        digest = xxhash.xxh3_128(f"{__version__}\0{json.dumps(_bearing(recipe))}\0".encode())
        for content in self._tokenizer_files.values():
            digest.update(content)
        for part in removal.fingerprint, *(text.fingerprint for text in self._texts):
            digest.update(f"\0{part}".encode())
        self.digest = digest.hexdigest()
        self.process_memory = process_memory(len(self._tokenizer.file))

    @property
    def worker_memory(self) -> int:
        stages = [window_needs(self._recipe.window_tokens), *(text.needs for text in self._texts)]
        return max(needs.memory for needs in stages)

    def require_outside(self, folder: Location) -> None:
        inside: list[Location | Path] = []
        if not folder.path:
            inside += [url for url in self._places if f"{url}/".startswith(f"{folder}/")]
        elif folder.exists():
            home, paths = (
                folder.path.resolve(),
                [path for text in self._texts for path in text.paths],
            )
            paths += self._removal.benchmarks.sources.paths if self._removal.benchmarks else []
            inside += [path for path in paths if path.resolve().is_relative_to(home)]
        if inside:
            raise CorpusforgeError(
                f"the input {inside[0]} is in the output folder: give -o another folder"
            )

    def refusal(self, found: Manifest, folder: Location) -> str:
        """Why `found` does not answer this request, and what to do."""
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
        old, new = (dict(_leaves(_bearing(recipe))) for recipe in (found.recipe, self._recipe))
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        if keys:
            named = [f"{key} {old.get(key)} (now {new.get(key)})" for key in keys[:3]]
            return ", ".join(named) + (" and other settings" if keys[3:] else "")
        stored = {file.xxh3_128 for file in found.side_files}
        if not stored.issuperset(map(xxhash.xxh3_128_hexdigest, self._tokenizer_files.values())):
            return f"another tokenizer, {found.recipe.tokenizer} as it was then"
        if found.corpus.analysers != self._text.corpus.analysers:
            return "another dictionary, term list or analyser"
        if (old_dedup := found.corpus.dedup) != self._removal.dedup:
            return f"--dedup {old_dedup}" if old_dedup else "no --dedup"
        if found.corpus.fields != self._text.corpus.fields:
            return "other kept fields"
        if found.corpus.benchmarks or self._removal.benchmarks:
            return "other input or benchmarks"
        return "other input"

    def relabel(self, found: Manifest) -> Manifest:
        """The manifest of this request, given one with the same digest."""
        local = [place.path for place in self._places if place.path]

        def renamed(corpus: Corpus, text: JoinedText | RawText) -> Corpus:
            counts = [
                old.model_copy(update={"source": new.source})
                for old, new in zip(corpus.input_counts, text.corpus.input_counts, strict=True)
            ]
            names = {"inputs": text.corpus.inputs, "skipped": text.corpus.skipped}
            return without_paths(corpus.model_copy(update=names | {"input_counts": counts}), local)

        pairs = {name: renamed(c, self._own_texts[name]) for name, c in found.pair_corpora.items()}
        corpus = renamed(found.corpus, self._text)
        return found.model_copy(
            update={"recipe": self._recipe, "corpus": corpus, "pair_corpora": pairs}
        )

    def carry_out(self, runner: StageRunner) -> Manifest:
        recipe, tokenizer = self._recipe, self._tokenizer
        # First, since a mistake in them would cost all the work.
        benchmarks = self._removal.benchmarks
        skipped = benchmarks.read(tokenizer, recipe.text) if benchmarks else []
        corpora = [text.stage(tokenizer, recipe.validation, runner) for text in self._texts]
        if took_library_path(corpora) and not tokenizer.by_library:
            self._tokenizer = tokenizer.without_kernels()
            return self.carry_out(runner)
        holdout, (corpus, *others), notes = self._hold_out(corpora, runner)
        is_judged = self._text.has_verdicts or self._removal.fingerprint

        def judged(holdout: Holdout) -> Corpus:
            if is_judged:
                return self._removal.apply(self._text, corpus, holdout, runner)
            return with_sample(corpus, runner)

        own_corpora = dict(zip(self._own_texts, others, strict=True))
        is_inherited = self._text.is_inherited or holdout.has_exceptions
        splits = make_splits(recipe, tokenizer, judged, own_corpora, holdout, is_inherited, runner)
        if self._text.texts[1:] and corpus.benchmarks and not benchmarks:
            notes.append(
                "Each folder was cleared of its own benchmarks only: give --decontaminate "
                "again to search all the text."
            )
        manifest = Manifest(
            corpusforge=__version__,
            request=self.digest,
            recipe=recipe,
            vocabulary_size=splits.vocabulary_size,
            special_ids=tokenizer.vocabulary.roles,
            frame=self._frame,
            classes=splits.classes,
            notes=self._notes_on_tokenizer() + skipped + notes + splits.notes,
            counts=splits.counts,
            holdout=splits.holdout,
            corpus=splits.corpus,
            pair_corpora=own_corpora,
            side_files=[*self._write_tokenizer(runner), *splits.side_files],
            shards=splits.shards,
        )
        return self.relabel(with_subfolders(manifest))

    def _hold_out(
        self, corpora: list[Corpus], runner: StageRunner
    ) -> tuple[Holdout, list[Corpus], list[str]]:
        """The split, the corpora as surveyed for it, and notes on it."""
        holdout, notes = self._text.holdout, self._text.notes
        usual = Holdout(share=self._recipe.validation)
        may_swell = not (self._text.is_inherited or self._removal.dedup)
        if may_swell and (
            common := {k: n for c in corpora for k, n in find_common(c, usual, runner).items()}
        ):
            holdout = holdout.model_copy(update={"common": sorted(common)})
            notes.append(
                f"{sum(common.values()):,} documents are copies of just {len(common):,}. They "
                "would have swollen validation, so they are in training."
            )
        if holdout != usual:
            corpora = [with_holdout(corpus, holdout, runner) for corpus in corpora]
        return holdout, corpora, notes

    def repair(
        self, found: Manifest, damaged: list[File], workspace: Workspace, runner: StageRunner
    ) -> None:
        """Run only the jobs that wrote these files. Shards are made from the mended corpus."""
        recipe, tokenizer = self._recipe, self._tokenizer
        if took_library_path([found.corpus, *found.pair_corpora.values()]):
            tokenizer = tokenizer.without_kernels()
        runner = replace(runner, only={flat_path(file.path) for file in damaged})
        if parts := [file for file in damaged if isinstance(file, Part)]:
            for text in self._texts:
                text.write_parts(tokenizer, recipe.validation, runner)
            _mend(parts, workspace)
        if others := [file for file in damaged if not isinstance(file, Part)]:
            self._write_tokenizer(runner)
            maker = ShardMaker(
                recipe,
                tokenizer,
                workspace.folder,
                found.corpus,
                found.pair_corpora,
                found.holdout,
                list(found.counts),
                runner,
            )
            for split, task in sorted({(f.split, f.task) for f in others if isinstance(f, Shard)}):
                maker.write(split, task)
            _mend(others, workspace)

    def _write_tokenizer(self, runner: StageRunner) -> list[File]:
        return [write_bytes(runner.stage.folder, *file) for file in self._tokenizer_files.items()]

    def _notes_on_tokenizer(self) -> list[str]:
        tokenizer, notes = self._tokenizer, []
        new = range(self._text.tokenizer.vocabulary.size, tokenizer.vocabulary.size)
        if names := [tokenizer.tokens[index] for index in new]:
            shown = ", ".join(names) if len(names) < 5 else f"{names[0]} to {names[-1]}"
            notes.append(
                f"The tokenizer gets {len(names):,} new tokens, {shown}. A model needs embeddings "
                "for them, which `train --from` adds."
            )
        if not self._frame.closing and any(s.rows.uses_frame for s in self._recipe.specs.values()):
            notes.append("There is no end token, so a model will not learn where a document ends.")
        return notes


def _require_turns_apart(recipe: Recipe, tokenizer: Tokenizer) -> None:
    """Turns are tokenised one by one, so some tokenizers leave no space between them."""
    wanted = {spec.rows.records for spec in recipe.specs.values()}
    if recipe.input.records == "text" or "text" not in wanted:
        return
    spellings, ids = read_token_bytes(tokenizer), tokenizer.encode(Texts.from_strings("ab")).ids
    if b"ab" in b"".join(spellings.at(token).tobytes() for token in ids):
        raise CorpusforgeError(
            "the turns of a record would run together in these rows: use the recipe "
            "ernie-dialogue, or join each record's turns into one text field"
        )


def _mend(files: Sequence[File], workspace: Workspace) -> None:
    problems = workspace.problems(workspace.stage.folder, list(map(flat, files)))
    for file, problem in zip(files, problems, strict=True):
        if problem:
            raise CorpusforgeError(
                f"{workspace.folder / file.path} is damaged, and now comes out differently: "
                "build all of it again with --overwrite"
            )
    workspace.move_in([file.path for file in files])


def _leaves(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _bearing(recipe: Recipe) -> dict[str, Any]:
    """The keys that bear on the files. What a key names counts by its content, and may be moved."""
    fields = recipe.model_dump(mode="json", exclude={"model", "train", "tokenizer"})
    return rename_files(fields, lambda _: "FILE")
