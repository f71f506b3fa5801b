"""Checks that an encoder's input and a decoder's target give the text, at the promised rates."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpusforge.inspection.chance import could_be
from corpusforge.inspection.findings import Chart, Finding, in_words, judge, none_of, spread
from corpusforge.inspection.sample import Sample
from corpusforge.objectives.specs import Denoiser, Denoising

_MOST_ROWS = 1024
_SLACK = 0.1  # of a promised figure, since spans give way to special and unknown tokens


class _ParsedRow(NamedTuple):
    denoiser: int
    is_sound: bool
    length: int
    spans: list[list[int]]


def denoising_findings(sample: Sample, spec: Denoising) -> Iterator[Finding]:
    read = [_read(sample, spec, row) for row in range(min(len(sample), _MOST_ROWS))]
    faulty = ~np.array([row.is_sound for row in read])
    promised = "its input and target give its text"
    yield none_of("reconstruction", promised, faulty, sample.rows[: len(read)], "wrong")
    lengths = np.diff(sample.columns["decoder_ids"].offsets)
    yield Finding("target length", "info", in_words(lengths, ","), values=spread(lengths))
    for number, denoiser in enumerate(() if sample.has_targets else spec.denoisers):
        if rows := [row for row in read if row.denoiser == number and row.is_sound]:
            yield _noise(denoiser, rows, 1 + spec.ends_in_noise)
    if len(spec.denoisers) > 1:
        counts = np.bincount(sample.columns["denoiser"], minlength=len(spec.denoisers))
        odds = np.array([denoiser.weight for denoiser in spec.denoisers])
        odds, shares = (odds / odds.sum()).tolist(), (counts / len(sample)).tolist()
        holds = all(could_be(n, len(sample), p) for n, p in zip(counts, odds, strict=False))
        found, promised = (" / ".join(f"{share:.0%}" for share in s) for s in (shares, odds))
        chart = Chart("denoiser", "rows", [d.name for d in spec.denoisers], shares, odds)
        yield Finding("denoisers", judge(holds), found, promised, {"shares": shares}, chart)


def _read(sample: Sample, spec: Denoising, row: int) -> _ParsedRow:
    columns, end = sample.columns, sample.tokens.roles["end"]
    number = int(columns["denoiser"][row]) if "denoiser" in columns else 0
    denoiser = spec.denoisers[min(number, len(spec.denoisers) - 1)]
    shown, hidden, text = (
        columns[name].at(row).tolist() for name in ("input_ids", "decoder_ids", "original_ids")
    )
    marker = list(denoiser.marker_ids)
    is_sound = shown[: len(marker)] == marker and shown[-1:] == hidden[-1:] == [end]
    shown, hidden = shown[len(marker) : -1], hidden[:-1]
    if denoiser.mean_span is None:
        return _ParsedRow(number, is_sound and shown + hidden == text, len(text), [hidden])
    sentinels = set(spec.sentinel_ids)
    edges = [place for place, token in enumerate(hidden) if token in sentinels]
    spans = {
        hidden[start]: hidden[start + 1 : stop] for start, stop in pairwise([*edges, len(hidden)])
    }
    rebuilt = [token for shown_token in shown for token in spans.get(shown_token, [shown_token])]
    is_sound &= (
        [*spans] == [t for t in shown if t in sentinels] == [*spec.sentinel_ids[: len(edges)]]
    )
    is_sound &= all(span and sample.tokens.selectable.by_id[span].all() for span in spans.values())
    if sample.has_targets:  # on which the checks of `select` rely
        positions = columns["target_positions"].at(row)
        runs = np.split(np.array(text)[positions], np.flatnonzero(np.diff(positions) > 1) + 1)
        is_sound &= [run.tolist() for run in runs] == [*spans.values()]
    # Only a row with special or unknown tokens may have lost its end.
    may_be_cut = not sample.tokens.selectable.by_id[text].all()
    is_sound &= rebuilt == (text[: len(rebuilt)] if may_be_cut else text)
    return _ParsedRow(number, is_sound and edges[:1] in ([0], []), len(text), [*spans.values()])


def _noise(denoiser: Denoiser, rows: list[_ParsedRow], lone_parts: int) -> Finding:
    """Check that these rows hide as many tokens, in as many spans, as their denoiser promises.

    A row's only span may have been split into `lone_parts`, so that it can move.
    """
    noise = np.array([sum(map(len, row.spans)) for row in rows])
    lengths, spans = np.array([row.length for row in rows]), sum(len(row.spans) for row in rows)
    rate, mean = float(noise.sum() / lengths.sum()), float(noise.sum() / max(spans, 1))
    found, promised = f"{rate:.1%} of tokens", f"{denoiser.rate:.0%}"
    is_short = False
    if denoiser.mean_span is None:
        # Each side gets a whole token or more, which moves the rate of a short row.
        means = np.minimum(np.maximum(np.rint(2 * denoiser.rate * lengths) / 2, 1), lengths - 1)
        holds = could_be(float((noise / lengths).sum()), len(rows), (means / lengths).mean())
    else:
        owed = np.array([(denoiser.noise_in(n), denoiser.spans_in(n)) for n in lengths]).sum(axis=0)
        most = sum(max(denoiser.spans_in(length), lone_parts) for length in lengths)
        holds = noise.sum() <= owed[0] and spans <= most
        found += f", in spans of {mean:.1f}"
        promised += f", in spans of {owed[0] / max(owed[1], 1):.1f} once rounded to a row"
        is_short = bool(noise.sum() < (1 - _SLACK) * owed[0])
    if is_short:
        found += "; special and unknown tokens leave no room for more"
    values = {"rate": rate, "mean_span": mean}
    return Finding(denoiser.name, judge(holds, is_short), found, promised, values)
