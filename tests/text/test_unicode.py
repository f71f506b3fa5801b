"""The kinds of characters are those of Unicode 14, whichever version this Python has."""

import unicodedata

import pytest

from corpusforge.text.characters import LETTER, character_kinds
from corpusforge.text.unicode import category, known


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="needs Python 3.11")
def test_the_table_is_unicode_14():
    characters = list(map(chr, range(0x110000)))
    assert list(map(category, characters)) == list(map(unicodedata.category, characters))


def test_later_characters_stay_unknown():
    mark, stop, capital = "\u0cf3", "\U00011f43", "\ua7cb"  # of Unicode 15, 15 and 16
    assert {character_kinds()[ord(c)] for c in (mark, stop, capital)} == {LETTER}
    assert known(f"É{capital}海").lower() == "é\ufffd海"
    assert category("\U0001171e") == "Mn"  # Unicode 16 made it Mc
