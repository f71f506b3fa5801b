"""Tokenizers with random normalisers, pre-tokenizers, models and added tokens, each from a seed."""

import json
import random

import tokenizers
from tokenizers import AddedToken, Regex, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.text import awkward, families

COMMON = [*[" "] * 8, *"aabest.,1\n", "the", " the", "The", "  ", "\n\n", "\r\n", "ss", "▁", "é"]
RARE = [
    *awkward.WHITE_SPACE,
    *awkward.COMBINING,
    *awkward.INVISIBLE,
    *awkward.UNSTABLE,
    *("ß", "ſ", "☃", "\U000e0041", "\U00030000", "<unk>", "</s>", "</w>", "<0x41>", "a" * 30),
]
PATTERNS = [
    *(r"\s+", r"\s+$", r" {2,}", r"\s", r"\n+", r"\d", r"\d+", r"\p{N}{1,3}", r"\p{P}", r"\p{M}"),
    *(r"[.,]$", r"a(?=b)", r"e(?!s)", r" ?\p{L}+", r"\s+(?!\S)", r"t.", r"(?i:the|'s)", r"^\s+"),
    *(r"\w+|[^\w\s]+", r"[^\x00-\x7f]", r"\p{Lu}", r" +\n", r"\bthe", families.LLAMA_3),
]
STRINGS = [" ", " ", "  ", "\n", "\r\n", "``", "a", "the", ".", ". ", "▁", "é", "\u0301", "ss"]
REPLACEMENTS = ["", " ", " ", "▁", "▁", "a", "0", " . ", "\n", "e\u0301", "\u0301", "  "]
BEHAVIOURS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
ADDED = ["<new>", "the", " the", "a", "  ", "\n", "\n\n", "a b", "▁▁", "É", "ﬁ", ".", "图书", "e "]
SPECIALS = ["<unk>", "<s>", "</s>"]


def random_texts(rng, count):
    def fragment():
        return rng.choice(rng.choices([COMMON, awkward.WORDS, RARE, ADDED], [10, 3, 2, 1])[0])

    return ["".join(fragment() for _ in range(rng.choice([1, 2, 3, 6, 20]))) for _ in range(count)]


def random_tokenizer(seed, make_texts=random_texts):
    rng = random.Random(seed)
    library = tokenizers.Tokenizer(models.BPE())
    if normalizers := [_normalizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]:
        library.normalizer = norm.Sequence(normalizers)
    splitters = [_pre_tokenizer(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    kind = rng.choice(["BPE"] * 5 + ["Unigram", "WordPiece"] * 2 + ["WordLevel"])
    has_bytes = rng.random() < (0.5 if kind == "BPE" else 0.05)
    if has_bytes:
        step = pre.ByteLevel(add_prefix_space=_maybe(rng), use_regex=not _maybe(rng))
        splitters.insert(len(splitters) - _maybe(rng), step)
    if splitters:
        library.pre_tokenizer = pre.Sequence(splitters)

    trainer = trainers.BpeTrainer(
        vocab_size=rng.choice([150, 400, 700]),
        special_tokens=SPECIALS,
        initial_alphabet=pre.ByteLevel.alphabet() * (has_bytes and not _maybe(rng)),
        show_progress=False,
    )
    library.train_from_iterator(make_texts(rng, 150), trainer)
    spec = json.loads(library.to_str())
    spec["model"] = _model(rng, kind, spec["model"])
    library = tokenizers.Tokenizer.from_str(json.dumps(spec))

    normalize = library.normalizer.normalize_str if normalizers else str
    # Of tokens that normalise alike the library picks by chance, and it fails on an empty one.
    contents = {normalize(token): token for token in rng.sample(ADDED, rng.choice([0, 0, 1, 3]))}
    for content in [token for form, token in contents.items() if form]:
        options = {name: rng.random() < 0.15 for name in ("lstrip", "rstrip", "single_word")}
        library.add_tokens([AddedToken(content, normalized=not _maybe(rng), **options)])
    return library


def _maybe(rng):
    return rng.random() < 0.3


def _pattern(rng):
    return Regex(rng.choice(PATTERNS)) if rng.random() < 0.6 else rng.choice(STRINGS)


def _normalizer(rng):
    plain = [norm.NFC, norm.NFD, norm.NFKC, norm.NFKD, norm.Lowercase, norm.StripAccents, norm.Nmt]
    return rng.choice(
        [
            *(rng.choice(plain)() for _ in range(4)),
            *(norm.Replace(_pattern(rng), rng.choice(REPLACEMENTS)) for _ in range(3)),
            norm.BertNormalizer(*(not _maybe(rng) for _ in range(4))),
            norm.Strip(not _maybe(rng), not _maybe(rng)),
            norm.Prepend(rng.choice("▁▁ a")),
        ]
    )


def _pre_tokenizer(rng):
    def metaspace():
        scheme = rng.choice(["always", "first", "never"])
        return pre.Metaspace(rng.choice("▁▁▁ a"), scheme, split=not _maybe(rng))

    return rng.choice(
        [
            *(metaspace() for _ in range(3)),
            *(pre.Split(_pattern(rng), rng.choice(BEHAVIOURS), _maybe(rng)) for _ in range(3)),
            *(pre.Whitespace(), pre.WhitespaceSplit(), pre.BertPreTokenizer()),
            *(pre.Punctuation(rng.choice(BEHAVIOURS)), pre.Digits(_maybe(rng))),
            rng.choice([pre.CharDelimiterSplit(" "), pre.UnicodeScripts(), pre.FixedLength(3)]),
        ]
    )


def _model(rng, kind, bpe):
    """Every kind takes BPE's pieces, since other training differs from run to run."""
    pieces = list(bpe["vocab"])
    if has_fallback := kind in ("BPE", "Unigram") and _maybe(rng):
        pieces += [f"<0x{byte:02X}>" for byte in range(rng.choice([256, 256, 200]))]
    if kind == "Unigram":
        pieces = [piece for piece in dict.fromkeys(pieces[len(SPECIALS) :]) if rng.random() < 0.9]
        scored = [(piece, rng.choice([-1.0, -2.0, -3.0, -3.1, -20.0])) for piece in pieces]
        scored = [(special, 0.0) for special in SPECIALS] + scored
        return {"type": kind, "unk_id": 0, "vocab": scored, "byte_fallback": has_fallback}
    model = {"type": kind, "unk_token": "<unk>"}
    if kind == "WordPiece":
        prefix = rng.choice(["##", "##", "", "▁"])
        pieces += [prefix + piece for piece in pieces if rng.random() < 0.8]
        model["continuing_subword_prefix"] = prefix
        model["max_input_chars_per_word"] = rng.choice([5, 100])
    if kind == "BPE":
        prefix, suffix = (affix if rng.random() < 0.15 else None for affix in ("##", "</w>"))
        starts, ends = dict.fromkeys(["", prefix or ""]), dict.fromkeys(["", suffix or ""])
        pieces += [start + piece + end for piece in pieces for start in starts for end in ends]
        merges = [
            (start + left, (prefix or "") + right + end)
            for left, right in bpe["merges"]
            for start in starts
            for end in ends
            if rng.random() < 0.95
        ]
        model |= {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
        model |= {"merges": merges, "byte_fallback": has_fallback}
        model |= {"fuse_unk": _maybe(rng), "ignore_merges": rng.random() < 0.15}
        model["unk_token"] = None if _maybe(rng) else "<unk>"
    return model | {"vocab": {p: n for n, p in enumerate(dict.fromkeys(pieces))}}
