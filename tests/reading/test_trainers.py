"""The data in other people's loops: DataLoader, Trainer, torchrun and Lightning."""

import json
from itertools import islice

import lightning
import pytest
import torch
import transformers
from torch.utils.data import DataLoader, Subset

from corpusforge import CorpusforgeError, Loader, load
from tests.building import built
from tests.reading.recording import arguments, falling_rate, through_trainer
from tests.reading.support import global_batches, loader, rows_in, with_shards
from tests.reading.test_packing import tiny
from tests.torchrun import torchrun

pytestmark = pytest.mark.filterwarnings("ignore")  # advice on workers, loggers and GPUs


def sixty_four():
    return with_shards(30, 34)


def assert_each_row_once_an_epoch_with_that_epoch_s_mask(steps):
    assert len(steps) == 12
    for epoch in range(3):
        seen = [row for step in steps[4 * epoch : 4 * epoch + 4] for row in step]
        assert sorted(seen) == sorted(rows_in(load(sixty_four()).batch(range(64), epoch)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def unbroken(run):
    return through_trainer(load(sixty_four()), run / "one", 16)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_persistent_workers_follow_set_epoch(start):
    data = load(sixty_four())
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": start}
    batches = DataLoader(data, 64, collate_fn=data.collate, pin_memory=True, **options)
    for epoch in range(2):
        data.set_epoch(epoch)
        assert list(map(rows_in, batches)) == [rows_in(data.batch(range(64), epoch))]


def test_trainer_draws_new_masks_in_each_epoch(unbroken):
    assert_each_row_once_an_epoch_with_that_epoch_s_mask(unbroken)
    assert len({row for step in unbroken for row in step}) == 3 * 64


@pytest.mark.parametrize(("step", "workers"), [(3, 0), (4, 0), (6, 2), (8, 1), (11, 0)])
def test_trainer_resumes_with_the_same_rows_and_masks(run, unbroken, tmp_path, step, workers):
    options = {"dataloader_num_workers": workers, "dataloader_persistent_workers": workers > 0}
    checkpoint = run / "one" / f"checkpoint-{step}"
    resumed = through_trainer(load(sixty_four()), tmp_path, 16, checkpoint, **options)
    assert resumed == unbroken[step:]


def test_trainer_moves_a_rate_along(tmp_path):
    data = load(sixty_four(), rate=lambda step: 0.5 if step < 4 else 0.1)
    steps = through_trainer(data, tmp_path, 16, save_strategy="no")
    for epoch, rate in enumerate([0.5, 0.1, 0.1]):
        expected = rows_in(load(sixty_four(), rate=rate).batch(range(64), epoch))
        assert {row for step in steps[4 * epoch : 4 * epoch + 4] for row in step} == set(expected)


@pytest.mark.parametrize(("workers", "accumulated"), [(0, 1), (2, 2)])
def test_a_rate_meets_each_step_exactly_and_so_after_a_resume(tmp_path, workers, accumulated):
    data = load(sixty_four(), rate=falling_rate)
    options = {"gradient_accumulation_steps": accumulated, "num_train_epochs": 2}
    ahead = {"dataloader_num_workers": workers, "dataloader_persistent_workers": workers > 0}
    batches = through_trainer(data, tmp_path, 16 // accumulated, **options | ahead)
    assert len(batches) == 8 * accumulated
    for number, batch in enumerate(batches):
        step = number // accumulated
        due = load(sixty_four(), rate=falling_rate(step)).batch(range(64), step // 4)
        assert set(batch) <= set(rows_in(due))
    resumed = through_trainer(
        data, tmp_path, 16 // accumulated, tmp_path / "checkpoint-2", **options
    )
    assert resumed == batches[2 * accumulated :]


def test_stages_change_at_their_step_even_if_training_rows_are_evaluated(tmp_path):
    data = load(built("bert-wwm", settings={"select.stages": ["token", "word"]}))
    options = {"max_steps": 6, "eval_strategy": "steps", "eval_steps": 1, "save_strategy": "no"}
    batches = through_trainer(data, tmp_path, 8, held_out=Subset(data, range(16)), **options)
    assert len(batches) == 6
    for step, batch in enumerate(batches):
        data.set_stage(step // 3)
        assert set(batch) <= set(rows_in(data.batch(range(len(data)))))


def test_two_processes_take_over_from_one_and_hand_back(run, unbroken, tmp_path):
    first = loader(sixty_four(), 16, epochs=3)
    before = list(map(rows_in, islice(first, 3)))
    (run / "state.json").write_text(json.dumps(first.state_dict()))
    result = torchrun("tests.reading.recording", sixty_four(), run)
    assert result.returncode == 0, result.stderr
    ranks = [json.loads((run / f"{rank}.json").read_text()) for rank in range(2)]

    def joined(name):
        return [left + right for left, right in zip(ranks[0][name], ranks[1][name], strict=True)]

    assert ranks[0]["state"] == ranks[1]["state"]
    after = global_batches(sixty_four(), 16, state=ranks[0]["state"], epochs=3)
    assert before + joined("loader") + after == global_batches(sixty_four(), 16, epochs=3)
    assert_each_row_once_an_epoch_with_that_epoch_s_mask(joined("trainer"))
    assert joined("trainer") == unbroken and joined("resumed") == unbroken[6:]
    scheduled = through_trainer(load(sixty_four(), rate=falling_rate), tmp_path / "rate", 16)
    assert joined("scheduled") == scheduled != unbroken
    checkpoint = run / "two" / "checkpoint-5"
    assert through_trainer(load(sixty_four()), tmp_path, 16, checkpoint) == unbroken[5:]


@pytest.mark.parametrize(
    ("recipe", "family", "auto", "options"),
    [
        ("bert-wwm", "bert", transformers.AutoModelForPreTraining, {}),
        ("modernbert", "modernbert", transformers.AutoModelForMaskedLM, {}),
        ("modernbert", "modernbert", transformers.AutoModelForMaskedLM, {"batching": "packed"}),
        ("gpt2", "gpt2", transformers.AutoModelForCausalLM, {"isolate_documents": True}),
    ],
)
def test_real_models_train_and_evaluate_in_trainer(tmp_path, recipe, family, auto, options):
    folder = built(recipe, max_length=32)
    data, held_out = (load(folder, split, **options) for split in ("train", "validation"))
    trainer = transformers.Trainer(
        tiny(family, data, auto=auto),
        arguments(tmp_path, max_steps=1, save_strategy="no"),
        train_dataset=data,
        eval_dataset=Subset(held_out, range(4)),
        data_collator=data.collate,
        callbacks=[data.callback],
    )
    assert 0 < trainer.train().training_loss < 100
    loss = trainer.evaluate()["eval_loss"]
    data.set_epoch(5)
    assert 0 < loss == trainer.evaluate()["eval_loss"]


@pytest.mark.parametrize(
    ("recipe", "family", "options", "message"),
    [
        ("modernbert", "modernbert", {"local_attention": 16}, "local_attention=128"),
        ("gpt2", "openai-gpt", {"batching": "flat"}, "GPT-1 cannot keep sequences apart"),
        ("bert-wwm", "bert", {"batching": "packed"}, "classifies one row of each line"),
        ("electra", "electra", {}, "yes-or-no labels"),
    ],
)
def test_a_model_that_would_misread_the_batches_is_refused(recipe, family, options, message):
    auto = "AutoModel" if family == "modernbert" else "AutoModelForPreTraining"
    model = tiny(family, load(built(recipe)), "eager", getattr(transformers, auto))
    with pytest.raises(CorpusforgeError, match=message):
        load(built(recipe), **options).callback.on_train_begin(None, None, None, model=model)


def test_flash_attention_gets_flat_batches_and_no_block_masks():
    model = tiny("modernbert", load(built("modernbert")))
    model.config._attn_implementation = "flash_attention_2"
    load(built("modernbert"), batching="flat").callback.on_train_begin(
        None, None, None, model=model
    )
    with pytest.raises(CorpusforgeError, match='batching="flat"'):
        load(built("modernbert")).callback.on_train_begin(None, None, None, model=model)


class LightningRecorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen, self.validated = torch.nn.Parameter(torch.ones(1)), [], []

    def training_step(self, batch):
        self.seen.append((batch.step, rows_in(batch)))
        return self.weight.sum()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated += batch.indices.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.parametrize(("every", "stops"), [(1, [3, 4, 6]), (None, [4, 8])])
def test_lightning_resumes_from_checkpoints_of_steps_and_of_epochs(tmp_path, every, stops):
    def fit(resume=None, **options):
        model, folder = LightningRecorder(), tmp_path / ("later" if resume else "first")
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{step}", save_top_k=-1, every_n_train_steps=every
        )
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, callbacks=[saver], **quiet)
        held_out = Loader(sixty_four(), 4, split="validation")
        trainer.fit(model, Loader(sixty_four(), 16, **options), held_out, ckpt_path=resume)
        return model

    whole = fit()
    assert whole.seen == list(enumerate(global_batches(sixty_four(), 16, epochs=3)))
    assert sorted(whole.validated) == sorted([*range(len(load(sixty_four(), "validation")))] * 3)
    for step in stops:
        assert fit(tmp_path / "first" / f"step={step}.ckpt", workers=2).seen == whole.seen[step:]
