"""The selection kernel, on rows made for the purpose, against references in plain Python."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Lists
from corpusforge.kernels.randomness import generator
from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PHRASE, WORD
from corpusforge.objectives.corruption import RowKeys
from corpusforge.objectives.samplers import draw_span_length
from corpusforge.objectives.selection import UNITS, Selection
from corpusforge.objectives.tokens import TokenTable
from corpusforge.recipes.files import load_recipe
from tests.objectives import references
from tests.objectives.reading import assert_share, runs_of
from tests.objectives.windows import FIRST_ID, ROLES

SIZES = [1, 1, 2, 1, 3, 1, 1, 1, 2, 1] * 9  # of words: 126 tokens


def draw(name, marks, rows, settings=None, stage=0, mark_type=np.uint8, weights=None):
    """Targets for that many copies of [CLS] marks [SEP]."""
    recipe = load_recipe(name, settings)
    row = [ROLES["cls"], *range(FIRST_ID, FIRST_ID + len(marks)), ROLES["sep"]]
    ids = Lists(np.tile(np.array(row, np.uint16), rows), len(row) * np.arange(rows + 1))
    selectable = np.arange(1000) >= FIRST_ID
    corrupter = recipe.corrupter(TokenTable(ROLES, selectable, selectable * 1, weights))
    keys = RowKeys(np.full(rows, 7), np.arange(rows), np.zeros(rows, np.int64))
    all_marks = np.tile(np.array([WORD, *marks, WORD], mark_type), rows)
    segments = Lists(np.full(rows, len(row), np.uint16), np.arange(rows + 1))
    columns = {
        "input_ids": ids,
        "marks": Lists(all_marks, ids.offsets),
        "segment_lengths": segments,
    }
    corrupter.corrupt(columns, keys, np.ones(rows, np.bool_), stage)
    return [{name: lists.at(r).tolist() for name, lists in columns.items()} for r in range(rows)]


def marks_of(sizes):
    return [mark for size in sizes for mark in [WORD] + [0] * (size - 1)]


def positions_of(sizes):
    ends = np.cumsum(sizes) + 1
    return [list(range(end - size, end)) for size, end in zip(sizes, ends, strict=True)]


def test_a_plugin_may_hand_on_marks_of_a_wider_type():
    marks = [WORD, WORD | ENTITY, IN_ENTITY, WORD, WORD | PHRASE, WORD | IN_PHRASE] * 30
    assert draw("ernie", marks, 5, mark_type=np.int64) == draw("ernie", marks, 5)


def features(rows):
    """For each row: which positions are chosen, how many runs have each length, and the count."""
    table = np.zeros((len(rows), 140))
    for line, row in zip(table, rows, strict=True):
        line[list(row)] = 1
        for run in runs_of(sorted(row)):
            line[129 + min(len(run), 9)] += 1
        line[139] = len(row)
    return table


def assert_same_distribution(ours, theirs):
    # Rows are independent, but the positions in one are not, so each feature is tested alone.
    a, b = features(ours), features(theirs)
    errors = np.sqrt((a.var(axis=0) + b.var(axis=0)) / len(a))
    assert (abs(a.mean(axis=0) - b.mean(axis=0)) <= 4.5 * errors).all()


@pytest.mark.parametrize(
    ("recipe", "reference"),
    [
        ("bert", references.tokens),
        ("roberta", references.tokens),
        ("bert-wwm", references.whole_words),
        ("albert", references.albert),
        ("spanbert", references.spanbert),
        ("xlnet", references.xlnet),
    ],
)
def test_the_kernel_agrees_with_its_reference(recipe, reference):
    select, rng, words = load_recipe(recipe).select, random.Random(0), positions_of(SIZES)
    ours = [row["target_positions"] for row in draw(recipe, marks_of(SIZES), 3000)]
    budgets = [references.budget(select.count, select.rate, 128, 126, rng) for _ in ours]
    assert_same_distribution(ours, [reference(words, budget, rng) for budget in budgets])


ENTITY_3, PHRASE_4 = (
    [WORD | ENTITY, IN_ENTITY, WORD | IN_ENTITY],
    [WORD | PHRASE] + [WORD | IN_PHRASE] * 3,
)
MIXED = ([*ENTITY_3, WORD, WORD, *PHRASE_4, WORD, 0, WORD, *PHRASE_4, WORD, WORD]) * 7


def test_shares_agree_with_their_reference():
    shares = {"entity": 0.25, "phrase": 0.35, "word": 0.4}
    ours = [
        row["target_positions"] for row in draw("ernie", MIXED, 3000, {"select.shares": shares})
    ]
    units = positions_of([3, 1, 1, 4, 2, 1, 4, 1, 1] * 7)
    kinds = [
        (share, [unit for unit in units if len(unit) in sizes])
        for share, sizes in zip(shares.values(), [[3], [4], [1, 2]], strict=True)
    ]
    rng = random.Random(0)
    assert_same_distribution(ours, [references.shares(kinds, 19, rng) for _ in ours])


def test_each_kind_of_unit_gets_its_share_and_none_is_split():
    rows = draw("ernie", MIXED * 4, 1000)
    counts = Counter(UNITS[unit] for row in rows for unit in row["target_units"])
    for unit, share in load_recipe("ernie").select.shares.items():
        assert counts[unit] / counts.total() == pytest.approx(share, abs=0.01)
    whole = [set(u) for u in positions_of([3, 1, 1, 4, 2, 1, 4, 1, 1] * 28) if len(u) > 2]
    for row in rows:
        chosen = set(row["target_positions"])
        assert all(unit <= chosen or unit.isdisjoint(chosen) for unit in whole)


def test_a_kind_that_a_row_lacks_passes_its_share_on():
    rows = draw("ernie", marks_of(SIZES), 200)
    assert {len(row["target_positions"]) for row in rows} == {19}
    assert {UNITS[unit] for row in rows for unit in row["target_units"]} == {"word", "token"}


def test_an_entity_longer_than_the_budget_gives_way_to_other_words():
    entity = [WORD | ENTITY] + [WORD | IN_ENTITY] * 8
    for row in draw("ernie", entity + [WORD] * 9, 100, {"select.long_units": "skipped"}):
        assert len(row["target_positions"]) == 3
        assert min(row["target_positions"]) > 9


@pytest.mark.parametrize("recipe", ["bert-wwm", "albert", "spanbert", "ernie"])
def test_a_word_longer_than_the_budget_is_taken_whole_when_it_is_drawn_first(recipe):
    marks, long = marks_of([1, 1, 5, 1, 2, 1]), [3, 4, 5, 6, 7]
    rows = [row["target_positions"] for row in draw(recipe, marks, 3000)]
    assert_share(rows.count(long), len(rows), 1 / 6)
    assert all(row == long or (len(row) == 2 and not {*row} & {*long}) for row in rows)
    skipping = draw(recipe, marks, 3000, {"select.long_units": "skipped"})
    for row, other in zip(rows, skipping, strict=True):
        assert other["target_positions"] != long
        assert row in (long, other["target_positions"]) or recipe == "ernie"  # see below


@pytest.mark.parametrize(
    ("recipe", "size", "settings"),
    [("bert-wwm", 17, {}), ("bert-wwm", 9, {"select.cap": 8}), ("xlnet", 9, {"max_length": 32})],
)
def test_one_too_long_for_that_gives_some_of_its_tokens(recipe, size, settings):
    marks = marks_of([1, size, *[1] * (29 - size)])
    rows = [row["target_positions"] for row in draw(recipe, marks, 1000, settings)]
    assert set(map(len, rows)) == {5} and set().union(*rows) == set(range(1, 31))


def test_a_phrase_that_the_rows_edge_has_cut_is_drawn_as_a_phrase():
    rows = draw("ernie", [WORD | IN_PHRASE] * 2 + [WORD] * 15, 1000)
    taken = [row for row in rows if 2 in row["target_positions"]]
    assert_share(len(taken), len(rows), 1 / 16)
    assert {UNITS[row["target_units"][0]] for row in taken} == {"phrase"}


def test_a_word_has_a_chance_though_entities_never_leave_room_for_it():
    marks = [WORD | ENTITY] * 10 + marks_of([4, *[1] * 17])
    rows = draw("ernie", marks, 2000, {"select.shares": {"entity": 0.4, "word": 0.6}})
    rows = [set(row["target_positions"]) for row in rows]
    assert set(map(len, rows)) == {5}
    assert_share(sum(row >= {11, 12, 13, 14} for row in rows), len(rows), 1 / 28)


@pytest.mark.parametrize("recipe", ["bert-wwm", "albert", "spanbert", "ernie"])
def test_a_row_of_one_long_unit_falls_back_to_its_tokens(recipe):
    rows = draw(recipe, [WORD | ENTITY] + [IN_ENTITY] * 17, 100)
    assert {len(row["target_positions"]) for row in rows} == {3}


def test_stages_mask_tokens_then_phrases_then_entities():
    settings = {"select.stages": ["token", "phrase", "entity"]}
    split = []
    for stage in range(3):
        rows = [set(row["target_positions"]) for row in draw("ernie", MIXED, 200, settings, stage)]
        split.append(
            [any(0 < len(row & u) < len(u) for row in rows) for u in ({1, 2, 3}, {6, 7, 8, 9})]
        )
    assert split == [[True, True], [True, False], [False, True]]


@kernel
def _span_lengths(odds, rng, count):
    return [draw_span_length(odds, rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("recipe", "mean", "single", "longest"),
    [("spanbert", 3.797, 0.224, 10), ("albert", 1.636, 6 / 11, 3), ("xlnet", 2.19, 0.438, 5)],
)
def test_drawn_spans_have_the_papers_lengths(recipe, mean, single, longest):
    odds = Selection.of(load_recipe(recipe).select).spanning.odds
    lengths = np.array(_span_lengths(odds, generator(0), 200_000))
    assert lengths.mean() == pytest.approx(mean, abs=0.02)
    assert_share((lengths == 1).sum(), len(lengths), single)
    assert lengths.max() == longest


@pytest.mark.parametrize("recipe", ["albert", "spanbert"])
def test_the_edges_of_a_row_are_chosen_as_often_as_its_middle(recipe):
    rows = draw(recipe, [WORD] * 126, 4000)
    counts = Counter(position for row in rows for position in row["target_positions"])
    assert all(0.125 < counts[position] / len(rows) < 0.175 for position in range(1, 127))


def test_500_tokens_give_75_targets_unless_capped():
    assert len(draw("bert", [WORD] * 500, 1)[0]["target_positions"]) == 75
    assert len(draw("bert", [WORD] * 500, 1, {"select.cap": 20})[0]["target_positions"]) == 20


@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=40),
    st.sampled_from(["bert-wwm", "albert", "spanbert"]),
)
def test_the_budget_is_filled_without_splitting_a_word_that_fits(sizes, recipe):
    count = load_recipe(recipe).select.count
    budget = references.budget(count, 0.15, sum(sizes) + 2, sum(sizes), random.Random(0))
    for row in draw(recipe, marks_of(sizes), 5):
        chosen = set(row["target_positions"])
        spare = budget - len(chosen)
        if spare < 0:
            assert sorted(chosen) in positions_of(sizes) and len(sizes) > 1
            continue
        assert 0 <= spare < budget
        for word in map(set, positions_of(sizes)):
            assert (
                word <= chosen
                or len(word) > budget
                or (word.isdisjoint(chosen) and len(word) > spare)
            )
