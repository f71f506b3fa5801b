"""What the data and the command ask of a model, and how a stock model is made to fit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from transformers import PreTrainedConfig

from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.specs import Objective, Spec
from corpusforge.recipes.recipe import Recipe, Train
from corpusforge.report.terminal import say
from corpusforge.trainers.models.released import load_weights, one_line, require_room
from corpusforge.trainers.objectives import Objectives

Shape = TypeVar("Shape")
_DROPOUTS = ("dropout", "dropout_prob", "dropout_rate", "pdrop")  # how their keys end


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    feed_forward: int | None = None  # None: four times the width

    @property
    def inner(self) -> int:
        return self.feed_forward or 4 * self.width


# `base` and up are the papers'; `tiny` trains in minutes on a CPU.
USUAL = {
    "tiny": Size(2, 128, 2),
    "small": Size(4, 256, 4),
    "base": Size(12, 768, 12),
    "large": Size(24, 1024, 16),
}


class Pretraining(Objectives):
    """Objectives whose model is one of `transformers`, and can be saved as such."""

    model: Any  # of `transformers`; it goes to the root of the run

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)


@dataclass(frozen=True)
class Blueprint:
    """Holds all that the data and the command ask of a model, and makes a model that suits it."""

    recipe: Recipe  # the first dataset's
    train: Train
    objective: Objective  # of the batches
    model_objective: Objective  # of the stock models that take them
    specs: list[Spec]  # of all datasets' tasks
    classes: dict[str, int]  # how many, for each objective that classifies whole rows
    pairs: list[str]  # those of them that a stock head for two classes can take
    max_length: int
    vocabulary_size: int
    token_ids: dict[str, int | None]  # pad_token_id, bos_token_id and eos_token_id
    size: str = "base"
    overrides: Mapping[str, Any] = field(default_factory=dict)  # keys of the model's config
    start: str | None = None  # the model to continue
    start_config: Any = None
    generator: str | None = None  # ELECTRA's, to continue

    def pick(self, sizes: Mapping[str, Shape]) -> Shape:
        if self.size not in sizes:
            raise CorpusforgeError(
                f"{self.recipe.model} has no size {self.size}: choose from {', '.join(sizes)}"
            )
        return sizes[self.size]

    def shape(self, sizes: Mapping[str, Size] = USUAL, positions: int = 512) -> dict[str, Any]:
        """Return the chosen size, under the keys that BERT's config and most later ones use.

        The model gets at least `positions`, so that a run on short rows can go on with longer ones.
        """
        size = self.pick(sizes)
        return {
            "num_hidden_layers": size.layers,
            "hidden_size": size.width,
            "num_attention_heads": size.heads,
            "intermediate_size": size.inner,
            "max_position_embeddings": max(self.max_length, positions),
        }

    def configure(self, kind: type[PreTrainedConfig], **fields: Any) -> Any:
        """Return the config of the model to continue, or else a new one with these fields."""
        kind = type(self.start_config) if self.start else kind
        known = (self.start_config or kind()).to_dict()
        if unknown := sorted(self.overrides.keys() - known.keys()):
            raise CorpusforgeError(
                f"{kind.__name__} has no key {unknown[0]} (known: {', '.join(sorted(known))})"
            )
        new = {"vocab_size": self.vocabulary_size, **self.token_ids, **fields}
        fields = dict(known) if self.start else new
        if self.train.dropout is not None:
            rates = (k for k in known if k.endswith(_DROPOUTS) and not isinstance(known[k], bool))
            fields |= dict.fromkeys(rates, self.train.dropout)
        with self._blaming_overrides():
            return kind(**fields | dict(self.overrides))

    def instantiate(self, kind: Any, config: Any) -> Any:
        if self.start:
            model, missing = load_weights(kind, self.start, config)
            if missing:
                say(f"{self.start} has no weights for {missing}, which start anew.")
            known = config.get_text_config(decoder=True).vocab_size
            if (added := self.vocabulary_size - known) > 0:
                say(f"{self.start} gets embeddings for {added:,} added tokens.")
                model.resize_token_embeddings(self.vocabulary_size)
            return model
        with self._blaming_overrides():
            return kind(config)

    def require_room(self, config: Any, first_position: int = 0) -> None:
        needs = self.max_length, self.vocabulary_size
        require_room(self.start or "the model", config, first_position, *needs)

    @contextmanager
    def _blaming_overrides(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the checks of `transformers` share no base class
            if not self.overrides:
                raise
            raise CorpusforgeError(
                f"--set config.{', '.join(self.overrides)} gives no valid model: {one_line(error)}"
            ) from None
