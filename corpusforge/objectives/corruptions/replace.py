"""MLM's corruption: a target becomes the mask token or a random one, or stays as it is."""

from typing import Literal, Self

from pydantic import model_validator

from corpusforge.objectives.corruption import Corruption, Draw, Rows
from corpusforge.objectives.corruptions.targets import draw_targets
from corpusforge.objectives.specs import CorruptionSpec, Fates
from corpusforge.objectives.tokens import TokenTable
from corpusforge.section import Share, require_whole


class Replace(Corruption):
    """Each target is masked, replaced by a random token or kept, with these odds."""

    kind: str = "replace"
    mask: Share = 0.8
    random: Share = 0.1
    keep: Share = 0.1
    per: Literal["token", "span"] = "token"
    random_tokens: Literal["uniform", "frequency"] = "uniform"

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        require_whole({"mask": self.mask, "random": self.random, "keep": self.keep})
        return self

    @property
    def fates(self) -> Fates:
        return Fates(mask=self.mask, random=self.random, keep=self.keep, per=self.per)

    def idle_keys(self) -> dict[str, str]:
        return {} if self.random else {"random_tokens": "corrupt.random is 0"}

    def spec(self, max_length: int) -> CorruptionSpec:
        return CorruptionSpec(fates=self.fates, follows_frequency=self.random_tokens == "frequency")

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        return draw_targets(rows, tokens, draw, self.fates)


class MaskedNextToken(Replace):
    """MNTP is MLM for a decoder, which predicts each target from the position before it."""

    def spec(self, max_length: int) -> CorruptionSpec:
        changes = {"objective": "mntp", "spares_first": True}
        return super().spec(max_length).model_copy(update=changes)

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        return draw_targets(rows, tokens, draw, self.fates, spare_first=True)
