"""A build's check of its own ids: excerpts of its text also go through the `tokenizers` library.

The library takes seconds to read a large vocabulary. So it first gets only the pieces and merges
that the excerpts could use, as the file spells them.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import tokenizers

from corpusforge.errors import CorpusforgeError
from corpusforge.garbage import without_collection
from corpusforge.kernels.arrays import Bytes, Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.steps.bpe import Bpe
from corpusforge.text.steps.pipeline import read_pipeline
from corpusforge.text.steps.word_buffer import MISSING
from corpusforge.text.tokenizer import Tokenizer

Probe = tuple[str, list[int]]  # an excerpt, and the ids that the encoder gave it
Model = dict[str, Any]

_REACH = 16  # bytes of an excerpt on each side of what it is chosen for
_ROUNDS, _BYTES_PER_ROUND = 24, 1 << 23  # of four excerpts: in any build, and for so much more text
_SEARCHED = 40_000  # bytes for each round, among which the rarest are sought
_PROBES_TOGETHER = 4096  # which bounds the memory for their substrings
_UNKNOWN = "\U0010ffff unknown \uffff"


def count_rounds(text_bytes: int) -> int:
    """Return how many rounds of excerpts a build of so much text has time for."""
    return _ROUNDS + text_bytes // _BYTES_PER_ROUND


def take_probes(encoder: Encoder, texts: Texts, rounds: int) -> list[Probe]:
    """Tokenise four excerpts of these texts for each round."""
    if not (rounds and texts.offsets[-1]):
        return []
    return _probes(encoder, list(dict.fromkeys(_excerpts(texts, rounds))))


@without_collection()  # one pass over a large vocabulary would cost more than the whole check
def find_difference(tokenizer: Tokenizer, probes: Sequence[Probe]) -> str | None:
    """Return the first excerpt to which the library gives other ids, or None."""
    for first in range(0, len(probes), _PROBES_TOGETHER):
        some = probes[first : first + _PROBES_TOGETHER]
        expected = _ids_by_few_pieces(tokenizer, [excerpt for excerpt, _ in some])
        for (excerpt, ids), right in zip(some, expected, strict=True):
            # The whole vocabulary has the last word.
            if ids != right and ids != tokenizer.encode(Texts.from_strings([excerpt])).ids.tolist():
                return excerpt
    return None


def _probes(encoder: Encoder, excerpts: list[str]) -> list[Probe]:
    try:
        documents = encoder.encode(Texts.from_strings(excerpts))
    except CorpusforgeError:  # a tokenizer with no unknown token may fail on part of a word
        return [probe for one in excerpts if excerpts[1:] for probe in _probes(encoder, [one])]
    ids, edges = documents.ids.tolist(), pairwise(documents.offsets.tolist())
    return [(excerpt, ids[a:b]) for excerpt, (a, b) in zip(excerpts, edges, strict=True)]


def _excerpts(texts: Texts, each: int) -> Iterator[str]:
    """Yield `each` excerpts at the most unusual starts, ends and characters, and at even steps."""
    (data, offsets), size = texts, int(texts.offsets[-1])
    searched = data[: min(size, _SEARCHED * each)]
    firsts, lasts = offsets[offsets < size], offsets[offsets > 0] - 1
    edges = [*firsts[_rarest(data[firsts], each)], *lasts[_rarest(data[lasts], each)]]
    spaced = (size * (2 * np.arange(each) + 1)) // (2 * each)
    places = np.concatenate([edges, _rarest(searched, each), spaced])
    for place, text in zip(places.tolist(), offsets.searchsorted(places, "right"), strict=True):
        first, end = offsets[text - 1 : text + 1].tolist()
        start, stop = max(first, place - _REACH), min(end, place + _REACH)
        before, after = data[start:place].tobytes(), data[place:stop].tobytes()
        # Whole words are in the word table already, with the very ids that the build used.
        if start > first and b" " in before:
            before = before[before.index(b" ") :]
        if stop < end and b" " in after[1:]:
            after = after[: after.rindex(b" ")]
        yield (before + after).decode(errors="ignore")


def _rarest(values: Bytes, most: int) -> Int64s:
    """Return where each of the `most` rarest values first occurs."""
    counts, find = np.bincount(values), values.tobytes().find
    order = np.argsort(counts, kind="stable")
    return np.array([find(value) for value in order[counts[order] > 0][:most].tolist()], np.int64)


def _ids_by_few_pieces(tokenizer: Tokenizer, excerpts: list[str]) -> list[list[int]]:
    """Return the library's ids, from a vocabulary of only the pieces that these excerpts hold."""
    spec, specials, joined = tokenizer.spec, tokenizer.vocabulary.specials, "".join(excerpts)
    added = [
        token | {"special": False}
        for token in spec["added_tokens"]
        if token["content"] not in specials and (token["normalized"] or token["content"] in joined)
    ]
    steps = {key: spec[key] for key in ("normalizer", "pre_tokenizer")} | {"added_tokens": added}
    # A Unigram model without pieces spells out each word as one unknown token.
    no_pieces = {"type": "Unigram", "unk_id": 0, "vocab": [(_UNKNOWN, 0.0)]}
    splitter = tokenizers.Tokenizer.from_str(json.dumps(steps | {"model": no_pieces}))
    words = {word for excerpt in excerpts for word in splitter.encode(excerpt).tokens}

    model, ids = _pruned(tokenizer, _possible_pieces(spec["model"], words) - specials)
    ids |= {token["content"]: token["id"] for token in added}
    ids[_UNKNOWN] = tokenizer.vocabulary.roles.get("unk", -1)
    library = tokenizers.Tokenizer.from_str(json.dumps(steps | {"model": model}))
    real = {library.token_to_id(piece): number for piece, number in ids.items()}
    return [[real[number] for number in library.encode(excerpt).ids] for excerpt in excerpts]


def _possible_pieces(model: Model, words: set[str]) -> set[str]:
    pieces = {word[a:b] for word in words for a, b in combinations(range(len(word) + 1), 2)}
    if prefix := model.get("continuing_subword_prefix"):
        pieces |= {prefix + piece for piece in pieces}
    if suffix := model.get("end_of_word_suffix"):
        pieces |= {piece + suffix for piece in pieces}
    pieces.update(f"<0x{byte:02X}>" for byte in range(256))
    return pieces


def _pruned(tokenizer: Tokenizer, wanted: set[str]) -> tuple[Model, dict[str, int]]:
    """Return the model with only the wanted pieces, and the ids that those had.

    It also gets an unknown token that no text spells.
    """
    model = tokenizer.spec["model"]
    vocabulary = model["vocab"]
    if model["type"] == "Unigram":
        ids = {piece: number for number, (piece, _) in enumerate(vocabulary) if piece in wanted}
        lowest = min(map(itemgetter(1), vocabulary))  # which sets the cost of an unknown character
        scored = [(_UNKNOWN, lowest), *map(vocabulary.__getitem__, ids.values())]
        return model | {"unk_id": 0, "vocab": scored}, ids
    ids = {piece: vocabulary[piece] for piece in filter(vocabulary.__contains__, wanted)}
    model = model | {"vocab": {piece: number for number, piece in enumerate([_UNKNOWN, *ids])}}
    model["unk_token"] = model["unk_token"] and _UNKNOWN
    if halves := model.get("merges"):
        prefix = model["continuing_subword_prefix"] or ""
        ranks: Iterable[int] = range(len(halves) // 2)
        # This only saves reading them all. If it left out one that applies, the ids would differ.
        if isinstance(bpe := read_pipeline(tokenizer).model, Bpe):
            ranks = np.flatnonzero(np.isin(bpe.merged_ids, [MISSING, *ids.values()])).tolist()
        merges = (halves[2 * rank : 2 * rank + 2] for rank in ranks)
        model["merges"] = [
            (left, right)
            for left, right in merges
            if left in ids and right in ids and left + right[len(prefix) :] in ids
        ]
    return model, ids
