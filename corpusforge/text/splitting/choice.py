"""Which splitter, if any, does what a tokenizer file says."""

from functools import lru_cache
from itertools import takewhile

from corpusforge.text.cuts import cut_like_bert
from corpusforge.text.safe_cuts import Steps, derive_cut_rule
from corpusforge.text.splitting.byte_bpe import byte_bpe_splitter
from corpusforge.text.splitting.common import Splitter
from corpusforge.text.splitting.merges import MOST_IDS
from corpusforge.text.splitting.unigram import unigram_splitter
from corpusforge.text.splitting.wordpiece import wordpiece_splitter
from corpusforge.text.tokenizer import Tokenizer

_VARIANTS = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")


@lru_cache(maxsize=8)
def choose_splitter(tokenizer: Tokenizer) -> Splitter | None:
    rule, model = derive_cut_rule(tokenizer), tokenizer.spec["model"]
    if rule is None:
        return None
    normalizers, pre_tokenizers, added = Steps.of(tokenizer)
    match model["type"], pre_tokenizers:
        case "WordPiece", _ if rule is cut_like_bert:
            return wordpiece_splitter(tokenizer)
        case "BPE", [{"type": "ByteLevel", "add_prefix_space": False}]:
            is_plain = normalizers in ([], [{"type": "NFC"}]) and not any(map(model.get, _VARIANTS))
            if is_plain and max(tokenizer.vocabulary.size, len(model["merges"])) < MOST_IDS:
                contents = [token["content"] for token in added]
                return byte_bpe_splitter(
                    tokenizer, [*contents, *map(tokenizer.normalize, contents)]
                )
        case "Unigram", [
            {"type": "WhitespaceSplit"},
            {"type": "Metaspace", "prepend_scheme": "always", "replacement": opener},
        ] if not added:
            # Only what is replaced before any other step can be seen in the raw text.
            first = list(takewhile(lambda step: step["type"] == "Replace", normalizers))
            if all(step["type"] != "Replace" for step in normalizers[len(first) :]):
                replaced = [step["pattern"]["String"] for step in first]
                return unigram_splitter(tokenizer, opener, replaced)
    return None
