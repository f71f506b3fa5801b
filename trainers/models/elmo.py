"""ELMo's pretraining: each direction predicts the word that it will read next."""

from typing import Any

from corpusforge.trainers.models.blueprint import Blueprint, Pretraining
from corpusforge.trainers.models.elmo_model import ElmoConfig, ElmoForPreTraining, WordOrder
from corpusforge.trainers.objectives import Batch, Inputs, Output, Prepared, Targets, predict

SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"hidden_size": 64, "cells": 128, "filters": [16, 16, 32, 64], "highways": 1},
    "small": {"hidden_size": 128, "cells": 1024, "highways": 1},
    "base": {},
}


class Elmo(Pretraining):
    """Trains both directions of ELMo through one softmax over its words."""

    compiles = False  # the compiler would unroll the LSTMs for every new set of lengths
    uses_every_parameter = True

    def __init__(self, model: ElmoForPreTraining) -> None:
        super().__init__()
        self.model, self.weights = model, {"forward": 0.5, "backward": 0.5}

    def prepare(self, batch: Batch) -> Prepared:
        real = batch["attention_mask"].bool()
        targets = {name: Targets.of(batch[f"{name}_labels"][real]) for name in self.weights}
        words = batch["character_ids"][real]
        inputs = {"words": words, "word_order": WordOrder.of(real.sum(1)), "targets": targets}
        return Prepared(inputs, {name: len(targets[name].labels) for name in targets}, len(words))

    def forward(self, inputs: Inputs) -> Output:
        elmo, softmax, scores = self.model.elmo, self.model.softmax, {}
        top = elmo.dropout(elmo.read(inputs["words"], inputs["word_order"])[-1])
        for states, (name, targets) in zip(top, inputs["targets"].items(), strict=True):
            scores[name] = predict(states, targets, softmax.weight, softmax.bias)
        return Output(scores)


def build(blueprint: Blueprint) -> Elmo:
    config = blueprint.configure(ElmoConfig, **blueprint.pick(SIZES))
    blueprint.require_room(config)
    return Elmo(blueprint.instantiate(ElmoForPreTraining, config))
