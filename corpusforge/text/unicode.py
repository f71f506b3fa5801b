"""One version of Unicode, so that the same text gives the same shards on every Python.

Each Python knows more characters than the last. Case and normal forms never change for a character
once it exists, so `str` and `unicodedata` may be asked about those, for text that is `known`.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

UNASSIGNED = "Cn"


@cache
def category_runs() -> tuple[list[str], NDArray[np.int64]]:
    """Return the general category and the length of each run of code points, from U+0000 on."""
    table = files(__package__).joinpath("categories.txt").read_text("ascii").partition("\n")[2]
    runs = [run.split(":") for run in table.split()]
    firsts = [int(first, 16) for first, _ in runs]
    return [name for _, name in runs], np.diff(firsts, append=0x110000)


@cache
def _categories() -> NDArray[np.object_]:
    names, lengths = category_runs()
    return np.repeat(np.array(names, object), lengths)


def category(character: str) -> str:
    """Return a character's general category in Unicode 14, such as "Lu" for a capital letter."""
    return str(_categories()[ord(character)])


def known(text: str) -> str:
    """Return the text with U+FFFD in place of each character that Unicode 14 lacks."""
    if text.isascii():
        return text
    return "".join("\ufffd" if category(c) == UNASSIGNED else c for c in text)
