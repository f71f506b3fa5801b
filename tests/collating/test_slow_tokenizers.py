"""The collator takes tokenizers with no fast form, and masks their own words whole."""

import pytest

from corpusforge import Collator
from tests.collating.test_collator import originals, transformers


def write(path, lines):
    path.write_text("\n".join(lines), "utf-8")
    return str(path)


def esm(folder):
    tokens = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWC", "<mask>"]
    return transformers.EsmTokenizer(write(folder / "vocab.txt", tokens))


def japanese(folder):
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "み",
        "##な",
        "##と",
        "は",
        "休",
        "##み",
    ]
    file = write(folder / "vocab.txt", tokens)
    return transformers.BertJapaneseTokenizer(file, word_tokenizer_type="basic")


def phobert(folder):
    vocabulary = write(folder / "vocab.txt", [f"{p} 1" for p in ("a@@", "b@@", "a", "b", "c")])
    return transformers.PhobertTokenizer(vocabulary, write(folder / "bpe.codes", [""]))


def perceiver(folder):
    return transformers.PerceiverTokenizer()


def canine(folder):
    """Cut short after its special tokens, which is beyond the surrogates."""
    return type("Short", (transformers.CanineTokenizer,), {"vocab_size": 0xE010})()


@pytest.mark.parametrize(
    ("make", "text", "words"),
    [
        (esm, "MKTA", {"M", "K", "T", "A"}),
        (japanese, "みなと は 休み", {"みなと", "は", "休み"}),
        (phobert, "abc b ba", {"abc", "b", "ba"}),
        (perceiver, "né ab cd", {"né", "ab", "cd"}),
        (canine, "né ab cd", {"né", "ab", "cd"}),
    ],
)
def test_words_are_masked_whole(make, text, words, tmp_path):
    tokenizer = make(tmp_path)
    example, rate = tokenizer(text), 0.1 if make is esm else 0.35
    batch = Collator(tokenizer, "bert-wwm", rate=rate, seed=0)([example] * 60)
    assert originals(batch).tolist() == [example["input_ids"]] * 60
    assert tokenizer.mask_token_id in batch["input_ids"]
    masked = {word for row in batch["labels"] for word in tokenizer.decode(row[row > 0]).split()}
    assert masked == words


@pytest.mark.parametrize("recipe", ["t5", "ul2"])
def test_byt5_gets_its_sentinels_and_markers(recipe):
    tokenizer = transformers.ByT5Tokenizer()
    settings = {"corrupt.denoisers": [{"rate": 0.2, "mean_span": 3, "marker": "[NLU]"}]}
    collate = Collator(tokenizer, recipe, settings=settings if recipe == "ul2" else {})
    batch = collate([tokenizer("The tide rose at noon, and the boats left.")])
    assert tokenizer.decode(batch["labels"][0]).startswith("<extra_id_0>")
    assert tokenizer.decode(batch["input_ids"][0]).startswith("[NLU]T" if recipe == "ul2" else "T")
