"""Turns stored rows into text again, with what happened to each token."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from corpusforge.inspection.corruption import FATES, KEPT, fates_of
from corpusforge.inspection.labels import token_labels
from corpusforge.inspection.sample import Sample
from corpusforge.inspection.selection import CONTINUES, MARKS, stored_units
from corpusforge.kernels.arrays import Array, Lists, offsets_of
from corpusforge.marks import IN_ENTITY, WORD
from corpusforge.objectives.rows.words import MARKERS, UNKNOWN
from corpusforge.objectives.selection import UNITS
from corpusforge.text.token_bytes import read_token_bytes


@dataclass
class DecodedToken:
    """The text of one token, or of as many as it takes to end on a whole character."""

    text: str
    position: int
    ids: list[int]  # the true ones
    space: bool = False  # before it
    special: bool = False
    unknown: bool = False
    within: str = ""  # "phrase", "entity" or both
    continues: bool = False  # one of those
    flagged: bool = False  # by the task's label for tokens
    # The rest is for targets.
    targets: int = 0
    fate: str = ""
    shown: str = ""  # in its place, unless it is kept
    opens: bool = False  # a selected unit, or a span
    level: str = ""
    rank: int | None = None


@dataclass(frozen=True)
class DecodedSegment:
    name: str
    document: int
    origin: str
    pieces: list[DecodedToken]  # the name is a key of --json

    def __post_init__(self) -> None:
        """Set special tokens apart from their neighbours."""
        for before, token in pairwise(self.pieces):
            token.space |= before.special or token.special


@dataclass(frozen=True)
class DecodedRow:
    row: int
    tokens: int
    targets: int
    label: str | None
    segments: list[DecodedSegment]


def decode(sample: Sample, count: int) -> list[DecodedRow]:
    """Decode `count` rows of the sample, taking a row of each class in turn."""
    classes = sample.manifest.classes[sample.task_name]
    labels = sample.columns["label"] if classes else np.zeros(len(sample), np.int64)
    targets = sample.columns.get("decoder_ids") or sample.columns.get("target_ids")
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    has_sides = "original_ids" in sample.columns
    return [
        DecodedRow(
            int(sample.rows[row]),
            len(sample.columns["input_ids"].at(row)),
            len(targets.at(row)) if targets else 0,
            classes[labels[row]] if classes else None,
            _sides(sample, row) if has_sides else _Row(sample, row).segments(),
        )
        for row in order[np.lexsort((order, turns))][:count]
    ]


def _sides(sample: Sample, row: int) -> list[DecodedSegment]:
    """Return a row's input and target as two segments, where they differ in form from its text."""
    document, sides = int(sample.columns["segment_documents"].at(row)[0]), []
    for name, column in ("input", "input_ids"), ("target", "decoder_ids"):
        if column in sample.columns:
            ids = sample.columns[column].at(row)
            texts = (sample.spell(ids[n : n + 1]) for n in range(len(ids)))
            firsts = [n for n, text in enumerate(texts) if not (n and _continues_character(text))]
            tokens = [_plain_token(sample, ids[a:b], a) for a, b in pairwise([*firsts, len(ids)])]
            sides.append(DecodedSegment(name, document, str(sample.origins.of(document)), tokens))
    return sides


def _plain_token(sample: Sample, ids: Array, position: int) -> DecodedToken:
    text, is_unknown = _text(sample.spell(ids)), bool(ids[0] == sample.unknown_id)
    space = text.startswith(" ") and text != " "
    is_special = not (sample.tokens.selectable.by_id[ids[0]] or is_unknown)
    return DecodedToken(text[space:], position, ids.tolist(), space, is_special, is_unknown)


class _Row:
    def __init__(self, sample: Sample, row: int) -> None:
        self._sample = sample
        self._columns: dict[str, Any] = {
            name: column.at(row) for name, column in sample.columns.items() if type(column) is Lists
        }
        here = slice(*sample.ids.offsets[row : row + 2])
        self._ids, self._is_known = sample.true_ids[here], sample.is_known_text[here]
        self._marks = self._columns["marks"].tolist()
        self._flags = np.zeros(len(self._ids), np.bool_)
        for name in {"capitalised", "recurs"}.intersection(sample.spec.labels):
            self._flags |= token_labels(sample, name)[here]
        positions = self._columns["target_positions"].tolist() if sample.has_targets else []
        self._targets = {position: number for number, position in enumerate(positions)}
        self._spelt = self._spell()
        vocabulary = sample.tokenizer.vocabulary  # whose mask or padding token may also be text
        self._ordinary = [vocabulary.roles[role] for role in vocabulary.ordinary_roles]

    def _spell(self) -> list[bytes]:
        if not self._sample.spec.rows.holds_words:
            return [read_token_bytes(self._sample.tokenizer).at(t).tobytes() for t in self._ids]
        words = Lists(self._columns["word_bytes"], offsets_of(self._columns["word_lengths"]))
        return [
            b" " + (MARKERS[word] if word < UNKNOWN else words.at(position).tobytes())
            for position, word in enumerate(self._ids)
        ]

    def segments(self) -> list[DecodedSegment]:
        """Return the row's segments.

        The part of an XLNet row that goes into memory gets its own.
        """
        columns, reuse = self._columns, self._sample.reuse
        names = self._sample.spec.rows.segment_names
        stored = offsets_of(columns["segment_lengths"])
        while 0 < reuse < stored[-1] and not self._starts_character(reuse):
            reuse += 1
        segments, edges = [], {*stored.tolist(), min(reuse, int(stored[-1]))}
        if reuse:
            edges.discard(stored[-2])  # the closing [CLS] needs no line of its own
        for start, stop in pairwise(sorted(edges)):
            firsts = [p for p in range(start, stop) if p == start or self._starts_character(p)]
            tokens = [self._token(*bounds) for bounds in pairwise([*firsts, stop])]
            number = np.searchsorted(stored, start, "right") - 1
            types = columns["segment_types"]
            is_untyped_pair = len(names) == len(types) == 2 and not types.any()
            side = number if is_untyped_pair else types[number]
            name = "reused" if start < reuse else names[side] if side < len(names) else ""
            origin = self._sample.origins.of(int(columns["segment_documents"][number]))
            segments.append(DecodedSegment(name, origin.document, str(origin), tokens))
        return segments

    def _starts_character(self, position: int) -> bool:
        return not (_continues_character(self._spelt[position]) and self._is_known[position - 1])

    def _token(self, start: int, stop: int) -> DecodedToken:
        text, mark = _text(b"".join(self._spelt[start:stop])), self._marks[start]
        space = text.startswith(" ") and text != " "
        token = DecodedToken(text[space:], start, self._ids[start:stop].tolist())
        # WordPiece spells each Chinese character as a word of its own.
        token.space = space and bool(mark & WORD or token.text.isascii())
        token.unknown = token.ids[0] == self._sample.unknown_id
        token.space |= token.unknown and bool(mark & WORD)
        token.special = not (
            self._is_known[start] or token.unknown or token.ids[0] in self._ordinary
        )
        token.within = " ".join(unit for unit, bits in MARKS.items() if mark & bits)
        token.continues = bool(mark & sum(CONTINUES.values()))
        token.flagged = bool(self._flags[start])
        if targets := [position for position in range(start, stop) if position in self._targets]:
            self._describe_targets(token, targets)
        return token

    def _describe_targets(self, token: DecodedToken, positions: list[int]) -> None:
        columns, select, first = self._columns, self._sample.recipe.select, positions[0]
        shown, number = columns["input_ids"][positions], self._targets[first]
        fate = fates_of(shown, self._ids[positions], self._sample.manifest.special_ids).min()
        token.targets, token.fate = len(positions), FATES[fate]
        if fate != KEPT:
            token.shown = _text(self._sample.spell(shown)).strip(" ")
        if "target_ranks" in columns:
            token.rank = int(columns["target_ranks"][number])
        corruption = self._sample.spec.corruption
        if not (select and corruption and corruption.uses_select):
            token.opens = token.position - 1 not in self._targets
            return
        unit, follows = stored_units(select)[0], token.position - 1 in self._targets
        if select.shares:
            levels = columns["target_units"]
            unit = token.level = UNITS[min(levels[number], len(UNITS) - 1)]
            follows = follows and levels[number - 1] == levels[number]
        joins = CONTINUES[unit] | IN_ENTITY * (unit == "phrase" and "entity" in select.units)
        starts_unit = unit == "token" or self._marks[token.position] & (WORD | joins) == WORD
        token.opens = not follows or (starts_unit and not select.span)


def _continues_character(data: bytes) -> bool:
    return b"\x80" <= data < b"\xc0"


def _text(data: bytes) -> str:
    """Decode UTF-8, and show as escapes the bytes of any character that is not whole."""
    return data.decode(errors="backslashreplace")
