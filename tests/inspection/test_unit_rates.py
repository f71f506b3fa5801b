"""How often each kind and length of unit is masked, against a count of the stored rows."""

import json
from collections import Counter

from typer.testing import CliRunner

import corpusforge
from corpusforge.cli import app
from corpusforge.marks import ENTITY, IN_ENTITY
from tests.building import built, shard_rows, term_lists
from tests.inspection.damage import findings, off
from tests.objectives.reading import true_ids, units


def test_the_rates_are_those_of_the_rows_in_the_terminal_the_json_and_the_page(tmp_path):
    settings = {"select.shares": {"entity": 0.4, "word": 0.6}}
    settings["text.entities"] = term_lists()["text.entities"]
    folder, tokens, targets = built("bert", settings=settings), Counter(), Counter()
    for row in shard_rows(folder):
        for unit in units(row, IN_ENTITY):
            if true_ids(row)[unit[0]] > 103:
                kind = "entity" if row["marks"][unit[0]] & (ENTITY | IN_ENTITY) else "word"
                tokens[kind, str(len(unit))] += len(unit)
                targets[kind, str(len(unit))] += len({*unit} & {*row["target_positions"]})
    command = ["inspect", str(folder), "--html", str(tmp_path / "page.html")]
    [train, _] = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["sections"]
    found = {f["name"][:-6]: f for f in train["findings"] if f["name"].endswith(" rates")}
    assert {
        (kind, length): (own["tokens"], own["targets"])
        for kind, finding in found.items()
        for length, own in finding["values"]["by_length"].items()
    } == {key: (tokens[key], targets[key]) for key in tokens}
    assert (found["entity"]["verdict"], found["word"]["verdict"]) == ("look", "info")
    for shown in CliRunner().invoke(app, command).stdout, (tmp_path / "page.html").read_text():
        assert all(finding["found"] in shown for finding in found.values())


def test_long_words_in_short_rows_are_reported_only_if_they_are_skipped():
    skipping = built("bert-wwm", settings={"select.long_units": "skipped"}, max_length=12)
    assert "seldom or never at length" in findings(skipping)["word rates"].promised
    folder = built("bert-wwm", max_length=12)
    rates = findings(folder)["word rates"]
    assert rates.verdict == "info" and rates.values["by_length"]["4"]["rate"] > 0.1
    assert not off(folder) and not corpusforge.inspect(skipping).failures
