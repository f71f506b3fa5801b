"""The objectives of encoders and decoders, on flat batches and with each head at its targets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusforge.batches.attention import use_varlen_attention
from corpusforge.batches.families import family_traits
from corpusforge.batches.features import SPAN_EDGES
from corpusforge.trainers.models.blueprint import Blueprint, Pretraining
from corpusforge.trainers.models.heads import BoundaryHead, Heads, pooler
from corpusforge.trainers.models.released import first_position_of
from corpusforge.trainers.objectives import (
    Batch,
    Inputs,
    Output,
    Prepared,
    Score,
    Targets,
    classify,
    decode,
)

MASKED, NEXT_TOKEN, BOUNDARIES = "masked", "next_token", "span_boundaries"
_PREDICTIONS = {"causal": NEXT_TOKEN, "mntp": "masked_next_token", "diffusion": "diffusion"}
_SPAN_OFFSETS = 64  # tokens further into a span share the last offset


class LanguageModel(Pretraining):
    """Trains an encoder or a decoder on its tokens, and on any labels that the rows have.

    A batch has `labels` for the tokens to predict, and `NAME_labels` for other objectives. A
    family's subclass says where its stock model keeps the heads, or else how to `read` with it.
    """

    is_flat = True  # the model runs on the batch as it is

    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.model, specs, config = model, blueprint.specs, model.config.get_text_config()
        self._is_decoder = blueprint.model_objective == "causal"
        self.max_length = blueprint.max_length
        if self._is_decoder:
            blueprint = replace(blueprint, classes={})  # it learns only its tokens
            if getattr(config, "is_causal", True) != (is_causal := blueprint.objective == "causal"):
                config.is_causal = is_causal  # saved, so that the model reads as it was taught
        self.options = {"use_cache": False} if hasattr(config, "use_cache") else {}
        if self.is_flat:
            use_varlen_attention(model)
        self.first_position = first_position_of(model)
        blueprint.require_room(config, self.first_position)
        self.embedded = _fit_embeddings(model, blueprint)

        labels = [] if self._is_decoder else sorted({name for s in specs for name in s.labels})
        self.prediction = _PREDICTIONS.get(blueprint.objective, MASKED)
        predicts = self._is_decoder or any(spec.corruption for spec in specs)
        self.weights = {self.prediction: 1.0} if predicts else {}
        self.weights |= dict.fromkeys([*labels, *blueprint.classes], 1.0)
        self._row_objectives = list(blueprint.classes)
        pairs = [name for name in blueprint.classes if name in blueprint.pairs]
        self._stock_pair = pairs[0] if pairs and self.pair_head() else None
        self.heads = self._own_heads(labels, blueprint)
        self.uses_every_parameter = (
            len(specs) == 1 and predicts and self._row_objectives in ([], pairs)
        )

    def transform(self, states: Tensor) -> Tensor:
        """Apply all that the vocabulary head does before its last matrix."""
        return states

    def pair_head(self) -> nn.Module | None:
        """Return the stock model's head for two classes of the pooled state, if it has one."""
        return None

    def stock_pooler(self) -> Callable[[Tensor], Tensor] | None:
        """Return the stock model's pooler, if any, as a function of first tokens' states (B, H)."""
        stock = getattr(self.model.base_model, "pooler", None)
        return None if stock is None else lambda states: stock(states[:, None])

    def split(self, batch: Batch, rows: int) -> Iterator[Batch]:
        bounds = [0, *batch["lengths"].cumsum(0).tolist()]
        for first in range(0, len(bounds) - 1, rows):
            start, stop = bounds[first], bounds[min(first + rows, len(bounds) - 1)]
            part = {
                name: values[:, start:stop] if values.ndim == 2 else values[first : first + rows]
                for name, values in batch.items()
            }
            yield part | {side: part[side] - start for side in SPAN_EDGES if side in part}

    def prepare(self, batch: Batch) -> Prepared:
        lengths, positions, targets = batch["lengths"], batch["position_ids"][0], {}
        for name in self.weights:
            if name == self.prediction and "labels" in batch:
                places, labels = Targets.of(batch["labels"])
                targets[name] = Targets(places - int(self._is_decoder), labels)
            elif (own := batch.get(f"{name}_labels")) is not None:
                is_of_rows = name in self._row_objectives
                starts = lengths.cumsum(0) - lengths
                targets[name] = Targets(starts, own) if is_of_rows else Targets.of(own)
        places = targets[self.prediction].places if self.prediction in targets else lengths[:0]
        bounds = functional.pad((positions == 0).nonzero()[:, 0], (0, 1), value=len(positions))
        inputs = self.arguments(batch, bounds, places) | {"targets": targets}
        if "span_offsets" in batch:
            targets[BOUNDARIES] = targets[self.prediction]
            inputs["edges"] = [batch[side][0, places] for side in SPAN_EDGES]
            inputs["offsets"] = batch["span_offsets"][0, places]
        counts = {name: len(own.labels) for name, own in targets.items()}
        if "noise_rate" in batch:  # so weighted, the targets stand for all the text
            inputs["loss_weights"] = 1 / batch["noise_rate"].repeat_interleave(lengths)[places]
            counts[self.prediction] = int(batch["text_tokens"].sum())
        return Prepared(inputs, counts, len(positions))

    def arguments(self, batch: Batch, bounds: Tensor, targets: Tensor) -> Inputs:
        """Return what `read` needs, given the sequences' bounds and the places that predict."""
        tokens: Inputs = {name: batch[name] for name in self.embedded if name in batch}
        tokens["position_ids"] = batch["position_ids"] + self.first_position
        # Flash needs only an upper bound, and one that changed would be compiled anew.
        return {"tokens": tokens | {"cu_seq_lens_q": bounds.int(), "max_length_q": self.max_length}}

    def read(self, inputs: Inputs) -> tuple[Tensor | None, Tensor | None]:
        """Return the last states (N, H), and the logits over the vocabulary at the targets."""
        states = encode(self.model, inputs, **self.options)
        if self.prediction not in inputs["targets"]:
            return states, None
        own = self.transform(states.index_select(0, inputs["targets"][self.prediction].places))
        decoder = self.model.get_output_embeddings()
        return states, decode(own, decoder.weight, decoder.bias)

    def forward(self, inputs: Inputs) -> Output:
        return Output(self.score(*self.read(inputs), inputs))

    def score(self, states: Any, logits: Any, inputs: Inputs) -> dict[str, Score]:
        return {
            name: classify(logits, labels, inputs.get("loss_weights"))
            if name == self.prediction
            else classify(self._logits(name, states, places, inputs), labels)
            for name, (places, labels) in inputs["targets"].items()
        }

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, state_dict=self.saved_weights())
        self.heads.save(folder)

    def saved_weights(self) -> dict[str, Tensor]:
        return dict(self.model.state_dict())

    def _logits(self, name: str, states: Tensor, places: Tensor, inputs: Inputs) -> Tensor:
        if name == BOUNDARIES:
            head: Any = self.heads.of(name)
            left, right = (states.index_select(0, edge) for edge in inputs["edges"])
            words = self.model.get_input_embeddings().weight
            return decode(head(left, right, inputs["offsets"]), words, head.bias)
        states = states.index_select(0, places)
        if name in self._row_objectives:
            pool = self.stock_pooler()  # with `or`, torch 2.10 would break the graph
            states = (self.heads.of("pooled") if pool is None else pool)(states)
        head = self.pair_head() if name == self._stock_pair else self.heads.of(name)
        logits: Tensor = head(states)
        return logits

    def _own_heads(self, labels: list[Any], blueprint: Blueprint) -> Heads:
        heads, width = Heads(), self.model.config.get_text_config().hidden_size
        for label in labels:
            if label == BOUNDARIES:
                vocabulary, narrow = self.model.get_input_embeddings().weight.shape
                heads.add(label, BoundaryHead(width, narrow, vocabulary, _SPAN_OFFSETS))
            else:
                heads.add(label, nn.Linear(width, 2))
        if blueprint.classes and not self.stock_pooler():
            heads.add("pooled", pooler(width))
        for name, count in blueprint.classes.items():
            if name != self._stock_pair:
                heads.add(name, nn.Linear(width, count))
        spread = getattr(self.model.config, "initializer_range", 0.02)
        for name, parameter in heads.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=spread)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        if blueprint.start:
            heads.load(blueprint.start)
        return heads


def encode(model: Any, inputs: Inputs, **replaced: Any) -> Tensor:
    """Run the model without its heads on a flat batch, and return the last states (N, H)."""
    output = model.base_model(**inputs["tokens"] | replaced)
    states: Tensor = output.last_hidden_state[0]
    return states


def _fit_embeddings(model: Any, blueprint: Blueprint) -> list[str]:
    """Give the model a row for every token type and task, and name the ids that it embeds."""
    wanted = {"token_type": ("type_vocab_size", max(s.rows.token_types for s in blueprint.specs))}
    if family_traits(model.config.model_type).counts_from_pad:  # its tokenizers give no types
        wanted = {}
    if blueprint.recipe.tasks:
        wanted["task_type"] = ("task_type_vocab_size", len(blueprint.recipe.tasks))
    names = ["input_ids"]
    for name, (key, count) in wanted.items():
        table = getattr(getattr(model.base_model, "embeddings", None), f"{name}_embeddings", None)
        if table is None:
            continue
        names.append(f"{name}_ids")
        if count > table.num_embeddings:
            new = torch.randn(count - table.num_embeddings, table.embedding_dim)
            table.weight.data = torch.cat([table.weight.data, new * model.config.initializer_range])
            table.num_embeddings = count
            setattr(model.config, key, count)
    return names
