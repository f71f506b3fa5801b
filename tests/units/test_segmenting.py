"""The kernel gives the very words of jieba and of rjieba."""

import random
import warnings
from functools import cache

import numpy as np
import pytest
import rjieba

from corpusforge.text.buffers import Texts
from corpusforge.text.characters import UNSPACED, character_kinds
from corpusforge.units.chinese import load_segmenter
from corpusforge.units.segmenting import ENOUGH, flag_words, load_model
from tests.shared import shared_texts

with warnings.catch_warnings(action="ignore"):  # of its regular expressions and pkg_resources
    import jieba

every_library = pytest.mark.parametrize("name", ["jieba", "rjieba"])
ODD = [*"aB17.%%-+#&_ \n\0，。éγの㐀㐁鿖﨑𠀀😀", "AT&T", "C++", "T恤", "江南style", "γ射线", "3.5%"]


@cache
def frequencies():
    return jieba.Tokenizer.gen_pfdict(jieba.Tokenizer().get_dict_file())


@cache
def known_words():
    return [word for word, frequency in frequencies()[0].items() if frequency]


def library_with(name, entries, monkeypatch):
    if name == "rjieba":
        library = rjieba.Jieba()
    else:  # `initialize` would trust a cache in the shared temporary folder
        library = jieba.Tokenizer()
        library.FREQ, library.total = frequencies()[0].copy(), frequencies()[1]
        library.initialized = True
        monkeypatch.setattr(jieba.finalseg, "Force_Split_Words", set())
    for word, frequency in entries:
        library.add_word(word, None if frequency == ENOUGH else frequency, None)
    return library


def cut(library, text, guesses):
    return library.cut(text, **{"hmm" if isinstance(library, rjieba.Jieba) else "HMM": guesses})


def assert_same_words(name, texts, entries, monkeypatch, guesses=True):
    library, kinds = library_with(name, entries, monkeypatch), character_kinds()
    model = load_model(name == "rjieba", [e[0] for e in entries], [e[1] for e in entries])
    banned = {word for word, frequency in entries if frequency == 0}
    given = Texts.from_strings(texts)
    joined = flag_words(model, given, guesses)
    for text, start in zip(texts, given.offsets, strict=False):
        expected = []
        for whole in cut(library, text, guesses):
            for word in whole if whole in banned else [whole]:  # rjieba's model may guess one
                is_chinese = any(kinds[ord(character)] & UNSPACED for character in word)
                expected += [False] + [is_chinese] * (len(word.encode()) - 1)
        assert joined[start : start + len(expected)].tolist() == expected, text


def mixed_texts(seed, count, own=()):
    chance, common = random.Random(seed), "".join(shared_texts("zh")[:3])

    def part():
        start = chance.randrange(len(common))
        word, any_han = chance.choice(known_words()), chr(chance.randrange(0x4E00, 0x9FD6))
        odd = "".join(chance.choices(ODD, k=3))
        choices = [word, word[:-1], any_han, common[start : start + 4], odd, odd[0]]
        return chance.choice(choices + chance.sample(own, min(len(own), 3)))

    return ["".join(part() for _ in range(chance.randrange(12))) for _ in range(count)]


def random_entries(seed, count):
    """New words and known ones, some twice. Only those of common characters are banned."""
    chance, entries = random.Random(seed), {}
    common = "".join(shared_texts("zh")[:3])
    for text in filter(None, mixed_texts(seed, count)):
        start = chance.randrange(len(common))
        word = chance.choice([text[:5], common[start : start + chance.randint(1, 4)], "GPU", "GP"])
        may_ban = len(word) > 1 and frequencies()[0].get(word[0])
        entries[word] = chance.choice([ENOUGH, ENOUGH, 1, 300, 10**5, 0 if may_ban else 2])
    return [*entries.items(), *((word, ENOUGH) for word in list(entries)[:20] if entries[word])]


@every_library
def test_real_text(name, monkeypatch):
    texts = [text[:1500] for corpus in ("zh", "multilingual") for text in shared_texts(corpus)[::8]]
    assert_same_words(name, texts[:20] + texts[-20:], [], monkeypatch)


@every_library
@pytest.mark.parametrize("guesses", [True, False])
@pytest.mark.parametrize("added", [0, 400])
def test_mixed_text(name, guesses, added, monkeypatch):
    entries = random_entries(1, added)
    texts = mixed_texts(2, 1000, [word for word, _ in entries])
    assert_same_words(name, texts, entries, monkeypatch, guesses)


@every_library
def test_where_the_libraries_differ(name, monkeypatch):
    texts = ["常在较陡峭的", "他㐀㐁㐂说", "1.2%%㐀", "江南style%㐀", "𠀀𠀁-𠀂了"]
    assert_same_words(name, texts, [], monkeypatch)


@every_library
def test_a_word_that_never_matches_still_counts_in_the_total(name, monkeypatch):
    entries = [("Lake Tarn", 10**9), *[("Lake Tarn", ENOUGH)] * 9]
    assert_same_words(name, mixed_texts(3, 300), entries, monkeypatch)


@every_library
def test_a_term_overrules_only_if_it_is_long_and_unknown(name):
    terms = Texts.from_strings(["图书馆", "量子退火", "杭研", "Lake Tarn", "云端农场", "量子GPU"])
    overrules = load_segmenter(name, "云端农场").overruled_by(terms)
    assert np.flatnonzero(overrules).tolist() == [1, 5]


@every_library
def test_banning_a_character_spoils_no_word_before_it(name):
    text = Texts.from_strings(["研究生命起源的"])
    plain, banning = (load_segmenter(name, own).joined(text) for own in ("", "的 0"))
    assert np.array_equal(plain, banning)
