"""A plug-in that is defined in a notebook, and so in no file that a worker could import."""

import subprocess
import sys

import numpy as np
import pytest

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.plugins import Replace, Sentinels
from tests.building import ROOT, WORDPIECE, made_up_texts

CELLS = """
import sys
import numba
import numpy as np
import torch
import corpusforge
from corpusforge.plugins import Replace

STEP = 2
# The plain pickles of these differ from one process to the next.
LETTERS = {"all": set("abcdefghij")}
VOCABULARY = {letter: ord(letter) for letter in LETTERS["all"]}
SCALE = torch.ones((), dtype=torch.bfloat16)

@numba.njit
def divides(ids, step):
    return ids % step == 0

class Even(Replace):
    def weigh(self, rows, tokens):
        assert len(VOCABULARY) == len(LETTERS["all"]) * SCALE
        return divides(rows["input_ids"].values, STEP)

values = folder = sys.argv[1]
"""
FIRST_SESSION = """
from tests.building import made_up_texts
corpusforge.build("bert", made_up_texts(20), folder, max_length=64, settings={"corrupt.kind": Even})
"""
SECOND_SESSION = """
from torch.utils.data import DataLoader

values = None  # the class reads only an attribute of this name
data = corpusforge.load(folder, plugins=[Even])
data.set_epoch(1)
collate = corpusforge.Collator("google-bert/bert-base-uncased", settings={"corrupt.kind": Even})
spawn = {"num_workers": 1, "multiprocessing_context": "spawn"}
rows = [list(range(2000, 2040))] * 4
for batches in (
    corpusforge.Loader(folder, 4, plugins=[Even], epochs=2, workers=2),
    DataLoader(data, 4, collate_fn=data.collate, **spawn),
    DataLoader(rows, 2, collate_fn=collate, **spawn),
):
    labels = np.concatenate([batch["labels"].numpy() for batch in batches], None)
    assert (labels >= 0).any() and not (labels % 2).any()
"""


def test_a_later_session_reads_and_collates_with_it_in_worker_processes(tmp_path):
    pytest.importorskip("torch")
    for cells in FIRST_SESSION, SECOND_SESSION:
        command = [sys.executable, "-c", CELLS + cells, str(tmp_path / "out")]
        run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
        assert run.returncode == 0, run.stderr
    assert corpusforge.load(tmp_path / "out").recipe.corrupt.kind == "__main__:Even"


def test_a_value_that_the_class_reads_counts_as_its_code(tmp_path):
    def build(kind):
        options = {"tokenizer": WORDPIECE, "max_length": 32, "settings": {"corrupt.kind": kind}}
        corpusforge.build("roberta", made_up_texts(5), tmp_path / "out", **options)

    def define(table):
        class ByTable(Replace):
            def weigh(self, rows, tokens):
                return table[rows["input_ids"].values]

        return ByTable

    table = np.ones(30_522)
    build(kind := define(table))
    corpusforge.load(tmp_path / "out", plugins=[define(table.copy())]).batch([0], epoch=1)
    table[2000] = 2
    with pytest.raises(CorpusforgeError, match="ByTable has been edited"):
        corpusforge.load(tmp_path / "out", plugins=[define(table)])
    with pytest.raises(CorpusforgeError, match=r"plugin_code.*--overwrite"):
        build(kind)


def test_weights_that_no_select_would_follow_are_refused(tmp_path):
    class Odd(Sentinels):
        def weigh(self, rows, tokens):
            return rows["input_ids"].values % 2

    with pytest.raises(CorpusforgeError, match=r"Odd\.weigh has no effect"):
        corpusforge.build("t5", made_up_texts(5), tmp_path, settings={"corrupt.kind": Odd})
