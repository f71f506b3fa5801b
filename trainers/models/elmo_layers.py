"""The parts of ELMo (Peters et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

CHARACTERS = 262  # 256 bytes and five markers, each plus one, so that 0 can be padding
DIRECTIONS = 2


class CharacterEncoder(nn.Module):
    """Makes a word's vector from its bytes, by convolutions, highway layers and a projection."""

    def __init__(self, narrow: int, filters: Sequence[int], highways: int, width: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(CHARACTERS, narrow)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(narrow, count, span) for span, count in enumerate(filters, 1)
        )
        wide = sum(filters)
        self.carries = nn.ModuleList(nn.Linear(wide, wide) for _ in range(highways))
        self.transforms = nn.ModuleList(nn.Linear(wide, wide) for _ in range(highways))
        self.projection = nn.Linear(wide, width)

    def forward(self, character_ids: Tensor) -> Tensor:
        """Return the vectors (N, width) of words given as character ids (N, 50)."""
        characters = self.characters(character_ids + 1).transpose(1, 2)
        pooled = [convolution(characters).max(-1).values for convolution in self.convolutions]
        states = torch.cat(pooled, -1).relu()
        for carry, transform in zip(self.carries, self.transforms, strict=True):
            gate = (carry(states) - 2).sigmoid()  # at first, most of the input passes through
            states = gate * transform(states).relu() + (1 - gate) * states
        words: Tensor = self.projection(states)
        return words


class ProjectedLstms(nn.Module):
    """One LSTM layer for each direction. They have separate weights, and step together.

    `nn.LSTM` cannot clip its cells or its projection, and has two biases.
    """

    def __init__(self, width: int, cells: int, clip: float) -> None:
        super().__init__()
        self.clip = clip
        self.input_weight = nn.Parameter(torch.empty(DIRECTIONS, width, 4 * cells))
        self.state_weight = nn.Parameter(torch.empty(DIRECTIONS, width, 4 * cells))
        self.bias = nn.Parameter(torch.empty(DIRECTIONS, 1, 4 * cells))
        self.projection = nn.Parameter(torch.empty(DIRECTIONS, cells, width))

    def forward(self, inputs: Tensor, batch_sizes: list[int]) -> Tensor:
        """Return the states (2, N, width) for inputs of that shape.

        Both are ordered as in a `PackedSequence`: all first words, then all second ones.
        """
        state = inputs.new_zeros(DIRECTIONS, batch_sizes[0], inputs.shape[-1])
        cells = inputs.new_zeros(
            DIRECTIONS, batch_sizes[0], self.projection.shape[1], dtype=torch.float
        )
        states = []
        for gates in torch.baddbmm(self.bias, inputs, self.input_weight).split(batch_sizes, 1):
            count = gates.shape[1]
            gates = torch.baddbmm(gates, state[:, :count], self.state_weight)
            write, forget, content, read = gates.chunk(4, -1)
            cells = (forget + 1).sigmoid() * cells[:, :count] + write.sigmoid() * content.tanh()
            cells = cells.clamp(-self.clip, self.clip)
            state = torch.bmm(read.sigmoid() * cells.tanh(), self.projection)
            state = state.clamp(-self.clip, self.clip)
            states.append(state)
        return torch.cat(states, 1)


class ScalarMix(nn.Module):
    """Mixes layers as γ · Σ softmax(w)[j] · layer j, which at first is their mean.

    The layer norm is taken over each word alone, so a sentence does not depend on its batch.
    """

    def __init__(self, layers: int, layer_norm: bool = False) -> None:
        super().__init__()
        self.layer_norm = layer_norm
        self.scalars, self.gamma = nn.Parameter(torch.zeros(layers)), nn.Parameter(torch.ones(()))

    @property
    def weights(self) -> Tensor:
        return self.scalars.softmax(0)

    def forward(self, layers: Tensor) -> Tensor:
        """Return the mix (..., H) of these layers (L, ..., H)."""
        if self.layer_norm:
            layers = functional.layer_norm(layers, layers.shape[-1:])
        return self.gamma * torch.einsum("l,l...->...", self.weights, layers)
