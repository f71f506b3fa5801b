"""Frozen ELMo as features of a small task model: word vectors, a BiLSTM and a linear layer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import initialization as init
from transformers.modeling_outputs import TokenClassifierOutput

from corpusforge.text.buffers import Texts
from corpusforge.text.characters import character_kinds
from corpusforge.trainers.models.elmo_layers import ScalarMix
from corpusforge.trainers.models.elmo_model import ElmoConfig, ElmoModel, ElmoPreTrainedModel, spell
from corpusforge.trainers.tasks.forms import Form, Template, TokenizedText
from corpusforge.units.word_spans import cut_words

Join = Literal["input", "output", "both", "none"]
_BUCKETS, _WORD_WIDTH, _STATE_WIDTH, _DROPOUT = 32_749, 64, 128, 0.3  # a prime, for the hash


class ElmoForm(Form):
    """Prepares text for ELMo.

    A token is a word, cut as in pretraining, and its ids are its bytes.
    """

    padding, has_types = 0, True

    def __init__(self) -> None:
        one = _spellings(["word"], marked=True)
        self.templates = {
            1: Template(one, np.zeros(3, np.int8), [1]),
            2: Template(np.concatenate([one, one]), np.arange(2, dtype=np.int8).repeat(3), [1, 4]),
        }

    def split(self, texts: Sequence[str]) -> list[TokenizedText]:
        return [self._split(text) for text in texts]

    def _split(self, text: str) -> TokenizedText:
        whole = Texts.from_strings([text])
        pieces = Texts(whole.data, cut_words(whole, character_kinds())).strings()
        edges = pairwise(np.cumsum([0, *map(len, pieces)]))
        spans = [(start, stop) for start, stop in edges if not text[start:stop].isspace()]
        words = [text[start:stop] for start, stop in spans]
        return TokenizedText(_spellings(words), np.array(spans, np.int32).reshape(-1, 2))


def _spellings(words: list[str], marked: bool = False) -> Any:
    ids = spell([words])["character_ids"][0].numpy().astype(np.int16)
    return ids if marked else ids[1:-1]


class ElmoForTask(ElmoPreTrainedModel):
    """A small BiLSTM over words, with frozen ELMo's layers mixed in where `config.join` says.

    The task's own word vectors are found by a hash of the spelling, and so need no vocabulary.
    """

    main_input_name = "input_ids"
    summaries = 1  # how many vectors of the states' width the last layer reads

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__(config)
        self.elmo = ElmoModel(config)
        places = [place for place in ("input", "output") if config.join in (place, "both")]
        layers, width = config.num_hidden_layers + 1, 2 * config.hidden_size
        self.mixes = nn.ModuleDict({place: ScalarMix(layers, layer_norm=True) for place in places})
        self.words = nn.Embedding(_BUCKETS, _WORD_WIDTH)
        self.types = nn.Embedding(2, _WORD_WIDTH)
        self.lstm = nn.LSTM(
            _WORD_WIDTH + width * ("input" in places), _STATE_WIDTH, bidirectional=True
        )
        self.dropout = nn.Dropout(_DROPOUT)
        states = 2 * _STATE_WIDTH + width * ("output" in places)
        self.classifier = nn.Linear(self.summaries * states, len(config.id2label or ()))
        self.post_init()  # type: ignore[no-untyped-call]

    def _init_weights(self, module: Any) -> None:
        if isinstance(module, ScalarMix):
            init.zeros_(module.scalars)
            init.ones_(module.gamma)
        elif isinstance(module, nn.LSTM):
            for weight in module.parameters():
                init.uniform_(weight, -(_STATE_WIDTH**-0.5), _STATE_WIDTH**-0.5)
        elif module in (self.words, self.types, self.classifier):
            for weight in module.parameters():
                init.normal_(weight, std=0.02 if module is self.classifier else 0.5)
        else:
            super()._init_weights(module)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.elmo.train(False).requires_grad_(False)
        return self

    def layer_weights(self) -> dict[str, float]:
        """Return each mix's share of each layer, and its scale γ."""
        found: dict[str, float] = {}
        for place, mix in self.mixes.items():
            assert isinstance(mix, ScalarMix)
            found |= {f"{place}_layer_{n}": share for n, share in enumerate(mix.weights.tolist())}
            found[f"{place}_gamma"] = mix.gamma.item()
        return found

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor
    ) -> TokenClassifierOutput:
        with torch.no_grad():
            layers = self.elmo(input_ids, attention_mask) if self.mixes else None

        def joined(states: Tensor, place: str) -> Tensor:
            parts = [self.dropout(states)]
            if place in self.mixes:
                # What all words of a row share can be far larger than the rest, and drown it.
                features, real = self.mixes[place](layers), attention_mask[..., None]
                shared = (features * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)
                parts.append(self.dropout(features - shared))
            return torch.cat(parts, -1)

        factors = [pow(263, power, _BUCKETS) for power in range(input_ids.shape[-1])]
        hashes = (input_ids * input_ids.new_tensor(factors)).sum(-1) % _BUCKETS
        words = joined(self.words(hashes) + self.types(token_type_ids), "input")
        lengths = attention_mask.sum(1).cpu()
        # Autocast would run cuDNN's LSTM in fp16, even when asked for bf16, with no loss scaling.
        with torch.autocast(words.device.type, enabled=False):
            packed = pack_padded_sequence(words.float(), lengths, True, enforce_sorted=False)
            states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        texts = (token_type_ids + 1) * attention_mask
        return TokenClassifierOutput(
            logits=self.classifier(self.summarise(joined(states, "output"), texts))
        )

    def summarise(self, states: Tensor, texts: Tensor) -> Tensor:
        """Return what the last layer reads, which by default is every word's state.

        `texts` (B, T) is 1 in the first text, 2 in the second, and 0 at padding.
        """
        return states


class ElmoForTokenClassification(ElmoForTask):
    """Classifies each word from its own state."""


class ElmoForSequenceClassification(ElmoForTask):
    """Classifies from each text's maximum over its words, and their difference and product."""

    summaries = 4

    def summarise(self, states: Tensor, texts: Tensor) -> Tensor:
        first, second = (
            states.masked_fill((texts != text)[..., None], -torch.inf).amax(1).nan_to_num(neginf=0)
            for text in (1, 2)
        )
        return torch.cat([first, second, (first - second).abs(), first * second], -1)
