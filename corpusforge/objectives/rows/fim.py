"""Fill in the middle (Bavarian et al., 2022): text with its middle moved to its end."""

import re
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from corpusforge.kernels.arrays import offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.kernels.randomness import Rng, uniforms
from corpusforge.marks import WORD
from corpusforge.objectives.builder import CorpusView, Fit, RowBuilder
from corpusforge.objectives.draft import Draft
from corpusforge.objectives.rows.best_fit import cut_to_fit, pack_best_fit
from corpusforge.objectives.rows.retokenizing import Retokenizer
from corpusforge.objectives.specs import Infilling, RowSpec
from corpusforge.objectives.window import Context, Window
from corpusforge.section import Share
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.tokenizer_config import BRACKETED

_NEW_MARKERS = "<fim_prefix>", "<fim_suffix>", "<fim_middle>"
_MARKER_WORDS = (  # the letters of a model's own, in any case and any brackets
    "fimprefix fimsuffix fimmiddle",  # StarCoder, SantaCoder, Qwen, CodeGemma
    "fimbegin fimhole fimend",  # DeepSeek
    "codeprefix codesuffix codemiddle",  # GLM
    "pre suf mid eot",  # Code Llama, whose middle ends with a token of its own
    "prefix suffix middle",  # also where a config has prefix_token and so on
)
_SPARE = 16  # tokens in a row, for the markers and for what cuts inside tokens add
_FEWEST_SPECIALS = 5  # that a cut text keeps room for
_START, _PRE, _SUF, _MID, _EOT, _END, _PREFIX, _MIDDLE, _SUFFIX = _RUNS = range(9)
_PSM = _START, _PRE, _PREFIX, _SUF, _SUFFIX, _MID, _MIDDLE, _EOT, _END
_SPM = _START, _PRE, _SUF, _SUFFIX, _MID, _PREFIX, _MIDDLE, _EOT, _END


class FillInTheMiddle(RowBuilder):
    """Cuts a share of the texts at two random characters, and moves each middle to the end.

    Long documents are cut first, so that no row's end parts a middle from its context. A text stays
    whole if it would outgrow its row, or has a byte that the tokenizer lacks.
    """

    fim_rate: Share = 0.5
    spm_rate: Share = 0.5
    # Those that open the prefix, the suffix and the middle, and any that ends the middle.
    markers: Annotated[tuple[str, ...], Field(min_length=3, max_length=4)] | None = None

    def spec(self, max_length: int) -> RowSpec:
        if max_length < 2 * _SPARE:
            raise ValueError(f"fill in the middle needs a max_length of {2 * _SPARE} or more")
        return RowSpec(
            roles=(),
            uses_frame=True,
            special_tokens=self.markers or (),
            holds_documents=True,
            keeps_documents_whole=True,
            is_verbatim=False,
            stands_alone=True,
            infilling=Infilling(rate=self.fim_rate, spm_rate=self.spm_rate),
        )

    def bind(self, tokenizer: Tokenizer, max_length: int) -> Self:
        return self.model_copy(update={"markers": self.markers or _own_markers(tokenizer)})

    def fit(self, corpus: CorpusView) -> Fit:
        markers = tuple(corpus.tokenizer.ids[name] for name in self.markers or ())
        return Fit((Retokenizer(corpus.tokenizer), markers))

    def build(self, window: Window, context: Context, rng: Rng) -> Draft:
        (retokenizer, markers), frame, room = context.state, context.frame, context.max_length
        specials = [*frame.opening, *markers, *frame.closing]
        chunks = cut_to_fit(window.marks, window.offsets, room - max(_SPARE, len(specials)), WORD)
        passages, count = window.passages_at(chunks.starts), len(chunks.starts)
        lots = uniforms(rng, 4 * count).reshape(count, 4)
        drawn = np.flatnonzero(lots[:, 0] < self.fim_rate)
        is_text, parts = retokenizer.split(window, chunks.take(drawn), lots[drawn, 2:])
        sizes = np.diff(parts.offsets).reshape(-1, 3)
        fits = sizes.sum(axis=1) + max(len(specials), _FEWEST_SPECIALS) <= room

        # Each chunk is nine runs, some empty, of the specials, the window and the new parts.
        pool = np.concatenate([specials, window.ids, parts.ids], dtype=np.uint32, casting="unsafe")
        marks = np.concatenate([np.full(len(specials), WORD, np.uint8), window.marks, parts.marks])
        widths = [len(frame.opening), 1, 1, 1, len(markers) - 3, len(frame.closing)]
        starts, lengths = np.zeros((2, count, len(_RUNS)), np.int64)
        starts[:, :_PREFIX] = offsets_of(widths)[:-1]
        is_first = window.starts_document[passages] & (chunks.starts == window.offsets[passages])
        is_last = window.ends_document[passages] & (chunks.stops == window.offsets[passages + 1])
        lengths[:, _START], lengths[:, _END] = is_first * widths[_START], is_last * widths[_END]
        starts[:, _PREFIX] = len(specials) + chunks.starts
        lengths[:, _PREFIX] = chunks.stops - chunks.starts
        moved, part_starts = drawn[is_text][fits], parts.offsets[:-1].reshape(-1, 3)[fits]
        starts[moved, _PREFIX:] = len(specials) + len(window.ids) + part_starts
        # A middle ends with the end token even where its document goes on.
        lengths[moved, _PRE:_PREFIX], lengths[moved, _PREFIX:] = widths[_PRE:], sizes[fits]
        layout = np.where(lots[:, 1:2] < self.spm_rate, _SPM, _PSM)
        runs = [np.take_along_axis(array, layout, 1).ravel() for array in (starts, lengths)]
        edges = offsets_of(lengths.sum(axis=1))
        window = window._replace(
            ids=gather(pool, *runs),
            marks=gather(marks, *runs),
            offsets=edges[np.searchsorted(chunks.starts, window.offsets)],
        )
        order, offsets = pack_best_fit(np.diff(edges), room)
        return Draft.untyped(window, (offsets, edges[order], edges[order + 1]))


def _own_markers(tokenizer: Tokenizer) -> tuple[str, ...]:
    """Return the markers that the tokenizer's model was trained with, or else three new ones."""
    # An added token wins over an ordinary piece with the same letters, such as HTML's <pre>.
    tokens = sorted(
        filter(BRACKETED.fullmatch, tokenizer.ids), key=lambda t: (t in tokenizer.added, t)
    )
    found = {re.sub("[^a-z0-9]", "", token.lower()): token for token in tokens}
    found |= {
        word: tokenizer.config[f"{word}_token"]
        for word in ("prefix", "suffix", "middle", "eot")
        if f"{word}_token" in tokenizer.config
    }
    for words in map(str.split, _MARKER_WORDS):
        if found.keys() >= set(words[:3]):
            return tuple(found[word] for word in words if word in found)
    return _NEW_MARKERS
