"""ELECTRA: a small generator fills in the masks, and the discriminator finds what it changed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import ElectraConfig, ElectraForMaskedLM, ElectraForPreTraining

from corpusforge.batches.attention import use_varlen_attention
from corpusforge.batches.models import read_config
from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.trainers.models.blueprint import USUAL, Blueprint, Size
from corpusforge.trainers.models.language_model import MASKED, LanguageModel, encode
from corpusforge.trainers.objectives import Batch, Inputs, Output, Prepared, Score, classify, decode

SIZES = {**USUAL, "small": Size(12, 256, 4)}
REPLACED, _GENERATOR = "replaced", "generator"
_HEAD_WIDTH = 64


class Electra(LanguageModel):
    """Trains a generator and a discriminator together.

    `model` is the discriminator, which also serves any other objective of the rows.
    """

    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__(model, blueprint)
        self.generator = _generator(model.config, blueprint)
        use_varlen_attention(self.generator)
        self.generator.electra.embeddings = model.electra.embeddings
        self.generator.generator_lm_head.weight = model.get_input_embeddings().weight
        self.weights[REPLACED] = blueprint.train.discriminator_weight

    def prepare(self, batch: Batch) -> Prepared:
        prepared = super().prepare(batch)
        if MASKED in prepared.counts:
            prepared.counts[REPLACED] = prepared.tokens
        return prepared

    def forward(self, inputs: Inputs) -> Output:
        targets = dict(inputs["targets"])
        if MASKED not in targets:
            return super().forward(inputs)
        places, labels = targets.pop(MASKED)
        states = encode(self.generator, inputs).index_select(0, places)
        decoder = self.generator.generator_lm_head
        logits = decode(self.generator.generator_predictions(states), decoder.weight, decoder.bias)

        # A GPU's running sum is not monotonic, and could reach the ids that `decode` adds.
        samples = sample(logits.detach()[:, : len(decoder.weight)])
        ids = inputs["tokens"]["input_ids"]
        states = encode(self.model, inputs, input_ids=ids.index_copy(1, places, samples[None]))
        guesses = self.model.discriminator_predictions(states).float()
        differs = torch.zeros_like(guesses).index_copy(0, places, (samples != labels).float())
        loss = functional.binary_cross_entropy_with_logits(guesses, differs, reduction="sum")
        scores = {
            MASKED: classify(logits, labels),
            REPLACED: Score(loss, ((guesses > 0) == differs.bool()).sum()),
        }
        return Output(scores | self.score(states, None, inputs | {"targets": targets}))

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.generator.save_pretrained(folder / _GENERATOR)


def sample(logits: Tensor) -> Tensor:
    """Draw one id from the softmax of each row, with one random number for each row."""
    bounds = logits.float().softmax(-1).cumsum(-1)
    lots = torch.rand_like(bounds[:, -1:]) * bounds[:, -1:]
    return (bounds < lots).sum(-1)


def _generator(discriminator: Any, blueprint: Blueprint) -> Any:
    name = blueprint.generator
    if not name and blueprint.start and Path(blueprint.start, _GENERATOR).is_dir():
        name = str(Path(blueprint.start, _GENERATOR))
    if name:
        own = replace(blueprint, start=name, start_config=read_config(name), overrides={})
        config = own.configure(ElectraConfig)
        shared = ("model_type", "embedding_size", "max_position_embeddings")
        if any(getattr(own.start_config, k, None) != getattr(discriminator, k) for k in shared) or (
            own.start_config.vocab_size != blueprint.start_config.vocab_size
        ):
            raise CorpusforgeError(
                f"{name} cannot share the discriminator's embeddings: give its own --generator"
            )
        generator = own.instantiate(ElectraForMaskedLM, config)
        generator.config.type_vocab_size = discriminator.type_vocab_size
        return generator
    if blueprint.start:
        say(f"{blueprint.start} has no generator, so one starts anew. --generator names another.")
    share = 3 if discriminator.hidden_size == USUAL["base"].width else 4
    width = max(discriminator.hidden_size // share, 1)
    heads = width // _HEAD_WIDTH if width % _HEAD_WIDTH == 0 else 1
    fields = {"hidden_size": width, "num_attention_heads": heads, "intermediate_size": 4 * width}
    return ElectraForMaskedLM(ElectraConfig(**discriminator.to_dict() | fields))


def build(blueprint: Blueprint) -> Electra:
    fields = blueprint.shape(SIZES)
    narrow = 128 if blueprint.size == "small" else fields["hidden_size"]
    config = blueprint.configure(ElectraConfig, **fields, embedding_size=narrow)
    return Electra(blueprint.instantiate(ElectraForPreTraining, config), blueprint)
