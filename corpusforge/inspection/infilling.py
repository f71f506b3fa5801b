"""Checks that the parts of fill-in-the-middle rows, put in order, are their documents' text."""

from collections.abc import Iterator

import numpy as np

from corpusforge.inspection.chance import could_be
from corpusforge.inspection.findings import Finding, judge, none_of
from corpusforge.inspection.sample import Sample
from corpusforge.inspection.sources import Segment
from corpusforge.objectives.specs import Infilling

_UNCUT = 0.1  # of the texts may stay whole, as their parts would not fit or not be characters


def infilling_findings(
    sample: Sample, spec: Infilling, rows: list[list[Segment]]
) -> Iterator[Finding]:
    markers = [sample.tokenizer.ids[name] for name in sample.spec.rows.special_tokens]
    faulty, texts = np.zeros(len(rows), np.bool_), dict[int, bytes]()
    segments = moved = suffix_first = 0
    for number, row in enumerate(rows):
        for segment in row:
            tokens, segments = segment.tokens, segments + 1
            places = np.flatnonzero(np.isin(tokens, markers))
            if tokens[places].tolist() == markers and places[0] == 0:
                _, prefix, suffix, middle, *_ = np.split(tokens, places)
                # With its suffix first, a row has its prefix and middle after the last marker.
                tokens = np.concatenate([prefix[1:], middle[1:], suffix[1:]])
                moved, suffix_first = moved + 1, suffix_first + (len(prefix) == 1)
            if segment.number not in texts:
                texts[segment.number] = sample.spell(segment.document)
            faulty[number] |= sample.spell(tokens) not in texts[segment.number]
    promised = "in order, the parts are their document's text"
    yield none_of("source text", promised, faulty, sample.rows[: len(rows)], "changed")
    found = f"{moved / segments:.0%} of texts; {suffix_first / max(moved, 1):.0%} of those SPM"
    rate = min(max(moved / segments, (1 - _UNCUT) * spec.rate), spec.rate)
    # An empty prefix looks like SPM.
    holds = could_be(moved, segments, rate) and (
        suffix_first >= spec.spm_rate * moved or could_be(suffix_first, moved, spec.spm_rate)
    )
    values = {"rate": moved / segments, "spm_rate": suffix_first / max(moved, 1)}
    promised = f"{spec.rate:.0%}; {spec.spm_rate:.0%}"
    yield Finding("fill in the middle", judge(holds), found, promised, values)
