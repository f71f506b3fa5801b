"""A build's inputs as one corpus: built folders, new text, and text that is given as validation."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any

from corpusforge.engine.executors import Executor
from corpusforge.engine.memory import Needs
from corpusforge.engine.priors import Prior
from corpusforge.engine.reuse import BuiltText, is_named_alike
from corpusforge.engine.runner import StageRunner
from corpusforge.engine.tokenising import RawText
from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import FsspecUrl, Location, locate
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import LISTED_BROKEN, WORKSPACE, Corpus, is_built
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer import Tokenizer

_FILE_OR_GLOB = re.compile(r"[*?[]|\.[a-z][a-z0-9]*$")


class JoinedText:
    def __init__(
        self,
        recipe: Recipe,
        inputs: Sequence[Any],
        held_out: Sequence[Any],
        fields: Sequence[str],
        settings: Mapping[str, Any],
        executor: Executor,
    ) -> None:
        training = list(_runs(inputs)) or [[]]
        runs, self._first_held = [*training, *_runs(held_out)], len(training)
        names = [f"part-{number:05}" if runs[1:] else None for number in range(len(runs))]
        built = {n: BuiltText(r, names[n]) for n, r in enumerate(runs) if not isinstance(r, list)}
        if built:
            is_new = [isinstance(run, list) for run in runs]
            own = ("input",) * any(is_new) + ("validation",) * any(is_new[: len(training)])
            recipe, self.tokenizer = _inherit(recipe, list(built.values()), settings, own)
        else:
            text = recipe.text
            self.tokenizer = Tokenizer.load(
                recipe.tokenizer, text.special_tokens, text.keep_special_tokens
            )
            # So that the manifest alone says which tokens have the roles.
            text = text.model_copy(update={"special_tokens": self.tokenizer.vocabulary.names})
            recipe = recipe.model_copy(update={"text": text})

        # The rule for new text: that of the first folder, unless the user has another.
        rules = [text.holdout for number, text in built.items() if number < len(training)]
        has_new = len(rules) < len(training)
        if not rules and held_out and "validation" not in settings:
            recipe = recipe.model_copy(update={"validation": 0.0})
        rule = rules[0] if rules else Holdout(share=recipe.validation)
        if has_new and "validation" in settings and recipe.validation != rule.share:
            rule = Holdout(share=recipe.validation)
        has_exceptions = bool(held_out) or any(r != rule or r.has_exceptions for r in rules)
        self.holdout = rule.model_copy(update={"has_exceptions": has_exceptions})
        self.is_inherited = bool(built)

        self.recipe, self._fields = recipe, fields
        self.texts: list[RawText | BuiltText] = [
            RawText(run, recipe.input, recipe.text, executor, names[number] or "part", fields)
            if isinstance(run, list)
            else built[number]
            for number, run in enumerate(runs)
        ]
        self.paths = [path for text in self.texts for path in text.paths]
        self.needs: Needs = max(text.needs for text in self.texts)
        self.corpus = _join([text.corpus for text in self.texts])
        prints = [text.fingerprint for text in self.texts]
        self.fingerprint = " ".join([*prints, repr(self.holdout), str(len(training)), *fields])
        self.has_verdicts = has_exceptions or bool(self.corpus.verdicts)
        self._staged: list[Corpus] = []

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.is_inherited and self.texts[1:]:
            notes.append("The documents of built folders stay on their side of the split.")
        elif self.is_inherited:
            notes.append(
                "The documents that are held out are those of the input folder."
                if self.holdout.holds_any
                else "There is no validation split, since the input folder trains on all documents."
            )
        return notes

    def write_parts(self, tokenizer: Tokenizer, validation: float, runner: StageRunner) -> None:
        for text in self.texts:
            text.write_parts(tokenizer, validation, runner)

    def stage(self, tokenizer: Tokenizer, validation: float, runner: StageRunner) -> Corpus:
        self._staged = [text.stage(tokenizer, validation, runner) for text in self.texts]
        for name in self._fields:
            if not any(name in text.filled_fields for text in self.texts):
                raise CorpusforgeError(
                    f"no record has a field {name}: correct --keep-field, or leave it out"
                    + " (a built folder has only the fields that it kept)" * self.is_inherited
                )
        return _join(self._staged)

    def priors(self, holdout: Holdout) -> Iterator[Prior]:
        """For each part of the staged corpus, if new text is split by `holdout`."""
        document = item = 0
        for number, (text, corpus) in enumerate(zip(self.texts, self._staged, strict=True)):
            is_held, shifts = number >= self._first_held, (document, item)
            for index, part in enumerate(corpus.parts):
                prior = Prior(part, document, holdout, is_held, is_promised=is_held)
                if isinstance(text, BuiltText):
                    file = text.corpus.parts[index].verdicts
                    earlier = (text.folder, file, *shifts) if file else None
                    prior = prior._replace(rule=text.holdout, is_promised=True, earlier=earlier)
                yield prior
                document += part.documents
            item += sum(benchmark.items for benchmark in corpus.benchmarks)


def _runs(inputs: Sequence[Any]) -> Iterator[Location | list[Any]]:
    """Each built folder once, and the other inputs between them."""
    found = [(_built_folder(item), item) for item in inputs]
    seen = {None}
    for folder, run in groupby(found, lambda pair: pair[0]):
        if folder is None:
            yield [item for _, item in run]
        elif folder not in seen:
            seen.add(folder)
            yield folder


def _inherit(
    recipe: Recipe, folders: list[BuiltText], settings: Mapping[str, Any], own: tuple[str, ...]
) -> tuple[Recipe, Tokenizer]:
    """The first folder decides how text is tokenised, and new text has its `own` keys."""
    shared = {key: value for key, value in settings.items() if key.split(".")[0] not in own}
    recipes, tokenizers = zip(*(f.inherit(recipe, shared) for f in folders), strict=True)
    tokenizer = max(tokenizers, key=lambda own: own.vocabulary.size)
    widest = folders[tokenizers.index(tokenizer)].folder
    for folder, other in zip(folders, tokenizers, strict=True):
        if why := difference(other, tokenizer, "ids"):
            raise CorpusforgeError(
                f"{widest} and {folder.folder} have different tokenizers ({why}): give the "
                "text of one in place of its folder"
            )
    first, kept = recipes[0], chain(*(own.text.keep_special_tokens for own in recipes))
    text = first.text.model_copy(update={"keep_special_tokens": list(dict.fromkeys(kept))})
    update: dict[str, Any] = {"input": recipe.input} if own else {}
    if "validation" in own and "validation" in settings:
        update["validation"] = recipe.validation
    if own:  # a manifest has only the names of term lists, and the recipe may know where they are
        stored = first.text.model_dump()
        found = {
            k: v
            for k, v in recipe.text
            if isinstance(v, str) and is_named_alike(k, v, stored.get(k))
        }
        text = text.model_copy(update=found)
    tokenizer = tokenizer.with_roles(text.special_tokens, text.keep_special_tokens)
    return first.model_copy(update=update | {"text": text}), tokenizer


def _join(corpora: list[Corpus]) -> Corpus:
    lists = "inputs", "input_counts", "skipped", "parts", "broken", "notes", "fields", "benchmarks"
    joined: dict[str, Any] = {key: [*chain(*(getattr(c, key) for c in corpora))] for key in lists}
    joined["broken"], joined["fields"] = (
        joined["broken"][:LISTED_BROKEN],
        [*dict.fromkeys(joined["fields"])],
    )
    joined["notes"] = list(dict.fromkeys(joined["notes"]))
    analysers = {name: value for corpus in corpora for name, value in corpus.analysers.items()}
    return Corpus(read_as="; ".join(c.read_as for c in corpora), analysers=analysers, **joined)


def _built_folder(item: Any) -> Location | None:
    if not isinstance(item, str | os.PathLike):
        return None
    place = locate(item)
    return place if _is_built(place) else None


def _is_built(place: Location) -> bool:
    try:
        if isinstance(place, FsspecUrl):  # a web server knows of no folders
            if _FILE_OR_GLOB.search(place.root) or not is_built(place):
                return False
            return not (place / WORKSPACE).is_file()  # or it answers to any name
        return place.is_dir() and is_built(place)
    except (OSError, CorpusforgeError):  # the readers say what is wrong with an input
        return False
