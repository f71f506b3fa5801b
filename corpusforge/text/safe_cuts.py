"""Where text can be cut without changing its tokens, derived from the tokenizer file.

Every model tokenises the pre-tokenizer's words one by one. So a cut is safe where the
pre-tokenizer always splits, if neither the normaliser nor an added token reaches across it.
docs/tokenizers.md has the argument for each component that is accepted here.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from corpusforge.text.cuts import GPT2_MARKS, CutRule, cut_at_spaces, cut_like_bert, cut_like_gpt2
from corpusforge.text.tokenizer import Tokenizer

Component = dict[str, Any]

_KEEP_SPACING = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase"}  # no character turns into white space
_LOCAL = {"BertNormalizer", "StripAccents", "Nmt"}  # local, but may remove characters
_DROP_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_WORD_BY_WORD = _DROP_SPACES | {"ByteLevel", "Digits", "Metaspace", "Punctuation", "Split"}
# Llama 3's and Qwen's. As in GPT-2's, no match runs from other text into a space, or looks back.
_KNOWN_PATTERNS = {
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in ("{1,3}", "")
}
# Unicode's Prepend characters: the only ones that form a grapheme with a space after them.
_PREPEND = (
    "\u0600\u0601\u0602\u0603\u0604\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\U000110bd\U000110cd"
    "\U000111c2\U000111c3\U000113d1\U0001193f\U00011941\U00011a3a\U00011a84\U00011a85\U00011a86"
    "\U00011a87\U00011a88\U00011a89\U00011d46\U00011f02"
)


class Steps(NamedTuple):
    """What happens to text before the model sees it."""

    normalizers: list[Component]
    pre_tokenizers: list[Component]
    added_tokens: list[Component]  # those that are not special

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        spec, specials = tokenizer.spec, tokenizer.vocabulary.specials
        return cls(
            list(_flatten(spec["normalizer"], "normalizers")),
            list(_flatten(spec["pre_tokenizer"], "pretokenizers")),
            [token for token in spec["added_tokens"] if token["content"] not in specials],
        )


def derive_cut_rule(tokenizer: Tokenizer) -> CutRule | None:
    """The finest rule that is safe for this tokenizer, or None if none is known to be."""
    normalizers, splitters, added = Steps.of(tokenizer)
    is_bert = _types(normalizers + splitters) == ["BertNormalizer", "BertPreTokenizer"]
    if is_bert and normalizers[0]["handle_chinese_chars"] and not added:
        return cut_like_bert

    keeps_spacing = set(_types(normalizers)) <= _KEEP_SPACING
    safe = (
        all(_is_local(normalizer, tokenizer) for normalizer in normalizers)
        and _splits_at_spaces(splitters, keeps_spacing)
        and all(_stays_in_piece(token, tokenizer, keeps_spacing) for token in added)
    )
    if not safe:
        return None
    contents = "".join(token["content"] + tokenizer.normalize(token["content"]) for token in added)
    stay_whole = GPT2_MARKS.isdisjoint(contents) and not any(token["lstrip"] for token in added)
    match splitters, _types(normalizers):
        case [{"type": "ByteLevel", "add_prefix_space": False}], [] | ["NFC"] if stay_whole:
            return cut_like_gpt2
    return cut_at_spaces


def _flatten(component: Component | None, children: str) -> Iterator[Component]:
    if component and component["type"] == "Sequence":
        for child in component[children]:
            yield from _flatten(child, children)
    elif component:
        yield component


def _types(components: list[Component]) -> list[str]:
    return [component["type"] for component in components]


def _is_local(normalizer: Component, tokenizer: Tokenizer) -> bool:
    match normalizer:
        case {"type": "Replace", "pattern": {"String": pattern}}:
            return bool(pattern) and " " not in pattern
        case {"type": "Precompiled"}:  # it maps whole graphemes, so ask whether any eats a space
            probes = [f"a{character} a" for character in ["", *_PREPEND]]
            return all(tokenizer.normalize(probe)[-2:-1] == " " for probe in probes)
    return normalizer["type"] in _KEEP_SPACING | _LOCAL


def _splits_at_spaces(splitters: list[Component], keeps_spacing: bool) -> bool:
    if not splitters or not set(_types(splitters)) <= _WORD_BY_WORD:
        return False
    first, *later = splitters
    if any(splitter.get("prepend_scheme") == "first" for splitter in later):
        return False  # it would treat the start of each piece as the start of the text
    match first:
        case {"type": "ByteLevel", "use_regex": True}:
            return keeps_spacing
        case {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}:
            return keeps_spacing and pattern in _KNOWN_PATTERNS
        case {"type": "Metaspace", "split": True}:
            return True
    return first["type"] in _DROP_SPACES


def _stays_in_piece(token: Component, tokenizer: Tokenizer, keeps_spacing: bool) -> bool:
    if token["rstrip"] or token["single_word"]:
        return False
    content = token["content"]
    content = tokenizer.normalize(content) if token["normalized"] else content
    if token["lstrip"] or " " in content:
        return keeps_spacing and not re.search(r"[^ ] ", content)
    return True
