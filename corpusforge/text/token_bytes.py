"""The bytes of text that each id stands for."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.vocabulary import BYTE_PIECE

# GPT-2's characters, by byte: printable Latin-1 stands for itself, and the rest moves to U+0100 on.
_HIDDEN = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
BYTE_ALPHABET = [chr(0x100 + _HIDDEN.index(b) if b in _HIDDEN else b) for b in range(256)]


@lru_cache(maxsize=8)
def read_token_bytes(tokenizer: Tokenizer) -> Lists:
    """Return the bytes of each id, as normalised, with a space where a word starts or ends."""
    spec, model = tokenizer.spec, tokenizer.spec["model"]
    pieces = model["vocab"]
    ids = {p: i for i, (p, _) in enumerate(pieces)} if model["type"] == "Unigram" else pieces
    bytes_of = _spell_bytes() if is_byte_level(spec["pre_tokenizer"]) else _spell_text(model)
    spelt = [b""] * tokenizer.vocabulary.size
    for piece, index in ids.items():
        spelt[index] = bytes_of(piece)
    for token in spec["added_tokens"]:
        spelt[token["id"]] = token["content"].encode()
    return Lists(np.frombuffer(b"".join(spelt), np.uint8), offsets_of(list(map(len, spelt))))


def decode_bytes(tokenizer: Tokenizer, ids: Array) -> bytes:
    """Return the bytes of these tokens, end to end."""
    values, offsets = read_token_bytes(tokenizer)
    return gather(values, offsets[ids], offsets[1:][ids] - offsets[ids]).tobytes()


def is_byte_level(splitter: dict[str, Any] | None) -> bool:
    if splitter is None:
        return False
    children = splitter.get("pretokenizers", ())
    return splitter["type"] == "ByteLevel" or any(map(is_byte_level, children))


def _spell_bytes() -> Callable[[str], bytes]:
    table = {ord(character): byte for byte, character in enumerate(BYTE_ALPHABET)}
    return lambda piece: piece.translate(table).encode("latin-1", errors="replace")


def _spell_text(model: dict[str, Any]) -> Callable[[str], bytes]:
    prefix, suffix = model.get("continuing_subword_prefix"), model.get("end_of_word_suffix")

    def bytes_of(piece: str) -> bytes:
        if model.get("byte_fallback") and (byte := BYTE_PIECE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        if prefix:
            piece = piece.removeprefix(prefix) if piece.startswith(prefix) else " " + piece
        if suffix and piece.endswith(suffix):
            piece = piece.removesuffix(suffix) + " "
        return piece.replace("▁", " ").encode()

    return bytes_of
