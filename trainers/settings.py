"""A run's settings: the recipe's, suited to the model's size and the device, then the user's."""

import math
from collections.abc import Mapping
from typing import Any

import psutil
import torch
from pydantic import ValidationError

from corpusforge.errors import CorpusforgeError
from corpusforge.recipes.recipe import Recipe, Train

_BASE_WIDTH, _TINY_WIDTH = 768, 128
_HIGHEST_RATE, _CONTINUING_RATE, _HIGHEST_CONTINUING_RATE = 2e-3, 5e-5, 1e-4
_TINY_TOKENS = {"causal": 1024, "words": 4096}  # in a step; by default 2,048
_CPU_TOKENS, _TOKENS_PER_GIB, _USUAL_IDS = 2048, 512, 2**16  # in a micro-batch of a base model


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings under `train.` and those under `config.`, without their prefixes."""
    sections: dict[str, dict[str, Any]] = {"train": {}, "config": {}}
    for key, value in settings.items():
        section, _, name = key.partition(".")
        is_field = section == "train" and name in Train.model_fields
        if not ((section == "config" and name) or is_field):
            raise CorpusforgeError(
                f"unknown key {key}: set config.KEY of the model, or train.KEY, where KEY is one "
                f"of {', '.join(Train.model_fields)}"
            )
        sections[section][name] = value
    return sections["train"], sections["config"]


def resolve(recipe: Recipe, objective: str, is_tiny: bool, chosen: Mapping[str, Any]) -> Train:
    """Return the recipe's training settings with the `chosen` ones in their place.

    A tiny model gets batches of about 2,048 tokens and no dropout, which a CPU is slow to draw.
    """
    fields = recipe.train.model_dump()
    if is_tiny:
        rows = max(_TINY_TOKENS.get(objective, 2048) // recipe.max_length, 2)
        fields["batch_size"] = min(fields["batch_size"], rows + rows % 2)
        fields["dropout"] = fields["dropout"] or 0.0
    try:
        return Train.model_validate(fields | dict(chosen))
    except ValidationError as error:
        problem = error.errors()[0]
        raise CorpusforgeError(
            f"train.{problem['loc'][0]} is {problem['input']!r}, but "
            f"{problem['msg'].removeprefix('Input ')}"
        ) from None


def scaled_rate(base_rate: float, width: int, highest: float = _HIGHEST_RATE) -> float:
    """Return a base model's learning rate scaled by the width, which raises it up to `highest`."""
    scale = 16 if width <= _TINY_WIDTH else _BASE_WIDTH / width
    return float(f"{min(base_rate * scale, max(base_rate, highest)):.2g}")


def suited_rate(base_rate: float, width: int, continues: bool) -> float:
    """Return the learning rate for pretraining, which is lower for a trained model.

    A narrow one cannot take the full scale: at 8e-4, one epoch of Wikipedia raises BERT-tiny's
    validation loss from 3.57 to 3.83.
    """
    if continues:
        return scaled_rate(min(base_rate, _CONTINUING_RATE), width, _HIGHEST_CONTINUING_RATE)
    return scaled_rate(base_rate, width)


def device_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return int(psutil.virtual_memory().total)


def micro_batch_for(config: Any, max_length: int, device: torch.device) -> int:
    """Return a cautious guess at the rows that fit. As a power of two, it divides most batches."""
    tokens = (
        _TOKENS_PER_GIB * device_memory(device) / 2**30 if device.type == "cuda" else _CPU_TOKENS
    )
    tokens *= min(1, _BASE_WIDTH / config.hidden_size) ** 2 * min(1, _USUAL_IDS / config.vocab_size)
    if config.model_type == "xlnet":  # it keeps every attention score of both streams
        tokens /= 4
    return 1 << int(math.log2(max(tokens / max_length, 1)))
