"""Runs that release 0.1.0 stored, which every later release must finish. Never train them again.

`stopped` has the checkpoints after two steps of four, and `finished` the same runs left unbroken.
"""

import shutil
from pathlib import Path

import pytest

from corpusforge.reading.folders import Folder
from corpusforge.text.settings import Text

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402

from corpusforge.trainers.pretraining import train  # noqa: E402
from corpusforge.trainers.tasks.classify import Classify  # noqa: E402
from corpusforge.trainers.tasks.evaluation import evaluate  # noqa: E402
from corpusforge.trainers.tasks.finetuning import Schedule, finetune  # noqa: E402
from corpusforge.trainers.tokenizer import RunTokenizer  # noqa: E402

STORED = Path(__file__).with_name("version-1")
SHAPES = {
    "bert-wwm": {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "max_position_embeddings": 32,
    },
    "xlnet": {"d_model": 8, "d_inner": 8, "n_layer": 1},
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "runs", tmp_path / "runs"))
    monkeypatch.setattr("corpusforge.trainers.loop.plot_losses", lambda folder, history: None)


def run(name, folder):
    if name == "classify":
        files, schedule = ["moods.csv"] * 2, Schedule(2, 2, 1e-2)
        return finetune(name, "finished/bert-wwm", *files, folder, schedule=schedule)
    if name == "albert":  # from a file with two output biases, as the released ones have
        settings = {"train.steps": 4, "train.batch_size": 2, "train.learning_rate": 1e-2}
        return train(STORED / "bert-wwm", folder, start=name, settings=settings, checkpoint_every=2)
    settings = {f"config.{key}": value for key, value in SHAPES[name].items()}
    settings |= {"train.steps": 4, "train.batch_size": 2}
    return train(STORED / name, folder, size="tiny", settings=settings, checkpoint_every=2)


@pytest.mark.parametrize("name", [*SHAPES, "classify", "albert"])
def test_a_stopped_run_ends_with_the_weights_that_it_would_have_had(name, capsys):
    run(name, f"stopped/{name}")

    assert "Resuming after step 2." in capsys.readouterr().err
    weights = [load_file(f"{state}/{name}/model.safetensors") for state in ("stopped", "finished")]
    if name == "albert":  # its biases are now one, with the values of the one that was used
        weights[1]["predictions.bias"] = weights[1].pop("predictions.decoder.bias")
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)


def test_a_fine_tuned_model_gives_the_logits_that_it_gave_then(monkeypatch):
    logits, judge = [], Classify.judge
    monkeypatch.setattr(Classify, "judge", lambda task, own: logits.extend(own) or judge(task, own))
    _, predictions = evaluate("classify", "finished/classify", "moods.csv")

    assert [row["label"] for row in predictions] == ["good", "bad"] * 2
    then = [
        [0.008691278, -0.009821041],
        [0.008692401, -0.009819901],
        [0.008686366, -0.009825202],
        [0.008689289, -0.009823271],
    ]
    assert [rows[0].tolist() for rows in logits] == [pytest.approx(row, abs=1e-7) for row in then]


def test_a_stored_folder_keeps_a_padding_token_that_is_also_text():
    folder = Folder(STORED / "bert-wwm")
    manifest, stop = folder.manifest, folder.tokenizer.ids["."]
    recipe = manifest.recipe.model_copy(update={"text": Text(special_tokens={"pad": "."})})
    ids = manifest.special_ids | {"pad": stop}
    folder.manifest = manifest.model_copy(update={"special_ids": ids, "recipe": recipe})

    assert RunTokenizer([folder], "masked", None).token_ids["pad_token_id"] == stop
