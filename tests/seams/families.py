"""A small tokenizer's folder for each family, as its makers save it."""

import json
from functools import cache

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from corpusforge.text.buffers import Texts
from corpusforge.text.training import train_tokenizer
from tests.building import made_up_texts, scratch

TEXTS = made_up_texts(60, sentences=2)
BERTS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CHAT = "{% for m in messages %}<|im_start|>{{ m.content }}{{ eos_token }}{% endfor %}"


def templated(library, single, pair=None):
    named = [word for word in single.split() if word != "$A"]
    ids = [(token, library.token_to_id(token)) for token in named]
    library.post_processor = processors.TemplateProcessing(single, pair, ids)
    return library


def byte_level(*specials):
    library = tokenizers.Tokenizer(models.BPE())
    # AutoTokenizer's GPT-2 class would drop the first of these steps.
    steps = pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)
    library.pre_tokenizer, library.decoder = pre_tokenizers.Sequence([*steps]), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": list(specials), "initial_alphabet": alphabet}
    trainer = trainers.BpeTrainer(vocab_size=400, show_progress=False, **options)
    library.train_from_iterator([*TEXTS, "1999 " * 99], trainer)
    return library


def by_words(model, trainer, specials, **options):
    library = tokenizers.Tokenizer(model)
    library.normalizer = normalizers.BertNormalizer()
    library.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    options |= {"special_tokens": specials, "initial_alphabet": list("_[]")}
    library.train_from_iterator(TEXTS, trainer(vocab_size=200, show_progress=False, **options))
    return library


def _encoder():
    library = by_words(models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer, BERTS)
    return templated(library, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"), {}


def _decoder():
    library = templated(byte_level("<s>", "</s>", "<mask>"), "<s> $A")
    return library, {"bos_token": "<s>", "eos_token": "</s>"}


def _instruct():
    config = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|im_end|>"}
    config |= {"chat_template": CHAT, "tokenizer_class": "GPT2Tokenizer"}
    return byte_level("<|endoftext|>", "<|im_start|>", "<|im_end|>"), config


def _glm():
    library = byte_level("<|endoftext|>", "[MASK]", "[gMASK]", "<sop>", "<|user|>")
    config = {"eos_token": "<|user|>", "chat_template": "[gMASK]<sop><|user|>"}
    return templated(library, "[gMASK] <sop> $A"), config


def _gpt_1():
    model = models.BPE(unk_token="<unk>")
    return by_words(model, trainers.BpeTrainer, ["<unk>"], end_of_word_suffix="</w>"), {}


def _trained(kind):
    return lambda: (train_tokenizer(Texts.from_strings(TEXTS), kind, 330), {})


TRAINED = {f"trained {kind}": _trained(kind) for kind in ("bpe", "wordpiece", "unigram")}
FAMILIES = {
    **{"encoder": _encoder, "decoder": _decoder, "instruct": _instruct},
    **{"glm": _glm, "gpt-1": _gpt_1, **TRAINED},
}


def save(folder, library, **config):
    folder.mkdir(exist_ok=True)
    library.save(str(folder / "tokenizer.json"))
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@cache
def folder_of(family):
    library, config = FAMILIES[family]()
    return str(save(scratch() / f"family-{family.replace(' ', '-')}", library, **config))


def library_of(family):
    return tokenizers.Tokenizer.from_file(f"{folder_of(family)}/tokenizer.json")
