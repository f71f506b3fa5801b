import pytest
from typer.testing import CliRunner

import corpusforge
from corpusforge.cli import app
from corpusforge.errors import CorpusforgeError
from corpusforge.text.tokenizer import Tokenizer
from tests.building import WORDPIECE, made_up_texts, shard_rows, write_jsonl


def mine(*arguments):
    result = CliRunner().invoke(app, ["terms", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return [line.split("\t")[0] for line in arguments[2].read_text("utf-8").splitlines()]


def test_mined_lists_drive_an_ernie_build(tmp_path):
    corpus = write_jsonl(tmp_path / "a.jsonl", made_up_texts(100))
    lists = {kind: tmp_path / f"{kind}.txt" for kind in ("entities", "phrases")}
    assert mine(corpus, "-o", lists["entities"], "--limit", 1) == ["Lake Tarn"]
    assert "old stone bridge" in mine(corpus, "-o", lists["phrases"], "--kind", "phrases")

    settings = {f"text.{kind}": f"terms:{path}" for kind, path in lists.items()}
    settings["select.unit"] = "entity"
    out = tmp_path / "out"
    corpusforge.build("ernie", corpus, out, tokenizer=WORDPIECE, settings=settings, workers=1)
    vocabulary = Tokenizer.load(WORDPIECE).spec["model"]["vocab"]
    rows = [row["target_ids"] for row in shard_rows(out)]
    lakes, tarns = ([row.count(vocabulary[piece]) for row in rows] for piece in ("lake", "tar"))
    assert lakes == tarns  # the two words are masked together
    assert sum(lakes) > 10


def test_a_list_is_replaced_only_on_request(tmp_path):
    corpus, path = write_jsonl(tmp_path / "a.jsonl", made_up_texts(30)), tmp_path / "terms.txt"
    path.write_text("mine")
    with pytest.raises(CorpusforgeError, match="--overwrite"):
        mine(corpus, "-o", path)
    assert path.read_text() == "mine"
    assert "Lake Tarn" in mine(corpus, "-o", path, "--overwrite")


def test_the_output_may_be_in_a_new_folder_but_may_not_be_one(tmp_path):
    corpus, path = write_jsonl(tmp_path / "a.jsonl", made_up_texts(30)), tmp_path / "new" / "t.txt"
    assert "Lake Tarn" in mine(corpus, "-o", path)
    with pytest.raises(CorpusforgeError, match="not a folder"):
        mine(corpus, "-o", path.parent, "--overwrite")
    assert list(path.parent.iterdir()) == [path]
