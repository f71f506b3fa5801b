"""Turns ids back into the bytes of their text, for the objectives that deal in words."""

from itertools import pairwise

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Int64s, Lists
from corpusforge.text.buffers import PADDING, Texts


@kernel
def decode_ranges(
    ids: Array, starts: Int64s, stops: Int64s, token_bytes: Lists, longest: int, spaces: bool
) -> Texts:
    """Return the text of each range of ids, cut to the whole characters within `longest` bytes.

    Without `spaces`, ASCII white space is left out. The tokens " caf" and "é" then give "café" if
    `longest` is 5, and "caf" if it is 4.
    """
    data = np.empty(len(starts) * longest + 1 + PADDING, np.uint8)
    offsets = np.zeros(len(starts) + 1, np.int64)
    end = 0
    for text in range(len(starts)):
        limit = end + longest
        for token in ids[starts[text] : stops[text]]:
            for index in range(token_bytes.offsets[token], token_bytes.offsets[token + 1]):
                if end <= limit and (spaces or token_bytes.values[index] > 0x20):
                    data[end] = token_bytes.values[index]
                    end += 1
        if end > limit:
            end = limit
            while end > offsets[text] and data[end] & 0xC0 == 0x80:
                end -= 1
        offsets[text + 1] = end
    return Texts(data[: end + PADDING], offsets)


def as_bytes(texts: Texts) -> list[bytes]:
    data, offsets = texts.data.tobytes(), texts.offsets.tolist()
    return [data[start:stop] for start, stop in pairwise(offsets)]
