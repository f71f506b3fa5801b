"""Analysers, dictionaries and span columns through a whole build, in worker processes too."""

from itertools import pairwise

import numpy as np
import pytest
import tokenizers

import corpusforge
from corpusforge.engine.inputs import raw
from corpusforge.engine.verify import verify
from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PHRASE, WORD
from corpusforge.report.summary import summarise
from tests.building import made_up_texts, shard_rows, term_lists, write_jsonl
from tests.engine.support import build, contents
from tests.units.marked import list_file, needs_model


def marked_runs(folder, begins, continues):
    """The text of each marked unit in the training rows, without spaces."""
    library, found = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")), set()
    for row in shard_rows(folder):
        ids, marks = np.array(row["input_ids"]), np.array(row["marks"])
        ids[row["target_positions"]] = row["target_ids"]
        inside = marks & continues != 0 if continues else marks & WORD == 0
        for first, last in pairwise([*np.flatnonzero(~inside), len(ids)]):
            if marks[first] & begins:
                found.add(
                    library.decode(ids[first:last].tolist()).replace(" ", "").replace("#", "")
                )
    return found


@needs_model
def test_ernie2_with_its_own_spacy_pipeline_in_two_processes(tmp_path, out, monkeypatch):
    monkeypatch.setattr(raw, "_SLOW_SLICE_BYTES", 200)
    text = "Marie Curie moved to New York in {}. She rented a small apartment. The rent was high."
    source = write_jsonl(tmp_path / "in.jsonl", [text.format(1900 + n) for n in range(8)])
    manifest = corpusforge.build("ernie2", source, out, workers=2, validation=0)
    corpusforge.build("ernie2", source, tmp_path / "one", workers=1, validation=0)
    corpusforge.build("ernie", out, tmp_path / "ernie", workers=1, validation=0)

    assert len(manifest.corpus.parts) > 2 and contents(out) == contents(tmp_path / "one")
    assert {"mariecurie", "newyork"} <= marked_runs(tmp_path / "ernie", ENTITY, IN_ENTITY)
    assert "asmallapartment" in marked_runs(tmp_path / "ernie", PHRASE, IN_PHRASE)


@pytest.mark.parametrize("names", [None, "jieba"], ids=["threads", "processes"])
def test_a_dictionary_reaches_the_workers(tmp_path, out, monkeypatch, names):
    monkeypatch.setattr(raw, "SLICE_BYTES", 200)
    monkeypatch.chdir(tmp_path)
    list_file(tmp_path, "量子退火")
    texts = [f"图书馆今天关门。我们做量子退火。第{n}天。" for n in range(8)]
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    settings = {"text.entities": names, "text.dictionary": "list.txt", "rows.kind": "halves"}
    manifest = corpusforge.build("bert-wwm-zh", source, out, workers=2, settings=settings)
    corpusforge.build("bert-wwm-zh", source, tmp_path / "one", workers=1, settings=settings)

    words = marked_runs(out, WORD, 0)
    assert len(manifest.corpus.parts) > 2 and contents(out) == contents(tmp_path / "one")
    assert {"量子退火", "图书馆", "今天"} <= words and "量子" not in words


def test_a_column_of_spans_becomes_the_entities(tmp_path, out):
    records = [
        {"text": f"🙂 Lake Tarn {text}", "names": [[2, 11]]} for text in made_up_texts(20, 3)
    ]
    settings = {**term_lists(), "text.entities": "field:names"}
    build(write_jsonl(tmp_path / "in.jsonl", records), out, "ernie", settings, workers=2)
    assert marked_runs(out, ENTITY, IN_ENTITY) == {"laketarn"}


def test_pairs_of_which_none_is_held_out_still_give_a_summary(source, tmp_path, out):
    pairs = write_jsonl(tmp_path / "p.jsonl", [{"query": "tide", "title": "boats", "grade": 0}])
    settings = {**term_lists(), "tasks.relevance.rows.file": str(pairs)}
    manifest = build(source, out, "ernie2", settings)

    assert manifest.counts["validation"]["relevance"].text_tokens == 0
    assert "Task relevance has no validation rows" in str(summarise(manifest))
    assert verify(out) == []
