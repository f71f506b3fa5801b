from corpusforge.recipe_files import bundled_recipes, load_recipe


def test_clearing_the_old_way_to_select_keeps_the_new_one():
    select = load_recipe("bert", {"select.shares": {"word": 1}, "select.unit": None}).select
    assert (select.unit, select.shares) == (None, {"word": 1})


def test_a_recipe_is_found_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.yaml").write_text(bundled_recipes()["albert"])
    assert load_recipe("~/mine.yaml") == load_recipe("albert")
