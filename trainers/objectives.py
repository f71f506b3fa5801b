"""What the loop asks of a model: for each objective, a summed loss over counted targets.

Sums, unlike means, add up exactly over micro-batches and processes.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusforge.objectives.schema import IGNORED

Batch = Mapping[str, Tensor]  # on the host
Inputs = dict[str, Any]  # tensors, in any nesting of dicts and tuples


class Prepared(NamedTuple):
    inputs: Inputs
    counts: dict[str, int]  # of targets, for each objective that this batch has
    tokens: int  # without padding


class Score(NamedTuple):
    """The loss and the number of correct guesses, each summed over one objective's targets."""

    loss: Tensor
    correct: Tensor


class Output(NamedTuple):
    scores: dict[str, Score]
    memory: Tensor | None = None  # rows first


class Objectives(nn.Module):
    """A model with its losses. A step minimises the sum of weight × mean loss over `weights`."""

    weights: dict[str, float]
    compiles = True
    uses_every_parameter = False  # in every batch, which spares DDP a search

    def takes_bf16(self) -> bool:
        """Return whether the model runs in bf16 under autocast, on the device where it now is."""
        return True

    def split(self, batch: Batch, rows: int) -> Iterator[Batch]:
        """Yield micro-batches of so many rows, which by default are the first dimension."""
        for part in zip(*(column.split(rows) for column in batch.values()), strict=True):
            yield dict(zip(batch, part, strict=True))

    def prepare(self, batch: Batch) -> Prepared:
        """Do on the host all that depends on the data's shape, so that no GPU has to wait."""
        raise NotImplementedError

    def continues(self, batch: Batch) -> bool:
        """Return whether the rows go on from the last batch's, and so get inputs["memory"]."""
        return False

    def forward(self, inputs: Inputs) -> Output:
        raise NotImplementedError


def runs_in_bf16(model: Any, **arguments: Tensor) -> bool:
    try:
        with torch.no_grad(), torch.autocast(model.device.type, torch.bfloat16):
            model.eval()(**{name: value.to(model.device) for name, value in arguments.items()})
    except RuntimeError:  # as in the first DeBERTa
        return False
    return True


class Targets(NamedTuple):
    """Holds only the labels that count: [-100 7 -100 4] has the places [1 3] and labels [7 4]."""

    places: Tensor
    labels: Tensor

    @classmethod
    def of(cls, labels: Tensor) -> Self:
        labels = labels.flatten()
        places = (labels != IGNORED).nonzero()[:, 0]
        return cls(places, labels[places])


def classify(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Score:
    """Score logits (N, C) by cross-entropy and correct guesses, each target by its weight."""
    losses = functional.cross_entropy(logits.float(), labels, reduction="none")
    hits = logits.detach().max(-1).indices == labels
    return Score(*((each if weights is None else each * weights).sum() for each in (losses, hits)))


def decode(states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return the logits over the vocabulary. Under autocast, a few impossible ids follow them."""
    extra = -len(weight) % 64  # tensor cores are slow on widths such as 30,522
    if extra and torch.is_autocast_enabled(states.device.type):
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        bias = functional.pad(bias, (0, extra), value=-1e4)
        weight = functional.pad(weight, (0, 0, 0, extra))
    return functional.linear(states, weight, bias)


def predict(states: Tensor, targets: Targets, weight: Tensor, bias: Tensor | None) -> Score:
    """Score the states (N, H) at the targets' places against the whole vocabulary."""
    return classify(decode(states.index_select(0, targets.places), weight, bias), targets.labels)
