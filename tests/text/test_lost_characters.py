import random
import unicodedata

import pytest
import tokenizers
from tokenizers import pre_tokenizers as pre

from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from tests.shared import shared_texts
from tests.text.support import ALBERT, BERT, GPT2, MODERNBERT, encode


@pytest.mark.parametrize(
    ("name", "corpus", "least", "most"),
    [
        (ALBERT, "zh", 0.83, 0.87),
        (BERT, "en-wiki", 0, 0.001),
        (GPT2, "en-wiki", 0, 0),
        (GPT2, "zh", 0, 0),
    ],
)
def test_the_share_lost_of_real_text(name, corpus, least, most):
    documents = encode(name, shared_texts(corpus)[::20])
    assert least <= documents.lost_characters / documents.characters <= most


@pytest.mark.parametrize(
    ("name", "string", "lost", "characters"),
    [
        (ALBERT, "a 图书馆 b", 3, 5),  # one unknown token
        (ALBERT, "``a''", 0, 5),  # each pair becomes one quotation mark
        (BERT, "kayak😀 b", 6, 7),  # WordPiece gives up the whole word
        (BERT, "cafe\u0301\u200b\n b", 0, 7),  # marks that the normaliser drops are no loss
        (MODERNBERT, unicodedata.normalize("NFD", "한국어"), 0, 8),  # nor is composing them
    ],
)
def test_characters_are_counted_not_tokens(name, string, lost, characters):
    documents = encode(name, [string])
    assert (documents.lost_characters, documents.characters) == (lost, characters)


@pytest.mark.parametrize("string", ["图书馆 ab a", "ab 图书馆 a", "ab图书 a馆"])
def test_letters_dropped_for_want_of_an_unknown_token_are_lost(string):
    library = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, []))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    encoder = Encoder(Tokenizer("two letters", library.to_str()), Text())

    documents = encoder.encode(Texts.from_strings([string]))

    assert documents.ids.tolist() == [0, 1, 0]
    assert (documents.lost_characters, documents.characters) == (3, 6)


@pytest.mark.parametrize("cut_text", [True, False])
@pytest.mark.parametrize(
    "splitter",
    [None, pre.Whitespace(), pre.Metaspace(), pre.ByteLevel(), pre.Punctuation("removed")],
    ids=lambda splitter: type(splitter).__name__,
)
def test_every_character_that_a_bpe_drops_is_counted(splitter, cut_text):
    ids = {"a": 0, "b": 1, "ab": 2, "▁": 3, "Ġ": 4, "Ã": 5}  # the last is half of é in bytes
    library = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [("a", "b")]))
    library.pre_tokenizer = splitter
    strings = ["".join(random.Random(n).choices("aab  !,c图é\u0301😀", k=12)) for n in range(200)]
    encoder = Encoder(Tokenizer("two letters", library.to_str()), Text(), cut_text)

    documents = encoder.encode(Texts.from_strings(strings))

    assert documents.lost_characters == sum(c not in "ab " for c in "".join(strings))
