"""The words that the collator finds in ids are those that a build marks in the text."""

import numpy as np
import pytest

from corpusforge.collating.word_starts import WordFinder
from corpusforge.kernels.arrays import Lists
from corpusforge.marks import CAPITALISED, SENTENCE, WORD
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.records import Records
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.tokenizer_objects import tokenizer_name
from corpusforge.units.annotator import Annotator
from tests.building import BPE, UNIGRAM, WORDPIECE
from tests.shared import shared_texts

CHINESE = "google-bert/bert-base-chinese"


def agreement(name, texts, segmenter=None):
    tokenizer, options = Tokenizer.load(name), Text(segmenter=segmenter)
    annotator, records = Annotator(options), Records(Texts.from_strings(texts))
    built = Encoder(tokenizer, options).encode_records(records, annotator.for_tokenizer(tokenizer))
    ids = Lists(built.ids.astype(np.uint32), built.offsets)
    found = WordFinder(tokenizer).marks(ids, annotator.segmenter())
    found[built.offsets[:-1]] = WORD  # the samplers take a row's first token for one
    return np.mean(found & WORD == built.marks & WORD)


@pytest.mark.parametrize("name", [WORDPIECE, BPE, UNIGRAM, "openai-community/openai-gpt"])
def test_made_up_text(name):
    texts = ["An unrepeatable kayaking trip (x-ray, 3.50).\n\nDon't  stop!", "Weatherproofing; ok"]
    assert agreement(name, texts) == 1


def test_characters_that_bytes_split():
    assert agreement(BPE, ["Don’t “naïve” 🦜🦜 图书馆 ห้องสมุด किताबें e\u0301x", "Ελλάδα—да"]) == 1


@pytest.mark.parametrize("name", [CHINESE, BPE])
def test_chinese_words(name):
    assert agreement(name, ["图书馆今天关门，我们明天再来。"], "rjieba") == 1


def test_ids_that_spell_no_valid_text():
    ids = np.random.default_rng(0).integers(94, 260, 3000).astype(np.uint32)  # single bytes
    segmenter = Annotator(Text(segmenter="rjieba")).segmenter()
    marks = WordFinder(Tokenizer.load(BPE)).marks(Lists(ids, np.arange(0, 3001, 3)), segmenter)
    assert set(marks.tolist()) == {0, WORD}


@pytest.mark.parametrize(
    ("name", "corpus"),
    [
        *(
            (name, corpus)
            for name in (WORDPIECE, BPE, UNIGRAM)
            for corpus in ("en-wiki", "en-books")
        ),
        (BPE, "multilingual"),
        (CHINESE, "zh"),
    ],
)
def test_real_text(name, corpus):
    texts = [text[:2000] for text in shared_texts(corpus)]
    segmenter = "rjieba" if corpus == "zh" else None
    assert agreement(name, texts[:: len(texts) // 50], segmenter) >= 0.999


@pytest.mark.parametrize("name", [WORDPIECE, BPE, UNIGRAM, CHINESE, "openai-community/openai-gpt"])
@pytest.mark.parametrize("flags", [{}, {"lstrip": True}, {"rstrip": True}])
def test_added_tokens(name, flags):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens([transformers.AddedToken(t, **flags) for t in ("apixaban", "warfarin")])
    texts = ["She takes apixaban daily, or warfarin apixaban (not both)."]
    assert agreement(tokenizer_name(tokenizer), texts) == 1


def test_an_added_token_inside_a_chinese_word():
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(CHINESE)
    tokenizer.add_tokens(["图书", "今天"])
    assert agreement(tokenizer_name(tokenizer), ["图书馆今天关门。"], "rjieba") == 1


@pytest.mark.parametrize(
    ("name", "corpus", "least"),
    [
        (BPE, "en-wiki", 0.999),
        (WORDPIECE, "en-wiki", 0.98),
        (UNIGRAM, "en-wiki", 0.98),
        (CHINESE, "zh", 0.95),
    ],
)
def test_sentences_of_real_text(name, corpus, least):
    """Only a tokenizer that keeps line breaks can have them all, so the text here has none."""
    texts = [" ".join(text[:2000].split()) for text in shared_texts(corpus)[:50]]
    tokenizer = Tokenizer.load(name)
    built = Encoder(tokenizer, Text()).encode(Texts.from_strings(texts))
    ids = Lists(built.ids.astype(np.uint32), built.offsets)
    found = WordFinder(tokenizer).sentences_and_capitals(ids, False)
    ours, theirs = (marks & SENTENCE != 0 for marks in (found, built.marks))
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) >= least
    assert name != BPE or np.array_equal(found & CAPITALISED, built.marks & CAPITALISED)
