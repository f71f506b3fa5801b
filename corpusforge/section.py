"""The base of every section of a recipe."""

import copyreg
import pickle
import sys
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, dataclass_transform

from pydantic import BaseModel, ConfigDict, Field, model_validator

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]


class BadKey(ValueError):
    """An error in one key of a section. Its message has KEY in place of the key's dotted name.

    Only the whole recipe knows that name.
    """

    def __init__(self, key: object, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and cls.model_config["extra"] == "forbid":
            for key in fields:
                if key not in cls.model_fields:
                    raise BadKey(
                        key, f"unknown key KEY (known there: {', '.join(cls.model_fields)})"
                    )
        return fields

    def idle_keys(self) -> dict[str, str]:
        """Return the keys, dotted if need be, that the others leave without effect, and why."""
        return {}


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


@dataclass_transform(kw_only_default=True, field_specifiers=(Field,))
class _KindType(ModelMetaclass):
    """The type of the kinds' classes, by which `pickle` knows to ask `_pickled_class`."""


def _pickled_class(kind: type) -> Any:
    """Pickle a class by name, or whole if no other process could import it, as a notebook's."""
    home: Any = None if kind.__module__ == "__main__" else sys.modules.get(kind.__module__)
    if reduce(lambda at, name: getattr(at, name, None), kind.__qualname__.split("."), home) is kind:
        return kind.__qualname__
    from loky.backend.reduction import dumps

    for base in kind.__mro__:
        if isinstance(base, _KindType):  # pydantic keeps all locals of a function that defines one
            base.__pydantic_parent_namespace__ = None  # type: ignore[attr-defined]
    return pickle.loads, (bytes(dumps(kind)),)


copyreg.pickle(_KindType, _pickled_class)


class Kind(Section, metaclass=_KindType):
    """A section whose key `kind` names its class."""

    kind: str
    version: ClassVar[int] = 1  # a plug-in raises it when the same keys give other rows


def require_whole(shares: Mapping[Any, float]) -> None:
    total = sum(shares.values())
    if abs(total - 1) > 1e-6:
        raise ValueError(f"the shares of {', '.join(shares)} must add up to 1, not {total:g}")
