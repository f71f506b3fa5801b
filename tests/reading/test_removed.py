"""The list of removed documents, where only copies have a match."""

import json

from typer.testing import CliRunner

import corpusforge
from corpusforge.cli import app
from tests.building import made_up_texts, write_jsonl


def test_documents_that_were_not_chosen_are_listed_without_a_match(tmp_path):
    texts = made_up_texts(8)
    records = [{"text": text, "n": n, "url": f"u{n}"} for n, text in enumerate([*texts, texts[5]])]
    source, out = write_jsonl(tmp_path / "in.jsonl", records), str(tmp_path / "out")
    choices = {"where": "n > 0", "exclude": {"url": ["u2"]}, "dedup": "exact"}
    corpusforge.build("bert", source, out, max_length=128, validation=0, workers=1, **choices)

    found = [
        (o.document, why, match and match.document) for o, why, match in corpusforge.removed(out)
    ]
    assert found == [(0, "where", None), (2, "exclude", None), (8, "exact", 5)]
    listed = CliRunner().invoke(app, ["inspect", out, "--removed"]).stdout.splitlines()
    assert [json.loads(line)["match"] is None for line in listed] == [True, True, False]
    report = CliRunner().invoke(app, ["inspect", out], catch_exceptions=False).stdout
    assert "url u8 copies in.jsonl, record 6" in report
