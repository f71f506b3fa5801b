"""Tokenizers that differ from a given one in one respect, with the same ids for the same tokens."""

import json
from collections.abc import Iterable
from typing import Any

from corpusforge.text.tokenizer import Tokenizer, parse_tokenizer
from corpusforge.text.tokenizer_config import with_leading_space


def with_specials(tokenizer: Tokenizer, names: Iterable[str]) -> Tokenizer:
    """Return the tokenizer with these as special tokens. Those that it lacks get the next ids."""
    names = [name for name in names if name not in tokenizer.vocabulary.specials]
    new = [name for name in names if name not in tokenizer.ids]
    ids = {name: index for index, name in enumerate(new, tokenizer.vocabulary.size)}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokens = [
        {"id": tokenizer.ids.get(name, ids.get(name)), "content": name, **plain, "special": True}
        for name in names
    ]
    return with_added_tokens(tokenizer, tokens)


def with_added_tokens(tokenizer: Tokenizer, tokens: list[dict[str, Any]]) -> Tokenizer:
    """Return the tokenizer with these entries in its `added_tokens`, in place of any it had."""
    if not tokens:
        return tokenizer
    spec = json.loads(tokenizer.source)
    added = {token["id"]: token for token in (*spec["added_tokens"], *tokens)}
    return _parse(tokenizer, spec | {"added_tokens": [added[index] for index in sorted(added)]})


def without_leading_space(tokenizer: Tokenizer) -> Tokenizer:
    """Return a tokenizer for text from inside a document, before which Llama 2's puts a space."""
    steps = with_leading_space(tokenizer.spec, False)
    if all(steps[key] == tokenizer.spec[key] for key in steps):
        return tokenizer
    return _parse(tokenizer, json.loads(tokenizer.source) | steps)


def _parse(old: Tokenizer, spec: dict[str, Any]) -> Tokenizer:
    specials = {token["content"] for token in old.spec["added_tokens"] if token["special"]}
    kept = sorted(specials - old.vocabulary.specials)
    new = parse_tokenizer(old.name, json.dumps(spec), old.vocabulary.names, kept, old.config)
    return new.without_kernels() if old.by_library else new
