"""Where words and sentences start, from ids: they are spelt out for a build's own rules."""

import re
from itertools import pairwise

import numpy as np

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Bools, Bytes, Ids, Int32s, Int64s, Lists, offsets_of
from corpusforge.kernels.gathering import gather
from corpusforge.marks import CAPITALISED, PARAGRAPH, SENTENCE, WORD
from corpusforge.text.buffers import Texts, Tokens
from corpusforge.text.characters import ATTACHED, LETTER, SPACE, UNSPACED, character_kinds
from corpusforge.text.marking import mark_words
from corpusforge.text.sentences import find_sentences
from corpusforge.text.token_bytes import read_token_bytes
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.units.chinese import Segmenter
from corpusforge.units.passages import cut_passages
from corpusforge.units.placing import join_words

# How a token ends. _UNSURE: inside a character, or with one that belongs to the one before.
_BLANK, _LETTER, _OTHER, _UNSURE = 1, 2, 4, 8
_NEIGHBOURS = 4  # tokens on each side, which is enough to hold a whole character
_SPACED, _CHINESE, _OTHER_UNSPACED = range(3)  # a token's script
_HAN = re.compile(rb"[\xe4-\xe9]")  # first bytes in UTF-8
# Thai, Lao, Tibetan, Burmese, Khmer and kana.
_NOT_HAN = re.compile(rb"\xe0[\xb8-\xbf]|\xe1[\x80-\x82\x9e\x9f]|\xe3[\x81-\x83]")
# WordPiece's ids read alike with or without these spaces, and few texts have them.
_FALSE_SPACE = re.compile(
    rb"""(?x) \s(?=[.,!?;:)\]'] | \xe2\x80[\x99\x9d] | \xe3\x80 | \xef\xbc)(?<!\n)
    | (?<=\d[ \t]\.)[ \t](?=\d) | (?<=\b\w[ \t]\.)[ \t](?=\w[ \t]\.) | (?<=')[ \t](?=\w\b)"""
)


class WordFinder:
    """Finds where words start: by two look-ups for most tokens, and in context for the rest."""

    def __init__(self, tokenizer: Tokenizer, has_own_words: bool = False) -> None:
        """`has_own_words` says that the tokenizer finds words itself, and shows them by "##"."""
        pieces, model = _pieces(tokenizer), tokenizer.spec["model"]
        prefix = model.get("continuing_subword_prefix")
        self._has_false_spaces = bool(prefix or model.get("end_of_word_suffix"))
        self.is_boundary = np.zeros(len(pieces), np.bool_)
        self.is_boundary[_boundaries(tokenizer)] = True
        self._scripts = np.array(list(map(_script_of, pieces)), np.uint8)
        self._lengths = np.array([len(piece) for piece in pieces])
        self._starts, self._data = offsets_of(self._lengths), np.frombuffer(b"".join(pieces), "u1")
        texts = [piece.decode(errors="surrogateescape") for piece in pieces]
        first, last = np.array([(ord(text[0]), ord(text[-1])) for text in texts]).T
        opening, closing = character_kinds()[first], character_kinds()[last]
        # Low bits: the endings after which it starts a word. High bits: those that leave doubt.
        self._heads = np.select(
            [
                _is_stray(first),
                opening & SPACE != 0,
                opening & ATTACHED != 0,
                opening & LETTER != 0,
            ],
            [0xF0, 0x0F, 0, _OTHER | _UNSURE << 4],
            _LETTER | _OTHER | _UNSURE,
        ).astype(np.uint8)
        self._tails = np.select(
            [last == 0x20, _is_stray(last) | (closing & ATTACHED != 0), closing & LETTER != 0],
            [_BLANK, _UNSURE, _LETTER],
            _OTHER,
        ).astype(np.uint8)
        self._tails *= 0x11
        if has_own_words and prefix:
            self._heads[[n for piece, n in model["vocab"].items() if piece.startswith(prefix)]] = 0

    def marks(self, ids: Lists, segmenter: Segmenter | None = None) -> Bytes:
        marks, has_doubt = _look_up(ids.values, self._heads, self._tails)
        if has_doubt:
            near = _near_doubt(marks)
            texts, tokens = self.spell(ids.values[near], np.array([0, len(near)]))
            read = mark_words(texts, tokens, np.array([0, len(near)]), character_kinds()) & WORD
            marks[near] = np.where(marks[near] > WORD, read, marks[near])
        if segmenter:
            texts, tokens = self.spell(*ids)
            marks[0] = WORD
            join_words(tokens, segmenter.joined(cut_passages(texts)), marks)
        return marks

    def find_unspaced(self, ids: Lists) -> tuple[Int64s, int]:
        """Return the rows that hold Chinese, and a count of tokens in other unspaced scripts."""
        return _find_unspaced(ids, self._scripts)

    def sentences_and_capitals(self, ids: Lists, by_line: bool) -> Bytes:
        """Return the marks SENTENCE, PARAGRAPH and CAPITALISED, as far as the ids show them."""
        (texts, tokens), kinds = self.spell(*ids), character_kinds()
        marks, stops = mark_words(texts, tokens, ids.offsets, kinds), tokens.stops
        marks &= CAPITALISED
        if self._has_false_spaces:
            gaps = np.array([gap.start() for gap in _FALSE_SPACE.finditer(texts.data.data)], int)
            texts = Texts(
                np.delete(texts.data, gaps), texts.offsets - gaps.searchsorted(texts.offsets)
            )
            stops = stops - gaps.searchsorted(stops)
        positions, found = find_sentences(texts, kinds, by_line)
        marks[stops.searchsorted(positions - (texts.data[positions - 1] == 0x20), "right")] |= found
        is_boundary = self.is_boundary[ids.values]
        opens_text = np.append(True, is_boundary)
        opens_text[ids.offsets] = True
        marks[opens_text[:-1] & ~is_boundary] |= SENTENCE | PARAGRAPH
        return marks

    def spell(self, ids: Ids, offsets: Int64s) -> tuple[Texts, Tokens]:
        """Return the text of each row, and where its tokens lie."""
        edges = offsets_of(self._lengths[ids])
        data = gather(self._data, self._starts[ids], self._lengths[ids]).tobytes()
        # A row may be cut inside a character. Each stray byte becomes one "?".
        rows = (data[start:stop] for start, stop in pairwise(edges[offsets].tolist()))
        whole = b"".join(r.decode(errors="surrogateescape").encode(errors="replace") for r in rows)
        texts = Texts.join([np.frombuffer(whole, np.uint8)], np.diff(edges[offsets]))
        return texts, Tokens(ids, *_whole_characters(texts.data, edges))


def _pieces(tokenizer: Tokenizer) -> list[bytes]:
    """Return each id's bytes. A tab or line break parts words; a space belongs to the next one."""
    spellings, model = read_token_bytes(tokenizer), tokenizer.spec["model"]
    data, kinds = spellings.values.tobytes(), character_kinds()
    pieces = [data[start:stop] or b"\t" for start, stop in pairwise(spellings.offsets.tolist())]
    for index, piece in enumerate(pieces):
        if model.get("end_of_word_suffix") and piece.endswith(b" "):
            pieces[index] = piece[:-1] + b"\t"
        elif model.get("continuing_subword_prefix") and piece.startswith(b" ") and piece[1:]:
            # WordPiece cuts around each Chinese character, where the text had no space.
            is_unspaced = kinds[ord(piece[1:].decode(errors="replace")[0])] & UNSPACED
            pieces[index] = piece[1:] if is_unspaced else piece
    _space_added_tokens(tokenizer, pieces)
    for token in tokenizer.spec["added_tokens"]:
        pieces[token["id"]] = b"\t" if token["special"] else pieces[token["id"]]
    for index in _boundaries(tokenizer):
        pieces[index] = b"\n"
    unknown = tokenizer.vocabulary.roles.get("unk")
    if unknown is not None and not model.get("continuing_subword_prefix"):
        # Most often it stands for a rare letter, unless even curly quotes are unknown.
        pieces[unknown] = b"'" if unknown in tokenizer.encode(Texts.from_strings("’")).ids else b"x"
    return pieces


def _boundaries(tokenizer: Tokenizer) -> list[int]:
    """Return the ids that stand between texts: every special token but the unknown one."""
    specials = (token["id"] for token in tokenizer.spec["added_tokens"] if token["special"])
    return [index for index in specials if index != tokenizer.vocabulary.roles.get("unk")]


def _space_added_tokens(tokenizer: Tokenizer, pieces: list[bytes]) -> None:
    """Where the ids keep no trace of a space beside an added token, take it that there was one."""
    lost_spaces, kinds = {}, character_kinds()  # by the flags of an added token
    for token in tokenizer.spec["added_tokens"]:
        text, index = token["content"], token["id"]
        if token["special"] or not text.strip() or text != text.strip():
            continue
        flags = token["lstrip"], token["rstrip"], token["normalized"]
        if flags not in lost_spaces:
            ids = tokenizer.encode(Texts.from_strings([f"a {text} a"])).ids.tolist()
            if index not in ids[1:-1]:
                continue
            before, after = ids[ids.index(index, 1) - 1], ids[ids.index(index, 1) + 1]
            lost_spaces[flags] = not pieces[before][-1:].isspace(), not pieces[after][:1].isspace()
        lost_before, lost_after = lost_spaces[flags]
        spaced_before, spaced_after = (not kinds[ord(c)] & UNSPACED for c in (text[0], text[-1]))
        pieces[index] = b" " * (lost_before and spaced_before) + pieces[index]
        pieces[index] += b"\t" * (lost_after and spaced_after)


def _script_of(piece: bytes) -> int:
    if piece.isascii() or not (_HAN.search(piece) or _NOT_HAN.search(piece)):
        return _SPACED
    return _OTHER_UNSPACED if _NOT_HAN.search(piece) else _CHINESE


@kernel
def _find_unspaced(ids: Lists, scripts: Bytes) -> tuple[Int64s, int]:
    is_chinese, all_others = np.zeros(len(ids.offsets) - 1, np.bool_), 0
    for row in range(len(is_chinese)):
        tokens, han, others = ids.values[ids.offsets[row] : ids.offsets[row + 1]], 0, 0
        for index in range(len(tokens)):
            han += scripts[tokens[index]] == _CHINESE
            others += scripts[tokens[index]] == _OTHER_UNSPACED
        is_chinese[row] = han > 1 + 10 * others  # Japanese has more kana than that
        all_others += others
    return np.flatnonzero(is_chinese), all_others


def _is_stray(codes: Int64s) -> Bools:
    """Return whether each stands for a byte that is only part of a character."""
    return (codes >= 0xDC80) & (codes <= 0xDCFF)


@kernel
def _look_up(ids: Ids, heads: Bytes, tails: Bytes) -> tuple[Bytes, bool]:
    """Return each token's mark, which is above WORD if it is in doubt, and whether any is."""
    marks, tail, seen = np.empty(len(ids), np.uint8), np.uint8(_OTHER * 0x11), np.uint8(0)
    for token in range(len(ids)):
        marks[token] = heads[ids[token]] & tail
        tail = tails[ids[token]]
    for token in range(len(ids)):
        seen |= marks[token]
        marks[token] = marks[token] & 0xF0 | (marks[token] & 0x0F != 0)
    return marks, bool(seen > 0x0F)


@kernel
def _near_doubt(marks: Bytes) -> Int64s:
    near, count, done = np.empty(len(marks), np.int64), 0, 0
    for token in range(len(marks)):
        if marks[token] > WORD:
            first, done = max(done, token - _NEIGHBOURS), min(token + _NEIGHBOURS, len(marks))
            for neighbour in range(first, done):
                near[count] = neighbour
                count += 1
    return near[:count]


@kernel
def _whole_characters(data: Bytes, edges: Int64s) -> tuple[Int32s, Int32s]:
    """Return tokens' starts and stops, widened so that tokens sharing a character both cover it."""
    starts, stops = edges[:-1].astype(np.int32), edges[1:].astype(np.int32)
    for token in range(len(starts)):
        while data[starts[token]] & 0xC0 == 0x80:
            starts[token] -= 1
        while data[stops[token]] & 0xC0 == 0x80:
            stops[token] += 1
    return starts, stops
