"""A plan as its user writes it, in a YAML file or a mapping."""

import os
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.files import explain, parse_yaml
from corpusforge.section import Count, Section, Share
from corpusforge.storage.decoding import decode_text
from corpusforge.storage.location import locate
from corpusforge.storage.urls import redact

_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "G": 10**9, "T": 10**12}
_MOST_VALUES = 1_000_000
_LARGEST = 10**18  # of a budget or weight, so that no sum of them overflows


def _tokens(written: Any) -> int:
    match = re.fullmatch(r"(\d[\d_]*(?:\.\d+)?(?:E\+?\d\d?)?) ?([KMBGT]?)", str(written).upper())
    if not match:
        raise ValueError(f"write a number such as 50000, 900M or 1.5B, not {written!r}")
    return int(Decimal(match[1]) * _UNITS[match[2]])


class WrittenSource(Section):
    """One entry of a plan's `sources`, which may be just its folder."""

    folder: Any  # a path, a URL or a dataset
    max_epochs: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_folder(cls, fields: Any) -> Any:
        return fields if isinstance(fields, Mapping) else {"folder": fields}


class WrittenStage(Section):
    """One entry of a plan's `stages`."""

    tokens: Annotated[int, Field(ge=1, le=_LARGEST), BeforeValidator(_tokens)]
    weights: dict[str, Annotated[float, Field(ge=0, le=_LARGEST)]] | None = None
    temperature: Share | None = None
    sources: Annotated[list[str], Field(min_length=1)] | None = None
    rate: float | None = None
    batch_size: Count | None = None

    @model_validator(mode="after")
    def _has_one_mixture(self) -> Self:
        if self.weights is None:
            return self
        if self.temperature is not None or self.sources:
            raise ValueError("give weights, or a temperature and its sources, but not both")
        if not any(self.weights.values()):
            raise ValueError("one of the weights must be above 0")
        return self


class WrittenPlan(Section):
    """A plan whose keys are checked, and whose folders are not yet open."""

    sources: Annotated[dict[str, WrittenSource], Field(min_length=1)]
    stages: Annotated[list[WrittenStage], Field(min_length=1)]

    @model_validator(mode="after")
    def _knows_its_sources(self) -> Self:
        for number, stage in enumerate(self.stages, 1):
            for name in stage.weights or stage.sources or ():
                if name not in self.sources:
                    raise ValueError(f"stage {number} names {name}, which is not among the sources")
        return self


class _TextLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves values as text, or the source `no` would be False. Null and `<<` keep their sense."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def is_plan(data: Any) -> bool:
    """Return whether this is a plan's file or mapping, as opposed to folders and their weights."""
    if isinstance(data, Mapping):
        return any(isinstance(data.get(key), Mapping | list) for key in WrittenPlan.model_fields)
    if not isinstance(data, str | os.PathLike):
        return False
    has_suffix = redact(os.fspath(data)).lower().endswith((".yaml", ".yml", ".json"))
    return has_suffix and not ((path := locate(data, prefers_fsspec=True).path) and path.is_dir())


def read_plan(plan: str | os.PathLike[str] | Mapping[str, Any]) -> WrittenPlan:
    """Return the plan in a file or mapping, or say what is wrong with it."""
    if isinstance(plan, Mapping):
        origin, fields = "the plan", dict(plan)
    else:
        origin = f"the plan {(place := locate(plan, prefers_fsspec=True))}"
        with place.reading():
            if not place.is_file():
                raise CorpusforgeError(f"{origin} is not there")
            written = place.read_bytes()
        try:
            fields = parse_yaml(decode_text(written), origin, _TextLoader, _MOST_VALUES)
        except UnicodeError:
            raise CorpusforgeError(f"{origin} is not UTF-8 text") from None
    if not isinstance(fields, dict):
        raise CorpusforgeError(f"{origin} must have the keys sources and stages")
    try:
        return WrittenPlan.model_validate(fields)
    except ValidationError as error:
        problems = "; ".join(map(explain, error.errors()))
        problems = re.sub(r"\bstages\.(\d+)(\.?)", _counted_from_one, problems)
        raise CorpusforgeError(f"{origin}: {problems}") from None


def _counted_from_one(key: re.Match[str]) -> str:
    """Return "stage 1's " for the key `stages.0.`, as all other messages count stages."""
    return f"stage {int(key[1]) + 1}" + ("'s " if key[2] else "")
