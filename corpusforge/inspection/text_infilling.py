"""Checks that BART's input is its target's sentences, shuffled, with a mask for each span."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

import numpy as np

from corpusforge.inspection.chance import could_be
from corpusforge.inspection.findings import Finding, judge, none_of
from corpusforge.inspection.sample import Sample
from corpusforge.marks import SENTENCE
from corpusforge.objectives.specs import TextInfilling

_MOST_ROWS = 1024


def text_infilling_findings(sample: Sample, spec: TextInfilling) -> Iterator[Finding]:
    read = [_read(sample, row) for row in range(min(len(sample), _MOST_ROWS))]
    is_sound, can_move, has_moved = np.array(read).T
    promised = "the target is the text; the input has its sentences, with a mask for each span"
    yield none_of("reconstruction", promised, ~is_sound, sample.rows[: len(read)], "wrong")

    moved, movable = int((has_moved & can_move).sum()), int(can_move.sum())
    found = f"changed in {moved:,} of {movable:,} rows with several sentences"
    if spec.permutes_sentences:  # two sentences keep their order half of the time
        holds, promised = 2 * moved >= movable or could_be(moved, movable, 0.5), "shuffled"
    else:
        holds, promised = not has_moved.any(), "kept"
    values = {"moved": moved, "movable": movable}
    yield Finding("sentence order", judge(holds), found, promised, values)

    mask, hidden = sample.tokens.roles["mask"], len(sample.targets)
    masks = (sample.columns["input_ids"].values == mask).sum() - (sample.true_ids == mask).sum()
    mean, promised = float(hidden / max(masks, 1)), f"{spec.insert:.0%} of them stand for no text"
    found = f"one for each {mean:.2f} hidden tokens"
    yield Finding("masks", "info", found, promised, {"mean_span": mean})


def _read(sample: Sample, row: int) -> tuple[bool, bool, bool]:
    """Return whether the row is sound, whether its sentences can move, and whether they have.

    They can if two that start in it are neighbours, and look different.
    """
    columns, mask = sample.columns, sample.tokens.roles["mask"]
    text, shown = columns["original_ids"].at(row), columns["input_ids"].at(row).tolist()
    is_special = ~sample.tokens.selectable.by_id[text] & (text != sample.unknown_id)
    opens_sentence = (columns["marks"].at(row) & SENTENCE != 0) & ~is_special
    starts = opens_sentence | is_special | np.roll(is_special, 1)
    masked, edges = text.copy(), np.union1d(0, np.flatnonzero(starts))
    masked[columns["target_positions"].at(row)] = mask
    parts = [part.tolist() for part in np.split(masked, edges[1:])]  # sentences and specials
    kept = [_as_text(part, mask) for part in parts]
    seen = _as_text(shown, mask)
    is_sound = (
        np.array_equal(columns["decoder_ids"].at(row), text)
        and sorted(seen) == sorted("".join(kept))
        and all(part in seen for part in kept)
        and Counter(chain(*(_gaps(part, mask) for part in parts))) <= Counter(_gaps(shown, mask))
    )
    sentences = [
        part if opens_sentence[edge] else "" for part, edge in zip(kept, edges, strict=True)
    ]
    can_move = any(a + b != b + a for a, b in pairwise(sentences))
    return is_sound, can_move, seen != "".join(kept)


def _as_text(ids: list[int], mask: int) -> str:
    """Return a character for each id but the mask, so that `in` finds a run of them."""
    return "".join(chr(token) for token in ids if token != mask)


def _gaps(ids: list[int], mask: int) -> list[tuple[int, int]]:
    """Return the two ids on either side of each run of masks that has such neighbours."""
    runs = [token for token, _ in groupby(ids)]
    return [(runs[n - 1], runs[n + 1]) for n in range(1, len(runs) - 1) if runs[n] == mask]
