"""A built folder as input: its corpus is taken over, but for tokens that are now special."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from corpusforge.engine.memory import Needs
from corpusforge.engine.names import public_name, rename_files
from corpusforge.engine.runner import Job, StageRunner
from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Lists, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.marks import CAPITALISED, ENTITY, IN_ENTITY, IN_PHRASE, PHRASE, WORD
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location
from corpusforge.storage.urls import local_path
from corpusforge.store.corpus import reuse_part, survey_by, view_buffer
from corpusforge.store.files import view_arrow, write_arrow
from corpusforge.store.holdout import Holdout
from corpusforge.store.job_results import JobResult
from corpusforge.store.manifest import Corpus, Part, read_manifest
from corpusforge.store.subfolders import flat_path
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.text.buffers import Texts
from corpusforge.text.comparing import difference
from corpusforge.text.encoder import EncodedDocuments, Encoder
from corpusforge.text.revising import without_leading_space
from corpusforge.text.settings import Text
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer


class BuiltText:
    def __init__(self, folder: Location, name: str | None = None) -> None:
        """With a `name`, its parts are renamed, to lie beside those of other inputs."""
        self.folder, self._manifest, self._name = folder, read_manifest(folder), name
        self.paths = [folder.path] if folder.path else []
        corpus, self.holdout = self._manifest.corpus, self._manifest.holdout
        counts = corpus.counts_by_input(public_name(str(folder)))
        self.corpus = corpus.model_copy(update={"input_counts": counts})
        self.filled_fields = set(corpus.fields)
        files = [*corpus.parts, *corpus.verdicts]
        self.fingerprint = " ".join([repr(self.holdout), *(file.xxh3_128 for file in files)])
        self.needs = Needs()
        self._specials = frozenset[str]()  # those that its text cannot hold; `inherit` finds them
        self._normalized = set[int]()  # added tokens, which with Llama 2's take in a space

    def inherit(self, recipe: Recipe, settings: Mapping[str, Any]) -> tuple[Recipe, Tokenizer]:
        """The recipe with the folder's way of reading and splitting text, and its tokenizer."""
        folder, old = self.folder, self._manifest.recipe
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
        share = self.holdout.share
        if "validation" in settings and recipe.validation not in (old.validation, share):
            raise CorpusforgeError(
                f"{folder} holds out {share * 100:g}% of its documents, and with another share "
                "one folder would train on the other's validation: leave --validation out, or "
                "build from the text"
            )
        own = stored_tokenizer(folder, self._manifest)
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
        new_roles = set(roles.values()) - set(old.text.special_tokens.values())
        self._specials = tokenizer.vocabulary.specials - new_roles
        self._normalized = {t["id"] for t in tokenizer.spec["added_tokens"] if t["normalized"]}
        return inherited, tokenizer

    def write_parts(
        self, tokenizer: Tokenizer, validation: float, runner: StageRunner
    ) -> list[JobResult]:
        parts = self.corpus.parts
        work = _ReusePart(self.folder, runner.stage.folder, self.holdout, self._as_text(tokenizer))
        paths = [
            f"corpus/{self._name}-{n:05}.arrow" if self._name else flat_path(p.path)
            for n, p in enumerate(parts)
        ]
        jobs = (
            Job((p, path), path, public_name(path)) for p, path in zip(parts, paths, strict=True)
        )
        return runner.write("Reusing the corpus", len(parts), work, jobs, self.needs)

    def stage(self, tokenizer: Tokenizer, validation: float, runner: StageRunner) -> Corpus:
        """Without its verdicts, which are made again."""
        receipts = self.write_parts(tokenizer, validation, runner)
        parts, counts = [receipt.part for receipt in receipts], self.corpus.input_counts
        firsts = offsets_of([part.documents for part in self.corpus.parts])
        ends, gains = np.cumsum([own.documents for own in counts]), Counter[int]()
        for first, receipt in zip(firsts, receipts, strict=False):
            for document, gain in receipt.facts or ():
                gains[int(np.searchsorted(ends, first + document, "right"))] += gain
        counts = [
            c.model_copy(update={"tokens": c.tokens + gains[n]}) for n, c in enumerate(counts)
        ]
        return self.corpus.model_copy(update={"parts": parts, "input_counts": counts})

    def _as_text(self, tokenizer: Tokenizer) -> dict[int, EncodedDocuments]:
        """By id, the plain tokens that spell each of its specials that were none here."""
        if not (names := sorted(tokenizer.vocabulary.specials - self._specials)):
            return {}
        encoder, plain = Encoder(without_leading_space(tokenizer), Text()), {}
        for token in map(tokenizer.ids.__getitem__, names):
            text = read_token_bytes(tokenizer).at(token).tobytes().decode(errors="replace")
            text = tokenizer.normalize(text) if token in self._normalized else text
            plain[token] = encoder.encode(Texts.from_strings([text]))
        return plain


def is_named_alike(key: str, value: Any, stored: Any) -> bool:
    """A manifest keeps only the name of a file."""
    given, known = (rename_files({key: name}, public_name) for name in (value, stored))
    return given == known


@dataclass(frozen=True)
class _ReusePart:
    source: Location
    folder: Location
    holdout: Holdout
    plain: dict[int, EncodedDocuments]  # for each token that text gave then, and may not give now

    def __call__(self, named: tuple[Part, str]) -> JobResult:
        part, path = named
        moved = part.model_copy(update={"path": path, "verdicts": None})
        if self.plain:
            data = pa.py_buffer(part.checked(self.source).read_bytes())
            if np.isin(view_buffer(data).ids, list(self.plain)).any():
                return self._respelt(moved, data)
        reuse_part(part, self.source, self.folder / path)
        return JobResult(part=moved)

    def _respelt(self, part: Part, data: pa.Buffer) -> JobResult:
        """The documents keep their hashes, and so their side of the split."""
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
        counts = survey_by(self.holdout, old._replace(offsets=offsets))
        counts |= {"tokens": len(new_marks), "lost_characters": lost}
        file = write_arrow(self.folder, part.path, [columns])
        assert file is not None
        gains = np.diff(offsets - old.offsets)
        facts = [(int(n), int(gains[n])) for n in np.flatnonzero(gains)]
        return JobResult(part=part.model_copy(update=dict(file) | counts), facts=facts)
