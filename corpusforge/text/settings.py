"""The `text` section of a recipe."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator

from corpusforge.section import Section, Share

Role = Literal["cls", "sep", "mask", "pad", "start", "end"]
_OPTIONAL = ("start", "end")
_SAMPLE_MB = 2.0


class Function(str):
    """A user's function under the name python:NAME, which is all that a manifest keeps of it."""

    call: Callable[[str], Any]
    fingerprint = ""


def _source(pattern: str, choices: str) -> PlainValidator:
    def check(source: Any) -> str:
        if callable(source):
            function = Function(f"python:{getattr(source, '__name__', type(source).__name__)}")
            function.call = source
            return function
        if not (isinstance(source, str) and re.fullmatch(f"{pattern}|python:.+", source)):
            raise ValueError(f"{source!r} is none of {choices}")
        return source

    return PlainValidator(check)


def _check_roles(names: dict[Role, str | None]) -> dict[Role, str | None]:
    if unnamed := [role for role, name in names.items() if name is None and role not in _OPTIONAL]:
        raise ValueError(f"{unnamed[0]} needs a token; only start and end may be null")
    return names


_BY_NAME = PlainSerializer(str, return_type=str)
SegmenterSource = Annotated[str, _source("r?jieba", "rjieba, jieba and a function"), _BY_NAME]
UnitSource = Annotated[
    str,
    _source(
        "jieba|(learned|spacy|field|terms):.+",
        "learned:PIPELINE, spacy:PIPELINE, jieba, field:NAME and terms:FILE",
    ),
    _BY_NAME,
]
Roles = Annotated[dict[Role, str | None], AfterValidator(_check_roles)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Text(Section):
    """The recipe's keys for how documents become ids and marks."""

    sentences: Literal["rule", "lines"] = "rule"
    max_unknown: Share = 0.2
    special_tokens: Roles = Field(default_factory=dict)
    keep_special_tokens: Names = Field(default_factory=list)
    token_types: bool | None = None  # in pairs
    segmenter: SegmenterSource | None = None
    dictionary: str | None = None
    phrases: UnitSource | None = None
    entities: UnitSource | None = None
    sample_mb: Annotated[float, Field(gt=0, le=1000)] = _SAMPLE_MB  # for `learned:` sources

    def idle_keys(self) -> dict[str, str]:
        learns = any((own or "").startswith("learned:") for own in (self.phrases, self.entities))
        if learns or self.sample_mb == _SAMPLE_MB:  # which every manifest's recipe has
            return {}
        return {"sample_mb": "no source of units is learned:PIPELINE"}
