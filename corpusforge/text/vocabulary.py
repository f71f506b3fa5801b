"""Which ids are special, and which may be targets or random replacements."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bools, Ids
from corpusforge.text.pairs import template_tokens
from corpusforge.text.settings import Role
from corpusforge.text.tokenizer_config import BRACKETED, kept_settings

USUAL_NAMES: dict[Role, tuple[str, ...]] = {
    "cls": ("[CLS]", "<cls>", "<s>", "<bos>"),
    "sep": ("[SEP]", "<sep>", "</s>", "<eos>"),
    "mask": ("[MASK]", "<mask>"),
    "pad": ("[PAD]", "<pad>"),
    "end": (
        *("<|endoftext|>", "<|end_of_text|>", "<eod>", "</s>", "<eos>", "[SEP]"),
        *("<｜end▁of▁sentence｜>", "<EOS_TOKEN>", "[EOS]"),
    ),
}
FRAMING: tuple[Role, ...] = ("cls", "sep", "start", "end")  # readers find these by their ids
_CONFIGURED: tuple[Role, ...] = ("cls", "sep", "mask")
BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_UNUSED = re.compile(r"[\[<](unused|reserved|extra_id)_?\d+[\]>]|madeupword\d+|<[ST]>")
_TURN_END = re.compile(r"im_end|eot_id|turn|<\|(end|eot|return)\|>", re.IGNORECASE)
_AFFIX = re.compile(r"^(##|▁)|</w>$")


class TokenOptions(NamedTuple):
    """What a recipe and a tokenizer's config say of its tokens."""

    roles: tuple[tuple[Role, str | None], ...] = ()
    kept: tuple[str, ...] = ()  # specials that text may spell
    config: str = "{}"  # as JSON, so that it can be hashed
    by_library: bool = False  # the kernels were found wrong, so the library takes whole documents


@dataclass(frozen=True)
class Vocabulary:
    """What each of a tokenizer's ids may be used for."""

    size: int
    roles: dict[str, int]  # those that it has of cls, sep, mask, pad, start, start_2, ..., end, unk
    names: dict[Role, str | None]  # the `text.special_tokens` that give these roles with no config
    specials: frozenset[str]  # the tokens that text never gives
    markers: frozenset[str]  # those of them that it could be taken to spell
    pieces: frozenset[str]  # declared special or given a role, yet needed to write ordinary text
    ordinary_roles: dict[str, str]  # those that such a piece has
    selectable: Bools  # by id
    replacements: Ids

    @property
    def dtype(self) -> type[np.uint16 | np.uint32]:
        return np.uint16 if self.size <= 2**16 else np.uint32


def read_vocabulary(
    spec: Mapping[str, Any],
    ids: Mapping[str, int],
    options: TokenOptions,
    normalize: Callable[[str], str],
) -> Vocabulary:
    """Return which of the `ids` of the tokenizer file `spec` are special, and their roles."""
    model = spec["model"]
    added = {token["content"]: token["special"] for token in spec["added_tokens"]}
    declared = {token for token, is_special in added.items() if is_special}
    tokens, names = _find_roles(spec, ids, declared, options)
    if (opening := start_tokens(spec))[:1] == [tokens.get("start")]:
        tokens |= {f"start_{number}": token for number, token in enumerate(opening[1:], 2)}
    _check_kept(options.kept, added, tokens)

    def is_piece(token: str) -> bool:
        pieces = model["vocab"]
        in_model = ids[token] < len(pieces) if model["type"] == "Unigram" else token in pieces
        if token == tokens.get("unk") or (token in declared and not in_model):
            return False
        if BYTE_PIECE.fullmatch(token):
            return bool(model.get("byte_fallback"))
        if BRACKETED.fullmatch(token) or _UNUSED.fullmatch(token):
            return False
        if token not in added:
            return True
        if len(stem := _AFFIX.sub("", token)) > 1 and re.search("[A-Za-z]", stem):
            return False  # a name, such as EOS or en_XX
        # A "$" that was made to end rows may do so, if a "$" in the text is then counted as lost.
        return not ("unk" in tokens and any(tokens.get(role) == token for role in FRAMING))

    reserved = declared | set(tokens.values())
    pieces = frozenset(filter(is_piece, reserved))
    markers = frozenset(reserved - pieces - set(options.kept))
    specials = markers.union(_shadowed(spec["added_tokens"], reserved, normalize))
    selectable = np.zeros(max(ids.values(), default=-1) + 1, np.bool_)
    selectable[list(ids.values())] = True
    selectable[[ids[token] for token in {*specials, *(declared - pieces), *tokens.values()}]] = 0
    drawable = selectable.copy()
    drawable[[ids[token] for token in filter(_UNUSED.fullmatch, ids)]] = False
    return Vocabulary(
        size=len(selectable),
        roles={role: ids[token] for role, token in tokens.items()},
        names=names,
        specials=specials,
        markers=markers,
        pieces=pieces,
        ordinary_roles={role: token for role, token in tokens.items() if token in pieces},
        selectable=selectable,
        replacements=np.flatnonzero(drawable).astype(np.uint32),
    )


def _find_roles(
    spec: Mapping[str, Any], ids: Mapping[str, int], declared: set[str], options: TokenOptions
) -> tuple[dict[str, str], dict[Role, str | None]]:
    """Return each role's token, and those that the file alone would not give.

    The recipe comes first, then the config, and then the usual names.
    """
    found: dict[str, str | None] = {}
    for role, usual in USUAL_NAMES.items():
        # In a file that declares its specials, an undeclared "<s>" is an ordinary piece of HTML.
        matches = [name for name in usual if name in declared]
        matches += [name for name in usual if name in ids and (name[0] == "[" or not declared)]
        found[role] = matches[0] if matches else None
    found["start"] = next(iter(start_tokens(spec)), None)
    match list(template_tokens(spec["post_processor"], "single")):
        case [*_, None, str(end)] if not found["end"]:
            found["end"] = end
    model = spec["model"]
    if model.get("unk_id") is not None:
        found["unk"] = model["vocab"][model["unk_id"]][0]
    elif model.get("unk_token") in ids:
        found["unk"] = model["unk_token"]

    configured = _configured_roles(json.loads(options.config), found)
    names = {role: token for role, token in configured.items() if token != found[role]}
    if not (found["end"] or "end" in names or declared - {found.get("unk")}):
        names["end"] = None  # with no special tokens, as GPT-1's, it lacks one by design
    for role, name in options.roles:
        if name is not None and name not in ids:
            raise CorpusforgeError(
                f"text.special_tokens.{role} is {name!r}, which the tokenizer does not have"
            )
        names[role] = name
    chosen = [*found.items(), *names.items()]
    return {role: token for role, token in dict(chosen).items() if token and token in ids}, names


def _configured_roles(
    config: Mapping[str, Any], usual: Mapping[str, str | None]
) -> dict[Role, str | None]:
    """Return the roles that a tokenizer's config gives, beside those of the `usual` names."""
    tokens = kept_settings(config)
    # Not pad_token: chat models give the end of a turn, and batches pad well without it.
    roles: dict[Role, str | None] = {
        role: tokens[f"{role}_token"] for role in _CONFIGURED if f"{role}_token" in tokens
    }
    if end := tokens.get("eos_token"):
        is_unusual = usual["end"] and end not in USUAL_NAMES["end"]
        ends_a_turn = _TURN_END.search(end) or (is_unusual and "chat_template" in tokens)
        if not ends_a_turn and usual["end"] != "<eod>":  # XLNet's eos_token ends no document
            roles["end"] = end
    return roles


def start_tokens(spec: Mapping[str, Any]) -> list[str]:
    """Return what a decoder's template puts before a text. An encoder's [CLS] is not that."""
    single = list(template_tokens(spec["post_processor"], "single"))
    opening = [token for token in takewhile(bool, single) if token]
    if opening and opening[0] in USUAL_NAMES["cls"] and single[-1]:
        # A decoder's with add_eos_token looks the same, but it opens both texts of a pair.
        is_decoders = list(template_tokens(spec["post_processor"], "pair")).count(opening[0]) == 2
        return opening if is_decoders else []
    return opening


def _check_kept(kept: tuple[str, ...], added: Mapping[str, bool], roles: Mapping[str, str]) -> None:
    for token in kept:
        if token not in added:
            raise CorpusforgeError(
                f"text.keep_special_tokens has {token!r}, but the tokenizer has no special token "
                'of that name; give several as \'["<|im_start|>", "<|im_end|>"]\''
            )
        if role := next((r for r in reversed([*roles]) if roles[r] == token and r != "unk"), ""):
            raise CorpusforgeError(
                f"text.keep_special_tokens has {token!r}, the {role} token, which only the recipe "
                "may put in a row: leave it out"
            )


def _shadowed(
    added: list[dict[str, Any]], reserved: set[str], normalize: Callable[[str], str]
) -> Iterator[str]:
    """Yield added tokens that normalise as another does; the library would pick by chance."""
    rivals: dict[str, list[str]] = {}
    for token in added:
        if token["normalized"] and token["content"] not in reserved:
            rivals.setdefault(normalize(token["content"]), []).append(token["content"])
    for form, tokens in rivals.items():
        winner = form if form in tokens else tokens[0]
        yield from (token for token in tokens if token != winner)
