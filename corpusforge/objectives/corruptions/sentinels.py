"""T5's span corruption, and UL2's mixture of denoisers."""

from abc import abstractmethod
from itertools import count, takewhile
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.objectives.corruption import Corruption, Draw, Rows
from corpusforge.objectives.corruptions.denoising import denoise
from corpusforge.objectives.corruptions.targets import draw_targets, run_starts
from corpusforge.objectives.schema import sums
from corpusforge.objectives.selection import Select
from corpusforge.objectives.specs import CorruptionSpec, Denoiser, Denoising, MeanSpan, NoiseRate
from corpusforge.objectives.tokens import TokenTable
from corpusforge.text.buffers import Texts
from corpusforge.text.tokenizer import Tokenizer

_USUAL_SENTINEL, _USUAL_COUNT = "<extra_id_{}>", 100
_RATES = np.arange(1, 1001) / 1000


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
            shorter = "lower --max-length or the rate, or lengthen the spans"
            other = "choose one with them, or name its own with --set corrupt.sentinel='[unused{}]'"
            raise ValueError(
                f"rows of {max_length:,} may have {needed} spans, and tokenizer {tokenizer.name} "
                f"has {len(found)} sentinels like {self.sentinel.replace('{}', '0')}: "
                f"{shorter if found else other}"
            )
        used = found if self.spec(max_length).uses_select else found[:needed]
        return self.model_copy(update={"sentinel_ids": used})

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        return denoise(rows, tokens, draw, self._denoising())


class Sentinels(WithSentinels):
    """A sentinel stands for each span, and the decoder writes the sentinels with their spans.

    The spans are T5's random ones, or else the runs of the targets of a recipe's `select`.
    """

    rate: NoiseRate = 0.15
    mean_span: MeanSpan = 3.0
    _select: Select | None = None

    def with_select(self, select: Select | None) -> Self:
        copy = self.model_copy()
        copy._select = select
        return copy

    def idle_keys(self) -> dict[str, str]:
        idle = {"rate": "select.rate takes its place", "mean_span": "select.span takes its place"}
        return idle if self._select else {}

    def _denoising(self) -> Denoising:
        denoisers, ids = (Denoiser(rate=self.rate, mean_span=self.mean_span),), self.sentinel_ids
        return Denoising(denoisers=denoisers, sentinel_ids=ids, ends_in_noise=not self._select)

    def spec(self, max_length: int) -> CorruptionSpec:
        if not self._select:
            return super().spec(max_length)
        fitting = _RATES[self._runs_by_rate(self._select, max_length) <= len(self.sentinel_ids)]
        highest = float(fitting.max(initial=0)) if self.sentinel_ids else 1.0
        changes = {"uses_select": True, "highest_rate": highest}
        return super().spec(max_length).model_copy(update=changes)

    def source_length(self, max_length: int) -> int:
        """Return how many tokens of text a row may hold before its spans become sentinels.

        Spans that `select` draws may all be single tokens, so the row may not shrink at all, and
        one place is kept for its end token.
        """
        return max_length - 1 if self._select else super().source_length(max_length)

    def _runs_by_rate(self, select: Select, max_length: int) -> Array:
        """Return the most runs of targets to expect in a full row, at rates up to each of `_RATES`.

        The text is not known yet, so a word or entity counts as one token, which gives the most.
        """
        if select.span is None:
            runs = _RATES * (1 - _RATES)  # a run starts at each target that follows none
        elif select.span.layout == "spaced":  # its spans fall short, and single units fill up
            runs = (_RATES / select.span.drawn_mean + _RATES**2) / (1 + _RATES)
        else:
            runs = _RATES / select.span.drawn_mean
        return np.maximum.accumulate(runs) * self.source_length(max_length)

    def _needed(self, max_length: int) -> int:
        """Return how many sentinels a full row needs, at one for each masked span."""
        if not self._select:
            return super()._needed(max_length)
        runs = self._runs_by_rate(self._select, max_length)
        return int(np.ceil(runs[_RATES.searchsorted(max(self._select.rates))]))

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        if not self._select:
            return super().apply(rows, tokens, draw)
        targets = _within(len(self.sentinel_ids), draw_targets(rows, tokens, draw), draw)
        return targets | denoise(rows, tokens, draw, self._denoising(), targets["target_positions"])


def _within(most: int, targets: dict[str, Lists], draw: Draw) -> dict[str, Lists]:
    """Return the targets, less random runs of them in any row that has over `most` runs."""
    positions = targets["target_positions"]
    if np.diff(positions.offsets).max(initial=0) <= most:
        return targets
    opens = Lists(run_starts(positions), positions.offsets)
    kept, counts = Lists(np.ones_like(opens.values), opens.offsets), sums(opens)
    for row in np.flatnonzero(counts > most).tolist():
        ranks = draw.generator(row).permutation(counts[row])
        kept.at(row)[:] = ranks[np.cumsum(opens.at(row)) - 1] < most
    offsets = offsets_of(sums(kept))
    return {name: Lists(column.values[kept.values], offsets) for name, column in targets.items()}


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
