"""Chinese words are whole units, and segmenting changes nothing else."""

from collections import Counter
from itertools import accumulate, pairwise

import numpy as np
import pytest
import rjieba
import tokenizers

from corpusforge.marks import CAPITALISED, WORD
from tests.shared import shared_records, shared_texts
from tests.units.marked import BPE, CHINESE, TOKENIZERS, Marked, list_file

every_segmenter = pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])


@pytest.fixture(scope="module")
def dictionary(tmp_path_factory):
    lines = [
        "\ufeff量子退火\r",
        "",
        "卡尔·马克思 nr",
        "杭研 0",
        "云端农场 30 nt",
        "上海 v",
        "machine learning",
    ]
    return list_file(tmp_path_factory.mktemp("dictionary"), *lines)


def unigram_of(folder, pieces):
    vocabulary = [("<unk>", 0.0), *((piece, -1.0) for piece in ["▁", *pieces])]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 0))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


@every_segmenter
@pytest.mark.parametrize("tokenizer", [CHINESE, BPE])
def test_a_word_is_one_unit_and_the_sentence_is_not(segmenter, tokenizer):
    marked = Marked("图书馆今天关门", tokenizer, segmenter=segmenter)
    assert marked.words == ["图书馆", "今天", "关门"]


def test_a_token_that_straddles_two_words_joins_them(tmp_path):
    text = "图书馆今天关门"
    apart = Marked(text, unigram_of(tmp_path, [*text, "图书"]), segmenter="rjieba")
    assert apart.words == ["图书馆", "今天", "关门"]
    (tmp_path / "other").mkdir()
    straddled = Marked(text, unigram_of(tmp_path / "other", [*text, "馆今"]), segmenter="rjieba")
    assert straddled.words == ["图书馆今天", "关门"]


@every_segmenter
@pytest.mark.parametrize("tokenizer", [CHINESE, BPE])
def test_a_dictionary_adds_and_removes_words_for_its_own_build(segmenter, tokenizer, dictionary):
    texts = ["用GPU做量子退火", "读卡尔·马克思的书", "他来到了网易杭研大厦", "machine learning"]
    own = Marked(texts, tokenizer, segmenter=segmenter, dictionary=dictionary).words
    straddled = tokenizer == BPE  # one token has the last byte of 做 and the first of 量
    expected = [
        "用",
        "GPU",
        *(["做量子退火"] if straddled else ["做", "量子退火"]),
        "读",
        "卡尔·马克思",
    ]
    assert own[: len(expected)] == expected
    assert own[-4:] == ["杭", "研", "大厦", "machine learning"]
    assert {"退火", "杭研"} <= set(Marked(texts, tokenizer, segmenter=segmenter).words)


@every_segmenter
@pytest.mark.parametrize("word", ["covid-19", "5-羟色胺", "C++", "Lake Tarn"])
def test_a_dictionary_word_with_punctuation_is_one_word(segmenter, word, tmp_path):
    options = {"segmenter": segmenter, "dictionary": list_file(tmp_path, word)}
    assert Marked(f"他研究{word}多年。", CHINESE, **options).words == [
        "他",
        "研究",
        word,
        "多年",
        "。",
    ]


@every_segmenter
@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_spaced_scripts_keep_their_words(segmenter, tokenizer):
    text = "AT&T paid 3.14% for a café_bar, e.g. in Москва-Сити.\r\nC++ 한국어 \x00 it's"
    marked = Marked(text, tokenizer, segmenter=segmenter)
    assert np.array_equal(marked.marks, marked.plain)


def test_a_mixed_word_is_capitalised_throughout():
    marked = Marked("买T恤", CHINESE, segmenter="rjieba")
    assert list(marked.marks[1:]) == [WORD | CAPITALISED, CAPITALISED]


def test_no_word_crosses_a_sentence_start(tmp_path):
    dictionary = list_file(tmp_path, "你好！世界")
    marked = Marked("你好！世界", CHINESE, segmenter="rjieba", dictionary=dictionary)
    assert marked.words == ["你好！", "世界"]


def test_a_long_text_has_the_words_that_the_library_gives():
    text = "".join(
        filter(lambda c: "一" <= c <= "龥" or c == "。", "".join(shared_texts("zh")[:30]))
    )
    assert len(text) > 20_000
    assert Marked(text, CHINESE, segmenter="rjieba").words == rjieba.cut(text)


def word_f1(**options):
    def spans(words):
        return set(pairwise(accumulate(map(len, "\0".join(words).replace(" ", "").split("\0")))))

    records = shared_records("gold/zh-gsdsimp-test")
    gold = spans(["", *(word for record in records for word in record["words"])])
    found = spans(["", *Marked([record["text"] for record in records], CHINESE, **options).words])
    return 2 * len(gold & found) / (len(gold) + len(found))


@every_segmenter
def test_words_agree_with_the_treebank(segmenter):
    assert word_f1(segmenter=segmenter) > 0.78
    assert word_f1() < 0.45


def test_tags_give_names_and_idioms(dictionary):
    texts = ["", "李小龙在香港一帆风顺。", "卡尔·马克思去了上海的云端农场", "AT&T"]
    marked = Marked(texts, CHINESE, entities="jieba", phrases="jieba", dictionary=dictionary)
    assert marked.entities == ["李小龙", "香港", "卡尔·马克思", "云端农场"]
    assert marked.phrases == ["一帆风顺"]


def test_names_are_nearly_those_of_jiebas_own_tagger():
    from jieba import posseg

    texts = [record["text"] for record in shared_records("gold/zh-gsdsimp-test")[:25]]
    names = ("nr", "ns", "nt", "nz")
    tagged = (pair for text in texts for pair in posseg.cut(text))
    expected = Counter(word for word, tag in tagged if tag.startswith(names) and len(word) > 1)
    found = Counter(Marked(texts, CHINESE, entities="jieba").entities)
    assert (expected & found).total() > 0.9 * max(expected.total(), found.total())
