import json
import re
import shutil
import struct
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tensorboardX.proto.event_pb2 import Event
from transformers import AutoModel, AutoModelForPreTraining, AutoTokenizer
from typer.testing import CliRunner

from corpusforge import CorpusforgeError, build
from corpusforge.cli import app
from corpusforge.recipes.recipe import Train
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import learning_rate_at
from corpusforge.trainers.logs import read_history
from corpusforge.trainers.pretraining import Design
from tests.building import BPE, ROOT, UNIGRAM, WORDPIECE, made_up_texts, write_jsonl
from tests.trainers.support import dataset, small_tokenizer, train_briefly

ONE_STEP = {"steps": 1}


def events(path):
    data = path.read_bytes()
    while data:
        [size] = struct.unpack_from("Q", data)
        yield Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]


def test_the_command_leaves_a_model_logs_and_a_plot(tmp_path):
    command = ["train", str(dataset("bert")), "-o", str(tmp_path), "--size", "tiny", "--steps", "3"]
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 0, result.exception
    assert [line.split()[0] for line in result.stdout.splitlines()] == [
        "validation",
        "masked",
        "next_sentence",
    ]
    assert "tokens/s" in result.stderr
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    [log] = (tmp_path / "tensorboard").iterdir()
    logged = {(e.step, v.tag): v.simple_value for e in events(log) for v in e.summary.value}
    last = read_history(tmp_path)[-1]
    assert logged[3, "validation/masked/loss"] == pytest.approx(last["masked/loss"])
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout) == last
    assert len(transformers.pipeline("fill-mask", str(tmp_path))("The [MASK] rose.")) == 5


@pytest.mark.usefixtures("no_plots")
def test_each_folder_has_its_own_validation_loss_or_is_named(tmp_path, capsys):
    folders = [dataset("bert"), dataset("bert", max_length=24), tmp_path / "other"]
    source = write_jsonl(tmp_path / "other.jsonl", made_up_texts(20, seed=1))
    tokenizer = small_tokenizer("bert", "made-up", 60)
    build("bert", source, folders[2], tokenizer=tokenizer, max_length=32, validation=0)
    together = train_briefly(folders, tmp_path / "all", ONE_STEP)[0]

    assert f"{folders[2]} has no validation split" in capsys.readouterr().err
    assert not any(str(folders[2]) in key for key in together)
    for number, folder in enumerate(folders[:2]):
        alone = train_briefly(folder, tmp_path / str(number), ONE_STEP)[0]["masked/loss"]
        assert together[f"{folder}: masked/loss"] == pytest.approx(alone)
        assert together["masked/loss"] != alone


def test_help_needs_no_torch_and_training_without_it_names_the_package():
    program = (
        "import sys; from corpusforge.cli import main; assert 'torch' not in sys.modules; "
        "sys.modules['torch'] = None; main()"
    )
    command = [sys.executable, "-c", program, "train", "data", "-o", "run"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.stderr == "error: training needs torch: pip install torch\n"


@pytest.mark.usefixtures("no_plots")
class TestSavedModels:
    @pytest.mark.parametrize(
        ("recipe", "pair", "types"),
        [
            ("bert", "[CLS] tide [SEP] rose [SEP]", [0, 0, 0, 1, 1]),
            ("albert", "[CLS] tide [SEP] rose [SEP]", [0, 0, 0, 1, 1]),
            ("electra", "[CLS] tide [SEP] rose [SEP]", [0, 0, 0, 1, 1]),
            ("ernie2", "[CLS] tide [SEP] rose [SEP]", [0, 0, 0, 1, 1]),
            ("spanbert", "[CLS] tide [SEP] rose [SEP]", [0, 0, 0, 1, 1]),
            ("roberta", "[CLS] tide [SEP] rose [SEP]", None),
            ("modernbert", "[CLS] tide [SEP] rose [SEP]", None),
            ("xlnet", "tide [SEP] rose [SEP] [CLS]", [0, 0, 1, 1, 2]),
            ("gpt", "tide rose", None),
            ("gpt2", "tide rose", None),
            ("mntp", "tide rose", None),
            ("diffusion", "[CLS] tide [SEP] rose [SEP]", None),
        ],
    )
    def test_the_tokenizer_feeds_the_model_and_the_run_continues(
        self, recipe, pair, types, tmp_path
    ):
        first = train_briefly(dataset(recipe), tmp_path / "first", ONE_STEP)
        tokenizer = AutoTokenizer.from_pretrained(tmp_path / "first")
        encoded = tokenizer("Tide", "rose")
        assert tokenizer.convert_ids_to_tokens(encoded.input_ids) == pair.split()
        assert encoded.get("token_type_ids") == types
        inputs = tokenizer(
            ["tide " * 99, "rose"], padding=True, truncation=True, return_tensors="pt"
        )
        assert AutoModel.from_pretrained(tmp_path / "first")(**inputs)[0].shape == (2, 32, 32)

        second = train_briefly(
            dataset(recipe), tmp_path / "second", ONE_STEP, start=tmp_path / "first"
        )
        assert second[0] | {"step": 1} == pytest.approx(first[-1])

    @pytest.mark.parametrize(
        ("recipe", "name"),
        [
            ("bert", BPE),
            ("roberta", UNIGRAM),
            ("albert", WORDPIECE),
            ("gpt2", "openai-community/gpt2"),
        ],
    )
    def test_any_tokenizer_with_any_family(self, recipe, name, tmp_path):
        folder = dataset(recipe, tokenizer=name, validation=0)
        train_briefly(folder, tmp_path, ONE_STEP | {"batch_size": 1})
        ours, theirs = AutoTokenizer.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(name)
        text = "Unrepeatable kayaking, naïvely."
        for key in "input_ids", "offset_mapping":
            ours_gives, theirs_gives = (
                t(text, return_offsets_mapping=True) for t in (ours, theirs)
            )
            assert ours_gives[key] == theirs_gives[key]
        model, report = AutoModelForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
        assert not report["missing_keys"]
        inputs = ours([text, "a"], [text, "b"], padding=True, return_tensors="pt")
        assert model(**inputs)[0].isfinite().all()

    def test_an_encoder_gets_a_padding_token_if_its_tokenizer_has_none(self, tmp_path):
        source = (dataset("bert") / "tokenizer.json").read_text()
        (tmp_path / "tokenizer.json").write_text(source.replace("[PAD]", "[NONE]"))
        folder = dataset("roberta", tokenizer=str(tmp_path / "tokenizer.json"))
        train_briefly(folder, tmp_path / "run", ONE_STEP)
        tokenizer = AutoTokenizer.from_pretrained(tmp_path / "run")
        model = AutoModel.from_pretrained(tmp_path / "run")
        padded = model(**tokenizer(["tide", "tide rose"], padding=True, return_tensors="pt"))[0]
        alone = model(**tokenizer("tide", return_tensors="pt"))[0]
        torch.testing.assert_close(padded[:1, :3], alone)

    def test_a_token_of_the_text_does_not_become_the_model_s_padding(self, tmp_path):
        train_briefly(
            dataset("roberta", settings={"text.special_tokens.pad": "."}), tmp_path, ONE_STEP
        )
        tokenizer = AutoTokenizer.from_pretrained(tmp_path)
        assert tokenizer.pad_token_id not in tokenizer("The tide rose.").input_ids

    def test_a_causal_tokenizer_starts_text_as_the_rows_start(self, tmp_path):
        folder = dataset("gpt2", settings={"text.special_tokens.start": "[CLS]"})
        train_briefly(folder, tmp_path, ONE_STEP)
        tokenizer = AutoTokenizer.from_pretrained(tmp_path)
        assert tokenizer.convert_ids_to_tokens(tokenizer("tide").input_ids) == ["[CLS]", "tide"]
        assert tokenizer.bos_token == "[CLS]"

    @pytest.mark.parametrize("sharing", ["attention", "feed_forward", "none"])
    def test_albert_still_shares_after_it_is_continued(self, sharing, tmp_path):
        train_briefly(dataset("albert"), tmp_path / "first", ONE_STEP | {"sharing": sharing})
        train_briefly(dataset("albert"), tmp_path / "second", ONE_STEP, start=tmp_path / "first")
        groups = AutoModel.from_pretrained(tmp_path / "second").encoder.albert_layer_groups
        a, b = (group.albert_layers[0] for group in groups)
        assert torch.equal(a.attention.key.weight, b.attention.key.weight) == (
            sharing == "attention"
        )
        assert torch.equal(a.ffn.weight, b.ffn.weight) == (sharing == "feed_forward")

    def test_albert_continues_with_the_trained_one_of_a_released_file_s_biases(self, tmp_path):
        start = tmp_path / "first"
        first = train_briefly(dataset("albert"), start)
        weights = load_file(start / "model.safetensors")
        [bias] = (weights[key] for key in weights if re.fullmatch(r"pred\w+(.decoder)?.bias", key))
        weights |= {"predictions.bias": bias, "predictions.decoder.bias": torch.zeros_like(bias)}
        save_file(weights, start / "model.safetensors", {"format": "pt"})

        second = train_briefly(dataset("albert"), tmp_path / "second", ONE_STEP, start=start)
        assert second[0]["loss"] == pytest.approx(first[-1]["loss"])
        head = Design(Data([str(dataset("albert"))]), None, {}, start).build().model.predictions
        assert head.bias is head.decoder.bias  # DDP fails on a parameter that no loss uses

    def test_electra_continues_with_a_generator_kept_elsewhere(self, tmp_path):
        start, generator = tmp_path / "first", tmp_path / "generator"
        first = train_briefly(dataset("electra"), start, ONE_STEP)
        (start / "generator").rename(generator)
        options = {"start": start, "generator": generator}
        second = train_briefly(dataset("electra"), tmp_path / "second", ONE_STEP, **options)
        assert second[0]["loss"] == pytest.approx(first[-1]["loss"])
        anew = train_briefly(dataset("electra"), tmp_path / "third", ONE_STEP, start=start)
        assert anew[0]["masked/loss"] != second[0]["masked/loss"]

    def test_elmo_continues_on_the_same_words_only(self, tmp_path):
        start = tmp_path / "first"
        first = train_briefly(dataset("elmo"), start, ONE_STEP)
        second = train_briefly(dataset("elmo"), tmp_path / "second", ONE_STEP, start=start)
        assert second[0]["loss"] == pytest.approx(first[-1]["loss"])
        with pytest.raises(CorpusforgeError, match="different vocabularies"):
            train_briefly(dataset("elmo", documents=10), tmp_path / "third", start=start)

    def test_a_model_of_two_token_types_learns_dialogues_and_seven_tasks(self, tmp_path):
        start = tmp_path / "first"
        train_briefly(dataset("ernie"), start, ONE_STEP)
        train_briefly(dataset("ernie2"), tmp_path / "tasks", start=start)
        config = AutoModel.from_pretrained(tmp_path / "tasks").config
        assert (config.type_vocab_size, config.task_type_vocab_size) == (3, 7)
        both = [dataset("ernie"), dataset("ernie-dialogue")]
        history = train_briefly(both, tmp_path / "both", start=start, weights=[1, 1])
        trained = {key for entry in history if entry["split"] == "train" for key in entry}
        assert {"masked/loss", "next_sentence/loss", "dialogue/loss"} <= trained
        assert "dialogue_head.weight" in load_file(tmp_path / "both" / "heads.safetensors")

    def test_a_model_that_does_not_fit_the_data_is_refused(self, tmp_path):
        start = tmp_path / "first"
        train_briefly(
            dataset("bert"), start, ONE_STEP, settings={"config.max_position_embeddings": 32}
        )
        shutil.copytree(start, tmp_path / "cut")
        (tmp_path / "cut" / "model.safetensors").write_bytes(b"cut off")
        for folder, model, message in [
            (dataset("bert", max_length=40), start, "32 positions.*--max-length 32"),
            (dataset("bert", tokenizer=BPE, validation=0), start, "different vocabularies"),
            (dataset("gpt2"), start, "built for gpt"),
            (dataset("bert"), tmp_path / "missing", "no finished run"),
            (dataset("bert"), tmp_path / "cut", "cannot load the weights"),
        ]:
            with pytest.raises(CorpusforgeError, match=message):
                train_briefly(folder, tmp_path / "second", start=model)
        assert not (tmp_path / "second").exists()


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("bert", "--size huge", "no size huge: choose from tiny, small, base, large"),
        ("gpt3", "--size 175b", "GiB with its optimizer"),
        ("bert", "--size tiny --from bert-base-uncased", "leave out --size"),
        ("bert", "--set select.rate=0.2", "unknown key select.rate"),
        ("bert", "--set train.warmup=2", "train.warmup is 2"),
        ("bert", "--learning-rate nan", "train.learning_rate is nan"),
        ("bert", "--set config.depth=3", "BertConfig has no key depth"),
        ("bert", "--set config.hidden_size=100", "gives no valid model"),
        ("bert", "--weight 1 --weight 2", "one --weight for each"),
        ("bert", "--temperature 2", "temperature is the power of each size"),
        ("bert", "--weight 1 --temperature 0.5", "not both"),
        ("bert", "--epochs 1 --steps 2", "--epochs or --steps, not both"),
        ("bert", "--epochs 0", "--epochs must be above 0"),
        ("bert", "--skip-steps 5:5", "two rising steps"),
        ("bert", "--generator x", "--generator is for"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(recipe, options, message, tmp_path):
    command = ["train", str(dataset(recipe)), "-o", str(tmp_path / "run"), *options.split()]
    error = CliRunner().invoke(app, command).exception
    assert isinstance(error, CorpusforgeError)
    assert message in str(error)
    assert "\n" not in str(error)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("decay", ["linear", "cosine"])
def test_the_schedule_is_that_of_transformers_but_wastes_no_step(decay):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    [theirs] = transformers.get_scheduler(decay, optimizer, 10, 100).lr_lambdas
    ours = Train(steps=100, learning_rate=1.0, warmup=0.1, decay=decay)
    expected = [theirs(step + (step < 10)) for step in range(100)]
    assert [learning_rate_at(step, ours) for step in range(100)] == pytest.approx(expected)


@pytest.mark.parametrize(("cooldown", "falling"), [(0.2, 20), (1, 90), (0, 1)])
def test_warmup_stable_decay_is_that_of_transformers(cooldown, falling):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    [theirs] = transformers.get_wsd_schedule(
        optimizer, 10, falling, 100, decay_type="linear"
    ).lr_lambdas
    ours = Train(steps=100, learning_rate=1.0, warmup=0.1, decay="wsd", cooldown=cooldown)
    expected = [theirs(step + (step < 10)) for step in range(100)]
    assert [learning_rate_at(step, ours) for step in range(100)] == pytest.approx(expected)


def test_a_run_that_begins_by_skipping_has_nothing_to_plot_yet(tmp_path):
    history = train_briefly(dataset("gpt2", validation=0), tmp_path, skip_steps=[range(3)])
    assert [entry["split"] for entry in history] == ["skipped"] * 3 + ["train"] * 3
    assert (tmp_path / "loss.png").exists()
