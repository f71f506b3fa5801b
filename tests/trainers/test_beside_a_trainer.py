"""What a `transformers.Trainer` does to a process, and to a batch on several GPUs."""

import pytest
import torch
import transformers
from accelerate.state import AcceleratorState
from torch.nn.parallel.scatter_gather import Scatter, scatter_kwargs

import corpusforge
from corpusforge.batches import attention
from tests.trainers.support import dataset, tiny_model, train_briefly
from tests.trainers.test_runs_resume_exactly import losses

pytestmark = pytest.mark.usefixtures("no_plots")
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


def replica(module):
    """As torch's `replicate` makes one, which needs GPUs."""
    copy = module._replicate_for_data_parallel()
    copy._parameters = module._parameters
    copy._modules = {name: replica(child) for name, child in module._modules.items()}
    return copy


class TwoDevices(torch.nn.DataParallel):
    """Runs a replica on each part of the batch, as torch's own `scatter` cuts it."""

    def forward(self, **batch):
        _, parts = scatter_kwargs((), batch, [0, 1])
        return {"loss": torch.stack([replica(self.module)(**part).loss for part in parts])}


def first_loss(folder, model, data, devices):
    """Trainer's loss in a step of eight rows, where it finds so many GPUs and no torchrun."""
    options = {"per_device_train_batch_size": 8 // devices, "max_steps": 1, "save_strategy": "no"}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, **options)
    arguments._n_gpu = devices
    parts = {"train_dataset": data, "data_collator": data.collate, "callbacks": [data.callback]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.nn, "DataParallel", TwoDevices)
        patch.setattr(Scatter, "apply", lambda devices, sizes, dim, tensor: tensor.chunk(2, dim))
        return transformers.Trainer(model, arguments, **parts).train().training_loss


def test_varlen_attention_refuses_data_parallel_only_for_a_batch_with_bounds():
    model, ids = tiny_model("bert"), torch.arange(5, 15)[None]
    corpusforge.use_varlen_attention(model)
    torch.testing.assert_close(replica(model)(ids)[0], model(ids)[0])
    with pytest.raises(corpusforge.CorpusforgeError, match="start the script with torchrun"):
        replica(model)(ids, cu_seq_lens_q=torch.tensor([0, 4]), max_length_q=6)


def test_the_callback_refuses_data_parallel_for_any_attention_that_reads_bounds(tmp_path):
    model = tiny_model("llama", transformers.AutoModelForCausalLM)
    data = corpusforge.load(dataset("llama"), model=model, batching="flat")
    assert model.config._attn_implementation != attention.VARLEN
    with pytest.raises(corpusforge.CorpusforgeError, match="start the script with torchrun"):
        first_loss(tmp_path, model, data, devices=2)


@pytest.mark.parametrize("recipe", ["roberta", "diffusion", "llama"])
def test_padded_batches_have_the_same_loss_under_data_parallel(recipe, tmp_path):
    def loss_on(devices):
        if recipe == "llama":
            model = tiny_model("llama", transformers.AutoModelForCausalLM)
        else:
            model = tiny_model("bert", transformers.AutoModelForMaskedLM, **NO_DROPOUT)
        data = corpusforge.load(dataset(recipe), model=model, batching="padded")
        return first_loss(tmp_path, model, data, devices)

    assert loss_on(2) == pytest.approx(loss_on(1), rel=1e-4)


def test_a_run_keeps_its_own_precision_after_a_trainer_in_bf16(tmp_path):
    train_briefly(dataset("bert"), tmp_path / "before", {"steps": 2})
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, bf16=True)
    trainer = transformers.Trainer(tiny_model("bert"), arguments)
    try:
        train_briefly(dataset("bert"), tmp_path / "after", {"steps": 2})
        assert trainer.accelerator.mixed_precision == "bf16"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    assert losses(tmp_path / "after") == losses(tmp_path / "before")
