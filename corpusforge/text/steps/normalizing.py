"""Normalisers, by asking the library: once for each character, and for each cluster that occurs.

A cluster is a run of characters that the normaliser may treat together, such as a letter and its
accents. What a character or a cluster becomes does not depend on what stands beside it.
"""

import json
from functools import lru_cache
from itertools import compress
from operator import ne
from typing import NamedTuple

import numpy as np
import tokenizers

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s, offsets_of
from corpusforge.text.buffers import Texts
from corpusforge.text.keys import KeySet, add_keys
from corpusforge.text.steps.alphabet import (
    codes_of,
    every_code,
    matching,
    set_of,
    string_of,
    white_space,
)
from corpusforge.text.steps.patterns import characters_in, regex_of
from corpusforge.text.steps.pre_tokenizing import Component, Prefix, code_of
from corpusforge.text.steps.word_buffer import (
    CODES,
    DECLINED,
    MISSING,
    START,
    STOP,
    TOKEN,
    Unsupported,
    WordBuffer,
    put_character,
    put_word,
    word_at,
)

# A character's flags: it is in one cluster with the one before, or with the one after, or a word
# that starts or ends with it is declined.
LEANS, GRABS, _NO_FIRST, _NO_LAST = 1, 2, 4, 8
_KEEP_SPACING = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase"}  # only white space ends as white space
_BY_CHARACTER = {"BertNormalizer", "Lowercase", "Nmt", "StripAccents"}
_BY_CLUSTER = {"BertNormalizer", "NFC", "NFD", "NFKC", "NFKD", "Precompiled"}
# All that composes with the character before, is reordered, or extends a grapheme, now or later.
_EXTENDING = (
    r"[\p{M}\p{Cf}\p{Cn}\x{e33}\x{eb3}\x{1160}-\x{11ff}\x{d7b0}-\x{d7ff}\x{ff9e}\x{ff9f}"
    r"\x{1f3fb}-\x{1f3ff}\x{16d67}]"
)
# A grapheme goes on after a carriage return, and after Unicode's Prepend characters.
_PREPENDING = (
    r"[\r\x{600}-\x{605}\x{6dd}\x{70f}\x{890}\x{891}\x{8e2}\x{d4e}\x{110bd}\x{110cd}\x{111c2}"
    r"\x{111c3}\x{113d1}\x{1193f}\x{11941}\x{11a3a}\x{11a84}-\x{11a89}\x{11d46}\x{11f02}]"
)
_SEPARATOR = ord("☃")
_LONGEST_CLUSTER = 256


class _Outputs(NamedTuple):
    """Character or cluster i becomes codes[offsets[i]:offsets[i + 1]]."""

    offsets: Int64s
    codes: Int32s


class Normalizer:
    def __init__(self, components: list[Component]) -> None:
        strips = [component for component in components if component["type"] == "Strip"]
        self.prefixes = _read_prefixes(components)
        self.treats_starts_apart = bool(self.prefixes) or any(s["strip_left"] for s in strips)
        kinds = {component["type"] for component in components}
        self.keeps_spacing, self.eats_graphemes = kinds <= _KEEP_SPACING, "Precompiled" in kinds
        self.replacements: list[str] = []  # of characters that GRAB; empty if they may be anything
        self._library = _aligner(_within_words(components))
        self._outputs = _probe(_within_words(components))
        offsets, codes = self._outputs
        self.vanishes, self.grows = np.diff(offsets) == 0, np.diff(offsets) > 1
        self.firsts, self.lasts = codes[offsets[:-1]], codes[offsets[1:] - 1]
        self.flags = self._read_flags(components, kinds)

    def _read_flags(self, components: list[Component], kinds: set[str]) -> Bytes:
        leans, grabs, stripped = self.vanishes.copy(), set_of([]), set_of([])
        if kinds & _BY_CLUSTER:
            leans |= matching(_EXTENDING) | matching(_EXTENDING)[self.firsts]
        if self.eats_graphemes:
            leans, grabs = leans | matching(_PREPENDING), grabs | matching(_PREPENDING)
        for index, component in enumerate(components):
            earlier = components[:index]
            match component:
                case {"type": "Replace", "pattern": {"String": string}} if len(string) == 1:
                    pass
                case {"type": "Replace", "pattern": pattern}:
                    held = characters_in(regex_of(pattern))
                    grabs |= _may_become(held, earlier, leans)
                    leans |= grabs & _may_join(component["content"], components[index + 1 :])
                    is_last = all(later["type"] == "Strip" for later in components[index + 1 :])
                    self.replacements.append(component["content"] if is_last else "")
                case {"type": "Strip"}:
                    stripped |= grabs | _may_become(white_space(), earlier, leans)
                case {"type": kind} if kind not in {"Prepend", *_BY_CHARACTER, *_BY_CLUSTER}:
                    raise Unsupported(f"the normaliser {kind}")
        if grabs[_SEPARATOR]:
            raise Unsupported("a Replace of so many characters")
        no_first = self.vanishes | stripped & self.treats_starts_apart
        flags = LEANS * leans | GRABS * (grabs | stripped)
        return np.asarray(flags | _NO_FIRST * no_first | _NO_LAST * stripped, np.uint8)

    def __call__(self, words: WordBuffer, texts: Texts) -> WordBuffer:
        clusters, size = _find_clusters(self.flags, self._outputs, words)
        starts = words.places[clusters[:, START], START]
        stops = words.places[clusters[:, STOP] - 1, STOP]
        numbers, strings = _distinct(texts, starts, stops)
        outputs, sources = self._ask(strings)
        size += int(np.diff(outputs.offsets)[numbers].sum())
        words = _rewrite(self._outputs, words, clusters, numbers, outputs, sources, size)
        for prefix in self.prefixes:
            words = prefix(words, texts)
        return words

    def _ask(self, clusters: list[str]) -> tuple[_Outputs, Int32s]:
        """Have the library normalise these clusters.

        Also return, for each new character, the START and STOP of the old ones that it stands for.
        """
        results = list(map(self._library.normalizer.normalize_str, clusters))
        offsets = offsets_of(list(map(len, results)))
        lengths = np.diff(offsets)
        places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
        sources = np.stack([places, places + 1], axis=1, dtype=np.int32)
        if any(is_changed := list(map(ne, clusters, results))):
            changed = list(compress(clusters, is_changed))
            found = self._library.encode(changed, is_pretokenized=True).offsets
            sources[np.repeat(is_changed, lengths)] = np.reshape(found, (-1, 2))
        return _Outputs(offsets, codes_of("".join(results)).copy()), sources


def _within_words(components: list[Component]) -> str:
    """Return the JSON of the normaliser without its steps that act at the edges of a text."""
    kept = [component for component in components if component["type"] not in ("Prepend", "Strip")]
    return json.dumps({"type": "Sequence", "normalizers": kept})


def _read_prefixes(components: list[Component]) -> list[Prefix]:
    """Return each Prepend of the normaliser as a step to run after all the others."""
    prefixes = []
    for index, component in enumerate(components):
        if component["type"] == "Prepend":
            prefix = component["prepend"]
            for later in components[index + 1 :]:
                match later:
                    case {"type": "Replace", "pattern": {"String": old}, "content": new} if (
                        len(old) == len(new) == 1
                    ):
                        prefix = prefix.replace(old, new)
                    case _:
                        raise Unsupported(f"{later['type']} after Prepend")
            prefixes.append(Prefix(code_of(prefix), "everywhere"))
    return prefixes


def _aligner(normalizer: str) -> tokenizers.Tokenizer:
    """Return a tokenizer that makes a token of each character that this normaliser gives."""
    model = {"type": "BPE", "vocab": {"?": 0}, "merges": [], "unk_token": "?"}
    spec = {"normalizer": json.loads(normalizer), "model": model}
    return tokenizers.Tokenizer.from_str(json.dumps(spec))


@lru_cache(maxsize=8)
def _probe(normalizer: str) -> _Outputs:
    """Return what this normaliser makes of each code point on its own."""
    pairs = np.full((CODES, 2), _SEPARATOR, np.int32)
    pairs[:, 0] = np.where(every_code() == _SEPARATOR, ord("a"), every_code())
    normalize = _aligner(normalizer).normalizer.normalize_str
    found = codes_of("".join(normalize(string_of(part)) for part in np.split(pairs, 48)))
    ends = np.flatnonzero(found == _SEPARATOR)
    if len(ends) != CODES or ends[_SEPARATOR] - ends[_SEPARATOR - 1] != 2:
        raise Unsupported("a normaliser that rewrites symbols")
    offsets = np.append(0, ends - np.arange(CODES))
    codes = np.append(found[found != _SEPARATOR], np.int32(0))
    codes[offsets[_SEPARATOR]] = _SEPARATOR
    if codes.max() >= CODES:
        raise Unsupported("a normaliser that writes private characters")
    return _Outputs(offsets, codes)


def _may_become(wanted: Bools, steps: list[Component], leans: Bools) -> Bools:
    """Return which characters these steps may turn into a wanted one, or into nothing."""
    if not steps:
        return wanted
    offsets, codes = _probe(_within_words(steps))
    return leans | (np.diff(offsets_of(wanted[codes])[offsets]) > 0)


def _may_join(replacement: str, later: list[Component]) -> bool:
    """Return whether later steps may join the replacement, or what follows, to what precedes."""
    if not any(step["type"] in _BY_CLUSTER for step in later):
        return False
    start = _aligner(_within_words(later)).normalizer.normalize_str(replacement)[:1]
    return not start or bool(
        matching(_EXTENDING).take(codes_of(start + replacement[0]), mode="clip").any()
    )


def _distinct(texts: Texts, starts: Int32s, stops: Int32s) -> tuple[Int32s, list[str]]:
    """Return the number of each of these spans among the distinct ones, and their strings."""
    if not len(starts):
        return np.empty(0, np.int32), []
    data, offsets = texts.spans(starts, stops)
    keys = KeySet.empty(len(offsets), len(data))
    return add_keys(keys, data, offsets.astype(np.int32)), keys.since(0).strings()


@kernel
def _find_clusters(flags: Bytes, singles: _Outputs, words: WordBuffer) -> tuple[Int32s, int]:
    """Return the spans of the clusters, and the most characters that all the rest can become.

    Under NFC, "cafés" with its accent as a character of its own has the one cluster 3:5. A word is
    declined if its edge may be stripped or vanish, or if a cluster is too long.
    """
    codes, _, spans = words
    clusters, count, size = np.empty((len(codes) + 1, 3), np.int32), 0, len(codes)
    for word in range(len(spans)):
        (start, stop, token), earlier = word_at(spans, word), count
        if token != MISSING:
            continue
        is_declined = flags[codes[start]] & _NO_FIRST or flags[codes[stop - 1]] & _NO_LAST
        last = GRABS
        for position in range(start, stop):
            code = np.uint32(codes[np.uint64(position)])
            size += max(singles.offsets[code + 1] - singles.offsets[code] - 1, 0)
            if position > start and (flags[code] & LEANS or last & GRABS):
                if count == earlier or clusters[count - 1, STOP] < position:
                    count = put_word(clusters, count, position - 1, position, MISSING)
                clusters[count - 1, STOP] = position + 1
                is_declined |= position - clusters[count - 1, START] >= _LONGEST_CLUSTER
            last = flags[code]
        # Alone at the end it is a cluster too, since a regex can tell the end from a character.
        if last & GRABS and (count == earlier or clusters[count - 1, STOP] < stop):
            count = put_word(clusters, count, stop - 1, stop, MISSING)
        if is_declined:
            spans[word, TOKEN], count = DECLINED, earlier
    return clusters[:count], size


@kernel
def _rewrite(
    singles: _Outputs,
    words: WordBuffer,
    clusters: Int32s,
    numbers: Int32s,
    outputs: _Outputs,
    sources: Int32s,
    size: int,
) -> WordBuffer:
    """Return the words normalised: each cluster from `outputs`, and the rest from `singles`.

    `numbers` says which output each cluster has. Under NFC and Lowercase, the three characters C, e
    and an acute accent become "cé": c from `singles`, and é from the cluster's output.
    """
    old_codes, old_places, spans = words
    codes, places = np.empty(size, np.int32), np.empty((size, 2), np.int32)
    count = found = cluster = 0
    for word in range(len(spans)):
        (position, stop, token), first = word_at(spans, word), count
        if token != MISSING:
            low, high = old_places[position, START], old_places[stop - 1, STOP]
            count, position = put_character(codes, places, count, 0, low, high), stop
        while position < stop:
            plain = min(stop, clusters[cluster, START]) if cluster < len(clusters) else stop
            for old in range(np.uint64(position), np.uint64(plain)):
                code = np.uint32(old_codes[old])
                low, high = old_places[old, START], old_places[old, STOP]
                for new in range(singles.offsets[code], singles.offsets[code + 1]):
                    written = singles.codes[np.uint64(new)]
                    count = put_character(codes, places, count, written, low, high)
            position = plain
            if plain < stop:
                number = numbers[cluster]
                for new in range(outputs.offsets[number], outputs.offsets[number + 1]):
                    low = old_places[plain + sources[new, START], START]
                    high = old_places[plain + sources[new, STOP] - 1, STOP]
                    token = DECLINED if sources[new, START] >= sources[new, STOP] else token
                    count = put_character(codes, places, count, outputs.codes[new], low, high)
                position, cluster = word_at(clusters, cluster)[STOP], cluster + 1
        found = put_word(spans, found, first, count, token)
    return WordBuffer(codes[:count], places[:count], spans[:found])
