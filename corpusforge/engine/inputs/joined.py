"""A build's inputs as one corpus: built folders, new text, and text that is given as validation."""

import os
import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, groupby
from typing import Any

from corpusforge.engine.inputs.built import BuiltInput, is_named_alike, open_built_input
from corpusforge.engine.inputs.raw import RawInput, open_raw_input
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.executors import Executor
from corpusforge.recipes.recipe import Recipe
from corpusforge.storage.location import Location, locate
from corpusforge.store.corpus_record import LISTED_BROKEN, Corpus
from corpusforge.store.holdout import Holdout
from corpusforge.store.manifest import WORKSPACE, is_built
from corpusforge.store.names import source_names
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer import Tokenizer, parse_tokenizer

_FILE_OR_GLOB = re.compile(r"[*?[]|\.[a-z][a-z0-9]*$")


@dataclass(frozen=True)
class Inputs:
    """The members of a corpus in order: each built folder, and each run of other inputs."""

    members: list[RawInput | BuiltInput]
    first_held_out: int  # from this member on, they were given as validation
    recipe: Recipe  # with what it inherits from built folders
    tokenizer: Tokenizer
    holdout: Holdout  # the rule for new text
    fields: Sequence[str]  # that were asked for, and so must be found

    @cached_property
    def corpus(self) -> Corpus:
        """What is known of the corpus before any text is tokenised."""
        corpus = join_corpora([member.corpus for member in self.members])
        if not self.members[1:]:
            return corpus
        named = zip(corpus.input_counts, _distinct_sources(self.members), strict=True)
        counts = [own.model_copy(update={"source": source}) for own, source in named]
        return corpus.model_copy(update={"input_counts": counts})

    @cached_property
    def has_sibling_folders(self) -> bool:
        """Whether two built folders have read one file, and so may both hold its validation."""
        corpora = [own.corpus for own in self.members if isinstance(own, BuiltInput)]
        return any(one.shares_a_file(other) for one, other in combinations(corpora, 2))

    @property
    def has_built_folder(self) -> bool:
        return any(isinstance(member, BuiltInput) for member in self.members)

    @property
    def fingerprint(self) -> str:
        members = [member.fingerprint for member in self.members]
        return " ".join([*members, repr(self.holdout), str(self.first_held_out), *self.fields])

    @property
    def notes(self) -> list[str]:
        if not self.has_built_folder:
            return []
        if self.members[1:]:
            return ["The documents of built folders stay on their side of the split."]
        if self.holdout.holds_any:
            return ["The documents that are held out are those of the input folder."]
        return ["There is no validation split, since the input folder trains on all documents."]


def open_inputs(
    recipe: Recipe,
    settings: Mapping[str, Any],
    inputs: Sequence[Any],
    held_out: Sequence[Any],
    fields: Sequence[str],
    executor: Executor,
) -> Inputs:
    """List and checksum the inputs, and settle the tokenizer and the rule of the split."""
    training = list(_runs(inputs)) or [[]]
    runs = [*training, *_runs(held_out)]
    names = [f"part-{number:05}" if runs[1:] else None for number in range(len(runs))]
    is_new = [isinstance(run, list) for run in runs]
    has_new = any(is_new[: len(training)])
    # The settings that bear on new text alone need not agree with the built folders.
    own = {key for key, applies in (("input", any(is_new)), ("validation", has_new)) if applies}
    shared = {key: value for key, value in settings.items() if key.split(".")[0] not in own}
    built = {
        number: open_built_input(run, names[number], recipe, shared)
        for number, run in enumerate(runs)
        if not isinstance(run, list)
    }
    if built:
        recipe, tokenizer = _inherit(recipe, list(built.values()), settings, own)
    else:
        text = recipe.text
        tokenizer = Tokenizer.load(recipe.tokenizer, text.special_tokens, text.keep_special_tokens)
        # So that the manifest alone says which tokens have the roles.
        text = text.model_copy(update={"special_tokens": tokenizer.vocabulary.names})
        recipe = recipe.model_copy(update={"text": text})

    # The rule for new text: that of the first folder, unless the user has another.
    rules = [folder.holdout for number, folder in built.items() if number < len(training)]
    if not rules and held_out and "validation" not in settings:
        recipe = recipe.model_copy(update={"validation": 0.0})
    rule = rules[0] if rules else Holdout(share=recipe.validation)
    if has_new and "validation" in settings and recipe.validation != rule.share:
        rule = Holdout(share=recipe.validation)
    has_exceptions = bool(held_out) or any(r != rule or r.has_exceptions for r in rules)
    holdout = rule.model_copy(update={"has_exceptions": has_exceptions})

    carried = (name for own in built.values() for name in own.corpus.fields)
    kept = list(dict.fromkeys([*(n for n in carried if n != recipe.input.text_field), *fields]))
    members: list[RawInput | BuiltInput] = [
        open_raw_input(run, recipe.input, recipe.text, executor, names[number] or "part", kept)
        if isinstance(run, list)
        else built[number]
        for number, run in enumerate(runs)
    ]
    return Inputs(members, len(training), recipe, tokenizer, holdout, fields)


def _distinct_sources(members: list[RawInput | BuiltInput]) -> list[str]:
    """Return each input's source, with more of its path if another member has one of that name."""
    names = [[counts.source for counts in own.corpus.input_counts] for own in members]
    uses, paths = Counter(chain.from_iterable(map(set, names))), list[str]()
    folders = iter(source_names([str(m.folder) for m in members if isinstance(m, BuiltInput)]))
    for member, own in zip(members, names, strict=True):
        if isinstance(member, BuiltInput):
            folder = next(folders)
            paths += (f"{folder}/{name}" for name in own)
        else:
            paths += member.sources.arguments
    pairs = zip(chain(*names), source_names(paths), strict=True)
    return [longer if uses[name] > 1 else name for name, longer in pairs]


def _runs(inputs: Sequence[Any]) -> Iterator[Location | list[Any]]:
    """Yield each built folder once, and as lists the other inputs between them."""
    found = [(_built_folder(item), item) for item in inputs]
    seen = {None}
    for folder, run in groupby(found, lambda pair: pair[0]):
        if folder is None:
            yield [item for _, item in run]
        elif folder not in seen:
            seen.add(folder)
            yield folder


def _inherit(
    recipe: Recipe, folders: list[BuiltInput], settings: Mapping[str, Any], own: set[str]
) -> tuple[Recipe, Tokenizer]:
    """Return the recipe and tokenizer of the first folder, but with new text's `own` keys."""
    widest = max(folders, key=lambda folder: folder.tokenizer.vocabulary.size)
    for folder in folders:
        if why := difference(folder.tokenizer, widest.tokenizer, "ids"):
            raise CorpusforgeError(
                f"{widest.folder} and {folder.folder} have different tokenizers ({why}): give the "
                "text of one in place of its folder"
            )
    first, kept = folders[0].recipe, chain(*(f.recipe.text.keep_special_tokens for f in folders))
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
    # A folder from before format version 3 has no config, so another's chat template serves.
    config = dict(ChainMap(*(folder.tokenizer.config for folder in (widest, *folders))))
    name, file = widest.tokenizer.name, widest.tokenizer.file
    tokenizer = parse_tokenizer(name, file, text.special_tokens, text.keep_special_tokens, config)
    return first.model_copy(update=update | {"text": text}), tokenizer


def join_corpora(corpora: Sequence[Corpus]) -> Corpus:
    """Return one corpus with the documents of these, in order."""
    lists = "inputs", "input_counts", "skipped", "parts", "broken", "benchmarks", "removals"
    joined: dict[str, Any] = {key: [*chain(*(getattr(c, key) for c in corpora))] for key in lists}
    for key in "fields", "notes":
        joined[key] = list(dict.fromkeys(chain(*(getattr(c, key) for c in corpora))))
    joined["broken"] = joined["broken"][:LISTED_BROKEN]
    analysers = {name: value for corpus in corpora for name, value in corpus.analysers.items()}
    return Corpus(read_as="; ".join(c.read_as for c in corpora), analysers=analysers, **joined)


def _built_folder(item: Any) -> Location | None:
    """Return the location of an input if it is a built folder."""
    place = locate(item) if isinstance(item, str | os.PathLike) else None
    return place if place and _is_built(place) else None


def _is_built(place: Location) -> bool:
    try:
        if not place.has_folders:
            if _FILE_OR_GLOB.search(place.root) or not is_built(place):
                return False
            return not (place / WORKSPACE).is_file()  # or it answers to any name
        return place.is_dir() and is_built(place)
    except (OSError, CorpusforgeError):  # the readers say what is wrong with an input
        return False
