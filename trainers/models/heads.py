"""The heads that `transformers` lacks."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from corpusforge.report.terminal import say

_FILE = "heads.safetensors"
_OFFSET_WIDTH = 200


class BoundaryHead(nn.Module):
    """Predicts a token from the states around its span and its place in it, as SpanBERT does."""

    def __init__(self, width: int, embedding_width: int, vocabulary: int, longest: int) -> None:
        super().__init__()
        self.offsets = nn.Embedding(longest, _OFFSET_WIDTH)
        self.transform = nn.Sequential(
            nn.Linear(2 * width + _OFFSET_WIDTH, width),
            nn.GELU(),
            nn.LayerNorm(width),
            nn.Linear(width, embedding_width),
            nn.GELU(),
            nn.LayerNorm(embedding_width),
        )
        self.bias = nn.Parameter(torch.zeros(vocabulary))

    def forward(self, left: Tensor, right: Tensor, offsets: Tensor) -> Tensor:
        """Return the states that the word embeddings and `bias` then turn into logits."""
        places = self.offsets(offsets.clamp(max=self.offsets.num_embeddings - 1))
        states: Tensor = self.transform(torch.cat([left, right, places], -1))
        return states


class Heads(nn.Module):
    """Holds our own heads by objective, and saves them in a file beside the stock model."""

    def add(self, objective: str, head: nn.Module) -> None:
        self.add_module(f"{objective}_head", head)  # a task's own name could be an attribute's

    def of(self, objective: str) -> nn.Module:
        return self.get_submodule(f"{objective}_head")

    def save(self, folder: Path) -> None:
        if state := self.state_dict():
            save_file(state, folder / _FILE)

    def load(self, start: str) -> None:
        """Take the heads that this earlier run has in the same shape."""
        path = Path(start, _FILE)
        saved = load_file(path) if path.is_file() else {}
        for name, head in self.named_children():
            state = head.state_dict()
            found = {key: saved[f"{name}.{key}"] for key in state if f"{name}.{key}" in saved}
            if all(key in found and found[key].shape == state[key].shape for key in state):
                head.load_state_dict(found)
            else:
                say(f"{start} has no weights for {name}, which start anew.")


def pooler(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.Tanh())
