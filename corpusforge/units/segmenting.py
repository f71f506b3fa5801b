"""jieba's algorithm: the likeliest path through a dictionary's words, and then a hidden Markov
model for the characters that the path leaves single. The tables are the installed jieba's.

With `is_port` the words are those of rjieba, the port to Rust. It rounds the model's table, joins
rare Han characters, and counts a user's words in its own way.
"""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int32s, Int64s, view_numbers
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import UNSPACED, Kinds, after, character_kinds, code_at
from corpusforge.text.steps.alphabet import codes_of
from corpusforge.units.resources import require_package
from corpusforge.units.word_guesses import FIRST_HAN, LAST_HAN, Markov, guess_words, read_markov
from corpusforge.units.word_paths import (
    BANNED,
    CODE_BITS,
    CODES,
    NO_WORD,
    NODE,
    Room,
    WordTrie,
    find_path,
    hash_edge,
    node_of,
    probe,
)

ENOUGH = -1  # as a frequency: just enough for the word to stay whole
_OUTSIDE, _ALPHANUMERIC, _OTHER, _HAN = range(4)  # no word crosses a character that is outside
_PERCENT = ord("%")
_RARE_HAN = [  # only the port takes these in
    (0x3400, 0x4DBF),
    (0x9FD6, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2EBEF),
    (0x2F800, 0x2FA1F),
]


class Model(NamedTuple):
    trie: WordTrie
    markov: Markov
    classes: Bytes  # by code point
    is_port: bool
    has_bans: bool
    log_total: float


def load_model(is_port: bool, words: list[str], frequencies: list[int]) -> Model:
    """Load jieba's tables, and add these words in order. The frequency 0 bans a word."""
    require_package("jieba")
    spec = find_spec("jieba")  # importing it is slow, and prints warnings
    assert spec and spec.origin
    home = Path(spec.origin).parent
    classes = np.zeros(0x110000, np.uint8)
    classes[[code for code in range(0x80) if chr(code).isalnum()]] = _ALPHANUMERIC
    classes[codes_of("+#&._%-")], classes[FIRST_HAN : LAST_HAN + 1] = _OTHER, _HAN
    for first, last in _RARE_HAN if is_port else ():
        classes[first : last + 1] = _OTHER

    lists = [_read_dictionary(home), (Texts.from_strings(words), np.array(frequencies, np.int64))]
    characters = sum(np.count_nonzero(t.data[: t.offsets[-1]] & 0xC0 != 0x80) for t, _ in lists)
    nodes = np.zeros(CODES + int(1.5 * characters), NODE)
    nodes["weight"] = NO_WORD
    trie = WordTrie(nodes, np.zeros(characters // 16, np.uint64))
    model = Model(trie, read_markov(home, is_port), classes, is_port, 0 in frequencies, 0.0)
    counts, total = np.zeros(len(nodes), np.int64), 0.0
    for texts, given in lists:
        total = _add_words(model, texts, given, counts, total, Room.fitting(texts))
    return model._replace(log_total=math.log(max(total, 1)))


def _read_dictionary(home: Path) -> tuple[Texts, Int64s]:
    columns = {"word": pa.large_string(), "frequency": pa.int64(), "tag": pa.string()}
    table = pyarrow.csv.read_csv(
        home / "dict.txt",
        pyarrow.csv.ReadOptions(column_names=list(columns), use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=" "),
        pyarrow.csv.ConvertOptions(column_types=columns),
    )
    frequencies = np.concatenate(list(map(view_numbers, table["frequency"].chunks)))
    return Texts.from_arrow(table["word"].chunks), frequencies


def flag_words(model: Model, texts: Texts, guesses: bool) -> Bools:
    """Return, for each byte, whether it lies in a Chinese word and is not that word's first.

    Without `guesses`, the only words are the dictionary's.
    """
    joined = np.zeros(len(texts.data), np.bool_)
    _flag_words(model, texts, guesses, character_kinds(), Room.fitting(texts), joined)
    return joined


@kernel
def _add_words(
    model: Model, words: Texts, frequencies: Int64s, counts: Int64s, total: float, room: Room
) -> float:
    """Add these words to the trie, keep each node's frequency in `counts`, and return the total.

    北京 with the frequency 3 and 北 with 1 add 4 to the total, and get the weights log 3 and 0.
    """
    trie, nodes, spelt = model.trie, model.trie.nodes, room.spelt
    for word in range(len(frequencies)):
        length, position = 0, words.offsets[word]
        while position < words.offsets[word + 1]:
            code = code_at(words.data, position)
            room.codes[length] = code * (model.classes[code] != _OUTSIDE)
            spelt[length] = min(max(code, 1), CODES - 1)
            length, position = length + 1, after(words.data, position)
        frequency = frequencies[word]
        if frequency == ENOUGH:
            frequency = _enough(model, counts, total, room, length)
        node = spelt[0]
        nodes[node].edge = node
        for at in range(1, length):
            parent, code = node, spelt[at]
            home, row, bits = hash_edge(trie, parent, code)
            node = probe(nodes, parent, code, home)
            nodes[node].edge = parent << CODE_BITS | code
            trie.sieve[row] |= bits
        total += frequency - counts[node] * model.is_port  # jieba counts a repeated word again
        counts[node], nodes[node].weight = frequency, math.log(frequency) if frequency else BANNED
    return total


@inline
def _enough(model: Model, counts: Int64s, total: float, room: Room, length: int) -> int:
    """Return the least frequency that makes the word in `room` likelier than its parts.

    A higher one that it has already is kept. If 北 has 10 and 京 has 25 of a total of 100, the two
    meet 2.5 times by chance, so 北京 needs 3.
    """
    trie, classes, codes, ends = model.trie, model.classes, room.codes, room.ends
    log_total = math.log(total)
    find_path(trie, log_total, room, length)
    start, product, logs = 0, 1.0, 0.0
    while start < length:
        stop = ends[start]
        if stop == start + 1 and classes[codes[start]] == _ALPHANUMERIC:
            while classes[codes[stop]] == _ALPHANUMERIC and ends[stop] == stop + 1:
                stop += 1
        node = node_of(trie, room.spelt, start, stop)
        found = trie.nodes[node]
        is_known = found.weight != NO_WORD if model.is_port else found.edge != 0
        count = counts[node] if is_known else 1
        start, product, logs = stop, product * (count / total), logs + math.log(count) - log_total
    parts = math.exp(logs + log_total) if model.is_port else product * total
    return int(max(int(parts) + 1, counts[node_of(trie, room.spelt, 0, length)]))


@kernel
def _flag_words(
    model: Model, texts: Texts, guesses: bool, kinds: Kinds, room: Room, joined: Bools
) -> None:
    """Segment each text, and flag in `joined` each byte of a Chinese word but its first.

    我爱北京 has the words 我, 爱 and 北京, so of its twelve bytes all but 0, 3 and 6 are flagged.
    """
    data, offsets = texts
    for text in range(len(offsets) - 1):
        own, flags = data[offsets[text] :], joined[offsets[text] :]
        length = _read(model.classes, own, offsets[text + 1] - offsets[text], kinds, room, flags)
        find_path(model.trie, model.log_total, room, length)
        singles = _follow_path(model, room, length, flags)
        if guesses:
            guess_words(model.markov, room, singles, flags)
            if model.is_port:
                _join_rare(model.classes, room, singles, flags)
            if model.has_bans:
                _part_banned(model.trie, room, singles, flags)


@inline
def _read(classes: Bytes, data: Bytes, size: int, kinds: Kinds, room: Room, flags: Bools) -> int:
    """Decode a text into `room`, and flag each character of an unspaced script as a word.

    Return the number of characters, or 0 if none is of such a script.
    """
    length = position = scripts = 0
    while position < size:
        code, following = np.uint32(code_at(data, position)), after(data, position)
        room.codes[length], room.places[length] = code * (classes[code] != _OUTSIDE), position
        if kinds[code] & UNSPACED:  # and so of three or four bytes
            flags[np.uint32(position + 1)] = flags[np.uint32(position + 2)] = True
            flags[np.uint32(following - 1)] = scripts = 1
        length, position = length + 1, following
    return length * scripts


@inline
def _follow_path(model: Model, room: Room, length: int, flags: Bools) -> int:
    """Flag the words of the best path. List and count the single characters, which may yet join.

    For the path 我, 爱, 北京 it flags the first byte of 京, and lists the characters [0 1].
    """
    codes, _, places, pairs, ends, singles, _, _ = room
    count = stop = settled = 0
    was_single, is_chinese = False, True
    for at in range(length):
        opens, end, kind = at == stop, ends[at], model.classes[codes[at]]
        is_single = opens & (end == at + 1) & (kind != _OUTSIDE)
        if opens & ((end > at + 1) & (codes[at] < 0x80) | (not is_chinese)):
            is_chinese = _has_han(codes, at, end)  # the dictionary has AT&T too
        if is_single & (not was_single) & (pairs[at] != 0):
            settled = _weighed_run(model, room, at)
        flags[places[at]] = (not opens) & is_chinese
        singles[np.uint32(count)] = at
        count += is_single & (at >= settled)
        stop, was_single = max(stop, end * opens), is_single
    return count


@inline
def _has_han(codes: Int32s, start: int, stop: int) -> bool:
    while start < stop and codes[start] < 0x80:
        start += 1
    return start < stop


@inline
def _weighed_run(model: Model, room: Room, start: int) -> int:
    """Return the end of this run of single characters if the dictionary has it as a word, or 0.

    The path has then preferred them to that word, so they are not joined by a guess.
    """
    stop = start + 1
    while room.codes[stop] and room.ends[stop] == stop + 1:
        stop += 1
    weight = model.trie.nodes[node_of(model.trie, room.codes, start, stop)].weight
    return stop * int(weight != NO_WORD if model.is_port else weight >= 0)


@inline
def _join_rare(classes: Bytes, room: Room, count: int, flags: Bools) -> None:
    """Join each run of rare Han characters, with any signs among them, as rjieba does."""
    codes, singles, index = room.codes, room.singles, 0
    while index < count:
        start = stop = singles[index]
        if classes[codes[start]] == _OTHER:
            follows = index and singles[index - 1] == start - 1
            ends_number = follows and classes[codes[start - 1]] == _ALPHANUMERIC
            while index < count and singles[index] == stop and classes[codes[stop]] == _OTHER:
                index, stop = index + 1, stop + 1
            start += ends_number and codes[start] == _PERCENT
            _set_word(room, start, stop, _has_han(codes, start, stop), flags)
        else:
            index += 1


@inline
def _part_banned(trie: WordTrie, room: Room, count: int, flags: Bools) -> None:
    """Cut into single characters again each guessed word that the user's dictionary bans."""
    first = 0
    for index in range(1, count + 1):
        if index == count or not flags[room.places[room.singles[index]]]:
            start, stop = room.singles[first], room.singles[index - 1] + 1
            node = node_of(trie, room.codes, start, stop)
            if trie.nodes[node].weight == BANNED:
                _set_word(room, start, stop, False, flags)
            first = index


@inline
def _set_word(room: Room, start: int, stop: int, is_word: bool, flags: Bools) -> None:
    for at in range(start + 1, stop):
        flags[room.places[at]] = is_word
