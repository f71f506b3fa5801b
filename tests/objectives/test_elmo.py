import re
from collections import Counter

import numpy as np
import pytest

import corpusforge
from corpusforge.objectives.rows.words import WordCounter, WordCounts
from corpusforge.text.buffers import Texts
from tests.building import BPE, UNIGRAM, WORDPIECE, built, made_up_texts, shard_rows, write_jsonl
from tests.objectives.reading import all_rows


def words_of(row):
    data, words = bytes(row["word_bytes"]), []
    for length in row["word_lengths"]:
        words.append(data[:length].decode())
        data = data[length:]
    return words[1:-1]


def vocabulary(folder):
    lines = (folder / "words.tsv").read_bytes().decode().split("\n")[:-1]
    return [(word, int(count)) for word, count in (line.split("\t") for line in lines)]


@pytest.mark.parametrize("tokenizer", [BPE, WORDPIECE, UNIGRAM, "openai-community/openai-gpt"])
def test_rows_are_the_sentences_and_the_vocabulary_counts_their_words(tokenizer):
    folder = built("elmo", tokenizer=tokenizer, validation=0)
    texts = [text if tokenizer == BPE else text.lower() for text in made_up_texts(100)]
    sentences = [s for text in texts for s in re.findall(r"[^ .][^.]*\.", text)]
    expected = [re.findall(r"\w+|\S", sentence) for sentence in sentences]
    assert sorted(map(words_of, all_rows(folder))) == sorted(expected)
    assert dict(vocabulary(folder)[3:]) == Counter(word for words in expected for word in words)


def test_ids_index_the_vocabulary_and_rare_words_are_unknown():
    folder = built("elmo", "en-wiki", 40)
    entries = vocabulary(folder)
    counts = Counter(word for row in shard_rows(folder) for word in words_of(row))
    assert [word for word, _ in entries[:3]] == ["<S>", "</S>", "<UNK>"]
    assert dict(entries[3:]) == {word: count for word, count in counts.items() if count >= 3}
    assert [count for _, count in entries[3:]] == sorted(dict(entries[3:]).values(), reverse=True)
    for row in all_rows(folder):
        known = [word if counts[word] >= 3 else "<UNK>" for word in words_of(row)]
        assert [entries[index][0] for index in row["input_ids"]] == ["<S>", *known, "</S>"]


def test_a_batch_has_50_characters_a_word_and_targets_for_both_directions(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["Café " + "é" * 30, "Café"])
    corpusforge.build("elmo", source, tmp_path / "out", settings={"rows.min_count": 2})
    batch = corpusforge.load(tmp_path / "out").batch([0, 1])
    long, short = batch["attention_mask"].sum(axis=1).argsort()[::-1]

    def word(*characters):
        return [258, *characters, 259] + [260] * (48 - len(characters))

    cafe, cut = word(*"Café".encode()), word(*"é".encode() * 24)
    assert batch["character_ids"][long].tolist() == [word(256), cafe, cut, word(257)]
    assert batch["character_ids"][short].tolist() == [word(256), cafe, word(257), [260] * 50]
    assert batch["forward_labels"][[long, short]].tolist() == [[3, 2, 1, -100], [3, 1, -100, -100]]
    assert batch["backward_labels"][[long, short]].tolist() == [[-100, 0, 3, 2], [-100, 0, 3, -100]]


def test_long_sentences_are_continued_and_chinese_survives(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["图书馆今天关门" * 3])
    corpusforge.build("elmo", source, tmp_path / "out", max_length=9)
    assert [words_of(row) for row in all_rows(tmp_path / "out")] == [list("图书馆今天关门")] * 3


def test_a_full_counter_keeps_the_common_words_exact():
    counter = WordCounter(capacity=16)
    for window in range(50):
        words = ["tide", "rose", *(f"rare-{window}-{n}" for n in range(5))]
        counter.add(WordCounts(Texts.from_strings(words), np.array([3, 2, 1, 1, 1, 1, 1])))

    words, counts = counter.commonest(limit=9, least=2)

    assert (words.strings(), counts.tolist()) == (["tide", "rose"], [150, 100])
