"""Data that release 0.3.0 stored, which every later release must open. Never build it again.

`corpus` has 32 scored documents of `made_up_texts`, less a copy and a takedown. The other folders
are built from it. `runs/stopped` has checkpoints after two steps, and `runs/finished` the same runs
left unbroken.
"""

import json
import shutil
from itertools import islice
from pathlib import Path

import pytest
import xxhash
from typer.testing import CliRunner

import corpusforge
from corpusforge.cli import app
from corpusforge.store.manifest import read_manifest
from tests.stored.test_pins import feed

STORED = Path(__file__).with_name("version-3")
EXPECTED = json.loads((STORED / "expected.json").read_bytes())


@pytest.fixture(autouse=True)
def among_the_folders(monkeypatch):
    monkeypatch.chdir(STORED)  # a plan names its folders from there


@pytest.mark.parametrize("name", EXPECTED["folders"])
def test_a_folder_is_sound(name):
    assert read_manifest(name).format_version == 3
    assert CliRunner().invoke(app, ["verify", name]).exit_code == 0


@pytest.mark.parametrize("name", EXPECTED["loaders"])
def test_a_loader_state_goes_on_with_the_same_batches_and_remembers_its_past(name):
    case, digest = EXPECTED["loaders"][name], xxhash.xxh3_64()
    loader = corpusforge.Loader(case["data"], 2, tensors="numpy", **case["options"])
    loader.load_state_dict(case["state"])
    for batch in islice(loader, 4):
        feed(digest, batch)

    assert digest.hexdigest() == case["batches"]
    assert [[source, row] for source, row, _ in loader.trace(1)] == case["rows of step 1"]


def test_fields_removals_and_the_split_pass_to_a_new_build(tmp_path):
    new = corpusforge.build("gpt2", "corpus", tmp_path / "out", max_length=32, where="score >= 1")

    removed = [(own.origin.record, own.reason) for own in corpusforge.removed(tmp_path / "out")]
    assert removed == list(map(tuple, EXPECTED["removed"]))
    assert new.corpus.total("held_out_tokens") == EXPECTED["held out tokens"]
    corpusforge.Loader(["good", tmp_path / "out"], 2, tensors="numpy")  # no leak is found


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_stopped_run_ends_with_the_weights_that_it_would_have_had(name, tmp_path, capsys):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    from corpusforge.trainers.pretraining import train

    run, case = shutil.copytree(f"runs/stopped/{name}", tmp_path / "run"), EXPECTED["runs"][name]
    train(case["data"], run, size="tiny", settings=case["settings"], checkpoint_every=2)

    assert "Resuming after step 2." in capsys.readouterr().err
    weights = [load_file(f / "model.safetensors") for f in (run, STORED / "runs/finished" / name)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)
