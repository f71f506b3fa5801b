"""T5's span corruption, and UL2's mixture of denoisers."""

from abc import abstractmethod
from itertools import count, takewhile
from typing import Annotated, Self

from pydantic import Field

from corpusforge.objectives.corruption import Corruption, Draw, Rows
from corpusforge.objectives.corruptions.denoising import denoise
from corpusforge.objectives.specs import CorruptionSpec, Denoiser, Denoising, MeanSpan, NoiseRate
from corpusforge.objectives.tokens import TokenTable
from corpusforge.text.buffers import Texts
from corpusforge.text.tokenizer import Tokenizer

_USUAL_SENTINEL, _USUAL_COUNT = "<extra_id_{}>", 100


class WithSentinels(Corruption):
    """A corruption that puts numbered tokens in place of spans."""

    sentinel: Annotated[str, Field(pattern=r"\{\}")] = _USUAL_SENTINEL  # {} counts from 0
    sentinel_ids: tuple[int, ...] = ()  # `bind` finds them

    @abstractmethod
    def _denoising(self) -> Denoising: ...

    def spec(self, max_length: int) -> CorruptionSpec:
        return CorruptionSpec(
            objective="seq2seq", roles=("end",), uses_select=False, denoising=self._denoising()
        )

    def source_length(self, max_length: int) -> int:
        return self._denoising().source_length(max_length)

    def missing_tokens(self, tokenizer: Tokenizer, max_length: int) -> list[str]:
        """Return the sentinels that a build must add, to a tokenizer that has none."""
        if self.sentinel != _USUAL_SENTINEL or self._own_sentinels(tokenizer):
            return []
        needed = self._needed(max_length)
        return list(map(_USUAL_SENTINEL.format, range(needed and max(needed, _USUAL_COUNT))))

    def _own_sentinels(self, tokenizer: Tokenizer) -> tuple[int, ...]:
        """Return their ids. mT5's start with "▁"; any others in its files were added untrained."""
        ids = tokenizer.ids
        for pattern in "▁" + self.sentinel, self.sentinel:
            names = (pattern.replace("{}", str(number)) for number in count())
            if found := tuple(ids[name] for name in takewhile(ids.__contains__, names)):
                return found
        return ()

    def _needed(self, max_length: int) -> int:
        length = self.source_length(max_length)
        return max(denoiser.spans_in(length) for denoiser in self._denoising().denoisers)

    def bind(self, tokenizer: Tokenizer, max_length: int) -> Self:
        found, needed = self._own_sentinels(tokenizer), self._needed(max_length)
        if needed > len(found):
            raise ValueError(
                f"rows of {max_length:,} have up to {needed} spans, and tokenizer {tokenizer.name} "
                f"has {len(found)} sentinels like {self.sentinel.replace('{}', '0')}: "
                + (
                    "lower --max-length or the rate, or lengthen the spans"
                    if found
                    else "choose one with them, or name its own with --set corrupt.sentinel="
                    "'[unused{}]'"
                )
            )
        return self.model_copy(update={"sentinel_ids": found[:needed]})

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        return denoise(rows, tokens, draw, self._denoising())


class Sentinels(WithSentinels):
    """A sentinel stands for each span, and the decoder writes the sentinels with their spans."""

    rate: NoiseRate = 0.15
    mean_span: MeanSpan = 3.0

    def _denoising(self) -> Denoising:
        denoiser = Denoiser(rate=self.rate, mean_span=self.mean_span)
        return Denoising(denoisers=(denoiser,), sentinel_ids=self.sentinel_ids, ends_in_noise=True)


class Mixture(WithSentinels):
    """Each row draws one of these denoisers, whose marker opens its input."""

    denoisers: Annotated[tuple[Denoiser, ...], Field(min_length=1, max_length=256)]

    def _denoising(self) -> Denoising:
        # A row's only long span would otherwise always be its last.
        return Denoising(
            denoisers=self.denoisers, sentinel_ids=self.sentinel_ids, ends_in_noise=False
        )

    def missing_tokens(self, tokenizer: Tokenizer, max_length: int) -> list[str]:
        """Return also the markers that it cannot spell, which would all look alike."""
        unknown = tokenizer.vocabulary.roles.get("unk", -1)
        markers = dict.fromkeys(denoiser.marker for denoiser in self.denoisers if denoiser.marker)
        unspelt = [m for m in markers if unknown in tokenizer.encode(Texts.from_strings([m])).ids]
        return super().missing_tokens(tokenizer, max_length) + unspelt

    def bind(self, tokenizer: Tokenizer, max_length: int) -> Self:
        ids = tokenizer.ids

        def bound(denoiser: Denoiser) -> Denoiser:
            marker, found = denoiser.marker, list[int]()
            if marker:
                plain = tokenizer.encode(Texts.from_strings([marker])).ids.tolist()
                found = [ids[marker]] if marker in tokenizer.vocabulary.specials else plain
            return denoiser.model_copy(update={"marker_ids": tuple(found)})

        marked = self.model_copy(update={"denoisers": tuple(map(bound, self.denoisers))})
        return WithSentinels.bind(marked, tokenizer, max_length)
