"""Training a tokenizer that reads its own text, and has every special token of the recipes."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, starmap
from typing import Any, Literal

import numpy as np
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    trainers,
)
from tokenizers.processors import TemplateProcessing

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.steps.alphabet import codes_of, string_of

Kind = Literal["wordpiece", "bpe", "unigram"]
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<|endoftext|>"]
UNKNOWN = SPECIALS[1]
_BATCH_BYTES = 1 << 20  # counting takes twelve times the text in memory
_CODE_POINTS = 0x110000
_LONGEST_WORD = 100  # characters; WordPiece gives up on a longer one, and its time is cubic


class Alphabet:
    """Counts the characters of all the input, of which a sample misses the rarest."""

    def __init__(self) -> None:
        self._counts = np.zeros(_CODE_POINTS, np.int64)

    def reading(self, batches: Iterable[Texts]) -> Iterator[Texts]:
        for texts in batches:
            self._counts += _count_codes(texts)
            yield texts

    def beyond(self, sample: Texts, size: int) -> tuple[str, str]:
        """Return the characters outside the sample that get one of `size` ids, and the rest.

        A web crawl has enough rare ones to fill the vocabulary, so only the commonest are taken.
        """
        sampled = _count_codes(sample)
        new = np.flatnonzero((sampled == 0) & (self._counts > 0))
        taken, left = np.split(new[np.argsort(-self._counts[new], kind="stable")], [size // 20])
        known = np.flatnonzero((sampled > 0) & (self._counts > sampled))
        return string_of(np.append(known, taken)), string_of(left)


def train_tokenizer(
    sample: Texts, kind: Kind, size: int, lowercase: bool = False, characters: str = ""
) -> Tokenizer:
    """Train a tokenizer of at most `size` ids that reads the sample and all `characters`."""
    tokenizer, new_trainer = _SET_UPS[kind](lowercase)
    specials = [token for token in SPECIALS if kind != "bpe" or token != UNKNOWN]
    trainer = new_trainer(vocab_size=size, special_tokens=specials, show_progress=False)
    too_small = f"--vocab-size {size} cannot hold the characters of this text: raise it"
    if kind != "bpe":
        too_small += ", or give --kind bpe, which spells any character in bytes"
    characters += "_"  # which the recipe mntp masks with
    doubled = [2 * character for character in characters]  # to start a word, and to go on with one
    batches = starmap(sample.strings, sample.groups(_BATCH_BYTES))
    try:
        tokenizer.train_from_iterator(chain(batches, doubled), trainer)
    except Exception as error:  # the library raises nothing narrower
        cause = too_small if "not large enough" in str(error) else f"cannot train: {error}"
        raise CorpusforgeError(cause) from None
    if tokenizer.get_vocab_size() > size:
        raise CorpusforgeError(too_small)
    # In training a mask replaces a token with its space, so in a prompt it must take the space too.
    tokenizer.add_special_tokens([AddedToken("[MASK]", lstrip=True, normalized=False)])
    tokenizer.post_processor = TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    return tokenizer


def _count_codes(texts: Texts) -> Int64s:
    counts = np.zeros(_CODE_POINTS, np.int64)
    for group in texts.groups(_BATCH_BYTES):
        np.add.at(counts, codes_of("".join(texts.strings(*group))), 1)
    return counts


def _runs() -> pre_tokenizers.Split:
    """Return a step that cuts a long word, such as a protein, into runs that a model can take."""
    return pre_tokenizers.Split(Regex(f".{{1,{_LONGEST_WORD}}}"), "isolated")


def _wordpiece(lowercase: bool) -> tuple[Tokenizer, Any]:
    tokenizer = Tokenizer(
        models.WordPiece(unk_token=UNKNOWN, max_input_chars_per_word=_LONGEST_WORD)
    )
    # Marks that BERT strips as accents are vowels in Hindi and Thai, and Persian spells with a
    # character that it cleans away.
    tokenizer.normalizer = normalizers.BertNormalizer(
        clean_text=False, strip_accents=False, lowercase=lowercase
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), _runs()])
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer, trainers.WordPieceTrainer


def _bpe(lowercase: bool) -> tuple[Tokenizer, Any]:
    tokenizer = Tokenizer(models.BPE())
    if lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer, partial(
        trainers.BpeTrainer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )


def _unigram(lowercase: bool) -> tuple[Tokenizer, Any]:
    tokenizer = Tokenizer(models.Unigram())
    steps = [normalizers.NFC(), normalizers.Lowercase()] if lowercase else [normalizers.NFC()]
    spacing = [normalizers.Strip(left=False), normalizers.Replace(Regex(r"\s+"), " ")]
    tokenizer.normalizer = normalizers.Sequence([*steps, *spacing])
    # With another scheme, a full stop right after a mask would get a space before it.
    spaces = pre_tokenizers.Metaspace(prepend_scheme="first")
    # Without the split at punctuation, a paragraph of Chinese would be one word.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [spaces, pre_tokenizers.Punctuation(), _runs()]
    )
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer, partial(trainers.UnigramTrainer, unk_token=UNKNOWN)


_SET_UPS = {"wordpiece": _wordpiece, "bpe": _bpe, "unigram": _unigram}
