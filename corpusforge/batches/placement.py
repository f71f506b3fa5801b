"""Where each row stands in a batch's lines, and the kernels that write it there."""

from typing import NamedTuple, Self

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Int64s, Lists


class RunLengths(NamedTuple):
    """Holds each token's value in runs: lengths [[1 2]] and values [7 8] are the row [7 8 8]."""

    lengths: Lists
    values: Array


class Sparse(NamedTuple):
    """Holds a value for some tokens. The others get the filler, f.

    Positions [[0 2]] and values [7 8] stand for the row [7 f 8].
    """

    positions: Lists
    values: Array
    are_positions: bool = False  # then they move with their row


TokenValues = Array | RunLengths | Sparse


class Placement(NamedTuple):
    """Says where each row starts in the lines of a batch, which may hold several rows each."""

    offsets: Int64s  # of the rows, among the ragged values
    starts: Int64s  # of the rows, in the flattened lines
    shape: tuple[int, int]
    is_flat: bool = False

    @classmethod
    def padded(cls, offsets: Int64s, width: int = 0) -> Self:
        """Give each row a line of its own."""
        lines, width = len(offsets) - 1, width or int((offsets[1:] - offsets[:-1]).max())
        return cls(offsets, np.arange(lines) * width, (lines, width))

    @classmethod
    def packed(cls, offsets: Int64s, room: int) -> Self:
        """Pack the rows into lines by first fit, longest first.

        If no two rows share a line, row r gets line r.
        """
        lengths = np.diff(offsets)
        room = max(room, int(lengths.max()))
        lines, columns = _first_fit(lengths, np.argsort(-lengths, kind="stable"), room)
        first_rows, width = np.unique(lines, return_index=True)[1], int((columns + lengths).max())
        lines = np.argsort(np.argsort(first_rows))[lines]
        return cls(offsets, lines * width + columns, (len(first_rows), width))

    @classmethod
    def flat(cls, offsets: Int64s) -> Self:
        """Put all the rows end to end in one line."""
        return cls(offsets, offsets[:-1], (1, int(offsets[-1])), is_flat=True)

    def place(self, values: TokenValues, filler: int) -> Int64s:
        """Return the batch's lines, with these values in place and the filler elsewhere.

        Padded, offsets [0 2 3] and values [1 2 3] give [[1 2] [3 f]].
        """
        if self.is_flat and isinstance(values, np.ndarray):
            return values.astype(np.int64, copy=False)[None]
        lines = np.empty(self.shape, np.int64)
        flat, starts = lines.ravel(), self.starts
        if isinstance(values, Sparse):
            own = values.values
            if values.are_positions:
                own = own + np.repeat(starts % self.shape[1], np.diff(values.positions.offsets))
            _scatter(*values.positions, own, starts, filler, flat)
        elif isinstance(values, RunLengths):
            _repeat(*values.lengths, values.values, starts, starts.argsort(), filler, flat)
        else:
            _copy(values, self.offsets, starts, starts.argsort(), filler, flat)
        return lines


def spread(values: TokenValues, offsets: Int64s, filler: int) -> Int64s:
    """Return one value for each token, without padding."""
    return Placement.flat(offsets).place(values, filler).ravel()


def row_runs(offsets: Int64s, values: Array) -> RunLengths:
    """Return runs that repeat each row's value at all its tokens."""
    return RunLengths(Lists(offsets[1:] - offsets[:-1], np.arange(len(offsets))), values)


def pad(lists: Lists, filler: int, width: int = 0) -> Int64s:
    return Placement.padded(lists.offsets, width).place(lists.values, filler)


@inline
def _fill(values: Int64s, filler: int) -> None:
    for index in range(len(values)):
        values[index] = filler


@kernel
def _copy(
    values: Array, offsets: Int64s, starts: Int64s, order: Int64s, filler: int, lines: Int64s
) -> None:
    end = 0
    for row in order:
        _fill(lines[end : starts[row]], filler)
        source, target = values[offsets[row] : offsets[row + 1]], lines[starts[row] :]
        for index in range(len(source)):
            target[index] = source[index]
        end = starts[row] + len(source)
    _fill(lines[end:], filler)


@kernel
def _repeat(
    lengths: Array,
    offsets: Int64s,
    values: Array,
    starts: Int64s,
    order: Int64s,
    filler: int,
    lines: Int64s,
) -> None:
    """Write each row's runs into the flattened `lines` from its start, and the filler between.

    Lengths [[1 2] [2]], values [7 8 9] and starts [0 4] give [7 8 8 f 9 9 f f].
    """
    end = 0
    for row in order:
        _fill(lines[end : starts[row]], filler)
        end = starts[row]
        for run in range(offsets[row], offsets[row + 1]):
            _fill(lines[end : end + lengths[run]], values[run])
            end += lengths[run]
    _fill(lines[end:], filler)


@kernel
def _scatter(
    positions: Array, offsets: Int64s, values: Array, starts: Int64s, filler: int, lines: Int64s
) -> None:
    _fill(lines, filler)
    for row in range(len(starts)):
        for index in range(offsets[row], offsets[row + 1]):
            lines[starts[row] + positions[index]] = values[index]


@kernel
def _first_fit(lengths: Int64s, order: Int64s, room: int) -> tuple[Int64s, Int64s]:
    """Return each row's line and column, if each in turn takes the first line that has room."""
    lines, columns, used = np.empty_like(order), np.empty_like(order), np.zeros_like(order)
    for row in order:
        line = 0
        while used[line] + lengths[row] > room:
            line += 1
        lines[row], columns[row] = line, used[line]
        used[line] += lengths[row]
    return lines, columns


@kernel
def count_within(offsets: Int64s, first: int) -> Int64s:
    """Number the tokens of each sequence from `first`: offsets [0 2 5] give [0 1 0 1 2] from 0."""
    positions = np.empty(offsets[-1], np.int64)
    for sequence in range(len(offsets) - 1):
        own = positions[offsets[sequence] : offsets[sequence + 1]]
        for index in range(len(own)):
            own[index] = first + index
    return positions
