"""What row builders and corruptions promise, as plain data.

Readers, checks and trainers know an objective by these alone. A manifest records those of a
plug-in, so its folder opens without its code.
"""

from bisect import bisect_right
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from corpusforge.section import Section
from corpusforge.text.settings import Role

# What a model learns from a task's rows. "labels" is their classes or token labels, and no more.
Objective = Literal[
    "causal", "masked", "permuted", "seq2seq", "words", "labels", "mntp", "diffusion"
]
TAKEN_BY: dict[Objective, Objective] = {"labels": "masked", "diffusion": "masked", "mntp": "causal"}
NoiseRate = Annotated[float, Field(gt=0, lt=1)]
MeanSpan = Annotated[float, Field(ge=1)]
SIDES = "A", "B"  # as segment names


class Classes(Section):
    """Describes the values of the column `label`. Each tuple has an entry for each class."""

    names: tuple[str, ...] = ()  # none: `fit` finds them
    odds: tuple[float, ...] | None = None  # within a class's group; None: the text decides
    groups: tuple[int, ...] | None = None  # lengths may tell these apart, but no classes within one
    foreign: int | None = None  # the one class whose rows hold text of a second document
    # The order in which a row's segments run on in their document, where they do.
    orders: tuple[tuple[int, ...] | None, ...] | None = None
    is_predicted: bool = True

    @property
    def is_binary(self) -> bool:
        """Whether the classes are true text (0) and altered text (1) at set odds, as in NSP."""
        return self.odds is not None and len(self.odds) == 2


class Infilling(Section):
    """The promised share of texts that are filled in the middle, and of those in SPM order.

    The spec's `special_tokens` open the prefix, suffix and middle. A fourth ends the middle.
    """

    rate: float
    spm_rate: float


class RowSpec(Section):
    """Says what a row builder needs, and what it promises of its rows."""

    roles: tuple[Role, ...] = ("cls", "sep")  # the special tokens that the tokenizer must have
    uses_frame: bool = False  # its documents lie in `context.frame`, whatever roles that takes
    special_tokens: tuple[str, ...] = ()  # by name; the tokenizer gets those that it lacks
    records: Literal["text", "dialogue", "graded_pair"] = "text"  # the input that it reads
    file: str | None = None  # those records, if they are not the corpus
    classes: Classes | None = None
    segment_names: tuple[str, ...] = ()  # by token type
    token_types: int = 2
    holds_documents: bool = False  # each segment is a document of its own, which may be isolated
    keeps_documents_whole: bool = False  # those that fit a row; they are isolated by default
    infilling: Infilling | None = None
    holds_words: bool = False  # ids number the words that `fit` counted, not the tokenizer's tokens
    is_verbatim: bool = True  # a segment is a run of its document's tokens
    is_full: bool = False  # under 1% of a row is padding
    stands_alone: bool = False  # it cannot be one of several tasks
    run_length: int = 1  # so many rows in a row go on from each other, and are shuffled as one
    reuse: int = 0  # the tokens by which each row of a run moves on
    most_borrowed: float = 1.0  # the share of rows that may open with another row's text
    leaves_out: str = "not used"  # why some text is in no row
    needs: str = "text"  # what input it takes to make any rows


class Fates(Section):
    """The odds of what the model sees in place of a target."""

    mask: float = 0.0
    random: float = 0.0
    keep: float = 1.0
    per: Literal["token", "span"] = "token"


class Denoiser(Section):
    """One way to part a row into an input and a target."""

    rate: NoiseRate
    mean_span: MeanSpan | None = None  # None: prefix LM, whose target is the rest of the row
    weight: Annotated[float, Field(gt=0)] = 1.0
    marker: str = ""  # text that opens the input
    marker_ids: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        kind = "prefix LM" if self.mean_span is None else f"spans of {self.mean_span:g}"
        return f"{kind} at {self.rate * 100:g}%"

    def noise_in(self, length: int) -> int:
        """Return how many tokens of a row of this length are hidden."""
        return min(max(round(self.rate * length), 1), length - 1)

    def spans_in(self, length: int) -> int:
        """Return how many spans a row of this length has. Each needs a kept token before it."""
        noise = self.noise_in(length)
        if self.mean_span is None or not noise:
            return 0
        return min(max(round(noise / self.mean_span), 1), length - noise)


class Denoising(Section):
    denoisers: tuple[Denoiser, ...]
    sentinel_ids: tuple[int, ...]
    ends_in_noise: bool

    def source_length(self, max_length: int) -> int:
        """Return the longest row whose input fits, with marker and end, under any denoiser."""
        has_spans = any(denoiser.mean_span for denoiser in self.denoisers)

        def longest(denoiser: Denoiser) -> int:
            if (room := max_length - 1 - len(denoiser.marker_ids)) < 4:
                raise ValueError(f"max_length {max_length} has no room beside {denoiser.marker}")
            if denoiser.mean_span is None:  # among others it can skip its shortest targets
                return int(room / (1 - denoiser.rate / 2)) if has_spans else room + 1

            def shown(length: int) -> int:
                return length - denoiser.noise_in(length) + denoiser.spans_in(length)

            return bisect_right(range(2, 64 * max_length), room, key=shown) + 1

        return min(map(longest, self.denoisers))


class TextInfilling(Section):
    """BART's noise: one mask stands for each span, and the decoder writes the whole text."""

    insert: float  # the share of masks that stand for no text
    permutes_sentences: bool


class CorruptionSpec(Section):
    """Says what a corruption needs, and what it promises of its targets."""

    objective: Objective = "masked"
    roles: tuple[Role, ...] = ("mask",)
    uses_select: bool = True  # its targets are those that the recipe's `select` describes
    weighs: bool = False  # it has its own `weigh`; a manifest fills this in
    highest_rate: float = 1.0
    fates: Fates | None = None
    spares_first: bool = False  # no segment's first token is a target
    noise_rates: tuple[float, float] | None = None  # each row draws its rate between these
    denoising: Denoising | None = None
    text_infilling: TextInfilling | None = None
    follows_frequency: bool = False  # random tokens are drawn as often as the corpus has them


class Spec(NamedTuple):
    """Holds all that is promised of one task's rows."""

    rows: RowSpec
    corruption: CorruptionSpec | None
    labels: tuple[str, ...]

    @property
    def predicts_class(self) -> bool:
        return self.rows.classes is not None and self.rows.classes.is_predicted

    @property
    def objective(self) -> Objective:
        if self.corruption:
            return self.corruption.objective
        if self.rows.holds_words:
            return "words"
        return "labels" if self.labels or self.rows.classes else "causal"

    @property
    def model_objective(self) -> Objective:
        """The objective of the stock models that take these rows."""
        return TAKEN_BY.get(self.objective, self.objective)
