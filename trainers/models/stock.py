"""The general route: any masked, causal or sequence-to-sequence model, through its own forward."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import (
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    PreTrainedConfig,
)

from corpusforge.batches.attention import takes_varlen_attention
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.schema import IGNORED
from corpusforge.trainers.models.blueprint import Blueprint, Pretraining
from corpusforge.trainers.models.language_model import LanguageModel
from corpusforge.trainers.objectives import Batch, Inputs, Output, Prepared, Score, runs_in_bf16

_LOADERS = {
    "masked": AutoModelForMaskedLM,
    "causal": AutoModelForCausalLM,
    "seq2seq": AutoModelForSeq2SeqLM,
}
_WIDTH_STEP = 64  # cuDNN plans anew for every shape


class Padded(LanguageModel):
    """Runs a model on padded lines, one for each sequence, in groups of about the same length."""

    is_flat = compiles = False

    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__(model, blueprint)
        self._pad = blueprint.token_ids["pad_token_id"] or 0
        self.uses_every_parameter = False
        if blueprint.objective == "mntp" and model.device.type != "meta":
            _require_both_ways(model)

    def stock_pooler(self) -> None:
        return None

    def takes_bf16(self) -> bool:
        ids = torch.full((1, min(self.max_length, _WIDTH_STEP)), 5)
        return runs_in_bf16(self.model, input_ids=ids)

    def arguments(self, batch: Batch, bounds: Tensor, targets: Tensor) -> Inputs:
        """Return groups of lines, and the orders that put their tokens and targets back."""
        lengths, groups, places = bounds.diff(), [], []
        is_target = torch.zeros(int(bounds[-1]), dtype=torch.bool).index_fill(0, targets, True)
        octaves = (lengths.clamp(min=_WIDTH_STEP) - 1).log2().floor()
        for own in (octaves == octave for octave in octaves.unique()):
            columns = torch.arange(_rounded(int(lengths[own].max()), self.max_length))
            real = columns < lengths[own, None]
            flat = (bounds[:-1][own, None] + columns) * real
            lines = {name: batch[name][0, flat] * real for name in self.embedded if name in batch}
            lines["input_ids"][~real], lines["attention_mask"] = self._pad, real.long()
            groups.append((lines, torch.where(real), torch.where(is_target[flat] & real)))
            places.append(flat[real])
        order = torch.cat(places)
        return {"groups": groups, "orders": (order.argsort(), order[is_target[order]].argsort())}

    def read(self, inputs: Inputs) -> tuple[Tensor | None, Tensor]:
        states, logits = [], []
        options = {"output_hidden_states": True} if self.heads.state_dict() else {}
        for lines, real, targets in inputs["groups"]:
            output = self.model(**lines, **options, **self.options)
            logits.append(output.logits[targets])
            states += [output.hidden_states[-1][real]] if options else []
        tokens, targets = inputs["orders"]
        return torch.cat(states)[tokens] if states else None, torch.cat(logits)[targets]


class FlatDecoder(LanguageModel):
    """Runs a decoder's own forward pass on a flat batch, with its head at the targets only."""

    def read(self, inputs: Inputs) -> tuple[None, Tensor]:
        places = inputs["targets"][self.prediction].places
        return None, self.model(**inputs["tokens"], **self.options, logits_to_keep=places).logits[0]


class Seq2Seq(Pretraining):
    """Trains an encoder-decoder, which makes its decoder's inputs and its loss from the labels."""

    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__()
        blueprint.require_room(model.config.get_text_config(decoder=True))
        self.model, self.weights = model, {"denoising": 1.0}
        self._max_length, pad = blueprint.max_length, blueprint.token_ids["pad_token_id"] or 0
        self._fillers = {"input_ids": pad, "attention_mask": 0, "labels": IGNORED}

    def prepare(self, batch: Batch) -> Prepared:
        inputs = {}
        for name, filler in self._fillers.items():
            width = batch[name].shape[1]
            extra = _rounded(width, self._max_length) - width
            inputs[name] = functional.pad(batch[name], (0, extra), value=filler)
        targets, shown = int((batch["labels"] != IGNORED).sum()), int(batch["attention_mask"].sum())
        return Prepared(inputs, {"denoising": targets}, shown + targets)

    def forward(self, inputs: Inputs) -> Output:
        output, labels = self.model(**inputs, use_cache=False), inputs["labels"]
        correct = (output.logits.argmax(-1) == labels).sum()
        return Output({"denoising": Score(output.loss * (labels != IGNORED).sum(), correct)})


def _rounded(width: int, most: int) -> int:
    return max(width, min(width + -width % _WIDTH_STEP, most))


def _require_both_ways(model: Any) -> None:
    """Refuse a decoder that ignores `is_causal`, and so would not see the text after a target."""
    with torch.no_grad():
        first, other = model.eval()(torch.tensor([[5, 6], [5, 7]])).logits[:, 0]
    if torch.allclose(first, other):
        raise CorpusforgeError(
            f"{model.config.model_type} cannot attend in both directions, as these rows need: "
            "give --from a model that can, such as a Llama"
        )


def build(blueprint: Blueprint) -> Pretraining:
    objective, config = blueprint.model_objective, blueprint.configure(PreTrainedConfig)
    model = blueprint.instantiate(_LOADERS[objective], config)
    if objective == "seq2seq":
        return Seq2Seq(model, blueprint)
    is_flat = objective == "causal" and takes_varlen_attention(model)
    return (FlatDecoder if is_flat else Padded)(model, blueprint)
