"""XLNet: two streams of attention, with each layer's inputs carried along a run of rows."""

from typing import Any

import torch
from transformers import XLNetConfig, XLNetLMHeadModel

from corpusforge.errors import CorpusforgeError
from corpusforge.trainers.models.blueprint import USUAL, Blueprint, Pretraining
from corpusforge.trainers.objectives import Batch, Inputs, Output, Prepared, Targets, predict

PERMUTED = "permuted"
_ARGUMENTS = ("input_ids", "token_type_ids", "perm_mask", "target_mapping")


class XLNet(Pretraining):
    """Trains XLNet on permuted targets. It remembers up to `memory_length` earlier states."""

    uses_every_parameter = True

    def __init__(self, model: Any, reuse_length: int, memory_length: int) -> None:
        super().__init__()
        self.model, self.weights = model, {PERMUTED: 1.0}
        self._has_memory = reuse_length > 0
        # Not in the config, so that the saved model remembers whole inputs, as released ones do.
        model.transformer.reuse_len, model.transformer.mem_len = reuse_length, memory_length

    def continues(self, batch: Batch) -> bool:
        return not batch["resets_memory"].any()

    def prepare(self, batch: Batch) -> Prepared:
        targets = Targets.of(batch["labels"])
        inputs = {"arguments": {name: batch[name] for name in _ARGUMENTS}, "targets": targets}
        return Prepared(inputs, {PERMUTED: len(targets.labels)}, int(batch["attention_mask"].sum()))

    def forward(self, inputs: Inputs) -> Output:
        # Our memory is (B, layers, M, H), and the model's is a list of (M, B, H).
        mems = list(inputs["memory"].permute(1, 2, 0, 3)) if "memory" in inputs else None
        output = self.model.transformer(**inputs["arguments"], mems=mems, use_mems=self._has_memory)
        states, decoder = output.last_hidden_state.flatten(0, 1), self.model.lm_loss
        score = predict(states, inputs["targets"], decoder.weight, decoder.bias)
        memory = torch.stack(output.mems).permute(2, 0, 1, 3) if self._has_memory else None
        return Output({PERMUTED: score}, memory)


def build(blueprint: Blueprint) -> XLNet:
    size, spec = blueprint.pick(USUAL), blueprint.specs[0]
    if blueprint.recipe.tasks or spec.labels:
        raise CorpusforgeError(
            "xlnet learns permuted tokens only: build it without tasks or labels"
        )
    config = blueprint.configure(
        XLNetConfig,
        n_layer=size.layers,
        d_model=size.width,
        n_head=size.heads,
        d_inner=size.inner,
        mem_len=3 * blueprint.max_length // 4,
    )
    blueprint.require_room(config)
    memory = config.mem_len or 3 * blueprint.max_length // 4
    return XLNet(blueprint.instantiate(XLNetLMHeadModel, config), spec.rows.reuse, memory)
