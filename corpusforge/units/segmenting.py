"""jieba's algorithm: the likeliest path through a dictionary's words, and then a hidden Markov
model for the characters that the path leaves single. The tables are the installed jieba's.

With `is_port` the words are those of rjieba, the port to Rust. It rounds the model's table, joins
rare Han characters, and counts a user's words in its own way.
"""

import math
import pickle
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int32s, Int64s, UInt64s, view_numbers
from corpusforge.kernels.randomness import GOLDEN
from corpusforge.simd import prefetch
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import UNSPACED, Kinds, after, character_kinds, code_at
from corpusforge.text.splitting.alphabet import codes_of
from corpusforge.units.resources import require_package

ENOUGH = -1  # as a frequency: just enough for the word to stay whole

_OUTSIDE, _ALPHANUMERIC, _OTHER, _HAN = range(4)  # no word crosses a character that is outside
_FIRST_HAN, _LAST_HAN, _PERCENT = 0x4E00, 0x9FD5, ord("%")
_RARE_HAN = [  # only the port takes these in
    (0x3400, 0x4DBF),
    (0x9FD6, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2EBEF),
    (0x2F800, 0x2FA1F),
]
_CODE_BITS, _CODES = 18, 0x30000
_NODE = np.dtype([("edge", np.int64), ("weight", np.float64)])
_NO_WORD, _BANNED = -math.inf, -1e300  # as weights; those of words are 0 or more
_BEGIN, _END, _MIDDLE, _SINGLE = range(4)  # the states: a character's place in its word
_FIRST, _ENDED_SINGLE = 4, 5  # more bits of a choice: it starts a run; how the run before ended
_NEVER = -3.14e100  # jieba's logarithm of 0
_PORT_DECIMALS = 6
_HALF = np.uint64(32)


class _Trie(NamedTuple):
    """A word's first code point is its first node, and the rest are hashed by their edges.

    A node's weight is the logarithm of its word's frequency. A free one, as 0 is, has the edge 0.
    """

    nodes: Array
    sieve: UInt64s  # a Bloom filter of the edges, small enough to stay in the cache


class _Markov(NamedTuple):
    """Logarithms of probabilities."""

    firsts: Array  # by state
    steps: Array  # by state and next state
    emissions: Array  # by Han character and state


class Model(NamedTuple):
    trie: _Trie
    markov: _Markov
    classes: Bytes  # by code point
    is_port: bool
    has_bans: bool
    log_total: float


class _Room(NamedTuple):
    """For each character of one text."""

    codes: Int32s  # 0 for one that is outside, and after the last
    spelt: Int32s  # in a word that is being added: the same, but never 0
    places: Int32s  # its first byte in the text
    pairs: Int32s  # the node of it and the next
    ends: Int32s  # of the word that starts the best path from here
    singles: Int32s  # a list of those that the path leaves single
    scores: Array  # of that path
    choices: Bytes  # by single, a bit for each state: whether its later predecessor won

    @classmethod
    def fitting(cls, texts: Texts) -> "_Room":
        size = int(np.diff(texts.offsets).max(initial=0)) + 3
        return cls._make([*np.zeros((6, size), np.int32), np.empty(size), np.empty(size, np.uint8)])


def load_model(is_port: bool, words: list[str], frequencies: list[int]) -> Model:
    """With these words added in order. The frequency 0 bans one."""
    require_package("jieba")
    spec = find_spec("jieba")  # importing it is slow, and prints warnings
    assert spec and spec.origin
    home = Path(spec.origin).parent
    classes = np.zeros(0x110000, np.uint8)
    classes[[code for code in range(0x80) if chr(code).isalnum()]] = _ALPHANUMERIC
    classes[codes_of("+#&._%-")], classes[_FIRST_HAN : _LAST_HAN + 1] = _OTHER, _HAN
    for first, last in _RARE_HAN if is_port else ():
        classes[first : last + 1] = _OTHER

    lists = [_read_dictionary(home), (Texts.from_strings(words), np.array(frequencies, np.int64))]
    characters = sum(np.count_nonzero(t.data[: t.offsets[-1]] & 0xC0 != 0x80) for t, _ in lists)
    nodes = np.zeros(_CODES + int(1.5 * characters), _NODE)
    nodes["weight"] = _NO_WORD
    trie = _Trie(nodes, np.zeros(characters // 16, np.uint64))
    model = Model(trie, _read_markov(home, is_port), classes, is_port, 0 in frequencies, 0.0)
    counts, total = np.zeros(len(nodes), np.int64), 0.0
    for texts, given in lists:
        total = _add_words(model, texts, given, counts, total, _Room.fitting(texts))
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


def _read_markov(home: Path, is_port: bool) -> _Markov:
    first, step, emit = (
        pickle.loads((home / "finalseg" / f"prob_{name}.p").read_bytes())
        for name in ("start", "trans", "emit")
    )
    states, han = "BEMS", list(map(chr, range(_FIRST_HAN, _LAST_HAN + 1)))
    steps = [[step[state].get(following, _NEVER) for following in states] for state in states]
    emissions = np.array([[emit[state].get(c, _NEVER) for c in han] for state in states]).T.copy()
    if is_port:
        emissions = np.where(emissions > _NEVER, emissions.round(_PORT_DECIMALS), _NEVER)
    return _Markov(np.array([first[state] for state in states]), np.array(steps), emissions)


def flag_words(model: Model, texts: Texts, guesses: bool) -> Bools:
    """For each byte, whether it lies in a Chinese word and is not that word's first.

    Without `guesses`, the only words are the dictionary's.
    """
    joined = np.zeros(len(texts.data), np.bool_)
    _flag_words(model, texts, guesses, character_kinds(), _Room.fitting(texts), joined)
    return joined


@inline
def _hash(trie: _Trie, node: int, code: int) -> tuple[int, np.uint64, np.uint64]:
    """An edge's first place among the nodes, its row of the sieve, and its two bits there."""
    hashed = np.uint64(node << _CODE_BITS | code) * GOLDEN
    high, one = hashed >> _HALF, np.uint64(1)
    bits = one << (high & np.uint64(63)) | one << (high >> np.uint64(6) & np.uint64(63))
    home = _CODES + int(np.int64(high * np.uint64(len(trie.nodes) - _CODES) >> _HALF))
    return home, high * np.uint64(len(trie.sieve)) >> _HALF, bits


@inline
def _home(trie: _Trie, node: int, code: int) -> int:
    """Where to look for a child, or 0 if there is surely none."""
    home, row, bits = _hash(trie, node, code)
    return home * int(trie.sieve[row] & bits == bits)


@inline
def _probe(nodes: Array, node: int, code: int, child: int) -> int:
    edge = node << _CODE_BITS | code
    while min(nodes[np.uint32(child)].edge ^ edge, nodes[np.uint32(child)].edge):
        child = child + 1 if child + 1 < len(nodes) else _CODES
    return child


@inline
def _child(trie: _Trie, node: int, code: int) -> int:
    """Or else a free node, which has no children."""
    return _probe(trie.nodes, node, code, _home(trie, node, code))


@inline
def _node_of(trie: _Trie, codes: Int32s, start: int, stop: int) -> int:
    node = int(np.int64(codes[start]))
    for at in range(start + 1, stop):
        node = _child(trie, node, codes[at])
    return node


@inline
def _find_path(trie: _Trie, log_total: float, room: _Room, length: int) -> None:
    """Fill `ends`. The sums keep jieba's order, since their rounding settles ties.

    Each loop fetches what the next one reads, and only words of over two characters branch.
    Until the last loop, `ends` says where to look for those.
    """
    nodes, codes, pairs, ends, scores = trie.nodes, room.codes, room.pairs, room.ends, room.scores
    codes[length] = codes[length + 1] = scores[length] = scores[length + 1] = 0
    seconds, thirds = codes[1:], codes[2:]
    for at in range(length):
        pairs[at] = home = _home(trie, codes[at], seconds[at])
        prefetch(nodes, home)
    for at in range(length):
        pair = _probe(nodes, codes[at], seconds[at], pairs[at])
        pairs[at], ends[at] = pair, (home := _home(trie, pair, thirds[at]))
        prefetch(nodes, home)
    best = after_next = 0.0
    for at in range(length - 1, -1, -1):
        node, following = pairs[at], best
        one, two = nodes[np.uint32(codes[at])].weight, nodes[np.uint32(node)].weight
        is_stray = max(one, two) < 0  # a character that starts no word counts as seen once
        alone = (0.0 if is_stray else one) - log_total + following
        paired = two - log_total + after_next
        best, end = max(alone, paired), at + 1 + (paired >= alone)
        if ends[at]:
            stop = at + 2
            while nodes[np.uint32(node)].edge:
                node, stop = _child(trie, node, codes[stop]), stop + 1
                weight = nodes[np.uint32(node)].weight
                score = weight - log_total + scores[np.uint32(stop)]
                if (score >= best) | is_stray & (weight >= 0):
                    best, end, is_stray = score, stop, False
        scores[at] = best = max(best, _NO_WORD if codes[at] else 0.0)
        ends[at], after_next = end, following


@kernel
def _add_words(
    model: Model, words: Texts, frequencies: Int64s, counts: Int64s, total: float, room: _Room
) -> float:
    """Keep each node's frequency in `counts`, and give their new total."""
    trie, nodes, spelt = model.trie, model.trie.nodes, room.spelt
    for word in range(len(frequencies)):
        length, position = 0, words.offsets[word]
        while position < words.offsets[word + 1]:
            code = code_at(words.data, position)
            room.codes[length] = code * (model.classes[code] != _OUTSIDE)
            spelt[length] = min(max(code, 1), _CODES - 1)
            length, position = length + 1, after(words.data, position)
        frequency = frequencies[word]
        if frequency == ENOUGH:
            frequency = _enough(model, counts, total, room, length)
        node = spelt[0]
        nodes[node].edge = node
        for at in range(1, length):
            parent, code = node, spelt[at]
            home, row, bits = _hash(trie, parent, code)
            node = _probe(nodes, parent, code, home)
            nodes[node].edge = parent << _CODE_BITS | code
            trie.sieve[row] |= bits
        total += frequency - counts[node] * model.is_port  # jieba counts a repeated word again
        counts[node], nodes[node].weight = frequency, math.log(frequency) if frequency else _BANNED
    return total


@inline
def _enough(model: Model, counts: Int64s, total: float, room: _Room, length: int) -> int:
    """The least frequency that makes the word likelier than its parts, or the one it has."""
    trie, classes, codes, ends = model.trie, model.classes, room.codes, room.ends
    log_total = math.log(total)
    _find_path(trie, log_total, room, length)
    start, product, logs = 0, 1.0, 0.0
    while start < length:
        stop = ends[start]
        if stop == start + 1 and classes[codes[start]] == _ALPHANUMERIC:
            while classes[codes[stop]] == _ALPHANUMERIC and ends[stop] == stop + 1:
                stop += 1
        node = _node_of(trie, room.spelt, start, stop)
        found = trie.nodes[node]
        is_known = found.weight != _NO_WORD if model.is_port else found.edge != 0
        count = counts[node] if is_known else 1
        start, product, logs = stop, product * (count / total), logs + math.log(count) - log_total
    parts = math.exp(logs + log_total) if model.is_port else product * total
    return int(max(int(parts) + 1, counts[_node_of(trie, room.spelt, 0, length)]))


@kernel
def _flag_words(
    model: Model, texts: Texts, guesses: bool, kinds: Kinds, room: _Room, joined: Bools
) -> None:
    data, offsets = texts
    for text in range(len(offsets) - 1):
        own, flags = data[offsets[text] :], joined[offsets[text] :]
        length = _read(model.classes, own, offsets[text + 1] - offsets[text], kinds, room, flags)
        _find_path(model.trie, model.log_total, room, length)
        singles = _follow_path(model, room, length, flags)
        if guesses:
            _guess(model, room, singles, flags)
            if model.is_port:
                _join_rare(model.classes, room, singles, flags)
            if model.has_bans:
                _part_banned(model.trie, room, singles, flags)


@inline
def _read(classes: Bytes, data: Bytes, size: int, kinds: Kinds, room: _Room, flags: Bools) -> int:
    """Make a word of each unspaced character. Give the number of characters, or 0 without one."""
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
def _follow_path(model: Model, room: _Room, length: int, flags: Bools) -> int:
    """Flag its words. List and count the single characters, which may yet be joined."""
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
def _weighed_run(model: Model, room: _Room, start: int) -> int:
    """The end of this run of single characters, if the path preferred them to their word; or 0."""
    stop = start + 1
    while room.codes[stop] and room.ends[stop] == stop + 1:
        stop += 1
    weight = model.trie.nodes[_node_of(model.trie, room.codes, start, stop)].weight
    return stop * int(weight != _NO_WORD if model.is_port else weight >= 0)


@inline
def _guess(model: Model, room: _Room, count: int, flags: Bools) -> None:
    """Viterbi's algorithm over all the runs of singles at once, with no branch between them."""
    codes, places, singles, choices = room.codes, room.places, room.singles, room.choices
    firsts, steps, emissions = model.markov
    begin = end = middle = single = 0.0
    last = -2
    for index in range(count):
        at = singles[index]
        is_han = model.classes[codes[at]] == _HAN
        emits = emissions[np.uint32((codes[at] - _FIRST_HAN) * is_han)]
        goes_on = is_han & (at == last + 1)
        b, b_bit = _enter(_BEGIN, end, single, steps, emits)
        e, e_bit = _enter(_END, begin, middle, steps, emits)
        m, m_bit = _enter(_MIDDLE, begin, middle, steps, emits)
        s, s_bit = _enter(_SINGLE, end, single, steps, emits)
        first_bits = (not goes_on) << _FIRST | (single >= end) << _ENDED_SINGLE
        choices[index] = b_bit | e_bit | m_bit | s_bit | first_bits
        begin = b if goes_on else firsts[_BEGIN] + emits[_BEGIN]
        end = e if goes_on else firsts[_END] + emits[_END]
        middle = m if goes_on else firsts[_MIDDLE] + emits[_MIDDLE]
        single = s if goes_on else firsts[_SINGLE] + emits[_SINGLE]
        last = at if is_han else -2
    state = _SINGLE if single >= end else _END
    for index in range(count - 1, -1, -1):
        is_first = choices[index] >> _FIRST & 1
        opens = is_first | (state == _BEGIN) | (state == _SINGLE)
        flags[places[singles[index]]] = not opens
        is_later = choices[index] >> (_ENDED_SINGLE if is_first else state) & 1
        state = (_END if opens else _BEGIN) + 2 * is_later


@inline
def _enter(state: int, one: float, other: float, steps: Array, emits: Array) -> tuple[float, int]:
    """The better score by way of a state's two predecessors, and its bit if that is the later's."""
    earlier = _END if state in (_BEGIN, _SINGLE) else _BEGIN
    one = one + steps[earlier, state] + emits[state]
    other = other + steps[earlier + 2, state] + emits[state]
    return max(one, other), (other >= one) << state


@inline
def _join_rare(classes: Bytes, room: _Room, count: int, flags: Bools) -> None:
    """The port leaves a run of rare Han characters whole, with any signs among them."""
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
def _part_banned(trie: _Trie, room: _Room, count: int, flags: Bools) -> None:
    first = 0
    for index in range(1, count + 1):
        if index == count or not flags[room.places[room.singles[index]]]:
            start, stop = room.singles[first], room.singles[index - 1] + 1
            node = _node_of(trie, room.codes, start, stop)
            if trie.nodes[node].weight == _BANNED:
                _set_word(room, start, stop, False, flags)
            first = index


@inline
def _set_word(room: _Room, start: int, stop: int, is_word: bool, flags: Bools) -> None:
    for at in range(start + 1, stop):
        flags[room.places[at]] = is_word
