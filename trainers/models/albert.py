"""ALBERT: narrow embeddings, and layers that share all, part or none of their weights.

`transformers` shares whole layers only. A model that shares a part is therefore saved as one that
shares nothing, with equal copies and the key `sharing` in its config. `share_layers` joins them.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers import AlbertConfig, AlbertForMaskedLM, AlbertForPreTraining

from corpusforge.errors import CorpusforgeError
from corpusforge.trainers.models.blueprint import USUAL, Blueprint, Size
from corpusforge.trainers.models.language_model import LanguageModel

SIZES = {**USUAL, "xlarge": Size(24, 2048, 16), "xxlarge": Size(12, 4096, 64)}
_SHARED = {
    "attention": ["attention"],
    "feed_forward": ["ffn", "ffn_output", "full_layer_layer_norm"],
}


class Albert(LanguageModel):
    def transform(self, states: Tensor) -> Tensor:
        head = self.model.predictions
        transformed: Tensor = head.LayerNorm(head.activation(head.dense(states)))
        return transformed

    def pair_head(self) -> nn.Module | None:
        return getattr(self.model, "sop_classifier", None)

    def stock_pooler(self) -> Callable[[Tensor], Tensor] | None:
        dense = self.model.albert.pooler
        return None if dense is None else lambda states: dense(states).tanh()

    def saved_weights(self) -> dict[str, Tensor]:
        return unshared_weights(self.model)


def share_layers(model: Any) -> None:
    """Make all layers use the first one's copy of the part that the config says they share."""
    groups = model.base_model.encoder.albert_layer_groups
    first, *others = (layer for group in groups for layer in group.albert_layers)
    for part in _SHARED.get(getattr(model.config, "sharing", ""), ()):
        for layer in others:
            setattr(layer, part, getattr(first, part))


def unshared_weights(model: Any) -> dict[str, Tensor]:
    """Return the weights for `save_pretrained`, which refuses sharing that it does not know."""
    weights = model.state_dict().items()
    return {name: value.clone() if ".albert_layers." in name else value for name, value in weights}


def _tie_output_bias(head: Any) -> None:
    """Make the head and its decoder share one bias, the trained one.

    A released file has that on the head, and zeros on the decoder that is used.
    """
    if head.bias is not head.decoder.bias:
        if head.decoder.bias.any():
            head.bias.data = head.decoder.bias.data
        head.decoder.bias = head.bias


def build(blueprint: Blueprint) -> Albert:
    fields = blueprint.shape(SIZES)
    narrow = min(128, fields["hidden_size"] // 2)
    config = blueprint.configure(AlbertConfig, **fields, embedding_size=narrow)
    sharing = blueprint.train.sharing
    if not blueprint.start:
        config.sharing = sharing
        if sharing != "all":
            config.num_hidden_groups = config.num_hidden_layers
    elif sharing not in ("all", own := getattr(config, "sharing", "all")):
        raise CorpusforgeError(
            f"{blueprint.start} was made with sharing {own}, not {sharing}: use "
            f"--set train.sharing={own}"
        )
    kind = AlbertForPreTraining if blueprint.classes else AlbertForMaskedLM
    model = blueprint.instantiate(kind, config)
    share_layers(model)
    _tie_output_bias(model.predictions)
    return Albert(model, blueprint)
