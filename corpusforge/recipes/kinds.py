"""What `rows.kind` and `corrupt.kind` name: a built-in class, or package.module:Class."""

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NoReturn

from pydantic import ConfigDict, ValidationInfo

from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.corruption import Corruption
from corpusforge.objectives.corruptions.diffusion import Diffusion
from corpusforge.objectives.corruptions.permute import Permute
from corpusforge.objectives.corruptions.replace import MaskedNextToken, Replace
from corpusforge.objectives.corruptions.sentinels import Mixture, Sentinels
from corpusforge.objectives.corruptions.text_infilling import InfillText
from corpusforge.objectives.rows.best_fit import BestFit
from corpusforge.objectives.rows.dialogues import Dialogue, GradedPair
from corpusforge.objectives.rows.discourse import Discourse
from corpusforge.objectives.rows.distance import Distance
from corpusforge.objectives.rows.fim import FillInTheMiddle
from corpusforge.objectives.rows.packing import PackedDocuments, PackedSentences, Stream
from corpusforge.objectives.rows.pairs import Halves, NextSentence, SentenceOrder
from corpusforge.objectives.rows.reordering import Reordering
from corpusforge.objectives.rows.runs import Runs
from corpusforge.objectives.rows.words import Words
from corpusforge.objectives.specs import CorruptionSpec, RowSpec
from corpusforge.recipes.plugin_code import code_digest
from corpusforge.section import BadKey, Kind

ROW_BUILDERS: dict[str, type[Kind]] = {
    "next_sentence": NextSentence,
    "sentence_order": SentenceOrder,
    "halves": Halves,
    "packed_sentences": PackedSentences,
    "packed_documents": PackedDocuments,
    "stream": Stream,
    "runs": Runs,
    "words": Words,
    "dialogue": Dialogue,
    "reordering": Reordering,
    "distance": Distance,
    "discourse": Discourse,
    "graded_pair": GradedPair,
    "best_fit": BestFit,
    "fim": FillInTheMiddle,
}
CORRUPTIONS: dict[str, type[Kind]] = {
    "replace": Replace,
    "permute": Permute,
    "sentinels": Sentinels,
    "mixture": Mixture,
    "text_infilling": InfillText,
    "mntp": MaskedNextToken,
    "diffusion": Diffusion,
}

FindPlugin = Callable[[str], type | None]


class Absent(Kind):
    """A plug-in as a manifest records it. Folders come from anywhere, so it imports nothing."""

    model_config = ConfigDict(extra="allow")

    def _refuse(self) -> NoReturn:
        raise CorpusforgeError(
            f"dynamic masking needs the plug-in {self.kind}: import it, and give load() or Loader "
            f"plugins=[{self.kind.partition(':')[2]}]"
        )


class _AbsentBuilder(RowBuilder, Absent):
    promises: RowSpec

    def build(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse()

    def spec(self, max_length: int) -> RowSpec:
        return self.promises


class _AbsentCorruption(Corruption, Absent):
    promises: CorruptionSpec
    source_tokens: int

    def apply(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse()

    def spec(self, max_length: int) -> CorruptionSpec:
        return self.promises

    def source_length(self, max_length: int) -> int:
        return self.source_tokens


_RECORDED = "promises", "source_tokens", "plugin_version", "plugin_code"


def record_of(plugin: RowBuilder | Corruption, max_length: int) -> dict[str, Any]:
    """Return what a manifest holds of a plug-in, beside its keys."""
    if isinstance(plugin, Absent):
        return {}
    record = {
        "plugin_version": plugin.version,
        "plugin_code": code_digest(type(plugin)),
        "promises": plugin.spec(max_length).model_dump(mode="json"),
    }
    if isinstance(plugin, Corruption):
        record["source_tokens"] = plugin.source_length(max_length)
    return record


def make_builder(fields: Any, info: ValidationInfo) -> Any:
    return _make(fields, ROW_BUILDERS, RowBuilder, _AbsentBuilder, info.context)


def make_corruption(fields: Any, info: ValidationInfo) -> Any:
    fields = {"kind": "replace", **fields} if isinstance(fields, dict) else fields
    return _make(fields, CORRUPTIONS, Corruption, _AbsentCorruption, info.context)


def _make(
    fields: Any,
    built_in: Mapping[str, type[Kind]],
    base: type[Kind],
    absent: type[Kind],
    find: FindPlugin | None,
) -> Any:
    if isinstance(fields, base):
        return fields
    kind = fields.get("kind") if isinstance(fields, dict) else None
    known = {key for other in built_in.values() for key in other.model_fields}
    if isinstance(fields, dict) and kind is None and (typos := fields.keys() - known):
        raise BadKey(
            min(map(str, typos)), "unknown key KEY (known there: kind, and that kind's keys)"
        )
    if not isinstance(kind, str) or not (kind in built_in or is_plugin(kind)):
        given = "is missing" if kind is None else f"is {kind!r}"
        own = f"package.module:Class, or in Python a subclass of {base.__name__}"
        raise BadKey("kind", f"KEY {given}: give {', '.join(built_in)} or {own}")
    found = built_in.get(kind) or (find and find(kind))
    if found is None:
        return absent.model_validate(fields)
    if not (isinstance(found, type) and issubclass(found, base)) or found.__abstractmethods__:
        method = min(base.__abstractmethods__)
        raise ValueError(f"{kind} must be a subclass of {base.__name__} that defines {method}")
    if (version := fields.get("plugin_version", found.version)) != found.version:
        raise ValueError(f"the rows are from version {version} of {kind}, not {found.version}")
    code = code_digest(found) if is_plugin(kind) else None
    if code and fields.get("plugin_code") not in (None, code):
        raise ValueError(
            f"{kind} has been edited since it made these rows: undo the edit, or build them again "
            "with --overwrite"
        )
    # Stored recipes of 0.1.0 have every kind's keys. `load_recipe` names any that the user set.
    others = (known | {*_RECORDED}) - found.model_fields.keys()
    return found.model_validate({key: value for key, value in fields.items() if key not in others})


def is_plugin(kind: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d][\w.]*:\w+", kind))


def import_plugin(kind: str) -> Any:
    module, _, name = kind.partition(":")
    try:
        return getattr(import_module(module), name)
    except ImportError as error:
        raise ValueError(
            f"cannot import {kind} ({error}): install it, or put its folder on PYTHONPATH"
        ) from None
    except AttributeError:
        raise ValueError(f"{module} has no class {name}") from None
