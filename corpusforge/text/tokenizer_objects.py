"""A tokenizer that is in memory, saved so that it is read like any other."""

import json
import os
import re
from pathlib import Path
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.text.tokenizer_config import TOKENIZER, TOKENIZER_CONFIG, kept_settings
from corpusforge.text.tokenizer_files import saved_aside

_SETTINGS = ("chat_template", "model_input_names", "model_max_length", "padding_side")


def tokenizer_name(tokenizer: Any) -> str:
    """Return what `Tokenizer.load` takes, for a path, a name, or a tokenizer of either library."""
    if isinstance(tokenizer, str | os.PathLike):
        return os.fspath(tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise CorpusforgeError(
            "tokenizer must be a file, a name, a tokenizers.Tokenizer or a fast tokenizer of "
            f"transformers, not a {type(tokenizer).__name__}"
        )
    files = {TOKENIZER: backend.to_str(), TOKENIZER_CONFIG: json.dumps(config_of(tokenizer))}
    # The manifest shows the last part of the path.
    label = re.findall(r"\w[\w.-]*", f"tokenizer {getattr(tokenizer, 'name_or_path', '')}")[-1]
    inside = tuple((f"{label}/{name}", text.encode()) for name, text in files.items())
    return str(Path(saved_aside(inside).name, label))


def config_of(tokenizer: Any) -> dict[str, Any]:
    """Return the special tokens, chat template and other settings of a `transformers` tokenizer."""
    config = {key: getattr(tokenizer, key, None) for key in _SETTINGS}
    if isinstance(templates := config["chat_template"], dict):
        config["chat_template"] = [{"name": n, "template": t} for n, t in templates.items()]
    listed = list(map(str, getattr(tokenizer, "extra_special_tokens", None) or ()))
    named = getattr(tokenizer, "special_tokens_map", {})
    return kept_settings(config | {"additional_special_tokens": listed} | named)
