"""tokenizer_config.json and its companions, which `transformers` reads beside a tokenizer.json."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers.pre_tokenizers import Metaspace
from tokenizers.processors import TemplateProcessing

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.decoding import decode_text
from corpusforge.text.pairs import template_tokens

TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
_TOKEN_MAP, _ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"
_TEMPLATE, _OTHER_TEMPLATES = "chat_template.jinja", "additional_chat_templates/*.jinja"
CONFIG_FILES = TOKENIZER_CONFIG, _TOKEN_MAP, _ADDED_TOKENS, _TEMPLATE, _OTHER_TEMPLATES
BERT_NORMALIZER_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
# In the order in which transformers gives ids to those that the vocabulary lacks.
_ROLE_KEYS = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_OTHER_SPECIALS = "additional_special_tokens"
_KEPT_KEYS = (
    *("chat_template", "clean_up_tokenization_spaces", "model_input_names", "model_max_length"),
    *("padding_side", "truncation_side", *BERT_NORMALIZER_KEYS),
)
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_CLASSES_THAT_OBEY_THE_FILE = ("PreTrainedTokenizerFast", "TokenizersBackend")
_CLASSES_THAT_LOWERCASE = ("Albert", "DebertaV2", "FNet", "RemBert", "XLNet")
_LLAMA_CLASSES = ("LlamaTokenizer", "LlamaTokenizerFast")
BRACKETED = re.compile(r"▁?[\[<].*\w.*[\]>]")


class Contradiction(ValueError):
    """A config gives a token another id than the tokenizer file does."""


def read_config(file: Path) -> dict[str, Any]:
    """Return the settings that `transformers` would read along with this tokenizer file."""
    if file.name != TOKENIZER:
        return {}
    folder = file.parent
    config = read_object(folder / TOKENIZER_CONFIG) or _roles_in_manifest(folder)
    if not config.get("added_tokens_decoder"):  # older saves keep these in files of their own
        config |= read_object(folder / _TOKEN_MAP)
        added = read_object(folder / _ADDED_TOKENS).items()
        config["added_tokens_decoder"] = {str(index): {"content": token} for token, index in added}
    others = {path.stem: path for path in sorted(folder.glob(_OTHER_TEMPLATES))}
    files = {"default": folder / _TEMPLATE} | others
    templates = [
        {"name": name, "template": decode_text(path.read_bytes())}
        for name, path in files.items()
        if path.is_file()
    ]
    if templates:
        config["chat_template"] = templates if len(files) > 1 else templates[0]["template"]
    return config


def _roles_in_manifest(folder: Path) -> dict[str, Any]:
    """Return the roles of a built folder of format version 1 or 2, which has no config."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        named = json.loads((folder / "manifest.json").read_bytes())["recipe"]["text"]
        keys = {"cls": "cls_token", "sep": "sep_token", "mask": "mask_token", "end": "eos_token"}
        return {key: named["special_tokens"].get(role) for role, key in keys.items()}
    return {}


def read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in this file, or an empty one if there is no such file."""
    try:
        return {**json.loads(path.read_bytes())} if path.is_file() else {}
    except (ValueError, TypeError):
        raise CorpusforgeError(
            f"{path} is not a JSON object: download it again, or move it away"
        ) from None


def _as_token(value: Any) -> dict[str, Any] | None:
    """Return the content and flags of a token, which a config gives as a string or an object."""
    token = value if isinstance(value, dict) else {"content": value}
    return token if token.get("content") and isinstance(token["content"], str) else None


def _specials(config: Mapping[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the special tokens that have a key, such as eos_token, and those that are listed."""
    listed = config.get("extra_special_tokens") or []
    keyed = {key: config.get(key) for key in _ROLE_KEYS}
    for key, value in config.items():  # such as image_token, and unlike use_auth_token
        if key.endswith("_token") and (token := _as_token(value)):
            keyed |= {key: token} if BRACKETED.fullmatch(token["content"]) else {}
    if isinstance(listed, dict):
        keyed, listed = keyed | listed, []
    tokens = {key: token for key, value in keyed.items() if (token := _as_token(value))}
    return tokens, list(filter(None, map(_as_token, listed or config.get(_OTHER_SPECIALS) or [])))


def named_tokens(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each token that a config names, with any flags and id that it gives, by content."""
    added = sorted((int(n), token) for n, token in config.get("added_tokens_decoder", {}).items())
    keyed, listed = _specials(config)
    tokens = {token["content"]: token | {"id": index} for index, token in added}
    for token in (*keyed.values(), *listed):
        tokens[token["content"]] = {"special": True} | tokens.get(token["content"], token)
    return tokens


def kept_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a tokenizer.json cannot hold, without paths, classes or code."""
    keyed, listed = _specials(config)
    kept = {key: config[key] for key in _KEPT_KEYS if config.get(key) is not None}
    kept |= {key: token["content"] for key, token in keyed.items()}
    if listed:
        kept[_OTHER_SPECIALS] = [token["content"] for token in listed]
    return kept


def follow_config(
    spec: Mapping[str, Any], ids: Mapping[str, int], config: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the keys of a tokenizer file that its config changes, with tokens, a space or BOS."""
    added = {token["content"]: dict(token) for token in spec["added_tokens"]}
    next_id = max(ids.values(), default=-1) + 1
    for content, token in named_tokens(config).items():
        index = ids.get(content, next_id)
        if token.get("id", index) != index:
            raise Contradiction(f"gives {content!r} the id {token['id']}, which is {index}")
        flags = {flag: token[flag] for flag in _FLAGS if flag in token}
        if content in added:
            added[content] |= flags if "id" in token else {}
        elif "id" in token or content not in ids or BRACKETED.fullmatch(content):  # unlike "!"
            usual = dict.fromkeys(_FLAGS, False) | {"normalized": not flags.get("special")}
            added[content] = {"id": index, "content": content} | usual | flags
            next_id = max(next_id, index + 1)
    followed: dict[str, Any] = {
        "added_tokens": sorted(added.values(), key=lambda token: token["id"])
    }
    if config.get("tokenizer_class") in _LLAMA_CLASSES and spec["model"].get("byte_fallback"):
        followed |= _llama_steps(bool(config.get("legacy")))
    adds_space, steps = config.get("add_prefix_space"), {**spec, **followed}
    # Among several steps, as T5's, the one that adds a space adds it to every word.
    is_one_step = (steps["pre_tokenizer"] or {}).get("type") != "Sequence"
    if isinstance(adds_space, bool) and is_one_step and not _obeys_the_file(config):
        followed |= with_leading_space(steps, adds_space)
    adds_bos, bos = config.get("add_bos_token"), kept_settings(config).get("bos_token")
    match [*template_tokens(spec["post_processor"], "single")] or [None]:
        case [str(), None] if adds_bos is False:
            followed["post_processor"] = None
        case [None, *_] if adds_bos and bos:
            index = added[bos]["id"] if bos in added else ids[bos]
            followed["post_processor"] = _with_bos(bos, index)
    return {key: value for key, value in followed.items() if value != spec[key]}


def _llama_steps(is_legacy: bool) -> dict[str, Any]:
    """Return the steps that `transformers` puts in place of those of a file such as Llama 2's.

    They add no space before a text that starts with one, and only under `legacy` one after a token.
    """
    step = Metaspace(prepend_scheme="always" if is_legacy else "first", split=False)
    return {"normalizer": None, "pre_tokenizer": json.loads(step.__getstate__())}


def _with_bos(token: str, index: int) -> dict[str, Any]:
    """Return a post-processor that puts this token before each text."""
    specials = [{"id": "bos", "ids": [index], "tokens": [token]}]
    template = TemplateProcessing("bos $A", "bos $A bos:1 $B:1", specials)
    return dict(json.loads(template.__getstate__()))


def with_leading_space(spec: Mapping[str, Any], adds_space: bool) -> dict[str, Any]:
    """Return a file's normaliser and pre-tokenizer, set to put a space before a text or not to."""

    def without(step: Any) -> Any:
        if isinstance(step, list):
            return list(map(without, step))
        if not isinstance(step, dict):
            return step
        if step.get("type") == "Prepend":
            return {"type": "Sequence", "normalizers": []}
        off = {"prepend_scheme": "never", "add_prefix_space": False}
        return {key: off[key] if key in off else without(value) for key, value in step.items()}

    steps = {key: spec[key] for key in ("normalizer", "pre_tokenizer")}
    match steps["pre_tokenizer"]:
        case {"type": "ByteLevel"} as step if adds_space:
            steps["pre_tokenizer"] = step | {"add_prefix_space": True}
        case {"type": "Metaspace", "prepend_scheme": "never"} as step if adds_space:
            steps["pre_tokenizer"] = step | {"prepend_scheme": "first"}
    return steps if adds_space else dict(without(steps))


def _obeys_the_file(config: Mapping[str, Any]) -> bool:
    return config.get("tokenizer_class") in _CLASSES_THAT_OBEY_THE_FILE


def require_agreement(
    name: str, normalizer: Any, normalize: Callable[[str], str], config: Mapping[str, Any]
) -> None:
    """Refuse a config that overrules the normaliser in `transformers`, as either could be right."""
    actual = {"do_lower_case": normalize("A") == "a", "keep_accents": normalize("é") != "e"}
    if normalizer and normalizer["type"] == "BertNormalizer" and not _obeys_the_file(config):
        actual["strip_accents"] = not actual.pop("keep_accents")
        actual["tokenize_chinese_chars"] = normalizer["handle_chinese_chars"]
    elif not str(config.get("tokenizer_class")).startswith(_CLASSES_THAT_LOWERCASE):
        return
    for key, value in actual.items():
        if isinstance(config.get(key), bool) and config[key] != value:
            raise CorpusforgeError(
                f"tokenizer {name} contradicts itself: {TOKENIZER_CONFIG}, which transformers "
                f"follows, has {key}: {json.dumps(config[key])}, and the normalizer of {TOKENIZER} "
                "does the opposite; edit the wrong one, in a copy if need be"
            )
