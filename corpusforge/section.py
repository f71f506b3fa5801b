"""The base of every section of a recipe."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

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


class Kind(Section):
    """A section whose key `kind` names its class."""

    kind: str
    version: ClassVar[int] = 1  # a plug-in raises it when the same keys give other rows


def require_whole(shares: Mapping[Any, float]) -> None:
    total = sum(shares.values())
    if abs(total - 1) > 1e-6:
        raise ValueError(f"the shares of {', '.join(shares)} must add up to 1, not {total:g}")
