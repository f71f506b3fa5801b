import pytest

from corpusforge import CorpusforgeError
from corpusforge.recipes.files import bundled_recipes, load_recipe


def test_clearing_the_old_way_to_select_keeps_the_new_one():
    select = load_recipe("bert", {"select.shares": {"word": 1}, "select.unit": None}).select
    assert (select.unit, select.shares) == (None, {"word": 1})


def test_a_recipe_is_found_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.yaml").write_text(bundled_recipes()["albert"])
    assert load_recipe("~/mine.yaml") == load_recipe("albert")


@pytest.mark.parametrize(
    ("recipe", "key", "value"),
    [
        ("gpt2", "rows.negative_rate", 0.9),
        ("gpt2", "rows.parts", 3),
        ("gpt2", "corrupt.per", "span"),
        ("gpt2", "masks", "static"),
        ("bert", "train.sharing", "none"),
        ("bert", "text.special_tokens.start", "[CLS]"),
        ("albert", "select.span.p", 0.5),
        ("xlnet", "corrupt.mask", 0.5),
        ("ernie2", "tasks.distance.rows.short_rate", 0.2),
        ("ul2", "select", {"unit": "word"}),
        ("diffusion", "corrupt.keep", 0.1),
    ],
)
def test_a_setting_that_does_nothing_is_named(recipe, key, value):
    with pytest.raises(CorpusforgeError, match=rf"{key}\S* has no effect, as"):
        load_recipe(recipe, {key: value})


def test_keys_left_over_from_a_change_are_harmless_and_ones_own_are_not(tmp_path):
    assert load_recipe("bert", {"rows.kind": "halves"}).rows.short_rate == 0.1
    assert load_recipe("roberta", {"select": None, "model": "gpt"}).corruption is None
    mine, copied = tmp_path / "mine.yaml", bundled_recipes()["bert"]
    mine.write_text(copied.replace("kind: next_sentence", "kind: packed_sentences"))
    assert load_recipe(str(mine)).rows.kind == "packed_sentences"
    mine.write_text(copied.replace("negative_rate: 0.5", "negative_rate: 0.35"))
    assert load_recipe(str(mine), {"rows.kind": "packed_sentences"}).rows.cross_documents
    mine.write_text(mine.read_text().replace("kind: next_sentence", "kind: packed_sentences"))
    with pytest.raises(CorpusforgeError, match=r"rows\.negative_rate has no effect"):
        load_recipe(str(mine))


def test_a_value_of_an_unrelated_recipe_is_not_left_over(tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text(bundled_recipes()["gpt2"] + "corrupt: {per: span}\n")
    with pytest.raises(CorpusforgeError, match=r"corrupt\.per has no effect"):
        load_recipe(str(mine))


@pytest.mark.parametrize("kind", ["dialogue", "next_sentence", "sentence_order", "runs"])
def test_a_causal_model_is_not_taught_altered_text(kind):
    with pytest.raises(CorpusforgeError, match="model gpt learns from plain text"):
        load_recipe("gpt2", {"rows.kind": kind, "input.records": "dialogue"})


@pytest.mark.parametrize("form", ["{{{}}}", "[{}]"])
def test_aliases_that_multiply_are_refused(form, tmp_path):
    lines = ["a0: &a0 x"]
    for level in range(1, 11):
        items = (f"k{key}: " * (form != "[{}]") + f"*a{level - 1} " for key in range(9))
        lines.append(f"a{level}: &a{level} " + form.format(", ".join(items)))
    (tmp_path / "bomb.yaml").write_text("\n".join(lines))
    with pytest.raises(CorpusforgeError, match="over 10,000 values"):
        load_recipe(str(tmp_path / "bomb.yaml"))


def test_a_setting_changes_one_of_two_sections_that_share_an_anchor(tmp_path):
    tasks = "tasks: {a: {rows: &r {kind: reordering}}, b: {rows: *r}}"
    (tmp_path / "mine.yaml").write_text(f"tokenizer: x\n{tasks}")
    recipe = load_recipe(str(tmp_path / "mine.yaml"), {"tasks.a.rows.parts": 5})
    assert [task.rows.parts for task in recipe.tasks.values()] == [5, 3]
