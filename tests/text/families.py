"""Small tokenizers, trained here, in the shape of each family and of each component."""

import json
import random
from functools import cache
from typing import NamedTuple

import tokenizers
from tokenizers import AddedToken, Regex, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.text import awkward

BYTES = pre.ByteLevel(add_prefix_space=False)
ONLY_BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
UNDERLINE = norm.Replace(" ", "▁")
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, SUFFIX = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA_3 = rf"{SUFFIX}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
LLAMA_4 = (
    rf"{LEAD}{UPPER}*{LOWER}+{SUFFIX}?|{LEAD}{UPPER}+{LOWER}*{SUFFIX}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
)
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    rf"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+"
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}",
]
POSSESSIVE = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)


class Shape(NamedTuple):
    normalizers: list
    splitters: list
    added: tuple = ()
    model: str = "bpe"
    options: tuple = ()  # of the model, which are switched on after training


def bytes_after(*patterns):
    return [*(pre.Split(Regex(pattern), "isolated") for pattern in patterns), ONLY_BYTES]


def raw(*contents):
    return tuple(AddedToken(content, normalized=False) for content in contents)


FALLBACK = {"options": ("byte_fallback", "fuse_unk")}
WHOLE = {"options": ("ignore_merges",)}
SENTENCEPIECE = [pre.WhitespaceSplit(), pre.Metaspace()]
QUICK = {
    "gpt-2": Shape([], [BYTES]),
    "modernbert": Shape([norm.NFC()], [BYTES], ("<new>", "  ", "    ", "a-b", "ti\u037e")),
    "llama 2": Shape([norm.Prepend("▁"), UNDERLINE], [], (*raw("<new>"), "a-b"), **FALLBACK),
    "mistral": Shape(
        [], [pre.Metaspace(prepend_scheme="first", split=False)], ("<new>",), **FALLBACK
    ),
    "gemma": Shape(
        [UNDERLINE], [pre.Split(" ", "merged_with_previous")], raw("\n\n", "▁▁"), **FALLBACK
    ),
    "llama 3": Shape([], bytes_after(LLAMA_3), **WHOLE),
    "llama 4": Shape([], bytes_after(LLAMA_4), **WHOLE),
    "qwen": Shape([norm.NFC()], bytes_after(LLAMA_3.replace("{1,3}", "")), raw("<new>")),
    "deepseek": Shape([], bytes_after(*DEEPSEEK), ("<new>", *raw("the the"))),
    "smollm2": Shape([], [pre.Digits(True), BYTES]),
    "olmo": Shape([], [pre.Split(Regex(POSSESSIVE), "removed", invert=True), ONLY_BYTES]),
    "falcon": Shape([], [pre.Punctuation("contiguous"), BYTES, pre.Digits(False)]),
    "gpt": Shape([norm.BertNormalizer()], [pre.BertPreTokenizer()], model="suffixed bpe"),
    "bert": Shape([norm.BertNormalizer()], [pre.BertPreTokenizer()], ("<new>",), "wordpiece"),
    "albert": Shape([norm.Replace("``", '"'), norm.NFKD()], SENTENCEPIECE, model="unigram"),
    "t5": Shape(
        [norm.Nmt(), norm.Strip(left=False), norm.Replace(Regex(" {2,}"), "▁")],
        [pre.Metaspace()],
        model="unigram",
    ),
    "prefix space": Shape([norm.NFKD()], [pre.ByteLevel(add_prefix_space=True)], ("<new>",)),
    "strip": Shape([norm.Strip()], [BYTES]),
    "removals": Shape([norm.StripAccents()], [BYTES]),
    "whitespace": Shape([], [pre.Whitespace(), pre.Split(Regex("t."), "merged_with_next")]),
    "late prefix": Shape([], [pre.WhitespaceSplit(), pre.Metaspace(prepend_scheme="first")]),
    "spaces at the end": Shape([], bytes_after(r"\s+$", LLAMA_3)),
    "trailing spaces": Shape([], bytes_after(r"\w+ ?|\s+")),
    "added tokens that look around": Shape(
        [],
        [BYTES],
        (
            AddedToken("<new>", lstrip=True),
            AddedToken("the", rstrip=True),
            AddedToken("a", single_word=True),
        ),
    ),
}
SLOW = {
    "word level": Shape([], [pre.WhitespaceSplit()], model="word level"),
    "look behind": Shape([], bytes_after(r"(?<=e) |\w+")),
    "late look behind": Shape([], bytes_after(LLAMA_3, r"(?<=t)h")),
    "scripts": Shape([], [pre.Metaspace(), pre.UnicodeScripts()]),
}
SPECIALS = ["<unk>", "<s>", "</s>", "<mask>"]


@cache
def trained(name):
    return train((QUICK | SLOW)[name])


def train(shape, words=awkward.WORDS):
    """It learns pieces across any edge that the pre-tokenizer leaves open."""
    options = {"vocab_size": 600, "special_tokens": SPECIALS, "show_progress": False}
    if any(isinstance(splitter, pre.ByteLevel) for splitter in shape.splitters):
        options["initial_alphabet"] = pre.ByteLevel.alphabet()
    suffix = {"end_of_word_suffix": "</w>"} if shape.model == "suffixed bpe" else {}
    library = tokenizers.Tokenizer(models.BPE(unk_token="<unk>", **suffix))
    library.normalizer = norm.Sequence(shape.normalizers)
    library.pre_tokenizer = pre.Sequence(shape.splitters)
    fragments = [*words, *awkward.WHITE_SPACE, *[" ", " the"] * 30]
    choices = random.Random(0).choices
    lines = ["".join(choices(fragments, k=20)) for _ in range(300)]
    library.train_from_iterator(lines, trainers.BpeTrainer(**options, **suffix))

    spec = json.loads(library.to_str())
    spec["model"] = _as_model(spec["model"], shape)
    library = tokenizers.Tokenizer.from_str(json.dumps(spec))
    library.add_tokens(list(shape.added))
    return library


def _as_model(bpe, shape):
    """The other models take BPE's pieces, since their own training differs from run to run."""
    pieces = list(bpe["vocab"])
    if shape.model == "unigram":
        scores = random.Random(0).choices([-1.0, -2.0, -3.0, -3.1], k=len(pieces))  # with ties
        return {"type": "Unigram", "unk_id": 0, "vocab": list(zip(pieces, scores, strict=True))}
    if shape.model == "wordpiece":
        pieces += [f"##{piece}" for piece in pieces[::2]]
        bpe |= {"type": "WordPiece", "continuing_subword_prefix": "##"}
        bpe["max_input_chars_per_word"] = 20
    if shape.model == "word level":
        bpe["type"] = "WordLevel"
    if "byte_fallback" in shape.options:
        pieces += [f"<0x{byte:02X}>" for byte in range(256)]
    if "ignore_merges" in shape.options:
        del bpe["merges"][::7]  # so that some pieces are found only whole
    ids = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    return bpe | {"vocab": ids} | dict.fromkeys(shape.options, True)
