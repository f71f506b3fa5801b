"""Whatever a tokenizer's file combines, the kernels give the library's ids."""

import json
import random
from itertools import product

import pytest
import tokenizers
from tokenizers import Regex, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from corpusforge.errors import CorpusforgeError
from corpusforge.text import checking
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from tests.text.random_tokenizers import SPECIALS, random_texts, random_tokenizer
from tests.text.support import ALBERT, assert_library_ids, assert_well_formed, published_reference


def assert_right(library, strings):
    encoder, texts = (
        Encoder(Tokenizer("made up", library.to_str()), Text()),
        Texts.from_strings(strings),
    )
    documents = encoder.encode(texts)
    assert_library_ids(documents, strings, library)
    assert_well_formed(documents, encoder.tokenize(texts), texts)
    return encoder


def can_encode(library, string):
    """The library panics on some of its own normalisers' spans."""
    try:
        library.encode(string)
    except BaseException as error:
        assert type(error).__name__ == "PanicException"
        return False
    return not any(special in string for special in SPECIALS)


def test_random_tokenizers(seeds=range(100)):
    compiled = 0
    for seed in seeds:
        print("seed", seed)
        library = random_tokenizer(seed)
        strings = [s for s in random_texts(random.Random(-seed), 200) if can_encode(library, s)]
        encoder = assert_right(library, strings)
        compiled += encoder.slow_path is None

        some = strings[:20]  # a build's check has the same ids from a part of the vocabulary
        expected = [library.encode(string).ids for string in some]
        assert checking._ids_by_few_pieces(encoder.tokenizer, some) == expected
    assert compiled > len(seeds) / 3


@pytest.mark.parametrize("seed", range(10))
def test_a_file_that_lists_every_pair_of_a_token_in_any_order(seed):
    """Files converted from tiktoken do so, and the merges that cannot happen are left out."""
    rng = random.Random(seed)
    words = ["".join(letters) for n in range(2, 8) for letters in product("ab", repeat=n)]
    pieces = [*sorted(pre.ByteLevel.alphabet()), *(w for w in words if rng.random() < 2 / len(w))]
    ids = {piece: index for index, piece in enumerate(pieces)}
    pairs = [(piece[:n], piece[n:]) for piece in pieces for n in range(1, len(piece))]
    merges = [pair for pair in rng.sample(pairs, len(pairs)) if ids.keys() >= set(pair)]
    library = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=seed % 2 == 0))
    library.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)

    assert_right(library, words + ["".join(rng.choices(words, k=3)) for _ in range(500)])


@pytest.mark.parametrize(("prefix", "suffix"), [("##", ""), ("", "</w>"), ("##", "</w>")])
def test_a_word_that_is_a_token_stays_one_whatever_its_symbols_would_be(prefix, suffix):
    symbols = {start + c + end for start in ("", prefix) for c in "abc" for end in ("", suffix)}
    ids = {piece: index for index, piece in enumerate([*sorted(symbols), "ab", "ca"])}
    affixes = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    model = models.BPE(ids, [("a", prefix + "b")], ignore_merges=True, **affixes)
    library = tokenizers.Tokenizer(model)
    library.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)

    assert_right(library, ["".join(word) for word in product(["", *"abc"], repeat=3)])


def test_two_tokens_with_one_id_are_refused():
    spec = json.loads(tokenizers.Tokenizer(models.BPE()).to_str())
    spec["model"]["vocab"] = {"a": 0, "b": 1, "c": 1}
    with pytest.raises(CorpusforgeError, match="'b' and 'c' both have the id 1"):
        Tokenizer("made up", json.dumps(spec))


def by_character(normalizers=(), splitter=None, **options):
    pieces = [
        "<unk>",
        "  ",
        "   ",
        *"aes .,\n▁é\u0301",
        *(f"<0x{byte:02X}>" for byte in range(256)),
    ]
    ids = {piece: index for index, piece in enumerate(pieces)}
    merges = [] if options else [(" ", " "), ("  ", " ")]
    library = tokenizers.Tokenizer(models.BPE(ids, merges, **{"unk_token": "<unk>"} | options))
    library.normalizer, library.pre_tokenizer = norm.Sequence(list(normalizers)), splitter
    return library


ONCE_WRONG = {
    "the end as an anchor": by_character([norm.Replace(Regex(r"\s+$"), "")]),
    "a mark at the end": by_character([norm.Replace(Regex("[.,]$"), "a")]),
    "a strip of what was replaced": by_character([norm.Replace("ss", " . "), norm.Strip()]),
    "an accent as the replacement": by_character([norm.Replace("ss", "\u0301"), norm.NFC()]),
    "an accent after what is removed": by_character([norm.Replace("ss", ""), norm.NFC()]),
    "a space that is doubled": by_character(
        [norm.Replace(" ", "  ")], pre.Split(Regex(r" ?\S+|\s+(?!\S)|\s+"), "isolated")
    ),
    "shifted spans after a prefix": by_character(
        splitter=pre.Metaspace(), continuing_subword_prefix="##", byte_fallback=True
    ),
}


@pytest.mark.parametrize("name", ONCE_WRONG)
def test_every_short_text(name):
    fragments = ["", "a", "e", "ss", " ", ".", "\n", "\u0301"]
    assert_right(ONCE_WRONG[name], list(map("".join, product(fragments, repeat=4))))


def test_a_second_prefix_after_a_start_that_the_normaliser_removes():
    splitter = pre.Sequence([pre.Metaspace(), pre.Metaspace("a", "first", split=False)])
    assert_right(by_character([published_reference(ALBERT).normalizer], splitter), ["\v e"])
