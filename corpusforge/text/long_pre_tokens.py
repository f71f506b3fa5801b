"""The bounds on text that has no cut, such as a genome: it must be tokenised in one go."""

import json
from collections.abc import Iterator

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import ATTACHED, DIGIT, LETTER, SPACE, UNSPACED, character_kinds
from corpusforge.text.steps.alphabet import codes_of
from corpusforge.text.steps.patterns import LONGEST_RUN
from corpusforge.text.tokenizer import Tokenizer

# Above the most memory that benchmarks/long_text.py finds, for each byte once normalised.
KERNEL_COST, LIBRARY_COST = 120, 700
ANY_ROOM = 2**62
_SHORT = 1 << 14  # bytes that fit in any worker's memory, however they grow


def require_room(pre_tokens: Texts, tokenizer: Tokenizer, cost: int, room: int) -> None:
    """Refuse a pre-token that needs more memory than `room`, or the library's quadratic time."""
    for pre_token in np.flatnonzero(np.diff(pre_tokens.offsets) > _SHORT):
        data = pre_tokens.data.data[
            pre_tokens.offsets[pre_token] : pre_tokens.offsets[pre_token + 1]
        ]
        length, reason = len(data), None
        if cost * length <= room:
            length = sum(len(tokenizer.normalize(part).encode()) for part in _parts(data))
        if cost * length > room:
            reason = (
                f"they need about {-(-cost * length // 10**6):,} MB where a worker has "
                f"{room // 10**6:,} MB to spare: give each worker more (--memory, --workers), or "
                "split that document into shorter ones"
            )
        elif cost == LIBRARY_COST and _has_regex(tokenizer) and _longest_run(data) > LONGEST_RUN:
            reason = (
                f"its regex may take hours over their run of more than {LONGEST_RUN:,} letters, "
                "digits, spaces or marks: shorten that run, or leave the document out"
            )
        if reason:
            raise CorpusforgeError(
                f"tokenizer {tokenizer.name} finds no place to cut the {len(data):,} bytes that "
                f"start {next(_parts(data))[:24]!r}, and {reason}"
            )


def _parts(data: memoryview) -> Iterator[str]:
    """Decode the text in short parts, dropping any character that a seam cuts."""
    return (str(data[at : at + _SHORT], "utf-8", "ignore") for at in range(0, len(data), _SHORT))


def _has_regex(tokenizer: Tokenizer) -> bool:
    return '"Regex":' in json.dumps([tokenizer.spec["normalizer"], tokenizer.spec["pre_tokenizer"]])


def _longest_run(data: memoryview) -> int:
    kinds = character_kinds()[codes_of(str(data, "utf-8"))]
    kinds &= ATTACHED | DIGIT | LETTER | SPACE | UNSPACED
    return int(np.diff(np.flatnonzero(np.diff(kinds)), prepend=-1, append=len(kinds) - 1).max())
