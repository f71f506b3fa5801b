"""BPE, on bytes or on characters: spell each word in symbols, then merge them."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, compress, product
from operator import add
from typing import Any, NamedTuple

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s, Lists, offsets_of
from corpusforge.simd import LANES
from corpusforge.storage.tables import Tables
from corpusforge.text.buffers import PADDING, Texts, Tokens
from corpusforge.text.characters import utf8_byte, utf8_width
from corpusforge.text.keys import KeySet, add_keys, find_key
from corpusforge.text.steps.alphabet import codes_of, every_code, string_of
from corpusforge.text.steps.merges import MOST_IDS, Merges, build_merges, merge_words
from corpusforge.text.steps.pre_tokenizing import BYTE_CODES
from corpusforge.text.steps.word_buffer import (
    CODES,
    DECLINED,
    MISSING,
    START,
    STOP,
    TOKEN,
    Unsupported,
    WordBuffer,
    emit_tokens,
    put_character,
    put_token,
    put_word,
)
from corpusforge.text.tokenizer import Tokenizer, tables_of

_LATER, _LAST = 1, 2  # where a character stands in its word
_SPARSE = 8  # times the room that a set needs, so that most misses end at their first slot


class _Symbols(NamedTuple):
    ids: Int32s  # by place in the word, and code
    fallback: Int32s  # by byte of a character that has no id; empty if the file has no such thing
    unknown: int
    fuses_unknown: bool


class Bpe:
    """The model. Besides merging, it tells the proofs of cuts what its merges can join."""

    def __init__(self, tokenizer: Tokenizer, has_bytes: bool) -> None:
        model = tokenizer.spec["model"]
        if max(tokenizer.vocabulary.size, len(model["merges"]) // 2) >= MOST_IDS:
            raise Unsupported("so large a vocabulary")
        if (has_bytes and model["byte_fallback"]) or (model["ignore_merges"] and not has_bytes):
            raise Unsupported("ignore_merges on characters, or byte_fallback on bytes")
        make = partial(_make_tables, model, tokenizer.vocabulary.specials, has_bytes)
        tables = tables_of(tokenizer.file, make, "BPE", sorted(tokenizer.vocabulary.specials))
        self.merged_ids = tables["results"]  # by rank, for a build's check of its ids
        self._merges = Merges(tables["merges"], tables["results"])
        unknown = model["vocab"].get(model["unk_token"], MISSING)
        self._symbols = _Symbols(tables["symbols"], tables["fallback"], unknown, model["fuse_unk"])
        self.is_spelt = tables["is_spelt"]  # by code point: whether it always has the same symbols

        pieces = Texts(tables["pieces"], tables["offsets"])
        self.spellings = pieces if tables["is_literal"] else None  # the text that each token joins
        self.neighbours: tuple[Int32s, Int32s] | None = None  # characters that merges can join
        if self.spellings and not has_bytes:
            self.neighbours = tables["lefts"], tables["rights"]
        self._whole: tuple[KeySet, Int32s] | None = None
        self.unmerged: list[bytes] = []  # the tokens that only `ignore_merges` may give
        if model["ignore_merges"]:  # merging makes any other token just as well
            whole = pieces.take(tables["unmerged"])
            self.unmerged = [Lists(*whole).at(n).tobytes() for n in range(len(whole.offsets) - 1)]
            keys = KeySet.empty(_SPARSE * len(whole.offsets), len(whole.data))
            add_keys(keys, whole.data, whole.offsets.astype(np.int32))
            self._whole = keys, np.append(tables["ids"][tables["unmerged"]], np.int32(MISSING))

    def __call__(self, words: WordBuffer) -> Tokens:
        if self._whole:
            data = np.empty(len(words.codes) + PADDING, np.uint8)
            data[:-PADDING] = words.codes
            _find_whole(*self._whole, data, words.spans)
        (ids, places, spans), count = _spell(self._symbols, words)
        return emit_tokens(_collect, count, ids, places, merge_words(self._merges, ids, spans))


def _make_tables(model: dict[str, Any], specials: frozenset[str], has_bytes: bool) -> Tables:
    prefix, suffix = model["continuing_subword_prefix"] or "", model["end_of_word_suffix"] or ""
    ids, halves = model["vocab"].copy(), model["merges"]
    ids.update((token, MISSING) for token in specials if token in ids)
    pieces, numbers = list(ids), np.fromiter(ids.values(), np.int32)
    rights = [right[len(prefix) :] for right in halves[1::2]] if prefix else halves[1::2]
    found = _numbers_among(pieces, halves, map(add, halves[::2], rights))
    if (found >= len(pieces)).any():
        raise Unsupported("merges of pieces that are not in the vocabulary")
    pairs, results = np.split(numbers[found], [len(halves)])
    merges = build_merges(pairs[::2], pairs[1::2], results)

    codes, offsets = codes_of("".join(pieces)), offsets_of(list(map(len, pieces)))
    by_length = partial(np.equal, np.diff(offsets))
    symbols = np.full((4, CODES + 1), MISSING, np.int32)
    for place, (end, start) in enumerate(product(["", suffix], ["", prefix])):
        for piece in compress(pieces, by_length(len(start + end) + 1).tolist()):
            if piece.startswith(start) and piece.endswith(end):
                symbols[place, min(ord(piece[len(start)]), CODES)] = ids[piece]
    fallback = [ids.get(f"<0x{b:02X}>", MISSING) for b in range(256) if model["byte_fallback"]]
    is_plain = not (prefix or suffix)
    tables: Tables = {
        "merges": merges.table,
        "results": results,
        "symbols": np.ascontiguousarray(symbols[:, BYTE_CODES]) if has_bytes else symbols,
        "fallback": np.array(fallback if is_plain else [MISSING] * len(fallback), np.int32),
        "is_literal": np.array(is_plain and not np.isin(pairs, fallback).any()),
    }
    if has_bytes:
        by_byte = tables["symbols"][0]
        texts, tables["ids"] = _read_bytes(codes, offsets, numbers)
        tables["is_spelt"] = _has_every_byte(by_byte != MISSING)
        firsts, last_rights = _merge_alone(merges, by_byte, texts)
        is_made = (firsts == tables["ids"]) & is_plain  # an affix gives a word other symbols
        tables["unmerged"] = np.flatnonzero(~is_made)
        # Within a token, merging goes as it would alone, so only one pair ever makes it. Files
        # from tiktoken list every other pair too, and half the table is faster in the cache.
        if is_plain and MISSING not in by_byte:
            right_of = np.full(numbers.max() + 1, MISSING)
            right_of[firsts[is_made]] = last_rights[is_made]
            lefts = np.where(right_of[results] == pairs[1::2], pairs[::2], MISSING)
            tables["merges"] = build_merges(lefts, pairs[1::2], results).table
    else:
        texts = Texts.from_strings(pieces)
        has_all_bytes = bool(fallback) and MISSING not in fallback
        tables["is_spelt"] = (symbols[0, :CODES] != MISSING) | has_all_bytes
        is_inside = np.repeat(np.isin(numbers, results), np.diff(offsets))
        is_inside[offsets[1:] - 1] = False
        is_inside[:-1] &= np.maximum(codes[:-1], codes[1:]) < CODES
        tables["lefts"], tables["rights"] = codes[is_inside], codes[1:][is_inside[:-1]]
    return tables | {"pieces": texts.data, "offsets": texts.offsets}


def _has_every_byte(is_known: Bools) -> Bools:
    """Return, for each code point, whether all the bytes of its UTF-8 are known."""
    data = np.frombuffer(string_of(every_code()).encode(), np.uint8)
    return np.logical_and.reduceat(is_known[data], np.flatnonzero(data & 0xC0 != 0x80))


def _merge_alone(merges: Merges, by_byte: Int32s, pieces: Texts) -> tuple[Int32s, Int32s]:
    """Merge each piece. Return its first token, and the right half of its last merge, if any."""
    starts, stops = pieces.offsets[:-1], pieces.offsets[1:]
    ids = np.maximum(by_byte, 0)[pieces.data]
    ends = merge_words(merges, ids, np.stack([starts, stops, stops], axis=1, dtype=np.int32))
    # A right half keeps its id and its end, so it is the longest other token that ends the piece.
    suffixes = np.flatnonzero(ends[: pieces.offsets[-1]] == np.repeat(stops, stops - starts))
    return ids[starts], ids[suffixes.take(suffixes.searchsorted(starts, "right"), mode="clip")]


def _numbers_among(known: list[str], *others: Iterable[str]) -> Int32s:
    """Return the index in `known` of each other string, or a larger number if it is not there.

    A dict would be several times slower.
    """
    end = "\udcff"  # it is written as the byte 0xFF, which UTF-8 never has
    joined = end.join(chain([""], known, *others, ["\0" * PADDING]))
    data = np.frombuffer(bytearray(joined, "utf-8", "surrogateescape"), np.uint8)
    cuts = np.flatnonzero(data == 0xFF).astype(np.int32)
    numbers = add_keys(KeySet.empty(len(known) + 1, len(data)), data, cuts)
    lacking = np.full(len(cuts) - 1 - len(numbers), len(known), np.int32)
    return np.append(numbers[len(known) :], lacking)


def _read_bytes(codes: Int32s, offsets: Int64s, ids: Int32s) -> tuple[Texts, Int32s]:
    """Return the pieces of a byte-level vocabulary as the bytes that they stand for, with ids."""
    by_code = np.full(BYTE_CODES.max() + 2, MISSING)
    by_code[BYTE_CODES] = np.arange(256)
    values, lengths = by_code.take(codes, mode="clip"), np.diff(offsets)
    is_bytes = (np.diff(offsets_of(values == MISSING)[offsets]) == 0) & (lengths > 0)
    data = values[np.repeat(is_bytes, lengths)].astype(np.uint8)
    return Texts.join([data], lengths[is_bytes]), ids[is_bytes]


@kernel
def _find_whole(keys: KeySet, ids: Int32s, data: Bytes, spans: Int32s) -> None:
    """Give its token to each word that is one."""
    for word in range(len(spans)):
        if spans[word, TOKEN] == MISSING:
            spans[word, TOKEN] = ids[find_key(keys, data, spans[word, START], spans[word, STOP])]


@kernel
def _spell(symbols: _Symbols, words: WordBuffer) -> tuple[WordBuffer, int]:
    """Replace the characters of each word by the ids of their symbols, ready for merging.

    Return those, with spans for only the words to merge, and the number of symbols. With byte
    fallback and no piece for é, the word "aé" becomes the ids of a, <0xC3> and <0xA9>.
    """
    codes, old_places, spans = words
    size = len(codes) + LANES
    for code in codes[: len(codes) * (len(symbols.fallback) > 0)]:
        size += utf8_width(code) - 1
    ids, places, count, found = np.empty(size, np.int32), np.empty((size, 2), np.int32), 0, 0
    for word in range(len(spans)):
        start, stop = np.uint64(spans[word, START]), np.uint64(spans[word, STOP])
        first, token, last = count, spans[word, TOKEN], stop - np.uint64(1)
        for at in range(start, stop if token == MISSING else start):
            code, low, high = codes[at], old_places[at, START], old_places[at, STOP]
            place = np.uint32(_LATER * (at > start) + _LAST * (at == last))
            symbol = symbols.ids[place, np.uint32(code)]
            if symbol != MISSING:
                count = put_character(ids, places, count, symbol, low, high)
            elif len(symbols.fallback):
                for index in range(utf8_width(code)):
                    symbol = symbols.fallback[utf8_byte(code, index)]
                    count = put_character(ids, places, count, symbol, low, high)
                    token = DECLINED if symbol == MISSING else token
            elif symbols.unknown == MISSING:
                token = DECLINED
            elif symbols.fuses_unknown and count > first and ids[count - 1] == symbols.unknown:
                places[count - 1, STOP] = high
            else:
                count = put_character(ids, places, count, symbols.unknown, low, high)
        if token == MISSING:
            found = put_word(spans, found, first, count, MISSING)
        else:
            low, high = old_places[start, START], old_places[last, STOP]
            count = put_character(ids, places, first, token, low, high)
    return WordBuffer(ids, places, spans[:found]), count


@kernel
def _collect(tokens: Tokens, ids: Int32s, places: Int32s, later: Int32s) -> int:
    """Write the merged tokens by following the links `later`, and return their number."""
    count = start = 0
    while start < len(tokens.ids):
        stop = later[np.uint64(start)]
        count, start = put_token(tokens, count, ids[np.uint64(start)], places, start, stop), stop
    return count
