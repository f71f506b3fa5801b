"""Cuts inside the words of scripts without spaces change no id, mark or count."""

import json
import random
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
import tokenizers
from tokenizers import AddedToken, Regex, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from corpusforge.text import word_table
from corpusforge.text.bridges import cut_further
from corpusforge.text.buffers import Texts
from corpusforge.text.cuts import cut_slices
from corpusforge.text.encoder import Encoder
from corpusforge.text.safe_cuts import derive_cut_rule
from corpusforge.text.settings import Text
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.token_bytes import BYTE_ALPHABET
from corpusforge.text.tokenizer import Tokenizer
from tests.text import families
from tests.text.random_tokenizers import RARE, random_tokenizer
from tests.text.support import GPT2, assert_library_ids, published_reference, reference
from tests.text.test_random_tokenizers import can_encode

WIDE = [*"图书馆一丁七今日かなカーไทยกั่", "图书", "图书馆", "，", "。", "１", "한"]
OTHERS = [*"aB1 '\n\x04", "'s", "Bc", "𠀀", "\u3099", "\uf900", "\U00030000", "<new>"]


def wide_texts(rng, count):
    def fragment():
        return rng.choice(rng.choices([WIDE, OTHERS, RARE], [20, 5, 1])[0])

    return ["".join(fragment() for _ in range(rng.choice([2, 3, 6, 20]))) for _ in range(count)]


def fragments(tokenizer, strings):
    pipeline, texts = read_pipeline(tokenizer), Texts.from_strings(strings)
    [cuts] = cut_slices(texts, derive_cut_rule(pipeline))
    return len(cuts) - 1, Texts(texts.data, cut_further(pipeline, texts.data, cuts)).strings()


def count_right_cuts(library, strings):
    """Check the encoder against the library, and return how many further cuts it made."""
    tokenizer, texts = Tokenizer("made up", library.to_str()), Texts.from_strings(strings)
    documents = Encoder(tokenizer, Text()).encode(texts)
    with patch.object(word_table, "cut_further", lambda pipeline, data, cuts: cuts):
        uncut = Encoder(tokenizer, Text()).encode(texts)

    assert_library_ids(documents, strings, reference(library))
    np.testing.assert_array_equal(documents.marks, uncut.marks)
    assert documents.lost_characters == uncut.lost_characters
    before, after = fragments(tokenizer, strings)
    return len(after) - before


def on_bytes(pattern, *tokens, lacks="", whole=()):
    """A byte-level BPE that merges each token from the left, and has no merge for `whole` ones."""
    merges, ids = [], {c: n for n, c in enumerate(BYTE_ALPHABET) if chr(n) not in lacks}
    for token in *tokens, *whole:
        piece = "".join(BYTE_ALPHABET[b] for b in token.encode(errors="surrogateescape"))
        ends = [len(piece)] if token in whole else range(2, len(piece) + 1)
        for end in (end for end in ends if piece[:end] not in ids):
            ids[piece[:end]] = 256 + len(ids)
            merges += [] if token in whole else [(piece[: end - 1], piece[end - 1])]
    library = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=bool(whole)))
    library.pre_tokenizer = pre.Sequence(families.bytes_after(pattern))
    return library


def amended(library, normalizer=None, added=()):
    library.normalizer = normalizer
    library.add_tokens(list(added))
    return library


LLAMA_3, LLAMA_4 = families.LLAMA_3, families.LLAMA_4
HAZARDS = {  # each with a text, and where it may be cut
    "a token": (on_bytes(LLAMA_3, "图书"), "图书|图|图书"),
    "parts of characters": (on_bytes(LLAMA_3, "\udcbe\udce4"), "图书|图|图书"),
    "a token that no merge makes": (on_bytes(LLAMA_3, whole=["书"]), "图|图书图|图"),
    "case": (on_bytes(LLAMA_4, "书B"), "图|书a图书"),
    "a count": (on_bytes(r"\p{L}{1,3}", "书a"), "图书图书"),
    "a look ahead": (on_bytes(r"\p{L}+(?=a)|.", "书a"), "图书图书"),
    "a dropped byte": (on_bytes(r"\S+", "书a", lacks="\x04"), "图|书\x04图书"),
    "an accent": (amended(on_bytes(LLAMA_3, "が"), norm.NFC()), "图|书か\u3099"),
    "a character that changes": (
        amended(on_bytes(LLAMA_3, "图豈"), norm.NFC()),
        "书|图\uf900图|书",
    ),
    "a replacement": (amended(on_bytes(LLAMA_3), norm.Replace(Regex("a图书"), "")), "图书图书"),
    "an added token": (amended(on_bytes(LLAMA_3), added=[AddedToken("书图")]), "か|图书图|か"),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_every_short_text_around_a_hazard(name):
    library, marked = HAZARDS[name]
    characters = ["", *"图书か\u3099\uf900aB\x04"]

    count_right_cuts(library, ["图书" * 99, *map("".join, product(characters, repeat=4))])
    count_right_cuts(library, list(map("".join, product("图书aBc", repeat=5))))

    _, found = fragments(Tokenizer(name, library.to_str()), [marked.replace("|", "")])
    assert found == marked.split("|")


@pytest.mark.parametrize(
    "name", ["gpt-2", "llama 3", "llama 4", "qwen", "deepseek", "smollm2", "olmo", "gemma"]
)
def test_each_family_is_cut_further(name):
    shape = families.QUICK[name]
    # A family with `ignore_merges` also loses merges, until hardly a character may be cut at.
    shape = shape._replace(options=()) if "ignore_merges" in shape.options else shape
    library = families.train(shape, 3 * WIDE + OTHERS)
    assert count_right_cuts(library, wide_texts(random.Random(0), 500)) > 20


def test_a_published_vocabulary_with_parts_of_characters():
    assert count_right_cuts(published_reference(GPT2), wide_texts(random.Random(1), 1000)) > 1000


def test_random_tokenizers(seeds=range(60)):
    cut = 0
    for seed in seeds:
        print("seed", seed)
        library = random_tokenizer(seed, wide_texts)
        if json.loads(library.to_str())["model"]["type"] == "BPE":
            strings = [s for s in wide_texts(random.Random(-seed), 200) if can_encode(library, s)]
            cut += count_right_cuts(library, strings) > 0
    assert cut > len(seeds) / 30
