"""A built folder's tokenizer: reading it back, and writing it as `AutoTokenizer` loads it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers.processors import TemplateProcessing

from corpusforge.batches.families import family_traits
from corpusforge.batches.features import Contents
from corpusforge.storage.location import Location
from corpusforge.store.manifest import Manifest
from corpusforge.text.frames import Frame
from corpusforge.text.pairs import pair_form
from corpusforge.text.tokenizer import Tokenizer, parse_tokenizer
from corpusforge.text.tokenizer_config import TOKENIZER, TOKENIZER_CONFIG


def stored_tokenizer(folder: Location, manifest: Manifest) -> Tokenizer:
    """Return the tokenizer that made this folder. Before format version 3 it had no config."""
    files = {
        file.path: file.read(folder)
        for file in manifest.side_files
        if file.path in (TOKENIZER, TOKENIZER_CONFIG)
    }
    name, text = manifest.recipe.tokenizer, manifest.recipe.text
    config = json.loads(files.get(TOKENIZER_CONFIG, "{}"))
    roles, kept = text.special_tokens, text.keep_special_tokens
    return parse_tokenizer(name, files[TOKENIZER], roles, kept, config)


def files_for_folder(tokenizer: Tokenizer) -> dict[str, bytes]:
    """Return the files of a built folder, which serve any recipe as the original ones did."""
    frame = Frame.of_decoder(tokenizer.vocabulary.roles)
    return {TOKENIZER: tokenizer.file, TOKENIZER_CONFIG: _config(tokenizer, frame, {})}


def files_for_model(
    tokenizer: Tokenizer,
    manifest: Manifest,
    settings: Mapping[str, Any] | None = None,
    post_processor: Any = None,
) -> dict[str, bytes]:
    """Return the files of an export or a run, which frame a text as the folder's rows are framed.

    `settings` go into the config, ahead of the tokenizer's. A `post_processor` replaces the frame.
    """
    types = ["token_type_ids"] if family_traits(manifest.recipe.model).token_types else []
    settings = {"model_input_names": ["input_ids", *types, "attention_mask"], **(settings or {})}
    spec = json.loads(tokenizer.source) | {"added_tokens": tokenizer.spec["added_tokens"]}
    spec["post_processor"] = post_processor or _post_processor(tokenizer, manifest)
    return {
        TOKENIZER: json.dumps(spec, ensure_ascii=False).encode(),
        TOKENIZER_CONFIG: _config(tokenizer, manifest.frame, settings),
    }


def _config(tokenizer: Tokenizer, frame: Frame, settings: Mapping[str, Any]) -> bytes:
    vocabulary, tokens = tokenizer.vocabulary, tokenizer.tokens
    named = {role: vocabulary.roles.get(role) for role in ("cls", "sep", "mask", "pad", "unk")}
    config = tokenizer.config | {
        f"{role}_token": tokens[n] for role, n in named.items() if n is not None
    }
    # An ordinary token, such as MNTP's "_", would be cut out of the text if it were named here.
    known = vocabulary.specials | {token["content"] for token in tokenizer.spec["added_tokens"]}
    config = {
        k: v for k, v in {**config, **settings}.items() if not k.endswith("_token") or v in known
    }
    if listed := config.get("additional_special_tokens"):
        config["additional_special_tokens"] = [token for token in listed if token in known]
    for key, ids in ("bos_token", frame.opening), ("eos_token", frame.closing):
        if ids and config.get(key) != tokens[ids[0]]:
            if key in config and "chat_template" in config:
                config["chat_template"] = _pinned(config["chat_template"], key, config[key])
            config[key] = tokens[ids[0]]
    # Any other class may make its own normaliser and pre-tokenizer, in place of the file's.
    config.setdefault("tokenizer_class", "PreTrainedTokenizerFast")
    return json.dumps(config, indent=1, sort_keys=True).encode()


def _pinned(template: Any, key: str, token: str) -> Any:
    """Return chat templates in which `key`, such as eos_token, goes on meaning this token."""
    if isinstance(template, list):
        return [own | {"template": _pinned(own["template"], key, token)} for own in template]
    line = f"{{% set {key} = {json.dumps(token, ensure_ascii=False)} %}}"
    return line + template if key in template else template


def _post_processor(tokenizer: Tokenizer, manifest: Manifest) -> Any:
    objective = Contents.of(manifest, manifest.counts["train"]).objective
    frame, roles = manifest.frame, manifest.special_ids
    is_prompt = objective in ("causal", "mntp")  # which the model goes on with, so it is not closed
    opening, closing = frame.opening, () if is_prompt else frame.closing
    first, second = (
        [*_named(opening), "$A", *_named(closing)],
        [*_named(opening), "$B", *_named(closing)],
    )
    last: list[str] = []
    if objective == "permuted":
        opening, closing, last = (roles["cls"],), (roles["sep"],), [f"id{roles['cls']}:2"]
        first, second = ["$A", *_named(closing)], ["$B:1", *_named(closing, 1)]
    elif frame.around_chunks:
        form = pair_form(tokenizer.spec["post_processor"], manifest.recipe.text.token_types)
        kind = int(form.has_types)
        second = [*_named(closing * form.doubles_sep, kind), f"$B:{kind}", *_named(closing, kind)]
    specials = [
        {"id": f"id{index}", "ids": [index], "tokens": [tokenizer.tokens[index]]}
        for index in dict.fromkeys((*opening, *closing))
    ]
    template = TemplateProcessing([*first, *last], [*first, *second, *last], specials)
    processor = json.loads(template.__getstate__())
    if is_prompt or (tokenizer.spec["decoder"] or {}).get("type") != "ByteLevel":
        return processor
    # So that a word's offsets leave out the space before it, as tagging and SQuAD need.
    trimming = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    return {"type": "Sequence", "processors": [trimming, processor]}


def _named(ids: Sequence[int], token_type: int = 0) -> list[str]:
    """Return a template's names for these ids, since a token's own may hold a space or a colon."""
    return [f"id{index}:{token_type}" for index in ids]
