"""Tokenises a window's text again, in parts that may begin and end inside a token."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int64s, Lists, offsets_of
from corpusforge.kernels.bits import low_bits
from corpusforge.kernels.gathering import gather
from corpusforge.objectives.chunks import Chunks
from corpusforge.objectives.window import Window
from corpusforge.simd import COPY_BYTES, SCAN_BYTES, bytes_within, copy_ahead, count_ones
from corpusforge.text.buffers import PADDING, Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.revising import without_leading_space
from corpusforge.text.settings import Text
from corpusforge.text.token_bytes import decode_bytes, read_token_bytes
from corpusforge.text.tokenizer import Tokenizer

_PROBE = "Ab  c\n\t_{é} 图🦜"


class Parts(NamedTuple):
    """The tokens of each text's prefix, middle and suffix, in turn."""

    ids: Array
    marks: Bytes
    offsets: Int64s


class Retokenizer:
    """Cuts chunks between characters, or between tokens if the ids do not give the text back."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        spelt, offsets = read_token_bytes(tokenizer)
        self._token_bytes = Lists(np.pad(spelt, (0, COPY_BYTES)), offsets)
        self._encoder = Encoder(without_leading_space(tokenizer), Text())
        ids = tokenizer.encode(Texts.from_strings([_PROBE])).ids
        probe = decode_bytes(tokenizer, ids)
        self._is_lossless = probe.removeprefix(b" ") == _PROBE.encode()
        self._lead = int(probe.startswith(b" "))  # the space that it puts before a document

    def split(self, window: Window, chunks: Chunks, lots: Array) -> tuple[Bools, Parts]:
        """Return which chunks are text, and each of those in three parts, cut at its two `lots`.

        The others start or end inside a character, or lack a byte for which there is no token.
        """
        if not self._is_lossless:
            return np.ones(len(lots), np.bool_), _split_between_tokens(window, chunks, lots)
        is_first = np.isin(chunks.starts, window.offsets[:-1][window.starts_document])
        texts = _split(window.ids, chunks, self._token_bytes, np.sort(lots), is_first * self._lead)
        data, edges = texts.data.data, pairwise(texts.offsets[::3].tolist())
        is_text = np.array([_is_utf8(data[start:stop]) for start, stop in edges], np.bool_)
        if not is_text.all():
            texts = texts.take(np.flatnonzero(is_text.repeat(3)))
        return is_text, Parts(*self._encoder.encode(texts)[:3])


def _split_between_tokens(window: Window, chunks: Chunks, lots: Array) -> Parts:
    lengths = chunks.stops - chunks.starts
    cuts = (np.sort(lots) * (lengths[:, None] + 1)).astype(np.int64)
    sizes = np.diff(cuts, prepend=0, append=lengths[:, None]).ravel()
    ids, marks = (gather(values, chunks.starts, lengths) for values in (window.ids, window.marks))
    return Parts(ids, marks, offsets_of(sizes))


def _is_utf8(data: memoryview) -> bool:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


@kernel
def _split(ids: Array, chunks: Chunks, token_bytes: Lists, lots: Array, leads: Int64s) -> Texts:
    """Turn each chunk back into text, and cut that into three at character boundaries.

    A chunk's two ascending `lots`, from [0, 1), say how far along the cuts fall. Neither falls
    inside its first `leads` bytes. The tokens "caf" and "é!" with the lots 0.2 and 0.7 give "c",
    "afé" and "!".
    """
    size = 0
    for chunk in range(len(lots)):
        for token in ids[chunks.starts[chunk] : chunks.stops[chunk]]:
            size += token_bytes.offsets[token + 1] - token_bytes.offsets[token]
    data, offsets = np.zeros(size + PADDING, np.uint8), np.zeros(3 * len(lots) + 1, np.int64)
    end = 0
    for chunk in range(len(lots)):
        for token in ids[chunks.starts[chunk] : chunks.stops[chunk]]:
            start, stop = token_bytes.offsets[token], token_bytes.offsets[token + 1]
            shift, end = end - start, end + stop - start
            while start < stop:
                copy_ahead(token_bytes.values, start, data, start + shift)
                start += COPY_BYTES
        place = min(offsets[3 * chunk] + leads[chunk], end)
        characters, passed = _count_starts(data, place, end), 0
        for cut in range(2):
            wanted = int(lots[chunk, cut] * (characters + 1))
            while passed < wanted:  # no character is shorter than a byte, so this cannot overshoot
                reached = place + wanted - passed
                passed += _count_starts(data, place + 1, min(reached + 1, end)) + (reached == end)
                place = reached
            offsets[3 * chunk + cut + 1] = place
        offsets[3 * chunk + 3] = end
    for spare in range(end, end + COPY_BYTES):
        data[spare] = 0
    return Texts(data, offsets)


@inline
def _count_starts(data: Bytes, start: int, stop: int) -> int:
    """Count the UTF-8 characters that start in data[start:stop]."""
    count = 0
    for block in range(start, stop, SCAN_BYTES):
        count += count_ones(~bytes_within(data, block, 0x80, 0xBF) & low_bits(stop - block))
    return count
