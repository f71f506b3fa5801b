"""The data in other people's loops: DataLoader, Trainer, torchrun and Lightning."""

import json
from itertools import islice

import lightning
import numpy as np
import pytest
import torch
import transformers
from lightning.pytorch.plugins import HalfPrecision
from torch.distributed.utils import _cast_forward_inputs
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


class Wrapper(torch.utils.data.Dataset):
    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return dict(self.data[index])


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (None, {}),
        (None, {"num_workers": 2}),
        (None, {"num_workers": 2, "persistent_workers": True}),
        (None, {"drop_last": True}),
        (lambda data: Subset(data, range(9, 30)), {}),
        (Wrapper, {}),
    ],
)
def test_a_data_loader_gets_each_epoch_s_masks_without_set_epoch(wrap, options):
    data = load(sixty_four())
    rows = wrap(data) if wrap else data
    assert dict(data[9]).keys() == dict(data[9]).keys()  # looking twice is no epoch
    batches = DataLoader(rows, 10, shuffle=True, collate_fn=data.collate, **options)
    for epoch in range(3):
        seen = {row for batch in batches for row in rows_in(batch)}
        assert len(seen) > len(rows) - 10 and seen <= set(rows_in(data.batch(range(64), epoch)))
    data.set_epoch(1)
    for _ in range(2):
        assert set(rows_in(next(iter(batches)))) <= set(rows_in(data.batch(range(64), 1)))


def test_a_rank_of_a_large_dataset_notices_its_epochs_too(monkeypatch):
    monkeypatch.setattr("corpusforge.reading.training_progress._WATCHED_ROWS", 32)
    data = load(sixty_four())
    sampler = torch.utils.data.DistributedSampler(data, num_replicas=2, rank=1)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        [batch] = DataLoader(data, 32, sampler=sampler, collate_fn=data.collate)
        assert rows_in(batch) == rows_in(data.batch(list(sampler), epoch))


@pytest.mark.parametrize("recipe", ["bert-wwm", "ernie2", "xlnet", "elmo", "gpt2"])
def test_rows_collate_alike_as_dicts_of_lists(recipe):
    data = load(built(recipe))
    plain = [{k: np.asarray(v).tolist() for k, v in data[i].items()} for i in (0, -1)]
    torch.testing.assert_close(data.collate(plain), data.collate([data[0], data[-1]]))


def test_edits_to_a_row_count_and_one_that_breaks_it_is_refused():
    data = load(sixty_four())
    row = data[0]
    row["input_ids"][1], row["label"] = 1234, 1 - row["label"]
    batch = data.collate([row, data[1]])
    assert batch["input_ids"][0, 1] == 1234 != data[0]["input_ids"][1]
    assert batch["next_sentence_label"].tolist() == [1 - data[0]["label"], data[1]["label"]]
    for edit, message in [
        ({"input_ids": row["input_ids"][:5]}, "marks that do not match"),
        ({"target_positions": row["target_positions"] + 500}, "beyond the row's end"),
        ({"target_positions": -row["target_positions"].astype(int)}, "does not fit"),
        ({"labels": row["input_ids"]}, "has the column labels"),
    ]:
        with pytest.raises(CorpusforgeError, match=message):
            data.collate([{**row, **edit}])


@pytest.mark.parametrize(
    ("recipe", "auto"),
    [
        ("roberta", transformers.AutoModelForMaskedLM),  # takes its own mean
        ("modernbert", transformers.AutoModelForMaskedLM),  # divides by the step's targets
        ("gpt2", transformers.AutoModelForCausalLM),
    ],
)
def test_accumulated_batches_give_the_loss_and_gradient_of_one(tmp_path, recipe, auto):
    def first_step(batches):
        data = load(built(recipe, max_length=32))
        model = tiny(recipe, data, auto=auto)
        model.train = lambda mode=True: model  # no dropout
        options = {"per_device_train_batch_size": 8 // batches, "logging_strategy": "steps"}
        options |= {"gradient_accumulation_steps": batches, "logging_steps": 1}
        trainer = transformers.Trainer(
            model,
            arguments(tmp_path, max_steps=1, save_strategy="no", **options),
            train_dataset=data,
            data_collator=data.collate,
            callbacks=[data.callback],
        )
        trainer.train()
        return [trainer.state.log_history[0][name] for name in ("loss", "grad_norm")]

    assert first_step(4) == pytest.approx(first_step(1), rel=1e-4)


def test_a_batch_keeps_its_attributes_through_ddp():
    batch = next(iter(Loader(sixty_four(), 4)))
    [[passed]] = torch.distributed.utils._recursive_to((batch.to("meta"),), torch.device("meta"), 0)
    assert passed.step == 0 and passed.indices is batch.indices and passed["labels"].is_meta


@pytest.mark.parametrize(("recipe", "family"), [("bert-wwm", "bert"), ("gpt2", "gpt2")])
def test_a_filler_adds_nothing_to_a_sum_of_losses_or_to_the_gradient(recipe, family):
    data = load(built(recipe), "validation")
    *_, filler = Loader(data, len(data) - 1, rank=1, world_size=2)
    model = tiny(family, data, auto=transformers.AutoModelForPreTraining)
    loss = model(**filler.to("cpu")).loss
    loss.backward()
    assert filler.positions.tolist() == [-1] and loss == 0
    assert not any(parameter.grad.any() for parameter in model.parameters())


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


def test_a_schedule_that_nothing_moves_along_is_refused(tmp_path):
    data = load(sixty_four(), rate=falling_rate)
    batches = DataLoader(data, 32, collate_fn=data.collate)
    with pytest.raises(CorpusforgeError, match=r"call data\.set_step"):
        len([*batches, *batches])
    data.set_step(0)
    assert len([*batches, *batches]) == 4
    with pytest.raises(CorpusforgeError, match="dataloader_in_order=True"):
        through_trainer(data, tmp_path, 16, dataloader_in_order=False)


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
        ("modernbert", "modernbert", {"local_attention": 16}, "not the model's 128"),
        ("gpt2", "openai-gpt", {"batching": "flat"}, "openai-gpt is not known to keep apart"),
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
    assert "cu_seq_lens_q" in load(built("modernbert"), model=model, batching="flat").batch([0])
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


def test_a_batch_keeps_its_attributes_when_lightning_or_fsdp_casts_it():
    batch = next(iter(Loader(built("modernbert"), 2)))
    casts = HalfPrecision().convert_input(batch), _cast_forward_inputs(torch.float16, batch)[0][0]
    for cast in casts:
        assert cast["attention_mask"]["full_attention"].dtype == torch.float16
        assert cast.keys() == batch.keys()
        assert cast.step == 0 and cast.indices.tolist() == batch.indices.tolist()


@pytest.mark.parametrize("masks_again", [False, True])
def test_a_stock_collator_is_refused(masks_again, tmp_path):
    data = load(built("bert", max_length=32))
    tokenizer = transformers.AutoTokenizer.from_pretrained(data.recipe.tokenizer)
    trainer = transformers.Trainer(
        tiny("bert", data, auto=transformers.AutoModelForMaskedLM),
        arguments(tmp_path, max_steps=1),
        transformers.DataCollatorForLanguageModeling(tokenizer) if masks_again else None,
        train_dataset=data,
        callbacks=[data.callback],
    )
    with pytest.raises(CorpusforgeError, match=r"data_collator=data\.collate"):
        trainer.train()
