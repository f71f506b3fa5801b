"""Text without the differences that a tokenizer ignores, so that terms match as the model reads."""

import unicodedata
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int32s, Int64s, Lists, offsets_of
from corpusforge.kernels.bits import low_bits
from corpusforge.simd import SCAN_BYTES, bytes_within, trailing_zeros
from corpusforge.text.buffers import PADDING, Texts
from corpusforge.text.characters import after, code_at
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.unicode import UNASSIGNED, category

_APOSTROPHES = dict.fromkeys(map(ord, "’‘ʼ´′＇"), "'")
_CODES = 0x20000  # later characters have no other forms worth finding
_FIXED = range(0xAC00, 0xE000)  # surrogates, and Hangul, which would only triple in size


class Folding(NamedTuple):
    """Says which differences between texts are ignored. The shape of apostrophes always is."""

    case: bool = False
    accents: bool = False
    composition: bool = False  # é, or e and an accent
    compatibility: bool = False  # Ａ or A, ﬁ or fi
    invisibles: bool = False  # soft hyphens and the like

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        pairs = ["A a", "é e", "é e\u0301", "ａ a", "a\u00ada aa"]
        return cls(*(len(set(map(tokenizer.normalize, pair.split()))) == 1 for pair in pairs))

    def fold(self, texts: Texts) -> "Folded":
        changes, forms = _table(self)
        positions, codes = _find_changes(texts, changes)
        widths = (codes >= 0x800).astype(np.int32) + (codes >= 0x10000) + 2
        growth = offsets_of(forms.offsets[codes + 1] - forms.offsets[codes] - widths)
        size = int(texts.offsets[-1] + growth[-1])
        data = _splice(texts, positions, codes, forms, size, self.case)
        offsets = texts.offsets + growth[np.searchsorted(positions, texts.offsets)]
        return Folded(Texts(data, offsets), positions + widths + growth[1:], growth)


class Folded(NamedTuple):
    """Folded texts, with what is needed to find a position in the original ones."""

    texts: Texts
    ends: Int64s  # of each replaced character
    growth: Int64s  # in bytes, after none of them, one, two and so on

    def unfold(self, positions: Array) -> Int64s:
        """Return where these positions were before folding. One inside a character stays in it."""
        passed = np.searchsorted(self.ends, positions, side="right")
        limits = np.append(self.ends - self.growth[1:], np.iinfo(np.int64).max)
        unfolded: Int64s = np.minimum(positions - self.growth[passed], limits[passed])
        return unfolded


@cache
def _table(folding: Folding) -> tuple[Bools, Lists]:
    """Return, for each code point above ASCII, whether folding changes it, and its new bytes."""
    characters = ["" if code < 0x80 or code in _FIXED else chr(code) for code in range(_CODES)]
    characters = [c if c and category(c) != UNASSIGNED else "" for c in characters]
    text = "\0".join(characters).translate(_APOSTROPHES)
    if folding.accents or folding.composition or folding.compatibility:
        text = unicodedata.normalize("NFKD" if folding.compatibility else "NFD", text)
    if folding.case:
        text = text.lower().replace("ς", "σ")
    if folding.accents or folding.invisibles:
        is_dropped = {"Mn": folding.accents, "Cf": folding.invisibles}
        text = "".join(c for c in text if not is_dropped.get(category(c)))
    forms = text.split("\0")
    changes = np.array([old != new for old, new in zip(characters, forms, strict=True)])
    return changes, Lists(*Texts.from_strings(forms))


@kernel
def _find_changes(texts: Texts, changes: Bools) -> tuple[Int32s, Int32s]:
    data, size = texts.data, texts.offsets[-1]
    positions, codes = np.empty(size // 2, np.int32), np.empty(size // 2, np.int32)
    count = 0
    for block in range(0, size, SCAN_BYTES):
        bits = bytes_within(data, block, 0xC0, 0xFF) & low_bits(size - block)
        while bits:
            position, bits = block + trailing_zeros(bits), bits & (bits - np.uint64(1))
            code = code_at(data, position)
            if code < len(changes) and changes[code]:
                positions[count], codes[count] = position, code
                count += 1
    return positions[:count], codes[:count]


@kernel
def _splice(
    texts: Texts, places: Int32s, codes: Int32s, forms: Lists, size: int, lower: bool
) -> Bytes:
    """Return the text with the character at each of these `places` replaced by its form.

    With `lower`, ASCII goes to lower case too: if the form of é is e, "Café" becomes "cafe".
    """
    data, folded = texts.data, np.zeros(size + PADDING, np.uint8)
    case_bit, source, target = np.uint8(0x20 * lower), 0, 0
    for change in range(len(places) + 1):
        stop = places[change] if change < len(places) else texts.offsets[-1]
        old, new = data[source:stop], folded[target:]
        for index in range(len(old)):
            new[index] = old[index] | (case_bit if np.uint8(old[index] - 0x41) < 26 else 0)
        target += len(old)
        if change < len(places):
            for index in range(forms.offsets[codes[change]], forms.offsets[codes[change] + 1]):
                folded[target] = forms.values[index]
                target += 1
            source = after(data, stop)
    return folded
