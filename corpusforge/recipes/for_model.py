"""What a model needs of its data, read from its files with no torch: settings and a vocabulary."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from corpusforge.batches.families import FAMILIES, family_traits
from corpusforge.errors import CorpusforgeError
from corpusforge.storage.hub import download
from corpusforge.storage.urls import local_path
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer import Tokenizer, parse_tokenizer
from corpusforge.text.tokenizer_config import read_config
from corpusforge.text.tokenizer_files import tokenizer_file

_LENGTHS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_LONGEST_ROW = 2**20  # that a recipe may have


def settings_for(model: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that suit a model, its config, folder or name, unless `given`."""
    config = getattr(model, "config", model)
    if hasattr(config, "to_dict"):
        name, config = config.name_or_path, config.to_dict()
    else:
        name, config = str(model), _read_config(str(model))
    if not (name or given.get("tokenizer")):
        raise CorpusforgeError("this model was not loaded from anywhere: give its tokenizer too")
    if given.get("tokenizer"):
        require_vocabulary(model, lambda: Tokenizer.load(given["tokenizer"]))
    config = {**config, **(config.get("text_config") or {})}
    traits = family_traits(config["model_type"])
    found = {"model": traits.family, "tokenizer": given.get("tokenizer") or name}
    if traits.token_types and config.get("type_vocab_size", 2) < 2:
        found["text.token_types"] = False
    if longest := next(filter(None, map(config.get, _LENGTHS)), 0):
        if traits.counts_from_pad:
            longest -= (traits.pad or config.get("pad_token_id", 1)) + 1
        elif not traits.objective:  # a family that we do not know may spend positions in that way
            stated = read_config(tokenizer_file(found["tokenizer"])).get("model_max_length")
            longest = min(longest, int(stated or longest))
    if longest > 0:
        found["max_length"] = min(longest, _LONGEST_ROW)
        asked = given.get("max_length")
        # T5's positions are relative, so its length is only the one that it was trained on.
        if isinstance(asked, int) and asked > longest and "t5" not in traits.family:
            raise CorpusforgeError(
                f"{name} takes rows of up to {longest:,} tokens, not {asked:,}: lower --max-length"
            )
    return {**found, **given}


def require_vocabulary(model: Any, ours: Callable[[], Tokenizer]) -> None:
    """Refuse a model, config or name whose tokenizer can be known, and is not like `ours`."""
    theirs = _known_tokenizer(model)
    if theirs and (why := difference(own := ours(), theirs, "vocabulary")):
        raise CorpusforgeError(
            f"the model {theirs.name} and the tokenizer {own.name} have different vocabularies "
            f"({why}): use the model's tokenizer, as `build --for {theirs.name}` does. For a new "
            'model of that shape, give its config, with name_or_path set to ""'
        )


def _known_tokenizer(model: Any) -> Tokenizer | None:
    """Return the tokenizer that lies with a model, unless the model was resized for another."""
    config = getattr(model, "config", model)
    is_name = isinstance(model, str | os.PathLike)
    name = os.fspath(model) if is_name else getattr(config, "name_or_path", "")
    if not name or (is_name and name in FAMILIES and not local_path(name).is_dir()):
        return None
    try:
        size = _read_config(name).get("vocab_size")
        if getattr(config, "vocab_size", size) != size:
            return None
        file = tokenizer_file(str(local_path(name)) if local_path(name).is_dir() else name)
        return parse_tokenizer(name, file.read_bytes(), {}, (), read_config(file))
    except CorpusforgeError:
        return None


def _read_config(name: str) -> dict[str, Any]:
    try:
        folder = local_path(name) if local_path(name).is_dir() else download(name, "config.json")
        config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        config["model_type"]
    except Exception as error:  # the Hub's errors share no base class
        raise CorpusforgeError(
            f"{name} is no folder with a model's config.json, and no model on the Hugging Face Hub "
            f"({type(error).__name__}): check --for and the network"
        ) from error
    return config
