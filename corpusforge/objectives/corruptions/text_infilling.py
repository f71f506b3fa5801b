"""BART's noise: the sentences are shuffled, and then one mask token stands for each span."""

from typing import Annotated

import numpy as np
from pydantic import Field

from corpusforge.jit import inline, kernel
from corpusforge.kernels.arrays import Bools, Bytes, Int64s, Lists
from corpusforge.kernels.randomness import Rng, below, permutation, reseed, uniform
from corpusforge.marks import SENTENCE, WORD
from corpusforge.objectives.corruption import Corruption, Draw, RowKeys, Rows
from corpusforge.objectives.corruptions.targets import draw_targets
from corpusforge.objectives.specs import CorruptionSpec, TextInfilling
from corpusforge.objectives.tokens import TokenTable

_ORDER, _INSERTIONS = 1, 2  # added to a shard's key, so that neither repeats the selection's draws


class InfillText(Corruption):
    """One mask stands for each run of targets, and the decoder writes the whole clean row."""

    permute_sentences: bool = True
    insert: Annotated[float, Field(ge=0, le=0.5)] = 0.05  # as often as Poisson(3) gives 0

    def spec(self, max_length: int) -> CorruptionSpec:
        noise = TextInfilling(insert=self.insert, permutes_sentences=self.permute_sentences)
        return CorruptionSpec(objective="seq2seq", text_infilling=noise)

    def apply(self, rows: Rows, tokens: TokenTable, draw: Draw) -> Rows:
        text = rows["input_ids"]
        is_text = tokens.selectable.by_id[text.values]
        is_text |= text.values == tokens.roles.get("unk", -1)
        if self.permute_sentences:
            order = _shuffle_sentences(rows["marks"], is_text, draw.keys)
        else:
            order = np.arange(len(is_text))
        ids, marks = (Lists(rows[n].values[order], text.offsets) for n in ("input_ids", "marks"))
        targets = draw_targets(rows | {"input_ids": ids, "marks": marks}, tokens, draw)
        positions = targets["target_positions"]
        starts = np.repeat(text.offsets[:-1], np.diff(positions.offsets))
        places, is_hidden = starts + positions.values, np.zeros(len(order), np.bool_)
        is_hidden[places] = True
        noise = tokens.roles["mask"], self.insert, draw.max_length
        inputs = _infill(ids, marks.values, is_text, is_hidden, draw.keys, *noise)

        # The stored targets describe the clean row, as its marks do.
        positions.values[:] = order[places] - starts
        ascending = np.argsort(order[places], kind="stable")
        targets = {name: Lists(own.values[ascending], own.offsets) for name, own in targets.items()}
        return targets | {"input_ids": inputs, "original_ids": text, "decoder_ids": text}


@kernel
def _shuffle_sentences(marks: Lists, is_text: Bools, keys: RowKeys) -> Int64s:
    """Return where each token comes from, once the sentences between specials are shuffled.

    The rest of a sentence that began in another row stays in front. With sentences that start at
    b and d, [CLS a b c d e SEP] may give [0 1 4 5 2 3 6].
    """
    order, rng = np.arange(len(is_text)), np.empty(1, np.uint64)
    edges = np.empty(len(is_text) + 1, np.int64)
    for row in range(len(marks.offsets) - 1):
        reseed(rng, keys.shards[row] + _ORDER, keys.rows[row], keys.epochs[row])
        count, end = 0, marks.offsets[row + 1]
        for position in range(marks.offsets[row], end + 1):
            edges[count] = position
            if position < end and is_text[position]:
                count += marks.values[position] & SENTENCE != 0
                continue
            place = edges[0]
            for sentence in permutation(rng, count):
                for source in range(edges[sentence], edges[sentence + 1]):
                    order[place], place = source, place + 1
            count = 0
    return order


@kernel
def _infill(
    ids: Lists,
    marks: Bytes,
    is_text: Bools,
    is_hidden: Bools,
    keys: RowKeys,
    mask: int,
    insert: float,
    max_length: int,
) -> Lists:
    """Return the rows with a mask for each run of hidden tokens, and further ones between words.

    If b and c are hidden, [CLS a b c d e SEP] gives [CLS a MASK d e SEP] or, with an insertion,
    [CLS a MASK d MASK e SEP]. No insertion touches another mask, or makes a row too long.
    """
    inputs, rng = np.empty(2 * len(marks), ids.values.dtype), np.empty(1, np.uint64)
    offsets, place = np.zeros(len(ids.offsets), np.int64), 0
    is_gap = np.zeros(len(marks), np.bool_)  # whether a mask may be inserted before the token
    for row in range(len(offsets) - 1):
        reseed(rng, keys.shards[row] + _INSERTIONS, keys.rows[row], keys.epochs[row])
        start, stop = ids.offsets[row], ids.offsets[row + 1]
        spans, gaps, room, follows = 0, 0, max(max_length - (stop - start), 0), False
        for at in range(start, stop):
            is_gap[at] = is_text[at] & (marks[at] & WORD != 0) & (not is_hidden[at] | follows)
            spans, gaps = spans + (is_hidden[at] > follows), gaps + is_gap[at]
            room, follows = room + (is_hidden[at] & follows), is_hidden[at]
        owed, follows = min(_count_insertions(spans, insert, rng), room), False
        for at in range(start, stop):
            if owed and is_gap[at]:
                if below(rng, gaps) < owed:
                    inputs[place], place, owed = mask, place + 1, owed - 1
                gaps -= 1
            inputs[place] = mask if is_hidden[at] else ids.values[at]
            place, follows = place + (not is_hidden[at] & follows), is_hidden[at]
        offsets[row + 1] = place
    return Lists(inputs[:place], offsets)


@inline
def _count_insertions(spans: int, insert: float, rng: Rng) -> int:
    """Draw masks until `spans` of them stand for text, and return how many others came."""
    count = 0
    for _ in range(spans):
        while uniform(rng) < insert:
            count += 1
    return count
