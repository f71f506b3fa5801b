"""The frame: the tokens that open and close a document."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Frame:
    """The ids before and after each document. GLM's opens with two, and GPT-1's is empty."""

    opening: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()
    around_chunks: bool = False  # as [CLS] and [SEP] are, where a document is cut to fit its rows

    @classmethod
    def of_decoder(cls, roles: Mapping[str, int]) -> Self:
        """Return the tokenizer's start tokens and its end token, as far as it has them."""
        opening = tuple(index for role, index in roles.items() if role.startswith("start"))
        return cls(opening, (roles["end"],) if "end" in roles else ())

    @classmethod
    def of_encoder(cls, roles: Mapping[str, int]) -> Self:
        """Return [CLS] and [SEP], or whatever the tokenizer has in their roles."""
        return cls((roles["cls"],), (roles["sep"],), around_chunks=True)
