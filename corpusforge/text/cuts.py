"""Where text can be cut without changing its tokens, derived from the tokenizer file.

Every model tokenises the pre-tokenizer's words one by one. So a cut is safe where the
pre-tokenizer always splits, if neither the normaliser nor an added token reaches across it.
docs/tokenizers.md has the argument for each component that is accepted here.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from corpusforge.arrays import Bools, Bytes, Int32s
from corpusforge.bits import SPARE, list_flags
from corpusforge.jit import inline, kernel
from corpusforge.text.buffers import Texts
from corpusforge.text.tokenizer import Tokenizer

CutRule = Callable[[Bytes, Bools], None]
Component = dict[str, Any]

_SLICE_BYTES = 5 << 20  # a whole task, as a rule: the tables are in the cache for longer
_LOOK_BACK = 3  # bytes that a rule reads before a cut
_KEEP_SPACING = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase"}  # no character turns into white space
_LOCAL = {"BertNormalizer", "StripAccents", "Nmt"}  # local, but may remove characters
_DROP_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_WORD_BY_WORD = _DROP_SPACES | {"ByteLevel", "Digits", "Metaspace", "Punctuation", "Split"}
_GPT2_MARKS = set("!\"#$%&'()*+,-./:;\n")  # `cut_like_gpt2` cuts beside them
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
    stay_whole = _GPT2_MARKS.isdisjoint(contents) and not any(token["lstrip"] for token in added)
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


def cut_slices(texts: Texts, rule: CutRule | None) -> Iterator[Int32s]:
    """Ascending positions that cut the texts into pieces, from 0 to the end of the last text.

    They come a slice of the text at a time, and each run repeats the last of the one before.
    """
    data, offsets = texts
    last = 0
    for start in range(0, offsets[-1], _SLICE_BYTES):
        origin, stop = max(0, start - _LOOK_BACK), min(start + _SLICE_BYTES, offsets[-1])
        is_cut = np.zeros(stop + 1 - origin + SPARE, np.bool_)
        if rule:
            rule(data[origin:], is_cut[:-SPARE])
        is_cut[offsets[slice(*np.searchsorted(offsets, [start, stop + 1]))] - origin] = True
        is_cut[: start + 1 - origin] = False
        cuts = _list_cuts(is_cut.view(np.uint8), int(np.count_nonzero(is_cut)), origin, last)
        last = int(cuts[-1])
        yield cuts


@kernel
def _list_cuts(is_cut: Bytes, total: int, origin: int, first: int) -> Int32s:
    cuts = np.empty(1 + total + SPARE, np.int32)
    cuts[0] = first
    return cuts[: list_flags(is_cut, len(is_cut) - SPARE, 1, origin, cuts, 1)]


# The rules are written without branches, so that they compile to vector instructions.
@kernel
def cut_at_spaces(data: Bytes, cuts: Bools) -> None:
    """Cut before a space that follows anything but white space: `a,| b|  c\\n d`."""
    for i in range(len(cuts) - 3):
        third, second, last, here = data[i], data[i + 1], data[i + 2], data[i + 3]
        blank = (
            (last <= 0x20)
            | ((second == 0xC2) & ((last == 0x85) | (last == 0xA0)))
            | ((third == 0xE1) & ((second == 0x9A) | (second == 0xA0)) & (last < 0x8F))
            | ((third == 0xE2) & (second == 0x80) & ((last < 0x8B) | _within(last, 0xA8, 0xAF)))
            | ((third == 0xE2) & (second == 0x81) & (last == 0x9F))
            | ((third == 0xE3) & (second == 0x80) & (last == 0x80))
        )
        cuts[i + 3] = (here == 0x20) & ~blank


@kernel
def cut_like_gpt2(data: Bytes, cuts: Bools) -> None:
    """Also between letters or digits and common marks or a lone line break: `a|-|b|).|\\n|c`."""
    cut_at_spaces(data, cuts)
    for i in range(len(cuts) - 2):
        second, last, here = data[i], data[i + 1], data[i + 2]
        opens = _is_letter_or_digit(last) & _is_common_mark(here)
        ends_line = _within(last, 0x21, 0x7E) & (here == 0x0A)
        is_lone_break = _within(second, 0x21, 0x7E) & (last == 0x0A)
        is_closed = (_is_common_mark(last) & (last != ord("'"))) | is_lone_break  # as in 's
        cuts[i + 2] |= opens | ends_line | (is_closed & _is_letter_or_digit(here))


@kernel
def cut_like_bert(data: Bytes, cuts: Bools) -> None:
    """Cut before white space and around punctuation and Han: `a|,| b| (|图|书|\\nc`."""
    for i in range(len(cuts) - 3):
        third, second, last = data[i], data[i + 1], data[i + 2]
        here, following = data[i + 3], data[i + 4]
        blank = (here == 0x20) | (here == 0x0A) | (here == 0x09) | (here == 0x0D)
        no_break = (here == 0xC2) & (following == 0xA0)
        opens = _is_punctuation(here) | _stands_alone(here, following, data[i + 5])
        closes = _is_punctuation(last) | _stands_alone(third, second, last)
        cuts[i + 3] = blank | no_break | (opens & (last != 0x20)) | closes


@inline
def _is_letter_or_digit(byte: int) -> bool:
    return _within(byte | 0x20, 0x61, 0x7A) | _within(byte, 0x30, 0x39)


@inline
def _is_punctuation(byte: int) -> bool:
    return _within(byte, 0x21, 0x7E) & (not _is_letter_or_digit(byte))


@inline
def _is_common_mark(byte: int) -> bool:
    return _within(byte, 0x21, 0x2F) | _within(byte, 0x3A, 0x3B)


@inline
def _stands_alone(lead: int, second: int, third: int) -> bool:
    """Whether these bytes are a character of Han, or common punctuation beyond ASCII."""
    han = _within(lead, 0xE5, 0xE9) | ((lead == 0xE4) & (second >= 0xB8))  # U+4E00 to U+9FFF
    dash_or_quote = (lead == 0xE2) & _within(third, 0x90, 0xA7)  # U+2010 to U+2027
    chinese = (lead == 0xE3) & (_within(third, 0x81, 0x83) | _within(third, 0x88, 0x91))  # 、。《》
    wide = _within(third, 0x88, 0x8A) | _within(third, 0x8C, 0x8F) | _within(third, 0x9A, 0x9B)
    is_wide = (lead == 0xEF) & (second == 0xBC) & wide  # （），：；
    return han | ((second == 0x80) & (dash_or_quote | chinese)) | is_wide


@inline
def _within(byte: int, low: int, high: int) -> bool:
    return (byte >= low) & (byte <= high)
