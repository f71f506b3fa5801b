"""ELMo as a model of `transformers`. Importing this makes it known to `AutoModel`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init

from corpusforge.batches.characters import (
    BEGIN_SENTENCE,
    BEGIN_WORD,
    END_SENTENCE,
    END_WORD,
    NO_CHARACTER,
)
from corpusforge.objectives.rows.words import WORD_BYTES
from corpusforge.trainers.models.elmo_layers import CharacterEncoder, ProjectedLstms


class ElmoConfig(PreTrainedConfig):
    model_type = "corpusforge-elmo"

    vocab_size: int = 3
    hidden_size: int = 512  # of each direction
    num_hidden_layers: int = 2
    cells: int = 4096
    character_size: int = 16
    filters: Sequence[int] = (32, 32, 64, 128, 256, 512, 1024)  # of widths 1, 2, ...
    highways: int = 2
    clip: float = 3.0
    dropout: float = 0.1


class WordOrder(NamedTuple):
    """The order in which the two directions read the N words of a batch."""

    order: Tensor  # (2, N)
    inverse: Tensor
    batch_sizes: list[int]

    @classmethod
    def of(cls, lengths: Tensor) -> "WordOrder":
        steps, ends = torch.arange(int(lengths.max())), lengths.cumsum(0)[:, None]
        places = torch.stack([ends - lengths[:, None] + steps, ends - 1 - steps], -1)
        packed = pack_padded_sequence(places, lengths, batch_first=True, enforce_sorted=False)
        return cls(packed.data.T, packed.data.T.argsort(1), packed.batch_sizes.tolist())


class ElmoPreTrainedModel(PreTrainedModel):
    config: ElmoConfig
    base_model_prefix, main_input_name = "elmo", "character_ids"

    def _init_weights(self, module: Any) -> None:
        if isinstance(module, nn.Embedding):
            init.uniform_(module.weight, -1, 1)
        elif isinstance(module, nn.Linear | nn.Conv1d):
            init.normal_(module.weight, std=module.weight[0].numel() ** -0.5)
            init.zeros_(module.get_parameter("bias"))
        elif isinstance(module, ProjectedLstms):
            for weight in module.input_weight, module.state_weight, module.projection:
                init.normal_(weight, std=weight.shape[1] ** -0.5)
            init.zeros_(module.bias)


class ElmoModel(ElmoPreTrainedModel):
    def __init__(self, config: ElmoConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.words = CharacterEncoder(config.character_size, config.filters, config.highways, width)
        self.layers = nn.ModuleList(
            ProjectedLstms(width, config.cells, config.clip)
            for _ in range(config.num_hidden_layers)
        )
        self.dropout = nn.Dropout(config.dropout)
        self.post_init()  # type: ignore[no-untyped-call]

    def forward(self, character_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Return the 2L + 1 representations as (L + 1, B, T, 2 × width), zero at padding.

        Each layer is the forward state, then the backward one. Layer 0 is the word's vector twice.
        """
        real = attention_mask.bool()
        layers = self.read(character_ids[real], WordOrder.of(real.sum(1).cpu()))
        joined = torch.stack(layers).transpose(1, 2).flatten(2)
        padded = joined.new_zeros(len(joined), *real.shape, joined.shape[-1])
        padded[:, real] = joined
        return padded

    def read(self, character_ids: Tensor, word_order: WordOrder) -> list[Tensor]:
        """Return each layer's states (2, N, width) for sentences of N words in all, (N, 50)."""
        words = self.words(character_ids)
        order, inverse = word_order.order.to(words.device), word_order.inverse.to(words.device)
        layers, states = [words.expand(2, -1, -1)], words[order]
        for depth, lstms in enumerate(self.layers):
            outputs = lstms(self.dropout(states), word_order.batch_sizes)
            states = outputs + states if depth else outputs
            layers.append(states.gather(1, inverse[..., None].expand_as(states)))
        return layers


class ElmoForPreTraining(ElmoPreTrainedModel):
    """ELMo and the softmax that its two directions share."""

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__(config)
        self.elmo = ElmoModel(config)
        self.softmax = nn.Linear(config.hidden_size, config.vocab_size)
        self.post_init()  # type: ignore[no-untyped-call]


def spell(sentences: Sequence[Sequence[str]]) -> dict[str, Tensor]:
    """Return `ElmoModel`'s arguments for sentences of words. Word i is at i + 1, after <S>."""
    width = max(map(len, sentences)) + 2
    ids = torch.full((len(sentences), width, WORD_BYTES + 2), NO_CHARACTER)
    for row, sentence in enumerate(sentences):
        spelled = [list(word.encode()[:WORD_BYTES]) for word in sentence]
        for column, word in enumerate([[BEGIN_SENTENCE], *spelled, [END_SENTENCE]]):
            ids[row, column, : len(word) + 2] = torch.tensor([BEGIN_WORD, *word, END_WORD])
    return {"character_ids": ids, "attention_mask": (ids[..., 0] == BEGIN_WORD).long()}


AutoConfig.register(ElmoConfig.model_type, ElmoConfig)
AutoModel.register(ElmoConfig, ElmoModel)
