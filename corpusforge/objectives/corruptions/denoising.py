"""Rows for an encoder and a decoder: T5's span corruption, prefix LM, and mixtures of them."""

from typing import NamedTuple

import numpy as np

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Array, Bools, Bytes, Int64s, Lists, offsets_of
from corpusforge.kernels.randomness import Rng, below, reseed, uniform
from corpusforge.objectives.corruption import Draw, RowKeys, Rows
from corpusforge.objectives.specs import Denoising
from corpusforge.objectives.tokens import TokenTable
from corpusforge.simd import COPY_BYTES, copy_ahead

_TRIES = 8  # layouts of a row, before one that special tokens have spoilt is taken as it is


class _Denoisers(NamedTuple):
    odds: Array  # cumulative
    rates: Array
    mean_spans: Array  # 0 for prefix LM
    markers: Lists
    sentinels: Int64s
    ends_in_noise: bool
    end: int
    max_length: int


def denoise(
    rows: Rows, tokens: TokenTable, draw: Draw, spec: Denoising, positions: Lists | None = None
) -> Rows:
    """Return the input and the target of each row, under a denoiser that is drawn for the row.

    Given the `positions` to hide, each run of them is a span. There must be sentinels for all.
    """
    each = spec.denoisers
    ids = rows["input_ids"]
    markers = np.array([token for one in each for token in one.marker_ids], ids.values.dtype)
    denoisers = _Denoisers(
        np.cumsum([denoiser.weight for denoiser in each], dtype=np.float64),
        np.array([denoiser.rate for denoiser in each], np.float64),
        np.array([denoiser.mean_span or 0 for denoiser in each], np.float64),
        Lists(markers, offsets_of([len(denoiser.marker_ids) for denoiser in each])),
        np.array(spec.sentinel_ids, np.int64),
        spec.ends_in_noise,
        tokens.roles["end"],
        draw.max_length,
    )
    inputs, targets, drawn = _denoise(ids, tokens.selectable.by_id, draw.keys, denoisers, positions)
    columns = {"input_ids": inputs, "original_ids": ids, "decoder_ids": targets}
    return columns | ({"denoiser": drawn} if len(each) > 1 else {})


@kernel
def _denoise(
    ids: Lists, selectable: Bools, keys: RowKeys, denoisers: _Denoisers, positions: Lists | None
) -> tuple[Lists, Lists, Bytes]:
    """Return each row's input, its target, and the number of the denoiser that it drew.

    With sentinels X and Y, the row [a b c d e f g h i j] may give the input [a b X e f g h Y j END]
    and the target [X c d Y i END].
    """
    count, sentinels = len(ids.offsets) - 1, denoisers.sentinels
    inputs = np.empty(count * denoisers.max_length + COPY_BYTES, ids.values.dtype)
    targets = np.empty(len(ids.values) + count * (len(sentinels) + 1) + COPY_BYTES, inputs.dtype)
    input_offsets, target_offsets = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    drawn, rng = np.zeros(count, np.uint8), np.empty(1, np.uint64)
    spans = np.empty((len(sentinels) + 1, 2), np.int64)
    for row in range(count):
        reseed(rng, keys.shards[row], keys.rows[row], keys.epochs[row])
        lot, which = uniform(rng) * denoisers.odds[-1], 0
        while which + 1 < len(denoisers.odds) and denoisers.odds[which] <= lot:
            which += 1
        low, high = denoisers.markers.offsets[which], denoisers.markers.offsets[which + 1]
        text = ids.values[ids.offsets[row] : ids.offsets[row + 1]]
        rate, mean_span = denoisers.rates[which], denoisers.mean_spans[which]
        room, length, taken = denoisers.max_length - 1 - (high - low), len(text), 1
        if positions is not None:
            taken = _list_runs(positions, row, spans)
        elif mean_span:
            taken, length = _draw_spans(
                text, selectable, rate, mean_span, denoisers.ends_in_noise, room, spans, rng
            )
        else:
            spans[0, 0], spans[0, 1] = length - _draw_suffix(length, rate, room, rng), length

        shown = _append(denoisers.markers.values, low, high, inputs, input_offsets[row])
        hidden, kept = target_offsets[row], 0
        for number in range(taken):
            start, stop = spans[taken - 1 - number, 0], spans[taken - 1 - number, 1]
            shown = _append(text, kept, start, inputs, shown)
            if mean_span:
                inputs[shown] = targets[hidden] = sentinels[number]
                shown, hidden = shown + 1, hidden + 1
            hidden, kept = _append(text, start, stop, targets, hidden), stop
        shown = _append(text, kept, length, inputs, shown)
        inputs[shown] = targets[hidden] = denoisers.end
        input_offsets[row + 1], target_offsets[row + 1], drawn[row] = shown + 1, hidden + 1, which
    return (
        Lists(inputs[: input_offsets[-1]], input_offsets),
        Lists(targets[: target_offsets[-1]], target_offsets),
        drawn,
    )


@inline
def _append(source: Array, start: int, stop: int, target: Array, place: int) -> int:
    """Copy source[start:stop] to `target` at `place`, and return the place after it.

    Up to COPY_BYTES more may be overwritten.
    """
    shift, step = place - start, COPY_BYTES // 2 if source.itemsize == 2 else COPY_BYTES // 4
    while start < stop and start + step <= len(source):
        copy_ahead(source, start, target, start + shift)
        start += step
    while start < stop:
        target[start + shift], start = source[start], start + 1
    return stop + shift


@inline
def _list_runs(positions: Lists, row: int, spans: Int64s) -> int:
    """Put the runs of this row's positions into `spans`, last first, and return their count."""
    count = 0
    for target in range(positions.offsets[row + 1] - 1, positions.offsets[row] - 1, -1):
        position = np.int64(positions.values[target])
        if count == 0 or spans[count - 1, 0] != position + 1:
            spans[count, 1], count = position + 1, count + 1
        spans[count - 1, 0] = position
    return count


@inline
def _draw_suffix(length: int, rate: float, room: int, rng: Rng) -> int:
    """Draw the length of a prefix LM's target, whose mean is `rate` of the row.

    It is uniform over the widest range about that mean which leaves a prefix that fits `room`.
    """
    least = max(1, length - room, int(np.rint((2 * rate - 1) * length)) + 1)
    most = max(least, min(length - 1, int(np.rint(2 * rate * length)) - least))
    return min(least + below(rng, most - least + 1), length - 1)


@inline
def _draw_spans(
    text: Array,
    selectable: Bools,
    rate: float,
    mean_span: float,
    ends_in_noise: bool,
    room: int,
    spans: Int64s,
    rng: Rng,
) -> tuple[int, int]:
    """Draw the spans to hide into `spans`, last first. Return their count and the tokens used.

    All the row is used, unless so much of it is unknown that the rest would not fit in `room`. Ten
    tokens at a rate of 0.3, in spans of 1.5, may give the spans 8:9 and 2:4, and so (2, 10).
    """
    length, tries = len(text), 0
    while True:
        owed = min(max(int(np.rint(rate * length)), 1), length - 1)
        parts = min(max(int(np.rint(owed / mean_span)), 1), len(spans) - 1, length - owed)
        # T5's rows end in a span, so a lone one would never move. It is split if that fits.
        if ends_in_noise and parts == 1 and length - owed + 2 <= room:
            parts = min(2, owed, len(spans) - 1, length - owed)
        if ends_in_noise and parts > 1 and parts == owed == length - owed:
            parts -= 1  # they could only alternate
        end, count, shown = length, 0, length
        if not ends_in_noise or parts == 1:
            end -= _draw_part(length - owed + 1, parts + 1, rng) - 1
        noise = owed
        while True:
            # A span stops at a special or unknown token, and leaves its rest to the others.
            while end and not selectable[text[end - 1]]:
                end -= 1
            noise = min(noise, end - 1)
            parts = min(parts, noise, end - noise)
            if parts < 1:
                break
            start, low = end, end - _draw_part(noise, parts, rng)
            while start > low and selectable[text[start - 1]]:
                start -= 1
            spans[count, 0], spans[count, 1] = start, end
            noise, shown, count = noise - (end - start), shown - (end - start) + 1, count + 1
            end, parts = start - _draw_part(start - noise, parts, rng), parts - 1
        tries += 1
        if shown <= room and (length - shown + count == owed or tries >= _TRIES):
            return count, length
        if tries >= _TRIES:
            length -= shown - room


@inline
def _draw_part(total: int, parts: int, rng: Rng) -> int:
    """Draw the first of `parts` non-empty parts of `total`, with all splits equally likely."""
    length = 1 if parts > 1 else total
    while length < total and below(rng, total - length) >= parts - 1:
        length += 1
    return length
