"""Finds a model's traits from the model itself, its config or its name."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpusforge.batches.families import FAMILIES, ModelTraits, family_traits
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.specs import Objective


def traits_of(model: Any) -> ModelTraits:
    """Return the traits of a model or its wrapper, a config, a family, a folder or a Hub name."""
    if isinstance(model, ModelTraits):
        return model
    if isinstance(model, str | os.PathLike):
        name = os.path.expanduser(model)  # noqa: PTH111
        if name in FAMILIES and not Path(name, "config.json").is_file():
            return FAMILIES[name]
        return _config_traits(read_config(name, or_default=True))
    if hasattr(model, "model_type") and hasattr(model, "to_dict"):
        return _config_traits(model)
    if (stock := stock_model_in(model)) is None:
        raise CorpusforgeError(
            f"model must be a model of transformers, its config or its name, not a "
            f"{type(model).__name__}: for your own, name the family whose inputs it takes"
        )
    while hasattr(model, "module") or hasattr(model, "_orig_mod"):  # DDP, torch.compile
        model = next(model.children())
    # Any other wrapper may have heads of its own.
    architecture = type(stock).__name__ if model is stock else ""
    return replace(_config_traits(stock.config), dtype=stock.dtype, architecture=architecture)


def stock_model_in(model: Any) -> Any:
    """Return the first model of `transformers` among this module and those inside it, or None."""
    modules = model.modules() if hasattr(model, "modules") else ()
    return next((module for module in modules if hasattr(type(module), "config_class")), None)


def read_config(name: str, or_default: bool = False) -> Any:
    """Read the config of a folder or of a model on the Hub.

    With `or_default`, the name of a model type, such as "bert", gives that type's default config.
    """
    try:
        from transformers import CONFIG_MAPPING, AutoConfig
    except ImportError:
        raise CorpusforgeError(f"reading the config of {name}: pip install transformers") from None
    if or_default and name in CONFIG_MAPPING and not Path(name, "config.json").is_file():
        return AutoConfig.for_model(name)
    try:
        return AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise CorpusforgeError(
            f"{name} is no finished run here, and no model on the Hugging Face Hub "
            f"({type(error).__name__}): check the name and the network"
        ) from None


def _config_traits(config: Any) -> ModelTraits:
    traits, objective = family_traits(config.model_type), _objective_of(config)
    if objective != traits.objective:  # as BERT made a decoder, which the table does not vouch for
        traits = ModelTraits(traits.family, objective, counts_from_pad=traits.counts_from_pad)
    window = getattr(config, "sliding_window", None) if traits.reach is not None else None
    sees_all = getattr(config, "is_causal", True) is False
    types = getattr(config, "type_vocab_size", traits.token_types) or 0
    traits = replace(traits, attention=config._attn_implementation)
    return replace(
        traits,
        finds_sequences=traits.finds_sequences
        or (traits.takes_block_masks and traits.reads_bounds),
        token_types=types if types > 1 else 0,
        reach=window - (objective == "causal") if window else None,  # a causal one counts itself
        has_global_layers=bool(getattr(config, "layer_types", None)),
        objective="mntp" if objective == "causal" and sees_all else objective,
        has_config=True,
        pad=traits.pad or getattr(config, "pad_token_id", None),
        dtype=config.dtype,
        architecture=(config.architectures or [""])[0],
    )


def _objective_of(config: Any) -> Objective | None:
    from transformers.models.auto import modeling_auto

    family, objective = config.model_type, family_traits(config.model_type).objective
    if config.is_encoder_decoder:
        return "seq2seq"
    if objective == "masked" or family in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return "causal" if getattr(config, "is_decoder", False) else "masked"
    if getattr(config, "use_bidirectional_attention", False):
        return None
    is_causal = family in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return objective or ("causal" if is_causal else None)
