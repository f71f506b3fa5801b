"""A built folder as input: its corpus is taken over, but for tokens that are now special."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.memory import Resources
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import Lists, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.marks import CAPITALISED, ENTITY, IN_ENTITY, IN_PHRASE, PHRASE, WORD
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location
from corpusforge.storage.urls import local_path
from corpusforge.store.corpus import count_splits_by, reuse_part, view_buffer
from corpusforge.store.corpus_record import Corpus, Part
from corpusforge.store.files import view_arrow, write_arrow
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import Manifest, read_manifest
from corpusforge.store.names import public_name, rename_files
from corpusforge.store.subfolders import flat_path
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.text.buffers import Texts
from corpusforge.text.comparing import difference
from corpusforge.text.encoder import EncodedDocuments, Encoder
from corpusforge.text.revising import without_leading_space
from corpusforge.text.settings import Text
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer


class _ReusedPart(JobResult):
    """One part of a built folder, in its new place."""

    file: Part
    gains: list[tuple[int, int]]  # documents that were respelt, and the tokens that each gained


@dataclass(frozen=True)
class BuiltInput:
    """A built folder that is given as input."""

    folder: Location
    manifest: Manifest
    prefix: str | None  # for its parts, if they must lie beside those of other inputs
    recipe: Recipe  # the new one, with the folder's way of reading and splitting text
    tokenizer: Tokenizer  # the folder's, with the roles of that recipe
    needs = Resources()

    @cached_property
    def corpus(self) -> Corpus:
        counts = self.manifest.corpus.counts_by_input(public_name(str(self.folder)))
        corpus, documents = self.manifest.corpus, self.manifest.corpus.total("documents")
        sought = [
            b.model_copy(update={"searched": b.searched or documents}) for b in corpus.benchmarks
        ]
        return corpus.model_copy(update={"input_counts": counts, "benchmarks": sought})

    @property
    def holdout(self) -> Holdout:
        return self.manifest.holdout

    @property
    def paths(self) -> list[str]:
        return [str(self.folder.path)] if self.folder.path else []

    @property
    def fingerprint(self) -> str:
        files = [*self.corpus.parts, *self.corpus.verdicts]
        return " ".join([repr(self.holdout), *(file.xxh3_128 for file in files)])

    def write_parts(
        self, tokenizer: Tokenizer, validation: float, runner: JobRunner
    ) -> list[_ReusedPart]:
        """Link or copy the folder's parts into the new one."""
        work = _ReusePart(self.folder, runner.folder, self.holdout, self._as_text(tokenizer))
        jobs = []
        for number, part in enumerate(self.corpus.parts):
            renamed = f"corpus/{self.prefix}-{number:05}.arrow"
            path = renamed if self.prefix else flat_path(part.path)
            jobs.append(Job((part, path), public_name(path), path))
        return runner.run("Reusing the corpus", work, jobs, self.needs, _ReusedPart)

    def tokenise(
        self, tokenizer: Tokenizer, validation: float, runner: JobRunner
    ) -> tuple[Corpus, set[str]]:
        """Return the corpus, whose verdicts will be made again, and the fields that it has."""
        results, counts = self.write_parts(tokenizer, validation, runner), self.corpus.input_counts
        firsts = offsets_of([part.documents for part in self.corpus.parts])
        ends, gains = np.cumsum([own.documents for own in counts]), Counter[int]()
        for first, result in zip(firsts, results, strict=False):
            for document, gain in result.gains:
                gains[int(np.searchsorted(ends, first + document, "right"))] += gain
        counts = [
            c.model_copy(update={"tokens": c.tokens + gains[n]}) for n, c in enumerate(counts)
        ]
        update = {"parts": [result.file for result in results], "input_counts": counts}
        return self.corpus.model_copy(update=update), set(self.corpus.fields)

    def _as_text(self, tokenizer: Tokenizer) -> dict[int, EncodedDocuments]:
        """Return, by id, the plain tokens that spell each special that the folder's text holds."""
        roles = set(self.recipe.text.special_tokens.values())
        new_roles = roles - set(self.manifest.recipe.text.special_tokens.values())
        absent = self.tokenizer.vocabulary.specials - new_roles  # no text gave these
        if not (names := sorted(tokenizer.vocabulary.specials - absent)):
            return {}
        # Added tokens may be normalised, and with Llama 2's they then take in a space.
        normalized = {t["id"] for t in self.tokenizer.spec["added_tokens"] if t["normalized"]}
        encoder, plain = Encoder(without_leading_space(tokenizer), Text()), {}
        for token in map(tokenizer.ids.__getitem__, names):
            text = read_token_bytes(tokenizer).at(token).tobytes().decode(errors="replace")
            text = tokenizer.normalize(text) if token in normalized else text
            plain[token] = encoder.encode(Texts.from_strings([text]))
        return plain


def open_built_input(
    folder: Location, prefix: str | None, recipe: Recipe, settings: Mapping[str, Any]
) -> BuiltInput:
    """Read a built folder's manifest, and refuse a recipe or settings that it cannot serve."""
    manifest = read_manifest(folder)
    old = manifest.recipe
    units = recipe.select.units if recipe.select else set()
    needs = {
        "Chinese words": recipe.text.segmenter and not old.text.segmenter,
        "phrases": "phrase" in units and not old.text.phrases,
        "entities": "entity" in units and not old.text.entities,
        "turns": recipe.input.records not in ("text", old.input.records),
    }
    if lacking := " or ".join(name for name, lacks in needs.items() if lacks):
        raise CorpusforgeError(
            f"{folder} has no marks for {lacking}, which this recipe needs: build from the text"
        )
    roles = {**old.text.special_tokens, **recipe.text.special_tokens}
    text = old.text.model_copy(update={"special_tokens": roles})
    if "text.max_unknown" in settings:
        text = text.model_copy(update={"max_unknown": recipe.text.max_unknown})
    kept = {"tokenizer": old.tokenizer, "validation": old.validation, "input": old.input}
    inherited = recipe.model_copy(update=kept | {"text": text})
    share = manifest.holdout.share
    if "validation" in settings and recipe.validation not in (old.validation, share):
        raise CorpusforgeError(
            f"{folder} holds out {share * 100:g}% of its documents, and with another share "
            "one folder would train on the other's validation: leave --validation out, or "
            "build from the text"
        )
    own = stored_tokenizer(folder, manifest)
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if key == "tokenizer":
            same = is_named_alike(key, value, old.tokenizer) and not local_path(value).exists()
            same = same or not difference(own, Tokenizer.load(value), "ids")
        elif section in ("input", "text") and name.split(".")[0] != "special_tokens":
            stored = getattr(getattr(old, section), name, None)
            same = name == "max_unknown" or is_named_alike(name, value, stored)
        else:
            continue
        if not same:
            raise CorpusforgeError(
                f"{folder} is tokenised already, with another {key}: leave that setting out, "
                "or build from the text"
            )
    tokenizer = own.with_roles(roles, text.keep_special_tokens)
    return BuiltInput(folder, manifest, prefix, inherited, tokenizer)


def is_named_alike(key: str, value: Any, stored: Any) -> bool:
    """Return whether a setting agrees with a manifest, which keeps only the name of a file."""
    given, known = (rename_files({key: name}, public_name) for name in (value, stored))
    return given == known


@dataclass(frozen=True)
class _ReusePart:
    """The job that takes over one part, and respells it if it has a token that is now special."""

    source: Location
    folder: Location
    holdout: Holdout
    plain: dict[int, EncodedDocuments]  # for each token that text gave then, and may not give now

    def __call__(self, named: tuple[Part, str]) -> _ReusedPart:
        part, path = named
        moved = part.model_copy(update={"path": path, "verdicts": None})
        if self.plain:
            data = pa.py_buffer(part.read(self.source))
            if np.isin(view_buffer(data).ids, list(self.plain)).any():
                return self._respelt(moved, data)
        reuse_part(part, self.source, self.folder / path)
        return _ReusedPart(file=moved, gains=[])

    def _respelt(self, part: Part, data: pa.Buffer) -> _ReusedPart:
        """Write the part with plain tokens. Documents keep their hashes, and so their split."""
        old, [columns] = view_buffer(data), view_arrow(data)
        ids, marks = [old.ids], [old.marks]
        starts, lengths = np.arange(len(old.ids)), np.ones(len(old.ids), np.int64)
        lost = part.lost_characters
        for token, plain in self.plain.items():
            found = np.flatnonzero(old.ids == token)
            starts[found], lengths[found] = sum(map(len, ids)), len(plain.ids)
            ids.append(plain.ids.astype(old.ids.dtype))
            marks.append(plain.marks & np.uint8(WORD | CAPITALISED))
            lost += len(found) * plain.lost_characters
        # The first of a token's pieces has its marks, and the others go on in its units.
        own = old.marks.repeat(lengths)
        units = own & (IN_PHRASE | IN_ENTITY) | (own & (PHRASE | ENTITY)) << 1
        new_marks = gather(np.concatenate(marks), starts, lengths) | units
        places = offsets_of(lengths)
        new_marks[places[:-1][lengths > 0]] = old.marks[lengths > 0]
        offsets = places[old.offsets]
        columns["ids"] = Lists(gather(np.concatenate(ids), starts, lengths), offsets)
        columns["marks"] = Lists(new_marks, offsets)
        counts = count_splits_by(self.holdout, old._replace(offsets=offsets))
        counts |= {"tokens": len(new_marks), "lost_characters": lost}
        file = write_arrow(self.folder, part.path, [columns])
        assert file is not None
        gains = np.diff(offsets - old.offsets)
        gained = [(int(n), int(gains[n])) for n in np.flatnonzero(gains)]
        return _ReusedPart(file=part.model_copy(update=dict(file) | counts), gains=gained)
