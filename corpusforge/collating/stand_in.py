"""A fast tokenizer with the ids of one that has no fast form, such as ESM's or ByT5's.

A collator tokenises nothing, so it needs only the vocabulary and how its pieces make up words.
"""

from collections import Counter
from typing import Any

import tokenizers
from tokenizers import models, pre_tokenizers

from corpusforge.text.token_bytes import BYTE_ALPHABET

_PREFIXES, _SUFFIXES = ("##", "▁", "Ġ"), ("</w>", "@@")
_FEWEST_MARKED = 0.01  # the share of the pieces that shows an affix to be more than chance


def needs_stand_in(tokenizer: Any) -> bool:
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    return hasattr(tokenizer, "get_vocab") and not hasattr(backend, "to_str")


def stand_in_for(tokenizer: Any) -> Any:
    from transformers import PreTrainedTokenizerFast

    ids, specials = tokenizer.get_vocab(), set(tokenizer.all_special_tokens)
    added = {str(token): token.special for token in tokenizer.added_tokens_decoder.values()}
    added |= dict.fromkeys(specials, True)
    style = _style_of(tokenizer, [piece for piece in ids if piece not in added])
    vocabulary = {p if p in added else _respell(p, style, n): n for p, n in ids.items()}
    unused = set(range(max(len(tokenizer), max(ids.values()) + 1))) - set(vocabulary.values())
    vocabulary |= {_placeholder(index): index for index in unused}

    options = {"unk_token": tokenizer.unk_token} if tokenizer.unk_token in vocabulary else {}
    options |= {"continuing_subword_prefix": "##"} if style == "##" else {}
    options |= {"end_of_word_suffix": "</w>"} if style in _SUFFIXES else {}
    library = tokenizers.Tokenizer(models.BPE(vocabulary, [], **options))
    if style in ("Ġ", "bytes"):
        library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    elif style != "characters":
        library.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    library.add_tokens([tokenizers.AddedToken(text, special=added[text]) for text in added])
    return PreTrainedTokenizerFast(tokenizer_object=library, **tokenizer.special_tokens_map)


def _style_of(tokenizer: Any, pieces: list[Any]) -> str:
    """Return the affix by which pieces show the edges of words, or else what the pieces are."""
    if isinstance(pieces[0], bytes) or tokenizer.tokenize("é") == ["\xc3", "\xa9"]:
        return "bytes"
    affixes = Counter(a for a in _PREFIXES for piece in pieces if piece.startswith(a))
    affixes += Counter(a for a in _SUFFIXES for piece in pieces if piece.endswith(a))
    for affix, count in affixes.most_common(1):
        if count > _FEWEST_MARKED * len(pieces):
            return affix
    # With no way to write a space, each piece is a word, as in WordPiece without its prefix.
    return "characters" if " " in pieces else "##"


def _respell(piece: Any, style: str, index: int) -> str:
    if style == "bytes":
        data = piece if isinstance(piece, bytes) else piece.encode("latin-1")
        return "".join(BYTE_ALPHABET[byte] for byte in data)
    if style == "@@":
        return str(piece[:-2] if piece.endswith("@@") else f"{piece}</w>")
    return _placeholder(index) if "\ud800" <= piece < "\ue000" else str(piece)  # a surrogate


def _placeholder(index: int) -> str:
    """Return a name that is never drawn as a random token."""
    return f"<reserved_{index:09}>"
