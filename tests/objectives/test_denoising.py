"""T5's and UL2's rows, against the figures of the papers and a released T5."""

from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusforge
from corpusforge.kernels.arrays import Lists, offsets_of
from corpusforge.objectives.corruption import RowKeys
from corpusforge.objectives.tokens import TokenTable
from corpusforge.plugins import NONE, Draft, RowBuilder, RowSpec
from corpusforge.recipes.files import load_recipe
from corpusforge.text.tokenizer import Tokenizer
from tests.building import built, shard_rows, write_jsonl
from tests.inspection.damage import off

T5, END, UNKNOWN, FIRST_SENTINEL = "google-t5/t5-small", 1, 2, 32099


@cache
def bound(name, max_length):
    return load_recipe(name, {"max_length": max_length}).bound_to(Tokenizer.load(T5))[0]


def denoised(name, texts, max_length=512):
    vocabulary = Tokenizer.load(T5).vocabulary
    tokens = TokenTable(vocabulary.roles, vocabulary.selectable, vocabulary.selectable * 1)
    ids = Lists(np.concatenate(texts).astype(np.uint16), offsets_of(list(map(len, texts))))
    rows, numbers = {"input_ids": ids}, np.arange(len(texts))
    keys = RowKeys(np.full(len(texts), 7), numbers, np.zeros_like(numbers))
    bound(name, max_length).corrupter(tokens).corrupt(rows, keys, numbers >= 0)
    shown, hidden = (
        [rows[n].at(r).tolist() for r in numbers] for n in ("input_ids", "decoder_ids")
    )
    return shown, hidden, rows.get("denoiser")


def spans_of(target):
    edges = [place for place, token in enumerate(target) if token >= 32000]
    return {target[a]: target[a + 1 : b] for a, b in pairwise([*edges, len(target) - 1])}


def rebuilt(shown, target):
    spans = spans_of(target)
    return [token for kept in shown[:-1] for token in spans.get(kept, [kept])]


@pytest.mark.parametrize(
    ("length", "source", "noise", "spans", "target"),
    [(128, 141, 21, 7, 29), (512, 568, 85, 28, 114), (1024, 1137, 171, 57, 229)],
)
def test_lengths_are_t5s(length, source, noise, spans, target):
    assert bound("t5", length).source_length == source
    text = list(range(100, 100 + source))
    for shown, hidden, _ in zip(*denoised("t5", [text] * 50, length)[:2], range(50), strict=True):
        assert (len(shown), len(hidden), shown[-1], hidden[-1]) == (length, target, END, END)
        assert list(spans_of(hidden)) == list(range(FIRST_SENTINEL, FIRST_SENTINEL - spans, -1))
        assert sum(map(len, spans_of(hidden).values())) == noise
        assert rebuilt(shown, hidden) == text
        assert shown[0] == text[0] and shown[-2] >= 32000
        assert not any(a >= 32000 and b >= 32000 for a, b in pairwise(shown))


def test_every_layout_of_spans_is_equally_likely():
    # 6 tokens of noise in 2 spans, among 34 that are kept: 5 × 33 layouts.
    shown, hidden, _ = denoised("t5", [list(range(100, 140))] * 33_000)
    counts = Counter(
        (s.index(FIRST_SENTINEL), h.index(FIRST_SENTINEL - 1))
        for s, h in zip(shown, hidden, strict=True)
    )
    assert len(counts) == 165 and 140 < min(counts.values()) < max(counts.values()) < 265


@pytest.mark.parametrize("max_length", [24, 512])
@pytest.mark.parametrize("length", [4, 9, 12, 26])
def test_the_spans_of_a_short_row_move_all_over_it(length, max_length):
    text = list(range(100, 100 + length))
    shown, hidden, _ = denoised("t5", [text] * 300, max_length)
    assert all(rebuilt(*row) == text for row in zip(shown, hidden, strict=True))
    assert {token for row in hidden for token in row} >= {*text[1:-2], text[-1]}


def test_ends_of_documents_are_not_masked_and_cost_no_length():
    text = [END if position % 40 == 39 else 100 + position for position in range(568)]
    for shown, hidden in zip(*denoised("t5", [text] * 300)[:2], strict=True):
        assert (len(shown), len(hidden), hidden.count(END)) == (512, 114, 1)
        assert rebuilt(shown, hidden) == text


@settings(max_examples=150)
@given(st.sampled_from(["t5", "ul2"]), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_any_text_fits_and_keeps_its_unknown_tokens(name, fullness, unknown_share, seed):
    recipe = bound(name, 64)
    text = np.arange(100, 100 + max(1, int(fullness**0.2 * recipe.source_length)))
    text[np.random.default_rng(seed).random(len(text)) < unknown_share] = UNKNOWN
    denoisers = recipe.corruption.denoising.denoisers
    shown, hidden, drawn = denoised(name, [text] * 12, 64)
    for row in range(12):
        denoiser = denoisers[0 if drawn is None else drawn[row]]
        assert len(shown[row]) <= 64
        body = shown[row][len(denoiser.marker_ids) :]
        if denoiser.mean_span is None:
            assert body[:-1] + hidden[row][:-1] == text.tolist()
        else:
            whole = rebuilt(body, hidden[row])
            assert whole == text.tolist()[: len(whole) if UNKNOWN in text else None]
            assert UNKNOWN not in hidden[row]


def test_ul2_has_the_stated_rates_spans_and_markers():
    import tokenizers

    library, length = tokenizers.Tokenizer.from_pretrained(T5), bound("ul2", 512).source_length
    shown, hidden, drawn = denoised("ul2", [list(range(3000, 3000 + length))] * 7000)
    stated = [(3, 0.15), (8, 0.15), (3, 0.5), (8, 0.5), (64, 0.15), (64, 0.5), (None, 0.25)]
    for number, (span, rate) in enumerate(stated):
        rows = np.flatnonzero(drawn == number)
        assert 880 < len(rows) < 1120
        marker = "[S2S]" if span is None else "[NLG]" if span == 64 or rate == 0.5 else "[NLU]"
        assert library.decode(shown[rows[0]]).startswith(marker)
        spans = [list(spans_of(hidden[row]).values()) or [hidden[row][:-1]] for row in rows]
        noise = np.mean([sum(map(len, row)) for row in spans])
        assert noise / length == pytest.approx(rate, abs=0.012)
        if span:
            assert {len(row) for row in spans} == {max(1, round(noise / span))}
            assert np.mean([row[-1][-1] == 2999 + length for row in spans]) < 0.6
    assert max(map(len, shown)) == 512


def test_more_spans_than_sentinels_is_refused_before_any_work(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["The tide rose."])
    assert bound("t5", 1809).source_length == 2009
    with pytest.raises(corpusforge.CorpusforgeError, match=r"114 spans.* has 100 sentinels"):
        corpusforge.build("t5", source, tmp_path / "out", max_length=2048)
    with pytest.raises(corpusforge.CorpusforgeError, match=r"0 sentinels.*corrupt\.sentinel="):
        corpusforge.build("t5", source, tmp_path / "out", settings={"corrupt.sentinel": "<x{}>"})
    assert not (tmp_path / "out").exists()
    options = {
        "tokenizer": "google-bert/bert-base-uncased",
        "settings": {"corrupt.sentinel": "[unused{}]"},
    }
    corpusforge.build("t5", source, tmp_path / "out", **options)
    assert shard_rows(tmp_path / "out")[0]["decoder_ids"][0] == 1  # [unused0]


def test_a_released_t5_has_its_loss_on_our_rows():
    import torch
    from transformers import T5ForConditionalGeneration

    rows = shard_rows(built("t5", "en-wiki", 30, max_length=512, validation=0))
    rows = [row for row in rows if len(row["decoder_ids"]) == 114][:8]
    inputs, labels = (torch.tensor([row[n] for row in rows]) for n in ("input_ids", "decoder_ids"))
    with torch.no_grad():
        loss = T5ForConditionalGeneration.from_pretrained(T5)(input_ids=inputs, labels=labels).loss
    assert 1.7 < loss < 2.45  # one stray sentinel gives 2.6


@pytest.mark.parametrize("denoiser", [{"rate": 0.25}, {"rate": 0.5, "mean_span": 3}])
@pytest.mark.parametrize("words", [1, 30])
def test_inspect_passes_sound_rows_however_short(denoiser, words, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["the " * words] * 400)
    rows = {"kind": "stream"} if words > 1 else {"kind": f"{__name__}:Alone"}
    settings = {"corrupt.denoisers": [denoiser], "rows": rows, "validation": 0}
    corpusforge.build("ul2", source, tmp_path / "out", max_length=32, settings=settings)
    assert not off(tmp_path / "out")


def test_text_cannot_spell_a_sentinel_that_is_not_flagged_special(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", ["x [unused0] y [unused1] z " * 40])
    settings = {"tokenizer": "answerdotai/ModernBERT-base", "corrupt.sentinel": "[unused{}]"}
    corpusforge.build("t5", source, tmp_path / "out", max_length=64, settings=settings)
    sentinels = corpusforge.load(tmp_path / "out").recipe.corrupt.sentinel_ids
    assert not {*sentinels} & {n for r in shard_rows(tmp_path / "out") for n in r["original_ids"]}


class Alone(RowBuilder):
    def spec(self, max_length):
        return RowSpec(roles=())

    def build(self, window, context, rng):
        starts, stops = window.offsets[:-1], window.offsets[1:]
        bare = np.full(len(starts), NONE)
        return Draft(window, np.arange(len(starts) + 1), starts, stops, bare, bare, 0 * bare)
